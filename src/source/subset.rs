//! Picked rows of another source, read without a system call or a decoded chunk for each.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use super::scattered::Scattered;
use super::{Checksums, Part, Picks, Source, Sparse};
use crate::error::Result;

/// Copying this much takes about as long as a system call.
const MIN_GAP_BYTES: u64 = 8 << 10;
/// The most that is read in order to be compacted. It should stay in the processor's cache.
const SPAN_BYTES: u64 = 512 << 10;
/// Pieces that are sorted and read together.
const BATCH_PIECES: usize = 1 << 16;
/// Fewer reads than this are not worth avoiding.
const FEW_SPANS: usize = 16;

/// A run of the whole's bytes, and its place in the reader's buffer.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub from: u64,
    pub to: usize,
    pub bytes: usize,
}

impl Piece {
    pub fn end(&self) -> u64 {
        self.from + self.bytes as u64
    }

    pub fn target<'a>(&self, out: &'a mut [u8]) -> &'a mut [u8] {
        &mut out[self.to..][..self.bytes]
    }
}

thread_local! {
    /// Taken out while in use, since a subset's whole may read another subset.
    static SCRATCH: Cell<(Vec<Piece>, Vec<u64>)> = Cell::default();
}

#[derive(Debug)]
pub(crate) struct Subset {
    whole: Arc<dyn Source>,
    whole_rows: u64,
    row_bytes: u64,
    picks: Picks,
    /// Pieces this close are read in one go.
    gap_bytes: u64,
    scattered: Option<Scattered>,
}

/// The rows that `picks` names among the `rows` of `source`.
pub(crate) fn subset(source: &Arc<dyn Source>, rows: u64, row_bytes: u64, picks: &Picks) -> Arc<dyn Source> {
    match (source.as_subset(), picks.as_range()) {
        (Some(it), _) => Arc::new(Subset::new(&it.whole, it.whole_rows, row_bytes, it.picks.take(picks))),
        (None, Some(rows)) => Arc::new(Part::new(Arc::clone(source), rows, row_bytes)),
        (None, None) => Arc::new(Subset::new(source, rows, row_bytes, picks.clone())),
    }
}

impl Subset {
    fn new(whole: &Arc<dyn Source>, whole_rows: u64, row_bytes: u64, picks: Picks) -> Self {
        let block_bytes = if whole.block_rows() > 1 { whole.block_rows().saturating_mul(row_bytes) } else { 0 };
        let (gap_bytes, scattered) = (block_bytes.clamp(MIN_GAP_BYTES, SPAN_BYTES), Scattered::new(whole));
        Self { whole: Arc::clone(whole), whole_rows, row_bytes, picks, gap_bytes, scattered }
    }

    /// The rows that `bytes` touch.
    fn rows(&self, bytes: &Range<u64>) -> Range<u64> {
        if bytes.is_empty() { 0..0 } else { bytes.start / self.row_bytes..bytes.end.div_ceil(self.row_bytes) }
    }

    fn whole_bytes(&self, rows: Range<u64>) -> Range<u64> {
        rows.start * self.row_bytes..rows.end * self.row_bytes
    }

    fn pieces(&self, bytes: Range<u64>) -> impl Iterator<Item = Piece> {
        let (mut skipped, mut to) = (bytes.start.checked_rem(self.row_bytes).unwrap_or(0), 0);
        self.picks.runs(self.rows(&bytes)).map(move |rows| {
            let run = self.whole_bytes(rows);
            let from = run.start + std::mem::take(&mut skipped);
            let piece = Piece { from, to, bytes: (run.end - from).min(bytes.end - bytes.start - to as u64) as usize };
            to += piece.bytes;
            piece
        })
    }

    /// Cuts sorted pieces into those that one read covers, each with the bytes to read.
    fn spans<'a>(&self, mut pieces: &'a [Piece]) -> impl Iterator<Item = (&'a [Piece], Range<u64>)> {
        let is_short = |piece: &Piece| (piece.bytes as u64) < 4 * self.gap_bytes;
        std::iter::from_fn(move || {
            let first = pieces.first()?;
            let mut span = first.from..first.end();
            let joins = |next: &&Piece| {
                let near = next.from <= span.end + self.gap_bytes && next.end() - span.start <= SPAN_BYTES;
                let joins = near && is_short(first) && is_short(next);
                span.end = if joins { span.end.max(next.end()) } else { span.end };
                joins
            };
            let count = 1 + pieces[1..].iter().take_while(joins).count();
            Some((pieces.split_off(..count)?, span))
        })
    }

    fn read_batch(&self, pieces: &mut [Piece], out: &mut [u8], scratch: &mut Vec<u64>) -> Result<()> {
        if let Some(tiles) = self.scattered.as_ref().filter(|tiles| tiles.is_in_memory()) {
            tiles.copy(pieces, out);
            return Ok(());
        }
        pieces.sort_unstable_by_key(|piece| piece.from);
        if let Some(tiles) = &self.scattered {
            // Many reads that would each bring less than a page of what is wanted.
            let (spans, bytes) = (self.spans(pieces).count(), pieces.iter().map(|piece| piece.bytes).sum::<usize>());
            if spans >= FEW_SPANS && bytes / spans < 4096 && tiles.vouch(pieces).is_ok() {
                tiles.copy(pieces, out);
                return Ok(());
            }
        }
        for (pieces, span) in self.spans(pieces) {
            if pieces.len() > 1 {
                let length = (span.end - span.start) as usize;
                scratch.resize(scratch.len().max(length.div_ceil(8)), 0);
                let covering = &mut bytemuck::cast_slice_mut(scratch)[..length];
                // A fault may lie between the pieces, where it is none of the subset's.
                if self.whole.read(span.start, covering).is_ok() {
                    for piece in pieces {
                        piece
                            .target(out)
                            .copy_from_slice(&covering[(piece.from - span.start) as usize..][..piece.bytes]);
                    }
                    continue;
                }
            }
            pieces.iter().try_for_each(|piece| self.whole.read(piece.from, piece.target(out)))?;
        }
        Ok(())
    }
}

impl Source for Subset {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (mut batch, mut scratch) = SCRATCH.take();
        let mut pieces = self.pieces(offset..offset + out.len() as u64);
        loop {
            batch.clear();
            batch.extend(pieces.by_ref().take(BATCH_PIECES));
            if batch.is_empty() {
                SCRATCH.set((batch, scratch));
                return Ok(());
            }
            self.read_batch(&mut batch, out, &mut scratch)?;
        }
    }

    fn prefetch(&self, bytes: Range<u64>) -> bool {
        /// A thin subset must not flood the page cache with the rows between its own.
        const MOST_BYTES: u64 = 256 << 20;

        let span = self.picks.span(self.rows(&bytes)).map(|rows| self.whole_bytes(rows));
        if let Some(span) = span.filter(|span| (span.end - span.start) / 16 <= bytes.end - bytes.start) {
            return self.whole.prefetch(span);
        }
        let (mut pieces, mut cold, mut warm, mut fetched) = (self.pieces(bytes).peekable(), false, 0, 0);
        while let Some(first) = pieces.next().filter(|_| warm < 8 && fetched < MOST_BYTES) {
            let mut span = first.from..first.end();
            while let Some(next) = pieces.next_if(|next| {
                (span.end..=span.end + 4 * self.gap_bytes).contains(&next.from) && span.end - span.start < SPAN_BYTES
            }) {
                span.end = next.end();
            }
            fetched += span.end - span.start;
            (cold, warm) = if self.whole.prefetch(span) { (true, 0) } else { (cold, warm + 1) };
        }
        cold
    }

    fn check(&self, ranges: &[Range<u64>]) -> Result<()> {
        let spans = ranges.iter().map(|bytes| Some(self.whole_bytes(self.picks.span(self.rows(bytes))?)));
        match spans.collect::<Option<Vec<_>>>() {
            Some(spans) => self.whole.check(&spans),
            None => self.whole.check(&[self.whole_bytes(0..self.whole_rows)]),
        }
    }

    fn block_rows(&self) -> u64 {
        self.whole.block_rows()
    }

    fn checksums(&self) -> Checksums {
        self.whole.checksums()
    }

    fn sparse(&self) -> Result<Option<Sparse>> {
        let Some(Sparse { starts: old, entries, entry_bytes }) = self.whole.sparse()? else { return Ok(None) };
        let (mut starts, total) = (vec![0], old[old.len() - 1]);
        let picks = Picks::list(self.picks.runs(0..self.picks.rows()).map(|rows| {
            let (run, before) = (&old[rows.start as usize..=rows.end as usize], starts[starts.len() - 1]);
            starts.extend(run[1..].iter().map(|end| before + (end - run[0])));
            run[0]..run[run.len() - 1]
        }))?;
        let block_bytes = total.div_ceil(self.whole_rows.max(1)).saturating_mul(entry_bytes * self.block_rows());
        let gap_bytes = block_bytes.clamp(MIN_GAP_BYTES, SPAN_BYTES);
        let entries = Arc::new(Self { gap_bytes, ..Self::new(&entries, total, entry_bytes, picks) });
        Ok(Some(Sparse { starts: starts.into(), entries, entry_bytes }))
    }

    fn is_sparse(&self) -> bool {
        self.whole.is_sparse()
    }

    fn classes(&self) -> Option<Arc<[String]>> {
        self.whole.classes()
    }

    fn as_subset(&self) -> Option<&Subset> {
        Some(self)
    }
}

/// Rows of one i64 each: the numbers of the rows that are picked.
#[derive(Debug)]
pub(crate) struct PickedNumbers(pub Picks);

impl Source for PickedNumbers {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let (first, out) = (offset / 8, out.as_chunks_mut::<8>().0);
        let (runs, mut out) = (self.0.runs(first..first + out.len() as u64), out.iter_mut());
        runs.for_each(|run| run.zip(&mut out).for_each(|(row, out)| *out = row.to_le_bytes()));
        Ok(())
    }
}
