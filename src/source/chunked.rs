//! A column stored as chunks that decode independently.

use std::fmt::Debug;
use std::ops::Range;

use super::contract::{Backing, Source};
use super::extent::Extent;
use crate::codec::CachedChunks;
use crate::error::Result;
use crate::store::Request;

/// What a format knows of a column's chunks. They are numbered from 0.
pub(crate) trait Chunks: Debug + Send + Sync {
    /// The chunk that holds this byte of the column.
    fn holding(&self, offset: u64) -> u64;

    /// Where a chunk starts in the column. The one after the last starts at the column's end.
    fn start(&self, chunk: u64) -> u64;

    /// Checks and decodes `chunks` into `out`, which has just their length.
    fn decode(&self, chunks: Range<u64>, out: &mut [u8]) -> Result<()>;

    /// As [`Source::backing`], for `runs` of at least one chunk each.
    fn backing<'a>(&'a self, runs: &[Range<u64>], found: &mut Backing<'a>) -> Result<()>;
}

/// Decodes the chunks that one request wants whole straight into its buffer, and the others through the chunk cache.
#[derive(Debug)]
pub(crate) struct Chunked<C> {
    chunks: C,
    cached: CachedChunks,
}

impl<C: Chunks> Chunked<C> {
    pub fn new(chunks: C) -> Self {
        Self { chunks, cached: CachedChunks::new() }
    }

    /// Fills pieces that all lie in `chunk`.
    fn read_pieces(&self, chunk: u64, pieces: &mut [(u64, Request)]) -> Result<()> {
        let (start, end) = (self.chunks.start(chunk), self.chunks.start(chunk + 1));
        let reading = pieces.iter().map(|(_, piece)| piece.out.len()).sum();
        let decode = |out: &mut [u8]| self.chunks.decode(chunk..chunk + 1, out);
        let copy = |bytes: &[u8]| pieces.iter_mut().for_each(|(_, piece)| piece.copy_from(start, bytes));
        self.cached.read(chunk, (end - start) as usize, reading, decode, copy)
    }
}

impl<C: Chunks> Source for Chunked<C> {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        requests.sort_unstable_by_key(|request| request.offset);
        let (mut requests, mut pieces, mut reached) = (requests.iter_mut().peekable(), Vec::new(), 0);
        while let Some(mut request) = requests.next().map(Request::reborrow) {
            let end = request.end();
            // As when a weighted fill picks a block twice.
            let overlaps = request.offset < reached || requests.peek().is_some_and(|next| next.offset < end);
            reached = reached.max(end);
            while !request.out.is_empty() {
                let chunk = self.chunks.holding(request.offset);
                let next = self.chunks.start(chunk + 1);
                if overlaps || self.chunks.start(chunk) < request.offset || next > end {
                    pieces.push((chunk, request.split_off(next - request.offset)));
                    continue;
                }
                let last = self.chunks.holding(end - 1);
                let whole_end = last + u64::from(self.chunks.start(last + 1) == end);
                self.chunks
                    .decode(chunk..whole_end, request.split_off(self.chunks.start(whole_end) - request.offset).out)?;
            }
        }
        pieces.sort_by_key(|(chunk, _)| *chunk);
        pieces.chunk_by_mut(|a, b| a.0 == b.0).try_for_each(|pieces| self.read_pieces(pieces[0].0, pieces))
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let covering = |bytes: &Range<u64>| self.chunks.holding(bytes.start)..self.chunks.holding(bytes.end - 1) + 1;
        let mut runs = Vec::from_iter(ranges.iter().filter(|bytes| !bytes.is_empty()).map(covering));
        runs.dedup();
        if runs.is_empty() { Ok(()) } else { self.chunks.backing(&runs, found) }
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

    use super::*;

    /// 100 bytes that count up from a number, in chunks of 8, and how many chunks were decoded.
    #[derive(Debug)]
    struct Counting(u8, AtomicU64);

    impl Chunks for Counting {
        fn holding(&self, offset: u64) -> u64 {
            offset / 8
        }

        fn start(&self, chunk: u64) -> u64 {
            (chunk * 8).min(100)
        }

        fn decode(&self, chunks: Range<u64>, out: &mut [u8]) -> Result<()> {
            self.1.fetch_add(chunks.end - chunks.start, Relaxed);
            let bytes = self.start(chunks.start)..self.start(chunks.end);
            out.copy_from_slice(&Vec::from_iter(bytes.map(|at| self.0 + at as u8)));
            Ok(())
        }

        fn backing(&self, _: &[Range<u64>], _: &mut Backing) -> Result<()> {
            Ok(())
        }
    }

    #[track_caller]
    fn assert_reads(source: &Chunked<Counting>, ranges: &[Range<u64>]) {
        let due = Vec::from_iter(ranges.iter().cloned().flatten().map(|at| source.chunks.0 + at as u8));
        let mut out = vec![0; due.len()];
        <dyn Source>::read_ranges(source, ranges.iter().cloned(), &mut out).unwrap();
        assert_eq!(out, due);
    }

    #[test]
    fn any_range_reads_right_while_sources_take_turns() {
        let sources = [0, 100].map(|first| Chunked::new(Counting(first, 0.into())));
        for (start, end) in (0..=100).flat_map(|start| (start..=100).map(move |end| (start, end))) {
            sources.iter().for_each(|source| assert_reads(source, &[start..end, end / 2..end]));
            sources.iter().for_each(|source| assert_reads(source, std::slice::from_ref(&(start..end))));
        }
    }

    #[test]
    fn pieces_in_any_order_and_on_any_threads_decode_each_chunk_once() {
        for (piece, each_call) in (1..30).flat_map(|piece| [1, 7, 100].map(|count| (piece, count))) {
            let source = Chunked::new(Counting(0, 0.into()));
            let mut pieces = Vec::from_iter((0..100).step_by(piece).map(|start| start..100.min(start + piece as u64)));
            pieces.sort_by_key(|piece| piece.start * 37 % 101);
            std::thread::scope(|scope| {
                let source = &source;
                pieces.chunks(each_call).for_each(|ranges| drop(scope.spawn(move || assert_reads(source, ranges))));
            });
            assert_eq!(source.chunks.1.into_inner(), 13);
        }
    }

    #[test]
    fn a_block_that_is_wanted_twice_is_decoded_once() {
        let source = Chunked::new(Counting(0, 0.into()));
        assert_reads(&source, &[16..32, 48..56, 16..32, 16..32]);
        assert_eq!(source.chunks.1.into_inner(), 3);
    }
}
