//! From the text of sources to the named arrays of all their files.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::mem::take;
use std::path::Path;
use std::sync::Arc;

use super::array::Array;
use super::images;
use super::locate::{Located, locate, locate_raw};
use super::options::OpenOptions;
use super::raw::Raw;
use super::reading::{Reading, read};
use super::shards::{self, Partitioned, Shard};
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, Result, listing, quoted};

/// A part of the data that has yet to be read.
#[derive(Clone, Copy)]
pub(crate) enum Given<'a> {
    /// What [`Dataset::open`](crate::Dataset::open) takes.
    Source(&'a OsStr),
    #[cfg(feature = "arrow")]
    Batches(&'a super::RecordBatches),
    #[cfg(feature = "_grids")]
    AnnData(&'a super::AnnData),
}

/// A file, a folder or a table in memory, and its arrays with the names of their columns.
pub(crate) struct Found {
    /// The path that was used. A table in memory has none.
    pub path: Option<Arc<Path>>,
    pub arrays: Vec<(String, Array)>,
}

/// For each part, what each of its files holds.
pub(crate) fn open_all(parts: &[Given], options: &OpenOptions) -> Result<Vec<Vec<Found>>> {
    let sources = Vec::from_iter(parts.iter().filter_map(|part| part.source()));
    let wants_images = options.image_shape(images::IMAGES).is_some();
    let root = options.root();
    let opened = locate(&root, &sources, wants_images).and_then(|located| open_located(located, options));
    let mut files = root.settle(opened)?.into_iter();
    let mut all = Vec::new();
    for part in parts {
        #[cfg(any(feature = "arrow", feature = "_grids"))]
        let name = if parts.len() == 1 { "memory".into() } else { format!("memory[{}]", all.len()) };
        all.push(match part {
            Given::Source(_) => files.next().expect("each source was opened"),
            #[cfg(feature = "arrow")]
            Given::Batches(batches) => vec![in_memory(&name, options, |name| batches.open(name, options))?],
            #[cfg(feature = "_grids")]
            Given::AnnData(data) => vec![in_memory(&name, options, |name| data.open(name, options))?],
        });
    }
    let all = aligned(all, options)?;
    options.refuse_skipping_apart(all.iter().flatten().map(|file| &file.arrays[..]))?;
    Ok(all)
}

impl<'a> Given<'a> {
    fn source(self) -> Option<&'a OsStr> {
        match self {
            Self::Source(source) => Some(source),
            #[cfg(feature = "arrow")]
            Self::Batches(_) => None,
            #[cfg(feature = "_grids")]
            Self::AnnData(_) => None,
        }
    }
}

/// `name` is what messages call it.
#[cfg(any(feature = "arrow", feature = "_grids"))]
fn in_memory(
    name: &str,
    options: &OpenOptions,
    open: impl FnOnce(&Path) -> Result<Vec<(String, Array)>>,
) -> Result<Shard> {
    let (name, mut notes) = (Path::new(name), Vec::new());
    let arrays = super::notes::record(&mut notes, || open(name));
    let shard = super::reading::noted(name, notes, options);
    Ok(Shard { arrays: arrays?, in_memory: true, ..shard })
}

/// What [`Dataset::open_raw`](crate::Dataset::open_raw) takes.
pub(crate) fn open_raw(
    name: String,
    path: &Path,
    dtype: DType,
    row_shape: Vec<u64>,
    offset: u64,
    options: &OpenOptions,
) -> Result<Vec<Found>> {
    let raw = Raw::new(dtype, row_shape, offset)?;
    let root = options.root().enter(path)?;
    let shards = root.settle(locate_raw(name, &root, raw).and_then(|located| open_located(vec![located], options)))?;
    Ok(aligned(shards, options)?.remove(0))
}

/// The shards of each source.
fn open_located(mut sources: Vec<Located>, options: &OpenOptions) -> Result<Vec<Vec<Shard>>> {
    let files = || sources.iter().flat_map(|source| source.files.iter().map(move |file| (source, file)));
    let mut reading = Vec::from_iter(files().map(|(source, file)| Reading::new(source, file)));
    let outcome = read(&mut reading, options);
    // The warnings are given even so, since one may explain the error.
    let mut shards = Vec::from_iter(reading.into_iter().map(|file| file.into_shard(options)));
    outcome?;
    arrange(&mut sources, &mut shards, options)?;
    let mut shards = shards.into_iter();
    Ok(sources.iter().map(|source| shards.by_ref().take(source.files.len()).collect()).collect())
}

/// Makes the shards of all parts agree.
fn aligned(parts: Vec<Vec<Shard>>, options: &OpenOptions) -> Result<Vec<Vec<Found>>> {
    let counts = Vec::from_iter(parts.iter().map(Vec::len));
    let mut shards = Vec::from_iter(parts.into_iter().flatten());
    shards::align(&mut shards, &options.table)?;
    shards.iter().for_each(|shard| options.table.leave_out(&shard.path, &shard.left_out));
    let found = |Shard { path, in_memory, arrays, .. }| Found { path: (!in_memory).then_some(path), arrays };
    let mut found = shards.into_iter().map(found);
    Ok(counts.into_iter().map(|count| found.by_ref().take(count).collect()).collect())
}

/// `shards` are the files of `sources`, in order.
fn arrange(sources: &mut [Located], shards: &mut [Shard], options: &OpenOptions) -> Result<()> {
    let (mut rest, mut parts) = (&mut *shards, Vec::new());
    for Located { root, is_glob, files, .. } in sources {
        let keys = files.iter_mut().map(|file| take(&mut file.keys)).collect();
        let shards = rest.split_off_mut(..files.len()).expect("each file is a shard");
        parts.push(Partitioned { root, is_glob: *is_glob, keys, shards });
    }
    shards::add_keys(&mut parts, &options.table)?;
    for Partitioned { root, shards, .. } in parts {
        if let Some(name) = shards.first().and_then(|shard| shard.picked.clone()) {
            pick(shards, &name)?;
        }
        shards::warn_of_joined_splits(root, shards);
    }
    Ok(())
}

/// Keeps the array that `NAME=PATH` means in each of its files: the one of that name, or else the only one, renamed.
fn pick(shards: &mut [Shard], name: &str) -> Result<()> {
    // Where a table has the column, another column of its next shard is no stand-in.
    let is_column = shards.iter().any(|shard| shard.rows.is_some() && shard.names().any(|it| it == name));
    for Shard { path, arrays, rows, left_out, lists, .. } in shards {
        if rows.is_some() && is_column {
            arrays.retain(|(it, _)| it == name);
            left_out.retain(|(it, _)| it == name);
        } else if let Some(index) = arrays.iter().position(|(it, _)| arrays.len() == 1 || it == name) {
            *lists = HashMap::from_iter(lists.remove(&arrays[index].0).map(|filled| (name.to_owned(), filled)));
            *arrays = vec![(name.to_owned(), arrays.swap_remove(index).1)];
        } else if *rows == Some(0) && arrays.is_empty() {
            left_out.clear();
        } else {
            let names = listing(arrays.iter().map(|(it, _)| quoted(it)));
            let reason = ColumnKind::Missing.because(format!(
                "NAME=PATH needs a file with one array or with one of that name; {path:?} has {names}"
            ));
            return Err(Error::column(name, reason));
        }
    }
    Ok(())
}
