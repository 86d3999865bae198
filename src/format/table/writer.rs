//! Writes a run of one column's rows.

use std::ops::Range;
use std::sync::PoisonError;

use super::{Output, Region, SKIP};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::memory;

/// Shared among a table's columns, since a CSV file's are all written at once.
const BUFFERS_BYTES: usize = 32 << 20;
const MAX_CLASSES: usize = 1 << 20;
const MAX_CLASS_BYTES: usize = 64 << 20;

pub(in crate::format) struct Writer<'a> {
    output: &'a Output,
    region: &'a Region,
    /// The bytes of the column that have yet to reach the file.
    rest: Range<u64>,
    buffer: Vec<u8>,
    buffer_bytes: usize,
    /// The line that is being read, which messages then name in place of the row.
    pub(in crate::format) line: Option<u64>,
}

impl Output {
    /// `rows` lie within the table.
    pub(in crate::format) fn writer(&self, column: usize, rows: Range<u64>) -> Writer<'_> {
        let region = &self.regions[column];
        let rest = rows.start * region.row_bytes..rows.end * region.row_bytes;
        let buffer_bytes = (BUFFERS_BYTES / self.regions.len()).min(128 << 10);
        Writer { output: self, region, rest, buffer: Vec::new(), buffer_bytes, line: None }
    }
}

impl Writer<'_> {
    /// Appends elements of the column's dtype.
    pub(in crate::format) fn bytes(&mut self, bytes: &[u8]) -> Result<()> {
        if self.buffer.len() + bytes.len() > self.buffer_bytes {
            self.flush()?;
            if bytes.len() >= self.buffer_bytes {
                return self.write(bytes);
            }
        }
        memory::extend(&mut self.buffer, bytes, "a column's write buffer")
    }

    /// Appends the fill value in place of elements that are `what`, as in "null".
    pub(in crate::format) fn missing(&mut self, elements: u64, what: impl Fn() -> String) -> Result<()> {
        let dtype = self.region.heading.dtype;
        if self.region.heading.text {
            return Err(self.fault(
                FormatKind::BadCell
                    .because(format!("it is {}, and each row needs a class; correct or remove the row", what())),
            ));
        }
        let Some(fill) = self.region.fill else {
            let remedy = format!("correct it, give a value for such cells with --fill (fill=), or {SKIP}");
            return Err(self
                .fault(FormatKind::BadCell.because(format!("it is {}, where a number should be; {remedy}", what()))));
        };
        let Some(bytes) = encode(fill, dtype) else {
            let remedy = "give one that does";
            return Err(self.fault(
                FormatKind::BadCell
                    .because(format!("it is {}, and the fill value {fill} does not fit {dtype}; {remedy}", what())),
            ));
        };
        (0..elements).try_for_each(|_| self.bytes(&bytes[..dtype.size()]))
    }

    /// Appends the code of a name.
    pub(in crate::format) fn text(&mut self, name: &str) -> Result<()> {
        let mut names = self.region.names.lock().unwrap_or_else(PoisonError::into_inner);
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
        drop(names);
        self.bytes(&code.to_le_bytes())
    }

    /// Fails unless exactly the rows that were promised have been written.
    pub(in crate::format) fn finish(mut self) -> Result<()> {
        self.flush()?;
        if self.rest.is_empty() {
            Ok(())
        } else {
            Err(self.fault(FormatKind::Damaged.because("the file is damaged: the column ends too soon")))
        }
    }

    /// The code that [`text`](Self::text) has stored for a name, if any. [`bytes`](Self::bytes) may then repeat it.
    #[cfg(feature = "arrow")]
    pub(in crate::format) fn code(&self, name: &str) -> Option<i64> {
        let names = self.region.names.lock().unwrap_or_else(PoisonError::into_inner);
        names.codes.get(name).copied().filter(|_| self.region.heading.text)
    }

    /// An error at the cell that comes next.
    pub(in crate::format) fn fault(&self, reason: Reason) -> Error {
        let row = (self.rest.start + self.buffer.len() as u64) / self.region.row_bytes.max(1);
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
        self.output.spills[self.region.spill].write_at(self.region.start + self.rest.start, bytes)?;
        self.rest.start += bytes.len() as u64;
        Ok(())
    }
}

/// `value` as an element, in the low bytes. An integer must be exact, and a float may round but not overflow.
pub(in crate::format) fn encode(value: f64, dtype: DType) -> Option<[u8; 8]> {
    let float = |bits: u64, finite: bool| (finite == value.is_finite()).then_some(bits);
    let whole =
        |range: Range<i128>| (value.fract() == 0.0 && range.contains(&(value as i128))).then_some(value as i128 as u64);
    let bits = 8 * dtype.size();
    let element = match dtype {
        DType::F64 => Some(value.to_bits()),
        DType::F32 => float((value as f32).to_bits().into(), (value as f32).is_finite()),
        DType::F16 => float(half::f16::from_f64(value).to_bits().into(), half::f16::from_f64(value).is_finite()),
        DType::Bool => whole(0..2),
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => whole(0..1 << bits),
        DType::I8 | DType::I16 | DType::I32 | DType::I64 => whole(-(1 << (bits - 1))..1 << (bits - 1)),
        DType::BF16 | DType::QFloat => None,
    };
    element.map(u64::to_le_bytes)
}
