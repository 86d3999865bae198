//! A file that is written beside its destination, and takes that name only when it is whole.

use std::fs::{self, File};
use std::io;
use std::path::{self, Path, PathBuf};

use tempfile::TempPath;

use crate::error::{Error, FormatKind, Result};
use crate::store::{is_url, without_secrets};
use crate::temporary::{self, nameless};

/// What `File::create` uses. The umask applies.
const MODE: u32 = 0o666;

/// Deleted unless it is renamed. Where the system allows it has no name, so that even a kill leaves nothing behind.
#[derive(Debug)]
pub(super) struct Aside {
    /// At least one of the two is there.
    file: Option<File>,
    name: Option<TempPath>,
    folder: PathBuf,
    process: u32,
}

impl Aside {
    pub fn create(path: &Path) -> io::Result<Self> {
        let (folder, process) = (folder_of(path).to_owned(), std::process::id());
        // A trial, so that a system that cannot name such a file does not show it only after all the work.
        let trial = nameless(&folder, MODE).and_then(|trial| link(&trial, &folder));
        if let Ok(file) = trial.and_then(|_| nameless(&folder, MODE)) {
            return Ok(Self { file: Some(file), name: None, folder, process });
        }
        let (file, name) = temporary::named(&folder, MODE)?.into_parts();
        Ok(Self { file: Some(file), name: Some(name), folder, process })
    }

    /// Fails in a forked child, which would write into its parent's file.
    pub fn check_process(&self) -> Result<()> {
        if self.process == std::process::id() {
            return Ok(());
        }
        Err(Error::usage("a writer cannot be used in a forked child; make a new one there"))
    }

    pub fn file(&self) -> &File {
        self.file.as_ref().expect("it is not closed")
    }

    /// A path by which this process can open it, even while it has no name.
    pub fn readable_path(&self) -> PathBuf {
        self.name.as_ref().map_or_else(|| by_descriptor(self.file()), |name| name.to_path_buf())
    }

    /// Gives up its descriptor, for a hidden name.
    pub fn close(&mut self) -> io::Result<()> {
        if self.name.is_none() {
            self.name = Some(link(self.file(), &self.folder)?);
        }
        self.file = None;
        Ok(())
    }

    pub fn rename(mut self, path: &Path) -> io::Result<()> {
        self.close()?;
        Ok(self.name.take().expect("it is closed").persist(path)?)
    }
}

impl Drop for Aside {
    fn drop(&mut self) {
        // A forked child leaves the file to its parent.
        if let Some(name) = &mut self.name {
            name.disable_cleanup(self.process != std::process::id());
        }
    }
}

fn by_descriptor(file: &File) -> PathBuf {
    format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(file)).into()
}

/// Gives a nameless file a hidden name.
fn link(file: &File, folder: &Path) -> io::Result<TempPath> {
    use rustix::fs::{AtFlags, CWD, linkat};
    let source = by_descriptor(file);
    let link = |name: &Path| Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
    Ok(temporary::with_name(|builder| builder.make_in(folder, link))?.into_temp_path())
}

/// The absolute path to rename to. A rename would replace a link or a device, so follow the one and refuse the other.
pub(super) fn destination(path: &Path) -> Result<PathBuf> {
    if is_url(path) {
        let reason = FormatKind::Unsupported.because("only a packed file can be written to a URL; use a Packer");
        return Err(Error::format(without_secrets(&path.to_string_lossy()), reason));
    }
    let resolved = match fs::metadata(path) {
        Ok(existing) if existing.is_file() => fs::canonicalize(path),
        Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(cause),
        Err(_) if !path.as_os_str().as_encoded_bytes().ends_with(b"/") => path::absolute(path),
        _ => {
            return Err(Error::format(
                path,
                FormatKind::Unsupported.because("this is a folder, a pipe or a device; name a regular file to write"),
            ));
        }
    };
    resolved.map_err(|cause| Error::io(path, cause))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
