//! The first pass over a file, which counts its rows and finds what each column holds.

use std::sync::Arc;

use super::cell::{Cell, Mark, Number};
use super::header::INDEX;
use super::layout::Layout;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::notes;
use crate::format::table::COLUMN_BYTES;
use crate::memory;
use crate::store::File;

/// What a column's numbers need, under one decimal mark.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Needs {
    pub(super) fractions: bool,
    pub(super) sign: bool,
    pub(super) high_bit: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    /// Formatted ones included.
    pub(super) numbers: u64,
    pub(super) flags: u64,
    pub(super) words: u64,
    pub(super) first_word: Option<(u64, String)>,
    /// Whether any word differs from the first.
    pub(super) varied: bool,
    pub(super) needs: [Needs; 2],
    /// The cells that are numbers under only one mark.
    only: [u64; 2],
    /// The first cell like 1.234, then the first like 1,234.
    ambiguous: [Option<(u64, String)>; 2],
}

impl Tally {
    fn add(&mut self, line: u64, text: &str) {
        let example = || (line, quoted(text));
        match Cell::of(text) {
            Cell::Missing => {}
            Cell::Flag(_) => self.flags += 1,
            Cell::Formatted => self.numbers += 1,
            Cell::Word => {
                self.words += 1;
                self.varied = self.varied || self.first_word.get_or_insert_with(example).1 != quoted(text);
            }
            Cell::Number(values) => {
                self.numbers += 1;
                for (needs, value) in self.needs.iter_mut().zip(values) {
                    needs.fractions |= matches!(value, Some(Number::Real(_)));
                    needs.sign |= matches!(value, Some(Number::Whole(..0)));
                    needs.high_bit |= matches!(value, Some(Number::Whole(value)) if value > i64::MAX.into());
                }
                match values {
                    [_, None] => self.only[0] += 1,
                    [None, _] => self.only[1] += 1,
                    [point, comma] if point == comma => {}
                    _ => _ = self.ambiguous[usize::from(text.contains(','))].get_or_insert_with(example),
                }
            }
        }
    }

    pub(super) fn is_numeric(&self) -> bool {
        self.numbers > 0 && self.numbers >= self.words + self.flags
    }

    /// The mark that its own cells prove.
    fn mark(&self) -> Option<Mark> {
        (self.only != [0, 0]).then_some(if self.only[0] >= self.only[1] { Mark::Point } else { Mark::Comma })
    }
}

#[derive(Debug)]
pub(crate) struct Survey {
    pub(super) file: Arc<File>,
    pub(super) layout: Layout,
    pub(super) rows: u64,
    pub(super) names: Vec<String>,
    pub(super) tallies: Vec<Tally>,
    /// The column that `NAME=PATH` picks.
    pub(super) only: Option<usize>,
    /// The mark that all the columns that prove one agree on.
    proven: Option<Mark>,
}

impl Survey {
    pub(super) fn of(file: &Arc<File>, picked: Option<&str>) -> Result<Self> {
        let is_total =
            |text: &str| ["total", "totals", "grand total", "sum"].iter().any(|it| text.eq_ignore_ascii_case(it));
        let layout = Layout::of(file)?;
        memory::require(layout.width * COLUMN_BYTES, "the description of a table's columns")?;
        let (mut tallies, mut rows) = (vec![Tally::default(); layout.width], 0);
        let (mut totals, mut last_total) = (0, None);
        layout.rows(file, |record| {
            rows += 1;
            tallies.iter_mut().zip(record.cells()).for_each(|(tally, cell)| tally.add(record.line, &cell));
            last_total = is_total(record.cell(0).trim_end_matches(':')).then_some(record.line);
            totals += u64::from(last_total.is_some());
            Ok(())
        })?;
        if let (Some(line), 1) = (last_total, totals) {
            let reason = FormatKind::BadCell
                .because(format!("line {line} looks like a row of totals; remove it, or move it up if it is data"));
            return Err(Error::format(file.path(), reason));
        }
        let name = |index: usize| {
            let name = layout.header.as_ref().map(|header| header.cell(index)).unwrap_or_default();
            // NumPy writes its header as a comment.
            let name = name.strip_prefix("# ").filter(|_| index == 0).unwrap_or(&name);
            if name.is_empty() { index.to_string() } else { name.to_owned() }
        };
        let mut names: Vec<_> = (0..layout.width).map(name).collect();
        if layout.header.as_ref().is_some_and(|header| header.cell(0).is_empty()) {
            names[0] = INDEX.into();
        }
        let mut marks = tallies.iter().filter(|tally| tally.is_numeric()).filter_map(Tally::mark);
        let proven = marks.next().filter(|&first| marks.all(|mark| mark == first));
        let only = names.iter().position(|name| Some(name.as_str()) == picked);
        Ok(Self { file: Arc::clone(file), layout, rows, names, tallies, only, proven })
    }

    /// The columns to read, each with its index.
    pub(super) fn columns(&self) -> impl Iterator<Item = (usize, &String)> {
        self.names.iter().enumerate().filter(|&(index, _)| self.only.is_none_or(|only| only == index))
    }

    /// A column's decimal mark: by its cells, else by the other columns, else by the custom of its delimiter.
    pub(super) fn likely_mark(&self, column: usize) -> Mark {
        let custom = if self.layout.delimiter == b';' { Mark::Comma } else { Mark::Point };
        self.tallies[column].mark().or(self.proven).unwrap_or(custom)
    }

    /// The likely mark, unless the column has a number that only a guess could read.
    pub(super) fn mark(&self, column: usize) -> Result<Mark> {
        let (tally, name, path) = (&self.tallies[column], quoted(&self.names[column]), self.file.path());
        if let Some(mark) = tally.mark().or(self.proven) {
            return Ok(mark);
        }
        match (&tally.ambiguous, self.layout.delimiter == b';') {
            ([None, None], _) | ([Some(_), None], false) => Ok(Mark::Point),
            ([None, Some((line, text))], true) => {
                notes::warn(
                    path,
                    format_args!("line {line}, column {name}: taking the comma in {text} as a decimal mark"),
                );
                Ok(Mark::Comma)
            }
            ([_, Some((line, text))] | [Some((line, text)), _], _) => Err(Error::format(
                path,
                FormatKind::BadCell.because(format!(
                    "line {line}, column {name}: {text} may be a decimal or thousands, and no other cell settles it; \
                     save the file with commas between cells, decimal points and no thousands separators"
                )),
            )),
        }
    }
}
