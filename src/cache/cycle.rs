//! A cache's cycle: intake, leftover, shuffle, bunches.

use std::collections::VecDeque;
use std::fmt;

use super::held::Held;
use super::rows::Rows;
use crate::device::{Device, Order, Queue};
use crate::error::{Error, Result};
use crate::fill::{Bunch, Bunches, Gatherer};
use crate::order::{Bijection, Purpose, Tail, key};

/// Where a [`Cache`] is in its cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CacheState {
    /// It holds no rows.
    Empty,
    /// It holds rows and has room for more.
    Intake,
    /// The fill is complete, or was closed by [`Cache::finish`]. No bunch of it has been taken.
    Full,
    /// Some of the fill's bunches have been taken.
    Draining,
}

/// A shuffle buffer on a device, for rows that a program produces as it goes.
///
/// Push rows, take whatever is ready, and finish. Every row is delivered once or counted as discarded.
///
/// ```
/// use bunchline::{Cache, DType, Rows};
///
/// let mut cache = Cache::builder(8, 4).column("x", DType::F32, &[2]).build()?;
/// let mut delivered = 0;
/// for _ in 0..3 {
///     cache.push(&[Rows::host(&[0.5f32; 5 * 2])])?;
///     while let Some(bunch) = cache.take()? {
///         delivered += bunch.rows();
///     }
/// }
/// cache.finish()?;
/// while let Some(bunch) = cache.take()? {
///     delivered += bunch.rows();
/// }
/// assert_eq!((delivered, cache.discarded()), (12, 3));
/// # Ok::<(), bunchline::Error>(())
/// ```
pub struct Cache {
    pub(super) held: Held,
    pub(super) gatherer: Gatherer,
    pub(super) bunch_size: usize,
    pub(super) slab_rows: usize,
    /// The most slabs that are gathered in one go.
    pub(super) slabs_at_once: usize,
    pub(super) kept_rows: usize,
    pub(super) tail: Tail,
    pub(super) shuffle: bool,
    pub(super) seed: u64,
    pub(super) warnings: Vec<String>,
    /// Fills served so far.
    pub(super) fills: u64,
    /// Positions of this fill that are gathered.
    pub(super) gathered: usize,
    /// Gathered, but not taken. None is empty. The held rows may be at the next fill already.
    pub(super) ready: VecDeque<Bunches>,
    pub(super) finishing: bool,
    pub(super) discarded: u64,
    /// Set when the device failed half-way through moving rows, after which they cannot be trusted.
    pub(super) broken: bool,
}

impl Cache {
    /// Copies in the same number of rows for each column, in the order of their declaration.
    ///
    /// The sources can be reused at once. Rows that overflow the fill, however many, open the next ones. A push fails,
    /// and takes no rows, while the cache [is full](Self::is_full).
    pub fn push(&mut self, columns: &[Rows]) -> Result<()> {
        self.check()?;
        if self.is_full() {
            return Err(Error::usage("the cache is full: take its bunches until there are none, then push again"));
        }
        self.held.push(columns)
    }

    /// Blocks until every push has been copied, after which GPU sources may be freed or written on any stream.
    pub fn synchronize(&self) -> Result<()> {
        let backend = self.held.backend();
        backend.block_on(&backend.record(Queue::Upload)?)
    }

    /// The next bunch, or `None` until more rows are pushed or the cache is finished.
    pub fn take(&mut self) -> Result<Option<Bunch>> {
        self.check()?;
        if self.ready.is_empty() && self.is_closed() {
            self.gather_ahead()?;
        }
        let Some(slab) = self.ready.front_mut() else { return Ok(None) };
        let bunch = slab.next();
        if slab.len() == 0 {
            self.ready.pop_front();
        }
        Ok(bunch)
    }

    /// Ends the input: all rows that remain can be taken, and the tail is applied. Then the cache is empty and can be
    /// used again.
    pub fn finish(&mut self) -> Result<()> {
        self.check()?;
        if !std::mem::replace(&mut self.finishing, true) && self.tail == Tail::Drop {
            self.discarded += ((self.held.rows() + self.held.leftover_rows()) % self.bunch_size) as u64;
        }
        self.end_if_spent();
        Ok(())
    }

    /// Turns shuffling on or off, from the present fill on. Fails once a bunch of that fill has been taken.
    pub fn shuffle(&mut self, on: bool) -> Result<()> {
        if self.state() == CacheState::Draining {
            return Err(Error::usage("the order cannot change while the cache is draining: take its bunches first"));
        }
        self.shuffle = on;
        Ok(())
    }

    /// Where the cache is in its cycle.
    pub fn state(&self) -> CacheState {
        match self.held.rows() {
            _ if self.gathered > 0 || !self.ready.is_empty() => CacheState::Draining,
            _ if self.is_closed() => CacheState::Full,
            0 => CacheState::Empty,
            _ => CacheState::Intake,
        }
    }

    /// Whether bunches must be taken before the next push: the state is full or draining.
    pub fn is_full(&self) -> bool {
        matches!(self.state(), CacheState::Full | CacheState::Draining)
    }

    /// Whether it holds no rows.
    pub fn is_empty(&self) -> bool {
        self.state() == CacheState::Empty
    }

    /// The rows that [`Tail::Drop`] has left out, over every [`finish`](Self::finish).
    pub fn discarded(&self) -> u64 {
        self.discarded
    }

    /// The device in use; never [`Device::Auto`].
    pub fn device(&self) -> Device {
        self.held.backend().device()
    }

    /// What the user should know, such as why the CPU was chosen.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    fn check(&self) -> Result<()> {
        match self.broken {
            true => {
                Err(Error::Device("the cache's rows were lost in an earlier device error; build a new cache".into()))
            }
            false => Ok(()),
        }
    }

    fn is_closed(&self) -> bool {
        self.finishing || self.held.is_full()
    }

    /// The positions of a closed fill that are delivered.
    fn served_rows(&self) -> usize {
        let rows = self.held.rows();
        match self.tail {
            _ if self.held.is_full() => rows - self.kept_rows,
            Tail::Drop => rows - rows % self.bunch_size,
            Tail::Short | Tail::Pad | Tail::Wrap => rows,
        }
    }

    fn end_if_spent(&mut self) {
        if self.finishing && self.served_rows() == 0 {
            self.held.clear();
            self.finishing = false;
        }
    }

    /// Gathers the next slabs of the fill. A GPU then has work while the first is handed out, and one wait for the
    /// readers of earlier slabs serves them all.
    fn gather_ahead(&mut self) -> Result<()> {
        self.gather()?;
        while self.gathered > 0 && self.ready.len() < self.slabs_at_once {
            match self.gather() {
                // The slabs that it has are enough to go on with.
                Err(Error::OutOfMemory { .. }) if !self.broken => break,
                gathered => gathered?,
            }
        }
        Ok(())
    }

    /// Gathers the next slab, and after a fill's last one opens the next fill.
    fn gather(&mut self) -> Result<()> {
        let rows = self.held.rows() as u64;
        let order = match self.shuffle {
            true => Bijection::new(rows, key(Purpose::Rows, self.seed, 0, self.fills)),
            false => Bijection::identity(rows),
        };
        let end = self.served_rows().min(self.gathered + self.slab_rows);
        let mut draft = self.gatherer.begin()?;
        self.gatherer.gather(
            &mut draft,
            self.held.for_gather()?,
            Order::Permuted(&order),
            self.gathered as u64..end as u64,
        )?;
        let bunches = (end - self.gathered).div_ceil(self.bunch_size) as u64;
        self.ready.push_back(self.gatherer.finish(draft, bunches, self.tail == Tail::Pad)?);
        self.gathered = end;
        if end == self.served_rows() {
            let kept = if self.held.is_full() { self.kept_rows } else { 0 };
            self.held.turn_over(&order, kept).inspect_err(|_| self.broken = true)?;
            (self.fills, self.gathered) = (self.fills + 1, 0);
            self.end_if_spent();
        }
        Ok(())
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("state", &self.state()).field("device", &self.device()).finish_non_exhaustive()
    }
}
