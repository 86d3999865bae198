//! Writing one packed file, whose tensors' lengths are not known until its end.
//!
//! The widest stream goes straight to its place after the header. The other tensors wait in one unnamed file, and are
//! copied in after it.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use super::batch::Batch;
use super::description::{Description, KEY, SEAL_BYTES, seal};
use super::encode::Encoded;
use super::layout::Layout;
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::format::burnpack::aside::{Aside, folder_of};
use crate::format::burnpack::header::{Descriptor, Entries, Header, Shape, StoredType};
use crate::format::burnpack::limits::{ALIGNMENT, MAGIC, MAX_HEADER_BYTES, PREFIX_BYTES, VERSION};
use crate::memory;
use crate::temporary;

/// Copied from the spool at once.
const COPY_BYTES: u64 = 256 << 10;

#[derive(Debug, Default)]
struct Tensor {
    bytes: u64,
    /// Where its bytes wait in the spool.
    pieces: Vec<Range<u64>>,
}

#[derive(Debug)]
pub(super) struct Shard {
    aside: Aside,
    spool: File,
    spooled: u64,
    data_start: u64,
    /// Each stream's data, then its index.
    tensors: Vec<Tensor>,
    /// The tensor that is not spooled.
    direct: usize,
    rows: u64,
}

impl Shard {
    /// Starts a file beside `path`, with room for a description as long as `longest`.
    pub fn create(path: &Path, layout: &Layout, longest: &Description) -> io::Result<Self> {
        let tensors = descriptors(layout, layout.shard_rows, |_| (u64::MAX / 2, u64::MAX));
        let data_start = head_bytes(&header(tensors, longest))? as u64;
        let widest = (0..layout.streams.len()).rev().max_by_key(|&stream| layout.streams[stream].typical_row_bytes);
        Ok(Self {
            aside: Aside::create(path)?,
            spool: temporary::scratch(folder_of(path))?,
            spooled: 0,
            data_start,
            tensors: (0..2 * layout.streams.len()).map(|_| Tensor::default()).collect(),
            direct: 2 * widest.unwrap_or(0),
            rows: 0,
        })
    }

    pub fn check_process(&self) -> Result<()> {
        self.aside.check_process()
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn append(
        &mut self,
        fault: impl Fn(io::Error) -> Error + Copy,
        batch: &Batch,
        encoded: &[Encoded],
    ) -> Result<()> {
        self.tensors
            .iter_mut()
            .try_for_each(|it| memory::reserve(&mut it.pieces, 1, "the list of a shard's pieces"))?;
        for (stream, (plain, Encoded { stored, checksums })) in batch.streams.iter().zip(encoded).enumerate() {
            let (data, index) = (2 * stream, 2 * stream + 1);
            if stored.is_empty() {
                self.write(data, plain).map_err(fault)?;
                self.write(index, bytemuck::cast_slice(checksums)).map_err(fault)?;
                continue;
            }
            let entries = stored.iter().zip(checksums).scan(self.tensors[data].bytes, |end, (chunk, &checksum)| {
                *end += chunk.len() as u64;
                Some([*end, checksum])
            });
            let entries = memory::collect(entries, "the index of a batch")?;
            self.write(index, bytemuck::cast_slice(&entries)).map_err(fault)?;
            self.write(data, &memory::concat(stored, "a batch of compressed chunks")?).map_err(fault)?;
        }
        self.rows += batch.rows;
        Ok(())
    }

    fn write(&mut self, index: usize, bytes: &[u8]) -> io::Result<()> {
        let (tensor, length) = (&mut self.tensors[index], bytes.len() as u64);
        if index == self.direct {
            self.aside.file().write_all_at(bytes, self.data_start + tensor.bytes)?;
        } else {
            self.spool.write_all_at(bytes, self.spooled)?;
            tensor.pieces.push(self.spooled..self.spooled + length);
            self.spooled += length;
        }
        tensor.bytes += length;
        Ok(())
    }

    /// Completes the file. Returns it, still hidden, with its seal's checksum and its length.
    pub fn finish(self, layout: &Layout, description: &Description) -> io::Result<Finished> {
        let (file, mut buffer) = (self.aside.file(), Vec::new());
        let mut end = self.tensors[self.direct].bytes;
        let mut offsets = vec![(0, end); self.tensors.len()];
        for (index, tensor) in self.tensors.iter().enumerate().filter(|(index, _)| *index != self.direct) {
            end = end.next_multiple_of(ALIGNMENT);
            offsets[index] = (end, end + tensor.bytes);
            let steps = |piece: &Range<u64>| {
                let end = piece.end;
                piece.clone().step_by(COPY_BYTES as usize).map(move |start| start..end.min(start + COPY_BYTES))
            };
            for piece in tensor.pieces.iter().flat_map(steps) {
                buffer.resize((piece.end - piece.start) as usize, 0);
                self.spool.read_exact_at(&mut buffer, piece.start)?;
                file.write_all_at(&buffer, self.data_start + end)?;
                end += buffer.len() as u64;
            }
        }
        let header = header(descriptors(layout, self.rows, |index| offsets[index]), description);
        complete(self.aside, &header, self.data_start as usize, end)
    }
}

/// A whole file that waits for its name, and is deleted with this.
#[derive(Debug)]
pub(super) struct Finished {
    pub aside: Aside,
    pub checksum: u32,
    pub bytes: u64,
}

/// Writes the head of a set beside `path`.
pub(super) fn write_head(path: &Path, description: &Description) -> io::Result<Finished> {
    let header = header(Vec::new(), description);
    complete(Aside::create(path)?, &header, head_bytes(&header)?, 0)
}

/// The header goes in last, so that a file cut short by a kill does not open.
fn complete(aside: Aside, header: &Header, head_bytes: usize, data_bytes: u64) -> io::Result<Finished> {
    let region = (head_bytes - PREFIX_BYTES) as u32;
    let mut head = [MAGIC, &VERSION.to_le_bytes(), &region.to_le_bytes(), &header.encode()].concat();
    assert!(head.len() + SEAL_BYTES <= head_bytes, "the header fits the room kept for it");
    head.resize(head_bytes, 0);
    let (checksum, bytes) = (seal(&mut head), head_bytes as u64 + data_bytes);
    aside.file().set_len(bytes)?;
    aside.file().write_all_at(&head, 0)?;
    Ok(Finished { aside, checksum, bytes })
}

fn head_bytes(header: &Header) -> io::Result<usize> {
    match (PREFIX_BYTES + header.encode().len() + SEAL_BYTES).next_multiple_of(ALIGNMENT as usize) {
        bytes @ ..=MAX_HEADER_BYTES => Ok(bytes),
        bytes => Err(io::Error::other(format!("its header would take {bytes} bytes, past Burn's limit of 100 MiB"))),
    }
}

fn header(tensors: Vec<(String, Descriptor)>, description: &Description) -> Header {
    Header { tensors: Entries(tensors), metadata: Entries(vec![(KEY.into(), description.encode())]) }
}

fn descriptors(layout: &Layout, rows: u64, offsets: impl Fn(usize) -> (u64, u64)) -> Vec<(String, Descriptor)> {
    let mut tensors = Vec::new();
    for stream in &layout.streams {
        let [data_bytes, index_bytes] =
            [0, 1].map(|next| offsets(tensors.len() + next)).map(|(start, end)| end - start);
        let shapes = if stream.pipeline.is_empty() {
            let first = if stream.lengths.is_some() { data_bytes / stream.unit_bytes } else { rows };
            let shape = [first].into_iter().chain(stream.row_shape.iter().map(|&axis| axis as u64)).collect();
            [(stream.dtype, shape), (DType::U64, vec![index_bytes / 8])]
        } else {
            [(DType::U8, vec![data_bytes]), (DType::U64, vec![index_bytes / 16, 2])]
        };
        for (name, (dtype, shape)) in stream.names.clone().into_iter().zip(shapes) {
            let data_offsets = offsets(tensors.len());
            tensors.push((name, Descriptor { dtype: StoredType(dtype), shape: Shape(shape), data_offsets }));
        }
    }
    tensors
}
