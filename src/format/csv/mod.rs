//! CSV and TSV. Every file is surveyed before any is converted, so that shards agree on their columns' types.

mod cell;
mod convert;
mod delimiter;
mod header;
mod layout;
mod quotes;
mod reading;
mod record;
mod records;
mod row_names;
mod survey;
mod tally;
mod text;

use std::io::Read;
use std::path::Path;

use super::{Format, OpenOptions, Opened, Told};
use crate::error::Result;
use crate::store::Location;
pub(crate) use convert::Types;
use records::{Dialect, Records};
pub(crate) use survey::Survey;

pub(super) const FORMAT: Format = Format { name: "CSV", extensions: &["csv", "tsv"], told: Told::Extension, open };

fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    options.ask_to_convert()?;
    Ok(Opened::Surveyed(Survey::of(&location.open()?, options)?.into()))
}

/// Whether a file of another name starts like a table: text, with two lines of digits and equally many delimiters, or
/// with columns of spaces.
pub(super) fn resembles(bytes: &[u8]) -> bool {
    let mut head = Vec::new();
    let read = |bytes: Box<dyn Read + '_>| bytes.take(text::PIECE_BYTES as u64).read_to_end(&mut head).is_ok();
    if !text::unmarked(bytes).is_ok_and(read) {
        return false;
    }
    let lines = head.split(|byte| matches!(byte, b'\n' | b'\r')).filter(|line| !line.is_empty());
    let lines: Vec<_> = lines.take(20).collect();
    let count = |line: &[u8], delimiter| line.iter().filter(|&&byte| byte == delimiter).count();
    let alike =
        |a: &[u8], b: &[u8]| delimiter::DELIMITERS.iter().any(|&it| count(a, it) > 0 && count(a, it) == count(b, it));
    let is_text = head.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace());
    let is_spaced = |line: &[u8]| {
        let cells = || str::from_utf8(line).unwrap_or_default().split_whitespace();
        cells().count() > 1 && cells().all(|cell| cell.parse::<f64>().is_ok())
    };
    let is_table = |a, b: &[u8]| (alike(a, b) && b.iter().any(u8::is_ascii_digit)) || (is_spaced(a) && is_spaced(b));
    is_text && (lines.windows(2).any(|pair| is_table(pair[0], pair[1])) || has_spaced_columns(&head))
}

fn has_spaced_columns(head: &[u8]) -> bool {
    Records::new(Path::new(""), head, Dialect { delimiter: b' ', quoting: true }).is_ok_and(|records| {
        let (mut records, _) = records.sample();
        records.retain(|record| !record.is_remark());
        delimiter::spaced_columns(&records) > 0
    })
}
