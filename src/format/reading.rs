//! Opening the files of one call, each on its way to being a shard.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::ahead::Ahead;
use super::array::Array;
use super::csv::Types;
use super::kept::Origin;
use super::kind::Opened;
use super::locate::{DataFile, Located};
use super::notes::{self, Note};
use super::options::OpenOptions;
use super::shards::Shard;
use super::{folders, kept, tell};
use crate::error::{Error, Result};
use crate::fork::lock;
use crate::store::{File, Location};
use crate::{parallel, watch};

/// A shard that has yet to get its arrays. Its warnings are given now, but whether a column is left out depends on the
/// other shards.
pub(super) fn noted(path: &Path, notes: Vec<Note>, options: &OpenOptions) -> Shard {
    let (mut rows, mut left_out, mut filled_times, mut lists) = (None, Vec::new(), HashMap::new(), HashMap::new());
    for note in notes {
        match note {
            Note::Table(count) => rows = Some(count),
            Note::FilledTimes(name, fill) => _ = filled_times.insert(name, fill),
            Note::Lists(name, filled) => _ = lists.insert(name, filled),
            Note::LeftOut(columns) => {
                // These may have been in a cache's file.
                left_out.extend(columns.into_iter().map(|(name, it)| (name, it.replace(char::is_control, " "))));
            }
            note => kept::replay(&[note], path, &options.table),
        }
    }
    Shard { path: path.into(), in_memory: false, arrays: Vec::new(), rows, left_out, filled_times, lists, picked: None }
}

/// A file on its way to being a shard.
pub(super) struct Reading<'a> {
    source: &'a Located,
    file: &'a DataFile,
    /// None for text that goes through the cache, until all of that has been seen.
    opened: Option<Opened>,
    notes: Vec<Note>,
}

impl<'a> Reading<'a> {
    pub fn new(source: &'a Located, file: &'a DataFile) -> Self {
        Self { source, file, opened: None, notes: Vec::new() }
    }

    fn open(
        &self,
        location: &Location,
        cache: Option<&Path>,
        options: &OpenOptions,
        texts: &mut Vec<Origin>,
    ) -> Result<Option<Opened>> {
        let options = &options.picking(self.source.name.as_deref());
        match (&self.source.raw, cache) {
            (Some(raw), _) => Ok(Some(raw.open(location)?.into())),
            (None, None) => tell::open(location, options).map(Some),
            (None, Some(cache)) => kept::open(location, cache, options, texts),
        }
    }

    pub fn into_shard(self, options: &OpenOptions) -> Shard {
        let shard = noted(self.file.location.path(), self.notes, options);
        let arrays = if let Some(Opened::Arrays(arrays)) = self.opened { arrays } else { Vec::new() };
        let rows = shard.rows.filter(|_| arrays.iter().all(|array| array.name.is_some()));
        let named = |mut array: Array| (array.name.take().unwrap_or_else(|| self.file.stem.clone()), array);
        let arrays = arrays.into_iter().map(named).collect();
        Shard { arrays, rows, picked: self.source.name.clone(), ..shard }
    }
}

/// Opens every file, and then converts what had to wait for the others.
pub(super) fn read(files: &mut [Reading], options: &OpenOptions) -> Result<()> {
    let (cache, mut texts) = (options.cache(), Vec::new());
    let attempts = attempt_all(files, cache.as_deref(), options)?;
    let mut ahead = Ahead::new(attempts.iter().filter_map(|attempt| match attempt {
        Attempt::Converts(file) => Some(file.clone()),
        Attempt::Ended(..) | Attempt::Left => None,
    }));
    let mut attempts = attempts.into_iter();
    in_parts("opening", &mut *files, |reading| {
        let location = match attempts.next().unwrap_or(Attempt::Left) {
            Attempt::Ended(outcome, notes, text) => {
                reading.notes = notes;
                texts.extend(text);
                return outcome.map(|opened| reading.opened = opened);
            }
            Attempt::Converts(file) => {
                ahead.advance();
                reading.file.location.holding(file)
            }
            Attempt::Left => reading.file.location.clone(),
        };
        let (mut notes, cache) = (Vec::new(), cache.as_deref());
        let mut open = || reading.open(&location, cache, options, &mut texts);
        let outcome = if warns_itself(&location) { open() } else { notes::record(&mut notes, open) };
        reading.notes = notes;
        outcome.map(|opened| reading.opened = opened)
    })?;
    if let Some(cache) = &cache {
        let waiting = files.iter_mut().filter(|file| file.opened.is_none());
        for (file, (arrays, notes)) in waiting.zip(kept::open_texts(texts, cache, options)?) {
            (file.opened, file.notes) = (Some(Opened::Arrays(arrays)), notes);
        }
    }
    let types = Types::of(files.iter().filter_map(|file| file.opened.as_ref()?.survey()), options)?;
    in_parts("converting", files, |Reading { opened, notes, .. }| {
        if let Some(Opened::Surveyed(survey)) = opened {
            *opened = Some(Opened::Arrays(notes::record(notes, || types.convert(survey, options))?));
        }
        Ok(())
    })
}

/// A folder's warnings name the files in it, which a note would forget. Zarr's name the folder, as a file's do.
fn warns_itself(location: &Location) -> bool {
    location.is_folder() && !folders::is_zarr(location)
}

/// What came of opening a far file before its turn. Nothing of it shows until then.
enum Attempt {
    Ended(Result<Option<Opened>>, Vec<Note>, Vec<Origin>),
    /// It takes cores, memory and room on disk, so it waits for its turn.
    Converts(Arc<File>),
    Left,
}

/// Reads the headers of far files together, up to the first that fails. It gives none for a single or local file.
fn attempt_all(files: &[Reading], cache: Option<&Path>, options: &OpenOptions) -> Result<Vec<Attempt>> {
    if files.len() < 2 || !files.iter().any(|it| it.file.location.is_far()) {
        return Ok(Vec::new());
    }
    let all = Vec::from_iter(files.iter().map(|_| Mutex::new(Attempt::Left)));
    let task = |index: usize| {
        let attempt = attempt(&files[index], cache, options);
        let has_failed = matches!(attempt, Attempt::Ended(Err(_), ..));
        *lock(&all[index]) = attempt;
        if has_failed { Err(Error::Stopped) } else { Ok(()) }
    };
    // A fault is reported in its turn.
    _ = parallel::requests("opening", true, all.len(), task);
    watch::check()?;
    Ok(all.into_iter().map(|attempt| std::mem::replace(&mut *lock(&attempt), Attempt::Left)).collect())
}

fn attempt(reading: &Reading, cache: Option<&Path>, options: &OpenOptions) -> Attempt {
    let location = &reading.file.location;
    if !location.is_far() {
        return Attempt::Left;
    }
    let (trial, mut notes, mut texts) = (options.refusing_to_convert(), Vec::new(), Vec::new());
    let file = if location.is_folder() { Ok(None) } else { location.open().map(Some) };
    let file = match file {
        Ok(file) => file,
        Err(error) => return Attempt::Ended(Err(error), notes, texts),
    };
    let location = &file.clone().map_or_else(|| location.clone(), |file| location.holding(file));
    let outcome = notes::record(&mut notes, || reading.open(location, cache, &trial, &mut texts));
    if trial.has_refused() {
        file.map_or(Attempt::Left, Attempt::Converts)
    } else if !notes.is_empty() && warns_itself(location) {
        Attempt::Left
    } else {
        Attempt::Ended(outcome, notes, texts)
    }
}

/// Does `work` on each of `items`, which count as equal parts of `task`.
fn in_parts<T>(task: &'static str, items: &mut [T], mut work: impl FnMut(&mut T) -> Result<()>) -> Result<()> {
    let count = items.len();
    items.iter_mut().enumerate().try_for_each(|(index, item)| watch::part(task, index, count, || work(item)))
}
