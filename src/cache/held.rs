//! A cache's memory: the fill, the leftover, and the rows kept between fills.

use std::ops::Range;
use std::sync::Arc;

use super::rows::Rows;
use crate::device::{Backend, Bytes, Cached, GatherColumn, Memory, Order, Queue};
use crate::dtype::Field;
use crate::error::{Error, Result};
use crate::fill::Reuse;
use crate::order::Bijection;
use crate::transform::Transform;

pub(super) struct Held {
    backend: Arc<dyn Backend>,
    fields: Vec<Field>,
    capacity: usize,
    fill: Vec<Cached>,
    rows: usize,
    /// Where kept rows wait while the fill is overwritten.
    kept: Vec<Memory>,
    /// The part of the last push that overflowed. It grows to the largest overflow so far.
    leftover: Vec<Memory>,
    leftover_capacity: usize,
    leftover_rows: Range<usize>,
    /// Outgrown leftovers, where they must not be freed, since that waits for the whole device.
    outgrown: Option<Vec<Memory>>,
}

fn bytes(field: &Field, rows: Range<usize>) -> Range<usize> {
    rows.start * field.row_bytes()..rows.end * field.row_bytes()
}

fn rows_of(column: &mut Cached) -> &mut Memory {
    column.memory_mut().0.expect("pushed rows are copied")
}

fn allocate_all(backend: &dyn Backend, fields: &[Field], rows: usize, what: &str) -> Result<Vec<Memory>> {
    fields.iter().filter(|_| rows > 0).map(|field| backend.allocate_rows(field, rows as u64, what)).collect()
}

impl Held {
    pub fn new(
        backend: Arc<dyn Backend>,
        fields: Vec<Field>,
        capacity: usize,
        kept_rows: usize,
        reuse: Reuse,
    ) -> Result<Self> {
        let fill = allocate_all(&*backend, &fields, capacity, "the cache")?;
        Ok(Self {
            fill: fill.into_iter().map(|rows| Cached::Dense(Bytes::Copied(rows))).collect(),
            kept: allocate_all(&*backend, &fields, kept_rows, "the kept part")?,
            outgrown: reuse.forbids_freeing(&*backend).then(Vec::new),
            backend,
            fields,
            capacity,
            rows: 0,
            leftover: Vec::new(),
            leftover_capacity: 0,
            leftover_rows: 0..0,
        })
    }

    pub fn backend(&self) -> &dyn Backend {
        &*self.backend
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn leftover_rows(&self) -> usize {
        self.leftover_rows.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows == self.capacity
    }

    pub fn clear(&mut self) {
        self.rows = 0;
    }

    /// The fill, for a gather that is ordered after all that was pushed.
    pub fn for_gather(&self) -> Result<&[Cached]> {
        self.backend.sequence(Queue::Upload, Queue::Gather)?;
        Ok(&self.fill)
    }

    fn count(&self, columns: &[Rows]) -> Result<usize> {
        if columns.len() != self.fields.len() {
            return Err(Error::usage(format!(
                "the cache has {} column(s), but {} were pushed",
                self.fields.len(),
                columns.len()
            )));
        }
        let mut first: Option<(&Field, usize)> = None;
        for (column, field) in columns.iter().zip(&self.fields) {
            let Some(rows) = column.count(field, &*self.backend)? else { continue };
            let (other, expected) = *first.get_or_insert((field, rows));
            if rows != expected {
                return Err(Error::column(
                    field.name(),
                    format!("{rows} rows were pushed, but {expected} for {:?}", other.name()),
                ));
            }
        }
        Ok(first.map_or(0, |(_, rows)| rows))
    }

    fn grow_leftover(&mut self, mut rows: usize) -> Result<()> {
        let allocate = |rows| {
            allocate_all(&*self.backend, &self.fields, rows, "the leftover")
                .map_err(|error| error.advising("push fewer rows at a time"))
        };
        match &mut self.outgrown {
            Some(outgrown) => {
                // Doubling keeps all the outgrown ones together smaller than the new one.
                rows = rows.max(2 * self.leftover_capacity);
                let grown = allocate(rows)?;
                outgrown.extend(std::mem::replace(&mut self.leftover, grown));
            }
            None => {
                (self.leftover, self.leftover_capacity) = (Vec::new(), 0);
                self.leftover = allocate(rows)?;
            }
        }
        self.leftover_capacity = rows;
        Ok(())
    }

    /// Takes all of the rows or none. The fill must have room.
    pub fn push(&mut self, columns: &[Rows]) -> Result<()> {
        let rows = self.count(columns)?;
        let fitting = rows.min(self.capacity - self.rows);
        let overflow = rows - fitting;
        if overflow > self.leftover_capacity {
            // Overflows vary from push to push; one less than the push covers all of them.
            self.grow_leftover(rows - 1)?;
        }
        let backend = &*self.backend;
        let mut streams: Vec<_> = columns.iter().filter_map(Rows::stream).map(Queue::Caller).collect();
        streams.dedup();
        streams.iter().try_for_each(|&stream| backend.sequence(stream, Queue::Upload))?;
        let sent = columns.iter().zip(&self.fields).enumerate().try_for_each(|(index, (column, field))| {
            let target = rows_of(&mut self.fill[index]).target(bytes(field, self.rows..self.rows + fitting));
            column.send(backend, bytes(field, 0..fitting), target)?;
            let Some(leftover) = self.leftover.get_mut(index) else { return Ok(()) };
            column.send(backend, bytes(field, fitting..rows), leftover.target(bytes(field, 0..overflow)))
        });
        // Also after a failure, since some copies may be queued.
        streams.iter().try_for_each(|&stream| backend.sequence(Queue::Upload, stream))?;
        sent?;
        (self.rows, self.leftover_rows) = (self.rows + fitting, 0..overflow);
        Ok(())
    }

    /// Opens the next fill with the rows at the last `kept` positions of `order`, and then the leftover.
    pub fn turn_over(&mut self, order: &Bijection, kept: usize) -> Result<()> {
        let backend = &*self.backend;
        if kept > 0 {
            let transforms: Vec<_> = self.fields.iter().map(Transform::copy).collect();
            let columns = transforms.iter().zip(&self.fill).zip(&mut self.kept).filter(|(_, memory)| memory.len() > 0);
            let mut columns: Vec<_> = columns
                .map(|((transform, fill), memory)| GatherColumn {
                    cached: fill,
                    transform,
                    tables: None,
                    target: memory.target(0..memory.len()),
                })
                .collect();
            backend.gather(Order::Permuted(order), (self.rows - kept) as u64..self.rows as u64, &mut columns)?;
        }
        backend.sequence(Queue::Gather, Queue::Upload)?;
        let moved = self.leftover_rows.len().min(self.capacity - kept);
        let moved_rows = self.leftover_rows.start..self.leftover_rows.start + moved;
        for (from, rows, at) in [(&self.kept, 0..kept, 0), (&self.leftover, moved_rows, kept)] {
            for ((field, from), fill) in self.fields.iter().zip(from).zip(&mut self.fill) {
                let origin = from.origin(bytes(field, rows.clone()));
                if origin.len() > 0 {
                    backend.copy(Queue::Upload, origin, rows_of(fill).target(bytes(field, at..at + rows.len())))?;
                }
            }
        }
        self.leftover_rows.start += moved;
        self.rows = kept + moved;
        Ok(())
    }
}
