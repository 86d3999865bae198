//! What gzip files and compressed `.npz` files share: inflating into a temporary file, within limits.

use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;

use super::{OpenOptions, Spill};
use crate::error::{Error, Result};
use crate::memory;
use crate::tile::Mapping;

pub(super) const MAX_INFLATED_BYTES: u64 = 64 << 30;
const STEP_BYTES: usize = 256 << 10;

/// A temporary file with room for the `bytes` that `file` says it inflates to.
pub(super) fn spill_for(file: &Mapping, bytes: u64, options: &OpenOptions) -> Result<Spill> {
    if bytes > MAX_INFLATED_BYTES {
        let reason = format!("it would inflate to {bytes} bytes, past the limit of 64 GiB; decompress it first");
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
    fault: impl Fn(&str) -> Error,
    allow: impl Fn(&R, u64) -> Result<(), String>,
) -> Result<u64> {
    let (mut buffer, mut bytes) = (memory::filled(STEP_BYTES, 0, "a piece of an inflated file")?, 0);
    loop {
        crate::watch::check()?;
        let count = decoder.read(&mut buffer).map_err(|cause| fault(&describe(&cause)))?;
        if count == 0 {
            return Ok(bytes);
        }
        bytes += count as u64;
        allow(decoder, bytes).map_err(|reason| fault(&reason))?;
        spill.write(&buffer[..count])?;
    }
}

pub(super) fn within_stated(bytes: u64, stated: u64) -> Result<(), String> {
    if bytes <= stated { Ok(()) } else { Err(format!("it inflates past the {stated} bytes that its header describes")) }
}

pub(super) fn describe(cause: &io::Error) -> String {
    match cause.kind() {
        ErrorKind::UnexpectedEof => "its compressed data is cut off; copy or download it again".into(),
        _ => format!("its compressed data is damaged ({cause}); copy or download it again"),
    }
}

/// A part of a mapped file, read once from front to back. What has been read leaves the resident set.
pub(super) struct Compressed<'a> {
    file: &'a Mapping,
    rest: Range<usize>,
    released: usize,
}

impl<'a> Compressed<'a> {
    pub(super) fn new(file: &'a Mapping, part: Range<usize>) -> Self {
        Self { file, released: part.start, rest: part }
    }

    /// The offset in the file of the next byte.
    pub(super) fn position(&self) -> usize {
        self.rest.start
    }
}

impl BufRead for Compressed<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(&self.file.bytes()[self.rest.clone()])
    }

    fn consume(&mut self, bytes: usize) {
        self.rest.start += bytes;
        if self.rest.start - self.released >= 16 * STEP_BYTES {
            // A stop holds, and `copy` meets it.
            _ = crate::watch::tick("decompressing", self.rest.start as u64, self.file.bytes().len() as u64);
            self.file.release(std::mem::replace(&mut self.released, self.rest.start)..self.rest.start);
        }
    }
}

impl Read for Compressed<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(out)?;
        self.consume(count);
        Ok(count)
    }
}
