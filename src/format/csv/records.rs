//! Cuts text into records, a piece at a time.
//!
//! `csv_core` reads each cell. It is asked for one at a time, since it allows no space before a quote, knows one kind
//! of quote, and counts neither a CR as a line nor an unclosed quote as a fault.

use std::io::Read;
use std::ops::Range;
use std::path::Path;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use super::record::Record;
use super::text::{self, PIECE_BYTES, PURPOSE, Stream};
use crate::error::{Error, FormatKind, Reason, Result};
use crate::format::table::{MAX_COLUMNS, check_width};
use crate::memory;
use crate::store::File;

const MAX_RECORD_BYTES: usize = 16 << 20;
const SAMPLE_RECORDS: usize = 200;
const SAMPLE_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Dialect {
    /// A space stands for any run of spaces and tabs.
    pub(super) delimiter: u8,
    /// Whether quotes enclose cells. If not, they are text.
    pub(super) quoting: bool,
}

pub(super) struct Records<'a> {
    path: &'a Path,
    source: Box<dyn Read + 'a>,
    dialect: Dialect,
    reader: Reader,
    /// For cells in single quotes.
    single: Reader,
    /// What has been read. Once the source has `ended`, so has its last line.
    text: Vec<u8>,
    ended: bool,
    /// Where the last record lies in `text`, without the end of its line.
    last: Range<usize>,
    /// The line on which that record ends.
    line: u64,
    /// Room for the cells of any record in `text`.
    cells: Vec<u8>,
}

impl<'a> Records<'a> {
    pub(super) fn of(file: &'a File, dialect: Dialect) -> Result<Self> {
        Self::new(file.path(), Stream::of(file), dialect)
    }

    pub(super) fn new(path: &'a Path, bytes: impl Read + 'a, dialect: Dialect) -> Result<Self> {
        Ok(Self {
            path,
            source: text::unmarked(bytes)?,
            dialect,
            reader: ReaderBuilder::new().delimiter(dialect.delimiter).quoting(dialect.quoting).build(),
            single: ReaderBuilder::new().delimiter(dialect.delimiter).quote(b'\'').escape(Some(b'\\')).build(),
            text: Vec::new(),
            ended: false,
            last: 0..0,
            line: 1,
            cells: Vec::new(),
        })
    }

    /// Replaces `record` by the next that is no empty line. False at the end of the file.
    pub(super) fn next(&mut self, record: &mut Record) -> Result<bool> {
        loop {
            let rest = &self.text[self.last.end..];
            let mut empty = rest.iter().take_while(|&&byte| is_break(byte) || self.is_padding(byte)).count();
            // The LF of a CRLF may be in the next piece.
            empty -= usize::from(empty == rest.len() && rest.ends_with(b"\r"));
            self.line += breaks(&rest[..empty]);
            self.last = self.last.end + empty..self.last.end + empty;
            if !matches!(rest[empty..], [] | [b'\r']) && self.parse(record, self.dialect.quoting)? {
                return Ok(true);
            } else if self.ended {
                return Ok(false);
            }
            self.read()?;
        }
    }

    /// Reads the last record again, with all its single quotes as apostrophes.
    pub(super) fn again_with_apostrophes(&mut self, record: &mut Record) -> Result<()> {
        self.line = record.line;
        while !self.parse(record, false)? {
            self.read()?;
        }
        Ok(())
    }

    /// The last record as it is written, if it spans lines.
    pub(super) fn spanning(&self, record: &Record) -> Option<&[u8]> {
        (self.line > record.line).then(|| &self.text[self.last.clone()])
    }

    /// The first records that are not blank, up to any fault.
    pub(super) fn sample(mut self) -> (Vec<Record>, Result<()>) {
        let (mut record, mut sample, mut bytes) = (Record::default(), Vec::new(), 0);
        while sample.len() < SAMPLE_RECORDS && bytes < SAMPLE_BYTES {
            match self.next(&mut record) {
                Ok(true) if record.used() == 0 => {}
                Ok(true) => {
                    bytes += record.bytes();
                    if let Err(error) = memory::require(record.bytes(), PURPOSE) {
                        return (sample, Err(error));
                    }
                    sample.push(record.clone());
                }
                outcome => return (sample, outcome.map(drop)),
            }
        }
        (sample, Ok(()))
    }

    fn is_padding(&self, byte: u8) -> bool {
        byte == b' ' || (byte == b'\t' && byte != self.dialect.delimiter)
    }

    /// Reads the record that starts where `last` does. False if more text is needed.
    fn parse(&mut self, record: &mut Record, single_quotes: bool) -> Result<bool> {
        const UNCLOSED: &str = "a quote is never closed; inside a quoted cell, write a quote twice";
        let (mut at, mut filled, mut lines, mut line_end) = (self.last.start, 0, 0, 0);
        let is_spaced = self.dialect.delimiter == b' ';
        record.clear();
        self.reader.reset();
        loop {
            at += self.text[at..].iter().take_while(|&&byte| self.is_padding(byte)).count();
            let (rest, out) = (&self.text[at..], &mut self.cells[filled..]);
            let Some(&first) = rest.first() else { return Ok(false) };
            if matches!(first, b'\'' | b'#') && line_end <= at {
                let Some(length) = rest.iter().position(|&byte| is_break(byte)) else { return Ok(false) };
                line_end = at + length + 1;
            }
            let mut quoted = first == b'"' && self.dialect.quoting;
            let field = match first {
                b'\n' | b'\r' if is_spaced => break,
                b'\n' | b'\r' => Some(Field { taken: 1, written: 0, is_last: true }),
                // Spaces do not cut a comment.
                b'#' if is_spaced && filled == 0 => {
                    let written = line_end - at - 1;
                    out[..written].copy_from_slice(&rest[..written]);
                    Some(Field { taken: written + 1, written, is_last: true })
                }
                b'\'' if single_quotes => {
                    let field = in_single_quotes(&mut self.single, &rest[..line_end - at], out);
                    quoted = field.is_some();
                    field.or_else(|| read_field(&mut self.reader, rest, out))
                }
                _ => read_field(&mut self.reader, rest, out),
            };
            let Some(Field { taken, written, is_last }) = field else {
                return if self.ended { Err(self.fault(FormatKind::BadCell.because(UNCLOSED))) } else { Ok(false) };
            };
            if quoted {
                let cell = rest[..taken - 1].trim_ascii_end();
                let inside = if cell.contains(&b'\n') || cell.contains(&b'\r') { breaks(cell) } else { 0 };
                if inside > 0 && !is_enclosed(cell) {
                    return Err(self.fault(FormatKind::BadCell.because(UNCLOSED)));
                }
                lines += inside;
            }
            out[written] = 0;
            record.push(filled..filled + written, quoted)?;
            filled += written + 1;
            at += taken - usize::from(is_last);
            if record.len() > MAX_COLUMNS {
                check_width(self.path, record.len())?;
            }
            if is_last {
                break;
            }
        }
        if filled > PIECE_BYTES {
            // Callers copy a record, and its cells may grow as they become UTF-8.
            memory::require(8 * filled, "a long row of CSV text")?;
        }
        record.finish(&self.cells[..filled]);
        record.line = self.line;
        self.line += lines;
        self.last.end = at;
        Ok(true)
    }

    /// Adds a piece to the text, as large as the unfinished record so that a long one is parsed seldom.
    fn read(&mut self) -> Result<()> {
        self.text.drain(..self.last.start);
        self.last = 0..0;
        let kept = self.text.len();
        if kept > MAX_RECORD_BYTES {
            let reason = "this row is past the limit of 16 MiB; look for a quote that is never closed";
            return Err(self.fault(FormatKind::Limit.because(reason)));
        }
        let mut end = kept;
        memory::resize(&mut self.text, kept + kept.max(PIECE_BYTES), 0, PURPOSE)?;
        while end < self.text.len() && !self.ended {
            let bytes = self.source.read(&mut self.text[end..]);
            let bytes = bytes.map_err(|error| error.downcast::<Error>().expect("only the file can fail"))?;
            self.ended = bytes == 0;
            end += bytes;
        }
        self.text.truncate(end);
        if self.text[kept..].contains(&0) {
            let reason = "this is not CSV text: it holds zero bytes, so it is binary data, a download that never \
                          finished, UTF-32, or UTF-16 without a byte order mark; save text as UTF-8";
            return Err(Error::format(self.path, FormatKind::Unsupported.because(reason)));
        }
        if self.dialect.delimiter == b' ' {
            self.text[kept..].iter_mut().filter(|byte| **byte == b'\t').for_each(|byte| *byte = b' ');
        }
        if self.ended {
            self.text.push(b'\n');
        }
        let room = self.cells.len().max(self.text.len() + 1);
        memory::resize(&mut self.cells, room, 0, PURPOSE)
    }

    fn fault(&self, reason: Reason) -> Error {
        Error::format(self.path, reason.within(format!("line {}", self.line)))
    }
}

/// A cell that was read: how many bytes it took, with the one that ends it, and how many it gave.
struct Field {
    taken: usize,
    written: usize,
    is_last: bool,
}

/// Reads the cell that starts `text`. None if it does not end there.
#[inline]
fn read_field(reader: &mut Reader, text: &[u8], out: &mut [u8]) -> Option<Field> {
    // With room for one end, this stops after a cell. It is faster than the reader's own method for that.
    let (outcome, taken, written, ends) = reader.read_record(text, out, &mut [0]);
    (ends == 1).then_some(Field { taken, written, is_last: outcome == ReadRecordResult::Record })
}

/// Reads the cell that starts `line`, unless its quote is an apostrophe: one that does not close where the cell ends.
fn in_single_quotes(reader: &mut Reader, line: &[u8], out: &mut [u8]) -> Option<Field> {
    reader.reset();
    read_field(reader, line, out).filter(|field| is_enclosed(line[..field.taken - 1].trim_ascii_end()))
}

/// Whether the quote that starts `cell` closes at its end. `csv_core` lets any text follow it.
fn is_enclosed(cell: &[u8]) -> bool {
    let (quote, mut rest) = (cell[0], &cell[1..]);
    loop {
        rest = match rest {
            [b'\\', _, rest @ ..] if quote == b'\'' => rest,
            [one, other, rest @ ..] if *one == quote && *other == quote => rest,
            [byte, rest @ ..] if *byte != quote => rest,
            _ => return rest == [quote],
        };
    }
}

pub(super) fn is_break(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

/// How many lines end in `text`.
fn breaks(text: &[u8]) -> u64 {
    let ends = |index: &usize| text[*index] == b'\n' || (text[*index] == b'\r' && text.get(index + 1) != Some(&b'\n'));
    (0..text.len()).filter(ends).count() as u64
}
