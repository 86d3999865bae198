//! The store that users' sources lead to: a URL goes to its server, and any other path to the file system.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::{File, Version};
use super::local::Local;
use super::location::{Kind, Location, Store};
#[cfg(feature = "remote")]
use super::remote::Remote;
use super::settings::RemoteSettings;
use super::url::{is_url, without_secrets};
use crate::error::{Error, FormatKind, Result};

#[derive(Debug)]
struct Routed {
    #[cfg(feature = "remote")]
    remote: Remote,
}

impl Location {
    /// Some place in a store that reaches both files and URLs. It remembers what servers say until it is
    /// [settled](Self::settle).
    #[cfg_attr(not(feature = "remote"), allow(unused_variables))]
    pub fn anywhere(settings: RemoteSettings) -> Self {
        let store = Routed {
            #[cfg(feature = "remote")]
            remote: Remote::new(settings),
        };
        Self::new(Arc::new(store), "")
    }
}

impl Routed {
    #[cfg_attr(not(feature = "remote"), allow(unused_variables))]
    fn of(&self, path: &Path) -> &dyn Store {
        #[cfg(feature = "remote")]
        if is_url(path) {
            return &self.remote;
        }
        &Local
    }
}

impl Store for Routed {
    fn kind(&self, path: &Path) -> io::Result<Kind> {
        self.of(path).kind(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        self.of(folder).list(folder)
    }

    fn matching(&self, pattern: &str) -> Result<Vec<PathBuf>> {
        self.of(pattern.as_ref()).matching(pattern)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        self.of(path).resolve(path)
    }

    fn open(&self, path: &Path) -> Result<Arc<File>> {
        self.of(path).open(path)
    }

    fn version(&self, path: &Path) -> Option<Version> {
        self.of(path).version(path)
    }

    fn is_far(&self, path: &Path) -> bool {
        self.of(path).is_far(path)
    }

    fn enter(&self, typed: &Path) -> Result<Option<Location>> {
        if !is_url(typed) {
            return Ok(None);
        }
        let refusal = |reason: String| {
            Error::format(without_secrets(&typed.to_string_lossy()), FormatKind::Unsupported.because(reason))
        };
        #[cfg(feature = "remote")]
        {
            let (remote, path) = self.remote.entered(typed).map_err(refusal)?;
            Ok(Some(Location::new(Arc::new(Self { remote }), path)))
        }
        #[cfg(not(feature = "remote"))]
        Err(refusal("this is a URL, and this build reads none; turn on the cargo feature `remote`".into()))
    }

    #[cfg(feature = "remote")]
    fn settle(&self, failure: Option<&Error>) -> Result<()> {
        self.remote.settle(failure)
    }

    fn upload(&self, local: &Path, path: &Path) -> Result<()> {
        self.of(path).upload(local, path)
    }

    fn delete(&self, path: &Path) -> Result<()> {
        self.of(path).delete(path)
    }
}
