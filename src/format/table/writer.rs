//! Writes a run of one column's rows.

use std::fmt::Write;
use std::ops::Range;
use std::sync::atomic::Ordering;

use super::SKIP;
use super::growing::Run;
use super::heading::Change;
use super::output::{Output, Region};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::fork::lock;
use crate::memory;
use crate::view::{Conversion, Number};

/// Shared among a table's columns, since a CSV file's are all written at once.
const BUFFERS_BYTES: usize = 32 << 20;
const BLANKS_BYTES: usize = 64;
pub(in crate::format) const MAX_CLASSES: usize = 1 << 20;
const MAX_CLASS_BYTES: usize = 64 << 20;

pub(in crate::format) struct Writer<'a> {
    output: &'a Output,
    region: &'a Region,
    /// The bytes of the column that have yet to reach the file.
    rest: Range<u64>,
    /// Its rows, if the column is ragged. `rest` then counts from the first of their entries, and has no end.
    run: Option<Run>,
    buffer: Vec<u8>,
    buffer_bytes: usize,
    /// The element for what is missing, several times over, once it has been needed.
    blanks: Option<[u8; BLANKS_BYTES]>,
    /// The line that is being read, which messages then name in place of the row.
    pub(in crate::format) line: Option<u64>,
}

impl Output {
    /// `rows` lie within the table.
    pub(in crate::format) fn writer(&self, column: usize, rows: Range<u64>) -> Writer<'_> {
        let region = &self.regions[column];
        let run = region.heading.ragged.then(|| Run::new(rows.clone()));
        let rest = if run.is_some() { 0..u64::MAX } else { rows.start * region.row_bytes..rows.end * region.row_bytes };
        let buffer_bytes = (BUFFERS_BYTES / self.regions.len()).min(128 << 10);
        Writer { output: self, region, rest, run, buffer: Vec::new(), buffer_bytes, blanks: None, line: None }
    }
}

impl Writer<'_> {
    /// Appends elements of the dtype that the column's heading gave.
    #[inline]
    pub(in crate::format) fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        match self.region.change {
            None | Some(Change::FromText) => self.store(bytes),
            Some(Change::Numbers(conversion)) => self.convert(conversion, bytes),
            Some(Change::ToText(dtype)) => self.name_numbers(dtype, bytes),
        }
    }

    /// Adds a row of `length` entries to a ragged column. Those follow, after the entries of the rows before it.
    #[inline]
    pub(in crate::format) fn list(&mut self, length: u64) -> Result<()> {
        self.run.as_mut().expect("the column is ragged").push(length)
    }

    fn convert(&mut self, conversion: Conversion, bytes: &[u8]) -> Result<()> {
        bytes.chunks_exact(conversion.from.size()).try_for_each(|element| match conversion.apply(element) {
            Some(converted) => self.store(&converted[..conversion.to.size()]),
            None => Err(self.fault(FormatKind::BadCell.because(conversion.refusal(element)))),
        })
    }

    fn name_numbers(&mut self, dtype: DType, bytes: &[u8]) -> Result<()> {
        let mut name = String::new();
        bytes.chunks_exact(dtype.size()).try_for_each(|element| match Number::of(dtype, element) {
            // pandas holds integers with gaps as floats with NaNs.
            Number::Real(value) if value.is_nan() => self.text(""),
            number => {
                name.clear();
                write!(name, "{number}").expect("writing to memory cannot fail");
                self.text(&name)
            }
        })
    }

    /// As in any column of numbers, one word may stand for a blank.
    fn parse(&mut self, text: &str) -> Result<()> {
        let (region, dtype) = (self.region, self.region.heading.dtype);
        let real = || text.parse().ok().filter(|value: &f64| !value.is_nan()).map(Number::Real);
        let number = text.parse().ok().map(Number::Whole).or_else(real);
        if let Some(element) = number.and_then(|number| number.element(dtype)) {
            return self.store(&element[..dtype.size()]);
        }
        let mut words = lock(&region.names);
        if !text.is_empty() && !words.codes.contains_key(text) {
            if number.is_some() || !words.codes.is_empty() || text.contains(|it: char| it.is_ascii_digit()) {
                let reason = format!("it is {}, where the training set has {dtype}; correct it", quoted(text));
                return Err(self.fault(FormatKind::BadCell.because(reason)));
            }
            words.codes.insert(text.into(), 0);
        }
        self.missing(1, || quoted(text))
    }

    /// Appends elements as they are stored.
    fn store(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > self.buffer_bytes {
            self.flush()?;
            if bytes.len() >= self.buffer_bytes {
                return self.write(bytes);
            }
        }
        memory::extend(&mut self.buffer, bytes, "a column's write buffer")
    }

    /// Appends the fill value, or the unknown class, in place of elements that are `what`, as in "null".
    pub(in crate::format) fn missing(&mut self, elements: u64, what: impl Fn() -> String) -> Result<()> {
        let size = self.region.heading.dtype.size();
        let blanks = match self.blanks {
            Some(blanks) => blanks,
            None => {
                let element = self.blank(what)?;
                *self.blanks.insert(std::array::from_fn(|index| element[index % size]))
            }
        };
        let bytes = elements.saturating_mul(size as u64);
        (0..bytes / BLANKS_BYTES as u64).try_for_each(|_| self.store(&blanks))?;
        self.store(&blanks[..bytes as usize % BLANKS_BYTES])
    }

    /// The element that [`missing`](Self::missing) appends, in the low bytes.
    #[cold]
    fn blank(&self, what: impl Fn() -> String) -> Result<[u8; 8]> {
        let dtype = self.region.heading.dtype;
        if self.region.heading.text {
            if let Some(unknown) = &self.output.unknown {
                return self.class(unknown).map(i64::to_le_bytes);
            }
            let remedy = "correct or remove the row, or name a class for such cells with --unknown (unknown=)";
            let reason = format!("it is {}, and each row needs a class; {remedy}", what());
            return Err(self.fault(FormatKind::BadCell.because(reason)));
        }
        let Some(fill) = self.region.fill else {
            let remedy = format!("correct it, give a value for such cells with --fill (fill=), or {SKIP}");
            return Err(self
                .fault(FormatKind::BadCell.because(format!("it is {}, where a number should be; {remedy}", what()))));
        };
        self.region.is_filled.store(true, Ordering::Relaxed);
        encode(fill, dtype).ok_or_else(|| {
            let reason =
                format!("it is {}, and the fill value {fill} does not fit {dtype}; give one that does", what());
            self.fault(FormatKind::BadCell.because(reason))
        })
    }

    /// Appends the code of a name.
    pub(in crate::format) fn text(&mut self, name: &str) -> Result<()> {
        if matches!(self.region.change, Some(Change::FromText)) {
            return self.parse(name);
        }
        let name = self.output.unknown.as_deref().filter(|_| name.is_empty()).unwrap_or(name);
        self.store(&self.class(name)?.to_le_bytes())
    }

    /// The code of a name, which gets the next one if it is new.
    fn class(&self, name: &str) -> Result<i64> {
        let mut names = lock(&self.region.names);
        let code = match names.codes.get(name) {
            Some(&code) => code,
            None if names.codes.len() == MAX_CLASSES || names.bytes + name.len() > MAX_CLASS_BYTES => {
                return Err(self.fault(
                    FormatKind::Limit
                        .because(format!("its classes are past the limit of {MAX_CLASSES} names or 64 MiB")),
                ));
            }
            None => {
                // A full table moves to one of twice its size, which is an eighth larger than its entries.
                let moved = if names.codes.len() == names.codes.capacity() { names.codes.len() } else { 0 };
                memory::require(name.len() + 32 + 3 * moved * size_of::<(String, i64)>(), "the classes of a column")?;
                let code = names.codes.len() as i64;
                names.bytes += name.len();
                names.codes.insert(name.to_owned(), code);
                code
            }
        };
        Ok(code)
    }

    /// Fails unless exactly the rows that were promised have been written.
    pub(in crate::format) fn finish(mut self) -> Result<()> {
        self.flush()?;
        if !self.run.as_ref().map_or(self.rest.is_empty(), |run| run.is_whole(self.region.row_bytes)) {
            return Err(self.fault(FormatKind::Damaged.because("the file is damaged: the column ends too soon")));
        }
        let Some(run) = self.run else { return Ok(()) };
        memory::push(&mut lock(&self.region.runs), run, "a column's parts")
    }

    /// The code that [`text`](Self::text) has stored for a name, if any. [`bytes`](Self::bytes) may then repeat it.
    #[cfg(feature = "arrow")]
    pub(in crate::format) fn code(&self, name: &str) -> Option<i64> {
        let names = lock(&self.region.names);
        names.codes.get(name).copied().filter(|_| self.region.heading.text)
    }

    /// An error at the cell that comes next.
    pub(in crate::format) fn fault(&self, reason: Reason) -> Error {
        let row = (self.rest.start + self.buffer.len() as u64) / self.region.row_bytes.max(1);
        let row = self.run.as_ref().map_or(row, |run| run.row_of(row));
        let place = self.line.map_or_else(|| format!("row {row} (counted from 0)"), |line| format!("line {line}"));
        let column = quoted(&self.region.heading.name);
        Error::format(&self.output.path, reason.within(format!("{place}, column {column}")))
    }

    fn flush(&mut self) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.write(&buffer)?;
        buffer.clear();
        self.buffer = buffer;
        Ok(())
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() as u64 > self.rest.end - self.rest.start {
            return Err(self.fault(FormatKind::Damaged.because("the file is damaged: the column has too many values")));
        }
        if self.region.fill.is_some_and(|fill| !fill.is_nan()) && has_nan(self.region.heading.dtype, bytes) {
            self.region.keeps_nan.store(true, Ordering::Relaxed);
        }
        match self.run.as_mut().zip(self.output.growing.as_ref()) {
            Some((run, growing)) => growing.append(&self.output.path, run, bytes, self.region.row_bytes)?,
            None => self.output.spills[self.region.spill].write_at(self.region.start + self.rest.start, bytes)?,
        }
        self.rest.start += bytes.len() as u64;
        Ok(())
    }
}

fn has_nan(dtype: DType, bytes: &[u8]) -> bool {
    // With no early exit, the loop is vectorised.
    fn any<const SIZE: usize>(bytes: &[u8], is_nan: impl Fn([u8; SIZE]) -> bool) -> bool {
        bytes.as_chunks().0.iter().fold(false, |found, &element| found | is_nan(element))
    }
    match dtype {
        DType::F16 => any(bytes, |it| half::f16::from_le_bytes(it).is_nan()),
        DType::F32 => any(bytes, |it| f32::from_le_bytes(it).is_nan()),
        DType::F64 => any(bytes, |it| f64::from_le_bytes(it).is_nan()),
        _ => false,
    }
}

/// `value` as an element, in the low bytes. An integer must be exact, and a float may round but not overflow.
pub(in crate::format) fn encode(value: f64, dtype: DType) -> Option<[u8; 8]> {
    Number::Real(value).element(dtype)
}
