//! A matrix that is stored by columns, converted to rows when it is first read.
//!
//! Its entries are counted, dealt to bands of rows in one temporary file, and sorted band by band into another. So the
//! time grows with the entries, and the memory only with the rows.

use std::path::PathBuf;
use std::sync::Arc;

use super::element::{Element, Fault};
use crate::dtype::NO_ELEMENT;
use crate::error::{Error, FormatKind, Result};
use crate::format::{Array, OpenOptions, Spill};
use crate::memory::{self, Scratch};
use crate::source::{Extent, Plain};
use crate::store::File;
use crate::view::{Layout, Sparse, SparseRows};
use crate::watch;

const PURPOSE: &str = "converting a matrix from columns to rows";
/// Entries in a band, unless one row has more.
const BAND_ENTRIES: u64 = 1 << 20;
/// Shared among the bands.
const BUFFERS_BYTES: usize = 32 << 20;
const MAX_GENES: u64 = 1 << 31;

/// `transposed` has a row for each gene.
pub(super) fn by_rows(transposed: Array, element: &Element, options: &OpenOptions) -> Result<Array, Fault> {
    let (dtype, genes, rows) = (transposed.dtype, transposed.shape[0], transposed.shape[1]);
    if genes > MAX_GENES {
        let text = format!("its rows have {genes} elements, past the limit of 2^31");
        return Err(element.blame()(FormatKind::Limit.because(text)).into());
    }
    let calls_user = transposed.view.calls_user;
    let job = Job { rows, origin: element.tree.path().into(), options: options.allowing_conversion() };
    let open = move || job.convert(transposed.view.sparse()?.expect("it is sparse"), BAND_ENTRIES);
    let mut array = Array::new(dtype, vec![rows, genes], Layout::Sparse(SparseRows::new(dtype, genes, open)));
    array.view.calls_user = calls_user;
    Ok(array)
}

struct Job {
    rows: u64,
    origin: PathBuf,
    options: OpenOptions,
}

impl Job {
    fn convert(&self, columns: &Sparse, band_entries: u64) -> Result<Sparse> {
        let mut starts = memory::filled(self.rows as usize + 1, 0u64, PURPOSE)?;
        let count = |row: u32, _, _: &[u8]| {
            starts[row as usize + 1] += 1;
            Ok(())
        };
        watch::part("converting", 0, 3, || each_entry(columns, count))?;
        (1..starts.len()).for_each(|row| starts[row] += starts[row - 1]);

        // The first row of each band, and then the number of rows.
        let mut bands = vec![0];
        while let Some(&first) = bands.last().filter(|&&first| first < self.rows as usize) {
            let fitting = starts[first + 1..].partition_point(|end| end - starts[first] <= band_entries);
            bands.push(first + fitting.max(1));
        }
        let dealt = watch::part("converting", 1, 3, || self.deal(columns, &starts, &bands))?;
        let entries = watch::part("converting", 2, 3, || self.sort(&dealt, &starts, &bands, columns.entry_bytes))?;
        Ok(Sparse { starts: starts.into(), entries: Arc::new(Plain(entries)), entry_bytes: columns.entry_bytes })
    }

    /// Each band's records: a row as u32, and then its entry.
    fn deal(&self, columns: &Sparse, starts: &[u64], bands: &[usize]) -> Result<Arc<File>> {
        let record_bytes = 4 + columns.entry_bytes;
        let options = self.options.clone().pack_hint(false);
        let spill = Spill::with_length(&self.origin, &options, starts[self.rows as usize] * record_bytes)?;
        let most = (BUFFERS_BYTES / bands.len()).clamp(4 << 10, 256 << 10);
        let mut buffers = Vec::from_iter(bands.iter().map(|&first| (starts[first] * record_bytes, Vec::new())));
        each_entry(columns, |row, gene, entry| {
            let (offset, buffer) = &mut buffers[bands.partition_point(|&first| first <= row as usize) - 1];
            memory::extend(buffer, bytemuck::bytes_of(&[row, gene]), PURPOSE)?;
            memory::extend(buffer, &entry[4..], PURPOSE)?;
            if buffer.len() + record_bytes as usize > most {
                spill.write_at(*offset, buffer)?;
                *offset += buffer.len() as u64;
                buffer.clear();
            }
            Ok(())
        })?;
        buffers.iter().try_for_each(|(offset, buffer)| spill.write_at(*offset, buffer))?;
        spill.finish()
    }

    fn sort(&self, dealt: &File, starts: &[u64], bands: &[usize], entry_bytes: u64) -> Result<Extent> {
        let (total, size) = (starts[self.rows as usize], entry_bytes as usize);
        let spill = Spill::with_length(&self.origin, &self.options, total * entry_bytes)?;
        for band in bands.windows(2) {
            let (first, count) = (starts[band[0]], (starts[band[1]] - starts[band[0]]) as usize);
            watch::tick("converting", first, total)?;
            let (mut records, mut sorted) =
                (Scratch::new(count * (4 + size), PURPOSE)?, Scratch::new(count * size, PURPOSE)?);
            dealt.read_at(first * (4 + entry_bytes), &mut records)?;
            let mut next =
                memory::collect(starts[band[0]..band[1]].iter().map(|start| (start - first) as usize), PURPOSE)?;
            for record in records.chunks_exact(4 + size) {
                let row = bytemuck::pod_read_unaligned::<u32>(&record[..4]) as usize;
                // The two passes differ only if the matrix changed between them.
                let next = row.checked_sub(band[0]).and_then(|row| next.get_mut(row));
                let Some(next) = next.filter(|next| first + (**next as u64) < starts[row + 1]) else {
                    let change = "its matrix changed while it was converted".into();
                    return Err(Error::Changed { path: self.origin.clone(), change });
                };
                sorted[*next * size..][..size].copy_from_slice(&record[4..]);
                *next += 1;
            }
            spill.write_at(first * entry_bytes, &sorted)?;
        }
        Extent::new(&spill.finish()?, 0, total * entry_bytes)
    }
}

/// Calls `visit` with the row, the gene and the bytes of each entry.
fn each_entry(columns: &Sparse, mut visit: impl FnMut(u32, u32, &[u8]) -> Result<()>) -> Result<()> {
    const STEP_ENTRIES: u64 = 1 << 19;

    let (starts, mut first) = (&columns.starts, 0);
    while first < columns.rows() as usize {
        watch::tick("converting", starts[first], columns.total())?;
        // Whole columns, since a part of one costs as much.
        let end = first + starts[first + 1..].partition_point(|end| end - starts[first] <= STEP_ENTRIES).max(1);
        let bytes = columns.bytes(first as u64..end as u64);
        let mut step = Scratch::new((bytes.end - bytes.start) as usize, PURPOSE)?;
        columns.entries.read_at(bytes.start, &mut step)?;
        let mut entries = step.chunks_exact(columns.entry_bytes as usize);
        for gene in first..end {
            for entry in entries.by_ref().take((starts[gene + 1] - starts[gene]) as usize) {
                match bytemuck::pod_read_unaligned(&entry[..4]) {
                    NO_ELEMENT => {}
                    row => visit(row, gene as u32, entry)?,
                }
            }
        }
        first = end;
    }
    columns.entries.check(columns.bytes(0..columns.rows()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tile::Tile;

    #[test]
    fn bands_of_any_size_give_the_same_rows() {
        let stored = vec![4u32, 10, 0, 20, NO_ELEMENT, 99, 4, 30, 1, 40, 0, 50, 4, 60];
        let entries = Arc::new(Plain(Tile::from_vec(stored, 7, 2).unwrap().into()));
        let columns = Sparse { starts: vec![0, 3, 3, 5, 7].into(), entries, entry_bytes: 8 };
        let job = Job { rows: 6, origin: "x".into(), options: OpenOptions::default() };
        for band_entries in 1..8 {
            let (rows, mut found) = (job.convert(&columns, band_entries).unwrap(), [[0u32; 2]; 6]);
            rows.entries.read_at(0, bytemuck::cast_slice_mut(&mut found)).unwrap();
            assert_eq!(*rows.starts, [0, 2, 3, 3, 3, 6, 6]);
            assert_eq!(found, [[0, 20], [3, 50], [2, 40], [0, 10], [2, 30], [3, 60]]);
        }
    }
}
