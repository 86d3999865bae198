//! What the text of one cell can mean.

/// What spreadsheets and databases write for a value that is not there.
const MISSING: &[&str] =
    &["", "na", "n/a", "#n/a", "<na>", "nan", "-nan", "null", "none", "\\n", "-", "–", "—", "?", "."];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Number {
    Whole(i128),
    Real(f64),
}

/// The decimal mark. The other one may then group thousands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mark {
    Point,
    Comma,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    Missing,
    /// Its value under each [`Mark`], of which at least one fits.
    Number([Option<Number>; 2]),
    Flag(bool),
    /// A number with a sign such as `%` or `$`, whose value is for the user to say.
    Formatted,
    Word,
}

impl Cell {
    pub(super) fn of(text: &str) -> Self {
        // No other cell that starts with a letter is longer than "infinity".
        if text.len() > 8 && text.as_bytes()[0].is_ascii_alphabetic() {
            return Self::Word;
        }
        if let Ok(whole) = text.parse() {
            return Self::Number([Some(Number::Whole(whole)); 2]);
        }
        let values = [number(text, Mark::Point), number(text, Mark::Comma)];
        let is = |word: &&str| text.eq_ignore_ascii_case(word);
        if values != [None; 2] {
            return Self::Number(values);
        } else if MISSING.iter().any(is) {
            return Self::Missing;
        } else if ["true", "false"].iter().any(is) {
            return Self::Flag(is(&"true"));
        }
        let bare = text.trim_matches(|c: char| c.is_whitespace() || "%‰$€£¥₹()'=\"+-−".contains(c));
        let too_large = text.parse::<f64>().is_ok();
        if too_large || number(bare, Mark::Point).or(number(bare, Mark::Comma)).is_some() {
            Self::Formatted
        } else {
            Self::Word
        }
    }

    pub(super) fn is_number(self) -> bool {
        matches!(self, Self::Number(_))
    }
}

pub(super) fn number(text: &str, mark: Mark) -> Option<Number> {
    let (point, group) = if mark == Mark::Point { ('.', ',') } else { (',', '.') };
    let is_group = |c: char| c == group || matches!(c, ' ' | '\'' | '’' | '\u{A0}' | '\u{202F}' | '\u{2009}');
    if (mark == Mark::Point || !text.contains('.'))
        && let Some(value) = plain(text)
    {
        return Some(value);
    }
    let digits = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (whole, fraction) = digits.split_at(digits.find(point).unwrap_or(digits.len()));
    if !digits.starts_with(|c: char| c.is_ascii_digit() || c == point) || fraction.contains(group) {
        return None;
    }
    if let Some(separator) = whole.chars().find(|&c| is_group(c)) {
        // Groups of three, or of two before the last as in India.
        let last = whole.matches(separator).count();
        let fits = |(index, digits): (usize, &str)| match digits.len() {
            _ if !digits.bytes().all(|byte| byte.is_ascii_digit()) => false,
            length if index == 0 => (1..=3).contains(&length) && !digits.starts_with('0'),
            length => length == 3 || (length == 2 && index < last && separator == ','),
        };
        if !whole.split(separator).enumerate().all(fits) {
            return None;
        }
    } else if !text.starts_with('−') && (mark == Mark::Point || fraction.is_empty()) {
        // Nothing is left to rewrite.
        return None;
    }
    let sign = if text.starts_with(['-', '−']) { "-" } else { "" };
    plain(&[sign, &whole.replace(is_group, ""), &fraction.replace(point, ".")].concat())
}

/// A number as Rust writes it. NaN counts as missing, and digits never overflow to infinity.
fn plain(text: &str) -> Option<Number> {
    if let Ok(whole) = text.parse() {
        return Some(Number::Whole(whole));
    }
    let real: f64 = text.parse().ok()?;
    (real.is_finite() || (real.is_infinite() && !text.contains(|c: char| c.is_ascii_digit())))
        .then_some(Number::Real(real))
}
