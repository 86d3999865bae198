//! Tells a header from a first row.

use std::collections::HashSet;

use super::cell::{Cell, Number};
use super::record::Record;
use crate::error::quoted;
use crate::format::table::TableOptions;

pub(super) const HEADER: &str = "--header (header=True)";
pub(super) const NO_HEADER: &str = "--no-header (header=False)";
/// The [`Top::evidence`] that makes a line of numbers the header, and that which is worth a warning.
const SETTLING: u32 = 4;
const DOUBTFUL: u32 = 2;

pub(super) struct Verdict {
    pub(super) is_header: bool,
    pub(super) warning: Option<String>,
}

/// Whether `record` names the `width` columns of the rows `below`, or else why that cannot be told.
pub(super) fn judge(
    record: &Record,
    below: &[&Record],
    width: usize,
    options: &TableOptions,
) -> Result<Verdict, String> {
    let sure = |is_header| Ok(Verdict { is_header, warning: None });
    let indices = |test: fn(Cell) -> bool| Vec::from_iter((0..width).filter(|&at| test(Cell::of(record.cell(at)))));
    let top = Top { record, below, numbers: indices(Cell::is_number), words: indices(|cell| cell == Cell::Word) };
    let Some(&first) = top.numbers.first() else { return sure(!top.words.is_empty()) };
    let is_named = |name: &str| options.wants(name) || options.skip.iter().chain(&options.times).any(|it| it == name);
    if top.words.iter().any(|&index| is_named(record.cell(index))) || top.is_quoted_apart() {
        return sure(true);
    }

    // Columns are also named by position, by year or by wavelength.
    let (series, count, line, number) =
        (top.series(record), top.numbers.len(), record.line, quoted(record.cell(first)));
    let guess = |is_header, why: &str| {
        let (role, other) = if is_header { ("the header", NO_HEADER) } else { ("a row", HEADER) };
        Ok(Verdict {
            is_header,
            warning: Some(format!("taking line {line}, {why}, as {role}; if it is not, use {other}")),
        })
    };
    let unlike = format!("whose numbers from {number} on are unlike those below");
    if let Some(&index) = top.words.iter().find(|&&index| top.values(index).count() * 2 > below.len()) {
        return match (series, count) {
            (Some((0, 1)), _) | (Some((_, 1)), 2..) | (Some(_), 3..) => sure(true),
            _ if top.evidence() > 0 => guess(true, &unlike),
            _ => Err(format!(
                "line {line} may be a header or a row: it has {} in column {index}, above numbers, but also the \
                 number {number}; correct the word, or use {HEADER} or {NO_HEADER}",
                quoted(record.cell(index))
            )),
        };
    }

    let is_unique = || !below.is_empty() && below.iter().all(|row| top.series(row).is_none());
    // Pandas leaves the name of its index blank.
    let has_index = record.cell(0).is_empty() && below.first().is_some_and(|row| row.cell(0) == "0");
    let by_series = match (series, count) {
        (Some((0, 1)), _) if has_index || top.is_above_fractions() => Some(true),
        (Some((0, 1)), 2..) => Some(count >= 5 && is_unique()),
        (Some((1900..=2100, 1)), 2..) if is_unique() => Some(true),
        (Some(_), 3..) if is_unique() => Some(top.is_above_fractions()),
        _ => None,
    };
    match (by_series, top.evidence()) {
        (None | Some(false), SETTLING..) => guess(true, &unlike),
        (Some(is_header), _) => guess(is_header, &format!("which counts up from {}", record.cell(first))),
        (None, DOUBTFUL..) => guess(false, &unlike),
        (None, _) => sure(false),
    }
}

/// A first line that has numbers.
struct Top<'a> {
    record: &'a Record,
    below: &'a [&'a Record],
    /// The columns in which it has a number, and those in which it has a word.
    numbers: Vec<usize>,
    words: Vec<usize>,
}

impl Top<'_> {
    /// How much speaks for a header. Each sign counts for more the less often a row would show it by chance.
    fn evidence(&self) -> u32 {
        let (count, rows) = (self.numbers.len(), self.below.len());
        let names: HashSet<_> = self.numbers.iter().map(|&index| self.record.cell(index)).collect();
        if names.len() < count || rows == 0 {
            return 0;
        }
        let apart = self.numbers.iter().filter(|&&index| self.is_apart(index)).count();
        let apart = if apart * 5 >= count * 4 { count.min(3) as u32 } else { 0 };
        let order = match self.direction(self.record) {
            None => 0,
            way if self.below.iter().filter(|row| self.direction(row) == way).count() * 100 > rows => apart.min(1),
            _ if count >= 8 && rows >= 2 => 4,
            _ => 1 + u32::from(count >= 5 || rows >= 50) + u32::from(self.is_narrow()),
        };
        let is_whole = self.numbers.iter().all(|&index| !is_fraction(self.record.cell(index)));
        let whole = if is_whole && self.is_above_fractions() { 1 + u32::from(count >= 5) } else { 0 };
        apart + order + whole + u32::from(self.words.iter().any(|&index| self.is_no_class(index)))
    }

    /// The numbers below, in one column.
    fn values(&self, index: usize) -> impl Iterator<Item = f64> {
        self.below.iter().filter_map(move |row| value(row.cell(index)))
    }

    /// Whether its number lies far outside those below. Of a few rows, only their size says how far they may stray.
    fn is_apart(&self, index: usize) -> bool {
        let (Some(top), Some(least), Some(most)) =
            (value(self.record.cell(index)), self.values(index).reduce(f64::min), self.values(index).reduce(f64::max))
        else {
            return false;
        };
        let (span, size) = (most - least, least.abs().max(most.abs()));
        let reach = match self.values(index).count() {
            0..3 => 20.0 * size,
            3..10 => 4.0 * size.max(span),
            _ => 2.0 * span,
        };
        (least - top).max(top - most) > reach
    }

    /// Whether three or more numbers all rise, or all fall.
    fn direction(&self, record: &Record) -> Option<bool> {
        let values: Vec<_> = self.numbers.iter().map(|&index| value(record.cell(index))).collect::<Option<_>>()?;
        let (rises, falls) = (values.is_sorted_by(|a, b| a < b), values.is_sorted_by(|a, b| a > b));
        (values.len() >= 3 && (rises || falls)).then_some(rises)
    }

    /// Whether its numbers lie much closer together than those of most rows.
    fn is_narrow(&self) -> bool {
        let spread = |record: &Record| {
            let values = || self.numbers.iter().filter_map(|&index| value(record.cell(index)));
            values().fold(f64::MIN, f64::max) - values().fold(f64::MAX, f64::min)
        };
        let top = spread(self.record);
        self.below.iter().filter(|row| spread(row) > 10.0 * top).count() * 2 > self.below.len().max(2)
    }

    fn is_above_fractions(&self) -> bool {
        let is_fractions = |row: &&Record| self.numbers.iter().all(|&index| is_fraction(row.cell(index)));
        !self.below.is_empty() && self.below.iter().all(is_fractions)
    }

    /// Whether its word never comes again, in a column whose words otherwise do.
    fn is_no_class(&self, index: usize) -> bool {
        let classes: HashSet<_> = self.below.iter().map(|row| row.cell(index)).collect();
        classes.len() * 2 <= self.below.len() && !classes.contains(self.record.cell(index))
    }

    /// Whether its numbers are in quotes and those below are not, which is how R and Python mark them as text.
    fn is_quoted_apart(&self) -> bool {
        // A comma in a number needs quotes anyway.
        let is_marked = |&index: &usize| {
            self.record.is_quoted(index)
                && !self.record.cell(index).contains(',')
                && self.below.iter().all(|row| !row.is_quoted(index))
        };
        !self.below.is_empty() && self.numbers.iter().all(is_marked)
    }

    /// The start and the step, if `record` has whole numbers that rise evenly where this line has numbers.
    fn series(&self, record: &Record) -> Option<(i64, i64)> {
        let mut values = self.numbers.iter().map(|&index| record.cell(index).parse::<i64>().ok());
        let first = values.next()??;
        let step = values.clone().next().map_or(Some(1), |second| second?.checked_sub(first))?;
        values.try_fold(first, |last, value| value.filter(|_| step > 0 && value == last.checked_add(step)))?;
        Some((first, step))
    }
}

/// A cell's number, by a decimal point if that fits.
fn number(text: &str) -> Option<Number> {
    let Cell::Number([point, comma]) = Cell::of(text) else { return None };
    point.or(comma)
}

fn value(text: &str) -> Option<f64> {
    number(text).map(|number| match number {
        Number::Whole(value) => value as f64,
        Number::Real(value) => value,
    })
}

fn is_fraction(text: &str) -> bool {
    matches!(number(text), Some(Number::Real(_)))
}
