//! A file's width, header and first row, told from its first lines.

use std::cmp::Reverse;

use super::cell::Cell;
use super::delimiter::{delimiter, usual_length};
use super::header::{self, HEADER, NO_HEADER};
use super::record::Record;
use super::records::{Dialect, Records};
use super::{quotes, row_names};
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::table::TableOptions;
use crate::store::File;

/// The most lines in a title that has numbers in it.
const MAX_TITLE_RECORDS: usize = 20;

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) dialect: Dialect,
    pub(super) width: usize,
    pub(super) header: Option<Record>,
    /// Whether each row starts with its name, for which the header has no cell.
    pub(super) has_row_names: bool,
    /// No row starts before this line.
    first_line: u64,
    /// What was guessed. It is said only if the file is then read with this layout.
    pub(super) warnings: Vec<String>,
}

impl Layout {
    pub(super) fn of(file: &File, quoting: bool, options: &TableOptions) -> Result<Self> {
        let fault = |reason: String| Error::format(file.path(), reason);
        let delimiter = delimiter(file, quoting)?;
        let dialect = Dialect { delimiter: delimiter.unwrap_or(b','), quoting };
        let (records, outcome) = Records::of(file, dialect)?.sample();
        outcome?;
        let length = match &records[..] {
            [] => return Err(fault("it holds only blank lines".into())),
            _ if delimiter.is_none() => 1,
            // R's header, above only one row.
            [header, row] if row.len() == header.len() + 1 && row.is_quoted(0) => row.len(),
            _ => usual_length(&records),
        };
        let width = records.iter().filter(|record| record.len() == length).map(Record::used).max().unwrap_or(1);
        let mut layout = Self { dialect, width, header: None, has_row_names: false, first_line: 0, warnings: vec![] };

        let short_header = row_names::header(&records, (width, length), dialect.delimiter, options.header);
        let start = short_header.unwrap_or_else(|| layout.start(&records, options.header));
        let top = &records[start];
        layout.has_row_names = short_header.is_some();
        let is_header = match options.header {
            Some(given) => given,
            None if layout.has_row_names => true,
            None => {
                let below: Vec<_> = records[start + 1..].iter().filter(|record| layout.fits(record)).collect();
                let verdict = header::judge(top, &below, width, options).map_err(fault)?;
                layout.warnings.extend(verdict.warning);
                verdict.is_header
            }
        };
        layout.header = is_header.then(|| top.clone());
        layout.first_line = top.line + u64::from(is_header);

        let titles = records[..start].iter().filter(|record| !record.is_remark());
        if titles.clone().next().is_some() {
            // Right above the rows, one cell may also be a row of blanks, or the name of a column with decimal commas.
            let is_plain =
                |title: &Record| title.used() == 1 && (title.line + 1 < top.line || (title.len() == 1 && width > 2));
            if let Some(title) = titles.rev().find(|title| !is_header && !is_plain(title)) {
                let (line, text, cells, next) = (title.line, quoted(title.cell(0)), title.used(), top.line);
                let remedy = match options.header {
                    None if title.len() + 1 == width => {
                        format!(", or if the rows start with their names, use {HEADER}")
                    }
                    None if layout.fits(title) => format!(", or if it is a row, use {NO_HEADER}"),
                    _ => String::new(),
                };
                return Err(fault(format!(
                    "line {line}, which starts with {text}, has {cells} cells and line {next} has {width}, so it may be \
                     a title or a header; give each column a name, or remove the line{remedy}"
                )));
            }
            let role = if is_header { "the header" } else { "the first row" };
            layout.warnings.push(format!("taking line {} as {role}, and what is above it as a title", top.line));
        }
        Ok(layout)
    }

    /// The first record that is no part of a title.
    fn start(&self, records: &[Record], has_header: Option<bool>) -> usize {
        let first = |cells: usize| {
            records.iter().position(|record| self.fits(record) && !record.is_remark() && filled(record) >= cells)
        };
        let likely = self.likely_start(records);
        match has_header {
            None => likely,
            // Only the name of an index may be blank.
            Some(true) => first(self.width.min(2).max(self.width - 1)).map_or(likely, |first| first.min(likely)),
            Some(false) => first(1).unwrap_or(likely),
        }
    }

    fn likely_start(&self, records: &[Record]) -> usize {
        let has_number = |record: &Record| record.cells().any(|cell| Cell::of(cell).is_number());
        let is_row = |record: &Record| {
            let starts_with_number = Cell::of(record.cell(0)).is_number();
            starts_with_number
                || (self.fits(record) && !record.is_remark() && has_number(record) && filled(record) * 2 > self.width)
        };
        let first_row = records.iter().position(is_row).unwrap_or(records.len());
        // A title can hold numbers too. Then a full line of names follows it, and it does not match the rows below.
        let is_names = |record: &Record| filled(record) == self.width && self.fits(record) && !has_number(record);
        if let Some(names) = records.iter().take(MAX_TITLE_RECORDS).position(is_names).filter(|&at| at > first_row)
            && let Some(row) = records.get(names + 1)
        {
            let clashes = |(above, below): (&str, &str)| Cell::of(above) == Cell::Word && Cell::of(below).is_number();
            let is_title = |record: &Record| {
                (record.used() == 1 && self.width > 1) || record.cells().zip(row.cells()).any(clashes)
            };
            if records[..names].iter().all(is_title) {
                return names;
            }
        }
        // The fullest line above the rows is the header. Of equal lines, those after the first may be rows of text.
        let above = records[..first_row].iter().enumerate().filter(|(_, record)| self.may_be_header(record));
        let header = above.min_by_key(|(index, record)| (record.is_remark(), Reverse(filled(record)), *index));
        header.map_or(first_row.min(records.len() - 1), |(index, _)| index)
    }

    fn may_be_header(&self, record: &Record) -> bool {
        let is_title = record.used() == 1 && self.width > 1;
        self.fits(record) && !is_title && !(self.width == 1 && record.is_remark())
    }

    fn fits(&self, record: &Record) -> bool {
        record.len() == self.width || (record.len() > self.width && record.used() <= self.width)
    }

    /// Calls `visit` with each row. Blank lines, remarks and repeats of the header are no rows.
    pub(super) fn rows(&self, file: &File, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<Doubts> {
        let (mut records, mut record, mut doubt) = (Records::of(file, self.dialect)?, Record::default(), None);
        let (mut blank, mut blank_row) = (None, None);
        while records.next(&mut record)? {
            if record.len() < self.width {
                records.again_with_apostrophes(&mut record)?;
            }
            if let (None, Some(text)) = (doubt, records.spanning(&record)) {
                doubt = quotes::holds_rows(text, self.dialect.delimiter, self.width).then_some(record.line);
            }
            let is_blank = record.used() == 0 && !(self.width == 1 && record.is_quoted(0));
            let is_header = self.header.as_ref().is_some_and(|header| header.cells().eq(record.cells()));
            // A header of numbers can equal a row.
            let is_repeat = is_header && record.cells().any(|cell| Cell::of(cell) == Cell::Word);
            if is_blank && record.line >= self.first_line && self.width > 1 && record.len() == self.width {
                blank.get_or_insert(record.line);
            }
            if record.line < self.first_line || is_blank || is_repeat {
                continue;
            }
            if self.fits(&record) {
                blank_row = blank;
                visit(&record)?;
            } else if !record.is_remark() {
                let (line, cells, width, start) = (record.line, record.len(), self.width, quoted(record.cell(0)));
                let remedy = if cells < width {
                    "complete or remove it, or if the file is cut off, copy it again".into()
                } else {
                    format!("put quotes around each cell that holds {:?}", char::from(self.dialect.delimiter))
                };
                let reason =
                    format!("line {line}, which starts with {start}, has {cells} cells and the table has {width}");
                return Err(Error::format(file.path(), FormatKind::BadCell.because(format!("{reason}; {remedy}"))));
            }
        }
        Ok(Doubts { quote: doubt, blank_row })
    }
}

/// The first lines that may have been rows to their writer.
#[derive(Clone, Copy, Debug)]
pub(super) struct Doubts {
    /// With a quoted cell that seems to hold the rows after it.
    pub quote: Option<u64>,
    /// With only delimiters, above another row. pandas writes a row of nulls so, and a spreadsheet a gap.
    pub blank_row: Option<u64>,
}

fn filled(record: &Record) -> usize {
    record.cells().filter(|cell| !cell.is_empty()).count()
}
