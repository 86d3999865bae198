//! The resume state, and the checks that it belongs to a loader.

use std::fmt::Display;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::columns::Columns;
use super::supply::Weights;
use crate::dataset::Column;
use crate::error::{Error, Result};
use crate::order::{Geometry, MAX_WORLD_SIZE, Picking, Point, Tail};
use crate::transform::Spans;
use crate::view::Picks;

/// The newest. A state that means the same in version 1 is written as that, which every release reads.
const VERSION: u32 = 2;
/// Rows that are hashed to recognise a column, evenly spaced from the first to the last.
const PROBED_ROWS: u64 = 16;
/// Of a longer row, this much of the middle is hashed.
const PROBED_BYTES: usize = 4096;
/// A subset is recognised by its rows' numbers, in a stretch of this many from each probed row.
const PROBED_STRETCH: u64 = 1 << 14;

/// FNV-1a. It has to stay the same for good, and only has to notice accidents.
struct Hash(u64);

impl Hash {
    const NEW: Self = Self(0xCBF2_9CE4_8422_2325);

    fn add(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3));
    }

    fn text(self) -> String {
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
struct Fingerprint {
    name: String,
    dtype: String,
    row_shape: Vec<usize>,
    hash: String,
}

/// A loader's data, as a state knows it.
pub(super) struct Identity {
    /// Sorted, so that the order in which columns are asked for does not matter.
    columns: Vec<Fingerprint>,
    weights: Option<Arc<Weights>>,
    subset: Option<String>,
    bucket: Option<String>,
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

    fn kind(&self) -> (&str, &[usize]) {
        (&self.dtype, &self.row_shape)
    }
}

/// Where a run stands, after the last bunch that was received. Store it with serde, beside the model.
///
/// It is the same on every rank, and resumes a run on either device and at any world size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct State {
    version: u32,
    epoch: u64,
    steps: Vec<(u64, u64)>,
    rows: u64,
    columns: Vec<Fingerprint>,
    bunch_size: u64,
    shuffle: bool,
    seed: u64,
    tail: Tail,
    cache_rows: u64,
    block_rows: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    draws: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    weights: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    subset: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    picking: Option<Picking>,
    /// The hash of the lengths that bunches are bucketed by.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    bucket: Option<String>,
}

impl State {
    pub(super) fn new(geometry: Geometry, tail: Tail, data: &Identity, point: Point) -> Self {
        let Geometry { rows, bunch_size, cache_rows, min_block_rows: block_rows, shuffle, seed, draws } = geometry;
        let (Point { epoch, steps, picking }, columns) = (point, data.columns.clone());
        let weights = data.weights.as_ref().map(|weights| Hash(weights.hash).text());
        let picking = (draws.is_some() && !geometry.is_resident()).then_some(picking);
        let hashed_by_run = data.weights.as_ref().is_some_and(|weights| weights.is_hashed_by_run());
        Self {
            version: if picking.is_some() || hashed_by_run || data.bucket.is_some() { VERSION } else { 1 },
            picking,
            epoch,
            steps,
            rows,
            columns,
            bunch_size,
            shuffle,
            seed,
            tail,
            cache_rows,
            block_rows,
            draws,
            weights,
            subset: data.subset.clone(),
            bucket: data.bucket.clone(),
        }
    }

    /// The epoch in which the run resumes.
    pub fn epoch(&self) -> u64 {
        self.epoch
    }

    /// The steps already taken in that epoch.
    pub fn step(&self) -> u64 {
        self.steps.iter().fold(0, |sum, &(_, steps)| sum.saturating_add(steps))
    }

    /// The cache rows, where the order depends on them.
    pub(super) fn cache_rows(&self) -> Option<u64> {
        self.shuffle.then_some(self.cache_rows)
    }

    /// The point to resume from, if the state comes from a loader like this one.
    pub(super) fn check(&self, geometry: Geometry, tail: Tail, data: &Identity) -> Result<Point> {
        if !(1..=VERSION).contains(&self.version) {
            let version = self.version;
            return Err(Error::State(format!(
                "it has version {version}, and this release reads 1 to {VERSION}; upgrade bunchline"
            )));
        }
        let mut ours = Self::new(geometry, tail, data, Point::default());
        if let Some(weights) = data.weights.as_ref().filter(|_| self.version == 1 && self.rows == geometry.rows) {
            ours.weights = Some(Hash(weights.hash_by_row()?).text());
        }
        let differences = self.differences(&ours);
        if !differences.is_empty() {
            return Err(Error::State(differences.join("; ")));
        }
        // Replaying the steps takes time and memory in proportion to the ranks that took them.
        let worlds = || self.steps.iter().map(|&(world, _)| world);
        let sane = self.steps.len() <= 1000
            && worlds().all(|world| (1..=MAX_WORLD_SIZE).contains(&world))
            && worlds().sum::<u64>() <= 16 * MAX_WORLD_SIZE;
        if !sane {
            return Err(Error::State(
                "its list of world sizes is damaged, or past the limit of 1,000 in an epoch".into(),
            ));
        }
        let picking =
            if self.version == 1 { ours.picking.and(Some(Picking::Even)) } else { ours.picking.and(self.picking) };
        let point = Point { epoch: self.epoch, steps: self.steps.clone(), picking: picking.unwrap_or_default() };
        if let Some((steps, most)) = point.overrun(geometry, tail) {
            return Err(Error::State(format!("it is damaged: it is at step {steps} of an epoch that has {most}")));
        }
        Ok(point)
    }

    fn differences(&self, ours: &Self) -> Vec<String> {
        let mut found = Vec::new();
        let mut compare = |what: &str, theirs: &dyn Display, ours: &dyn Display| {
            let (theirs, ours) = (theirs.to_string(), ours.to_string());
            if theirs != ours {
                found.push(format!("{what} is {theirs} in the state but {ours} here"));
            }
        };
        compare("the number of rows", &self.rows, &ours.rows);
        compare("the bunch size", &self.bunch_size, &ours.bunch_size);
        compare("shuffle", &self.shuffle, &ours.shuffle);
        compare("the tail", &self.tail, &ours.tail);
        let draws = |state: &Self| state.draws.map_or("not weighted".into(), |draws| format!("{draws} weighted draws"));
        compare("an epoch", &draws(self), &draws(ours));
        if let Some((theirs, ours)) = self.weights.as_ref().zip(ours.weights.as_ref()) {
            compare("the hash of the weights", &theirs.escape_debug(), ours);
        }
        let bucket = |state: &Self| {
            state.bucket.as_ref().map_or("off".into(), |hash| format!("by the lengths {}", hash.escape_debug()))
        };
        compare("bucketing", &bucket(self), &bucket(ours));
        // A packed copy of a subset is no subset, and has the same rows.
        if let Some((theirs, ours)) = self.subset.as_ref().zip(ours.subset.as_ref()) {
            compare("the hash of the subset's row numbers", &theirs.escape_debug(), ours);
        }
        if self.shuffle && ours.shuffle {
            compare("the seed", &self.seed, &ours.seed);
            if found.is_empty() && self.cache_rows != ours.cache_rows {
                let (theirs, ours) = (self.cache_rows, ours.cache_rows);
                found.push(format!(
                    "cache_rows is {theirs} in the state but {ours} here; give no cache size to adopt the state's"
                ));
            } else if self.cache_rows < self.rows && self.block_rows != ours.block_rows {
                found.push(format!("block_rows is {} in the state but {} here", self.block_rows, ours.block_rows));
            }
        }
        if !self.columns.iter().map(Fingerprint::kind).eq(ours.columns.iter().map(Fingerprint::kind)) {
            let list = |columns: &[Fingerprint]| {
                let text = |c: &Fingerprint| format!("{:?} ({} {:?})", c.name, c.dtype.escape_debug(), c.row_shape);
                columns.iter().map(text).collect::<Vec<_>>().join(", ")
            };
            found.push(format!(
                "the columns are [{}] in the state but [{}] here",
                list(&self.columns),
                list(&ours.columns)
            ));
        } else if self.rows == ours.rows {
            let mut known: Vec<_> = self.columns.iter().collect();
            for column in &ours.columns {
                match known.iter().position(|theirs| (theirs.kind(), &theirs.hash) == (column.kind(), &column.hash)) {
                    Some(index) => drop(known.swap_remove(index)),
                    None => {
                        found.push(format!("column {:?} holds other values than when the state was taken", column.name))
                    }
                }
            }
        }
        found
    }
}
