//! The resume state, and the checks that it belongs to a loader.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::identity::{Fingerprint, Hash, Identity};
use crate::error::{Error, Result};
use crate::order::{Geometry, MAX_WORLD_SIZE, Picking, Point, Tail};

/// The newest. A state that means the same in version 1 is written as that, which every release reads.
const VERSION: u32 = 2;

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
