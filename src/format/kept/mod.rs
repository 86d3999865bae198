//! Conversions that are kept in a cache folder, for other processes and later runs.
//!
//! An *entry* is one burnpack file with all that opening one file gave: its arrays and its notes. It knows no format,
//! so whatever writes a [`Spill`](super::Spill) is kept.

mod entry;
mod folder;
mod job;
mod key;
mod lock;
mod manifest;
mod places;
mod stream;

use std::path::{self, Path};
use std::sync::Arc;

use super::notes::Note;
use super::{Array, OpenOptions, Opened, csv, notes, tell};
use crate::error::{Error, Result};
use crate::store::Location;
pub use folder::{CacheDir, CacheEntry, EntryState};
use job::Job;
pub(super) use job::replay;
pub(super) use key::Origin;

/// As [`tell::open`], but what needs converting comes from `cache`, or goes there. A CSV file gives `None`, and is added
/// to `texts` for [`open_texts`].
pub(super) fn open(
    location: &Location,
    cache: &Path,
    options: &OpenOptions,
    texts: &mut Vec<Origin>,
) -> Result<Option<Opened>> {
    if tell::of_folder(location).is_some() {
        return tell::open(location, options).map(Some);
    }
    let file = match tell::of_images(location, options) {
        Some(_) => refuse_cache_inside(location, cache).and_then(|()| key::open_source(location)),
        None => location.open(),
    }?;
    // Nothing can be kept of a URL with no ETag and no date, but its neighbours may need the folder.
    if location.is_url() && file.version().is_none() {
        return tell::open(&location.holding(file), options).map(Some);
    }
    let origin = Origin::new(location, &file, options)?;
    if origin.holds(&csv::FORMAT) {
        texts.push(origin);
        return Ok(None);
    }
    let (format, job) = (origin.format, Job::new(vec![origin], cache, &options.allowing_conversion()));
    let mut found = [job.find(0)?];
    if found[0].is_none() {
        // Most files need no conversion, and those take no lock and leave no trace in the folder.
        let (trial, mut said) = (options.refusing_to_convert(), Vec::new());
        let opened = notes::record(&mut said, || (format.open)(&location.holding(Arc::clone(&file)), &trial));
        if !trial.has_refused() {
            job::replay(&said, file.path(), &options.table);
            return opened.map(Some);
        }
        options.ask_to_convert()?;
        job.complete(&mut found)?;
    }
    Ok(Some(Opened::Arrays(job.deliver(found).remove(0))))
}

/// A cache in a folder of images would change that folder, and be taken for one of its classes.
fn refuse_cache_inside(folder: &Location, cache: &Path) -> Result<()> {
    // The cache may have yet to be made.
    let nearest = path::absolute(cache).ok().and_then(|it| it.ancestors().find_map(|it| it.canonicalize().ok()));
    if nearest.zip(folder.resolved()).is_some_and(|(cache, folder)| cache.starts_with(folder.path())) {
        let folder = folder.path();
        let text =
            format!("the cache folder {cache:?} lies within the folder of images {folder:?}; name one outside it");
        return Err(Error::usage(text));
    }
    Ok(())
}

/// The arrays of all the CSV files of one call, which decide their columns' types together. Each file's notes come
/// with them, and are left for the caller to [`replay`].
pub(super) fn open_texts(
    origins: Vec<Origin>,
    cache: &Path,
    options: &OpenOptions,
) -> Result<Vec<(Vec<Array>, Vec<Note>)>> {
    let (count, job) = (origins.len(), Job::new(origins, cache, options));
    let mut found = (0..count).map(|index| job.find(index)).collect::<Result<Vec<_>>>()?;
    job.complete(&mut found)?;
    Ok(found.into_iter().flatten().map(|it| (it.arrays, it.notes.concat())).collect())
}
