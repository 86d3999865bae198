//! A cache's memory: the fill, the leftover, and the rows kept between fills.

use std::ops::Range;
use std::sync::Arc;

use super::column::{self, Column, Keeper, bytes};
use super::rows::Rows;
use crate::device::{Backend, Cached, Memory, Queue};
use crate::dtype::Field;
use crate::error::{Error, Result};
use crate::fill::Reuse;
use crate::order::Bijection;

pub(super) struct Held {
    backend: Arc<dyn Backend>,
    fields: Vec<Field>,
    capacity: usize,
    fill: Vec<Cached>,
    rows: usize,
    keepers: Vec<Keeper>,
    /// The part of the last push that overflowed. It grows to the largest overflow so far.
    leftover: Vec<Memory>,
    leftover_capacity: usize,
    leftover_rows: Range<usize>,
    /// Outgrown leftovers, where they must not be freed, since that waits for the whole device.
    outgrown: Option<Vec<Memory>>,
}

fn columns_of<'a>(
    backend: &'a dyn Backend,
    fields: &'a [Field],
    fill: &'a mut [Cached],
    keepers: &'a mut [Keeper],
) -> Vec<Column<'a>> {
    fields
        .iter()
        .zip(fill)
        .zip(keepers)
        .map(|((field, fill), keeper)| Column { backend, field, fill, keeper })
        .collect()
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
        let allocate = |field| column::allocate(&*backend, field, capacity, kept_rows);
        let (fill, keepers) = fields.iter().map(allocate).collect::<Result<_>>()?;
        Ok(Self {
            fill,
            keepers,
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
        let mut held = columns_of(backend, &self.fields, &mut self.fill, &mut self.keepers);
        let sent = columns.iter().zip(&mut held).enumerate().try_for_each(|(index, (pushed, held))| {
            held.push(pushed, fitting, self.rows)?;
            let Some(leftover) = self.leftover.get_mut(index) else { return Ok(()) };
            pushed.send(backend, bytes(held.field, fitting..rows), leftover.target(bytes(held.field, 0..overflow)))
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
        let mut columns = columns_of(backend, &self.fields, &mut self.fill, &mut self.keepers);
        let keeping = if kept > 0 { &mut columns[..] } else { &mut [] };
        keeping.iter_mut().try_for_each(|column| column.set_aside(order, kept))?;
        backend.sequence(Queue::Gather, Queue::Upload)?;
        keeping.iter_mut().try_for_each(Column::put_back)?;
        let moved = self.leftover_rows.len().min(self.capacity - kept);
        let moved_rows = self.leftover_rows.start..self.leftover_rows.start + moved;
        for (column, leftover) in columns.iter_mut().zip(&self.leftover) {
            column.place(leftover.origin(bytes(column.field, moved_rows.clone())), kept)?;
        }
        self.leftover_rows.start += moved;
        self.rows = kept + moved;
        Ok(())
    }
}
