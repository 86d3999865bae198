//! Names that no other process has, and temporary files.
//!
//! A fork repeats every generator that lives in the process, `RandomState` and `tempfile`'s among them.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rand::TryRng;
use rand::rngs::SysRng;
use tempfile::{Builder, NamedTempFile};

/// Only the owner may read.
const PRIVATE: u32 = 0o600;

/// 16 hexadecimal digits, fresh from the system.
pub(crate) fn unique() -> io::Result<String> {
    Ok(format!("{:016x}", SysRng.try_next_u64()?))
}

/// Folders and globs skip dot files.
pub(crate) fn hidden_name(tag: &str) -> String {
    format!(".bunchline-{tag}.tmp")
}

/// Calls `make` with a builder of one new, hidden name.
pub(crate) fn with_name<T>(make: impl FnOnce(&mut Builder) -> io::Result<T>) -> io::Result<T> {
    make(Builder::new().prefix(&hidden_name(&unique()?)).rand_bytes(0))
}

/// A file with a hidden name. The umask applies to `mode`.
pub(crate) fn named(folder: &Path, mode: u32) -> io::Result<NamedTempFile> {
    with_name(|builder| builder.permissions(Permissions::from_mode(mode)).tempfile_in(folder))
}

/// A file that never had a name, where the system has such files.
#[cfg(target_os = "linux")]
pub(crate) fn nameless(folder: &Path, mode: u32) -> io::Result<File> {
    use rustix::fs::{Mode, OFlags, open};
    Ok(open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from_raw_mode(mode))?.into())
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn nameless(_: &Path, _: u32) -> io::Result<File> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A file that goes when it is closed.
pub(crate) fn scratch(folder: &Path) -> io::Result<File> {
    nameless(folder, PRIVATE).or_else(|_| named(folder, PRIVATE).map(NamedTempFile::into_file))
}
