//! Reading a grid's chunks as row-major bytes.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cuts::{Cuts, Piece};
use super::layout::{Place, Places};
use crate::codec::{CachedChunks, Pipeline};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::memory::{self, Scratch};
use crate::source::{Backing, Extent, Plain, Request, Source, read_near};
use crate::watch;

const PURPOSE: &str = "the chunks of an array";

#[derive(Debug)]
pub(super) struct Cells {
    pub name: String,
    pub bytes: u64,
    pub cuts: Cuts,
    /// One element, as it would be stored.
    pub fill: Vec<u8>,
    pub pipeline: Pipeline,
    pub places: Box<dyn Places>,
    pub cached: CachedChunks,
    /// The bytes of the decoded chunks that some rows are spread over.
    pub band_bytes: u64,
    pub reads: AtomicUsize,
}

impl Cells {
    fn fault(&self, place: &Place, position: &[u64], reason: Reason) -> Error {
        let within = format_args!("array {}, chunk {position:?}", quoted(&self.name));
        place.file.check().err().unwrap_or_else(|| Error::format(place.file.path(), reason.within(within)))
    }

    /// Where a chunk lies, once that is known to be in its file and of a likely length.
    fn find(&self, position: &[u64]) -> Result<Option<Place>> {
        let Some(place) = self.places.find(position)? else { return Ok(None) };
        let (Range { start, end }, due) = (place.bytes.clone(), self.cuts.chunk_bytes());
        // No compressor adds as much to bytes that it cannot shrink.
        let likely = if self.pipeline.is_empty() { due..=due } else { 1..=due + due / 4 + (64 << 10) };
        let reason = if end > place.file.len() {
            FormatKind::CutOff.because(format!(
                "the file is cut off: it has {} bytes, but the chunk needs {end}; copy or download it again",
                place.file.len()
            ))
        } else if !end.checked_sub(start).is_some_and(|stored| likely.contains(&stored)) {
            FormatKind::Damaged.because(format!("it is stored in {} bytes, but holds {due}", end.saturating_sub(start)))
        } else {
            return Ok(Some(place));
        };
        Err(self.fault(&place, position, reason))
    }

    fn decode(&self, place: &Place, position: &[u64], out: &mut [u8]) -> Result<()> {
        let mut stored = Scratch::new((place.bytes.end - place.bytes.start) as usize, "a stored chunk")?;
        place.file.read_at(place.bytes.start, &mut stored)?;
        let undone = self.pipeline.undo(place.skipped, &stored, out);
        undone.map_err(|failure| failure.or(|reason| self.fault(place, position, reason)))
    }

    /// Fills `pieces`, which all lie in one chunk, each with the index of its request.
    fn read_chunk(&self, pieces: &[(Piece, usize)], requests: &mut [Request]) -> Result<()> {
        fn out<'a>(requests: &'a mut [Request], (piece, index): &(Piece, usize)) -> &'a mut [u8] {
            let request = &mut requests[*index];
            &mut request.out[(piece.to - request.offset) as usize..]
        }
        let (chunk, bytes) = (pieces[0].0.chunk, self.cuts.chunk_bytes());
        let position = self.cuts.position(chunk);
        let Some(place) = self.find(&position)? else {
            pieces.iter().for_each(|it| it.0.cells.fill(&self.fill, out(requests, it)));
            return Ok(());
        };
        match pieces {
            _ if self.pipeline.is_empty() => {
                let stored = Plain(Extent::new(&place.file, place.bytes.start, bytes)?);
                pieces.iter().try_for_each(|it| it.0.cells.read(&stored, it.0.from, out(requests, it)))
            }
            [whole] if whole.0.cells.run_bytes() == bytes => {
                self.decode(&place, &position, &mut out(requests, whole)[..bytes as usize])
            }
            _ => {
                // Nobody reads the padding, so it goes with the first element.
                let padding = if pieces.iter().any(|it| it.0.from == 0) { self.cuts.padding(&position) } else { 0 };
                let reading = pieces.iter().map(|it| it.0.cells.bytes()).sum::<u64>() + padding;
                let copy = |decoded: &[u8]| {
                    pieces.iter().for_each(|it| it.0.cells.copy(&decoded[it.0.from as usize..], out(requests, it)));
                };
                self.cached.read(
                    chunk,
                    bytes as usize,
                    reading as usize,
                    |out| self.decode(&place, &position, out),
                    copy,
                )
            }
        }
    }

    /// Names what is read for `bytes` of a decoded chunk.
    fn add(&self, position: &[u64], bytes: Range<u64>, found: &mut Backing) -> Result<()> {
        if let Some(Place { file, bytes: stored, .. }) = self.find(position)? {
            let part = stored.start + bytes.start..stored.start + bytes.end;
            found.add_opened(file, [if self.pipeline.is_empty() { part } else { stored }]);
        }
        Ok(())
    }

    fn read_all(&self, requests: &mut [Request]) -> Result<()> {
        let mut pieces = Vec::new();
        for (index, request) in requests.iter().enumerate() {
            self.cuts.pieces(request.bytes(), |piece| memory::push(&mut pieces, (piece, index), PURPOSE))?;
        }
        pieces.sort_unstable_by_key(|(piece, _)| piece.chunk);
        let mut chunks = memory::collect(pieces.chunk_by(|a, b| a.0.chunk == b.0.chunk), PURPOSE)?;
        if self.cuts.chunks_across() > 1 {
            // Threads that read rows of one band would wait for each other at every chunk, if they all began at the first.
            let first = self.reads.fetch_add(1, Relaxed).reverse_bits();
            let first = ((first as u128 * chunks.len() as u128) >> usize::BITS) as usize;
            chunks.rotate_left(first);
        }
        chunks.into_iter().try_for_each(|pieces| watch::check().and_then(|()| self.read_chunk(pieces, requests)))
    }
}

impl Source for Cells {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        if self.places.head().is_far() {
            // Chunks are read in turn, and nothing may have asked for them ahead.
            <dyn Source>::fetch(self, &Vec::from_iter(requests.iter().map(Request::bytes)));
        }
        if self.pipeline.is_empty() {
            return read_near(requests, |offset, out| self.read_all(&mut [Request { offset, out }]));
        }
        // One band is being read, while the next is begun.
        self.cached.need(2 * self.band_bytes as usize);
        self.read_all(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        found.add(self.places.head(), []);
        // A far chunk is checked by the request that fetches it.
        let is_far = self.places.head().is_far();
        if !found.wants_ranges() && (self.places.is_one_file() || is_far) {
            return Ok(());
        }
        let mut unknown = BTreeMap::<_, Vec<_>>::new();
        ranges.iter().try_for_each(|bytes| {
            self.cuts.pieces(bytes.clone(), |Piece { chunk, from, cells, .. }| {
                let (position, bytes) = (self.cuts.position(chunk), from..from + cells.span());
                match is_far.then(|| self.places.unknown(&position)).flatten() {
                    Some(key) => memory::push(unknown.entry(key).or_default(), (position, bytes), PURPOSE),
                    None => self.add(&position, bytes, found),
                }
            })
        })?;
        for parts in unknown.into_values() {
            found.later(move |found| parts.iter().try_for_each(|(at, bytes)| self.add(at, bytes.clone(), found)));
        }
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        /// Each is a mapping, of which a process has some tens of thousands.
        const MAX_FILES: u64 = 1024;

        let chunk_bytes = self.cuts.chunk_bytes();
        let (chunks, mut extents) = (self.bytes.div_ceil(chunk_bytes), Vec::<Extent>::new());
        let is_plain = self.pipeline.is_empty() && self.cuts.holds_rows();
        // They are of use only with a mapping.
        if !is_plain || self.places.head().is_far() || (chunks > MAX_FILES && !self.places.is_one_file()) {
            return Ok(None);
        }
        for chunk in 0..chunks {
            watch::check()?;
            let Place { file, bytes, .. } = match self.find(&self.cuts.position(chunk)) {
                Ok(Some(place)) => place,
                // A damaged chunk is left for a read of its own rows to report.
                Ok(None) | Err(Error::Format { .. }) => return Ok(None),
                Err(error) => return Err(error),
            };
            let next = Extent::new(&file, bytes.start, chunk_bytes.min(self.bytes - chunk * chunk_bytes))?;
            match extents.last_mut() {
                Some(last) if Arc::ptr_eq(&last.file, &file) && last.bytes.end == bytes.start => {
                    last.bytes.end = next.bytes.end;
                }
                _ => memory::push(&mut extents, next, "a column's extents")?,
            }
        }
        Ok(Some(extents))
    }
}
