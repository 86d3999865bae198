//! The faults of an Arrow file.

use std::path::Path;

use polars_arrow_format::ipc::planus;

use crate::error::{Error, FormatKind, Result};
use crate::format::table::damaged;

/// What is wrong with a file, before its path is known.
pub(super) enum Fault {
    CutOff,
    Damage(String),
    Limit(String),
    Unsupported(&'static str),
    Other(Error),
}

pub(super) type Parsed<T> = Result<T, Fault>;

impl From<planus::Error> for Fault {
    fn from(cause: planus::Error) -> Self {
        Self::Damage(cause.to_string())
    }
}

impl From<&str> for Fault {
    fn from(cause: &str) -> Self {
        Self::Damage(cause.into())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Fault {
    pub(super) fn at(self, path: &Path) -> Error {
        match self {
            Self::CutOff => {
                Error::format(path, FormatKind::CutOff.because("this Arrow file is cut off; copy or download it again"))
            }
            Self::Damage(cause) => damaged(path, cause),
            Self::Limit(reason) => Error::format(path, FormatKind::Limit.because(reason)),
            Self::Unsupported(reason) => Error::format(path, FormatKind::Unsupported.because(reason)),
            Self::Other(error) => error,
        }
    }
}
