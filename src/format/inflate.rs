//! What gzip files and compressed `.npz` files share: inflating into a temporary file, within limits.

use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;

use super::ahead::read_ahead;
use super::{OpenOptions, Spill};
use crate::error::{Error, FormatKind, Reason, Result};
use crate::memory;
use crate::store::File;

pub(super) const MAX_INFLATED_BYTES: u64 = 64 << 30;
const STEP_BYTES: usize = 256 << 10;

/// A temporary file with room for the `bytes` that `file` says it inflates to.
pub(super) fn spill_for(file: &File, bytes: u64, options: &OpenOptions) -> Result<Spill> {
    if bytes > MAX_INFLATED_BYTES {
        let reason = FormatKind::Limit
            .because(format!("it would inflate to {bytes} bytes, past the limit of 64 GiB; decompress it first"));
        return Err(Error::format(file.path(), reason));
    }
    let spill = Spill::new(file.path(), options)?;
    spill.require_room(bytes)?;
    Ok(spill)
}

/// Copies all that `decoder` gives, and returns how much that was. `allow` sees the count before each write.
pub(super) fn copy<R: Read>(
    decoder: &mut R,
    spill: &mut Spill,
    fault: impl Fn(Reason) -> Error,
    allow: impl Fn(&R, u64) -> Result<(), Reason>,
) -> Result<u64> {
    let (mut buffer, mut bytes) = (memory::filled(STEP_BYTES, 0, "a piece of an inflated file")?, 0);
    loop {
        crate::watch::check()?;
        let count = decoder.read(&mut buffer).map_err(|cause| explain(cause, &fault))?;
        if count == 0 {
            return Ok(bytes);
        }
        bytes += count as u64;
        allow(decoder, bytes).map_err(&fault)?;
        spill.write(&buffer[..count])?;
    }
}

pub(super) fn within_stated(bytes: u64, stated: u64) -> Result<(), Reason> {
    if bytes <= stated {
        Ok(())
    } else {
        Err(FormatKind::Damaged.because(format!("it inflates past the {stated} bytes that its header describes")))
    }
}

/// The error behind a decoder's. `fault` makes one of what is wrong with the data.
pub(super) fn explain(cause: io::Error, fault: impl FnOnce(Reason) -> Error) -> Error {
    cause.downcast().unwrap_or_else(|cause| match cause.kind() {
        ErrorKind::UnexpectedEof => {
            fault(FormatKind::CutOff.because("its compressed data is cut off; copy or download it again"))
        }
        _ => fault(
            FormatKind::Damaged.because(format!("its compressed data is damaged ({cause}); copy or download it again")),
        ),
    })
}

/// A part of a file, read once from front to back.
pub(super) struct Compressed<'a> {
    file: &'a File,
    /// What has not been consumed, of which the first `held.len() - taken` bytes are in `held`.
    rest: Range<u64>,
    held: Vec<u8>,
    taken: usize,
}

impl<'a> Compressed<'a> {
    pub(super) fn new(file: &'a File, part: Range<u64>) -> Self {
        Self { file, rest: part, held: Vec::new(), taken: 0 }
    }

    /// The offset in the file of the next byte.
    pub(super) fn position(&self) -> u64 {
        self.rest.start
    }

    /// Each piece is twice the last, since a reader may want no more than a header.
    fn read_piece(&mut self) -> Result<()> {
        let Range { start, end } = self.rest;
        let bytes = (2 * self.held.len()).clamp(4096, STEP_BYTES).min((end - start) as usize);
        if bytes == STEP_BYTES {
            crate::watch::tick("decompressing", start, self.file.len())?;
            read_ahead(self.file, start..start + bytes as u64, end, 15 * STEP_BYTES as u64);
        }
        memory::resize(&mut self.held, bytes, 0, "a piece of a compressed file")?;
        self.taken = 0;
        self.file.read_at(start, &mut self.held)
    }
}

impl BufRead for Compressed<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.held.len() {
            self.read_piece().map_err(io::Error::other)?;
        }
        Ok(&self.held[self.taken..])
    }

    fn consume(&mut self, bytes: usize) {
        self.taken += bytes;
        self.rest.start += bytes as u64;
    }
}

impl Read for Compressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}
