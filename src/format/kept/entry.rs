//! An entry's file. It is burnpack, with these tensors in this order:
//!
//! - `manifest`, bytes of CBOR, and `seal`, their hash;
//! - `checksums`, a hash for each chunk of the stream;
//! - `stream.0`, `stream.1` and so on, the stream in pieces that Burn can load.

use std::fs::{self, Metadata};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use twox_hash::XxHash3_64;

use super::key::encode;
use super::manifest::Manifest;
use crate::dtype::{DType, Field};
use crate::error::{Error, Result};
use crate::format::{BurnpackWriter, OpenOptions, Opened, burnpack, spill, tell};
use crate::memory::{self, Scratch};
use crate::source::{Extent, Source};
use crate::store::{File, Location};

pub(super) const CHUNK_BYTES: u64 = 16 << 10;
/// A whole number of chunks.
pub(super) const STEP_BYTES: u64 = 1 << 20;
/// A whole number of steps.
const PIECE_BYTES: u64 = 8 << 30;
const FIRST_PIECE: usize = 3;

/// Each tensor's name, dtype and length.
fn tensors(manifest_bytes: u64, stream_bytes: u64) -> impl Iterator<Item = (String, DType, u64)> {
    let chunks = stream_bytes.div_ceil(CHUNK_BYTES);
    let fixed = [("manifest", DType::U8, manifest_bytes), ("seal", DType::U64, 1), ("checksums", DType::U64, chunks)];
    let piece =
        move |index| (format!("stream.{index}"), DType::U8, PIECE_BYTES.min(stream_bytes - index * PIECE_BYTES));
    let fixed = fixed.into_iter().map(|(name, dtype, length)| (name.into(), dtype, length));
    fixed.chain((0..stream_bytes.div_ceil(PIECE_BYTES)).map(piece))
}

fn checksums(chunks: &[u8]) -> Vec<u8> {
    chunks.chunks(CHUNK_BYTES as usize).flat_map(|chunk| XxHash3_64::oneshot(chunk).to_le_bytes()).collect()
}

/// The file appears only when it is whole, and only if `confirm` then agrees.
pub(super) fn write(
    path: &Path,
    manifest: &Manifest,
    stream: &dyn Source,
    confirm: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (described, folder) = (encode(manifest), path.parent().expect("an entry lies in a folder"));
    let room = fs::create_dir_all(folder).and_then(|()| fs::File::open(folder));
    room.and_then(|it| spill::require_room(&it, manifest.stream_bytes)).map_err(|cause| Error::io(folder, cause))?;
    // The writer would follow a link, and write over what it leads to.
    if path.is_symlink() {
        fs::remove_file(path).map_err(|cause| Error::io(path, cause))?;
    }
    let column = |(name, dtype, length)| Ok((Field::new(name, dtype, &[])?, length));
    let columns = tensors(described.len() as u64, manifest.stream_bytes).map(column).collect::<Result<Vec<_>>>()?;
    let mut writer = BurnpackWriter::create(path, &columns)?;
    writer.append(0, &described)?;
    writer.append(1, &XxHash3_64::oneshot(&described).to_le_bytes())?;
    stream.scan("converting", 0..manifest.stream_bytes, STEP_BYTES, |offset, step| {
        writer.append(2, &checksums(step))?;
        writer.append(FIRST_PIECE + (offset / PIECE_BYTES) as usize, step)
    })?;
    confirm()?;
    // An entry that a power cut tears fails its checks, so it need not be synced.
    writer.finish_unsynced()
}

/// `Ok(None)` for a fault of the cache, which the caller can do without.
pub(super) fn unless_faulty<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error @ (Error::Stopped | Error::OutOfMemory { .. })) => Err(error),
        other => Ok(other.ok()),
    }
}

/// An open entry. It stays readable when its file is removed or replaced.
#[derive(Debug)]
pub(super) struct Entry {
    pub path: PathBuf,
    inode: (u64, u64),
    /// Its [`stamp`](Self::stamp) when it was opened.
    pub first_stamp: u64,
    pub stream: Extent,
    checksums: Extent,
}

fn inode(file: &Metadata) -> (u64, u64) {
    (file.dev(), file.ino())
}

fn stamp(file: &Metadata) -> u64 {
    XxHash3_64::oneshot(bytemuck::bytes_of(&[file.len() as i64, file.mtime(), file.mtime_nsec()]))
}

impl Entry {
    /// Checks all but the stream.
    pub fn open(path: &Path) -> Result<(Self, Manifest)> {
        let (io, damaged) = (|cause| Error::io(path, cause), || Error::format(path, "this cache entry is damaged"));
        if !fs::metadata(path).map_err(io)?.is_file() {
            return Err(damaged());
        }
        let file = fs::File::open(path).map_err(io)?;
        let (inode, first_stamp) = file.metadata().map(|it| (inode(&it), stamp(&it))).map_err(io)?;
        let file = File::nameless(file, path)?;
        let location = Location::local(path).holding(file.clone());
        if tell::of_file(&location, &file)?.name != burnpack::FORMAT.name {
            return Err(damaged());
        }
        let Opened::Arrays(arrays) = (burnpack::FORMAT.open)(&location, &OpenOptions::default())? else {
            return Err(damaged());
        };
        let extents =
            arrays.iter().map(|array| array.view.source().extents()?.and_then(|mut it| it.pop()).ok_or_else(damaged));
        let extents = extents.collect::<Result<Vec<_>>>()?;
        let [described, seal, checksums, first, ..] = &extents[..] else { return Err(damaged()) };
        let bytes = file.bytes(described.bytes.clone())?;
        if *file.bytes(seal.bytes.clone())? != XxHash3_64::oneshot(&bytes).to_le_bytes() {
            return Err(damaged());
        }
        memory::require_for_header(bytes.len())?;
        let manifest: Manifest = ciborium::from_reader(&*bytes).map_err(|_| damaged())?;
        let stream = Extent::new(&file, first.bytes.start, manifest.stream_bytes)?;
        let due = tensors(described.len(), stream.len()).map(|(name, dtype, length)| (Some(name), dtype, vec![length]));
        let is_laid_out = due.eq(arrays.into_iter().map(|array| (array.name, array.dtype, array.shape)))
            && extents.windows(2).all(|pair| pair[0].bytes.end.next_multiple_of(256) == pair[1].bytes.start)
            && stream.bytes.end == file.len();
        if !is_laid_out {
            return Err(damaged());
        }
        Ok((Self { path: path.into(), inode, first_stamp, stream, checksums: checksums.clone() }, manifest))
    }

    /// None once it has been removed or replaced, after which nobody writes to it.
    fn metadata(&self) -> Option<Metadata> {
        fs::metadata(&self.path).ok().filter(|now| inode(now) == self.inode)
    }

    /// A number that a write to its file changes.
    pub fn stamp(&self) -> Option<u64> {
        self.metadata().as_ref().map(stamp)
    }

    /// Where the file has the checksums of these bytes of the stream.
    pub fn checksums_of(&self, bytes: Range<u64>) -> Range<u64> {
        self.checksums.part(bytes.start / CHUNK_BYTES * 8..bytes.end.div_ceil(CHUNK_BYTES) * 8).bytes
    }

    /// Reads whole chunks of the stream, and tells whether they match their checksums.
    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<bool> {
        let (file, place) = (&self.stream.file, self.checksums_of(offset..offset + out.len() as u64));
        // A small file is read through its mapping.
        if file.len() <= STEP_BYTES && self.metadata().is_some_and(|now| now.len() < file.len()) {
            return Ok(false);
        }
        let mut due = memory::filled((place.end - place.start) as usize, 0, "the checksums of a cache entry")?;
        let read =
            file.read_at(self.stream.bytes.start + offset, out).and_then(|()| file.read_at(place.start, &mut due));
        Ok(unless_faulty(read)?.is_some() && checksums(out) == due)
    }

    /// Writes `fresh` over the chunks that fail their checksums. That is done in place, where every process that has
    /// the entry mapped sees it. Sound bytes never change, and a kill leaves the entry no worse.
    pub fn mend(&self, fresh: &dyn Source) -> Result<()> {
        let io = |cause| Error::io(&self.path, cause);
        let file = fs::OpenOptions::new().write(true).open(&self.path).map_err(io)?;
        if inode(&file.metadata().map_err(io)?) != self.inode {
            return Err(io(io::ErrorKind::NotFound.into()));
        }
        let mut stored = Scratch::new(STEP_BYTES as usize, "a step of a cache entry")?;
        fresh.scan("converting", 0..self.stream.len(), STEP_BYTES, |offset, step| {
            if self.read(offset, &mut stored[..step.len()])? {
                return Ok(());
            }
            file.write_all_at(step, self.stream.bytes.start + offset).map_err(io)?;
            file.write_all_at(&checksums(step), self.checksums_of(offset..offset).start).map_err(io)
        })
    }
}
