//! The settings with which files are opened.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::table::TableOptions;
use crate::store::{Local, Location, Store};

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
    quiet: bool,
    /// Where paths lead, if not to the local file system.
    store: Option<Arc<dyn Store>>,
    /// The `NAME` of the source that is being opened.
    picked: Option<String>,
    /// Whether the current call to `open_all` has given its hint.
    hinted: Arc<AtomicBool>,
    pub(crate) table: TableOptions,
}

impl OpenOptions {
    /// The folder for the converted copies of files that cannot be mapped in place. The default is
    /// `BUNCHLINE_TMPDIR`, or else the system's temporary folder.
    pub fn temp_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.temp_dir = Some(folder.into());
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

    /// Some place in the store that paths lead to.
    pub(super) fn root(&self) -> Location {
        Location::new(self.store.clone().unwrap_or_else(|| Arc::new(Local)), "")
    }

    /// A copy for one call to `open_all`.
    pub(crate) fn begin(&self) -> Self {
        Self { hinted: Arc::default(), table: self.table.begin(), ..self.clone() }
    }

    /// A copy for one source of that call.
    pub(crate) fn picking(&self, name: Option<&str>) -> Self {
        Self { picked: name.map(str::to_owned), ..self.clone() }
    }

    pub(super) fn picked(&self) -> Option<&str> {
        self.picked.as_deref()
    }

    pub(super) fn temp_folder(&self) -> PathBuf {
        let from_env = || env::var_os("BUNCHLINE_TMPDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
        self.temp_dir.clone().or_else(from_env).unwrap_or_else(env::temp_dir)
    }

    pub(super) fn hint_to_pack(&self, converted: &Path) {
        if !self.quiet && !self.hinted.swap(true, Ordering::Relaxed) {
            log::warn!("{converted:?} is converted each time it is opened; run `bunchline pack` once to skip that");
        }
    }
}
