//! A file's arrays as one stream of bytes and a description of it, and back.

use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key::{Key, Origin};
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::{Error, Result};
use crate::format::notes::Note;
use crate::format::{Array, array_bytes};
use crate::memory;
use crate::source::{Backing, Extent, Joined, Part, Plain, Request, Source};
use crate::store::File;
use crate::view::{Checksums, Layout, Lists, RaggedRows, Recipe, Sparse, SparseRows, TimeUnit, View};

const ALIGNMENT: u64 = 256;
const PURPOSE: &str = "the index of a column's rows";

/// All that opening a file gives.
pub(super) struct Converted {
    pub arrays: Vec<Array>,
    /// Those of the first pass over it, and those of the second.
    pub notes: [Vec<Note>; 2],
}

#[derive(Deserialize, Serialize)]
pub(super) struct Manifest {
    pub key: Key,
    /// Never 0.
    pub stream_bytes: u64,
    arrays: Vec<Described>,
    notes: [Vec<Note>; 2],
}

/// An [`Array`]. It keeps the properties that it has without a cache, since the order of rows follows from them.
#[derive(Deserialize, Serialize)]
struct Described {
    name: Option<String>,
    dtype: String,
    shape: Vec<u64>,
    rows: u64,
    row_bytes: u64,
    block_rows: u64,
    checksums: Checksums,
    classes: Option<Vec<String>>,
    unit: Option<TimeUnit>,
    recipe: Arc<Recipe>,
    place: Place,
}

#[derive(Deserialize, Serialize)]
enum Place {
    /// These ranges of the file itself, which needed no conversion.
    Origin(Vec<Range<u64>>),
    /// This range of the stream.
    Dense(Range<u64>),
    /// Two ranges of the stream, as [`Sparse`] has them.
    Sparse { starts: Range<u64>, entries: Range<u64> },
    /// The index of ragged rows in the stream, and where their entries lie, which have so many bytes.
    Ragged { starts: Range<u64>, entries: Box<Place>, bytes: u64 },
}

impl Place {
    fn is_in_origin(&self) -> bool {
        match self {
            Self::Origin(_) => true,
            Self::Ragged { entries, .. } => entries.is_in_origin(),
            Self::Dense(_) | Self::Sparse { .. } => false,
        }
    }
}

/// Sources end to end, each aligned.
struct Parts {
    sources: Vec<(Arc<dyn Source>, u64)>,
    end: u64,
    zeros: Arc<dyn Source>,
}

impl Parts {
    fn push(&mut self, source: Arc<dyn Source>, bytes: u64) -> Range<u64> {
        let (start, padding) = (self.end, bytes.next_multiple_of(ALIGNMENT) - bytes);
        self.sources.extend([(source, bytes), (Arc::clone(&self.zeros), padding)].into_iter().filter(|it| it.1 > 0));
        self.end += bytes + padding;
        start..start + bytes
    }

    fn place(&mut self, view: &View, origin: &Arc<File>) -> Result<Place> {
        let Some(lists) = view.lists_of_entries()? else {
            return self.place_bytes(view.source(), view.bytes(), origin);
        };
        let index = memory::concat(&[bytemuck::cast_slice::<u64, u8>(&lists.starts[..])], PURPOSE)?;
        let (index_bytes, bytes) = (index.len() as u64, lists.total() * lists.entry_bytes);
        let (starts, entries) = (self.push(lent(index)?, index_bytes), Arc::clone(&lists.entries));
        Ok(match view.ragged() {
            Some(_) => Place::Ragged { starts, entries: self.place_bytes(entries, bytes, origin)?.into(), bytes },
            None => Place::Sparse { starts, entries: self.push(entries, bytes) },
        })
    }

    fn place_bytes(&mut self, source: Arc<dyn Source>, bytes: u64, origin: &Arc<File>) -> Result<Place> {
        let is_in_origin = |extent: &Extent| Arc::ptr_eq(&extent.file, origin) && extent.checks.is_none();
        Ok(match source.extents()? {
            Some(extents) if !extents.is_empty() && extents.iter().all(is_in_origin) => {
                Place::Origin(extents.into_iter().map(|extent| extent.bytes).collect())
            }
            _ => Place::Dense(self.push(source, bytes)),
        })
    }
}

fn lent(bytes: Vec<u8>) -> Result<Arc<dyn Source>> {
    let file = File::lent(bytes);
    Ok(Arc::new(Plain(Extent::new(&file, 0, file.len())?)))
}

impl Manifest {
    /// The description of what `origin` was converted to, and the stream that goes with it.
    pub fn describe(key: Key, converted: &Converted, origin: &Arc<File>) -> Result<(Self, Arc<dyn Source>)> {
        let mut parts = Parts { sources: Vec::new(), end: 0, zeros: lent(vec![0; ALIGNMENT as usize])? };
        let describe = |Array { name, dtype, shape, view }: &Array| {
            let View { rows, row_bytes, block_rows, checksums, classes, unit, recipe, calls_user: _, layout: _ } =
                view.clone();
            let (name, dtype, shape) = (name.clone(), dtype.name().into(), shape.clone());
            let (classes, place) = (classes.as_deref().map(Vec::from), parts.place(view, origin)?);
            Ok(Described { name, dtype, shape, rows, row_bytes, block_rows, checksums, classes, unit, recipe, place })
        };
        let arrays = converted.arrays.iter().map(describe).collect::<Result<_>>()?;
        if parts.end == 0 {
            parts.push(Arc::clone(&parts.zeros), ALIGNMENT);
        }
        let manifest = Self { key, stream_bytes: parts.end, arrays, notes: converted.notes.clone() };
        Ok((manifest, Arc::new(Joined::new(parts.sources))))
    }

    /// The arrays, over `stream`. Nothing is read.
    pub fn restore(self, stream: &Arc<dyn Source>, origin: &Origin) -> Result<Converted> {
        let unsound = || contradiction(origin.path());
        let part = |range: Range<u64>, bytes: Option<u64>| -> Result<Arc<dyn Source>> {
            let fits = range.start <= range.end && range.end <= self.stream_bytes;
            let fits = fits && range.start.is_multiple_of(ALIGNMENT) && Some(range.end - range.start) == bytes;
            if fits { Ok(Arc::new(Part(Arc::clone(stream), range))) } else { Err(unsound()) }
        };
        let in_place = self.arrays.iter().any(|array| array.place.is_in_origin());
        let file = in_place.then(|| origin.open()).transpose()?;
        let run_of_bytes = |place: Place, bytes: Option<u64>| -> Result<Arc<dyn Source>> {
            let ranges = match place {
                Place::Dense(range) => return part(range, bytes),
                Place::Origin(ranges) => ranges,
                Place::Sparse { .. } | Place::Ragged { .. } => return Err(unsound()),
            };
            let file = file.as_ref().expect("it was opened for this");
            let extent = |it: Range<u64>| Extent::new(file, it.start, it.end.wrapping_sub(it.start));
            let extents = ranges.into_iter().map(extent).collect::<Result<Vec<_>>>()?;
            if extents.iter().try_fold(0u64, |sum, extent| sum.checked_add(extent.len())) != bytes {
                return Err(unsound());
            }
            let plain = |extent: Extent| (Arc::new(Plain(extent.clone())) as Arc<dyn Source>, extent.len());
            Ok(Arc::new(Joined::new(extents.into_iter().map(plain))))
        };
        let restore = |described| {
            let Described { name, dtype, shape, rows, row_bytes, block_rows, checksums, classes, unit, recipe, place } =
                described;
            let dtype = *DType::ALL.iter().find(|known| known.name() == dtype).ok_or_else(unsound)?;
            let (bytes, due) = (rows.checked_mul(row_bytes), array_bytes(dtype, &shape).map_err(|_| unsound())?);
            let is_shaped = bytes == Some(due) && rows == shape.first().copied().unwrap_or(1);
            if block_rows == 0 || !(is_shaped || dtype == DType::QFloat) {
                return Err(unsound());
            }
            let layout = match place {
                Place::Dense(_) | Place::Origin(_) => Layout::Dense(run_of_bytes(place, bytes)?),
                Place::Ragged { starts, entries, bytes } => {
                    let starts = part(starts, rows.checked_add(1).and_then(|count| count.checked_mul(8)))?;
                    let [_, 0, entry_shape @ ..] = &shape[..] else { return Err(unsound()) };
                    let entry_bytes = array_bytes(dtype, entry_shape).ok().filter(|&it| it > 0).ok_or_else(unsound)?;
                    let (entries, path) = (run_of_bytes(*entries, Some(bytes))?, origin.path().to_owned());
                    Layout::Ragged(RaggedRows::new(move || {
                        lists(&*starts, rows, entries.clone(), bytes, entry_bytes)?.ok_or_else(|| contradiction(&path))
                    }))
                }
                Place::Sparse { starts, entries } => {
                    let starts = part(starts, rows.checked_add(1).and_then(|count| count.checked_mul(8)))?;
                    let (bytes, row_elements) =
                        (entries.end.wrapping_sub(entries.start), row_bytes / dtype.size() as u64);
                    let (source, path) = (part(entries, Some(bytes))?, origin.path().into());
                    let entries = Arc::new(Entries { source, dtype, row_elements, path });
                    Layout::Sparse(SparseRows::new(dtype, row_elements, move || entries.open(&*starts, rows, bytes)))
                }
            };
            let view = View {
                rows,
                row_bytes,
                block_rows,
                checksums,
                classes: classes.map(Into::into),
                unit,
                recipe,
                calls_user: false,
                layout,
            };
            Ok(Array { name, dtype, shape, view })
        };
        Ok(Converted { arrays: self.arrays.into_iter().map(restore).collect::<Result<_>>()?, notes: self.notes })
    }
}

/// None unless the `rows` of `index` have just the `bytes` of `entries`.
fn lists(
    index: &dyn Source,
    rows: u64,
    entries: Arc<dyn Source>,
    bytes: u64,
    entry_bytes: u64,
) -> Result<Option<Lists>> {
    let mut starts = memory::filled(rows as usize + 1, 0u64, PURPOSE)?;
    index.read_at(0, bytemuck::cast_slice_mut(&mut starts))?;
    let fits = starts[0] == 0 && starts.is_sorted() && starts[rows as usize].checked_mul(entry_bytes) == Some(bytes);
    Ok(fits.then(|| Lists { starts: starts.into(), entry_bytes, entries }))
}

fn contradiction(path: &std::path::Path) -> Error {
    Error::format(path, "its cache entry contradicts itself; clear the cache")
}

/// The entries of sparse rows. A device writes where they say, so a right checksum is not trust enough.
#[derive(Debug)]
struct Entries {
    source: Arc<dyn Source>,
    dtype: DType,
    row_elements: u64,
    path: std::path::PathBuf,
}

impl Entries {
    fn open(self: &Arc<Self>, index: &dyn Source, rows: u64, bytes: u64) -> Result<Sparse> {
        lists(index, rows, self.clone(), bytes, self.dtype.entry_bytes() as u64)?.ok_or_else(|| self.unsound())
    }

    fn unsound(&self) -> Error {
        Error::format(&self.path, "its cache entry has sparse rows that do not fit their shape; clear the cache")
    }
}

impl Source for Entries {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.source.read(requests)?;
        let all = requests.iter().flat_map(|request| request.out.chunks_exact(self.dtype.entry_bytes()));
        let mut elements = all.map(|entry| u32::from_le_bytes([entry[0], entry[1], entry[2], entry[3]]));
        let fit = elements.all(|element| element == NO_ELEMENT || u64::from(element) < self.row_elements);
        if fit { Ok(()) } else { Err(self.unsound()) }
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.source.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
