//! The writer of packed files and sets.

use std::path::{Path, PathBuf};

use super::batch::{Batch, Portion};
use super::description::{Description, MAX_SHARDS, ShardEntry, VERSION};
use super::encode::encode;
use super::layout::{BATCH_BYTES, Declared, Layout, MAX_VARYING_TILE_BYTES, Settings};
use super::output::Output;
use super::set::shard_name;
use super::shard::{Shard, write_head};
use crate::dtype::Field;
use crate::error::{ColumnKind, Error, Result};
use crate::format::OpenOptions;
use crate::format::burnpack::aside::folder_of;
use crate::memory;
use crate::store::is_url;
use crate::temporary;

/// The default for a URL, where each shard is staged on a local disk.
const URL_SHARD_BYTES: u64 = 1 << 30;
/// About what the layout takes for each column.
const COLUMN_BYTES: usize = 2 << 10;

/// Packs rows as they are produced, in bounded memory. [`Packer::writer`](crate::Packer::writer) makes one.
///
/// The output appears under its name only in [`finish`](Self::finish). Dropping the writer before that leaves nothing
/// behind, and an earlier output whole.
///
/// ```
/// use bunchline::{DType, Dataset, Field, Packer};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("train.bpk");
/// let fields = [Field::new("x", DType::U8, &[2])?, Field::new("y", DType::I64, &[])?];
/// let mut writer = Packer::new().writer(&path, &fields)?;
/// for row in 0..3 {
///     writer.append(1, &[&[row, row], &i64::from(row).to_le_bytes()])?;
/// }
/// writer.finish()?;
/// assert_eq!(Dataset::open(&path)?.column("y")?.read::<i64>()?, [0, 1, 2]);
/// # Ok::<(), bunchline::Error>(())
/// ```
#[derive(Debug)]
pub struct PackWriter {
    output: Output,
    layout: Layout,
    /// Tells this run's shards from any other's.
    set: String,
    pending: Batch,
    /// The rows before the shard that is being written.
    first_row: u64,
    /// The bytes of all batches so far, and of those in this shard.
    bytes: u64,
    shard_bytes: u64,
    /// None after a failed write.
    shard: Option<Shard>,
    finished: Vec<ShardEntry>,
    /// The size of those files.
    stored_bytes: u64,
}

/// What was packed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packed {
    /// Rows in each column.
    pub rows: u64,
    /// Rows in a tile.
    pub tile_rows: u64,
    /// The rows' size before compression, with sparse columns kept sparse.
    pub bytes: u64,
    /// The size of all the files.
    pub stored_bytes: u64,
    /// The shards beside the output, if it needed any.
    pub shards: Vec<PathBuf>,
}

impl PackWriter {
    /// No file of `inputs` is replaced or removed.
    pub(crate) fn create(
        path: &Path,
        columns: Vec<Declared>,
        mut settings: Settings,
        inputs: Vec<PathBuf>,
        options: &OpenOptions,
    ) -> Result<Self> {
        memory::require(columns.len() * COLUMN_BYTES, "the layout of the columns")?;
        if is_url(path) {
            settings.shard_bytes.get_or_insert(URL_SHARD_BYTES);
        }
        let (layout, output) = (Layout::new(columns, settings)?, Output::new(path, inputs, options)?);
        let (set, pending) =
            (temporary::unique().map_err(|cause| Error::io(&output.path, cause))?, Batch::new(&layout));
        let mut writer = Self {
            output,
            layout,
            set,
            pending,
            first_row: 0,
            bytes: 0,
            shard_bytes: 0,
            shard: None,
            finished: Vec::new(),
            stored_bytes: 0,
        };
        writer.shard = Some(writer.start_shard()?);
        Ok(writer)
    }

    /// Fails at once if this many rows in all would be past the limit on shards.
    pub fn check_rows(&self, rows: u64) -> Result<()> {
        self.layout.check_rows(rows)
    }

    /// The folder that is written to.
    pub(crate) fn folder(&self) -> &Path {
        folder_of(&self.output.staged)
    }

    /// Adds `rows` rows: for each column in turn, their little-endian, row-major bytes.
    ///
    /// Bytes of the wrong length are refused, and change nothing. After a failed write the writer can only be dropped.
    pub fn append(&mut self, rows: u64, columns: &[&[u8]]) -> Result<()> {
        self.append_ragged(rows, columns, &[])
    }

    /// As [`append`](Self::append), for a [writer with ragged columns](crate::Packer::ragged_writer). Their bytes are
    /// the entries of the rows, end to end. `offsets` has a list for each of them in turn: the entries before each
    /// row, and then their total.
    pub fn append_ragged(&mut self, rows: u64, columns: &[&[u8]], offsets: &[&[u64]]) -> Result<()> {
        let ragged = self.layout.columns.iter().filter(|column| column.is_ragged()).count();
        if offsets.len() != ragged {
            let given = offsets.len();
            return Err(Error::usage(format!("{given} lists of offsets were given, for {ragged} ragged columns")));
        }
        if columns.len() != self.layout.columns.len() {
            return Err(Error::usage(format!(
                "{} columns were given, of {}",
                columns.len(),
                self.layout.columns.len()
            )));
        }
        let (mut offsets, mut borders) = (offsets.iter(), Vec::new());
        for (column, bytes) in self.layout.columns.iter().zip(columns) {
            if let Some(offsets) = column.is_ragged().then(|| offsets.next()).flatten() {
                borders.push(self.borders(&column.field, rows, bytes.len(), offsets)?);
                continue;
            }
            borders.push(Vec::new());
            let (row_bytes, given) = (column.field.row_bytes() as u64, bytes.len() as u64);
            if rows.checked_mul(row_bytes) != Some(given) {
                let reason = format!("{given} bytes are not {rows} rows of {row_bytes} bytes");
                return Err(Error::column(column.field.name(), reason));
            }
        }
        let portions = columns.iter().zip(&borders).map(|(bytes, borders)| Portion { bytes, borders });
        self.append_portions(rows, &Vec::from_iter(portions))
    }

    /// Where each of `rows` ragged rows starts among their `bytes`, and then where the last ends.
    fn borders(&self, entry: &Field, rows: u64, bytes: usize, offsets: &[u64]) -> Result<Vec<usize>> {
        let fault = |kind: ColumnKind, reason: String| Err(Error::column(entry.name(), kind.because(reason)));
        let (size, entries) = (entry.row_bytes(), (bytes / entry.row_bytes()) as u64);
        let rule = format!("the offsets of {rows} rows are one more, and rise from 0 to the {entries} entries");
        if !bytes.is_multiple_of(size) {
            return fault(ColumnKind::Other, format!("{bytes} bytes are no whole entries of {size} bytes"));
        }
        if offsets.len().checked_sub(1) != Some(rows as usize) {
            return fault(ColumnKind::BadValue, format!("it has {} offsets; {rule}", offsets.len()));
        }
        let most = (MAX_VARYING_TILE_BYTES / self.layout.tile_rows).min(Field::MAX_ROW_BYTES as u64);
        for (row, pair) in offsets.windows(2).enumerate() {
            if pair[0] > pair[1] || pair[1] > entries {
                return fault(ColumnKind::BadValue, format!("row {row} of these has the offsets {pair:?}; {rule}"));
            }
            if (pair[1] - pair[0]) * size as u64 > most {
                let remedy = "a row has at most 1 GiB and a tile 4 GiB, so cut it, or choose fewer rows for a tile";
                return fault(ColumnKind::Limit, format!("row {row} of these is past {most} bytes; {remedy}"));
            }
        }
        if let ends @ [first, last] = [offsets[0], offsets[rows as usize]]
            && ends != [0, entries]
        {
            return fault(ColumnKind::BadValue, format!("its rows run from {first} to {last}; {rule}"));
        }
        memory::collect(offsets.iter().map(|&offset| offset as usize * size), "the offsets of rows to pack")
    }

    /// As [`append`](Self::append), for portions that are known to fit their columns.
    pub(crate) fn append_portions(&mut self, rows: u64, portions: &[Portion]) -> Result<()> {
        let mut shard = self.take_shard()?;
        if let Err(error) = self.check_rows(rows.saturating_add(self.first_row + shard.rows() + self.pending.rows)) {
            self.shard = Some(shard);
            return Err(error);
        }
        let mut done = 0;
        while done < rows {
            if self.pending.rows == 0 && self.is_full(&shard) {
                self.end_shard(shard)?;
                shard = self.start_shard()?;
            }
            let Layout { tile_rows, batch_rows, shard_rows, sparse_shard_bytes, .. } = self.layout;
            // Sparse and ragged rows vary in size, so their bytes are counted after each tile.
            let stop = match sparse_shard_bytes {
                Some(_) => (self.pending.rows + 1).next_multiple_of(tile_rows),
                None => batch_rows.min(shard_rows - shard.rows()),
            };
            let count = (rows - done).min(stop - self.pending.rows);
            self.pending
                .push(&self.layout, portions, done as usize..(done + count) as usize)
                .map_err(|error| self.advise(error))?;
            done += count;
            let due = || stop == batch_rows || self.pending.bytes() >= BATCH_BYTES || self.is_full(&shard);
            if self.pending.rows == stop && due() {
                self.flush(&mut shard)?;
            }
        }
        self.shard = Some(shard);
        Ok(())
    }

    /// Syncs the output and gives it its name, then removes the shards of the output that it replaced.
    pub fn finish(mut self) -> Result<Packed> {
        let mut shard = self.take_shard()?;
        self.flush(&mut shard)?;
        self.require_header()?;
        let rows = self.first_row + shard.rows();
        let mut description = self.description(rows);
        let head = if self.finished.is_empty() {
            shard.finish(&self.layout, &description)
        } else {
            self.end_shard(shard)?;
            description.shards = std::mem::take(&mut self.finished);
            write_head(&self.output.staged, &description)
        };
        let head = head.map_err(|cause| self.output.fault(cause))?;
        let stored_bytes = self.stored_bytes + head.bytes;
        let shards = description.shards.iter().map(|shard| self.output.path.with_file_name(&shard.file)).collect();
        self.output.publish(head.aside)?;
        Ok(Packed { rows, tile_rows: self.layout.tile_rows, bytes: self.bytes, stored_bytes, shards })
    }

    fn take_shard(&mut self) -> Result<Shard> {
        self.shard.as_ref().map_or(Ok(()), Shard::check_process)?;
        self.shard
            .take()
            .ok_or_else(|| Error::usage(format!("an earlier write to {:?} failed; start again", self.output.path)))
    }

    /// Whether `shard` takes no more tiles after those that are pending.
    fn is_full(&self, shard: &Shard) -> bool {
        let rows = shard.rows() + self.pending.rows;
        let reached = |most| self.layout.stored_bytes(rows, self.shard_bytes + self.pending.bytes()) >= most;
        rows == self.layout.shard_rows || self.layout.sparse_shard_bytes.is_some_and(reached)
    }

    fn description(&self, rows: u64) -> Description {
        let columns = self.layout.columns.iter().map(|column| column.entry.clone()).collect();
        Description { version: VERSION, rows, tile_rows: self.layout.tile_rows, columns, ..Description::default() }
    }

    fn shard_description(&self, rows: u64) -> Description {
        Description { set: Some(self.set.clone()), first_row: Some(self.first_row), ..self.description(rows) }
    }

    fn start_shard(&self) -> Result<Shard> {
        if self.finished.len() as u64 == MAX_SHARDS {
            return Err(Error::Data(format!("the rows need more than {MAX_SHARDS} shards; use larger shards")));
        }
        self.require_header()?;
        Shard::create(&self.output.staged, &self.layout, &self.shard_description(u64::MAX))
            .map_err(|cause| self.output.fault(cause))
    }

    fn end_shard(&mut self, shard: Shard) -> Result<()> {
        self.require_header()?;
        let description = self.shard_description(shard.rows());
        (self.first_row, self.shard_bytes) = (self.first_row + shard.rows(), 0);
        let finished = shard.finish(&self.layout, &description).map_err(|cause| self.output.fault(cause))?;
        let file = shard_name(&self.output.path, &self.set, self.finished.len());
        self.output.add_shard(finished.aside, &file)?;
        self.finished.push(ShardEntry { file, checksum: finished.checksum, rows: Some(description.rows) });
        self.stored_bytes += finished.bytes;
        Ok(())
    }

    fn flush(&mut self, shard: &mut Shard) -> Result<()> {
        let encoded = encode(&self.layout, &self.pending).map_err(|error| self.advise(error))?;
        shard.append(|cause| self.output.fault(cause), &self.pending, &encoded).map_err(|error| self.advise(error))?;
        self.bytes += self.pending.bytes();
        self.shard_bytes += self.pending.bytes();
        self.pending.clear();
        Ok(())
    }

    /// A batch holds at least one tile.
    fn advise(&self, error: Error) -> Error {
        let Layout { tile_rows, batch_rows, .. } = self.layout;
        if tile_rows > 1 && tile_rows == batch_rows { error.advising("choose fewer rows for a tile") } else { error }
    }

    /// Fails unless there is memory to write a header, which names every column and class.
    fn require_header(&self) -> Result<()> {
        let entries = self.layout.columns.iter().map(|column| &column.entry);
        let classes = entries.clone().flat_map(|entry| entry.classes.iter().flatten()).map(|name| name.len() + 3);
        let bytes = entries.map(|entry| 128 + 2 * entry.name.len() + entry.recipe.stored_bytes()).chain(classes).sum();
        memory::require_margin("packing").and_then(|()| memory::require_for_header(bytes))
    }
}

#[cfg(test)]
mod tests {
    use crate::{DType, Dataset, Field, Packer};

    #[test]
    fn a_set_with_the_name_of_the_one_it_replaces_keeps_its_shards() {
        let folder = tempfile::tempdir().unwrap();
        let (path, fields) = (folder.path().join("x.bpk"), [Field::new("x", DType::U8, &[]).unwrap()]);
        for value in [1, 2] {
            let mut writer = Packer::new().tile_rows(2).shard_size(2).writer(&path, &fields).unwrap();
            writer.set = "0".repeat(16);
            writer.append(6, &[&[value; 6]]).unwrap();
            assert_eq!(writer.finish().unwrap().shards.len(), 3);
            assert_eq!(Dataset::open(&path).unwrap().column("x").unwrap().read::<u8>().unwrap(), [value; 6]);
        }
    }
}
