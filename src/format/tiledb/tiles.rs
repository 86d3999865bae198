//! A fragment's data file: tiles end to end, each a run of chunks.

use std::ops::Range;
use std::sync::Arc;

use super::cursor::{Cursor, damaged};
use super::generic;
use super::pipeline::{ChunkHeader, MAX_CHUNK_BYTES, Pipeline};
use crate::error::{Error, Failure, FormatKind, Reason, Result};
use crate::fork::OnceBox;
use crate::format::require_length;
use crate::memory::{self, Scratch};
use crate::source::{Backing, Chunked, Chunks, Runs, Source};
use crate::store::{File, Location};
use crate::tile::Tile;
use crate::view::Checksums;

/// The count of chunks that starts a tile.
const COUNT_BYTES: u64 = 8;
/// Stored bytes that are read at once. They stay in a core's cache until they are decoded.
const RUN_BYTES: u64 = 256 << 10;

/// How a fragment's cells are cut into tiles.
#[derive(Clone, Copy, Debug)]
pub(super) struct Tiling {
    pub tiles: u64,
    pub cells: u64,
    pub last_cells: u64,
}

impl Tiling {
    pub fn cells_in(&self, tile: u64) -> u64 {
        if tile + 1 == self.tiles { self.last_cells } else { self.cells }
    }
}

#[derive(Debug)]
struct Stored {
    file: Arc<File>,
    pipeline: Pipeline,
}

impl Stored {
    fn fault(&self, reason: Reason) -> Error {
        // A file that was rewritten under us is not damaged.
        self.file.check().err().unwrap_or_else(|| Error::format(self.file.path(), reason))
    }
}

#[derive(Debug)]
pub(super) struct DataFile {
    stored: Arc<Stored>,
    /// Where each tile starts, and then the file's end.
    borders: Vec<u64>,
    tiling: Tiling,
    cell_bytes: u64,
    /// A tile's chunks are found when it is first read.
    tiles: Vec<OnceBox<Found>>,
}

#[derive(Debug)]
enum Found {
    /// Its bytes lie in the file as they are, between the headers, so that any of them can be read alone.
    Plain(Runs),
    Filtered(Chunked<TileChunks>),
}

impl DataFile {
    pub fn open(
        path: &Location,
        borders: Vec<u64>,
        tiling: Tiling,
        cell_bytes: u64,
        pipeline: Pipeline,
    ) -> Result<Self> {
        let file = path.open()?;
        require_length(&file, "its last tile", borders[borders.len() - 1]).map_err(|error| match error {
            Error::Format { kind, reason, .. } => generic::fault(&file, kind.because(reason)),
            other => other,
        })?;
        let roomy = |pair: &[u64]| pair[1].saturating_sub(pair[0]) > COUNT_BYTES + ChunkHeader::BYTES;
        let addressable = tiling.cells.checked_mul(cell_bytes).is_some_and(|bytes| i64::try_from(bytes).is_ok());
        if borders.len() as u64 - 1 != tiling.tiles || !borders.windows(2).all(roomy) || !addressable {
            let Tiling { tiles, cells, .. } = tiling;
            return Err(Error::format(path, damaged(format!("its index is not of {tiles} tiles of {cells} cells"))));
        }
        let tiles = memory::collect((0..tiling.tiles).map(|_| OnceBox::new()), "an index of tiles")?;
        Ok(Self { stored: Arc::new(Stored { file, pipeline }), borders, tiling, cell_bytes, tiles })
    }

    pub fn pipeline(&self) -> &Pipeline {
        &self.stored.pipeline
    }

    pub fn cell_bytes(&self) -> u64 {
        self.cell_bytes
    }

    fn found(&self, tile: u64) -> Result<&Found> {
        let slot = &self.tiles[tile as usize];
        if let Some(found) = slot.get() {
            return Ok(found);
        }
        if self.file().is_far() {
            // Each header tells where the next is, so those of a tile with filters may be anywhere in it.
            let is_plain = self.pipeline().is_empty();
            self.file().fetch(if is_plain { self.headers(tile).collect() } else { vec![self.place(tile)] });
        }
        let chunks = TileChunks::find(&self.stored, self.place(tile), self.tiling.cells_in(tile) * self.cell_bytes)?;
        let found = match self.pipeline().is_empty() {
            true => Found::Plain(chunks.runs()?),
            false => Found::Filtered(Chunked::new(chunks)),
        };
        Ok(slot.get_or_init(|| Box::new(found)))
    }

    /// A tile's decoded bytes.
    pub fn tile(&self, tile: u64) -> Result<&dyn Source> {
        Ok(match self.found(tile)? {
            Found::Plain(runs) => runs,
            Found::Filtered(chunks) => chunks,
        })
    }

    /// As [`tile`](Self::tile), if it has no filters.
    pub fn runs(&self, tile: u64) -> Result<Option<&Runs>> {
        Ok(if let Found::Plain(runs) = self.found(tile)? { Some(runs) } else { None })
    }

    /// The headers that finding the chunks of an unfiltered tile will read, if TileDB cut it as it usually does.
    pub fn headers(&self, tile: u64) -> impl Iterator<Item = Range<u64>> {
        let (start, step) = (self.place(tile).start, chunk_bytes(self.cell_bytes));
        let last = (self.tiling.cells_in(tile) * self.cell_bytes - 1) / step;
        let starts = [0, last.saturating_sub(1), last].map(|chunk| start + chunk * (step + ChunkHeader::BYTES));
        starts.into_iter().map(|start| start..start + COUNT_BYTES + ChunkHeader::BYTES)
    }

    /// Where a tile lies in the file.
    pub fn place(&self, tile: u64) -> Range<u64> {
        self.borders[tile as usize]..self.borders[tile as usize + 1]
    }

    /// As [`Source::backing`], for decoded `bytes` of a tile.
    pub fn backing<'a>(&'a self, tile: u64, bytes: Range<u64>, found: &mut Backing<'a>) -> Result<()> {
        /// Finding the chunks of a smaller tile would take about as long as fetching it.
        const WHOLE_BYTES: u64 = 4 << 20;

        let (place, is_new, is_far) =
            (self.place(tile), self.tiles[tile as usize].get().is_none(), self.file().is_far());
        if is_new && (place.end - place.start <= WHOLE_BYTES || (is_far && !self.pipeline().is_empty())) {
            found.add(&self.stored.file, [place]);
        } else if is_new && is_far {
            found.later(move |found| self.tile(tile)?.backing(std::slice::from_ref(&bytes), found));
        } else {
            self.tile(tile)?.backing(&[bytes], found)?;
        }
        Ok(())
    }

    pub fn file(&self) -> &File {
        &self.stored.file
    }

    pub fn fault(&self, reason: Reason) -> Error {
        self.stored.fault(reason)
    }
}

/// How much of a column with these files has checksums.
pub(super) fn checksums<'a>(files: impl Iterator<Item = &'a DataFile>) -> Checksums {
    Checksums::of(files.map(|file| if file.pipeline().has_checksums() { Checksums::All } else { Checksums::None }))
}

#[derive(Debug)]
struct TileChunks {
    stored: Arc<Stored>,
    /// Where each chunk starts in the tile and in the file, and then where the last ends.
    starts: Vec<(u64, u64)>,
}

impl TileChunks {
    /// Follows the headers in `place`, whose chunks must decode to `bytes`.
    fn find(stored: &Arc<Stored>, place: Range<u64>, bytes: u64) -> Result<Self> {
        let misfit = || stored.fault(damaged(format!("the tile at byte {} does not hold {bytes} bytes", place.start)));
        let header_at = |at: u64| {
            let mut header = [0; ChunkHeader::BYTES as usize];
            if at + ChunkHeader::BYTES > place.end {
                return Err(misfit());
            }
            stored.file.read_at(at, &mut header)?;
            ChunkHeader::parse(&mut Cursor(&header)).map_err(|reason| stored.fault(reason))
        };
        let mut count = [0; COUNT_BYTES as usize];
        stored.file.read_at(place.start, &mut count)?;
        let (count, plain) = (u64::from_le_bytes(count), stored.pipeline.is_empty());
        let (mut decoded, mut at) = (0, place.start + COUNT_BYTES);
        let (mut starts, mut header) = (vec![(decoded, at)], header_at(at)?);
        // The headers of a huge tile would be many reads from a disk. Where all that are between two equal ones must
        // be the same to add up, they are skipped.
        let even = plain && count > 3 && header.decoded > 0 && count == bytes.div_ceil(header.decoded);
        for chunk in 0..count {
            crate::watch::check_turn(chunk + 1)?;
            if chunk > 0 && !(even && chunk < count - 2) {
                header = header_at(at)?;
            }
            if !plain && header.decoded > MAX_CHUNK_BYTES {
                let bytes = header.decoded;
                return Err(stored.fault(
                    FormatKind::Limit
                        .because(format!("a chunk has {bytes} bytes, past the limit of 128 MiB; use smaller tiles")),
                ));
            }
            (decoded, at) = (decoded + header.decoded, at + ChunkHeader::BYTES + header.metadata + header.data);
            let filtered = (header.data, header.metadata) != (header.decoded, 0);
            if header.decoded == 0 || decoded > bytes || at > place.end || (plain && filtered) {
                return Err(misfit());
            }
            memory::push(&mut starts, (decoded, at), "an index of chunks")?;
        }
        if (decoded, at) == (bytes, place.end) {
            Ok(Self { stored: Arc::clone(stored), starts })
        } else {
            Err(misfit())
        }
    }

    /// The bytes after each header.
    fn runs(&self) -> Result<Runs> {
        let mut runs = Runs::new(&self.stored.file);
        for pair in self.starts.windows(2) {
            runs.push(pair[0].1 + ChunkHeader::BYTES, pair[1].0 - pair[0].0)?;
        }
        Ok(runs)
    }

    fn position(&self, chunk: u64) -> u64 {
        self.starts[chunk as usize].1
    }

    fn decode_run(&self, chunks: Range<u64>, mut stored: Cursor, out: &mut &mut [u8]) -> Result<(), Failure> {
        for chunk in chunks {
            let bytes = (self.start(chunk + 1) - self.start(chunk)) as usize;
            let out = out.split_off_mut(..bytes).expect("the buffer has the chunks' length");
            let header = ChunkHeader::parse(&mut stored)?;
            self.stored.pipeline.decode(stored.take(header.metadata)?, stored.take(header.data)?, out)?;
        }
        Ok(stored.finish()?)
    }
}

impl Chunks for TileChunks {
    fn holding(&self, offset: u64) -> u64 {
        self.starts.partition_point(|start| start.0 <= offset) as u64 - 1
    }

    fn start(&self, chunk: u64) -> u64 {
        self.starts[chunk as usize].0
    }

    fn decode(&self, mut chunks: Range<u64>, mut out: &mut [u8]) -> Result<()> {
        while !chunks.is_empty() {
            let start = self.position(chunks.start);
            let end = (chunks.start + 1..chunks.end).find(|&next| self.position(next + 1) - start > RUN_BYTES);
            let run = chunks.start..end.unwrap_or(chunks.end);
            let bytes = (self.position(run.end) - start) as usize;
            let mut stored = Scratch::new(bytes, "a run of stored chunks")?;
            self.stored.file.read_at(start, &mut stored)?;
            chunks.start = run.end;
            self.decode_run(run, Cursor(&stored), &mut out)
                .map_err(|failure| failure.or(|reason| self.stored.fault(reason)))?;
        }
        Ok(())
    }

    fn backing<'a>(&'a self, runs: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        found.add(&self.stored.file, runs.iter().map(|it| self.position(it.start)..self.position(it.end)));
        Ok(())
    }
}

/// What TileDB's writer puts in a chunk of such cells.
pub(super) fn chunk_bytes(cell_bytes: u64) -> u64 {
    (Tile::MAX_CHUNK_BYTES as u64 / cell_bytes).max(1) * cell_bytes
}
