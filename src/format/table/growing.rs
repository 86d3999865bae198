//! Room for a table's ragged columns, whose size is known only once they have been converted.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, FormatKind, Result};
use crate::format::Spill;
use crate::memory;
use crate::source::{Extent, Joined, Plain, Source};
use crate::store::File;
use crate::view::Starts;

const PURPOSE: &str = "the index of a column's rows";

/// A temporary file in which each writer claims pieces as it needs them.
pub(super) struct Growing {
    pub spill: Spill,
    /// The most that may be written.
    limit: u64,
    claimed: AtomicU64,
    written: AtomicU64,
}

/// What one writer has of a ragged column.
#[derive(Default)]
pub(super) struct Run {
    pub rows: Range<u64>,
    /// The entries up to the end of each row.
    pub ends: Vec<u64>,
    /// Where its bytes lie. All but the last hold whole entries.
    pieces: Vec<Range<u64>>,
    bytes: u64,
    /// What is left of its latest claim.
    room: u64,
}

impl Growing {
    pub fn new(spill: Spill, limit: u64) -> Self {
        Self { spill, limit, claimed: AtomicU64::new(0), written: AtomicU64::new(0) }
    }

    /// Adds `bytes` to a run of the table at `path`.
    pub fn append(&self, path: &Path, run: &mut Run, mut bytes: &[u8], entry_bytes: u64) -> Result<()> {
        if self.written.fetch_add(bytes.len() as u64, Relaxed) > self.limit {
            let reason = format!("its lists are past the limit of {} bytes; save it in smaller shards", self.limit);
            return Err(Error::format(path, FormatKind::Limit.because(reason)));
        }
        while !bytes.is_empty() {
            if run.room == 0 {
                // Claims double, so that there are few. What is not used of the last is a hole, and takes no space.
                run.room = run.bytes.max(bytes.len() as u64).next_multiple_of(entry_bytes);
                let start = self.claimed.fetch_add(run.room.next_multiple_of(64), Relaxed);
                if run.pieces.last().is_none_or(|last| last.end != start) {
                    run.pieces.push(start..start);
                }
            }
            let (now, rest) = bytes.split_at(bytes.len().min(run.room as usize));
            let (piece, length) = (run.pieces.last_mut().expect("one was claimed"), now.len() as u64);
            self.spill.write_at(piece.end, now)?;
            (piece.end, run.bytes, run.room, bytes) = (piece.end + length, run.bytes + length, run.room - length, rest);
        }
        Ok(())
    }
}

impl Run {
    pub fn new(rows: Range<u64>) -> Self {
        Self { rows, ..Self::default() }
    }

    pub fn entries(&self) -> u64 {
        self.ends.last().copied().unwrap_or(0)
    }

    /// Adds a row, whose entries are appended afterwards.
    #[inline]
    pub fn push(&mut self, length: u64) -> Result<()> {
        let end = self.entries() + length;
        memory::push(&mut self.ends, end, PURPOSE)
    }

    /// The row that has this entry, or else the one that is added next.
    pub fn row_of(&self, entry: u64) -> u64 {
        self.rows.start + self.ends.partition_point(|&end| end <= entry) as u64
    }

    pub fn is_whole(&self, entry_bytes: u64) -> bool {
        self.ends.len() as u64 == self.rows.end - self.rows.start && self.bytes == self.entries() * entry_bytes
    }
}

/// The index and the entries of a column, from all its runs in any order.
pub(super) fn join(mut runs: Vec<Run>, file: &Arc<File>) -> Result<(Starts, Arc<dyn Source>)> {
    runs.sort_unstable_by_key(|run| run.rows.start);
    let (mut starts, mut pieces) = (vec![0], Vec::new());
    memory::reserve(&mut starts, runs.iter().map(|run| run.ends.len()).sum(), PURPOSE)?;
    for run in runs {
        let before = starts[starts.len() - 1];
        starts.extend(run.ends.iter().map(|end| before + end));
        for Range { start, end } in run.pieces {
            let piece: Arc<dyn Source> = Arc::new(Plain(Extent::new(file, start, end - start)?));
            memory::push(&mut pieces, (piece, end - start), PURPOSE)?;
        }
    }
    Ok((starts.into(), Arc::new(Joined::new(pieces))))
}
