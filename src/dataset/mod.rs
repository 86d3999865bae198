//! Named columns over many files.

#[cfg(feature = "_grids")]
mod anndata;
mod arrange;
#[cfg(feature = "arrow")]
mod batches;
mod classes;
mod column;
mod convert;
mod custom;
mod documents;
mod flatten;
mod like;
mod mix;
mod names;
mod numbering;
mod open;
mod ragged;
mod segments;
mod sequences;
mod split;
mod stack;
mod stats;
mod take;
#[cfg(all(test, feature = "cpu"))]
mod tests;
mod windows;

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use crate::dtype::Element;
use crate::error::{ColumnKind, Error, Reason, Result, listing, quoted};
use crate::format::{self, Array, OpenOptions};
use crate::source::Plain;
use crate::tile::{Tile, shape_bytes};
pub use column::Column;
pub use documents::Boundary;
use numbering::Numbering;
pub(crate) use numbering::Taken;
pub use open::Input;
pub use sequences::Packing;
pub use stats::Stats;
pub use take::Selection;
pub use windows::Windowing;

/// The column that holds the weights of a mix. It is fed only when it is named.
pub(crate) const WEIGHT: &str = "@weight";

/// Named columns of rows, in mapped files or in memory. Clones share the data.
///
/// Opening reads only headers, unless a file must be converted. Leave the files unchanged while they are open: a change is reported as
/// [`Error::Changed`] where it can be, but touching the mapping of a file that was cut short ends the process.
///
/// ```
/// use bunchline::Dataset;
/// # fn main() -> bunchline::Result<()> {
/// let x = Dataset::from_vec("x", vec![0.5f32; 12], &[4, 3])?;
/// let y = Dataset::from_vec("y", vec![0i64, 1, 1, 0], &[4])?;
/// let data = Dataset::join([x, y])?;
/// assert_eq!((data.rows()?, data.column("x")?.shape()), (4, &[4, 3][..]));
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Dataset {
    columns: Arc<[Column]>,
    files: Arc<[Arc<Path>]>,
}

/// Fails unless there is memory for the lists that so many columns or shards pass through.
fn require_for_columns(count: usize) -> Result<()> {
    crate::memory::require(count.saturating_mul(8 * size_of::<Column>()), "the description of the columns")
}

impl Dataset {
    /// Opens `PATH` or `NAME=PATH`, where the path is a file, a folder or a glob. Files join in natural order, as
    /// in [`join`](Self::join).
    ///
    /// An array with no name of its own is called after its file's stem, and a glob of them is one column. `NAME`
    /// renames a file's only array, or picks one of several. For `NAME:DTYPE[SHAPE]=PATH` see
    /// [`open_raw`](Self::open_raw).
    pub fn open(source: impl AsRef<OsStr>) -> Result<Self> {
        Self::open_all([source])
    }

    /// Opens several sources and joins them in the order given.
    pub fn open_all(sources: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self> {
        Self::options().open_all(sources)
    }

    /// The default options for opening, to change before a call to [`OpenOptions::open`].
    pub fn options() -> OpenOptions {
        OpenOptions::default()
    }

    /// One column that takes `values` without a copy. `shape` is the whole shape, rows first.
    pub fn from_vec<T: Element>(name: impl Into<String>, values: Vec<T>, shape: &[usize]) -> Result<Self> {
        let axes: Vec<_> = shape.iter().map(|&axis| axis as u64).collect();
        let fits = shape_bytes(T::DTYPE, &axes) == Some(size_of_val(values.as_slice()) as u64);
        let Some((&rows, row_shape)) = shape.split_first().filter(|_| fits) else {
            let reason = format!("{} values do not make rows of the whole shape {shape:?}", values.len());
            return Err(Error::column(name, reason));
        };
        Self::from_tile(name, Tile::from_vec(values, rows as u64, row_shape.iter().product())?, row_shape)
    }

    #[cfg(all(test, feature = "cpu"))]
    pub(crate) fn from_array(name: &str, array: Array) -> Result<Self> {
        Self::from_columns([Column::new(name.into(), array, None)])
    }

    /// One column whose rows are the cells of `tile`.
    pub fn from_tile(name: impl Into<String>, tile: Tile, row_shape: &[usize]) -> Result<Self> {
        let (dtype, cell_bytes) = (tile.dtype(), tile.cell_bytes() as u64);
        let shape: Vec<_> = [tile.cells()].into_iter().chain(row_shape.iter().map(|&axis| axis as u64)).collect();
        let (Some(_), true) = (shape_bytes(dtype, &shape), shape_bytes(dtype, &shape[1..]) == Some(cell_bytes)) else {
            return Err(Error::column(
                name,
                format!("a cell of {cell_bytes} bytes is no row of {dtype} {row_shape:?}"),
            ));
        };
        if tile.is_coordinates() {
            return Err(Error::column(name, "its tile holds one run per dimension; zip the coordinates first"));
        }
        let array = Array::dense(dtype, shape, Plain(tile.into()));
        Self::from_columns([Column::new(name.into(), array, None)])
    }

    /// One [sparse](Column::is_sparse) column over the three arrays of a CSR matrix, without a copy. Row `r` has the
    /// entries from `indptr[r]` to `indptr[r + 1]`: `indices` gives their places in the flattened row, in any order, and
    /// those of one place are summed. The tiles are taken as flat, and the last two hold integers.
    ///
    /// A fault in `indptr` is an error here, and an index outside its row is one when that row is read.
    ///
    /// ```
    /// use bunchline::{Dataset, Tile};
    /// let values = Tile::from_vec(vec![1.5f32, 2.5], 2, 1)?;
    /// let (indices, indptr) = (Tile::from_vec(vec![2, 0], 2, 1)?, Tile::from_vec(vec![0, 1, 2], 3, 1)?);
    /// let data = Dataset::from_csr("x", values, indices, indptr, &[3])?;
    /// assert_eq!(data.column("x")?.read::<f32>()?, [0.0, 0.0, 1.5, 2.5, 0.0, 0.0]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn from_csr(
        name: impl Into<String>,
        values: Tile,
        indices: Tile,
        indptr: Tile,
        row_shape: &[usize],
    ) -> Result<Self> {
        let name = name.into();
        let arrays = [values, indices, indptr].map(|tile| {
            let (dtype, bytes) = (tile.dtype(), tile.bytes().len() as u64);
            Array::dense(dtype, vec![bytes / dtype.size() as u64], Plain(tile.into()))
        });
        let rows = arrays[2].shape[0].saturating_sub(1);
        let shape = [rows].into_iter().chain(row_shape.iter().map(|&axis| axis as u64)).collect();
        let column = name.clone();
        let array = format::sparse_matrix(
            shape,
            arrays,
            Arc::new(move |reason: Reason| Error::column(&column, reason.of_column())),
        )?;
        array.view.sparse()?;
        Self::from_columns([Column::new(name, array, None)])
    }

    /// Joins datasets. Columns of one name are shards, joined end to end; different names stand side by side.
    pub fn join(parts: impl IntoIterator<Item = Dataset>) -> Result<Self> {
        let parts = Vec::from_iter(parts);
        require_for_columns(parts.iter().map(|part| part.columns.len()).sum())?;
        let joined = Self::from_columns(parts.iter().flat_map(|part| part.columns.to_vec()))?;
        Ok(joined.opened_from(parts.iter().flat_map(|part| part.files.to_vec())))
    }

    fn from_columns(columns: impl IntoIterator<Item = Column>) -> Result<Self> {
        let (mut groups, mut places) = (Vec::<Vec<Column>>::new(), HashMap::new());
        for column in columns {
            let place = *places.entry(column.name().to_owned()).or_insert_with(|| {
                groups.push(Vec::new());
                groups.len() - 1
            });
            groups[place].push(column);
        }
        let share = Numbering::can_share(groups.iter().map(|shards| shards.iter().map(Column::numbering).collect()))?;
        let columns = groups.into_iter().map(|shards| Column::join(shards, share)).collect::<Result<_>>()?;
        Ok(Self { columns, files: Arc::default() }.with_segments())
    }

    fn opened_from(self, files: impl IntoIterator<Item = Arc<Path>>) -> Self {
        let mut seen = HashSet::new();
        Self { files: files.into_iter().filter(|file| seen.insert(file.clone())).collect(), ..self }
    }

    /// As [`column`](Self::column), but `labels` also goes by the name that it has in its table.
    pub(crate) fn column_or_label(&self, name: &str) -> Result<&Column> {
        let label = self.columns.iter().find(|column| column.view().recipe.label.as_deref() == Some(name));
        self.column(name).or_else(|error| label.ok_or(error))
    }

    /// Other columns from the same files.
    fn with_columns(&self, columns: impl Into<Arc<[Column]>>) -> Self {
        Self { columns: columns.into(), files: self.files.clone() }
    }

    /// The named columns, in that order. A name given twice counts once, and a [`mix`](Self::mix) keeps its weights.
    pub fn select(&self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let mut seen = HashSet::new();
        let names = names.into_iter().filter(|name| seen.insert(name.as_ref().to_owned()));
        let mut columns: Vec<_> = names.map(|name| self.column(name.as_ref()).cloned()).collect::<Result<_>>()?;
        columns.extend(self.mix_weights().filter(|_| !seen.contains(WEIGHT)).cloned());
        Ok(self.with_columns(columns))
    }

    /// All the columns, in the order in which they are stored.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The files that it was opened from, each once and by the path that was used, even if their columns were left out.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|path| &**path)
    }

    /// The column of that name.
    pub fn column(&self, name: &str) -> Result<&Column> {
        self.columns.iter().find(|column| column.name() == name).ok_or_else(|| {
            let names = listing(self.columns.iter().map(|column| quoted(column.name())));
            Error::column(name, ColumnKind::Missing.because(format!("there is no such column; the data has {names}")))
        })
    }

    /// The row count that the columns share, scalars and quantized tensors aside. If they differ this is an
    /// error: [`select`](Self::select) those that belong together.
    pub fn rows(&self) -> Result<u64> {
        let columns = self.row_columns();
        let Some(first) = columns.first() else {
            self.columns.iter().try_for_each(|column| column.field().map(drop))?;
            return Err(Error::Data("the data has no columns".into()));
        };
        let rows = first.shape()[0];
        if columns.iter().all(|column| column.shape()[0] == rows) {
            return Ok(rows);
        }
        let others = columns.iter().filter(|column| column.shape()[0] != rows);
        let counts = [first].into_iter().chain(others).map(|it| format!("{} has {}", quoted(it.name()), it.shape()[0]));
        let remedy = "select those that belong together, or leave the others out with --skip (skip=)";
        Err(Error::Data(format!("the columns differ in rows: {}; {remedy}", listing(counts))))
    }

    /// A warning if files that are numbered like shards stand side by side, as after a glob that the shell expanded.
    pub(crate) fn unjoined_shards(&self) -> Option<String> {
        let mut earlier = HashMap::new();
        self.default_columns().into_iter().find_map(|column| {
            let name = column.name();
            let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
            let named_after_file = format::stem(column.file()?) == name;
            (named_after_file && stem != name && (stem.is_empty() || stem.ends_with(['-', '_', '.']))).then_some(())?;
            let other = earlier.insert((stem, column.dtype(), &column.shape()[1..]), name)?;
            Some(format!(
                "{} and {} look like shards, but are fed as separate columns; to join them use a quoted glob or \
                 NAME=FOLDER, and to keep them apart name the columns",
                quoted(other),
                quoted(name)
            ))
        })
    }

    /// The columns that are fed when none are named: the [`row_columns`](Self::row_columns) but for `@file`.
    pub fn default_columns(&self) -> Vec<&Column> {
        self.row_columns().into_iter().filter(|column| column.name() != format::FILE).collect()
    }

    /// The columns that make up a row, and are packed: all but scalars, quantized tensors and the weights of a mix.
    pub fn row_columns(&self) -> Vec<&Column> {
        self.columns.iter().filter(|column| column.has_rows() && column.name() != WEIGHT).collect()
    }
}
