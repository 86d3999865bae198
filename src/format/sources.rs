//! From the text of sources to the named arrays of all their files.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use super::array::Array;
use super::csv::Types;
use super::kind::Opened;
use super::locate::{self, DataFile, Located};
use super::options::OpenOptions;
use super::raw::Raw;
use super::{kept, tell};
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, Result, listing, quoted};
use crate::store::Location;
use crate::watch;

/// A file or a folder, by the path that was used, and its arrays with the names of their columns.
pub(crate) struct Found {
    pub path: Arc<Path>,
    pub arrays: Vec<(String, Array)>,
}

/// What [`Dataset::open`](crate::Dataset::open) takes: for each source, what each of its files holds.
pub(crate) fn open_all(sources: &[&OsStr], options: &OpenOptions) -> Result<Vec<Vec<Found>>> {
    let (cache, mut texts) = (options.cache(), Vec::new());
    let mut open_file = |location: &Location, options: &OpenOptions| match &cache {
        None => tell::open(location, options).map(Some),
        Some(cache) => kept::open(location, cache, options, &mut texts),
    };
    let open = |source: &&OsStr| open_files(locate::locate(&options.root(), source)?, options, &mut open_file);
    let mut sources = in_parts("opening", sources, open)?;
    if let Some(cache) = &cache {
        let waiting = sources.iter_mut().flatten().filter(|file| file.opened.is_none());
        for (file, arrays) in waiting.zip(kept::open_texts(texts, cache, options)?) {
            file.opened = Some(Opened::Arrays(arrays));
        }
    }
    finish(sources, options)
}

/// What [`Dataset::open_raw`](crate::Dataset::open_raw) takes.
pub(crate) fn open_raw(
    name: String,
    path: &Path,
    dtype: DType,
    row_shape: Vec<u64>,
    offset: u64,
) -> Result<Vec<Found>> {
    let (raw, options) = (Raw::new(dtype, row_shape, offset)?, OpenOptions::default());
    let files = open_files(locate::locate_raw(name, &options.root().at(path), raw)?, &options, |it, options| {
        tell::open(it, options).map(Some)
    })?;
    Ok(finish(vec![files], &options)?.remove(0))
}

struct OpenFile {
    file: DataFile,
    /// The `NAME` of its source.
    name: Option<String>,
    /// None for text that goes through the cache, until all of that has been seen.
    opened: Option<Opened>,
}

/// The results of `work` on each of `items`, which count as equal parts of `task`.
fn in_parts<I: IntoIterator<IntoIter: ExactSizeIterator>, T>(
    task: &'static str,
    items: I,
    mut work: impl FnMut(I::Item) -> Result<T>,
) -> Result<Vec<T>> {
    let items = items.into_iter();
    let count = items.len();
    items.enumerate().map(|(index, item)| watch::part(task, index, count, || work(item))).collect()
}

fn open_files(
    Located { name, raw, files }: Located,
    options: &OpenOptions,
    mut open: impl FnMut(&Location, &OpenOptions) -> Result<Option<Opened>>,
) -> Result<Vec<OpenFile>> {
    let options = options.picking(name.as_deref());
    in_parts("opening", files, |file| {
        let opened = match &raw {
            Some(raw) => Some(raw.open(&file.location)?.into()),
            None => open(&file.location, &options)?,
        };
        Ok(OpenFile { file, name: name.clone(), opened })
    })
}

/// Converts what had to wait for the other files, and names every array.
fn finish(sources: Vec<Vec<OpenFile>>, options: &OpenOptions) -> Result<Vec<Vec<Found>>> {
    let surveys = sources.iter().flatten().filter_map(|file| file.opened.as_ref()?.survey());
    let types = Types::of(surveys, options)?;
    let finish = |OpenFile { file, name, opened }| {
        let mut arrays = match Option::expect(opened, "the cache has given its files") {
            Opened::Arrays(arrays) => arrays,
            Opened::Surveyed(survey) => types.convert(&survey, options)?,
        };
        if let Some(name) = &name {
            arrays = vec![pick(arrays, name, file.location.path())?];
        }
        let named = |mut array: Array| (array.name.take().unwrap_or_else(|| file.stem.clone()), array);
        Ok(Found { path: file.location.path().into(), arrays: arrays.into_iter().map(named).collect() })
    };
    in_parts("converting", sources, |files| in_parts("converting", files, finish))
}

/// The array that `NAME=PATH` means: the only one, renamed, or else the one of that name.
fn pick(mut arrays: Vec<Array>, name: &str, path: &Path) -> Result<Array> {
    match arrays.iter().position(|array| arrays.len() == 1 || array.name.as_deref() == Some(name)) {
        Some(index) => Ok(Array { name: Some(name.to_owned()), ..arrays.swap_remove(index) }),
        None => {
            let names = listing(arrays.iter().map(|array| quoted(array.name.as_deref().unwrap_or_default())));
            let reason = ColumnKind::Missing.because(format!(
                "NAME=PATH needs a file with one array or with one of that name; {path:?} has {names}"
            ));
            Err(Error::column(name, reason))
        }
    }
}
