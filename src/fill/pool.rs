//! Slabs, and when their memory may be written again.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use super::shapes::Cut;
use crate::device::{Backend, Event, FreeSlab, Memory, Origin, Queue, Stream, Target};
use crate::dtype::Field;
use crate::error::Result;
use crate::fork::{self, lock};

/// When a dropped bunch's GPU memory may be written again. Dropping it does not show that its kernels have run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reuse {
    /// After the whole device has been waited for, which a loader does in the background. Safe on any stream.
    ///
    /// The wait leaves a CUDA graph capture alone if the driver's frees wait for the device, which is checked once.
    #[default]
    AfterDevice,
    /// After the work that was queued, at the drop, on the streams given to [`Tensor::ready_on`](crate::Tensor::ready_on).
    ///
    /// Nothing then waits for the whole device, on any driver. No other stream may use the bunch.
    AfterStreams,
}

impl Reuse {
    /// Whether outgrown memory must be kept. Freeing it would wait for the whole device.
    pub(crate) fn forbids_freeing(self, backend: &dyn Backend) -> bool {
        self == Self::AfterStreams && backend.policy().freeing_blocks
    }
}

struct Free {
    memory: Memory,
    /// It is writable once these are done.
    readers: Vec<Event>,
    /// The thread that last wrote it, whose core may still have it cached.
    writer: Option<ThreadId>,
}

impl From<Memory> for Free {
    fn from(memory: Memory) -> Self {
        Self { memory, readers: Vec::new(), writer: None }
    }
}

#[derive(Default)]
struct Idle {
    /// Newest last.
    free: Vec<Free>,
    /// Writable after a device-wide wait.
    parked: Vec<Memory>,
    closed: bool,
}

/// The slab memory of one column.
pub(super) struct Pool {
    backend: Arc<dyn Backend>,
    field: Field,
    /// What a slab is made of: the field's rows, or where its shape varies, entries.
    unit: Field,
    slab_rows: u64,
    /// The most slabs that are idle or ahead. Those that the user holds do not count.
    limit: usize,
    reuse: Reuse,
    idle: Mutex<Idle>,
    /// Slabs in use that the user has not seen yet.
    ahead: AtomicUsize,
    process: u32,
}

impl Pool {
    /// Allocates the first slab, so that a bunch too large for the device fails at once.
    pub fn new(
        backend: Arc<dyn Backend>,
        field: Field,
        unit: Field,
        slab_rows: u64,
        limit: usize,
        reuse: Reuse,
    ) -> Result<Arc<Self>> {
        let first = backend
            .allocate_rows(&unit, slab_rows, "a slab")
            .map_err(|error| error.advising("choose a smaller bunch size or cache"))?;
        let idle = Mutex::new(Idle { free: vec![first.into()], ..Idle::default() });
        Ok(Arc::new(Self {
            backend,
            field,
            unit,
            slab_rows,
            limit,
            reuse,
            idle,
            ahead: 0.into(),
            process: fork::process(),
        }))
    }

    /// One slab from each pool, with one device-wide wait at most.
    pub fn acquire(backend: &dyn Backend, pools: &[Arc<Self>]) -> Result<Vec<Slab>> {
        if pools.iter().any(|pool| pool.wants_parked()) {
            // Only what was parked before the wait is covered by it.
            let parked: Vec<_> = pools.iter().map(|pool| std::mem::take(&mut lock(&pool.idle).parked)).collect();
            backend.synchronize()?;
            for (pool, parked) in pools.iter().zip(parked) {
                lock(&pool.idle).free.extend(parked.into_iter().map(Free::from));
            }
        }
        pools.iter().map(Self::take).collect()
    }

    /// Whether to wait rather than allocate. Two slabs of room are left for those that the user is about to drop.
    fn wants_parked(&self) -> bool {
        let idle = lock(&self.idle);
        let kept = idle.free.len() + idle.parked.len() + self.ahead.load(Relaxed);
        !idle.parked.is_empty() && (kept > self.limit || (idle.free.is_empty() && kept + 2 >= self.limit))
    }

    fn take(self: &Arc<Self>) -> Result<Slab> {
        let mut idle = lock(&self.idle);
        let ahead = self.ahead.fetch_add(1, Relaxed) + 1;
        let writer = thread::current().id();
        let reused = self.choose(&idle.free, ahead, writer).map(|index| idle.free.remove(index));
        // Freeing waits for the whole device, which `AfterStreams` promises not to do.
        let room = if self.reuse == Reuse::AfterStreams { usize::MAX } else { self.limit.saturating_sub(ahead) };
        let keep = room.min(idle.free.len());
        let surplus = idle.free.split_off(keep);
        drop(idle);
        drop(surplus);

        let mut slab = Slab {
            pool: self.clone(),
            memory: None,
            writer,
            rows: 0,
            cuts: Vec::new(),
            ready: None,
            handed_over: false.into(),
            exposed: false.into(),
            streams: Mutex::default(),
            #[cfg(feature = "cuda")]
            owners: Mutex::default(),
        };
        slab.memory = Some(match reused {
            Some(Free { memory, readers, .. }) => {
                readers.iter().try_for_each(|reader| self.backend.wait(Queue::Gather, reader))?;
                memory
            }
            None => self
                .backend
                .allocate_rows(&self.unit, self.slab_rows, "a slab")
                .map_err(|error| error.advising("hold fewer bunches, or choose a smaller cache"))?,
        });
        Ok(slab)
    }

    /// The free slab that `writer` should take, or `None` for a new one.
    fn choose(&self, free: &[Free], ahead: usize, writer: ThreadId) -> Option<usize> {
        let newest = free.len().checked_sub(1)?;
        match self.backend.policy().free_slab {
            FreeSlab::Oldest => Some(0),
            FreeSlab::Own => {
                let own = free.iter().rposition(|slab| slab.writer.is_none_or(|last| last == writer));
                own.or((free.len() + ahead >= self.limit).then_some(newest))
            }
        }
    }

    /// Frees the idle slabs, and the others as they are dropped.
    pub fn close(&self) {
        let idle = std::mem::replace(&mut *lock(&self.idle), Idle { closed: true, ..Idle::default() });
        drop(idle);
    }
}

/// Many bunches of one column, end to end.
pub(super) struct Slab {
    pool: Arc<Pool>,
    /// `None` only while it is made or dropped.
    memory: Option<Memory>,
    writer: ThreadId,
    rows: usize,
    /// Its bunches, if their shapes vary. Its rows are then entries.
    pub cuts: Vec<Cut>,
    ready: Option<Arc<Event>>,
    handed_over: AtomicBool,
    /// Whether the user has had its address, and so may have queued work on it.
    exposed: AtomicBool,
    streams: Mutex<Vec<Stream>>,
    /// What keeps those streams alive.
    #[cfg(feature = "cuda")]
    owners: Mutex<Vec<Arc<dyn Send + Sync>>>,
}

impl Slab {
    pub fn backend(&self) -> &dyn Backend {
        &*self.pool.backend
    }

    pub fn field(&self) -> &Field {
        &self.pool.field
    }

    pub fn unit(&self) -> &Field {
        &self.pool.unit
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    fn bytes_of(&self, rows: Range<usize>) -> Range<usize> {
        let row_bytes = self.unit().row_bytes();
        rows.start * row_bytes..rows.end * row_bytes
    }

    /// Where to write `rows`, unless they have no bytes.
    pub fn target(&mut self, rows: Range<usize>) -> Option<Target<'_>> {
        let bytes = self.bytes_of(rows);
        self.memory.as_mut().filter(|_| !bytes.is_empty()).map(|memory| memory.target(bytes))
    }

    pub fn origin(&self, rows: Range<usize>) -> Origin<'_> {
        self.memory.as_ref().expect("a slab has memory").origin(self.bytes_of(rows))
    }

    pub fn seal(mut self, rows: usize, ready: Arc<Event>) -> Arc<Self> {
        (self.rows, self.ready) = (rows, Some(ready));
        Arc::new(self)
    }

    /// Done once the rows are written.
    pub fn ready(&self) -> &Event {
        self.ready.as_ref().expect("only sealed slabs are read")
    }

    pub fn hand_over(&self) {
        if !self.handed_over.swap(true, Relaxed) {
            self.pool.ahead.fetch_sub(1, Relaxed);
        }
    }

    pub fn expose(&self) {
        self.exposed.store(true, Relaxed);
    }

    /// Holds `stream` back until the rows are written, and notes it as a reader.
    pub fn ready_on(&self, stream: Stream) -> Result<()> {
        self.backend().wait(Queue::Caller(stream), self.ready())?;
        // The drop may come on another thread. The legacy stream waits for every thread's default stream.
        let stream = if stream == Stream::PER_THREAD { Stream::DEFAULT } else { stream };
        let mut streams = lock(&self.streams);
        if !streams.contains(&stream) {
            streams.push(stream);
        }
        Ok(())
    }

    #[cfg(feature = "cuda")]
    pub fn keep_alive(&self, owner: Arc<dyn Send + Sync>) {
        let mut owners = lock(&self.owners);
        if !owners.iter().any(|known| Arc::ptr_eq(known, &owner)) {
            owners.push(owner);
        }
    }

    /// The events after which nothing reads the slab, if they can be known.
    fn readers(&self) -> Option<Vec<Event>> {
        if !self.backend().policy().queues_work || !self.exposed.load(Relaxed) {
            return Some(Vec::new());
        }
        let streams = lock(&self.streams);
        let known = self.pool.reuse == Reuse::AfterStreams && !streams.is_empty();
        known.then(|| streams.iter().map(|&stream| self.backend().record(Queue::Caller(stream)).ok()).collect())?
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        self.hand_over();
        // In a forked child, the pool's lock may be held by a thread that no longer exists.
        let Some(memory) = self.memory.take().filter(|_| self.pool.process == fork::process()) else { return };
        let readers = self.readers();
        let mut idle = lock(&self.pool.idle);
        // Where freeing blocks, the surplus is left to the next `take`.
        let surplus = !self.backend().policy().freeing_blocks
            && idle.free.len() + self.pool.ahead.load(Relaxed) >= self.pool.limit;
        match readers {
            _ if idle.closed || surplus => drop(idle),
            Some(readers) => idle.free.push(Free { memory, readers, writer: Some(self.writer) }),
            None => idle.parked.push(memory),
        }
    }
}
