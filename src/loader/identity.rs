//! How a resume state recognises its data: by hashes of a few rows, wherever the files lie.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::supply::Weights;
use crate::dataset::Column;
use crate::error::Result;
use crate::transform::Spans;
use crate::view::Picks;

/// Rows that are hashed to recognise a column, evenly spaced from the first to the last.
const PROBED_ROWS: u64 = 16;
/// Of a longer row, this much of the middle is hashed.
const PROBED_BYTES: usize = 4096;
/// A subset is recognised by its rows' numbers, in a stretch of this many from each probed row.
const PROBED_STRETCH: u64 = 1 << 14;

/// FNV-1a. It has to stay the same for good, and only has to notice accidents.
pub(super) struct Hash(pub u64);

impl Hash {
    const NEW: Self = Self(0xCBF2_9CE4_8422_2325);

    fn add(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3));
    }

    pub fn text(self) -> String {
        format!("{:016x}", self.0)
    }
}

fn probed_row(probe: u64, rows: u64) -> u64 {
    (u128::from(rows - 1) * u128::from(probe) / u128::from(PROBED_ROWS - 1)) as u64
}

fn subset_hash(numbers: &Picks) -> String {
    let (mut hash, rows) = (Hash::NEW, numbers.rows());
    for probe in 0..PROBED_ROWS {
        let start = probed_row(probe, rows);
        let end = (start + PROBED_STRETCH).min(probed_row(probe + 1, rows).max(start + 1)).min(rows);
        numbers.runs(start..end).for_each(|run| hash.add(bytemuck::bytes_of(&[run.start, run.end])));
    }
    hash.text()
}

fn lengths_hash(spans: &Spans, rows: u64) -> String {
    let mut hash = Hash::NEW;
    for row in (0..PROBED_ROWS).map(|probe| probed_row(probe, rows)) {
        hash.add(bytemuck::bytes_of(&[spans.start(row), spans.length(row)]));
    }
    hash.text()
}

/// A column as a state knows it. Paths play no part and the name is only for messages, so files may move.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    pub name: String,
    pub dtype: String,
    pub row_shape: Vec<usize>,
    pub hash: String,
}

/// A loader's data, as a state knows it.
pub(super) struct Identity {
    /// Sorted, so that the order in which columns are asked for does not matter.
    pub columns: Vec<Fingerprint>,
    pub weights: Option<Arc<Weights>>,
    pub subset: Option<String>,
    pub bucket: Option<String>,
}

impl Identity {
    pub fn of(data: &Columns) -> Result<Self> {
        let mut columns: Vec<_> = data.fed.iter().map(|it| Fingerprint::new(it, data.rows)).collect::<Result<_>>()?;
        columns.sort_by(|a, b| (a.kind(), &a.hash).cmp(&(b.kind(), &b.hash)));
        let weights = data.weights.as_ref().map(|(_, weights)| weights.clone());
        let bucket = data.bucket.as_ref().map(|spans| lengths_hash(spans, data.rows));
        Ok(Self { columns, weights, bucket, subset: data.taken.as_ref().map(|taken| subset_hash(&taken.in_state)) })
    }
}

impl Fingerprint {
    fn new(column: &Column, rows: u64) -> Result<Self> {
        if column.is_ragged() {
            return Self::of_ragged(column, rows);
        }
        let (field, source) = (column.field()?, column.source());
        let mut bytes = vec![0; field.row_bytes().min(PROBED_BYTES)];
        let skipped = (field.row_bytes() - bytes.len()) as u64 / 16 * 8;
        let mut hash = Hash::NEW;
        let start = |probe| probed_row(probe, rows) * field.row_bytes() as u64 + skipped;
        if source.is_far(0..column.bytes()) {
            source
                .fetch(&Vec::from_iter((0..PROBED_ROWS).map(|probe| start(probe)..start(probe) + bytes.len() as u64)));
        }
        for probe in 0..PROBED_ROWS {
            if !bytes.is_empty() {
                source.read_at(start(probe), &mut bytes)?;
            }
            hash.add(&bytes);
        }
        let (name, dtype) = (field.name().into(), field.dtype().name().into());
        Ok(Self { name, dtype, row_shape: field.row_shape().into(), hash: hash.text() })
    }

    /// Of each probed row, where it lies and its first bytes are hashed.
    fn of_ragged(column: &Column, rows: u64) -> Result<Self> {
        let (entry, lists, mut hash) = (column.entry_field()?, column.lists()?, Hash::NEW);
        let most = PROBED_BYTES.next_multiple_of(entry.row_bytes().max(1)) as u64;
        let places = (0..PROBED_ROWS).map(|probe| probed_row(probe, rows)).map(|row| lists.bytes(row..row + 1));
        if lists.entries.is_far(lists.bytes(0..rows)) {
            lists.entries.fetch(&Vec::from_iter(places.clone().map(|it| it.start..it.end.min(it.start + most))));
        }
        for place in places {
            let mut bytes = crate::memory::filled((place.end - place.start).min(most) as usize, 0, "a probed row")?;
            lists.entries.read_at(place.start, &mut bytes)?;
            hash.add(bytemuck::bytes_of(&[place.start, place.end]));
            hash.add(&bytes);
        }
        let (name, dtype) = (entry.name().into(), entry.dtype().name().into());
        Ok(Self { name, dtype, row_shape: [&[0], entry.row_shape()].concat(), hash: hash.text() })
    }

    pub fn kind(&self) -> (&str, &[usize]) {
        (&self.dtype, &self.row_shape)
    }
}
