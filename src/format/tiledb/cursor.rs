//! Reading little-endian fields off the front of untrusted bytes.

use crate::codec::integer;
use crate::error::{FormatKind, Reason};

/// A value, or what is wrong with the bytes. The caller adds the file.
pub(super) type Parsed<T> = Result<T, Reason>;

#[derive(Debug)]
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn take(&mut self, bytes: u64) -> Parsed<&'a [u8]> {
        let left = self.0.len();
        let taken = usize::try_from(bytes).ok().and_then(|bytes| self.0.split_off(..bytes));
        taken.ok_or_else(|| damaged(format!("a field needs {bytes} bytes where {left} are left")))
    }

    /// An integer of up to 8 bytes, without its sign extended.
    pub fn integer(&mut self, width: usize) -> Parsed<u64> {
        self.take(width as u64).map(integer)
    }

    pub fn u8(&mut self) -> Parsed<u8> {
        Ok(self.integer(1)? as u8)
    }

    pub fn flag(&mut self) -> Parsed<bool> {
        Ok(self.u8()? != 0)
    }

    pub fn u32(&mut self) -> Parsed<u32> {
        Ok(self.integer(4)? as u32)
    }

    pub fn u64(&mut self) -> Parsed<u64> {
        self.integer(8)
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    pub fn counted(&mut self, width: usize) -> Parsed<&'a [u8]> {
        let bytes = self.integer(width)?;
        self.take(bytes)
    }

    pub fn text(&mut self, width: usize) -> Parsed<String> {
        Ok(String::from_utf8_lossy(self.counted(width)?).into_owned())
    }

    pub fn u64s(&mut self, count: u64) -> Parsed<impl Iterator<Item = u64> + use<'a>> {
        Ok(self.take(count.saturating_mul(8))?.chunks_exact(8).map(integer))
    }

    /// A u32 count of things, of which there may be `limit`.
    pub fn count(&mut self, things: &str, limit: u32) -> Parsed<u32> {
        let count = self.u32()?;
        if count <= limit {
            Ok(count)
        } else {
            Err(FormatKind::Limit.because(format!("it has {count} {things}, past the limit of {limit}")))
        }
    }

    pub fn finish(self) -> Parsed<()> {
        if self.0.is_empty() { Ok(()) } else { Err(damaged(format!("{} bytes are left over", self.0.len()))) }
    }
}

pub(super) fn damaged(fault: impl std::fmt::Display) -> Reason {
    FormatKind::Damaged.because(format!("it is damaged: {fault}; copy the array again"))
}
