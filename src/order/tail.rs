//! The last rows of an epoch.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::Error;

/// What happens to the last rows of an epoch when they do not make a whole bunch on every rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Tail {
    /// They are left out, and counted as discarded.
    Drop,
    /// They make a smaller bunch, which on some ranks can be empty.
    Short,
    /// They make a whole bunch, filled up with zeros.
    Pad,
    /// They make a smaller bunch, of one size on all ranks. A rank that is a row short repeats one from the epoch's
    /// start, for which `@mask` is false.
    Wrap,
}

impl Tail {
    /// Evaluation runs unshuffled and should see every row.
    pub(crate) fn default_for(shuffle: bool) -> Self {
        if shuffle { Self::Drop } else { Self::Short }
    }
}

impl fmt::Display for Tail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Drop => "drop",
            Self::Short => "short",
            Self::Pad => "pad",
            Self::Wrap => "wrap",
        })
    }
}

impl FromStr for Tail {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let known = [Self::Drop, Self::Short, Self::Pad, Self::Wrap].into_iter().find(|it| it.to_string() == text);
        known.ok_or_else(|| Error::usage(format!("unknown tail {text:?}; use drop, short, pad or wrap")))
    }
}
