//! Which of a loader's columns are remote, and how well their blocks can be fetched. The order never depends on it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::supply::{Portion, Supply};
use crate::order::Geometry;

/// With shorter requests, their number limits the rate, and the link does not.
const SMALL_REQUEST_BYTES: u64 = 64 << 10;
const GOOD_REQUEST_BYTES: u64 = 256 << 10;
/// Less data than this is soon fetched in any case.
const LITTLE_BYTES: u64 = 4 << 20;
/// The longest column that is fetched whole.
const WHOLE_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub(super) struct RemoteColumns {
    /// By the index of their supplies, each with its length if it is fetched whole.
    columns: BTreeMap<usize, Option<u64>>,
    /// That the blocks are too small, with the cure.
    pub warning: Option<String>,
}

impl RemoteColumns {
    /// Judges by the first `fill`.
    pub fn of(supplies: &[(String, Arc<Supply>)], fill: &Portion, geometry: Geometry) -> Self {
        let remote = supplies.iter().enumerate().filter(|(_, (_, supply))| is_remote(supply, fill));
        let size = |supply: &Supply| supply.byte_runs(fill).map(|run| run.end - run.start).sum::<u64>();
        let mut sizes = Vec::from_iter(remote.map(|(index, (_, supply))| (size(supply), index, supply)));
        sizes.sort_by_key(|(bytes, ..)| *bytes);
        // Labels and the like would take a request for each block. Those that add little to a fill come in one go.
        let mut spare = WHOLE_BYTES.min(sizes.iter().map(|(bytes, ..)| bytes).sum::<u64>() / 16);
        let (mut columns, mut in_blocks) = (BTreeMap::new(), Vec::new());
        for (bytes, index, supply) in sizes {
            let whole = supply.dense_bytes().filter(|&whole| whole <= spare && !geometry.is_resident());
            spare -= whole.unwrap_or(0);
            columns.insert(index, whole);
            in_blocks.extend(whole.is_none().then_some(bytes));
        }
        Self { columns, warning: small_blocks(&in_blocks, fill, geometry) }
    }

    pub fn is_empty(&self) -> bool {
        self.columns.is_empty()
    }

    pub fn contains(&self, column: usize) -> bool {
        self.columns.contains_key(&column)
    }

    /// In the order in which a fill reads them.
    pub fn columns(&self) -> impl Iterator<Item = usize> {
        self.columns.keys().copied()
    }

    /// All the bytes of a column that is fetched whole.
    pub fn whole(&self, column: usize) -> Option<Range<u64>> {
        self.columns.get(&column)?.map(|bytes| 0..bytes)
    }
}

/// By a sample of its rows. A column that this misses is still read, but not fetched as far ahead.
fn is_remote(supply: &Supply, fill: &Portion) -> bool {
    const SAMPLES: u64 = 32;
    /// More than one, since a sparse row may have no bytes.
    const SAMPLE_ROWS: u64 = 16;

    let Some(source) = supply.source() else { return false };
    fill.rows.clone().step_by(fill.len().div_ceil(SAMPLES).max(1) as usize).any(|start| {
        let sample = Portion { contents: fill.contents.clone(), rows: start..fill.rows.end }.head(SAMPLE_ROWS);
        source.is_remote(&Vec::from_iter(supply.byte_runs(&sample)))
    })
}

/// `sizes` has the bytes that `fill` takes of each column that is fetched block by block.
fn small_blocks(sizes: &[u64], fill: &Portion, geometry: Geometry) -> Option<String> {
    if !geometry.shuffle || geometry.is_resident() {
        return None;
    }
    let block_rows = fill.runs().map(|rows| rows.end - rows.start).max()?;
    let row_bytes = sizes.iter().sum::<u64>() as f64 / fill.len() as f64;
    if row_bytes * (geometry.rows as f64) < LITTLE_BYTES as f64 {
        return None;
    }
    let bytes_of_each = row_bytes / sizes.len() as f64;
    let request_bytes = (block_rows as f64 * bytes_of_each) as u64;
    let good_rows = ((GOOD_REQUEST_BYTES as f64 / bytes_of_each) as u64).next_power_of_two();
    (request_bytes < SMALL_REQUEST_BYTES).then(|| {
        format!(
            "blocks of {block_rows} rows are too small to fetch well, at about {request_bytes} bytes in a request; use a \
             larger cache, or set block_rows to {good_rows}. That mixes less, so shuffle sorted data once with \
             `bunchline pack --shuffle SEED`"
        )
    })
}
