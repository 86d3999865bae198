//! Reads a dataset's index of chunks, whichever of the six kinds it is.

use hdf5_reader::Storage;
use hdf5_reader::btree_v1::{BTreeV1Key, BTreeV1Node};
use hdf5_reader::chunk_index::{ChunkEntry, collect_implicit_chunk_entries, collect_v2_chunk_entries_storage};
use hdf5_reader::extensible_array::collect_extensible_array_chunk_entries_storage as extensible_array;
use hdf5_reader::fixed_array::collect_fixed_array_chunk_entries_storage as fixed_array;
use hdf5_reader::io::Cursor;
use hdf5_reader::messages::layout::ChunkIndexing;

use super::fault::{Parsed, damaged};
use super::reader::{Addressing, Reader};
use crate::memory;

#[derive(Debug)]
pub(super) struct Index {
    /// None for the first version of the B-tree.
    pub kind: Option<ChunkIndexing>,
    pub address: u64,
    pub shape: Vec<u64>,
    pub max_shape: Vec<u64>,
    pub chunk_shape: Vec<u32>,
    pub element_bytes: u32,
    /// Before the filters.
    pub chunk_bytes: u64,
    pub is_filtered: bool,
    /// Whether chunks that reach past the edge skip the filters.
    pub has_raw_edges: bool,
}

/// A chunk that was written.
pub(super) struct Chunk {
    /// As [`Index::number`] gives it.
    pub number: u64,
    pub address: u64,
    pub bytes: u64,
    pub skipped: u32,
}

impl Index {
    /// Counts the chunks in row-major order.
    pub fn number(&self, position: impl Iterator<Item = u64>) -> u64 {
        position.zip(self.counts()).fold(0, |number, (index, count)| number * count + index)
    }

    /// The chunks along each axis.
    fn counts(&self) -> impl Iterator<Item = u64> {
        self.shape.iter().zip(&self.chunk_shape).map(|(axis, &chunk)| axis.div_ceil(chunk.into()))
    }

    /// About what the crate's list of the chunks takes. A chunk that was written has at least an address in the file.
    fn listed_bytes(&self, reader: &Reader) -> usize {
        const ENTRY_BYTES: u64 = 256;
        /// An array of few chunks in a vast grid must not be refused for those that it might have had.
        const MOST_BYTES: u64 = 1 << 30;
        let chunks = self.counts().fold(1, u64::saturating_mul).min(reader.len() / 8);
        chunks.saturating_mul(ENTRY_BYTES).min(MOST_BYTES) as usize
    }

    /// Sorted by number.
    pub fn read(&self, reader: &Reader) -> Parsed<Vec<Chunk>> {
        if self.kind.is_some() {
            memory::require(self.listed_bytes(reader), "an index of chunks")?;
        }
        let Addressing { offset_size, length_size, .. } = reader.addressing;
        let (address, chunk, most, mut chunks) = (self.address, &self.chunk_shape, &self.max_shape, Vec::new());
        let entries = match self.kind {
            _ if reader.addressing.is_undefined(address) => Vec::new(),
            None => return self.read_old_tree(reader),
            Some(ChunkIndexing::SingleChunk { filtered_size, filters }) => {
                vec![ChunkEntry { address, size: filtered_size, filter_mask: filters, offsets: vec![0; chunk.len()] }]
            }
            // These two number their chunks by the shape that the dataset may grow to.
            Some(ChunkIndexing::Implicit) => {
                collect_implicit_chunk_entries(address, most, chunk, self.element_bytes as usize, None, reader.len())?
            }
            Some(ChunkIndexing::FixedArray { .. }) => {
                fixed_array(reader, address, offset_size, length_size, most, chunk, None)?
            }
            Some(ChunkIndexing::ExtensibleArray { .. }) => {
                extensible_array(reader, address, offset_size, length_size, &self.shape, Some(most), chunk, None)?
            }
            Some(ChunkIndexing::BTreeV2) => {
                let axes = chunk.len() as u32;
                collect_v2_chunk_entries_storage(reader, address, offset_size, length_size, axes, chunk, None)?
            }
        };
        entries.into_iter().try_for_each(|entry| self.add(&mut chunks, entry))?;
        chunks.sort_unstable_by_key(|chunk| chunk.number);
        in_order(chunks)
    }

    /// Its nodes lie all over the file, so each level is asked for ahead. The crate's own walk would wait for each node.
    fn read_old_tree(&self, reader: &Reader) -> Parsed<Vec<Chunk>> {
        const AHEAD: usize = 256;
        let (mut level, mut height, mut chunks) = (vec![self.address], None, Vec::new());
        while !level.is_empty() {
            let mut below = Vec::new();
            for (nth, &address) in level.iter().enumerate() {
                if nth % AHEAD == 0 {
                    reader.fetch(level[nth..].iter().copied().take(AHEAD));
                }
                let node = self.old_node(reader, address)?;
                // These nodes have no checksum, and a lost one would pass for chunks that were never written.
                let next = level.get(nth + 1).copied();
                let is_linked =
                    next.map_or(reader.addressing.is_undefined(node.right_sibling), |it| it == node.right_sibling);
                if node.level != *height.get_or_insert(node.level) || !is_linked {
                    return Err(damaged(format!("its index of chunks has a stray node at address {address}")));
                }
                for (key, address) in node.keys.into_iter().zip(node.children) {
                    match key {
                        _ if node.level > 0 => memory::push(&mut below, address, "an index of chunks")?,
                        BTreeV1Key::RawData { chunk_size, filter_mask, mut offsets } if offsets.last() == Some(&0) => {
                            offsets.pop();
                            self.add(
                                &mut chunks,
                                ChunkEntry { address, size: chunk_size.into(), filter_mask, offsets },
                            )?;
                        }
                        _ => return Err(damaged("its index of chunks holds something else")),
                    }
                }
            }
            (level, height) = (below, height.map(|it| it.saturating_sub(1)));
        }
        in_order(chunks)
    }

    fn old_node(&self, reader: &Reader, address: u64) -> Parsed<BTreeV1Node> {
        let Addressing { offset_size, length_size, .. } = reader.addressing;
        let (head, pointer, axes) = (reader.read_range(address, 8)?, usize::from(offset_size), self.shape.len());
        let (entries, key) = (usize::from(u16::from_le_bytes([head[6], head[7]])), 16 + 8 * axes);
        let bytes = reader.read_range(address, head.len() + 2 * pointer + entries * (key + pointer) + key)?;
        Ok(BTreeV1Node::parse(&mut Cursor::new(&bytes), offset_size, length_size, Some(axes as u32))?)
    }

    fn add(&self, chunks: &mut Vec<Chunk>, entry: ChunkEntry) -> Parsed<()> {
        let ChunkEntry { address, size, filter_mask, offsets } = entry;
        let axes = || offsets.iter().zip(&self.chunk_shape).map(|(&start, &length)| (start, u64::from(length)));
        let fits = axes().zip(&self.max_shape).all(|((start, length), &most)| start % length == 0 && start < most);
        if !fits || offsets.len() != self.shape.len() {
            return Err(damaged(format!("its index has a chunk at {offsets:?}, where none can start")));
        }
        // A dataset that may grow can have chunks beyond its present shape.
        if offsets.iter().zip(&self.shape).any(|(start, axis)| start >= axis) {
            return Ok(());
        }
        let is_edge = axes().zip(&self.shape).any(|((start, length), axis)| axis - start < length);
        let skipped = if self.has_raw_edges && is_edge { u32::MAX } else { filter_mask };
        // The newer indexes give a size only where there are filters.
        let bytes = if self.is_filtered || self.kind.is_none() { size } else { self.chunk_bytes };
        let number = self.number(axes().map(|(start, length)| start / length));
        Ok(memory::push(chunks, Chunk { number, address, bytes, skipped }, "an index of chunks")?)
    }
}

fn in_order(chunks: Vec<Chunk>) -> Parsed<Vec<Chunk>> {
    match chunks.windows(2).find(|pair| pair[0].number >= pair[1].number) {
        Some(pair) => Err(damaged(format!("its index has chunk {} twice or out of order", pair[1].number))),
        None => Ok(chunks),
    }
}
