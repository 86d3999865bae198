//! From sources to a dataset.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;

use super::{Column, Dataset, require_for_columns};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::format::{self, Found, Given, OpenOptions};
use crate::store::without_secrets;

/// A part of the data, for [`OpenOptions::join`].
#[derive(Clone)]
#[non_exhaustive]
pub enum Input {
    /// What [`Dataset::open`] takes.
    Source(OsString),
    /// Columns that are open already.
    Data(Dataset),
    /// A table in memory, which is read as one in a file is.
    #[cfg(feature = "arrow")]
    Batches(format::RecordBatches),
    #[cfg(feature = "_grids")]
    #[doc(hidden)]
    AnnData(format::AnnData),
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Source(source) => f.debug_tuple("Source").field(&without_secrets(&source.to_string_lossy())).finish(),
            Self::Data(data) => f.debug_tuple("Data").field(data).finish(),
            #[cfg(feature = "arrow")]
            Self::Batches(batches) => f.debug_tuple("Batches").field(batches).finish(),
            #[cfg(feature = "_grids")]
            Self::AnnData(data) => f.debug_tuple("AnnData").field(data).finish(),
        }
    }
}

impl OpenOptions {
    /// Opens one source, as [`Dataset::open`] describes.
    pub fn open(&self, source: impl AsRef<OsStr>) -> Result<Dataset> {
        self.open_all([source])
    }

    /// Opens several sources and joins them in the order given.
    pub fn open_all(&self, sources: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Dataset> {
        self.join(sources.into_iter().map(|source| Input::Source(source.as_ref().to_owned())))
    }

    /// Opens files of bare rows, as [`Dataset::open_raw`] describes.
    pub fn open_raw(
        &self,
        name: impl Into<String>,
        path: impl AsRef<Path>,
        dtype: DType,
        row_shape: &[usize],
        offset: u64,
    ) -> Result<Dataset> {
        let row_shape = row_shape.iter().map(|&axis| axis as u64).collect();
        let found = format::open_raw(name.into(), path.as_ref(), dtype, row_shape, offset, &self.begin())?;
        self.join([Input::Data(unjoined(found))])
    }

    /// As [`open_all`](Self::open_all), where some of the data is open already. A label may be a column of any part.
    pub fn join(&self, inputs: impl IntoIterator<Item = Input>) -> Result<Dataset> {
        if self.table.classes.is_some() && self.table.label.is_none() {
            return Err(Error::usage("classes belong to a label; name its column too"));
        }
        if let Some(label) = self.label_to_repeat() {
            return self.join_as_packed(label, Vec::from_iter(inputs));
        }
        let (options, parts) = self.open_each(inputs)?;
        self.require_images(parts.iter().flat_map(|part| part.columns.iter().map(Column::shape)))?;
        match &self.table.like {
            Some(like) => self.conform(like, parts),
            None => options.arrange(Dataset::join(parts)?),
        }
    }

    /// The options of this call, and the columns of each input, whose shards have yet to be joined.
    pub(super) fn open_each(&self, inputs: impl IntoIterator<Item = Input>) -> Result<(Self, Vec<Dataset>)> {
        self.check_image_options()?;
        let (options, inputs) = (self.begin(), Vec::from_iter(inputs));
        let unread = inputs.iter().filter_map(|input| match input {
            Input::Source(source) => Some(Given::Source(source)),
            Input::Data(_) => None,
            #[cfg(feature = "arrow")]
            Input::Batches(batches) => Some(Given::Batches(batches)),
            #[cfg(feature = "_grids")]
            Input::AnnData(data) => Some(Given::AnnData(data)),
        });
        let found = format::open_all(&Vec::from_iter(unread), &options)?;
        require_for_columns(found.iter().flatten().map(|file| file.arrays.len()).sum())?;
        let mut found = found.into_iter().map(unjoined);
        let all = inputs.into_iter().map(|input| match input {
            Input::Data(data) => data,
            _ => found.next().expect("each of the others was opened"),
        });
        Ok((options, all.collect()))
    }
}

impl Dataset {
    /// Maps files of bare little-endian rows as one column. `path` is a file, a folder or a glob, and the rows of
    /// each file run from byte `offset` to its end. The header of an llm.c token shard is skipped.
    ///
    /// The source `NAME:DTYPE[SHAPE]+OFFSET=PATH` means the same.
    pub fn open_raw(
        name: impl Into<String>,
        path: impl AsRef<Path>,
        dtype: DType,
        row_shape: &[usize],
        offset: u64,
    ) -> Result<Self> {
        Self::options().open_raw(name, path, dtype, row_shape, offset)
    }

    /// The one of its [`files`](Self::files) that writing to `path` would replace or spoil, under any name or link.
    /// [`Packer::pack`](crate::Packer::pack) refuses such a path, but a writer does not know where its rows come from.
    pub fn file_replaced_by(&self, path: impl AsRef<Path>) -> Option<&Path> {
        format::replaced_input(path.as_ref(), self.files())
    }
}

/// A column for each array of each file, for [`Dataset::join`] to make shards of.
fn unjoined(found: Vec<Found>) -> Dataset {
    let files = found.iter().filter_map(|file| file.path.clone()).collect();
    let columns = found.into_iter().flat_map(|Found { path, arrays }| {
        arrays.into_iter().map(move |(name, array)| Column::new(name, array, path.clone()))
    });
    Dataset { columns: columns.collect(), files }
}
