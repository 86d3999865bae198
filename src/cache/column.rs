//! One column of a cache's fill, and how its kept rows get into the next one.

use std::mem;
use std::ops::Range;

use super::rows::Rows;
use crate::device::{Backend, Bytes, Cached, GatherColumn, Memory, Order, Origin, Place, Queue, Spaced};
use crate::dtype::{DType, Field};
use crate::error::Result;
use crate::order::Bijection;
use crate::transform::Transform;

/// Shorter rows are moved, since writing them one by one to scattered places would be slower than that.
const SHORTEST_STAYING_BYTES: usize = 256;
/// Rows from the host go to their places this many bytes at a time.
const LANDING_BYTES: usize = 16 << 20;

/// The room that a column needs beside its fill, to keep rows.
pub(super) enum Keeper {
    /// The fill is dense, and the kept rows wait in this memory while it is overwritten. It is empty if none are kept.
    Moves(Memory),
    /// The fill has a table of places, and only that is rearranged. New rows take the places of delivered ones.
    Stays {
        /// The next fill's table is made here.
        next_places: Memory,
        /// Where rows from the host arrive.
        landing: Memory,
    },
}

/// A column of the fill with its keeper.
pub(super) struct Column<'a> {
    pub backend: &'a dyn Backend,
    pub field: &'a Field,
    pub fill: &'a mut Cached,
    pub keeper: &'a mut Keeper,
}

/// Where `rows` of `field` lie, end to end.
pub(super) fn bytes(field: &Field, rows: Range<usize>) -> Range<usize> {
    rows.start * field.row_bytes()..rows.end * field.row_bytes()
}

/// Memory for a fill of `capacity` rows, of which `kept` stay for the next.
pub(super) fn allocate(backend: &dyn Backend, field: &Field, capacity: usize, kept: usize) -> Result<(Cached, Keeper)> {
    let mut rows = backend.allocate_rows(field, capacity as u64, "the cache")?;
    let row_bytes = field.row_bytes();
    if kept == 0 {
        return Ok((Cached::Dense(Bytes::Copied(rows)), Keeper::Moves(Memory::default())));
    }
    // The two tables must take less room than the kept rows would.
    let pays = row_bytes >= SHORTEST_STAYING_BYTES && 16 * capacity < kept * row_bytes;
    if !pays || !backend.can_scatter(&mut rows)? {
        let keeper = Keeper::Moves(backend.allocate_rows(field, kept as u64, "the kept part")?);
        return Ok((Cached::Dense(Bytes::Copied(rows)), keeper));
    }
    let table = || backend.allocate(8 * capacity, "the places of the cache's rows");
    let (mut places, next_places) = (table()?, table()?);
    backend.upload(places.target(0..8 * capacity), &mut |at, out| {
        for (out, frame) in out.as_chunks_mut().0.iter_mut().zip(at as u64 / 8..) {
            *out = Place { frame, before: 0, after: 0 }.pack().to_le_bytes();
        }
        Ok(())
    })?;
    let landing_rows = (LANDING_BYTES / row_bytes).min(kept - 16 * capacity / row_bytes).max(1);
    let landing = backend.allocate_rows(field, landing_rows as u64, "the arriving part")?;
    let fill = Cached::Windows { frames: Bytes::Copied(rows), frame_bytes: row_bytes, places };
    Ok((fill, Keeper::Stays { next_places, landing }))
}

/// Queues a copy of rows on the device into `fill`, where they become the rows from `first` on.
fn place(backend: &dyn Backend, field: &Field, fill: &mut Cached, rows: Origin, first: usize) -> Result<()> {
    if rows.len() == 0 {
        return Ok(());
    }
    let stride = field.row_bytes();
    let end = first + rows.len() / stride;
    match fill.memory_mut() {
        (Some(memory), None) => backend.copy(Queue::Upload, rows, memory.target(bytes(field, first..end))),
        (Some(memory), Some(places)) => {
            let (target, places) = (memory.target(0..memory.len()), Some(places.origin(8 * first..8 * end)));
            backend.scatter(Queue::Upload, rows, stride, Spaced { target, stride, places })
        }
        (None, _) => unreachable!("pushed rows are copied"),
    }
}

impl Column<'_> {
    /// Queues a copy of `rows` that are on the device. They become the fill's rows from `first` on.
    pub fn place(&mut self, rows: Origin, first: usize) -> Result<()> {
        place(self.backend, self.field, self.fill, rows, first)
    }

    /// Likewise for the first `count` rows of a push.
    pub fn push(&mut self, pushed: &Rows, count: usize, first: usize) -> Result<()> {
        let (backend, field) = (self.backend, self.field);
        match (pushed.on_device(), &mut *self.keeper) {
            (Some(all), _) => self.place(all.part(bytes(field, 0..count)), first),
            (None, Keeper::Moves(_)) => {
                let memory = self.fill.memory_mut().0.expect("pushed rows are copied");
                pushed.send(backend, bytes(field, 0..count), memory.target(bytes(field, first..first + count)))
            }
            (None, Keeper::Stays { landing, .. }) => {
                let step = landing.len() / field.row_bytes();
                (0..count).step_by(step).try_for_each(|start| {
                    let piece = bytes(field, start..count.min(start + step));
                    pushed.send(backend, piece.clone(), landing.target(0..piece.len()))?;
                    place(backend, field, self.fill, landing.origin(0..piece.len()), first + start)
                })
            }
        }
    }

    /// Queues on the gather queue the first step in keeping the rows at the last `kept` positions of `order`, which
    /// is that of a whole fill.
    pub fn set_aside(&mut self, order: &Bijection, kept: usize) -> Result<()> {
        let (all, served) = (order.rows(), order.rows() - kept as u64);
        let gather = |cached: &Cached, field: &Field, positions: Range<u64>, memory: &mut Memory, first: usize| {
            let target = memory.target(bytes(field, first..first + (positions.end - positions.start) as usize));
            let column = GatherColumn { cached, transform: &Transform::copy(field), tables: None, target };
            self.backend.gather(Order::Permuted(order), positions, &mut [column])
        };
        match &mut *self.keeper {
            Keeper::Moves(memory) if memory.len() == 0 => Ok(()),
            Keeper::Moves(memory) => gather(self.fill, self.field, served..all, memory, 0),
            Keeper::Stays { next_places, .. } => {
                let field = Field::new("places", DType::U64, &[])?;
                let places = self.fill.memory_mut().1.expect("rows that stay have places");
                let mut old = Cached::Dense(Bytes::Copied(mem::replace(places, mem::take(next_places))));
                let rearranged = gather(&old, &field, served..all, places, 0)
                    .and_then(|()| gather(&old, &field, 0..served, places, kept));
                *next_places = mem::take(old.memory_mut().0.expect("it was made so"));
                rearranged
            }
        }
    }

    /// Queues on the upload queue the second step, after which the kept rows are the fill's first.
    pub fn put_back(&mut self) -> Result<()> {
        match &*self.keeper {
            Keeper::Moves(kept) => place(self.backend, self.field, self.fill, kept.all(), 0),
            Keeper::Stays { .. } => Ok(()),
        }
    }
}
