//! A packed set in a far store. Its head describes it, and each shard is opened when its rows are first needed.

use std::ops::Range;
use std::sync::Arc;

use super::contents::{block_rows, columns, fault, form};
use super::description::{Description, RAGGED, SPARSE};
use super::set::{self, misplaced, open_member, require_rows};
use crate::error::{Error, Result, quoted};
use crate::fork::Lazy;
use crate::format::Array;
use crate::format::burnpack::container::Container;
use crate::parallel;
use crate::source::{Backing, Extent, Joined, Request, Source};
use crate::store::{File, Location};
use crate::view::{Checksums, Layout, Lists, RaggedRows, SparseRows, View};

struct Set {
    head: Location,
    file: Arc<File>,
    seal: Option<u32>,
    description: Description,
    shards: Vec<Shard>,
}

struct Shard {
    rows: Range<u64>,
    columns: Lazy<Vec<Array>>,
}

/// The head lists the rows of every shard.
pub(super) fn open(head: &Container, description: &Description) -> Result<Vec<Array>> {
    let counts = || description.shards.iter().filter_map(|entry| entry.rows);
    require_rows(head, description, counts().map(u128::from).sum())?;
    let shards = counts().scan(0, |next, count| {
        *next += count;
        Some(Shard { rows: *next - count..*next, columns: Lazy::default() })
    });
    let set = Arc::new(Set {
        head: head.location.clone(),
        file: head.file.clone(),
        seal: head.seal,
        description: description.clone(),
        shards: shards.collect(),
    });
    let block_rows = block_rows(&head.file, description)?;
    let array = |column: usize| {
        let entry = &description.columns[column];
        let (field, shape) = form(entry, description.rows)
            .map_err(|reason| fault(&head.file, reason.within(format!("column {}", quoted(&entry.name)))))?;
        let set = set.clone();
        let layout = match &*entry.kind {
            SPARSE => {
                let elements = field.row_elements() as u64;
                Layout::Sparse(SparseRows::at(true, field.dtype(), elements, move || set.lists(column)))
            }
            RAGGED => Layout::Ragged(RaggedRows::at(true, move || set.lists(column))),
            _ => Layout::Dense(Arc::new(Joined::new(set.shards.iter().enumerate().map(
                |(shard, Shard { rows, .. })| {
                    let part: Arc<dyn Source> = Arc::new(Part { set: set.clone(), shard, column });
                    (part, (rows.end - rows.start) * field.row_bytes() as u64)
                },
            )))),
        };
        let mut array = Array::new(field.dtype(), shape, layout).named(&entry.name);
        (array.view.block_rows, array.view.checksums) = (block_rows, Checksums::All);
        Ok(array)
    };
    (0..description.columns.len()).map(array).collect()
}

impl Set {
    fn columns(&self, shard: usize) -> Result<&[Array]> {
        let open = || {
            let entry = &self.description.shards[shard];
            let (container, stored) =
                open_member(&self.head, &self.description, entry).map_err(|error| self.explain(error))?;
            if stored.first_row != Some(self.shards[shard].rows.start) {
                return Err(misplaced(&self.head, entry));
            }
            columns(&container, &stored)
        };
        self.shards[shard].columns.get_or_make(open).map(Vec::as_slice)
    }

    /// Packing over a set removes its shards.
    fn explain(&self, error: Error) -> Error {
        if matches!(error, Error::Format { .. }) && set::read(&self.head).is_ok_and(|now| now.seal != self.seal) {
            return Error::Changed { path: self.head.path().into(), change: "it was packed again".into() };
        }
        error
    }

    /// The rows of a sparse or ragged column, for which every shard's lengths are read.
    fn lists(&self, column: usize) -> Result<Lists> {
        let view = |shard| Ok(&self.columns(shard)?[column].view);
        let whole = View::join(&parallel::requests("opening", true, self.shards.len(), view)?);
        Ok(whole.lists_of_entries()?.expect("its shards have the head's kind of column").clone())
    }
}

/// One shard's part of a dense column.
struct Part {
    set: Arc<Set>,
    shard: usize,
    column: usize,
}

impl Part {
    fn source(&self) -> Result<&dyn Source> {
        match &self.set.columns(self.shard)?[self.column].view.layout {
            Layout::Dense(source) => Ok(&**source),
            _ => unreachable!("its shard has the head's kind of column"),
        }
    }
}

impl Source for Part {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.source()?.read(requests)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        if self.set.shards[self.shard].columns.get().is_some() {
            return self.source()?.backing(ranges, found);
        }
        found.add(&self.set.file, []);
        if found.wants_ranges() {
            let ranges = ranges.to_vec();
            found.later(move |found| self.source()?.backing(&ranges, found));
        }
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

/// Without the set, which every part would repeat.
impl std::fmt::Debug for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Part").field("shard", &self.shard).field("column", &self.column).finish_non_exhaustive()
    }
}
