//! Arrays of text, which are read whole.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::chunks::Chunks;
use super::described::Described;
use super::element::Element;
use crate::codec::{Pipeline, decoded_bytes};
use crate::error::{Error, Failure, FormatKind, Reason, quoted};
use crate::format::grid::{Place, Places};
use crate::format::tree::Found;
use crate::{memory, parallel};

const MAX_STRINGS: u64 = 1 << 27;
const MAX_CHUNKS: u64 = 1 << 20;
const MAX_CHUNK_BYTES: u64 = 1 << 30;
const MAX_BYTES: u64 = 8 << 30;
/// They mostly wait.
const FAR_THREADS: usize = 16;
const PURPOSE: &str = "an array of text";

struct Reader<'a> {
    array: &'a Described,
    pipeline: Pipeline,
    /// The strings in a chunk, with those past the array's edge.
    cells: u64,
    /// Of all chunks so far.
    bytes: AtomicU64,
}

pub(super) fn read(name: &str, array: &Described, chunks: &Chunks) -> Found<Vec<String>> {
    let (shape, chunk_shape) = (&array.shape, &array.codecs.chunk_shape);
    if matches!(array.element, Element::Number(_)) {
        return Ok(Err(FormatKind::Unsupported.because("it holds numbers, not text")));
    }
    let counts = Vec::from_iter(shape.iter().zip(chunk_shape).map(|(length, chunk)| length.div_ceil(*chunk)));
    let [strings, cells, count] =
        [shape, chunk_shape, &counts].map(|it| it.iter().fold(1, |a, &b| b.saturating_mul(a)));
    let fill_bytes = strings.saturating_mul(array.fill.len() as u64);
    if strings.max(cells) > MAX_STRINGS || count > MAX_CHUNKS || fill_bytes > MAX_BYTES {
        return Ok(Err(FormatKind::Limit.because(format!(
            "it has {shape:?} strings in chunks of {chunk_shape:?}, past the limit of {MAX_STRINGS} strings, \
             {MAX_CHUNKS} chunks and 8 GiB; save integer codes in its place"
        ))));
    }
    let reader = match Pipeline::new(array.codecs.filters.clone()) {
        Ok(pipeline) => Reader { array, pipeline, cells, bytes: 0.into() },
        Err(reason) => return Ok(Err(reason)),
    };
    let threads = if chunks.head().is_far() { FAR_THREADS } else { parallel::threads(8) };
    let parts = parallel::map(count as usize, threads, |chunk| {
        let mut position = vec![0; counts.len()];
        counts.iter().zip(&mut position).rfold(chunk as u64, |rest, (count, at)| {
            *at = rest % count;
            rest / count
        });
        let Some(place) = chunks.find(&position)? else { return Ok(Vec::new()) };
        let within = |reason: Reason| reason.within(format_args!("array {}, chunk {position:?}", quoted(name)));
        reader.chunk(&place, &position).map_err(|it| it.or(|reason| Error::format(place.file.path(), within(reason))))
    })?;
    memory::require(fill_bytes as usize, PURPOSE)?;
    let mut all = memory::filled(strings as usize, String::from_utf8_lossy(&array.fill).into_owned(), PURPOSE)?;
    parts.into_iter().flatten().for_each(|(at, string)| all[at] = string);
    Ok(Ok(all))
}

impl Reader<'_> {
    /// A chunk's strings, each with its place in the array.
    fn chunk(&self, place: &Place, position: &[u64]) -> Result<Vec<(usize, String)>, Failure> {
        let (decoded, mut strings) = (self.decode(place)?, Vec::new());
        let mut rest = &decoded[..];
        if self.array.element == Element::Varying && length(&mut rest)? != self.cells {
            return Err(damaged(&format!("it does not hold the {} strings that are due", self.cells)));
        }
        memory::require(decoded.len(), PURPOSE)?;
        let mut at = vec![0; position.len()];
        for cell in 0..self.cells {
            let bytes = match self.array.element {
                Element::Wide(bytes) | Element::Narrow(bytes) => bytes,
                _ => length(&mut rest)?,
            };
            let stored = rest.split_off(..bytes as usize).ok_or_else(|| damaged(CUT))?;
            if let Some(at) = self.place(position, cell, &mut at) {
                let string = self.string(stored).ok_or_else(|| damaged("it holds text that is not valid Unicode"))?;
                memory::push(&mut strings, (at, string), PURPOSE)?;
            }
        }
        if rest.is_empty() { Ok(strings) } else { Err(damaged("it has bytes after its last string")) }
    }

    fn decode(&self, place: &Place) -> Result<Vec<u8>, Failure> {
        let buffer = |bytes: u64| {
            if bytes > MAX_CHUNK_BYTES || self.bytes.load(Relaxed) > MAX_BYTES {
                let text =
                    "its text is past the limit of 1 GiB in a chunk and 8 GiB in all; save integer codes in its place";
                return Err(Failure::from(FormatKind::Limit.because(text)));
            }
            Ok(memory::filled(bytes as usize, 0, PURPOSE)?)
        };
        let mut stored = buffer(place.bytes.end - place.bytes.start)?;
        place.file.read_at(place.bytes.start, &mut stored)?;
        let bytes = match self.array.element {
            Element::Wide(bytes) | Element::Narrow(bytes) => bytes.saturating_mul(self.cells),
            _ => decoded_bytes(&self.array.codecs.filters, &stored, MAX_CHUNK_BYTES)?,
        };
        let mut decoded = buffer(bytes)?;
        self.bytes.fetch_add(bytes, Relaxed);
        self.pipeline.undo(0, &stored, &mut decoded).map(|()| decoded)
    }

    /// Where a chunk's cell lies in row-major order, unless it is past the array's edge. `at` gets its coordinates.
    fn place(&self, position: &[u64], mut cell: u64, at: &mut [u64]) -> Option<usize> {
        for &axis in self.array.codecs.axes.iter().rev() {
            let length = self.array.codecs.chunk_shape[axis];
            (at[axis], cell) = (position[axis] * length + cell % length, cell / length);
        }
        let step = |all: u64, (&at, &length): (&u64, &u64)| (at < length).then(|| all * length + at);
        at.iter().zip(&self.array.shape).try_fold(0, step).map(|at| at as usize)
    }

    fn string(&self, stored: &[u8]) -> Option<String> {
        let mut string = if let Element::Wide(_) = self.array.element {
            let number = if self.array.codecs.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
            stored.as_chunks().0.iter().map(|&bytes| char::from_u32(number(bytes))).collect::<Option<_>>()?
        } else {
            str::from_utf8(stored).ok()?.to_owned()
        };
        if self.array.element != Element::Varying {
            string.truncate(string.trim_end_matches('\0').len());
        }
        Some(string)
    }
}

const CUT: &str = "its strings are cut off";

/// numcodecs starts a chunk with the count of its strings, and each of them with its length.
fn length(rest: &mut &[u8]) -> Result<u64, Failure> {
    let (bytes, after) = rest.split_first_chunk().ok_or_else(|| damaged(CUT))?;
    *rest = after;
    Ok(u32::from_le_bytes(*bytes).into())
}

fn damaged(text: &str) -> Failure {
    FormatKind::Damaged.because(text).into()
}
