//! Rows of one length that are filled with pieces of ragged rows as they are read.

use std::ops::Range;
use std::sync::Arc;

use super::kind::{Layout, View};
use super::lists::{Lists, Starts};
use crate::error::Result;
use crate::memory::{self, Scratch};
use crate::order::BestFit;
use crate::source::{Backing, Batch, Extent, Guard, Request, Scattered, Source, units};

/// Where the entries of ragged rows lie in packed rows.
#[derive(Clone, Debug)]
pub(crate) struct Sequences {
    pub plan: Arc<BestFit>,
    pub starts: Starts,
}

impl Sequences {
    /// The entries of `lists`, which are the rows of `ragged` and have these starts. `padding` is one element.
    pub fn values(&self, ragged: &View, lists: &Lists, padding: &[u8]) -> View {
        let View { rows: _, row_bytes: _, block_rows: _, checksums, classes, unit, recipe, calls_user, layout: _ } =
            ragged.clone();
        let entries = Scattered::new(lists.entries.clone(), Guard::Check);
        // Neighbouring rows share no storage, so nothing is gained by reading them together.
        let View { rows, row_bytes, block_rows, layout, .. } =
            self.view(lists.entry_bytes, Content::Values { entries, padding: padding.into() });
        View { rows, row_bytes, block_rows, checksums, classes, unit, recipe, calls_user, layout }
    }

    /// An i64 for each entry: its place in its piece, and 0 at padding.
    pub fn positions(&self) -> View {
        self.view(8, Content::Positions)
    }

    /// An i32 for each entry: the number of its piece in the row, from 1, and 0 at padding.
    pub fn segments(&self) -> View {
        self.view(4, Content::Segments)
    }

    fn view(&self, entry_bytes: u64, content: Content) -> View {
        let source = Packed { sequences: self.clone(), entry_bytes, content };
        View::plain(self.plan.rows(), source.row_bytes(), Layout::Dense(Arc::new(source)))
    }

    fn pieces(&self, row: u64) -> impl Iterator<Item = Range<u64>> {
        self.plan.pieces(&self.starts, row)
    }
}

#[derive(Debug)]
enum Content {
    Values { entries: Scattered, padding: Vec<u8> },
    Positions,
    Segments,
}

#[derive(Debug)]
struct Packed {
    sequences: Sequences,
    entry_bytes: u64,
    content: Content,
}

/// What some bytes of a packed row hold.
enum Span {
    /// The row's piece of this number, counted from 1, which starts at the entry `first`. It is `skipped` bytes in.
    Piece {
        number: i32,
        first: u64,
        skipped: u64,
    },
    Padding,
}

impl Packed {
    fn row_bytes(&self) -> u64 {
        self.sequences.plan.length() * self.entry_bytes
    }

    /// Cuts the requests at the borders of pieces, and hands `fill` each part.
    fn each_span<'a>(
        &self,
        requests: &'a mut [Request],
        mut fill: impl FnMut(Span, &'a mut [u8]) -> Result<()>,
    ) -> Result<()> {
        for mut request in requests.iter_mut().map(Request::reborrow) {
            for row in units(&request.bytes(), self.row_bytes()) {
                let mut end = row * self.row_bytes();
                let row_end = end + self.row_bytes();
                for (number, piece) in (1..).zip(self.sequences.pieces(row)) {
                    let start = end;
                    end += (piece.end - piece.start) * self.entry_bytes;
                    if request.offset < end && !request.out.is_empty() {
                        let span = Span::Piece { number, first: piece.start, skipped: request.offset - start };
                        fill(span, request.split_off(end - request.offset).out)?;
                    }
                }
                fill(Span::Padding, request.split_off(row_end - request.offset).out)?;
            }
        }
        Ok(())
    }

    fn read_values(&self, requests: &mut [Request], entries: &dyn Source, padding: &[u8]) -> Result<()> {
        let (size, mut batch) = (self.entry_bytes, Batch::new(entries));
        self.each_span(requests, |span, out| {
            let Span::Piece { first, skipped, .. } = span else {
                out.chunks_exact_mut(padding.len()).for_each(|element| element.copy_from_slice(padding));
                return Ok(());
            };
            let request = Request { offset: first * size + skipped, out };
            if request.offset.is_multiple_of(size) && request.end().is_multiple_of(size) {
                return batch.push(request);
            }
            // Lists are read in whole entries, and a request can start or end within a frame.
            let touched = units(&request.bytes(), size);
            let mut whole = Scratch::new(((touched.end - touched.start) * size) as usize, "a piece")?;
            entries.read_at(touched.start * size, &mut whole)?;
            request.out.copy_from_slice(&whole[(skipped % size) as usize..][..request.out.len()]);
            Ok(())
        })?;
        batch.finish()
    }
}

impl Source for Packed {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        if let Content::Values { entries, padding } = &self.content {
            return self.read_values(requests, entries, padding);
        }
        self.each_span(requests, |span, out| {
            match (span, &self.content) {
                (Span::Padding, _) => out.fill(0),
                (Span::Piece { number, .. }, Content::Segments) => out.as_chunks_mut().0.fill(number.to_le_bytes()),
                (Span::Piece { skipped, .. }, _) => {
                    (skipped / 8..).zip(out.as_chunks_mut().0).for_each(|(place, out)| *out = place.to_le_bytes());
                }
            }
            Ok(())
        })
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let Content::Values { entries, .. } = &self.content else { return Ok(()) };
        let bytes = |entries: Range<u64>| entries.start * self.entry_bytes..entries.end * self.entry_bytes;
        if !found.wants_ranges() {
            let starts = &self.sequences.starts;
            return entries.backing(&[bytes(0..starts[starts.len() - 1])], found);
        }
        let rows = ranges.iter().flat_map(|range| units(range, self.row_bytes()));
        let pieces = rows.flat_map(|row| self.sequences.pieces(row)).map(bytes);
        entries.backing(&memory::collect(pieces, "the pieces of packed rows")?, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
