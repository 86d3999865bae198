//! The crate's errors as ours.

use std::cell::Cell;
use std::fmt::Display;

use hdf5_reader::error::Error as Theirs;

use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::guard::guard;
use crate::format::tree::Found;
use crate::store::File;

pub(super) type Parsed<T> = Result<T, Fault>;

pub(super) enum Fault {
    /// The object is sound, but cannot be read. The others do not depend on it.
    Unread(Reason),
    Damaged(String),
    /// It names its file already, or the file is not at fault.
    Other(Error),
}

pub(super) fn unread(text: impl Into<String>) -> Fault {
    Fault::Unread(FormatKind::Unsupported.because(text))
}

pub(super) fn damaged(text: impl Display) -> Fault {
    Fault::Damaged(text.to_string())
}

thread_local!(static FAILED_READ: Cell<Option<Error>> = const { Cell::new(None) });

/// Keeps an error of ours for [`found`]. The crate drops some, which would then pass for damage or for an absence.
pub(super) fn carried(error: Error) -> Theirs {
    FAILED_READ.set(FAILED_READ.take().or(Some(error)));
    Theirs::Other("a read failed".into())
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl From<Theirs> for Fault {
    fn from(error: Theirs) -> Self {
        match error {
            Theirs::Context { source, .. } => Self::from(*source),
            Theirs::UnsupportedLayoutClass(3) => unread(
                "it is a virtual dataset, whose values lie elsewhere; open the files that it is made of, or copy its \
                 values into a plain dataset",
            ),
            Theirs::UnsupportedDatatypeClass(11) => {
                unread("it or one of its attributes holds complex numbers; save their two parts as floats")
            }
            Theirs::UnsupportedEncoding(what) | Theirs::ResourceLimit(what) => unread(format!(
                "it uses a part of HDF5 that is not read, {}; copy its values into a new file with h5py",
                quoted(&what)
            )),
            Theirs::InvalidData(what) if what.starts_with("invalid UTF-8") => {
                unread("a name in it is not UTF-8; rename it with h5py, or copy the file again if it is damaged")
            }
            // Its text may hold some of the file's.
            other => damaged(quoted(&other.to_string())),
        }
    }
}

/// Runs `work` on the object at `path`.
pub(super) fn found<T>(file: &File, path: &str, work: impl FnOnce() -> Parsed<T>) -> Found<T> {
    let outcome = guard(file.path(), || match work() {
        Ok(value) => Ok(Ok(value)),
        Err(Fault::Unread(reason)) => Ok(Err(reason)),
        Err(Fault::Other(error)) => Err(error),
        Err(Fault::Damaged(cause)) => {
            file.check()?;
            let text = format!("the file is damaged at {}: {cause}; copy or download it again", called(path));
            Err(Error::format(file.path(), FormatKind::Damaged.because(text)))
        }
    });
    FAILED_READ.take().map_or(outcome, Err)
}

/// As [`found`], for an object that cannot be done without.
pub(super) fn needed<T>(file: &File, path: &str, work: impl FnOnce() -> Parsed<T>) -> Result<T> {
    found(file, path, work)?.map_err(|reason| Error::format(file.path(), reason.within(called(path))))
}

fn called(path: &str) -> String {
    if path.is_empty() { "its root".into() } else { quoted(path) }
}
