//! Tells a header from a first row.

use std::path::Path;

use super::cell::{Cell, Number};
use super::records::Record;
use crate::error::{Error, Result, quoted};
use crate::format::notes;

/// What pandas calls a first column that has no name, which is its index.
pub(super) const INDEX: &str = "Unnamed: 0";

/// Whether `top` names the `width` columns of the rows `below`.
pub(super) fn is_header(path: &Path, top: &Record, below: &[Record], width: usize) -> Result<bool> {
    let cells: Vec<_> = top.cells().take(width).map(|cell| Cell::of(&cell)).collect();
    let column = |index| below.iter().map(move |record: &Record| Cell::of(&record.cell(index)));
    let numbers: Vec<_> = (0..cells.len()).filter(|&index| cells[index].is_number()).collect();
    if numbers.is_empty() {
        return Ok(cells.contains(&Cell::Word));
    }
    // Columns are also named by position, by year or by wavelength.
    let series = series(top, &numbers);
    let is_numeric = |index: usize| column(index).filter(|cell| cell.is_number()).count() * 2 > below.len();
    if let Some(index) = (0..cells.len()).find(|&index| cells[index] == Cell::Word && is_numeric(index)) {
        if matches!((series, numbers.len()), (Some((0, 1)), _) | (Some((_, 1)), 2..) | (Some(_), 3..)) {
            return Ok(true);
        }
        let (line, word, number) = (top.line, quoted(&top.cell(index)), quoted(&top.cell(numbers[0])));
        let reason = format!(
            "line {line} may be a header or a row: it has {word} in column {index}, above numbers, but also the \
             number {number}; correct the word, or give each column a name that is not a number"
        );
        return Err(Error::format(path, reason));
    }

    let is_real = |cell| matches!(cell, Cell::Number([Some(Number::Real(_)), _] | [None, Some(Number::Real(_))]));
    let all_real = || !below.is_empty() && numbers.iter().all(|&index| column(index).all(is_real));
    let is_unique = || !below.is_empty() && below.iter().all(|row| self::series(row, &numbers).is_none());
    // Pandas leaves the name of its index blank.
    let has_index = top.cell(0).is_empty() && below.first().is_some_and(|row| row.cell(0) == "0");
    let is_header = match (series, numbers.len()) {
        (Some((0, 1)), _) if has_index || all_real() => true,
        (Some((0, 1)), count @ 2..) => count >= 5 && is_unique(),
        (Some((1900..=2100, 1)), 2..) if is_unique() => true,
        (Some(_), 3..) if is_unique() => all_real(),
        _ => return Ok(false),
    };
    let role = if is_header { "the header" } else { "a row; if it is the header, remove it" };
    notes::warn(
        path,
        format_args!("taking line {}, which counts up from {}, as {role}", top.line, top.cell(numbers[0])),
    );
    Ok(is_header)
}

/// The start and the step, if these cells are whole numbers that rise evenly.
fn series(record: &Record, columns: &[usize]) -> Option<(i64, i64)> {
    let mut values = columns.iter().map(|&index| record.cell(index).parse::<i64>().ok());
    let first = values.next()??;
    let step = values.clone().next().map_or(Some(1), |second| second?.checked_sub(first))?;
    values.try_fold(first, |last, value| value.filter(|_| step > 0 && value == last.checked_add(step)))?;
    Some((first, step))
}
