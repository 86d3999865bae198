//! The first pass over a file, which counts its rows and finds what each column holds.

use std::sync::Arc;

use super::cell::Mark;
use super::layout::{Doubts, Layout};
use super::quotes;
use super::row_names::INDEX;
use super::tally::Tally;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::table::COLUMN_BYTES;
use crate::format::{OpenOptions, notes};
use crate::memory;
use crate::store::File;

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
    doubts: Doubts,
    /// Where the last row starts.
    last_line: u64,
}

impl Survey {
    /// Quotes enclose cells, unless the file only makes sense with them as text.
    pub(super) fn of(file: &Arc<File>, options: &OpenOptions) -> Result<Self> {
        let usual = Layout::of(file, true, &options.table).and_then(|layout| Self::with(file, layout, options));
        let unquoted = match &usual {
            Ok(Self { doubts: Doubts { quote: Some(_), .. }, .. }) | Err(Error::Format { .. }) => {
                match Self::unquoted(file, usual.is_ok(), options) {
                    Err(Error::Format { .. }) => None,
                    outcome => outcome?,
                }
            }
            _ => None,
        };
        let survey = unquoted.map_or(usual, Ok)?;
        survey.layout.warnings.iter().for_each(|warning| notes::warn(file.path(), warning));
        if let Some(line) = survey.doubts.blank_row {
            let remedy = "to keep one as a row of missing values, write NA in a cell";
            notes::warn(file.path(), format_args!("leaving out lines of blank cells, from line {line}; {remedy}"));
        }
        if let Some(line) = survey.doubts.quote {
            let remedy = "if they are rows, remove the quote or save the file with quoting";
            let text = format!("line {line}: taking the lines up to a cell's closing quote as its text; {remedy}");
            notes::warn(file.path(), text);
        }
        Ok(survey)
    }

    /// The file with its quotes as text, if it has stray ones. It is `in_doubt` if they seem to hide rows.
    fn unquoted(file: &Arc<File>, in_doubt: bool, options: &OpenOptions) -> Result<Option<Self>> {
        let layout = Layout::of(file, false, &options.table)?;
        if !in_doubt && !quotes::is_often_unquoted(layout.dialect.delimiter) {
            return Ok(None);
        }
        let mut survey = Self::with(file, layout, options)?;
        let stray = quotes::first_stray(survey.layout.header.as_ref(), &survey.tallies, survey.last_line);
        Ok(stray.map(|line| {
            let text = format!("taking quotes as text and each line as a row, since line {line} has a stray quote");
            survey.layout.warnings.push(text);
            survey
        }))
    }

    fn with(file: &Arc<File>, layout: Layout, options: &OpenOptions) -> Result<Self> {
        let is_total =
            |text: &str| ["total", "totals", "grand total", "sum"].iter().any(|it| text.eq_ignore_ascii_case(it));
        memory::require(layout.width * COLUMN_BYTES, "the description of a table's columns")?;
        let names = names(&layout);
        let are_times: Vec<_> = names.iter().map(|name| options.table.times.contains(name)).collect();
        let (mut tallies, mut rows, mut last_line) = (vec![Tally::default(); layout.width], 0, 0);
        let (mut totals, mut ends_in_total) = (0, false);
        let doubts = layout.rows(file, |record| {
            (rows, last_line) = (rows + 1, record.line);
            for ((tally, cell), &is_time) in tallies.iter_mut().zip(record.cells()).zip(&are_times) {
                if is_time { tally.add_time(cell) } else { tally.add(record.line, cell) }
            }
            ends_in_total = is_total(record.cell(0).trim_end_matches(':'));
            totals += u64::from(ends_in_total);
            Ok(())
        })?;
        if ends_in_total && totals == 1 {
            let reason = format!("line {last_line} looks like a row of totals; remove it, or move it up if it is data");
            return Err(Error::format(file.path(), FormatKind::BadCell.because(reason)));
        }
        let mut marks = tallies.iter().filter(|tally| tally.is_numeric()).filter_map(Tally::mark);
        let proven = marks.next().filter(|&first| marks.all(|mark| mark == first));
        let only = names.iter().position(|name| Some(name.as_str()) == options.picked());
        Ok(Self { file: Arc::clone(file), layout, rows, names, tallies, only, proven, doubts, last_line })
    }

    /// The columns to read, each with its index.
    pub(super) fn columns(&self) -> impl Iterator<Item = (usize, &String)> {
        self.names.iter().enumerate().filter(|&(index, _)| self.only.is_none_or(|only| only == index))
    }

    /// A column's decimal mark: by its cells, else by the other columns, else by the custom of its delimiter.
    pub(super) fn likely_mark(&self, column: usize) -> Mark {
        let custom = if self.layout.dialect.delimiter == b';' { Mark::Comma } else { Mark::Point };
        self.tallies[column].mark().or(self.proven).unwrap_or(custom)
    }

    /// The likely mark, unless the column has a number that only a guess could read.
    pub(super) fn mark(&self, column: usize) -> Result<Mark> {
        let (tally, name, path) = (&self.tallies[column], quoted(&self.names[column]), self.file.path());
        if let Some(mark) = tally.mark().or(self.proven) {
            return Ok(mark);
        }
        match (&tally.ambiguous, self.layout.dialect.delimiter == b';') {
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

/// A column without a name is called by its number.
fn names(layout: &Layout) -> Vec<String> {
    let Some(header) = &layout.header else { return (0..layout.width).map(|index| index.to_string()).collect() };
    let name = |index: usize| match (index, index.checked_sub(layout.has_row_names.into()).map(|at| header.cell(at))) {
        (0, None | Some("")) => INDEX.into(),
        (_, None | Some("")) => index.to_string(),
        // NumPy writes its header as a comment.
        (0, Some(name)) => name.strip_prefix("# ").unwrap_or(name).into(),
        (_, Some(name)) => name.into(),
    };
    (0..layout.width).map(name).collect()
}
