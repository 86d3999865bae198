//! Generic tiles, which describe themselves. They hold schemas, enumerations and the indexes of fragments.

use std::ops::RangeInclusive;

use super::cursor::{Cursor, Parsed, damaged};
use super::datatype::Datatype;
use super::pipeline::{ChunkHeader, FilterList};
use crate::codec::integer;
use crate::error::{Error, Failure, FormatKind, Reason, Result};
use crate::format::foreign;
use crate::memory;
use crate::store::{File, Location};

const VERSIONS: RangeInclusive<u32> = 10..=23;
const MAX_BYTES: u64 = 256 << 20;
/// TileDB always gzips them, which shrinks nothing further than this.
const MAX_RATIO: u64 = 1032;

pub(super) fn require_version(version: u32) -> Parsed<u32> {
    let remedy = match version {
        _ if VERSIONS.contains(&version) => return Ok(version),
        ..10 => "copy its data to a new array with a later TileDB",
        _ => "upgrade bunchline",
    };
    Err(FormatKind::Unsupported
        .because(format!("it has TileDB format version {version}, and only versions 10 to 23 are read; {remedy}")))
}

/// The error for a file that cannot be parsed, unless it only stands in for the real one.
pub(super) fn fault(file: &File, reason: Reason) -> Error {
    let pointer = file.bytes(0..512).ok().and_then(|head| foreign::pointer(&head));
    Error::format(file.path(), pointer.map_or(reason, |it| FormatKind::Unsupported.because(it)))
}

/// The contents of the generic tile at `position`.
pub(super) fn read_at(file: &File, position: u64) -> Result<Vec<u8>, Failure> {
    /// Up to the length of the filters, which ends it.
    const HEADER_BYTES: u64 = 34;

    let header = file.bytes(position..position.saturating_add(HEADER_BYTES))?;
    let field = |at: usize, bytes: usize| header.get(at..at + bytes).map_or(0, integer);
    let stored = field(4, 8).saturating_add(HEADER_BYTES + field(30, 4)).min(2 * MAX_BYTES);
    decode(&file.bytes(position..position.saturating_add(stored))?)
}

fn decode(bytes: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut cursor = Cursor(bytes);
    let (version, stored, decoded) = (cursor.u32()?, cursor.u64()?, cursor.u64()?);
    let (datatype, cell_bytes, encrypted) = (cursor.u8()?, cursor.u64()?, cursor.flag()?);
    let (filters, mut tile) = (cursor.counted(4)?, Cursor(cursor.take(stored)?));
    if encrypted {
        return Err(Failure::Reason(
            FormatKind::Unsupported.because("the array is encrypted; copy its data to an array without a key"),
        ));
    }
    if decoded > MAX_BYTES {
        return Err(FormatKind::Limit
            .because(format!("it has {decoded} bytes of metadata in one piece, past the limit of 256 MiB"))
            .into());
    }
    if decoded > stored.saturating_mul(MAX_RATIO) || !(1..=8).contains(&cell_bytes) {
        return Err(damaged(format!("{stored} stored bytes are to give {decoded}, in cells of {cell_bytes}")).into());
    }
    let filters = FilterList::parse(&mut Cursor(filters))?;
    let pipeline = filters.pipeline(Datatype::parse(datatype)?, cell_bytes as usize, version)?;
    let mut contents = memory::filled(decoded as usize, 0, "a TileDB array's metadata")?;
    let mut rest = &mut contents[..];
    for _ in 0..tile.u64()? {
        let header = ChunkHeader::parse(&mut tile)?;
        let out = rest.split_off_mut(..header.decoded as usize).ok_or_else(|| damaged("a chunk overruns its tile"))?;
        pipeline.decode(tile.take(header.metadata)?, tile.take(header.data)?, out)?;
    }
    Cursor(rest).finish()?;
    // The parsers that follow do not fail for lack of memory.
    memory::require_for_header(contents.len())?;
    Ok(contents)
}

/// Parses a file that is one generic tile.
pub(super) fn read<T>(path: &Location, parse: impl FnOnce(Cursor) -> Parsed<T>) -> Result<T> {
    let file = path.open()?;
    let contents = read_at(&file, 0).map_err(|failure| failure.or(|reason| fault(&file, reason)))?;
    parse(Cursor(&contents)).map_err(|reason| Error::format(path, reason))
}
