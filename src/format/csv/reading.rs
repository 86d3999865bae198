//! From the text of a cell to its column's value.

use super::cell::{Cell, Mark, Number, number};
use crate::dtype::DType;
use crate::error::{FormatKind, Result, quoted};
use crate::format::table::Time;
use crate::format::table::{SKIP, Writer};
use crate::view::TimeUnit;

/// Below this, f64 holds every integer.
const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;

/// How one column of one file is read.
#[derive(Clone, Copy)]
pub(super) enum Reading {
    Numbers { dtype: DType, mark: Mark, is_label: bool },
    Text,
    Times(TimeUnit),
}

impl Reading {
    #[inline]
    pub(super) fn write(self, text: &str, out: &mut Writer) -> Result<()> {
        match self {
            Self::Numbers { dtype, mark, is_label } => match plain(text, dtype, mark) {
                Some(bytes) => out.bytes(&bytes),
                None => write_number(text, dtype, mark, is_label, out),
            },
            Self::Text if text.is_empty() => out.missing(1, || describe(text)),
            Self::Text => out.text(text),
            Self::Times(unit) => write_time(text, unit, out),
        }
    }
}

/// The commonest numbers, which need no further check. `-0` does, since it is an integer and so loses its sign.
#[inline]
fn plain(text: &str, dtype: DType, mark: Mark) -> Option<[u8; 8]> {
    let is_exact = |value: &f64| value.abs() < EXACT && value.to_bits() != (-0.0f64).to_bits();
    match (dtype, mark) {
        (DType::I64, _) => text.parse().ok().map(i64::to_le_bytes),
        (DType::F64, Mark::Point) => text.parse().ok().filter(is_exact).map(f64::to_le_bytes),
        _ => None,
    }
}

fn write_number(text: &str, dtype: DType, mark: Mark, is_label: bool, out: &mut Writer) -> Result<()> {
    let what = || describe(text);
    let bytes = match (number(text, mark), dtype) {
        (Some(Number::Real(value)), DType::F64) => Some(value.to_le_bytes()),
        // Past 64 bits it is a float that was written out in full, and no id.
        (Some(Number::Whole(value)), DType::F64) => {
            (value as f64 as i128 == value || value.unsigned_abs() >> 64 > 0).then(|| (value as f64).to_le_bytes())
        }
        (Some(Number::Whole(value)), DType::I64) => i64::try_from(value).ok().map(i64::to_le_bytes),
        (Some(Number::Whole(value)), DType::U64) => u64::try_from(value).ok().map(u64::to_le_bytes),
        (Some(Number::Whole(value @ 0..=1)), DType::Bool) => Some((value as u64).to_le_bytes()),
        (Some(_), _) => None,
        (None, _) => {
            let reason = match Cell::of(text) {
                Cell::Flag(flag) if dtype == DType::Bool => return out.bytes(&[flag.into()]),
                Cell::Word | Cell::Flag(_) if is_label => {
                    "is among labels that are numbers; correct it, or list them all with --classes (classes=)"
                }
                Cell::Missing | Cell::Word => return out.missing(1, what),
                Cell::Flag(_) => "is among numbers; write it as 0 or 1",
                Cell::Formatted => "is not a plain number; save the column without signs such as % and $",
                Cell::Number(_) => "has another decimal mark than the other cells; use one throughout",
            };
            return Err(out.fault(FormatKind::BadCell.because(format!("{} {reason}", what()))));
        }
    };
    let inexact = || {
        out.fault(
            FormatKind::BadCell
                .because(format!("{} does not fit the column's {dtype} exactly; correct it, or {SKIP}", what())),
        )
    };
    let bytes = bytes.ok_or_else(inexact)?;
    out.bytes(&bytes[..dtype.size()])
}

fn write_time(text: &str, unit: TimeUnit, out: &mut Writer) -> Result<()> {
    let reason = match Time::of(text).map(|time| time.count(unit)) {
        Some(Some(count)) => return out.bytes(&count.to_le_bytes()),
        Some(None) => {
            "is outside the years 1678 to 2261, and other cells need nanoseconds, which span no more; round those to \
             microseconds"
        }
        None if text == "NaT" || Cell::of(text) == Cell::Missing => return out.missing(1, || describe(text)),
        None => {
            "is no ISO 8601 date or timestamp, in a column of times; write it as 2024-01-31 or 2024-01-31T09:30:00Z"
        }
    };
    Err(out.fault(FormatKind::BadCell.because(format!("{} {reason}", quoted(text)))))
}

fn describe(text: &str) -> String {
    if text.is_empty() { "blank".into() } else { quoted(text) }
}
