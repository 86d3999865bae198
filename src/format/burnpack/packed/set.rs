//! A packed set: a head that lists its shards, which lie beside it.

use std::io::ErrorKind;
use std::path::Path;

use super::contents::{columns, describe, fault};
use super::description::{Description, ShardEntry};
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::burnpack::container::Container;
use crate::format::burnpack::limits::MAGIC;
use crate::format::{Array, array_bytes};
use crate::parallel;
use crate::store::Location;
use crate::view::View;

pub(super) const EXTENSION: &str = "shard";

/// Whether a folder's entry is named as a shard is. Its rows come through its head.
pub(crate) fn is_shard(path: &Path) -> bool {
    let stem = Path::new(path.file_stem().unwrap_or_default());
    path.extension().is_some_and(|it| it == EXTENSION) && stem.extension().is_some_and(|it| it.len() == 22)
}

/// `train.bpk.0123456789abcdef-00001.shard`, cut short enough for any file system.
pub(super) fn shard_name(head: &Path, set: &str, index: usize) -> String {
    let head: String = head.file_name().unwrap_or_default().to_string_lossy().chars().take(50).collect();
    format!("{head}.{set}-{index:05}.{EXTENSION}")
}

pub(super) fn open(head: &Container, description: &Description) -> Result<Vec<Array>> {
    let (entries, mut rows, mut parts) = (&description.shards, 0u64, Vec::<Vec<Array>>::new());
    let opened = parallel::requests("opening", head.file.is_far(), entries.len(), |index| {
        let (container, shard) = open_member(&head.location, description, &entries[index])?;
        Ok((shard.first_row, shard.rows, columns(&container, &shard)))
    })?;
    for (entry, (first_row, count, arrays)) in entries.iter().zip(opened) {
        if first_row != Some(rows) || count > description.rows - rows {
            return Err(misplaced(&head.location, entry));
        }
        rows += count;
        parts.push(arrays?);
    }
    require_rows(head, description, rows.into())?;
    let join = |(column, first): (usize, &Array)| {
        let (dtype, shape) = (first.dtype, [&[rows], &first.shape[1..]].concat());
        array_bytes(dtype, &shape).map_err(|reason| fault(&head.file, reason))?;
        let view = View::join(&Vec::from_iter(parts.iter().map(|part| &part[column].view)));
        Ok(Array { name: first.name.clone(), dtype, shape, view })
    };
    parts[0].iter().enumerate().map(join).collect()
}

/// Fails unless the head has as many rows as its shards, which hold `rows`.
pub(super) fn require_rows(head: &Container, description: &Description, rows: u128) -> Result<()> {
    if rows == description.rows.into() {
        return Ok(());
    }
    let reason = format!("it has {} rows, but its shards hold {rows}", description.rows);
    Err(fault(&head.file, FormatKind::Damaged.because(reason)))
}

/// Opens a shard, which must agree with the `description` in its head.
pub(super) fn open_member(
    head: &Location,
    description: &Description,
    entry: &ShardEntry,
) -> Result<(Container, Description)> {
    let (container, shard) = open_shard(head, entry)?;
    let agrees = shard.columns == description.columns && shard.tile_rows == description.tile_rows;
    if !agrees || entry.rows.is_some_and(|rows| rows != shard.rows) {
        return Err(misplaced(head, entry));
    }
    Ok((container, shard))
}

pub(super) fn misplaced(head: &Location, entry: &ShardEntry) -> Error {
    let reason = format!("its shard {} does not hold the rows due", quoted(&entry.file));
    Error::format(head, FormatKind::Damaged.because(reason))
}

/// A link to the head may have links to the shards beside it, or none.
pub(super) fn locate(head: &Location, entry: &ShardEntry) -> Option<Location> {
    let found = |head: &Location| Some(beside(head, entry)).filter(Location::exists);
    found(head).or_else(|| found(&head.resolved()?))
}

pub(super) fn beside(head: &Location, entry: &ShardEntry) -> Location {
    head.at(head.path().with_file_name(&entry.file))
}

fn open_shard(head: &Location, entry: &ShardEntry) -> Result<(Container, Description)> {
    let name = quoted(&entry.file);
    if entry.file.contains('/') || !is_shard(Path::new(&entry.file)) {
        return Err(Error::format(
            head,
            FormatKind::Damaged.because(format!("it lists {name}, which is not the name of a shard")),
        ));
    }
    let missing = || {
        let reason = format!("its shard {name} is missing; keep a set's files in one folder");
        Error::format(head, FormatKind::Missing.because(reason))
    };
    // A far store has no links, and opening the shard tells whether it is there.
    let path = if head.is_far() { Some(beside(head, entry)) } else { locate(head, entry) }.ok_or_else(missing)?;
    let container = read(&path).map_err(|error| match error {
        Error::Io { cause, .. } if cause.kind() == ErrorKind::NotFound => missing(),
        other => other,
    })?;
    match describe(&container)? {
        Some(description) if container.seal == Some(entry.checksum) => Ok((container, description)),
        _ => Err(Error::format(
            path,
            FormatKind::Damaged
                .because(format!("this is not the shard that {:?} was packed with; copy it again", head.path())),
        )),
    }
}

pub(super) fn read(path: &Location) -> Result<Container> {
    let file = path.open()?;
    if *file.bytes(0..MAGIC.len() as u64)? != *MAGIC {
        return Err(Error::format(
            path,
            FormatKind::Damaged.because("this shard does not start as burnpack does; copy it again"),
        ));
    }
    Container::read(&path.holding(file))
}

/// The shards that the file at `head` lists. Any other file than the head of a set has none.
pub(super) fn listed_in(head: &Location) -> Result<Vec<ShardEntry>> {
    match read(head).and_then(|container| describe(&container)) {
        Ok(description) => Ok(description.map_or_else(Vec::new, |description| description.shards)),
        Err(Error::Format { .. }) => Ok(Vec::new()),
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// The files beside `head` that are truly the shards `listed`.
pub(super) fn shards_among(head: &Location, listed: &[ShardEntry]) -> Result<Vec<Location>> {
    let find = |index: usize| Ok(open_shard(head, &listed[index]).ok().map(|(container, _)| container.location));
    Ok(parallel::requests("cleaning", head.is_far(), listed.len(), find)?.into_iter().flatten().collect())
}
