//! One column of one row group: values, and the levels that say where its nulls and lists are.

use std::path::Path;

use parquet::basic::ConvertedType;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl};
use parquet::data_type::{AsBytes, DataType};
use parquet::schema::types::ColumnDescriptor;

use crate::dtype::DType;
use crate::error::Result;
use crate::format::table::{Heading, Writer, damaged};

/// Values decoded at once, few enough to stay in the CPU's cache.
const STEP_VALUES: usize = 32 << 10;

pub(super) struct Chunk<'a> {
    pub(super) path: &'a Path,
    pub(super) column: &'a ColumnDescriptor,
}

/// Some rows, decoded. Each value or gap has a level of each kind, where the column has that kind.
struct Step<T: DataType> {
    values: Vec<T::T>,
    definitions: Vec<i16>,
    repetitions: Vec<i16>,
}

impl<T: DataType> Step<T> {
    fn new() -> Self {
        Self { values: Vec::new(), definitions: Vec::new(), repetitions: Vec::new() }
    }

    /// Replaces these rows by the next, and returns their number.
    fn read(&mut self, path: &Path, pages: &mut ColumnReaderImpl<T>, rows: usize) -> Result<usize> {
        crate::watch::check()?;
        self.values.clear();
        self.definitions.clear();
        self.repetitions.clear();
        let read = pages.read_records(rows, Some(&mut self.definitions), Some(&mut self.repetitions), &mut self.values);
        read.map(|(rows, ..)| rows).map_err(|cause| damaged(path, cause))
    }
}

impl Chunk<'_> {
    /// The shape of the first list that is not null or empty.
    pub(super) fn first_list(&self, pages: ColumnReader) -> Result<Option<Vec<u64>>> {
        match pages {
            ColumnReader::BoolColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::Int32ColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::Int64ColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::FloatColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::DoubleColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::ByteArrayColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::FixedLenByteArrayColumnReader(pages) => self.first_list_of(pages),
            ColumnReader::Int96ColumnReader(_) => Ok(None),
        }
    }

    fn first_list_of<T: DataType>(&self, mut pages: ColumnReaderImpl<T>) -> Result<Option<Vec<u64>>> {
        let mut step = Step::new();
        while step.read(self.path, &mut pages, 1)? > 0 {
            if !self.is_absent(&step.definitions) {
                // A level starts an item on its own axis and on all that lie within.
                let items = |axis: i16| step.repetitions.iter().filter(|&&level| level <= axis).count().max(1) as u64;
                return Ok(Some((1..=self.column.max_rep_level()).map(|axis| items(axis) / items(axis - 1)).collect()));
            }
        }
        Ok(None)
    }

    /// Whether a row's list is null or empty.
    fn is_absent(&self, definitions: &[i16]) -> bool {
        matches!(definitions, &[level] if level < self.column.repeated_ancestor_def_level())
    }

    pub(super) fn copy(&self, pages: ColumnReader, heading: &Heading, out: &mut Writer) -> Result<()> {
        use ColumnReader::*;

        let (shape, scale) = (&heading.row_shape[..], self.column.type_scale());
        let decimal = self.column.converted_type() == ConvertedType::DECIMAL;
        let bytes = |value: &[u8], out: &mut Writer| match heading.dtype {
            DType::F16 => out.bytes(value),
            _ if decimal => {
                out.decimal(big_endian(value).ok_or_else(|| damaged(self.path, "a decimal is too long"))?, scale)
            }
            _ => out.utf8(value),
        };
        match pages {
            Int32ColumnReader(pages) if decimal => {
                self.rows(pages, shape, out, each(|&it: &i32, out| out.decimal(it.into(), scale)))
            }
            Int64ColumnReader(pages) if decimal => {
                self.rows(pages, shape, out, each(|&it: &i64, out| out.decimal(it.into(), scale)))
            }
            Int32ColumnReader(pages) => self.rows(pages, shape, out, |values, out| match heading.dtype.size() {
                1 => plain(&values.iter().map(|&value| value as u8).collect::<Vec<_>>(), out),
                2 => plain(&values.iter().map(|&value| value as u16).collect::<Vec<_>>(), out),
                _ => plain(values, out),
            }),
            BoolColumnReader(pages) => self.rows(pages, shape, out, plain),
            Int64ColumnReader(pages) => self.rows(pages, shape, out, plain),
            FloatColumnReader(pages) => self.rows(pages, shape, out, plain),
            DoubleColumnReader(pages) => self.rows(pages, shape, out, plain),
            ByteArrayColumnReader(pages) => {
                self.rows(pages, shape, out, each(|it, out| bytes(AsBytes::as_bytes(it), out)))
            }
            FixedLenByteArrayColumnReader(pages) => {
                self.rows(pages, shape, out, each(|it, out| bytes(AsBytes::as_bytes(it), out)))
            }
            Int96ColumnReader(_) => Err(damaged(self.path, "a column of numbers holds times")),
        }
    }

    fn rows<T: DataType>(
        &self,
        mut pages: ColumnReaderImpl<T>,
        shape: &[u64],
        out: &mut Writer,
        write: impl Fn(&[T::T], &mut Writer) -> Result<()>,
    ) -> Result<()> {
        let (pattern, mut step) = (repetitions(shape), Step::new());
        let (width, present) = (pattern.len(), self.column.max_def_level());
        loop {
            let rows = step.read(self.path, &mut pages, (STEP_VALUES / width).max(1))?;
            if rows == 0 {
                return Ok(());
            }
            if step.values.len() == rows * width && step.repetitions.chunks(width).all(|row| row == pattern) {
                write(&step.values, out)?;
                continue;
            }
            let (mut values, mut definitions) = (&step.values[..], &step.definitions[..]);
            let mut runs = |levels: &[i16], out: &mut Writer| {
                for run in levels.chunk_by(|a, b| a == b) {
                    match run[0] {
                        level if level == present => write(self.next(&mut values, run.len())?, out)?,
                        level if level >= self.column.repeated_ancestor_def_level() => out.nulls(run.len() as u64)?,
                        _ => return Err(out.ragged(width as u64, width as u64)),
                    }
                }
                Ok(())
            };
            if shape.is_empty() {
                runs(definitions, out)?;
            }
            for row in step.repetitions.chunk_by(|_, &next| next != 0) {
                match self.next(&mut definitions, row.len())? {
                    levels if self.is_absent(levels) => out.missing(width as u64, || "null or empty".into())?,
                    levels if row == pattern => runs(levels, out)?,
                    _ => return Err(out.ragged(row.len() as u64, width as u64)),
                }
            }
        }
    }

    fn next<'a, T>(&self, items: &mut &'a [T], count: usize) -> Result<&'a [T]> {
        items.split_off(..count).ok_or_else(|| damaged(self.path, "a column's levels and values disagree"))
    }
}

/// The repetition levels of one row of this shape.
fn repetitions(shape: &[u64]) -> Vec<i16> {
    let mut levels = vec![0];
    for (axis, &length) in shape.iter().enumerate().rev() {
        levels[0] = axis as i16 + 1;
        levels = levels.repeat(length.max(1) as usize);
    }
    levels[0] = 0;
    levels
}

fn plain<T: bytemuck::NoUninit>(values: &[T], out: &mut Writer) -> Result<()> {
    out.bytes(bytemuck::cast_slice(values))
}

fn each<T>(write: impl Fn(&T, &mut Writer) -> Result<()>) -> impl Fn(&[T], &mut Writer) -> Result<()> {
    move |values, out| values.iter().try_for_each(|value| write(value, out))
}

fn big_endian(bytes: &[u8]) -> Option<i128> {
    let (&first, rest) = bytes.split_first()?;
    rest.iter().try_fold(i128::from(first as i8), |value, &byte| value.checked_mul(256)?.checked_add(byte.into()))
}
