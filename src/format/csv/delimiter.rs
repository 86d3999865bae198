//! What lies between a file's cells, told from its first lines.

use std::cmp::Reverse;

use super::cell::Cell;
use super::quotes::is_often_unquoted;
use super::record::Record;
use super::records::{Dialect, Records};
use crate::error::{Error, Result, quoted};
use crate::store::File;

/// Where two fit equally the earlier wins, since a comma may also be a decimal mark.
pub(super) const DELIMITERS: [u8; 4] = *b"\t;|,";

/// None for a file of one column.
pub(super) fn delimiter(file: &File, quoting: bool) -> Result<Option<u8>> {
    // A fault of the text only tells against a delimiter, but a lack of memory must not choose another.
    let mut faulty = None;
    let mut trial = |delimiter| match Records::of(file, Dialect { delimiter, quoting })?.sample() {
        (records, Ok(())) => Ok(records),
        (records, Err(Error::Format { .. })) => {
            faulty = faulty.or(is_often_unquoted(delimiter).then_some(delimiter));
            Ok(records)
        }
        (_, Err(error)) => Err(error),
    };
    let (mut best, mut most, mut is_weak) = (None, 0, true);
    for delimiter in DELIMITERS {
        let records = trial(delimiter)?;
        let fitting = fit(&records);
        if fitting > most {
            // Columns of spaces may have a tab before their last, or a comma in a few of their words.
            let has_number = || records.iter().flat_map(Record::cells).any(|cell| Cell::of(cell).is_number());
            let lines = records.iter().filter(|record| !record.is_remark()).count();
            is_weak = fitting * 2 < lines || (delimiter == b'\t' && !has_number());
            (best, most) = (Some(delimiter), fitting);
        }
    }
    if !is_weak {
        return Ok(best);
    }
    let mut records = trial(b' ')?;
    records.retain(|record| !record.is_remark());
    let is_spaced = match best {
        None => spaced_numbers(file, &records)?.unwrap_or_else(|| spaced_columns(&records) > 0),
        Some(_) => spaced_columns(&records) > 1,
    };
    // A stray quote on the first line hides the delimiter, which must not pass for one column.
    Ok(if is_spaced { Some(b' ') } else { best.or(faulty) })
}

/// The commonest number of cells above one, or the earliest of equally common ones.
pub(super) fn usual_length(records: &[Record]) -> usize {
    let lengths = || records.iter().filter(|record| !record.is_remark()).map(Record::len).filter(|&length| length > 1);
    lengths().min_by_key(|&length| Reverse(lengths().filter(|&other| other == length).count())).unwrap_or(1)
}

/// How many records a delimiter cuts alike, or 0 if it is missing from most of those that follow its first use.
fn fit(records: &[Record]) -> usize {
    let length = usual_length(records);
    let table: Vec<_> = records.iter().skip_while(|record| record.len() != length).collect();
    let cut = table.iter().filter(|record| record.len() > 1).count();
    if length > 1 && cut * 2 >= table.len() { table.iter().filter(|record| record.len() == length).count() } else { 0 }
}

/// Whether spaces lie between numbers, as `numpy.savetxt` writes, or group their digits. None if most lines have words.
fn spaced_numbers(file: &File, records: &[Record]) -> Result<Option<bool>> {
    let is_numbers = |record: &&Record| record.cells().all(|cell| Cell::of(cell).is_number());
    let rows: Vec<_> = records.iter().filter(is_numbers).collect();
    if rows.len() * 2 < records.len() || rows.is_empty() {
        return Ok(None);
    }
    if rows.iter().any(|row| row.len() == 1) {
        return Ok(Some(false));
    }
    let joined = |row: &Record| row.cells().collect::<Vec<_>>().join(" ");
    if rows.iter().any(|row| row.is_quoted(0) || !Cell::of(&joined(row)).is_number()) {
        return Ok(Some(true));
    }
    if records[0].len() == 1 || rows.iter().any(|row| row.len() != rows[0].len()) {
        return Ok(Some(false));
    }
    let (line, text) = (rows[0].line, quoted(&joined(rows[0])));
    let remedy = "save the file with commas between cells and no thousands separators";
    Err(Error::format(file.path(), format!("line {line}: {text} may be one number or several; {remedy}")))
}

/// How many columns of numbers there are in `records`, which were cut at spaces. 0 for prose, or one column of phrases.
pub(super) fn spaced_columns(records: &[Record]) -> usize {
    let length = usual_length(records);
    let (above, table) = records.split_at(records.iter().position(|record| record.len() == length).unwrap_or(0));
    let rows: Vec<_> = table.iter().filter(|record| record.len() == length).collect();
    let is_prose = |row: &&&Record| {
        let is_clause = |(index, cell): (usize, &str)| {
            !row.is_quoted(index) && cell.ends_with(['.', ',', ':', ';', '!']) && Cell::of(cell) == Cell::Word
        };
        let is_item = matches!(row.cell(0), "-" | "*" | "•") || row.cell(0).ends_with(['.', ')']);
        is_item || row.cells().enumerate().any(is_clause)
    };
    let is_even = rows.len() >= 2 && rows.len() >= above.len() && rows.len() * 4 >= table.len() * 3;
    if length == 1 || !is_even || rows.iter().filter(is_prose).count() * 3 > rows.len() * 2 {
        return 0;
    }
    let numbers = |index| rows.iter().filter(|row| Cell::of(row.cell(index)).is_number()).count();
    let counts: Vec<_> = (0..length).map(numbers).filter(|count| count * 2 >= rows.len()).collect();
    // One word above "5 kg" and "7 kg" names one column, unless the quotes are R's.
    let has_one_name = above.last().is_some_and(|name| name.len() == 1 && !rows[0].is_quoted(0));
    match counts[..] {
        [count] if count == 1 || has_one_name => 0,
        _ => counts.len(),
    }
}
