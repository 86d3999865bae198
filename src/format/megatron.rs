//! Megatron's indexed datasets: bare tokens in `PREFIX.bin`, and where each sequence and document starts in `PREFIX.idx`.

use std::sync::Arc;

use super::{Array, Format, OpenOptions, Opened, Told, header, notes, require_length};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result};
use crate::source::{Extent, Plain};
use crate::store::{File, Kind, Location};
use crate::view::{Layout, Lists, RaggedRows};
use crate::{memory, watch};

/// The index is the file that is opened. Its extension is also IDX's, which marks it as data.
pub(super) const FORMAT: Format = Format { name: "Megatron", extensions: &[], told: Told::Magic(MAGIC), open };

const MAGIC: &[u8] = b"MMIDIDX\0\0";
const HEADER_BYTES: u64 = 34;
/// Of the index, read at once.
const STEP_BYTES: u64 = 256 << 10;
/// One name for all, so that the pairs of a folder are shards.
const COLUMN: &str = "tokens";
const REMEDY: &str = "copy both files again, from the same run";

/// The index that goes with `PREFIX`, if it is one of Megatron's.
pub(super) fn index_at(prefix: &Location) -> Option<Location> {
    let mut path = prefix.path().as_os_str().to_owned();
    path.push(".idx");
    let index = prefix.at(path);
    let is_ours = |file: Arc<File>| file.bytes(0..MAGIC.len() as u64).is_ok_and(|start| *start == *MAGIC);
    (matches!(index.kind(), Ok(Kind::File { .. })) && index.open().is_ok_and(is_ours)).then_some(index)
}

/// The index that goes with `PREFIX.bin`, if it is one of Megatron's.
pub(super) fn index_of(tokens: &Location) -> Option<Location> {
    let path = tokens.path();
    path.extension().filter(|it| *it == "bin").and_then(|_| index_at(&tokens.at(path.with_extension(""))))
}

struct Pair {
    index: Arc<File>,
    tokens: Arc<File>,
    token_bytes: u64,
    sequences: u64,
    /// The entries of the list of documents: the first sequence of each, and then the end of the last.
    marks: u64,
    /// The sequences that are in a document.
    closed: u64,
}

fn open(location: &Location, _: &OpenOptions) -> Result<Opened> {
    let index = location.open()?;
    let unsupported = |text: String| Error::format(index.path(), FormatKind::Unsupported.because(text));
    let head = header(&index, HEADER_BYTES as usize)?.into_owned();
    let [version, sequences, marks] = [9, 18, 26].map(|at| bytemuck::pod_read_unaligned::<u64>(&head[at..at + 8]));
    if version != 1 {
        return Err(unsupported(format!("this Megatron index has version {version}, and only version 1 can be read")));
    }
    let dtype = {
        use DType::{F32, F64, I8, I16, I32, I64, U8, U16};
        [U8, I8, I16, I32, I64, F64, F32, U16].get(usize::from(head[17]).wrapping_sub(1)).copied()
    };
    let dtype = dtype.ok_or_else(|| unsupported(format!("this Megatron index has the unknown dtype {}", head[17])))?;
    let end = sequences.saturating_mul(12).saturating_add(marks.saturating_mul(8)).saturating_add(HEADER_BYTES);
    // Only its length tells that it also has a byte for each sequence's mode.
    if sequences > 0 && index.len() == end.saturating_add(sequences) && index.len() > end {
        notes::warn(index.path(), "leaving out the modes of its sequences; only the tokens are read");
    } else {
        require_length(&index, &format!("its index of {sequences} sequences"), end)?;
    }

    let tokens = tokens_of(location)?;
    let mut pair = Pair { index, tokens, token_bytes: dtype.size() as u64, sequences, marks, closed: 0 };
    pair.closed = pair.check_ends()?;
    let shape = vec![pair.rows(), 0];
    let rows = RaggedRows::at(pair.index.is_far(), move || pair.lists());
    Ok(Array::new(dtype, shape, Layout::Ragged(rows)).named(COLUMN).into())
}

fn tokens_of(index: &Location) -> Result<Arc<File>> {
    let tokens = index.at(index.path().with_extension("bin"));
    match tokens.kind() {
        Ok(Kind::File { bytes: 0 }) => Ok(File::lent(Vec::new())),
        Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => {
            let reason = format!("its tokens, {:?}, are missing; keep the .idx and the .bin together", tokens.path());
            Err(Error::format(index, FormatKind::Missing.because(reason)))
        }
        _ => tokens.open(),
    }
}

impl Pair {
    /// A sequence after the last document, as `add_item` without `end_document` leaves it, is a row of its own.
    fn rows(&self) -> u64 {
        self.marks - 1 + (self.sequences - self.closed)
    }

    /// The lengths, the offsets and the documents, from their entry `first` on.
    fn arrays(&self, first: [u64; 3]) -> [Numbers<'_>; 3] {
        let places = [(0, 4), (4 * self.sequences, 8), (12 * self.sequences, 8)];
        std::array::from_fn(|nth| {
            let (start, width) = places[nth];
            let (file, next) = (&*self.index, HEADER_BYTES + start + first[nth] * width);
            if file.is_far() {
                file.fetch_range(next..next + STEP_BYTES);
            }
            Numbers { file, next, width, held: Vec::new() }
        })
    }

    /// Checks what needs no pass over the index, and returns the sequences that are in a document.
    fn check_ends(&mut self) -> Result<u64> {
        let (last, bytes) = (self.sequences.saturating_sub(1), self.tokens.len());
        let Some(last_mark) = self.marks.checked_sub(1) else { return Err(self.fault("it lists no document's start")) };
        let [mut lengths, mut offsets, mut marks] = self.arrays([last, last, last_mark]);
        let closed = marks.next()?;
        let end = match self.sequences {
            0 => 0,
            _ => i128::from(offsets.next()?) + i128::from(lengths.next()?) * i128::from(self.token_bytes),
        };
        if !(0..=self.sequences).contains(&(closed as u64)) {
            let (row, sequences) = (last_mark.saturating_sub(1), self.sequences);
            return Err(self.fault(&format!("row {row} (counted from 0) ends at sequence {closed}, of {sequences}")));
        }
        self.closed = closed as u64;
        if end != bytes.into() {
            // The pass finds the first row that is at fault.
            self.lists()?;
        }
        Ok(self.closed)
    }

    fn lists(&self) -> Result<Lists> {
        let (rows, bytes) = (self.rows(), self.tokens.len());
        let [mut lengths, mut offsets, mut marks] = self.arrays([0; 3]);
        if self.index.is_far() {
            // All of it is read, and it is far smaller than the tokens.
            self.index.fetch_range(0..self.index.len());
        }
        if marks.next()? != 0 {
            return Err(self.fault("row 0 does not start at the first sequence"));
        }
        let (mut starts, mut sequence, mut end) = (vec![0], 0, 0);
        memory::reserve(&mut starts, rows as usize, "the index of a column's rows")?;
        for row in 0..rows {
            watch::tick_turn("indexing", row, rows)?;
            let fault = |what: String| Err(self.fault(&format!("row {row} (counted from 0) {what}")));
            let (until, most) = match row < self.marks - 1 {
                true => (marks.next()?, self.closed),
                false => (sequence as i64 + 1, self.sequences),
            };
            if !(sequence..=most).contains(&(until as u64)) {
                return fault(format!("runs from sequence {sequence} to {until}, of {most}"));
            }
            for sequence in std::mem::replace(&mut sequence, until as u64)..sequence {
                watch::check_turn(sequence)?;
                let (length, offset) = (lengths.next()?, offsets.next()?);
                if length < 0 || offset as u64 != end {
                    return fault(format!("has {length} tokens at byte {offset}, where byte {end} is next"));
                }
                end += length as u64 * self.token_bytes;
                if end > bytes {
                    return fault(format!("reaches byte {end} of the .bin, which has {bytes}"));
                }
            }
            starts.push(end / self.token_bytes);
        }
        if end != bytes {
            let last = rows.checked_sub(1).map_or("it".into(), |row| format!("its last, row {row} (counted from 0),"));
            return Err(self.fault(&format!("{last} ends at byte {end} of the .bin, which has {bytes}")));
        }
        self.index.check()?;
        let entries = Arc::new(Plain(Extent::new(&self.tokens, 0, bytes)?));
        Ok(Lists { starts: starts.into(), entries, entry_bytes: self.token_bytes })
    }

    fn fault(&self, what: &str) -> Error {
        let reason = format!("this Megatron index is damaged, or does not match its .bin: {what}; {REMEDY}");
        self.index
            .check()
            .err()
            .unwrap_or_else(|| Error::format(self.index.path(), FormatKind::Damaged.because(reason)))
    }
}

/// The signed integers of a file from some place on, which need not be aligned.
struct Numbers<'a> {
    file: &'a File,
    next: u64,
    /// 4 or 8.
    width: u64,
    /// Those that were read ahead, last first.
    held: Vec<i64>,
}

impl Numbers<'_> {
    /// The file has one more.
    #[inline]
    fn next(&mut self) -> Result<i64> {
        if self.held.is_empty() {
            self.read_more()?;
        }
        Ok(self.held.pop().expect("at least one was read"))
    }

    fn read_more(&mut self) -> Result<()> {
        let length = STEP_BYTES.min(self.file.len() - self.next) / self.width * self.width;
        let mut bytes = memory::Scratch::new(length as usize, "a step of an index")?;
        self.file.read_at(self.next, &mut bytes)?;
        self.next += length;
        self.file.read_ahead(self.next..self.file.len().min(self.next + STEP_BYTES));
        match self.width {
            4 => self.held.extend(bytes.as_chunks().0.iter().rev().map(|&it| i64::from(i32::from_le_bytes(it)))),
            _ => self.held.extend(bytes.as_chunks().0.iter().rev().map(|&it| i64::from_le_bytes(it))),
        }
        Ok(())
    }
}
