//! A packed set: a head that lists its shards, which lie beside it.

use std::path::{Path, PathBuf};

use super::contents::{columns, describe, fault};
use super::description::{Description, ShardEntry};
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::burnpack::container::Container;
use crate::format::burnpack::limits::MAGIC;
use crate::format::{Array, array_bytes};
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
    let (mut rows, mut parts) = (0u64, Vec::<Vec<Array>>::new());
    for entry in &description.shards {
        crate::watch::tick("opening", rows, description.rows)?;
        let (container, shard) = open_shard(&head.location, entry)?;
        let agrees = shard.columns == description.columns && shard.tile_rows == description.tile_rows;
        if !agrees || shard.first_row != Some(rows) || shard.rows > description.rows - rows {
            return Err(fault(
                &head.file,
                FormatKind::Damaged.because(format!("its shard {} does not hold the rows due", quoted(&entry.file))),
            ));
        }
        rows += shard.rows;
        parts.push(columns(&container, &shard)?);
    }
    if rows != description.rows {
        return Err(fault(
            &head.file,
            FormatKind::Damaged.because(format!("it has {} rows, but its shards hold {rows}", description.rows)),
        ));
    }
    let join = |(column, first): (usize, &Array)| {
        let (dtype, shape) = (first.dtype, [&[rows], &first.shape[1..]].concat());
        array_bytes(dtype, &shape).map_err(|reason| fault(&head.file, reason))?;
        let view = View::join(&Vec::from_iter(parts.iter().map(|part| &part[column].view)));
        Ok(Array { name: first.name.clone(), dtype, shape, view })
    };
    parts[0].iter().enumerate().map(join).collect()
}

/// A link to the head may have links to the shards beside it, or none.
pub(super) fn locate(head: &Location, entry: &ShardEntry) -> Option<Location> {
    let beside = |head: &Location| Some(head.at(head.path().with_file_name(&entry.file))).filter(Location::exists);
    beside(head).or_else(|| beside(&head.resolved()?))
}

fn open_shard(head: &Location, entry: &ShardEntry) -> Result<(Container, Description)> {
    let name = quoted(&entry.file);
    if entry.file.contains('/') || !is_shard(Path::new(&entry.file)) {
        return Err(Error::format(
            head,
            FormatKind::Damaged.because(format!("it lists {name}, which is not the name of a shard")),
        ));
    }
    let Some(path) = locate(head, entry) else {
        return Err(Error::format(
            head,
            FormatKind::Missing.because(format!("its shard {name} is missing; keep a set's files in one folder")),
        ));
    };
    let container = read(&path)?;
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
pub(super) fn listed_in(head: &Path) -> Result<Vec<ShardEntry>> {
    match read(&Location::local(head)).and_then(|container| describe(&container)) {
        Ok(description) => Ok(description.map_or_else(Vec::new, |description| description.shards)),
        Err(Error::Format { .. }) => Ok(Vec::new()),
        Err(Error::Io { cause, .. }) if cause.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}

/// The files beside `head` that are truly the shards `listed`.
pub(super) fn shards_among(head: &Path, listed: &[ShardEntry]) -> Vec<PathBuf> {
    let shards = listed.iter().filter_map(|entry| open_shard(&Location::local(head), entry).ok());
    shards.map(|(container, _)| container.file.path().to_owned()).collect()
}
