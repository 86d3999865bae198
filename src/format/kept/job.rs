//! Finding the entries of some files, and making those that are missing.

use std::path::PathBuf;
use std::sync::Arc;

use super::entry::{self, Entry};
use super::folder::{self, CacheDir};
use super::key::{Key, Origin};
use super::lock::Lock;
use super::manifest::{Converted, Manifest};
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::format::csv::Types;
use crate::format::{Array, OpenOptions, Opened, notes};
use crate::source::Source;
use crate::store::File;
use crate::watch;

/// Files that are converted together: one, or else all the CSV files of a call.
#[derive(Debug)]
pub(super) struct Job {
    origins: Vec<Origin>,
    keys: Vec<Key>,
    cache: CacheDir,
    options: OpenOptions,
}

/// `Ok(None)` for a fault of the cache, which the caller can do without.
pub(super) fn unless_faulty<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(error @ (Error::Stopped | Error::OutOfMemory { .. })) => Err(error),
        other => Ok(other.ok()),
    }
}

impl Job {
    pub fn new(origins: Vec<Origin>, cache: &CacheDir, options: &OpenOptions) -> Arc<Self> {
        let keys = Key::of_each(&origins, options);
        Arc::new(Self { origins, keys, cache: cache.clone(), options: options.clone().pack_hint(false) })
    }

    pub fn origin(&self, index: usize) -> &Origin {
        &self.origins[index]
    }

    fn path(&self, index: usize) -> PathBuf {
        self.cache.folder_of(&self.keys[index]).join(self.keys[index].file_name())
    }

    /// The contents of a file's entry, if there is a sound one.
    pub fn find(self: &Arc<Self>, index: usize) -> Result<Option<Converted>> {
        watch::check()?;
        let Some((entry, manifest)) = unless_faulty(Entry::open(&self.path(index)))? else { return Ok(None) };
        if manifest.key != self.keys[index] {
            return Ok(None);
        }
        let stream = Stream::source(entry, Arc::clone(self), index);
        unless_faulty(manifest.restore(&stream, &self.origins[index]))
    }

    /// Waits until nobody else converts these files.
    pub fn lock(&self) -> Result<Lock> {
        Lock::wait(&self.cache.folder_of(&self.keys[0]))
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
        folder::prune(&path);
        entry::write(&path, &manifest, &*stream, || file.check())
    }

    /// A cache that cannot be written costs time, but stops no run.
    fn go_without(&self, index: usize, error: Error) -> Result<()> {
        if matches!(error, Error::Stopped | Error::Changed { .. }) {
            return Err(error);
        }
        if self.options.is_first_hint() {
            let (path, cache) = (self.origins[index].path(), self.cache.path());
            log::warn!(
                "{path:?} is converted each time it is opened, because it cannot be kept in {cache:?}: {error}; \
                 correct that, or choose another folder with --cache-dir, cache_dir or BUNCHLINE_CACHE_DIR"
            );
        }
        Ok(())
    }

    /// The bytes that a file's entry should hold, converted anew, and how many they are.
    pub fn fresh_stream(&self, index: usize) -> Result<(Arc<dyn Source>, u64)> {
        let mut fresh = None;
        self.convert(&[index], |_, file, converted| {
            let (manifest, stream) = Manifest::describe(self.keys[index].clone(), &converted, file)?;
            fresh = Some((stream, manifest.stream_bytes));
            Ok(())
        })?;
        Ok(fresh.expect("it was converted"))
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
            for (index, origin) in self.origins.iter().enumerate() {
                let (file, options) = (origin.open()?, self.options.picking(origin.picked.as_deref()));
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

    fn replay(&self, said: &[&[Vec<notes::Note>; 2]]) {
        for pass in 0..2 {
            for (origin, notes) in self.origins.iter().zip(said) {
                notes::replay(&notes[pass], origin.path(), &self.options.table);
            }
        }
    }
}
