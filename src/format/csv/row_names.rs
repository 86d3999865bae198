//! Columns that only name or number the rows: R's row names, and the index of pandas.

use std::collections::HashSet;

use super::cell::Cell;
use super::record::Record;

/// What pandas calls a first column that has no name.
pub(super) const INDEX: &str = "Unnamed: 0";

/// Whether pandas made up this name for an index. It adds `.1` and so on each time that one is read and saved again.
pub(super) fn is_index(name: &str) -> bool {
    let level = name.strip_prefix("__index_level_").and_then(|rest| rest.strip_suffix("__"));
    let number = level.or_else(|| name.strip_prefix(INDEX)?.strip_prefix('.'));
    name == INDEX || number.is_some_and(|number| number.parse::<u32>().is_ok())
}

/// The record that names all `width` columns but the first, as R's `write.table` writes it. Rows have `length`
/// cells, which is more where each line ends in a delimiter.
pub(super) fn header(
    records: &[Record],
    (width, length): (usize, usize),
    delimiter: u8,
    has_header: Option<bool>,
) -> Option<usize> {
    let is_full = |record: &&Record| record.len() >= length && !record.is_remark();
    let at = records.iter().position(|record| is_full(&record) && record.used() > 1)?.checked_sub(1)?;
    let (top, rows) = (&records[at], Vec::from_iter(records[at + 1..].iter().filter(is_full)));
    if has_header == Some(false) || top.len() + 1 != length || top.used() + 1 != width || top.is_remark() {
        return None;
    }
    // A title may have one cell too few by chance. Then the line below it is the header.
    let holds_numbers = |index: usize| {
        rows[1..].iter().filter(|row| Cell::of(row.cell(index)).is_number()).count() * 2 >= rows.len().max(2) - 1
    };
    let is_name = |index: usize| Cell::of(rows[0].cell(index)) == Cell::Word && holds_numbers(index);
    if !Cell::of(rows[0].cell(0)).is_number() && (0..width).any(is_name) {
        return None;
    }
    let is_quoted = top.is_quoted(0) && rows.iter().all(|row| row.is_quoted(0));
    let names = || rows.iter().map(|row| row.cell(0));
    let is_distinct = names().collect::<HashSet<_>>().len() == rows.len();
    if has_header == Some(true) || (is_quoted && is_distinct) {
        return Some(at);
    }
    // One comma or space in each row may also belong to a number.
    let may_be_whole = width == 2 && matches!(delimiter, b',' | b' ');
    let counts_from = |first| names().zip(first..).all(|(name, number): (_, u64)| name.parse() == Ok(number));
    // A subset keeps its rows' numbers, but so many commas could also be decimal marks.
    let has_points = || rows.iter().flat_map(|row| row.cells()).any(|cell| cell.contains('.'));
    let is_subset = || names().all(|name| name.parse::<u64>().is_ok()) && (delimiter != b',' || has_points());
    let are_names = names().all(|name| Cell::of(name) == Cell::Word)
        || (!may_be_whole && rows.len() > 1 && (counts_from(0) || counts_from(1) || is_subset()));
    // A row that lacks a cell has both its name and numbers.
    let numbers = top.cells().filter(|cell| Cell::of(cell).is_number()).count();
    let is_header = numbers == 0 || (numbers == top.used() && Cell::of(rows[0].cell(0)) == Cell::Word);
    // In a table of words alone, the first row could be the header.
    let has_numbers = rows.iter().any(|row| row.cells().any(|cell| Cell::of(cell).is_number()));
    (is_distinct && are_names && is_header && has_numbers && top.line + 1 == rows[0].line).then_some(at)
}
