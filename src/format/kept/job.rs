//! Finding the entries of some files, and making those that are missing.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;

use super::entry::{self, Entry, unless_faulty};
use super::key::{Key, Origin};
use super::lock::Lock;
use super::manifest::{Converted, Manifest};
use super::places;
use super::stream::{Maker, Stream};
use crate::error::{Error, Result};
use crate::format::ahead::Ahead;
use crate::format::csv::Types;
use crate::format::notes::{self, Note};
use crate::format::table::TableOptions;
use crate::format::{Array, OpenOptions, Opened};
use crate::source::Source;
use crate::store::File;
use crate::{parallel, watch};

/// Files that are converted together: one, or else all the CSV files of a call.
#[derive(Debug)]
pub(super) struct Job {
    origins: Vec<Origin>,
    keys: Vec<Key>,
    cache: PathBuf,
    options: OpenOptions,
}

impl Job {
    pub fn new(origins: Vec<Origin>, cache: &Path, options: &OpenOptions) -> Arc<Self> {
        let keys = Key::of_each(&origins, options);
        let cache = path::absolute(cache).unwrap_or_else(|_| cache.into());
        Arc::new(Self { origins, keys, cache, options: options.clone().pack_hint(false) })
    }

    fn path(&self, index: usize) -> PathBuf {
        places::folder_of(&self.cache, &self.keys[index]).join(self.keys[index].file_name())
    }

    /// The contents of a file's entry, if there is a sound one.
    pub fn find(self: &Arc<Self>, index: usize) -> Result<Option<Converted>> {
        watch::check()?;
        let Some((entry, manifest)) = unless_faulty(Entry::open(&self.path(index)))? else { return Ok(None) };
        if manifest.key != self.keys[index] {
            return Ok(None);
        }
        let stream = Stream::source(entry, self.clone(), index);
        unless_faulty(manifest.restore(&stream, &self.origins[index]))
    }

    /// Fills the gaps in `found`, from the entries that another process makes meanwhile or else by converting.
    pub fn complete(self: &Arc<Self>, found: &mut [Option<Converted>]) -> Result<()> {
        if found.iter().all(Option::is_some) {
            return Ok(());
        }
        let lock = self.lock().map(Some).or_else(|error| self.go_without(0, error).map(|()| None))?;
        for (index, slot) in found.iter_mut().enumerate().filter(|(_, slot)| slot.is_none()) {
            *slot = self.find(index)?;
        }
        let missing = Vec::from_iter((0..found.len()).filter(|&index| found[index].is_none()));
        if missing.is_empty() {
            return Ok(());
        }
        let Some(lock) = lock else {
            return self.convert(&missing, |index, _, converted| {
                found[index] = Some(converted);
                Ok(())
            });
        };
        self.origins.iter().try_for_each(Origin::settle)?;
        lock.sharing_progress(|| {
            self.convert(&missing, |index, file, converted| {
                self.keep(index, file, &converted).or_else(|error| self.go_without(index, error))?;
                // The entry's pages are shared with other processes, and the temporary files can go.
                found[index] = Some(self.find(index)?.unwrap_or(converted));
                Ok(())
            })
        })
    }

    fn keep(&self, index: usize, file: &Arc<File>, converted: &Converted) -> Result<()> {
        let (manifest, stream) = Manifest::describe(self.keys[index].clone(), converted, file)?;

        let path = self.path(index);
        places::prune(&path);
        entry::write(&path, &manifest, &*stream, || file.check())
    }

    /// A cache that cannot be written costs time, but stops no run.
    fn go_without(&self, index: usize, error: Error) -> Result<()> {
        if matches!(error, Error::Stopped | Error::Changed { .. }) {
            return Err(error);
        }
        if self.options.is_first_hint() {
            let (path, cache) = (self.origins[index].path(), &self.cache);
            log::warn!(
                "{path:?} is converted each time it is opened, because it cannot be kept in {cache:?}: {error}; \
                 correct that, or choose another folder with --cache-dir, cache_dir or BUNCHLINE_CACHE_DIR"
            );
        }
        Ok(())
    }

    /// Converts the `wanted` files, as a call without a cache would, and hands each to `take`.
    fn convert(
        &self,
        wanted: &[usize],
        mut take: impl FnMut(usize, &Arc<File>, Converted) -> Result<()>,
    ) -> Result<()> {
        let count = self.origins.len();
        let mut said = vec![[Vec::new(), Vec::new()]; count];
        let mut run = || {
            let mut all = Vec::new();
            let reopen = |index: usize| self.origins[index].open();
            let is_far = self.origins.iter().any(|origin| origin.location.is_far());
            let files = watch::quietly(|| parallel::requests("", is_far, count, reopen))?;
            let mut ahead = Ahead::new(files.iter().cloned());
            for (index, (origin, file)) in self.origins.iter().zip(files).enumerate() {
                ahead.advance();
                let options = self.options.picking(origin.picked.as_deref());
                let open = || (origin.format.open)(&origin.location.holding(Arc::clone(&file)), &options);
                let opened = watch::part("converting", index, 2 * count, || notes::record(&mut said[index][0], open))?;
                all.push(Some((file, opened)));
            }
            let (surveys, mut shared) = (all.iter().flatten().filter_map(|(_, opened)| opened.survey()), Vec::new());
            let types = notes::record(&mut shared, || Types::of(surveys, &self.options))?;
            for (done, &index) in wanted.iter().enumerate() {
                let (file, opened) = all[index].take().expect("each is wanted once");
                watch::part("converting", wanted.len() + done, 2 * wanted.len(), || {
                    let arrays = match opened {
                        Opened::Arrays(arrays) => arrays,
                        Opened::Surveyed(survey) => {
                            said[index][1].clone_from(&shared);
                            let convert =
                                || notes::record(&mut said[index][1], || types.convert(&survey, &self.options));
                            watch::part("converting", 0, 2, convert)?
                        }
                    };
                    let converted = Converted { arrays, notes: said[index].clone() };
                    watch::part("converting", 1, 2, || take(index, &file, converted))
                })?;
            }
            Ok(())
        };
        // A warning may explain the error.
        run().inspect_err(|_| self.replay(&Vec::from_iter(&said)))
    }

    /// Gives the notes of all the files, and returns their arrays.
    pub fn deliver(&self, found: impl IntoIterator<Item = Option<Converted>>) -> Vec<Vec<Array>> {
        let all = Vec::from_iter(found.into_iter().map(|it| it.expect("the gaps were filled")));
        self.replay(&Vec::from_iter(all.iter().map(|it| &it.notes)));
        all.into_iter().map(|it| it.arrays).collect()
    }

    fn replay(&self, said: &[&[Vec<Note>; 2]]) {
        for pass in 0..2 {
            for (origin, notes) in self.origins.iter().zip(said) {
                replay(&notes[pass], origin.path(), &self.options.table);
            }
        }
    }
}

impl Maker for Job {
    fn origin(&self, index: usize) -> &Path {
        self.origins[index].path()
    }

    fn lock(&self) -> Result<Lock> {
        Lock::wait(&places::folder_of(&self.cache, &self.keys[0]))
    }

    fn fresh_stream(&self, index: usize) -> Result<(Arc<dyn Source>, u64)> {
        let mut fresh = None;
        self.convert(&[index], |_, file, converted| {
            let (manifest, stream) = Manifest::describe(self.keys[index].clone(), &converted, file)?;
            fresh = Some((stream, manifest.stream_bytes));
            Ok(())
        })?;
        Ok(fresh.expect("it was converted"))
    }
}

/// Gives recorded notes their effect.
pub(in crate::format) fn replay(notes: &[Note], path: &Path, table: &TableOptions) {
    for note in notes {
        match note {
            // These were escaped when they were made, but have since been in a file.
            Note::Warning(text) => notes::warn(path, text.replace(char::is_control, " ")),
            Note::LeftOut(columns) => {
                let plain = |(name, holds): &(String, String)| (name.clone(), holds.replace(char::is_control, " "));
                table.leave_out(path, &Vec::from_iter(columns.iter().map(plain)));
            }
            Note::Nans(columns) => table.warn_of_nans(path, columns),
            Note::Skipped(name) => _ = table.skips(name),
            Note::Table(_) | Note::FilledTimes(..) | Note::Lists(..) => _ = notes::hold(|| note.clone()),
        }
    }
}
