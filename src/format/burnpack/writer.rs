//! The streaming burnpack writer.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use super::aside::{Aside, destination, folder_of};
use super::header::{Descriptor, Header, Shape, StoredType};
use super::limits::{
    ALIGNMENT, MAGIC, MAX_FILE_BYTES, MAX_HEADER_BYTES, MAX_TENSOR_BYTES, MAX_TENSORS, PREFIX_BYTES, VERSION,
};
use crate::dtype::Field;
use crate::error::{ColumnKind, Error, FormatKind, Reason, Result};
use crate::format::array_bytes;
use crate::memory;

/// Small appends are gathered up to this size for each column, and up to the next for all together.
const COLUMN_BUFFER_BYTES: usize = 64 << 10;
const ALL_BUFFERS_BYTES: usize = 8 << 20;

/// Writes columns to a burnpack file, one tensor each, in bounded memory. Burn 0.21 and later opens the result.
///
/// The file appears under its name only in [`finish`](Self::finish). Dropping the writer before that leaves nothing
/// behind, and an earlier file of that name whole.
///
/// ```
/// use bunchline::{BurnpackWriter, DType, Dataset, Field};
/// # fn main() -> bunchline::Result<()> {
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("train.bpk");
/// let columns = [(Field::new("x", DType::U8, &[2])?, 3), (Field::new("y", DType::I64, &[])?, 3)];
/// let mut writer = BurnpackWriter::create(&path, &columns)?;
/// for row in 0..3 {
///     writer.append(0, &[row, row])?;
///     writer.append(1, &i64::from(row).to_le_bytes())?;
/// }
/// writer.finish()?;
/// assert_eq!(Dataset::open(&path)?.column("y")?.read::<i64>()?, [0, 1, 2]);
/// # Ok(())
/// # }
/// ```
#[derive(Debug)]
pub struct BurnpackWriter {
    path: PathBuf,
    aside: Aside,
    header: Header,
    data_start: u64,
    columns: Vec<Progress>,
    buffer_bytes: usize,
    appending: bool,
}

#[derive(Debug, Default)]
struct Progress {
    /// Bytes in the file so far. Those in `buffer` follow them.
    written: u64,
    buffer: Vec<u8>,
}

impl BurnpackWriter {
    /// Starts a file of `columns`, each given with its row count.
    ///
    /// Fails, with nothing written, past Burn's limits: 10 GiB in a column, 100 GiB in a file, 100,000 columns.
    pub fn create(path: impl AsRef<Path>, columns: &[(Field, u64)]) -> Result<Self> {
        let path = path.as_ref();
        let header = lay_out(path, columns)?;
        let data_start = data_start(path, &header)?;
        let path = destination(path)?;
        let aside = Aside::create(&path).map_err(|cause| Error::io(&path, cause))?;
        let buffer_bytes = COLUMN_BUFFER_BYTES.min(ALL_BUFFERS_BYTES / columns.len().max(1));
        let columns = columns.iter().map(|_| Progress::default()).collect();
        Ok(Self { path, aside, header, data_start, columns, buffer_bytes, appending: false })
    }

    /// Sets a key of the file's text metadata. That moves the data, so it must come before the first append.
    pub fn set_metadata(&mut self, key: impl Into<String>, value: impl Into<String>) -> Result<()> {
        if self.appending {
            return Err(Error::usage("metadata must be set before the first rows are appended"));
        }
        let (key, earlier) = (key.into(), self.header.metadata.0.clone());
        self.header.metadata.0.retain(|(other, _)| *other != key);
        self.header.metadata.0.push((key, value.into()));
        self.data_start = data_start(&self.path, &self.header).inspect_err(|_| self.header.metadata.0 = earlier)?;
        Ok(())
    }

    /// Adds little-endian, row-major bytes to the column at index `column`. Columns may take turns in any way, and
    /// a row may come in parts. On an error none of `bytes` is taken.
    pub fn append(&mut self, column: usize, bytes: &[u8]) -> Result<()> {
        let Some((name, tensor)) = self.header.tensors.0.get(column) else {
            return Err(Error::usage(format!("there is no column {column} among the {} declared", self.columns.len())));
        };
        let ((start, end), progress) = (tensor.data_offsets, &self.columns[column]);
        let room = end - start - progress.written - progress.buffer.len() as u64;
        if bytes.len() as u64 > room {
            let (given, rows) = (bytes.len(), tensor.shape.0[0]);
            return Err(Error::column(
                name,
                format!("{given} bytes were appended, but its {rows} rows lack only {room}"),
            ));
        }
        self.appending = true;
        if progress.buffer.len() + bytes.len() > self.buffer_bytes {
            self.flush(column)?;
        }
        if bytes.len() > self.buffer_bytes {
            self.columns[column].written += self.write(column, bytes)?;
        } else {
            memory::extend(&mut self.columns[column].buffer, bytes, "a column's write buffer")?;
        }
        Ok(())
    }

    /// Syncs the file and gives it its name. Fails if a column lacks rows.
    pub fn finish(self) -> Result<()> {
        self.end(true)
    }

    pub(crate) fn finish_unsynced(self) -> Result<()> {
        self.end(false)
    }

    fn end(mut self, sync: bool) -> Result<()> {
        self.aside.check_process()?;
        for column in 0..self.columns.len() {
            self.flush(column)?;
            let (name, tensor) = &self.header.tensors.0[column];
            let (bytes, written) = (tensor.data_offsets.1 - tensor.data_offsets.0, self.columns[column].written);
            if written < bytes {
                let rows = tensor.shape.0[0];
                let reason = format!("only {} of its {rows} rows were appended", written / (bytes / rows));
                return Err(Error::column(name, reason));
            }
        }
        let path = self.path.clone();
        self.publish(sync).map_err(|cause| Error::io(path, cause))
    }

    fn publish(self, sync: bool) -> io::Result<()> {
        let map = self.header.encode();
        let head = [MAGIC, &VERSION.to_le_bytes(), &(map.len() as u32).to_le_bytes(), &map].concat();
        let file = self.aside.file();
        file.write_all_at(&head, 0)?;
        // What was never written reads as zeros, which is the padding.
        file.set_len(self.data_start + data_bytes(&self.header))?;
        if !sync {
            return self.aside.rename(&self.path);
        }
        crate::watch::sync(file)?;
        self.aside.rename(&self.path)?;
        // Not every file system can sync a folder, and the file is whole either way.
        let _ = File::open(folder_of(&self.path)).and_then(|folder| folder.sync_all());
        Ok(())
    }

    fn flush(&mut self, column: usize) -> Result<()> {
        self.columns[column].written += self.write(column, &self.columns[column].buffer)?;
        self.columns[column].buffer.clear();
        Ok(())
    }

    /// Writes after what the column has in the file, and returns how many bytes that was.
    fn write(&self, column: usize, bytes: &[u8]) -> Result<u64> {
        self.aside.check_process()?;
        let offset = self.data_start + self.header.tensors.0[column].1.data_offsets.0 + self.columns[column].written;
        self.aside.file().write_all_at(bytes, offset).map_err(|cause| Error::io(&self.path, cause))?;
        Ok(bytes.len() as u64)
    }
}

fn lay_out(path: &Path, columns: &[(Field, u64)]) -> Result<Header> {
    if columns.len() > MAX_TENSORS {
        return Err(Error::format(
            path,
            FormatKind::Limit.because(format!("{} columns are past Burn's limit of {MAX_TENSORS}", columns.len())),
        ));
    }
    let (mut header, mut names) = (Header::default(), HashSet::new());
    for (field, rows) in columns {
        let fault = |reason: Reason<_>| Error::column(field.name(), reason);
        if !names.insert(field.name()) {
            return Err(fault(ColumnKind::Duplicate.because("it is declared twice")));
        }
        let shape: Vec<u64> = [*rows].into_iter().chain(field.row_shape().iter().map(|&axis| axis as u64)).collect();
        let bytes = array_bytes(field.dtype(), &shape).map_err(|reason| fault(reason.of_column()))?;
        if bytes > MAX_TENSOR_BYTES {
            return Err(fault(ColumnKind::Limit.because(format!(
                "its {rows} rows take {bytes} bytes, past Burn's limit of 10 GiB for a tensor; write several files"
            ))));
        }
        let start = data_bytes(&header).next_multiple_of(ALIGNMENT);
        let (dtype, shape) = (StoredType(field.dtype()), Shape(shape));
        header.tensors.0.push((field.name().into(), Descriptor { dtype, shape, data_offsets: (start, start + bytes) }));
    }
    Ok(header)
}

fn data_bytes(header: &Header) -> u64 {
    header.tensors.0.last().map_or(0, |(_, tensor)| tensor.data_offsets.1)
}

/// Where the data starts after `header`, provided that the file is within the limits.
fn data_start(path: &Path, header: &Header) -> Result<u64> {
    let header_bytes = header.encode().len();
    let start = ((PREFIX_BYTES + header_bytes) as u64).next_multiple_of(ALIGNMENT);
    let file_bytes = start + data_bytes(header);
    let reason = if header_bytes > MAX_HEADER_BYTES {
        format!("its header would take {header_bytes} bytes, past Burn's limit of 100 MiB")
    } else if header.metadata.0.len() > MAX_TENSORS {
        format!("its metadata would be past the limit of {MAX_TENSORS} keys")
    } else if file_bytes > MAX_FILE_BYTES {
        format!("it would take {file_bytes} bytes, past Burn's limit of 100 GiB for a file; write several files")
    } else {
        return Ok(start);
    };
    Err(Error::format(path, FormatKind::Limit.because(reason)))
}
