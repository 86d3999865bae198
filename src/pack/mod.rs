//! A dataset to packed files, and checking what was packed.

mod reader;
mod shuffle;
mod verify;

use std::fmt;
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use crate::codec::Filter;
use crate::dataset::{Column, Dataset};
use crate::dtype::Field;
use crate::error::{ColumnKind, Error, Result, quoted};
use crate::format::{Declared, OpenOptions, PackWriter, Packed, Settings};
use crate::view::{Form, Recipe};
use crate::watch;
use reader::Reader;
pub use verify::{Damage, Verified};

/// How a packed file's chunks are stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// As ordinary tensors, which the CPU gathers from in place and Burn can use.
    #[default]
    None,
    /// The faster codec. It needs the cargo feature `lz4`.
    Lz4,
    /// The smaller files. It needs the cargo feature `zstd`.
    Zstd,
}

impl Compression {
    fn codec(self) -> Option<Filter> {
        match self {
            Self::None => None,
            Self::Lz4 => Some(Filter::Lz4),
            Self::Zstd => Some(Filter::Zstd),
        }
    }
}

impl fmt::Display for Compression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.codec().map_or("none", Filter::name))
    }
}

impl FromStr for Compression {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let known = [Self::None, Self::Lz4, Self::Zstd].into_iter().find(|it| it.to_string() == text);
        known.ok_or_else(|| Error::usage(format!("unknown compression {text:?}; use none, lz4 or zstd")))
    }
}

/// Writes packed files: burnpack with a checksum on every chunk, optional compression, and shards where Burn's limits
/// call for them. Memory stays bounded, and the output appears under its name only when it is whole.
///
/// ```
/// use bunchline::{Dataset, Packer};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("train.bpk");
/// let data = Dataset::from_vec("x", vec![0.5f32; 3000], &[1000, 3])?;
/// Packer::new().shuffle(7).pack(&data, &path)?;
/// assert!(Dataset::open(&path)?.verify()?.damage.is_empty());
/// # Ok::<(), bunchline::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Packer {
    settings: Settings,
    seed: Option<u64>,
    /// How a URL is reached, and where its shards are staged.
    remote: OpenOptions,
}

impl Packer {
    /// No compression, and the rows in their order.
    pub fn new() -> Self {
        Self::default()
    }

    /// The codec. Bytes are shuffled before it where that helps.
    #[doc(alias = "compression")]
    pub fn compress(mut self, compression: Compression) -> Self {
        self.settings.codec = compression.codec();
        self
    }

    #[doc(hidden)]
    pub fn compression(self, compression: Compression) -> Self {
        self.compress(compression)
    }

    /// Shuffles all rows, through a temporary file of their size beside the output. The order follows from the seed
    /// and the row count.
    pub fn shuffle(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Rows in a tile. Compressed data streams in whole tiles. Default: a power of two that makes 16 to 32 KiB, or 4 to
    /// 8 KiB without compression.
    pub fn tile_rows(mut self, rows: u64) -> Self {
        self.settings.tile_rows = Some(rows);
        self
    }

    /// The most data in one file, before compression, though never less than a tile. Burn's limits hold in any case.
    /// Default: 20 GiB, or 1 GiB for a URL. With sparse or ragged columns it is at most 5 GiB, and a file may have one tile
    /// more.
    #[doc(alias = "shard_bytes")]
    pub fn shard_size(mut self, bytes: u64) -> Self {
        self.settings.shard_bytes = Some(bytes);
        self
    }

    #[doc(hidden)]
    pub fn shard_bytes(self, bytes: u64) -> Self {
        self.shard_size(bytes)
    }

    /// Adds settings for an output that is an `s3://`, `gs://` or `az://` URL, as [`OpenOptions::storage_options`] does for
    /// sources. Each shard is uploaded when it is whole, and the head last.
    pub fn storage_options(self, pairs: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        Self { remote: self.remote.storage_options(pairs), ..self }
    }

    /// For an output that is a URL, the folder in which each shard is staged and the rows are shuffled. The default is
    /// `BUNCHLINE_TMPDIR`, or else the system's temporary folder.
    pub fn temp_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { remote: self.remote.temp_dir(folder), ..self }
    }

    /// As [`pack`](Self::pack), telling `progress` the share of the work that is done, from 0 to 1. If that breaks, the
    /// result is an error and nothing is written.
    pub fn pack_with_progress(
        &self,
        data: &Dataset,
        path: impl AsRef<Path>,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<Packed> {
        watch::shares("packing", progress, || self.pack(data, path))
    }

    /// Packs every column of `data` that has rows, and keeps sparse ones sparse. `path` may not be one of its files.
    pub fn pack(&self, data: &Dataset, path: impl AsRef<Path>) -> Result<Packed> {
        data.refuse_mix("pack each source, then mix the packed files")?;
        let (rows, columns) = (data.rows()?, data.row_columns());
        for column in data.columns().iter().filter(|column| !column.has_rows()) {
            log::warn!("column {} has no rows, and is left out", quoted(column.name()));
        }
        let reader = Reader::new(&columns, rows)?;
        let described = columns.iter().zip(&reader.inputs);
        let described = described.map(|(column, input)| {
            let (field, form, lists) = (column.unit_field()?, Some(stored_form(column)), input.lists.as_ref());
            if column.is_ragged() {
                Declared::ragged(field, form, lists)
            } else {
                Ok(Declared::new(field, form, lists))
            }
        });
        let (described, inputs) = (described.collect::<Result<_>>()?, data.files().map(Path::to_owned).collect());
        let mut writer = PackWriter::create(path.as_ref(), described, self.settings, inputs, &self.remote)?;
        writer.check_rows(rows)?;
        let mut report = |done| watch::tick_share("packing", done);
        match self.seed {
            Some(seed) => shuffle::shuffle(&reader, &mut writer, seed, shuffle::BUCKET_BYTES, &mut report)?,
            None => reader.for_each(|batch, columns| {
                writer.append_portions(batch.end - batch.start, columns)?;
                report(batch.end as f64 / rows as f64)
            })?,
        }
        writer.finish()
    }

    /// A writer that takes rows of these columns as they are produced. It cannot shuffle.
    pub fn writer(&self, path: impl AsRef<Path>, fields: &[Field]) -> Result<PackWriter> {
        self.ragged_writer(path, fields, &[])
    }

    /// As [`writer`](Self::writer), where the columns named in `ragged` have rows of any length. Their fields describe
    /// one entry, such as a token.
    ///
    /// ```
    /// use bunchline::{DType, Dataset, Field, Packer};
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let path = folder.path().join("train.bpk");
    /// let mut writer = Packer::new().ragged_writer(&path, &[Field::new("ids", DType::U8, &[])?], &["ids"])?;
    /// writer.append_ragged(2, &[&[7, 8, 9]], &[&[0, 1, 3]])?;
    /// writer.finish()?;
    /// assert_eq!(Dataset::open(&path)?.column("ids")?.read_row::<u8>(1)?, [8, 9]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn ragged_writer(&self, path: impl AsRef<Path>, fields: &[Field], ragged: &[&str]) -> Result<PackWriter> {
        if let Some(name) = ragged.iter().find(|&&name| fields.iter().all(|field| field.name() != name)) {
            return Err(Error::column(*name, ColumnKind::Missing.because("it is named as ragged, but has no field")));
        }
        if self.seed.is_some() {
            return Err(Error::usage("a writer cannot shuffle; write the rows, then pack that file with a seed"));
        }
        let declare = |field: &Field| match ragged.contains(&field.name()) {
            true => Declared::ragged(field.clone(), None, None),
            false => Ok(Declared::new(field.clone(), None, None)),
        };
        let columns = fields.iter().map(declare).collect::<Result<_>>()?;
        PackWriter::create(path.as_ref(), columns, self.settings, Vec::new(), &self.remote)
    }
}

/// A stack whose members' classes would crowd the header is packed without them, since its rows do not need them.
fn stored_form(column: &Column) -> Form {
    const MAX_RECIPE_BYTES: usize = 32 << 20;

    let form = column.form();
    if form.recipe.stored_bytes() <= MAX_RECIPE_BYTES || form.recipe.members.is_empty() {
        return form;
    }
    log::warn!(
        "column {}: the classes of its members are past the limit of 32 MiB, so the packed file cannot be given as \
         --like (like=); pack them as columns of their own",
        quoted(column.name())
    );
    Form { recipe: Arc::new(Recipe { names: form.recipe.names.clone(), ..Recipe::default() }), ..form }
}
