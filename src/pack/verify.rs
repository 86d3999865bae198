//! Reading a whole dataset, to find what is damaged.

use std::fmt;
use std::ops::{ControlFlow, Range};
use std::path::PathBuf;

use super::reader::{Input, Reader};
use crate::dataset::{Column, Dataset};
use crate::error::{Error, Result, quoted};
use crate::memory;
use crate::source::Source;
use crate::view::Checksums;
use crate::watch;

const STEP_BYTES: u64 = 4 << 20;
const PURPOSE: &str = "a batch of rows to verify";

/// What [`Dataset::verify`] found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verified {
    /// The bytes in all columns, with sparse ones kept sparse.
    pub bytes: u64,
    /// The runs of rows that fail their checksums, column by column.
    pub damage: Vec<Damage>,
    /// The columns that lack checksums, in some shard or in all. They were read, but a changed value goes unseen.
    pub unchecked: Vec<String>,
}

/// Rows that fail their checksums.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file that holds them.
    pub path: PathBuf,
    /// The column's name in that file.
    pub column: String,
    /// The rows, counted from the first that was packed with them.
    pub rows: Range<u64>,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, column, rows } = self;
        write!(f, "{path:?}: column {} is damaged in rows {} to {}", quoted(column), rows.start, rows.end - 1)
    }
}

impl Dataset {
    /// As [`verify`](Self::verify), telling `progress` the share that is done, from 0 to 1. If that breaks, the result
    /// is an error.
    pub fn verify_with_progress(&self, progress: impl FnMut(f64) -> ControlFlow<()>) -> Result<Verified> {
        watch::shares("verifying", progress, || self.verify())
    }

    /// Reads every byte of every column, checking the checksums that there are. Damaged rows are listed in the result;
    /// any other fault is an error.
    pub fn verify(&self) -> Result<Verified> {
        let (mut found, mut buffer) = (Verified::default(), Vec::new());
        let weight = |column: &Column| column.view().element_bytes().unwrap_or(0) as f64 + 1.0;
        let (total, mut before) = (self.columns().iter().map(weight).sum::<f64>(), 0.0);
        for column in self.columns() {
            let mut report = |share: f64| watch::tick_share("verifying", (before + share * weight(column)) / total);
            match column.view().lists_of_entries() {
                Ok(None) => verify_dense(column, &mut buffer, &mut found, &mut report)?,
                Ok(Some(_)) => verify_lists(column, &mut buffer, &mut found, &mut report)?,
                // Without the rows' lengths, nothing more of the column can be read.
                Err(Error::Damaged { path, column, rows }) => found.damage.push(Damage { path, column, rows }),
                Err(error) => return Err(error),
            }
            if column.view().checksums != Checksums::All {
                found.unchecked.push(column.name().into());
            }
            before += weight(column);
        }
        Ok(found)
    }
}

type Report<'a> = &'a mut dyn FnMut(f64) -> Result<()>;

fn verify_dense(column: &Column, buffer: &mut Vec<u8>, found: &mut Verified, report: Report) -> Result<()> {
    let (source, all) = (&*column.source(), column.bytes());
    for start in (0..all).step_by(STEP_BYTES as usize) {
        let [end, ahead] = [1, 3].map(|steps| all.min(start + steps * STEP_BYTES));
        source.prefetch(if start == 0 { 0..ahead } else { end..ahead });
        memory::resize(buffer, (end - start) as usize, 0, PURPOSE)?;
        scan(source, column, start, buffer, &mut found.damage)?;
        found.bytes += end - start;
        report(end as f64 / all as f64)?;
    }
    source.check(0..all)
}

fn verify_lists(column: &Column, buffer: &mut Vec<u8>, found: &mut Verified, report: Report) -> Result<()> {
    let reader = Reader::new(&[column], column.shape()[0])?;
    let input = &reader.inputs[0];
    input.source.prefetch(input.bytes(reader.batch(0)));
    for rows in reader.batches() {
        input.source.prefetch(input.bytes(reader.batch(rows.end)));
        scan_rows(input, rows.clone(), buffer, &mut found.damage)?;
        found.bytes += reader.bytes(rows.clone());
        report(rows.end as f64 / reader.rows as f64)?;
    }
    input.source.check(input.bytes(0..reader.rows))
}

/// As [`scan`], but down to single rows, since the bytes of rows that vary do not tell which they are.
fn scan_rows(input: &Input, rows: Range<u64>, buffer: &mut Vec<u8>, found: &mut Vec<Damage>) -> Result<()> {
    let (bytes, middle) = (input.bytes(rows.clone()), rows.start.midpoint(rows.end));
    memory::resize(buffer, (bytes.end - bytes.start) as usize, 0, PURPOSE)?;
    match input.source.read_at(bytes.start, buffer) {
        Err(Error::Damaged { .. }) if middle > rows.start => {
            scan_rows(input, rows.start..middle, buffer, found)?;
            scan_rows(input, middle..rows.end, buffer, found)
        }
        Err(Error::Damaged { path, column, rows }) => {
            note(Damage { path, column, rows }, found);
            Ok(())
        }
        other => other,
    }
}

/// Adds `damage` to the last run where it touches that.
fn note(damage: Damage, found: &mut Vec<Damage>) {
    match found.last_mut() {
        Some(Damage { path, column, rows })
            if (&*path, &*column) == (&damage.path, &damage.column)
                && damage.rows.start <= rows.end
                && rows.start <= damage.rows.end =>
        {
            *rows = rows.start.min(damage.rows.start)..rows.end.max(damage.rows.end)
        }
        _ => found.push(damage),
    }
}

/// Reads from `start` into `buffer`. A read stops at its first damage, so one that fails is tried again in halves.
fn scan(source: &dyn Source, column: &Column, start: u64, buffer: &mut [u8], found: &mut Vec<Damage>) -> Result<()> {
    let damage = match source.read_at(start, buffer) {
        Err(Error::Damaged { path, column, rows }) => Damage { path, column, rows },
        other => return other,
    };
    let (size, length) = (column.dtype().size(), buffer.len());
    let damaged_bytes = (damage.rows.end - damage.rows.start) * (column.bytes() / column.shape()[0]);
    note(damage, found);
    if length == size {
        return Ok(());
    }
    // No longer than what is damaged, the buffer can reach only one more tile, which holds its last element.
    if length as u64 <= damaged_bytes {
        return scan(source, column, start + (length - size) as u64, &mut buffer[..size], found);
    }
    let half = length / size / 2 * size;
    scan(source, column, start, &mut buffer[..half], found)?;
    scan(source, column, start + half as u64, &mut buffer[half..], found)
}
