//! The `DataLoader`, and one pass over it.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bunchline::{Bunch, Dataset, Epoch, Error, Loader, LoaderBuilder, Result, Tail};
use burn_core::data::dataloader::{DataLoader, DataLoaderIterator, Progress};
use burn_core::data::dataset::DatasetError;
use burn_core::tensor::Device;

use crate::data::loader_device;

type Settings = dyn Fn(LoaderBuilder) -> LoaderBuilder + Send + Sync;
type Batcher<O> = dyn Fn(&Bunch, &Device) -> Result<O> + Send + Sync;

/// A Burn [`DataLoader`] whose batches `O` are made from bunches.
///
/// Each `iter` is a new epoch. An error is an item of the epoch, which then ends with its progress incomplete.
pub struct BunchLoader<O> {
    rows: usize,
    /// `slice` and `to_device` cannot fail, so they keep their error for `iter`.
    feed: Result<Feed, Arc<Error>>,
    settings: Arc<Settings>,
    batcher: Arc<Batcher<O>>,
    /// Burn's default device is not opened unless it is used.
    device: Option<Device>,
    /// Whether the cache moves with `to_device`.
    follows: bool,
}

/// Rows and their loader, which the copies for other devices share.
#[derive(Clone)]
struct Feed {
    data: Dataset,
    place: bunchline::Device,
    epochs: Arc<Mutex<Epochs>>,
}

struct Epochs {
    /// A loader needs at least one row.
    loader: Option<Loader>,
    next: u64,
}

impl Feed {
    fn new(data: Dataset, place: bunchline::Device, loader: Option<Loader>, next: u64) -> Self {
        Self { data, place, epochs: Arc::new(Mutex::new(Epochs { loader, next })) }
    }

    fn epochs(&self) -> MutexGuard<'_, Epochs> {
        self.epochs.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn slice(&self, start: u64, end: u64, settings: &Settings) -> Result<Self> {
        let data = self.data.take(start..end)?;
        let loader = (start < end).then(|| build(&data, self.place, settings)).transpose()?;
        // Slices of one size would otherwise shuffle alike, and the same rows would meet in a step of every epoch.
        Ok(Self::new(data, self.place, loader, self.epochs().next.wrapping_add(start.rotate_left(32))))
    }

    fn moved(self, place: bunchline::Device, settings: &Settings) -> Result<Self> {
        if place == self.place {
            return Ok(self);
        }
        let epochs = self.epochs();
        let loader = epochs.loader.is_some().then(|| build(&self.data, place, settings)).transpose()?;
        Ok(Self::new(self.data.clone(), place, loader, epochs.next))
    }
}

fn build(data: &Dataset, place: bunchline::Device, settings: &Settings) -> Result<Loader> {
    settings(Loader::builder(data).device(place).tail(Tail::Short)).build()
}

impl<O> BunchLoader<O> {
    /// A loader over `data`, whose columns must agree in rows.
    ///
    /// `settings` gets a builder that is set to the CPU and to [`Tail::Short`]. It is called again for each slice.
    /// `batcher` makes a batch from a bunch, on the thread that iterates.
    pub fn new(
        data: &Dataset,
        settings: impl Fn(LoaderBuilder) -> LoaderBuilder + Send + Sync + 'static,
        batcher: impl Fn(&Bunch, &Device) -> Result<O> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::with(data, None, Arc::new(settings), Arc::new(batcher))
    }

    /// Like [`new`](Self::new), but the batches are for `device`, and the cache lies there if that is a CUDA GPU.
    ///
    /// That takes the feature `cuda`, and a `batcher` that uses [`tensor`](crate::tensor). `to_device` with another
    /// GPU makes a cache on that one.
    pub fn on_device(
        data: &Dataset,
        device: &Device,
        settings: impl Fn(LoaderBuilder) -> LoaderBuilder + Send + Sync + 'static,
        batcher: impl Fn(&Bunch, &Device) -> Result<O> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::with(data, Some(device.clone()), Arc::new(settings), Arc::new(batcher))
    }

    fn with(data: &Dataset, device: Option<Device>, settings: Arc<Settings>, batcher: Arc<Batcher<O>>) -> Result<Self> {
        let place = device.as_ref().map_or(bunchline::Device::Cpu, loader_device);
        let (rows, loader) = (data.rows()?, build(data, place, &*settings)?);
        let next = loader.state().epoch();
        if loader.state().step() > 0 {
            return Err(Error::Usage("Burn's trainer resumes at an epoch's start; use BunchLoader::set_epoch".into()));
        }
        if loader.rows() + loader.epoch().discarded() != rows {
            return Err(Error::Usage("Burn shares the rows among devices itself; leave `rank` unset".into()));
        }
        let feed = Ok(Feed::new(data.clone(), place, Some(loader), next));
        Ok(Self { rows: rows as usize, feed, settings, batcher, follows: device.is_some(), device })
    }

    /// Chooses the next epoch, counting from 0. Slices made after this start there too.
    ///
    /// Give it the number that goes to the trainer's `checkpoint`, and a resumed run goes on with the same orders.
    pub fn set_epoch(&self, epoch: u64) {
        if let Ok(feed) = &self.feed {
            feed.epochs().next = epoch;
        }
    }
}

impl<O> Clone for BunchLoader<O> {
    /// The clone shares the loader and its count of epochs.
    fn clone(&self) -> Self {
        Self {
            rows: self.rows,
            feed: self.feed.clone(),
            settings: self.settings.clone(),
            batcher: self.batcher.clone(),
            device: self.device.clone(),
            follows: self.follows,
        }
    }
}

impl<O> fmt::Debug for BunchLoader<O> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("BunchLoader").field("rows", &self.rows).field("device", &self.device).finish_non_exhaustive()
    }
}

impl<O: 'static> DataLoader<O> for BunchLoader<O> {
    fn iter<'a>(&'a self) -> Box<dyn DataLoaderIterator<O> + 'a> {
        let epoch = self.feed.as_ref().map_err(Arc::clone).map(|feed| {
            let Epochs { loader, next } = &mut *feed.epochs();
            let number = std::mem::replace(next, next.wrapping_add(1));
            loader.as_mut().map(|loader| {
                loader.set_epoch(number);
                loader.epoch()
            })
        });
        let device = self.device.clone().unwrap_or_default();
        Box::new(Pass { loader: self, epoch: epoch.transpose(), device, rows_done: 0 })
    }

    fn num_items(&self) -> usize {
        self.rows
    }

    fn to_device(&self, device: &Device) -> Arc<dyn DataLoader<O>> {
        let mut feed = self.feed.clone();
        if self.follows {
            feed = feed.and_then(|feed| Ok(feed.moved(loader_device(device), &*self.settings)?));
        }
        Arc::new(Self { device: Some(device.clone()), feed, ..self.clone() })
    }

    fn slice(&self, start: usize, end: usize) -> Arc<dyn DataLoader<O>> {
        let feed = self.feed.clone().and_then(|feed| Ok(feed.slice(start as u64, end as u64, &*self.settings)?));
        Arc::new(Self { rows: end.saturating_sub(start), feed, ..self.clone() })
    }
}

struct Pass<'a, O> {
    loader: &'a BunchLoader<O>,
    /// `None` once there is nothing more to give.
    epoch: Option<Result<Epoch, Arc<Error>>>,
    device: Device,
    rows_done: usize,
}

impl<O> Pass<'_, O> {
    fn batch(&mut self, bunch: Result<Bunch>, epoch: Epoch) -> Result<O> {
        let bunch = bunch?;
        let batch = (self.loader.batcher)(&bunch, &self.device)?;
        // The trainer applies its last accumulated gradients when the count is complete, so a dropped tail counts.
        self.rows_done = if epoch.remaining() == 0 { self.loader.rows } else { self.rows_done + bunch.real_rows() };
        self.epoch = Some(Ok(epoch));
        Ok(batch)
    }
}

impl<O> Iterator for Pass<'_, O> {
    type Item = Result<O, DatasetError>;

    fn next(&mut self) -> Option<Self::Item> {
        Some(match self.epoch.take()? {
            Ok(mut epoch) => self.batch(epoch.next()?, epoch).map_err(DatasetError::new),
            Err(error) => Err(DatasetError::new(error)),
        })
    }
}

impl<O> DataLoaderIterator<O> for Pass<'_, O> {
    fn progress(&self) -> Progress {
        Progress::new(self.rows_done, self.loader.rows, Some("items".into()))
    }
}
