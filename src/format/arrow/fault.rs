//! The faults of an Arrow file.

use std::path::Path;

use polars_arrow_format::ipc::planus;

use crate::error::{Error, Result};
use crate::format::table::damaged;

/// What is wrong with a file, before its path is known.
pub(super) enum Fault {
    CutOff,
    Damage(String),
    Limit(String),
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
            Self::CutOff => Error::format(path, "this Arrow file is cut off; copy or download it again"),
            Self::Damage(cause) => damaged(path, cause),
            Self::Limit(reason) => Error::format(path, reason),
            Self::Other(error) => error,
        }
    }
}
