//! From a file's bytes to records of cells, a piece at a time.

use std::borrow::Cow;

use crate::error::{Error, FormatKind, Reason, Result};
use crate::format::table::{MAX_COLUMNS, check_width};
use crate::memory;
use crate::store::File;

const PIECE_BYTES: usize = 256 << 10;
const AHEAD_BYTES: usize = 1 << 20;
const MAX_RECORD_BYTES: usize = 16 << 20;
pub(super) const PURPOSE: &str = "a piece of CSV text";

/// One line, or several where a quoted cell spans them.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// The line on which it starts, counted from 1.
    pub(super) line: u64,
    /// Whether it has a cell in quotes, which tells an empty cell from an empty line.
    pub(super) quoted: bool,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.ends.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.ends.as_slice())
    }

    /// A cell without the space around it. Text that is not UTF-8 is taken as Windows-1252.
    pub(super) fn cell(&self, index: usize) -> Cow<'_, str> {
        const HIGH: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8D}Ž\u{8F}\u{90}‘’“”•–—˜™š›œ\u{9D}žŸ";
        let space = |c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{200B}' | '\u{1A}');
        let legacy = |&byte: &u8| HIGH.chars().nth(usize::from(byte.wrapping_sub(0x80))).unwrap_or(byte.into());
        let Some(&end) = self.ends.get(index) else { return "".into() };
        let bytes = &self.bytes[index.checked_sub(1).map_or(0, |before| self.ends[before])..end];
        match str::from_utf8(bytes) {
            Ok(text) => text.trim_matches(space).into(),
            Err(_) => bytes.iter().map(legacy).collect::<String>().trim_matches(space).to_owned().into(),
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = Cow<'_, str>> {
        (0..self.len()).map(|index| self.cell(index))
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn used(&self) -> usize {
        (0..self.len()).rfind(|&index| !self.cell(index).is_empty()).map_or(0, |index| index + 1)
    }
}

/// For UTF-16, how two bytes make a unit.
type Unit = fn([u8; 2]) -> u16;

pub(super) struct Records<'a> {
    file: &'a File,
    delimiter: u8,
    unit: Option<Unit>,
    offset: usize,
    /// Text that has been read, of which `taken` bytes have been parsed.
    text: Vec<u8>,
    taken: usize,
    line: u64,
}

impl<'a> Records<'a> {
    pub(super) fn new(file: &'a File, delimiter: u8) -> Self {
        // A fault is left for the first read.
        let start = file.bytes(0..3).unwrap_or_default();
        let (offset, unit): (_, Option<Unit>) = match *start {
            [0xEF, 0xBB, 0xBF, ..] => (3, None),
            [0xFF, 0xFE, ..] => (2, Some(u16::from_le_bytes)),
            [0xFE, 0xFF, ..] => (2, Some(u16::from_be_bytes)),
            [1..=255, 0, ..] => (0, Some(u16::from_le_bytes)),
            [0, 1..=255, ..] => (0, Some(u16::from_be_bytes)),
            _ => (0, None),
        };
        Self { file, delimiter, unit, offset, text: Vec::new(), taken: 0, line: 1 }
    }

    /// Replaces `record` by the next. False at the end of the file.
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            let ended = self.offset as u64 == self.file.len();
            if ended && self.taken == self.text.len() {
                return Ok(false);
            }
            if let Some((bytes, lines)) = self.parse(record, ended)? {
                if bytes > PIECE_BYTES {
                    // Callers copy a record, and its cells may grow as they become UTF-8.
                    memory::require(8 * bytes, "a long row of CSV text")?;
                }
                record.line = self.line;
                self.line += lines;
                self.taken += bytes;
                return Ok(true);
            }
            if self.text.len() - self.taken > MAX_RECORD_BYTES {
                return Err(self.fault(
                    FormatKind::Limit
                        .because("this row is past the limit of 16 MiB; look for a quote that is never closed"),
                ));
            }
            self.read()?;
        }
    }

    /// The bytes and lines of the next record, or none if more text is needed.
    fn parse(&self, record: &mut Record, ended: bool) -> Result<Option<(usize, u64)>> {
        const UNCLOSED: &str = "a quote is never closed; inside a quoted cell, write a quote twice";
        let text = &self.text[self.taken..];
        // Spaces do not cut a comment, and a run of them is one delimiter.
        let delimiter = if self.delimiter == b' ' && text.starts_with(b"#") { b'\n' } else { self.delimiter };
        let (mut at, mut lines) = (0, 1);
        record.bytes.clear();
        record.ends.clear();
        record.quoted = false;
        loop {
            at += text[at..].iter().take_while(|&&byte| byte == b' ' || (byte == b'\t' && byte != delimiter)).count();
            let (start, mut breaks) = (at, 0);
            while text.get(at) == Some(&b'"') {
                let Some(length) = text[at + 1..].iter().position(|&byte| byte == b'"') else {
                    return if ended { Err(self.fault(FormatKind::BadCell.because(UNCLOSED))) } else { Ok(None) };
                };
                // A quote that follows a closing one stands for itself.
                memory::extend(&mut record.bytes, &text[at + usize::from(at == start)..at + 1 + length], PURPOSE)?;
                record.quoted = true;
                at += length + 2;
                let is_break =
                    |index: &usize| text[*index] == b'\n' || (text[*index] == b'\r' && text[index + 1] != b'\n');
                breaks += (at - length - 1..at - 1).filter(is_break).count() as u64;
            }
            let length = text[at..].iter().position(|&byte| byte == delimiter || matches!(byte, b'\n' | b'\r'));
            let rest = &text[at..length.map_or(text.len(), |length| at + length)];
            if breaks > 0 && !rest.trim_ascii().is_empty() {
                return Err(self.fault(FormatKind::BadCell.because(UNCLOSED)));
            }
            memory::extend(&mut record.bytes, rest, PURPOSE)?;
            memory::push(&mut record.ends, record.bytes.len(), PURPOSE)?;
            at += rest.len();
            lines += breaks;
            if record.len() > MAX_COLUMNS {
                check_width(self.file.path(), record.len())?;
            }
            match text[at..] {
                [] | [b'\r'] if !ended => return Ok(None),
                [] => return Ok(Some((at, lines))),
                [b'\r', b'\n', ..] => return Ok(Some((at + 2, lines))),
                [b'\r' | b'\n', ..] => return Ok(Some((at + 1, lines))),
                _ => at += 1,
            }
        }
    }

    /// Adds a piece of the file to the text, as large as the unfinished record so that a long one is parsed seldom.
    fn read(&mut self) -> Result<()> {
        crate::watch::tick("reading", self.offset as u64, self.file.len())?;
        self.text.drain(..std::mem::take(&mut self.taken));
        let left = self.file.len() as usize - self.offset;
        let mut piece = memory::filled(self.text.len().max(PIECE_BYTES).next_multiple_of(2).min(left), 0, PURPOSE)?;
        self.file.read_ahead(self.offset as u64..(self.offset + left.min(piece.len() + AHEAD_BYTES)) as u64);
        self.file.read_at(self.offset as u64, &mut piece)?;
        let mut bytes = piece.len();
        if let Some(unit) = self.unit {
            // The units, and up to three bytes for each in a string that doubles as it grows.
            memory::require(4 * piece.len(), PURPOSE)?;
            let mut units: Vec<_> = piece.as_chunks().0.iter().copied().map(unit).collect();
            if bytes < left && units.pop_if(|last| (0xD800..0xDC00).contains(last)).is_some() {
                bytes -= 2;
            }
            let text = String::from_utf16(&units).ok().filter(|_| bytes.is_multiple_of(2));
            piece = text
                .ok_or_else(|| {
                    Error::format(self.file.path(), FormatKind::Damaged.because("its UTF-16 is damaged or cut off"))
                })?
                .into();
        }
        if piece.contains(&0) {
            let reason = "it holds zero bytes, so it is binary data, UTF-32 or a download that never finished";
            return Err(Error::format(
                self.file.path(),
                FormatKind::Unsupported.because(format!("this is not CSV text: {reason}")),
            ));
        }
        self.offset += bytes;
        memory::extend(&mut self.text, &piece, PURPOSE)
    }

    fn fault(&self, reason: Reason) -> Error {
        Error::format(self.file.path(), reason.within(format!("line {}", self.line)))
    }
}
