//! From a file's bytes to text.

use std::borrow::Cow;
use std::io::{self, Read};

use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::Result;
use crate::format::ahead::read_ahead;
use crate::store::File;
use crate::{memory, watch};

pub(super) const PIECE_BYTES: usize = 256 << 10;
pub(super) const PURPOSE: &str = "a piece of CSV text";
const AHEAD_BYTES: u64 = 1 << 20;

/// `bytes` without their byte order mark, and as UTF-8 if that mark says UTF-16.
pub(super) fn unmarked<'a>(bytes: impl Read + 'a) -> Result<Box<dyn Read + 'a>> {
    let buffer = memory::filled(PIECE_BYTES, 0, PURPOSE)?;
    let reader = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build_with_buffer(bytes, buffer);
    Ok(Box::new(reader.expect("the buffer holds a character")))
}

/// The text of one record. Windows-1252 has no mark, so it is what is not UTF-8.
pub(super) fn decode(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| WINDOWS_1252.decode_without_bom_handling(bytes).0, Cow::Borrowed)
}

/// Reads a file from its start. Its errors hold the crate's own.
pub(super) struct Stream<'a> {
    file: &'a File,
    offset: u64,
}

impl<'a> Stream<'a> {
    pub(super) fn of(file: &'a File) -> Self {
        Self { file, offset: 0 }
    }
}

impl Read for Stream<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let (start, length) = (self.offset, self.file.len());
        let bytes = (length - start).min(out.len() as u64);
        if bytes > 0 {
            watch::tick("reading", start, length).map_err(io::Error::other)?;
            read_ahead(self.file, start..start + bytes, length, AHEAD_BYTES);
            self.file.read_at(start, &mut out[..bytes as usize]).map_err(io::Error::other)?;
            self.offset += bytes;
        }
        Ok(bytes as usize)
    }
}
