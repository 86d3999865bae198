//! Rows whose elements have names, as genes do.
//!
//! These are the matrices of atlases. So they stay sparse through a change of order or of type, and their values are
//! checked as they are read, and not in a pass of their own.

use std::ops::Range;
use std::sync::Arc;

use super::converted::{Conversion, Converted};
use super::kind::{Layout, View};
use super::sparse::{Sparse, SparseRows};
use crate::dtype::{DType, NO_ELEMENT};
use crate::error::Result;
use crate::memory::{self, Scratch};
use crate::source::{Backing, Extent, Request, Source, units};

const PURPOSE: &str = "rows whose elements change their order or type";

impl View {
    /// The names of a row's elements.
    pub fn names(&self) -> Option<&Arc<[String]>> {
        self.recipe.names.as_ref()
    }

    pub fn with_names(mut self, names: Option<Arc<[String]>>) -> Self {
        if names.is_some() || self.names().is_some() {
            Arc::make_mut(&mut self.recipe).names = names;
        }
        self
    }

    /// Rows with the elements `names`. Each comes from the stored one in `sources`, or is zero. None comes twice.
    pub fn rearrange(&self, dtype: DType, sources: &Arc<[Option<u32>]>, names: &Arc<[String]>) -> Result<Self> {
        let (size, elements) = (dtype.size() as u64, sources.len() as u64);
        let layout = match &self.layout {
            Layout::Sparse(rows) => {
                let mut places = memory::filled((self.row_bytes / size) as usize, NO_ELEMENT, PURPOSE)?;
                for (place, source) in (0..).zip(&sources[..]) {
                    source.iter().for_each(|&source| places[source as usize] = place);
                }
                let (rows, places) = (rows.clone(), Arc::<[u32]>::from(places));
                Layout::Sparse(SparseRows::new(dtype, elements, move || {
                    let stored = rows.opened()?.clone();
                    Ok(Sparse {
                        entries: Arc::new(Renumbered { stored: stored.clone(), places: places.clone() }),
                        ..stored
                    })
                }))
            }
            Layout::Dense(_) | Layout::Ragged(_) | Layout::Windows(..) => {
                let (source, stored_bytes) = (self.source(), self.row_bytes);
                Layout::Dense(Arc::new(Rearranged { source, stored_bytes, size, sources: sources.clone() }))
            }
        };
        Ok(Self { row_bytes: elements * size, layout, ..self.clone() }.with_names(Some(names.clone())))
    }

    /// As [`convert`](Self::convert), for rows that are not ragged. Sparse ones stay so, and a value that would be lost
    /// is an error when it is read.
    pub fn convert_checking(&self, column: &str, conversion: Conversion) -> Self {
        let (elements, column) = (self.row_bytes / conversion.from.size() as u64, column.to_owned());
        let layout = match &self.layout {
            Layout::Sparse(rows) => {
                let rows = rows.clone();
                Layout::Sparse(SparseRows::new(conversion.to, elements, move || {
                    let Sparse { starts, entries: source, .. } = rows.opened()?.clone();
                    let entries = Arc::new(Retyped(Converted { column: column.clone(), source, conversion }));
                    Ok(Sparse { starts, entries, entry_bytes: conversion.to.entry_bytes() as u64 })
                }))
            }
            Layout::Dense(_) | Layout::Ragged(_) | Layout::Windows(..) => {
                Layout::Dense(Arc::new(Converted { column, source: self.source(), conversion }))
            }
        };
        Self { row_bytes: elements * conversion.to.size() as u64, classes: None, unit: None, layout, ..self.clone() }
    }
}

/// Entries whose elements have other places.
#[derive(Debug)]
struct Renumbered {
    stored: Sparse,
    places: Arc<[u32]>,
}

impl Source for Renumbered {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.stored.entries.read(requests)?;
        for entry in requests.iter_mut().flat_map(|it| it.out.chunks_exact_mut(self.stored.entry_bytes as usize)) {
            let place = self.places.get(bytemuck::pod_read_unaligned::<u32>(&entry[..4]) as usize);
            entry[..4].copy_from_slice(&place.unwrap_or(&NO_ELEMENT).to_le_bytes());
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.stored.entries.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

/// Entries whose values have another type.
#[derive(Debug)]
struct Retyped(Converted);

impl Retyped {
    fn stored(&self, bytes: &Range<u64>) -> Range<u64> {
        let [from, to] = [self.0.conversion.from, self.0.conversion.to].map(|dtype| dtype.entry_bytes() as u64);
        bytes.start / to * from..bytes.end / to * from
    }
}

impl Source for Retyped {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let Converted { source, conversion, .. } = &self.0;
        let (from, to) = (conversion.from, conversion.to);
        let count: usize = requests.iter().map(|request| request.out.len() / to.entry_bytes()).sum();
        let mut stored = Scratch::new(count * from.entry_bytes(), PURPOSE)?;
        source.read_ranges(requests.iter().map(|request| self.stored(&request.bytes())), &mut stored)?;
        let outs = requests.iter_mut().flat_map(|request| request.out.chunks_exact_mut(to.entry_bytes()));
        for ((element, value), out) in from.entries(&stored).zip(outs) {
            let value = if element == NO_ELEMENT { [0; 8] } else { self.0.apply(value)? };
            let (index, rest) = out.split_at_mut(to.entry_bytes() / 2);
            index.copy_from_slice(&u64::from(element).to_le_bytes()[..rest.len()]);
            rest.fill(0);
            rest[..to.size()].copy_from_slice(&value[..to.size()]);
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.0.source.backing(&Vec::from_iter(ranges.iter().map(|bytes| self.stored(bytes))), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

/// Dense rows with their elements in other places. They have at least one.
#[derive(Debug)]
struct Rearranged {
    source: Arc<dyn Source>,
    stored_bytes: u64,
    size: u64,
    sources: Arc<[Option<u32>]>,
}

impl Rearranged {
    fn rows(&self, bytes: &Range<u64>) -> Range<u64> {
        units(bytes, self.sources.len() as u64 * self.size)
    }
}

impl Source for Rearranged {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        /// Stored rows can be far longer than those that are asked for.
        const STEP_BYTES: u64 = 4 << 20;

        let (size, row_bytes) = (self.size as usize, self.sources.len() as u64 * self.size);
        for mut request in requests.iter_mut().map(Request::reborrow) {
            while !request.out.is_empty() {
                let rows = self.rows(&request.bytes());
                let end = rows.end.min(rows.start + STEP_BYTES.div_ceil(self.stored_bytes));
                let mut stored = Scratch::new(((end - rows.start) * self.stored_bytes) as usize, PURPOSE)?;
                self.source.read_at(rows.start * self.stored_bytes, &mut stored)?;
                let skipped = (request.offset % row_bytes / self.size) as usize;
                let part = request.split_off(end * row_bytes - request.offset);
                let rows = stored.chunks_exact(self.stored_bytes as usize);
                let elements = rows.flat_map(|row| self.sources.iter().map(move |source| (row, source))).skip(skipped);
                for ((row, source), out) in elements.zip(part.out.chunks_exact_mut(size)) {
                    out.copy_from_slice(
                        source.map_or(&[0; 8][..size], |source| &row[source as usize * size..][..size]),
                    );
                }
            }
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let stored = ranges.iter().map(|bytes| self.rows(bytes));
        let stored = stored.map(|rows| rows.start * self.stored_bytes..rows.end * self.stored_bytes);
        self.source.backing(&Vec::from_iter(stored), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
