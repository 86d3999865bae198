//! What the cells of one column hold.

use super::cell::{Cell, Mark, Number};
use crate::error::quoted;
use crate::format::table::Time;
use crate::view::TimeUnit;

/// What the quotes in one column look like when they are taken as text.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Quotes {
    /// The first line with a cell that starts with a quote and does not end with another.
    pub(super) open: Option<u64>,
    /// Whether any cell does both.
    pub(super) paired: bool,
}

impl Quotes {
    fn add(&mut self, line: u64, cell: &str) {
        match cell.strip_prefix('"') {
            Some(rest) if rest.ends_with('"') && !rest.ends_with("\"\"") => self.paired = true,
            Some(_) => _ = self.open.get_or_insert(line),
            None => {}
        }
    }
}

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
    pub(super) ambiguous: [Option<(u64, String)>; 2],
    pub(super) quotes: Quotes,
    /// In a column of times, the finest that a cell needs.
    pub(super) unit: Option<TimeUnit>,
}

impl Tally {
    #[inline]
    pub(super) fn add(&mut self, line: u64, text: &str) {
        if !self.add_by_shape(text.as_bytes()) {
            self.add_by_value(line, text);
        }
    }

    /// A cell that is no time is reported when it is converted.
    pub(super) fn add_time(&mut self, text: &str) {
        self.unit = self.unit.max(Time::of(text).map(|time| time.unit));
    }

    /// Counts the commonest numbers without working out their values. False for any other cell.
    #[inline]
    fn add_by_shape(&mut self, text: &[u8]) -> bool {
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let (whole, rest) = digits.split_at(digits.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let is_negative = digits.len() < text.len();
        match (whole, rest) {
            ([], _) | ([b'0', ..], []) if whole != b"0" || is_negative => return false,
            _ if whole.len() > 18 => return false,
            (_, []) => self.needs.iter_mut().for_each(|needs| needs.sign |= is_negative),
            (_, [b'.', fraction @ ..]) if fraction.iter().all(u8::is_ascii_digit) => {
                if fraction.len() != 3 || whole.len() > 3 || whole[0] == b'0' {
                    self.only[0] += 1;
                } else if self.ambiguous[0].is_some() {
                    self.needs[1].sign |= is_negative;
                } else {
                    return false;
                }
                self.needs[0].fractions = true;
            }
            _ => return false,
        }
        self.numbers += 1;
        true
    }

    fn add_by_value(&mut self, line: u64, text: &str) {
        let example = || (line, quoted(text));
        self.quotes.add(line, text);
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
    pub(super) fn mark(&self) -> Option<Mark> {
        (self.only != [0, 0]).then_some(if self.only[0] >= self.only[1] { Mark::Point } else { Mark::Comma })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shape_counts_as_its_value_does() {
        let wholes = ["", "0", "00", "07", "7", "123", "1234", "999999999999999999", "9999999999999999999"];
        let ends = ["", ".", ".5", ".25", ".125", ".0625", ".125.000", ",125", "e3", ".5e3", "x"];
        for (sign, whole, end) in ["", "-", "+"].iter().flat_map(|a| wholes.map(|b| ends.map(|c| (a, b, c)))).flatten()
        {
            let (text, mut quick, mut slow) = (format!("{sign}{whole}{end}"), Tally::default(), Tally::default());
            for cell in [&text, "1.500", &text] {
                quick.add(1, cell);
                slow.add_by_value(1, cell);
                assert_eq!(format!("{quick:?}"), format!("{slow:?}"), "{text}");
            }
        }
    }
}
