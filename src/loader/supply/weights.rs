//! Rows' weights, which lie in the cache as a table to draw from.

use std::collections::HashMap;
use std::ops::Range;

use super::dense::{Dense, file_row};
use super::portion::{Portion, rows_per_read};
use crate::dataset::Column;
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, Reason, Result};
use crate::order::draw::{self, MAX_DRAWN_ROWS};
use crate::order::{Blocks, Geometry, Picking};
use crate::view::for_each_number;

/// The most classes to balance. More suggest that the column holds measurements.
const MAX_CLASSES: usize = 1 << 24;

/// How a column's values become weights.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::loader) enum Weighing {
    AsTheyAre,
    /// Every value weighs the same in all.
    Balanced,
}

/// A number for each class. Labels are nearly always small integers, which need no hashing.
#[derive(Debug, Default)]
struct PerClass {
    small: Vec<u64>,
    other: HashMap<u64, u64>,
}

impl PerClass {
    fn small(label: f64) -> Option<usize> {
        (f64::from(label as u16) == label).then_some(label as usize)
    }

    fn slot(&mut self, label: f64) -> Result<&mut u64> {
        let Some(index) = Self::small(label) else {
            let full = |bytes| crate::memory::out_of_memory(bytes, "the counts of the classes");
            self.other.try_reserve(1).map_err(|_| full(32 * self.other.len()))?;
            return Ok(self.other.entry(label.to_bits()).or_default());
        };
        self.small.resize(self.small.len().max(index + 1), 0);
        Ok(&mut self.small[index])
    }

    fn get(&self, label: f64) -> u64 {
        Self::small(label).map_or_else(|| self.other.get(&label.to_bits()), |at| self.small.get(at)).map_or(0, |&n| n)
    }

    fn all(&mut self) -> impl Iterator<Item = &mut u64> {
        self.small.iter_mut().chain(self.other.values_mut()).filter(|number| **number > 0)
    }
}

#[derive(Debug)]
enum Scale {
    Heaviest(f64),
    Classes(PerClass),
}

#[derive(Debug)]
pub(in crate::loader) struct Weights {
    pub values: Dense,
    dtype: DType,
    scale: Scale,
    /// Those of a mix: each run of rows with one weight, as its length and that weight.
    levels: Option<Vec<(u64, f64)>>,
    /// Tells these weights from others, in a resume state.
    pub hash: u64,
}

/// Frozen, as a part of the state's format.
fn hashed(hash: u64, word: u64) -> u64 {
    (hash.rotate_left(23) ^ word).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

impl Weights {
    /// Reads and checks the whole column, unless it holds the weights of a mix.
    pub fn new(column: &Column, weighing: Weighing) -> Result<Self> {
        let fail = |reason: Reason<_>| Error::column(column.name(), reason);
        let (field, values) = (column.field()?, Dense::of(column.view()));
        let what = if weighing == Weighing::Balanced { "label" } else { "weight" };
        if field.row_elements() != 1 {
            return Err(fail(
                format!("a {what} is one number for each row, and its rows are {:?}", field.row_shape()).into(),
            ));
        }
        let wide = matches!(field.dtype(), DType::I64 | DType::U64);
        let (mut heaviest, mut counts, mut hash) = (0f64, PerClass::default(), weighing as u64);
        let levels = column.levels().filter(|_| weighing == Weighing::AsTheyAre).map(|ends| {
            let length = |start: &mut u64, (end, value)| Some((end - std::mem::replace(start, end), value));
            Vec::from_iter(ends.into_iter().scan(0, length).filter(|&(rows, _)| rows > 0))
        });
        for &(rows, value) in levels.iter().flatten() {
            (heaviest, hash) = (heaviest.max(value), hashed(hashed(hash, rows), value.to_bits()));
        }
        let unknown = if levels.is_some() { 0..0 } else { 0..values.rows };
        for_each_number(&*values.source, field.dtype(), unknown, |row, value| {
            hash = hashed(hash, value.to_bits());
            let rule = match weighing {
                Weighing::AsTheyAre if (0.0..f64::INFINITY).contains(&value) => {
                    heaviest = heaviest.max(value);
                    return Ok(());
                }
                Weighing::AsTheyAre => "a weight must be finite and not negative",
                _ if value.is_nan() => "a label must be a number",
                _ if wide && value.abs() >= (1u64 << 53) as f64 => "a label must be below 2^53",
                _ if counts.other.len() > MAX_CLASSES => "that is past the limit of 2^24 classes",
                Weighing::Balanced => {
                    *counts.slot(value)? += 1;
                    return Ok(());
                }
            };
            Err(fail(
                ColumnKind::BadValue.because(format!("row {} has the {what} {value}; {rule}", file_row(column, row))),
            ))
        })?;
        let scale = match counts.all().map(|count| *count).min() {
            Some(rarest) => {
                counts.all().for_each(|count| *count = draw::quantize(rarest as f64, *count as f64));
                Scale::Classes(counts)
            }
            None if heaviest > 0.0 => Scale::Heaviest(heaviest),
            None => return Err(fail(ColumnKind::BadValue.because("all its weights are zero, so no row can be drawn"))),
        };
        Ok(Self { values, dtype: field.dtype(), scale, levels, hash })
    }

    /// Whether [`hash`](Self::hash) is of runs of rows, which a state of version 1 does not know.
    pub fn is_hashed_by_run(&self) -> bool {
        self.levels.is_some()
    }

    /// The hash that a state of version 1 has. For a mix, this takes a pass over the rows.
    pub fn hash_by_row(&self) -> Result<u64> {
        if !self.is_hashed_by_run() {
            return Ok(self.hash);
        }
        let mut hash = Weighing::AsTheyAre as u64;
        for_each_number(&*self.values.source, self.dtype, 0..self.values.rows, |_, value| {
            hash = hashed(hash, value.to_bits());
            Ok(())
        })?;
        Ok(hash)
    }

    fn weight(&self, value: f64) -> u64 {
        match &self.scale {
            Scale::Heaviest(heaviest) => draw::quantize(value.min(*heaviest), *heaviest),
            Scale::Classes(weights) => weights.get(value),
        }
    }

    fn for_each(&self, rows: Range<u64>, mut visit: impl FnMut(u64, u64) -> Result<()>) -> Result<()> {
        for_each_number(&*self.values.source, self.dtype, rows, |row, value| visit(row, self.weight(value)))
    }

    /// The blocks that fills pick from. For streaming this reads the whole column, unless it is a mix's.
    pub fn blocks(&self, geometry: Geometry, picking: Picking) -> Result<Blocks> {
        if geometry.cache_rows > MAX_DRAWN_ROWS {
            return Err(Error::usage("a weighted cache of over 2^38 rows is past the limit; give a smaller one"));
        }
        let mut blocks = Blocks::new(geometry.rows, geometry.drawn_block_rows(picking));
        match &self.levels {
            _ if geometry.is_resident() => blocks.add(geometry.rows, 1),
            Some(levels) => levels.iter().try_for_each(|&(rows, value)| blocks.add(rows, self.weight(value))),
            None => self.for_each(0..geometry.rows, |_, weight| blocks.add(1, weight)),
        }?;
        self.values.source.check(0..self.values.rows * self.values.row_bytes)?;
        match blocks.total_weight() {
            0 => Err(Error::Data("the weights changed to zeros after they were checked".into())),
            _ => Ok(blocks),
        }
    }

    /// A block's table is made in one go.
    pub fn cut(rest: &Portion) -> Portion {
        let (end, _) = rest.contents.drawn_block(rest.head(rows_per_read(64)).rows.end - 1);
        rest.head(end - rest.rows.start)
    }

    pub fn table(&self, portion: &Portion, mut out: &mut [u64]) -> Result<()> {
        let mut start = portion.rows.start;
        while !out.is_empty() {
            let (end, rows) = portion.contents.drawn_block(start);
            let block = out.split_off_mut(..(end - start) as usize).expect("a portion is whole blocks");
            let (borrowed, own) = block.split_at_mut(block.len() - (rows.end - rows.start) as usize);
            borrowed.fill(0);
            self.for_each(rows.clone(), |row, weight| {
                own[(row - rows.start) as usize] = weight;
                Ok(())
            })?;
            draw::tabulate(block, start);
            start = end;
        }
        Ok(())
    }
}
