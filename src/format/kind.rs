//! What each format tells the others about itself.

use std::borrow::Cow;
use std::ops::Deref;

use super::array::Array;
use super::csv::Survey;
use super::options::OpenOptions;
use crate::error::Result;
use crate::store::{File, Location};

#[derive(Debug)]
pub(super) struct Format {
    pub name: &'static str,
    /// In lower case. They mark a file in a folder as data even when its contents are damaged.
    pub extensions: &'static [&'static str],
    pub told: Told,
    /// Checks the file or the folder once, and reads no more of it than it must.
    pub open: fn(&Location, &OpenOptions) -> Result<Opened>,
}

/// How a format is recognized. Contents come before any extension.
#[derive(Debug)]
pub(super) enum Told {
    /// By the bytes that a file starts with.
    Magic(&'static [u8]),
    /// By a quick test of a file's bytes, of which there may be few.
    Content(fn(&Sample) -> bool),
    /// By a file's extension, once the contents are known to be nothing else.
    Extension,
    /// By what a folder holds. It is then opened whole, and not as the files in it. It counts among the data of the
    /// folder around it if it is also `data`.
    Folder { whole: fn(&Location) -> bool, data: fn(&Location) -> bool },
}

pub(super) enum Opened {
    Arrays(Vec<Array>),
    /// Text, whose columns' types depend on the other shards. It is converted once all have been seen.
    Surveyed(Box<Survey>),
}

impl Opened {
    pub fn survey(&self) -> Option<&Survey> {
        match self {
            Self::Surveyed(survey) => Some(survey),
            Self::Arrays(_) => None,
        }
    }
}

impl From<Array> for Opened {
    fn from(only: Array) -> Self {
        Self::Arrays(vec![only])
    }
}

/// A file's first bytes and then its last ones, to tell its format by. Those between them may be left out.
pub(super) struct Sample<'a> {
    bytes: Cow<'a, [u8]>,
    /// None for the start of what a file decompresses to.
    pub file: Option<&'a File>,
}

impl<'a> Sample<'a> {
    /// Enough for every [`Told::Magic`] and [`Told::Content`].
    pub const SHORT_BYTES: u64 = 4 << 10;
    /// Enough to say what a file is that has no mark of ours.
    pub const LONG_BYTES: u64 = 256 << 10;

    /// At least `bytes` from each end.
    pub fn of(file: &'a File, bytes: u64) -> Result<Self> {
        if file.mapping().is_some() || file.len() <= 2 * bytes {
            return Ok(Self { bytes: file.bytes(0..file.len())?, file: Some(file) });
        }
        let ends = [0..bytes, file.len() - bytes..file.len()];
        file.fetch(ends.to_vec());
        let [head, tail] = ends.map(|end| file.bytes(end));
        Ok(Self { bytes: [head?, tail?].concat().into(), file: Some(file) })
    }

    #[cfg(feature = "deflate")]
    pub fn head(bytes: &'a [u8]) -> Self {
        Self { bytes: bytes.into(), file: None }
    }
}

impl Deref for Sample<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}
