//! The settings with which files are opened.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::table::TableOptions;
use crate::error::{Error, Result};
use crate::store::{Location, RemoteSettings, StorageOptions, Store};

/// All that is written to a cache folder lies in this subfolder, in a folder for each source.
pub(super) const CACHE_SUBFOLDER: &str = "bunchline-converted";

/// How to open sources. Start from [`Dataset::options`](crate::Dataset::options).
///
/// ```no_run
/// # fn main() -> bunchline::Result<()> {
/// let data = bunchline::Dataset::options().temp_dir("/scratch").open("train.npz")?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct OpenOptions {
    temp_dir: Option<PathBuf>,
    cache_dir: Option<PathBuf>,
    storage_options: StorageOptions,
    disk_cache: Option<u64>,
    /// In a trial of whether a file opens without conversion: whether one has been asked for.
    refused: Option<Arc<AtomicBool>>,
    quiet: bool,
    /// Where paths lead, if not to the file system and to servers.
    store: Option<Arc<dyn Store>>,
    /// The `NAME` of the source that is being opened.
    picked: Option<String>,
    /// Whether the current call to `open_all` has given its hint.
    hinted: Arc<AtomicBool>,
    pub(super) images: ImageOptions,
    pub(crate) table: TableOptions,
}

/// `images/options.rs` has their methods.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ImageOptions {
    pub size: Option<[usize; 2]>,
    pub channels: Option<usize>,
    pub skip_damaged: bool,
    pub file_names: bool,
}

impl OpenOptions {
    /// The folder for the converted copies of files that cannot be mapped in place. The default is
    /// `BUNCHLINE_TMPDIR`, or else the system's temporary folder.
    pub fn temp_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.temp_dir = Some(folder.into());
        self
    }

    /// Keeps converted files in this folder, which is made if need be. One process then converts while the others
    /// wait, and later runs map the result. A file that has changed is converted anew. [`CacheDir`](crate::CacheDir)
    /// lists and clears what is kept.
    ///
    /// The default is `BUNCHLINE_CACHE_DIR`. Without that, or with an empty path here, nothing is kept.
    pub fn cache_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.cache_dir = Some(folder.into());
        self
    }

    /// Adds settings for URLs: keys, a region, an endpoint, and the limits `timeout`, `max_retries` and `retry_delay`.
    /// They have the names that the `object_store` crate gives them, and come before its variables, such as
    /// `AWS_ACCESS_KEY_ID`. URLs need the cargo feature `remote`.
    ///
    /// ```no_run
    /// let options = bunchline::Dataset::options().storage_options([("region", "eu-west-1"), ("timeout", "10s")]);
    /// let data = options.open("s3://bucket/train-*.bpk")?;
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn storage_options(mut self, pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.storage_options.0.extend(pairs.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// The most bytes of remote files to keep on this machine's disk.
    pub fn disk_cache(mut self, bytes: u64) -> Self {
        self.disk_cache = Some(bytes);
        self
    }

    /// Whether converting a file logs a hint to pack it. The default is true.
    pub fn pack_hint(mut self, hint: bool) -> Self {
        self.quiet = !hint;
        self
    }

    #[cfg(all(test, feature = "cpu"))]
    pub(crate) fn in_store(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Some place in the store that paths lead to. Each call gives a new store, to be settled when its opening ends.
    pub(crate) fn root(&self) -> Location {
        if let Some(store) = &self.store {
            return Location::new(store.clone(), "");
        }
        let (options, cache_dir, temp_dir) = (self.storage_options.clone(), self.cache(), self.temp_folder());
        Location::anywhere(RemoteSettings { options, cache_dir, temp_dir, disk_cache: self.disk_cache })
    }

    /// A copy for one call to `open_all`.
    pub(crate) fn begin(&self) -> Self {
        Self { hinted: Arc::default(), table: self.table.begin(), ..self.clone() }
    }

    /// A copy for one source of that call.
    pub(crate) fn picking(&self, name: Option<&str>) -> Self {
        let mut options = Self { picked: name.map(str::to_owned), ..self.clone() };
        options.table.renames = name.is_some();
        options
    }

    pub(super) fn picked(&self) -> Option<&str> {
        self.picked.as_deref()
    }

    pub(super) fn temp_folder(&self) -> PathBuf {
        let from_env = || env::var_os("BUNCHLINE_TMPDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        self.temp_dir.clone().or_else(from_env).unwrap_or_else(env::temp_dir)
    }

    pub(super) fn cache(&self) -> Option<PathBuf> {
        let folder = self.cache_dir.clone().or_else(|| env::var_os("BUNCHLINE_CACHE_DIR").map(PathBuf::from));
        folder.filter(|folder| !folder.as_os_str().is_empty())
    }

    /// A copy with which any conversion fails before it starts.
    pub(super) fn refusing_to_convert(&self) -> Self {
        Self { refused: Some(Arc::default()), ..self.clone() }
    }

    /// A copy for a conversion that waits until its rows are read, when any trial is over.
    pub(super) fn allowing_conversion(&self) -> Self {
        Self { refused: None, ..self.clone() }
    }

    pub(super) fn ask_to_convert(&self) -> Result<()> {
        let Some(refused) = &self.refused else { return Ok(()) };
        refused.store(true, Ordering::Relaxed);
        Err(Error::Stopped)
    }

    pub(super) fn has_refused(&self) -> bool {
        self.refused.as_ref().is_some_and(|refused| refused.load(Ordering::Relaxed))
    }

    /// True once in each call to `open_all`.
    pub(super) fn is_first_hint(&self) -> bool {
        !self.hinted.swap(true, Ordering::Relaxed)
    }

    pub(super) fn hint_to_pack(&self, converted: &Path) {
        if !self.quiet && self.is_first_hint() {
            log::warn!("{converted:?} is converted each time it is opened; run `bunchline pack` once to skip that");
        }
    }
}
