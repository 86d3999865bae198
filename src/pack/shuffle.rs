//! A full shuffle of any number of rows in bounded memory.
//!
//! A bijection gives each row its place in the output, which is cut into buckets that fit in memory. One pass deals
//! the rows to their buckets in a temporary file, where every bucket's size is known. A second puts each in order.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::reader::{BATCH, BATCH_BYTES, Buffer, Input, Reader, portions};
use crate::error::{Error, Result};
use crate::format::PackWriter;
use crate::memory;
use crate::order::{Bijection, Purpose, key};
use crate::temporary;

/// The size of a bucket, and of the buffers that all buckets share while rows are dealt.
pub(super) const BUCKET_BYTES: usize = 96 << 20;
const PIECE_BYTES: usize = 1 << 20;
const BUCKET: &str = "a bucket of the shuffle";

/// Records, each a row's place in its bucket as a `u32` and then its columns. A sparse or ragged one starts with its bytes, a `u64`.
struct Buckets {
    file: File,
    /// Where each bucket starts in the file, and then where the last ends.
    starts: Vec<u64>,
    bucket_rows: u64,
}

pub(super) fn shuffle(
    reader: &Reader,
    writer: &mut PackWriter,
    seed: u64,
    bucket_bytes: usize,
    report: &mut dyn FnMut(f64) -> Result<()>,
) -> Result<()> {
    let (rows, folder) = (reader.rows, writer.folder().to_owned());
    if rows == 0 {
        return Ok(());
    }
    let fault = |cause: io::Error| {
        Error::io(&folder, io::Error::new(cause.kind(), format!("the shuffle's temporary file failed: {cause}")))
    };
    let order = Bijection::new(rows, key(Purpose::Pack, seed, 0, 0));
    let buckets = Buckets::new(temporary::scratch(&folder).map_err(fault)?, reader, &order, bucket_bytes)?;
    let (bucket_rows, count) = (buckets.bucket_rows, buckets.starts.len() - 1);

    let buffer_bytes = (bucket_bytes / count).min(PIECE_BYTES);
    // Each bucket's buffer, and where that goes in the file.
    let mut dealt = memory::collect(buckets.starts[..count].iter().map(|&start| (Vec::new(), start)), BUCKET)?;
    dealt.iter_mut().try_for_each(|(buffer, _)| memory::reserve(buffer, buffer_bytes, BUCKET))?;
    let flush = |(buffer, offset): &mut (Vec<u8>, u64)| -> Result<()> {
        buckets.file.write_all_at(buffer, *offset).map_err(fault)?;
        *offset += buffer.len() as u64;
        buffer.clear();
        Ok(())
    };
    let (mut places, mut record) = (Vec::new(), Vec::new());
    reader.for_each(|batch, columns| {
        memory::resize(&mut places, (batch.end - batch.start) as usize, 0, BATCH)?;
        order.apply_run(batch.start, &mut places, |_, _| ());
        for (row, place) in places.iter().enumerate() {
            crate::watch::check_turn(row as u64)?;
            record.clear();
            record.extend_from_slice(&((place % bucket_rows) as u32).to_le_bytes());
            for (column, input) in columns.iter().zip(&reader.inputs) {
                let bytes = column.rows(row..row + 1, input.row_bytes);
                if input.lists.is_some() {
                    memory::extend(&mut record, &bytes.len().to_le_bytes(), BATCH)?;
                }
                memory::extend(&mut record, bytes, BATCH)?;
            }
            let bucket = &mut dealt[(place / bucket_rows) as usize];
            if bucket.0.len() + record.len() > buffer_bytes {
                flush(bucket)?;
            }
            memory::extend(&mut bucket.0, &record, BUCKET)?;
            if record.len() > buffer_bytes {
                flush(bucket)?;
                bucket.0.shrink_to(buffer_bytes);
            }
        }
        report(batch.end as f64 / rows as f64 / 2.0)
    })?;
    dealt.into_iter().try_for_each(|mut bucket| flush(&mut bucket))?;

    let (mut records, mut buffers) = (Vec::new(), vec![Buffer::default(); reader.inputs.len()]);
    for bucket in 0..count {
        let first_row = bucket as u64 * bucket_rows;
        let held = bucket_rows.min(rows - first_row);
        let bytes = buckets.starts[bucket + 1] - buckets.starts[bucket];
        memory::resize(&mut records, bytes as usize, 0, BUCKET)?;
        buckets.take(bucket, &mut records).map_err(fault)?;
        let damaged = || fault(io::Error::other("it came back damaged"));
        let offsets = sort(&records, memory::filled(held as usize, 0, BUCKET)?, &reader.inputs).ok_or_else(damaged)?;
        let mut left = &offsets[..];
        while !left.is_empty() {
            let taken = collect(&records, left, &reader.inputs, &mut buffers)?;
            writer.append_portions(taken as u64, &portions(&buffers))?;
            left = &left[taken..];
        }
        report(0.5 + (first_row + held) as f64 / rows as f64 / 2.0)?;
    }
    Ok(())
}

impl Buckets {
    fn new(file: File, reader: &Reader, order: &Bijection, bucket_bytes: usize) -> Result<Self> {
        let (rows, varying) = (reader.rows, reader.inputs.iter().filter(|input| input.lists.is_some()).count() as u64);
        let framing = 4 + 8 * varying;
        let typical = framing + reader.bytes(0..rows).div_ceil(rows);
        // Sorting takes an offset for each row too.
        let bucket_rows = (bucket_bytes as u64 / (typical + 8)).max(1);
        let mut starts =
            memory::filled(rows.div_ceil(bucket_rows) as usize + 1, 0, "the list of the shuffle's buckets")?;
        if varying == 0 {
            (0..).zip(&mut starts).for_each(|(bucket, start)| *start = rows.min(bucket * bucket_rows) * typical);
        } else {
            for row in 0..rows {
                crate::watch::tick_turn("indexing", row, rows)?;
                starts[(order.apply(row) / bucket_rows) as usize + 1] += framing + reader.bytes(row..row + 1);
            }
            (1..starts.len()).for_each(|bucket| starts[bucket] += starts[bucket - 1]);
        }
        Ok(Self { file, starts, bucket_rows })
    }

    /// Reads a bucket, and gives its disk space back.
    fn take(&self, bucket: usize, records: &mut [u8]) -> io::Result<()> {
        let start = self.starts[bucket];
        self.file.read_exact_at(records, start)?;
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let _ = fallocate(
                &self.file,
                FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE,
                start,
                records.len() as u64,
            );
        }
        Ok(())
    }
}

/// Takes one column's bytes off the front of a record.
fn cell<'a>(record: &mut &'a [u8], input: &Input) -> Option<&'a [u8]> {
    let bytes = match input.lists {
        Some(_) => usize::from_le_bytes(record.split_off(..8)?.try_into().ok()?),
        None => input.row_bytes,
    };
    record.split_off(..bytes)
}

/// Fills `offsets`, which are zeros, for each place in a bucket with where that row's columns start in `records`.
fn sort(records: &[u8], mut offsets: Vec<usize>, inputs: &[Input]) -> Option<Vec<usize>> {
    let mut rest = records;
    while !rest.is_empty() {
        let place = u32::from_le_bytes(rest.split_off(..4)?.try_into().ok()?);
        *offsets.get_mut(place as usize)? = records.len() - rest.len();
        inputs.iter().try_for_each(|input| cell(&mut rest, input).map(drop))?;
    }
    (!offsets.contains(&0)).then_some(offsets)
}

/// Fills `buffers` with a batch of the rows at `offsets`, and returns how many those are.
fn collect(records: &[u8], offsets: &[usize], inputs: &[Input], buffers: &mut [Buffer]) -> Result<usize> {
    for (buffer, input) in buffers.iter_mut().zip(inputs) {
        buffer.bytes.clear();
        buffer.borders = Vec::from_iter(input.lists.as_ref().map(|_| 0));
    }
    let (mut rows, mut bytes) = (0, 0);
    while rows < offsets.len() && bytes < BATCH_BYTES as usize {
        let mut record = &records[offsets[rows]..];
        for (buffer, input) in buffers.iter_mut().zip(inputs) {
            let cell = cell(&mut record, input).expect("sorting went through every record");
            memory::extend(&mut buffer.bytes, cell, BATCH)?;
            if input.lists.is_some() {
                memory::push(&mut buffer.borders, buffer.bytes.len(), BATCH)?;
            }
        }
        (rows, bytes) = (rows + 1, bytes + (records.len() - offsets[rows] - record.len()));
    }
    Ok(rows)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::{Declared, Settings};
    use crate::{Dataset, Packer, Tile};

    #[test]
    fn the_order_does_not_depend_on_the_buckets() {
        let x = Dataset::from_vec("x", Vec::from_iter(0..3000u16), &[1000, 3]).unwrap();
        let tile = |values: Vec<u32>| Tile::from_vec(values.clone(), values.len() as u64, 1).unwrap();
        let indptr = tile((0..=1000).map(|row| row * row / 500).collect());
        let [values, indices] = [2000, 7].map(|range| tile((0..2000).map(|at| at % range).collect()));
        let sparse = Dataset::from_csr("y", values, indices, indptr, &[7]).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let [whole, cut] = ["whole.bpk", "cut.bpk"].map(|name| folder.path().join(name));
        let sets = [Dataset::join([x.clone(), sparse]).unwrap(), x];
        for (data, bucket_bytes) in sets.iter().flat_map(|it| [1, 100, 3000, 17_999].map(|bytes| (it, bytes))) {
            Packer::new().shuffle(5).pack(data, &whole).unwrap();
            let reader = Reader::new(&data.default_columns(), 1000).unwrap();
            let columns = data.columns().iter().zip(&reader.inputs);
            let columns = columns.map(|(it, input)| Declared::new(it.field().unwrap(), None, input.lists.as_ref()));
            let mut writer =
                PackWriter::create(&cut, columns.collect(), Settings::default(), Vec::new(), &Dataset::options())
                    .unwrap();
            shuffle(&reader, &mut writer, 5, bucket_bytes, &mut |_| Ok(())).unwrap();
            writer.finish().unwrap();
            assert!(std::fs::read(&cut).unwrap() == std::fs::read(&whole).unwrap(), "{bucket_bytes}");
        }
    }
}
