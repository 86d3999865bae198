//! The settings of a store that reaches servers.

use std::fmt;
use std::path::PathBuf;

/// The user's `storage_options`, of which only the names are ever shown.
#[derive(Clone, Default)]
pub(crate) struct StorageOptions(pub Vec<(String, String)>);

impl fmt::Debug for StorageOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|(name, _)| name)).finish()
    }
}

/// What the user has said of remote data.
#[derive(Debug)]
#[cfg_attr(not(feature = "remote"), allow(dead_code))]
pub(crate) struct RemoteSettings {
    pub options: StorageOptions,
    pub cache_dir: Option<PathBuf>,
    pub temp_dir: PathBuf,
    pub disk_cache: Option<u64>,
}
