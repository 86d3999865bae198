//! Compressed sparse rows: one array of the entries' places in their rows, and one of their values.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use half::{bf16, f16};

use super::lists::Starts;
use super::sparse::Sparse;
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::{Error, FormatKind, Reason, Result};
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Request, Source};

/// Entries read at a time, unless one row has more.
const STEP_ENTRIES: u64 = 16 << 10;

const PURPOSE: &str = "the entries of sparse rows";

/// Turns the reason for a fault into an error that names the file or the column.
pub(crate) type Blame = Arc<dyn Fn(Reason) -> Error + Send + Sync>;

/// The entries of a matrix. Within a row they may come in any order, and those of one element are summed.
pub(crate) struct Csr {
    pub dtype: DType,
    /// At most 2^31, so that a negative index of 32 or 64 bits is out of range.
    pub row_elements: u64,
    /// As [`Sparse::starts`]. Both arrays have at least that many entries.
    pub starts: Starts,
    pub indices: Arc<dyn Source>,
    /// Any integer.
    pub index_dtype: DType,
    pub values: Arc<dyn Source>,
    /// What messages call the first row.
    pub first_row: u64,
    pub blame: Blame,
}

impl Csr {
    pub fn into_sparse(self) -> Sparse {
        Sparse { starts: self.starts.clone(), entry_bytes: self.dtype.entry_bytes() as u64, entries: Arc::new(self) }
    }

    /// Each array, with the size of its elements.
    fn arrays(&self) -> [(&dyn Source, u64); 2] {
        [(&*self.indices, self.index_dtype.size() as u64), (&*self.values, self.dtype.size() as u64)]
    }

    /// Fills each piece from its rows, which have `entries` in all.
    fn read_rows(&self, pieces: &mut Vec<(Range<usize>, Request)>, entries: u64) -> Result<()> {
        let (starts, entry_bytes) = (&self.starts[..], self.dtype.entry_bytes() as u64);
        let [indices, values] = self.arrays().map(|(array, size)| {
            let mut stored = Scratch::new((entries * size) as usize, PURPOSE)?;
            let ranges = pieces.iter().map(|(rows, _)| starts[rows.start] * size..starts[rows.end] * size);
            array.read_ranges(ranges, &mut stored).map(|()| stored)
        });
        let (indices, values) = (indices?, values?);
        let (mut indices, mut values) = (&indices[..], &values[..]);
        for (rows, mut piece) in pieces.drain(..) {
            for row in rows {
                let count = (starts[row + 1] - starts[row]) as usize;
                let indices = indices.split_off(..count * self.index_dtype.size()).expect("the row was read");
                let values = values.split_off(..count * self.dtype.size()).expect("the row was read");
                let (start, end) = (starts[row] * entry_bytes, starts[row + 1] * entry_bytes);
                let mut part = piece.split_off(end - piece.offset);
                if part.bytes() == (start..end) {
                    self.join(row, indices, values, part.out)?;
                } else {
                    let mut whole = Scratch::new((end - start) as usize, PURPOSE)?;
                    self.join(row, indices, values, &mut whole)?;
                    part.copy_from(start, &whole);
                }
            }
        }
        Ok(())
    }

    /// Writes all the entries of one row.
    fn join(&self, row: usize, indices: &[u8], values: &[u8], out: &mut [u8]) -> Result<()> {
        fn of_values<const INDEX: usize>(size: usize) -> Join {
            match size {
                1 => join::<INDEX, 1, 8>,
                2 => join::<INDEX, 2, 8>,
                4 => join::<INDEX, 4, 8>,
                _ => join::<INDEX, 8, 16>,
            }
        }
        let join = match self.index_dtype.size() {
            1 => of_values::<1>,
            2 => of_values::<2>,
            4 => of_values::<4>,
            _ => of_values::<8>,
        }(self.dtype.size());
        // The bits of a short negative index may be those of an element.
        let end = match self.index_dtype {
            DType::I8 => self.row_elements.min(1 << 7),
            DType::I16 => self.row_elements.min(1 << 15),
            _ => self.row_elements,
        };
        join(self.dtype, end, indices, values, out).map_err(|bits| {
            let (row, index) = (self.first_row + row as u64, integer(self.index_dtype, bits));
            (self.blame)(
                FormatKind::Damaged
                    .because(format!("row {row} has the index {index}, outside its {} elements", self.row_elements)),
            )
        })
    }
}

impl Source for Csr {
    /// Whole rows are read, since only they show which entries share an element.
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let (starts, entry_bytes) = (&self.starts[..], self.dtype.entry_bytes() as u64);
        let (mut pieces, mut entries) = (Vec::new(), 0);
        for mut request in requests.iter_mut().map(Request::reborrow) {
            while !request.out.is_empty() {
                let first = starts.partition_point(|&start| start * entry_bytes <= request.offset) - 1;
                let limit = (request.end() / entry_bytes).min(starts[first] + STEP_ENTRIES);
                // A subset asks for single rows, which need no second search.
                let count = if starts[first + 1] >= limit {
                    1
                } else {
                    starts[first..].partition_point(|&start| start < limit)
                };
                pieces.push((
                    first..first + count,
                    request.split_off(starts[first + count] * entry_bytes - request.offset),
                ));
                entries += starts[first + count] - starts[first];
                if entries >= STEP_ENTRIES {
                    self.read_rows(&mut pieces, std::mem::take(&mut entries))?;
                }
            }
        }
        self.read_rows(&mut pieces, entries)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let entry_bytes = self.dtype.entry_bytes() as u64;
        self.arrays().into_iter().try_for_each(|(array, size)| {
            let stored = ranges.iter().map(|bytes| bytes.start / entry_bytes * size..bytes.end / entry_bytes * size);
            array.backing(&Vec::from_iter(stored), found)
        })
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

impl fmt::Debug for Csr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Csr").field("row_elements", &self.row_elements).finish_non_exhaustive()
    }
}

/// The number that the bits of an integer stand for.
pub(crate) fn integer(dtype: DType, bits: u64) -> i128 {
    match dtype {
        DType::I8 => (bits as i8).into(),
        DType::I16 => (bits as i16).into(),
        DType::I32 => (bits as i32).into(),
        DType::I64 => (bits as i64).into(),
        _ => bits.into(),
    }
}

type Join = fn(DType, u64, &[u8], &[u8], &mut [u8]) -> Result<(), u64>;

/// Makes the entries of one row, or gives the bits of an index that lies outside it.
fn join<const INDEX: usize, const VALUE: usize, const ENTRY: usize>(
    dtype: DType,
    row_elements: u64,
    indices: &[u8],
    values: &[u8],
    out: &mut [u8],
) -> Result<(), u64> {
    let entries = out.as_chunks_mut::<ENTRY>().0;
    let (mut next, mut rising) = (0, true);
    let pairs = indices.as_chunks::<INDEX>().0.iter().zip(values.as_chunks::<VALUE>().0);
    for ((index, value), out) in pairs.zip(&mut *entries) {
        let (mut bits, mut entry) = ([0; 8], [0; ENTRY]);
        bits[..INDEX].copy_from_slice(index);
        let element = u64::from_le_bytes(bits);
        if element >= row_elements {
            return Err(element);
        }
        (next, rising) = (element + 1, rising & (element >= next));
        entry[..4].copy_from_slice(&bits[..4]);
        entry[ENTRY / 2..][..VALUE].copy_from_slice(value);
        *out = entry;
    }
    if !rising {
        let element = |entry: &[u8; ENTRY]| u32::from_le_bytes([entry[0], entry[1], entry[2], entry[3]]);
        // A stable sort, so that floats are summed in their stored order, as SciPy's `toarray` does.
        entries.sort_by_key(element);
        for run in entries.chunk_by_mut(|a, b| element(a) == element(b)) {
            let (sum, repeats) = run.split_first_mut().expect("no run is empty");
            for repeat in repeats {
                add_element(dtype, &mut sum[ENTRY / 2..][..VALUE], &repeat[ENTRY / 2..][..VALUE]);
                repeat[..4].copy_from_slice(&NO_ELEMENT.to_le_bytes());
            }
        }
    }
    Ok(())
}

/// Adds as NumPy does: integers wrap, and bools give their logical or.
pub(crate) fn add_element(dtype: DType, sum: &mut [u8], value: &[u8]) {
    fn by<T: bytemuck::Pod>(sum: &mut [u8], value: &[u8], add: fn(T, T) -> T) {
        let total = add(bytemuck::pod_read_unaligned(sum), bytemuck::pod_read_unaligned(value));
        sum.copy_from_slice(bytemuck::bytes_of(&total));
    }
    match (dtype, dtype.size()) {
        (DType::Bool, _) => by::<u8>(sum, value, |a, b| u8::from(a | b != 0)),
        (DType::F16, _) => by::<f16>(sum, value, |a, b| a + b),
        (DType::BF16, _) => by::<bf16>(sum, value, |a, b| a + b),
        (DType::F32, _) => by::<f32>(sum, value, |a, b| a + b),
        (DType::F64, _) => by::<f64>(sum, value, |a, b| a + b),
        (_, 1) => by(sum, value, u8::wrapping_add),
        (_, 2) => by(sum, value, u16::wrapping_add),
        (_, 4) => by(sum, value, u32::wrapping_add),
        _ => by(sum, value, u64::wrapping_add),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Plain;
    use crate::tile::Tile;

    #[test]
    fn entries_read_the_same_in_any_pieces() {
        let tile = |values: Vec<u32>| Arc::new(Plain(Tile::from_vec(values, 7, 1).unwrap().into()));
        let csr = Csr {
            dtype: DType::U32,
            row_elements: 9,
            starts: vec![0, 0, 4, 4, 4, 5, 7, 7].into(),
            indices: tile(vec![5, 2, 5, 0, 8, 1, 3]),
            index_dtype: DType::U32,
            values: tile(vec![10, 20, 30, 40, 50, 60, 70]),
            first_row: 0,
            blame: Arc::new(|reason| Error::Data(reason.text)),
        };
        let due = [[0, 40], [2, 20], [5, 40], [NO_ELEMENT, 30], [8, 50], [1, 60], [3, 70]];
        for (start, end) in (0..=7).flat_map(|start| (start..=7).map(move |end| (start, end))) {
            let mut found = vec![[0u32; 2]; end - start];
            <dyn Source>::read_at(&csr, 8 * start as u64, bytemuck::cast_slice_mut(&mut found)).unwrap();
            assert_eq!(found, due[start..end]);
        }
    }

    #[test]
    fn a_short_negative_index_is_no_element() {
        let read = |index_dtype| {
            let tile = || Arc::new(Plain(Tile::from_vec(vec![0xFFFF_u16], 1, 1).unwrap().into()));
            let (starts, blame): (_, Blame) = (vec![0, 1].into(), Arc::new(|reason| Error::Data(reason.text)));
            let (dtype, row_elements, indices, values) = (DType::U16, 1 << 16, tile(), tile());
            let csr = Csr { dtype, row_elements, starts, indices, index_dtype, values, first_row: 0, blame };
            let mut found = [0u32; 2];
            <dyn Source>::read_at(&csr, 0, bytemuck::cast_slice_mut(&mut found)).map(|()| found)
        };
        assert_eq!(read(DType::U16).unwrap(), [0xFFFF; 2]);
        assert!(read(DType::I16).unwrap_err().to_string().contains("has the index -1"));
    }
}
