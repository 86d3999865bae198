//! Seeded splits, by row, by group or by class.

use std::collections::HashMap;
use std::ops::Range;

use super::{Column, Dataset};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::memory::out_of_memory;
use crate::order::{MAX_STRATIFIED_ROWS, SplitPart, Strata, group_ends, group_key, part_sizes};
use crate::view::{MAX_ROWS, Marks, Picks};
use crate::{memory, watch};

const MAX_PARTS: usize = 1000;
const TASK: &str = "splitting";

impl Dataset {
    /// Deals the rows out at random into parts, without a copy. `shares` are fractions that add up to 1, or counts
    /// that add up to the rows.
    ///
    /// Each row is in one part, and the parts keep the stored order. The result follows from the shares, the seed and
    /// the number of rows, and is the same in every release.
    ///
    /// ```
    /// let data = bunchline::Dataset::from_vec("x", vec![0f32; 1000], &[1000])?;
    /// let parts = data.split([0.9, 0.1], 0)?;
    /// assert_eq!((parts[0].rows()?, parts[1].rows()?), (900, 100));
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn split(&self, shares: impl AsRef<[f64]>, seed: u64) -> Result<Vec<Self>> {
        let (shares, rows) = (shares.as_ref(), self.rows()?);
        check(shares, rows)?;
        let parts = SplitPart::all(&part_sizes(shares, rows), seed);
        parts.into_iter().map(|part| self.pick(&Picks::split(part))).collect()
    }

    /// As [`split`](Self::split), but rows with the same value in the column `groups` stay together, wherever they lie.
    ///
    /// The shares are of rows, and are met as nearly as whole groups allow. Each part with a share gets a group, if
    /// there are enough. This reads the column twice.
    #[doc(alias = "split_by")]
    pub fn split_groups(&self, groups: &str, shares: impl AsRef<[f64]>, seed: u64) -> Result<Vec<Self>> {
        let (column, shares, rows) = (self.column_or_label(groups)?, shares.as_ref(), self.rows()?);
        check(shares, rows)?;
        let (keys, sizes) = watch::part(TASK, 0, 2, || count_groups(column, seed))?;
        // The first key of each part after the first.
        let borders: Vec<_> = group_ends(shares, &sizes).iter().map_while(|&end| keys.get(end as usize)).collect();
        let mut parts: Vec<_> = shares.iter().map(|_| Marks::new(rows)).collect();
        let deal = |key, rows| parts[borders.partition_point(|&&first| first <= key)].push(rows);
        watch::part(TASK, 1, 2, || each_group_run(column, seed, deal))?;
        parts.into_iter().map(|marks| self.pick(&marks.finish()?)).collect()
    }

    #[doc(hidden)]
    pub fn split_by(&self, groups: &str, shares: impl AsRef<[f64]>, seed: u64) -> Result<Vec<Self>> {
        self.split_groups(groups, shares, seed)
    }

    /// As [`split`](Self::split), and with parts of the same sizes, but each part gets its share of every value in the
    /// column `classes`, to within one row. The label may go by the name that it has in its table. This reads the
    /// column twice.
    ///
    /// ```
    /// let data = bunchline::Dataset::from_vec("y", [vec![0u8; 90], vec![1; 10]].concat(), &[100])?;
    /// let parts = data.split_stratified("y", [0.8, 0.2], 0)?;
    /// assert_eq!(parts[1].column("y")?.read::<u8>()?, [vec![0; 18], vec![1; 2]].concat());
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn split_stratified(&self, classes: &str, shares: impl AsRef<[f64]>, seed: u64) -> Result<Vec<Self>> {
        let (column, shares, rows) = (self.column_or_label(classes)?, shares.as_ref(), self.rows()?);
        check(shares, rows)?;
        if rows > MAX_STRATIFIED_ROWS {
            return Err(Error::Data(format!("the data has {rows} rows, past a stratified split's limit of 2^43")));
        }
        let (keys, sizes) = watch::part(TASK, 0, 2, || count_groups(column, seed))?;
        let mut strata = Strata::new(shares, &sizes, seed)?;
        drop(sizes);
        let (keys, mut parts) = (Keys::new(keys)?, Vec::from_iter(shares.iter().map(|_| Marks::new(rows))));
        let changed = || Error::column(column.name(), "its values changed while it was split");
        let deal = |key, mut rows: Range<u64>| {
            let class = keys.place(key).ok_or_else(changed)?;
            rows.try_for_each(|row| parts[strata.draw(class, row).ok_or_else(changed)?].push(row..row + 1))
        };
        watch::part(TASK, 1, 2, || each_group_run(column, seed, deal))?;
        parts.into_iter().map(|marks| self.pick(&marks.finish()?)).collect()
    }
}

/// Sorted keys. They are hashes, so their leading bits tell a key's place to within a few.
struct Keys {
    keys: Vec<u64>,
    shift: u32,
    /// The place of the first key with each value of those bits or a higher one.
    starts: Vec<usize>,
}

impl Keys {
    fn new(keys: Vec<u64>) -> Result<Self> {
        let bits = (keys.len() / 4).max(2).ilog2();
        let (shift, mut starts) = (64 - bits, memory::filled((1 << bits) + 1, 0, "the list of a split's classes")?);
        keys.iter().for_each(|key| starts[(key >> shift) as usize + 1] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        Ok(Self { keys, shift, starts })
    }

    fn place(&self, key: u64) -> Option<usize> {
        let lead = (key >> self.shift) as usize;
        let start = self.starts[lead];
        self.keys[start..self.starts[lead + 1]].binary_search(&key).ok().map(|within| start + within)
    }
}

fn check(shares: &[f64], rows: u64) -> Result<()> {
    if rows > MAX_ROWS {
        return Err(Error::Data(format!("the data has {rows} rows, which is past the limit of 2^60")));
    }
    if !(1..=MAX_PARTS).contains(&shares.len()) {
        return Err(Error::usage(format!("a split has from 1 to {MAX_PARTS} parts, not {}", shares.len())));
    }
    if let Some(share) = shares.iter().find(|share| !(share.is_finite() && **share >= 0.0)) {
        return Err(Error::usage(format!("a split's shares must be finite and not negative, but one is {share}")));
    }
    let total: f64 = shares.iter().sum();
    let are_counts = total == rows as f64 && rows > 0 && shares.iter().all(|share| share.fract() == 0.0);
    if are_counts || (total - 1.0).abs() <= 1e-6 {
        return Ok(());
    }
    Err(Error::usage(format!(
        "a split's shares add up to {total}; give fractions that add up to 1, or counts that add up to the {rows} rows"
    )))
}

/// The key of each group in ascending order, and the rows that it has.
fn count_groups(column: &Column, seed: u64) -> Result<(Vec<u64>, Vec<u64>)> {
    const PURPOSE: &str = "the list of a split's groups";

    // Growing or sorting one table of all groups could take seconds, so there is one for each first byte of a key.
    let (mut tables, mut groups) = (vec![HashMap::<u64, u64>::new(); 256], 0);
    each_group_run(column, seed, |key, rows| {
        let table = &mut tables[(key >> 56) as usize];
        if table.len() == table.capacity() {
            watch::check()?;
            table.try_reserve(1).map_err(|_| out_of_memory(groups * 2 * size_of::<(u64, u64)>(), PURPOSE))?;
        }
        let count = table.entry(key).or_default();
        groups += usize::from(*count == 0);
        *count += rows.end - rows.start;
        Ok(())
    })?;
    let (mut keys, mut sizes) = (Vec::new(), Vec::new());
    memory::reserve(&mut keys, groups, PURPOSE).and_then(|()| memory::reserve(&mut sizes, groups, PURPOSE))?;
    for table in tables {
        watch::check()?;
        let mut counts = memory::collect(table, PURPOSE)?;
        counts.sort_unstable();
        keys.extend(counts.iter().map(|(key, _)| key));
        sizes.extend(counts.iter().map(|(_, size)| size));
    }
    Ok((keys, sizes))
}

/// Calls `visit` with each run of rows that have one value, and the key of that value.
///
/// Two values with one key would count as one group, which keeps every promise.
pub(super) fn each_group_run(
    column: &Column,
    seed: u64,
    mut visit: impl FnMut(u64, Range<u64>) -> Result<()>,
) -> Result<()> {
    const STEP_BYTES: usize = 256 << 10;

    let (row_bytes, dtype, source) = (column.field()?.row_bytes(), column.dtype(), column.source());
    if row_bytes == 0 {
        return Err(Error::column(column.name(), "its rows are empty, so they cannot name groups or classes"));
    }
    // Text goes by its names, since its codes depend on the other classes.
    let names = column.classes().unwrap_or_default().iter().map(|name| group_key(0, name.bytes().map(u64::from)));
    let names: Vec<_> = names.collect();
    let key = |value: &[u8]| {
        let words = value.chunks_exact(dtype.size()).map(|element| word(dtype, element));
        group_key(seed, words.map(|word| names.get(word as usize).copied().unwrap_or(word)))
    };
    let (step, mut row) = ((STEP_BYTES / row_bytes).max(1) * row_bytes, 0);
    source.scan(TASK, 0..column.bytes(), step as u64, |_, mut rest| {
        while let Some(value) = rest.get(..row_bytes) {
            let count = rest.chunks_exact(row_bytes).take_while(|&other| other == value).count();
            visit(key(value), row..row + count as u64)?;
            (rest, row) = (&rest[count * row_bytes..], row + count as u64);
        }
        Ok(())
    })?;
    source.check(0..column.bytes())
}

/// An element as 64 bits that are the same for the same number, whatever its dtype. All NaNs are alike.
fn word(dtype: DType, element: &[u8]) -> u64 {
    use bytemuck::pod_read_unaligned as read;
    let float = |value: f64| match value as i64 {
        whole if whole as f64 == value => whole as u64,
        _ if value.is_nan() => 0x7FF8 << 48,
        _ => value.to_bits(),
    };
    match dtype {
        DType::Bool => u64::from(element[0] != 0),
        DType::U8 | DType::QFloat => element[0].into(),
        DType::I8 => element[0] as i8 as u64,
        DType::U16 => read::<u16>(element).into(),
        DType::I16 => read::<i16>(element) as u64,
        DType::U32 => read::<u32>(element).into(),
        DType::I32 => read::<i32>(element) as u64,
        DType::U64 | DType::I64 => read(element),
        DType::F16 => float(read::<half::f16>(element).into()),
        DType::BF16 => float(read::<half::bf16>(element).into()),
        DType::F32 => float(read::<f32>(element).into()),
        DType::F64 => float(read(element)),
    }
}
