//! A file's delimiter, header and first row, told from its first lines.

use std::borrow::Cow;
use std::cmp::Reverse;

use super::cell::Cell;
use super::header::is_header;
use super::records::{Record, Records};
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::notes;
use crate::memory;
use crate::store::File;

/// Where two fit equally the earlier wins, since a comma may also be a decimal mark.
pub(super) const DELIMITERS: [u8; 4] = *b"\t;|,";
const SAMPLE_RECORDS: usize = 200;
const SAMPLE_BYTES: usize = 16 << 20;
/// The most lines in a title that has numbers in it.
const MAX_TITLE_RECORDS: usize = 20;

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) delimiter: u8,
    pub(super) width: usize,
    pub(super) header: Option<Record>,
    /// No row starts before this line.
    first_line: u64,
}

impl Layout {
    pub(super) fn of(file: &File) -> Result<Self> {
        let fault = |reason: String| Error::format(file.path(), reason);
        let mut best = (0, b',');
        for delimiter in DELIMITERS {
            let fitting = fit(&trial(file, delimiter)?);
            best = if fitting > best.0 { (fitting, delimiter) } else { best };
        }
        if best.0 == 0 && is_spaced(file)? {
            best = (1, b' ');
        }
        let delimiter = best.1;
        let (records, outcome) = sample(file, delimiter);
        outcome?;
        if records.is_empty() {
            return Err(fault("it holds only blank lines".into()));
        }
        let length = if best.0 == 0 { 1 } else { usual_length(&records) };
        let width = records.iter().filter(|record| record.len() == length).map(Record::used).max().unwrap_or(1);
        let mut layout = Self { delimiter, width, header: None, first_line: 0 };

        let start = layout.start(&records);
        let (top, below) = (&records[start], &records[start + 1..]);
        layout.first_line = top.line;
        if is_header(file.path(), top, below, width)? {
            layout.header = Some(top.clone());
            layout.first_line += 1;
        }
        let titles = records[..start].iter().filter(|record| !is_remark(record));
        if titles.clone().next().is_some() {
            // Right above the rows, one cell may also be a row of blanks, or the name of a column with decimal commas.
            let is_plain =
                |title: &Record| title.used() == 1 && (title.line + 1 < top.line || (title.len() == 1 && width > 2));
            if let Some(title) = titles.rev().find(|title| layout.header.is_none() && !is_plain(title)) {
                let (line, text, cells, next) = (title.line, quoted(&title.cell(0)), title.used(), top.line);
                return Err(fault(format!(
                    "line {line}, which starts with {text}, has {cells} cells and line {next} has {width}, so it may be \
                     a title or a header; give each column a name, or remove the line"
                )));
            }
            let role = if layout.header.is_some() { "the header" } else { "the first row" };
            notes::warn(
                file.path(),
                format_args!("taking line {} as {role}, and what is above it as a title", top.line),
            );
        }
        Ok(layout)
    }

    /// The first record that is no part of a title.
    fn start(&self, records: &[Record]) -> usize {
        let filled = |record: &Record| record.cells().filter(|cell| !cell.is_empty()).count();
        let has_number = |record: &Record| record.cells().any(|cell| Cell::of(&cell).is_number());
        let is_row = |record: &Record| {
            let starts_with_number = Cell::of(&record.cell(0)).is_number();
            starts_with_number
                || (self.fits(record) && !is_remark(record) && has_number(record) && filled(record) * 2 > self.width)
        };
        let first_row = records.iter().position(is_row).unwrap_or(records.len());
        // A title can hold numbers too. Then a full line of names follows it, and it does not match the rows below.
        let is_names = |record: &Record| filled(record) == self.width && self.fits(record) && !has_number(record);
        if let Some(names) = records.iter().take(MAX_TITLE_RECORDS).position(is_names).filter(|&at| at > first_row)
            && let Some(row) = records.get(names + 1)
        {
            let clashes =
                |(above, below): (Cow<str>, Cow<str>)| Cell::of(&above) == Cell::Word && Cell::of(&below).is_number();
            let is_title = |record: &Record| {
                (record.used() == 1 && self.width > 1) || record.cells().zip(row.cells()).any(clashes)
            };
            if records[..names].iter().all(is_title) {
                return names;
            }
        }
        // The fullest line above the rows is the header. Of equal lines, those after the first may be rows of text.
        let above = records[..first_row].iter().enumerate().filter(|(_, record)| self.may_be_header(record));
        let header = above.min_by_key(|(index, record)| (is_remark(record), Reverse(filled(record)), *index));
        header.map_or(first_row.min(records.len() - 1), |(index, _)| index)
    }

    fn may_be_header(&self, record: &Record) -> bool {
        let is_title = record.used() == 1 && self.width > 1;
        self.fits(record) && !is_title && !(self.width == 1 && is_remark(record))
    }

    fn fits(&self, record: &Record) -> bool {
        record.len() == self.width || (record.len() > self.width && record.used() <= self.width)
    }

    /// Calls `visit` with each row. Blank lines, remarks and repeats of the header are no rows.
    pub(super) fn rows(&self, file: &File, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let (mut records, mut record) = (Records::new(file, self.delimiter), Record::default());
        while records.next(&mut record)? {
            let is_blank = record.used() == 0 && !(self.width == 1 && record.quoted);
            let is_header = self.header.as_ref().is_some_and(|header| header.cells().eq(record.cells()));
            // A header of numbers can equal a row.
            let is_repeat = is_header && record.cells().any(|cell| Cell::of(&cell) == Cell::Word);
            if record.line < self.first_line || is_blank || is_repeat {
                continue;
            }
            if self.fits(&record) {
                visit(&record)?;
            } else if !is_remark(&record) {
                let (line, cells, width, start) = (record.line, record.len(), self.width, quoted(&record.cell(0)));
                let remedy = if cells < width {
                    "complete or remove it, or if the file is cut off, copy it again".into()
                } else {
                    format!("put quotes around each cell that holds {:?}", char::from(self.delimiter))
                };
                let reason =
                    format!("line {line}, which starts with {start}, has {cells} cells and the table has {width}");
                return Err(Error::format(file.path(), FormatKind::BadCell.because(format!("{reason}; {remedy}"))));
            }
        }
        Ok(())
    }
}

/// A comment, or the line with which Excel is told the delimiter.
fn is_remark(record: &Record) -> bool {
    let first = record.cell(0);
    first.starts_with("sep=")
        || (first.starts_with('#') && !record.quoted && (first.starts_with("# ") || record.used() == 1))
}

/// Whether a file with no other delimiter has numbers with spaces between them, as `numpy.savetxt` writes.
fn is_spaced(file: &File) -> Result<bool> {
    let mut records = trial(file, b' ')?;
    records.retain(|record| !is_remark(record));
    let is_numbers = |record: &&Record| record.cells().take(record.used()).all(|cell| Cell::of(&cell).is_number());
    let rows: Vec<_> = records.iter().filter(is_numbers).collect();
    if rows.len() * 2 < records.len() || rows.is_empty() || rows.iter().any(|row| row.used() == 1) {
        return Ok(false);
    }
    let joined = |row: &Record| row.cells().take(row.used()).collect::<Vec<_>>().join(" ");
    if rows.iter().any(|row| !Cell::of(&joined(row)).is_number()) {
        return Ok(true);
    }
    if records[0].used() == 1 || rows.iter().any(|row| row.used() != rows[0].used()) {
        return Ok(false);
    }
    let (line, text) = (rows[0].line, quoted(&joined(rows[0])));
    let remedy = "save the file with commas between cells and no thousands separators";
    Err(Error::format(file.path(), format!("line {line}: {text} may be one number or several; {remedy}")))
}

/// A fault of the text only tells against a delimiter, but a lack of memory must not choose another.
fn trial(file: &File, delimiter: u8) -> Result<Vec<Record>> {
    match sample(file, delimiter) {
        (_, Err(error @ Error::OutOfMemory { .. })) => Err(error),
        (records, _) => Ok(records),
    }
}

/// The first records that are not blank, up to any fault.
fn sample(file: &File, delimiter: u8) -> (Vec<Record>, Result<()>) {
    let (mut records, mut record, mut sample, mut bytes) =
        (Records::new(file, delimiter), Record::default(), Vec::new(), 0);
    while sample.len() < SAMPLE_RECORDS && bytes < SAMPLE_BYTES {
        match records.next(&mut record) {
            Ok(true) if record.used() == 0 => {}
            Ok(true) => {
                bytes += record.bytes();
                if let Err(error) = memory::require(record.bytes(), super::records::PURPOSE) {
                    return (sample, Err(error));
                }
                sample.push(record.clone());
            }
            outcome => return (sample, outcome.map(drop)),
        }
    }
    (sample, Ok(()))
}

/// The commonest number of cells above one, or the earliest of equally common ones.
fn usual_length(records: &[Record]) -> usize {
    let lengths = || records.iter().filter(|record| !is_remark(record)).map(Record::len).filter(|&length| length > 1);
    lengths().min_by_key(|&length| Reverse(lengths().filter(|&other| other == length).count())).unwrap_or(1)
}

/// How many records a delimiter cuts alike, or 0 if it is missing from most of those that follow its first use.
fn fit(records: &[Record]) -> usize {
    let length = usual_length(records);
    let table: Vec<_> = records.iter().skip_while(|record| record.len() != length).collect();
    let cut = table.iter().filter(|record| record.len() > 1).count();
    if length > 1 && cut * 2 >= table.len() { table.iter().filter(|record| record.len() == length).count() } else { 0 }
}
