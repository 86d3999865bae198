//! Tells quotes that enclose cells from those of a writer that never quotes, in which they are text.

use super::cell::Cell;
use super::record::Record;
use super::records::is_break;
use super::tally::Tally;
use super::text;

/// Whether the first and the last line of a record that spans lines would each be a row, were quotes text.
pub(super) fn holds_rows(record: &[u8], delimiter: u8, width: usize) -> bool {
    let mut lines = record.split(|&byte| is_break(byte));
    let (Some(first), Some(last)) = (lines.next(), lines.next_back()) else { return false };
    let [first, last] = [first, last].map(text::decode);
    let [first, last] = [&first, &last].map(|line| {
        let cells = line.split(char::from(delimiter)).filter(|cell| delimiter != b' ' || !cell.is_empty());
        // Blank cells past the last column do not count.
        let cells = cells.map(str::trim).enumerate().filter(|(index, cell)| *index < width || !cell.is_empty());
        Vec::from_iter(cells.take(width + 1).map(|(_, cell)| cell))
    });
    if width == 1 || first.len() != width || last.len() != width {
        return false;
    }
    let pairs = first.iter().zip(&last).filter(|(one, other)| !one.contains('"') && !other.contains('"'));
    let pairs = Vec::from_iter(pairs.map(|(one, other)| [one, other].map(|cell| Cell::of(cell))));
    let clashes = |pair: &[Cell; 2]| matches!(pair, [Cell::Number(_), Cell::Word] | [Cell::Word, Cell::Number(_)]);
    let agrees = |pair: &[Cell; 2]| pair.iter().all(|cell| cell.is_number());
    // Prose holds commas by chance far more often than tabs.
    let (agreeing, clashing) =
        (pairs.iter().filter(|it| agrees(it)).count(), pairs.iter().filter(|it| clashes(it)).count());
    agreeing > clashing || (clashing == 0 && is_often_unquoted(delimiter))
}

/// Whether writers that use this delimiter often leave quotes as they are. With another, a stray quote is a fault.
pub(super) fn is_often_unquoted(delimiter: u8) -> bool {
    matches!(delimiter, b'\t' | b'|')
}

/// The first line with a stray quote, if what was read with quotes as text shows a file that has no quoting.
pub(super) fn first_stray(header: Option<&Record>, tallies: &[Tally], last_line: u64) -> Option<u64> {
    let has_quoted_names = header.is_some_and(|header| header.cells().all(|name| name.starts_with('"')));
    let has_quoted_numbers =
        tallies.iter().any(|tally| tally.is_numeric() && (tally.quotes.paired || tally.quotes.open.is_some()));
    let line = tallies.iter().filter_map(|tally| tally.quotes.open).min()?;
    let is_cut_off = line == last_line && tallies.iter().any(|tally| tally.quotes.paired);
    (!has_quoted_names && !has_quoted_numbers && !is_cut_off).then_some(line)
}
