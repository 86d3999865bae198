//! The stages that both devices have.

use std::sync::Mutex;
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use super::report::{Bottleneck, DeviceReport, Gather, Streaming, Threads};
use super::sample::{IMAGES, NARROW, Sample, WIDE, Workload};
use crate::device::{Backend, Memory, Queue, STAGING_BYTES, Span};
use crate::error::{Error, Result};
use crate::{Loader, Tail, memory};

/// Measures one device.
pub(super) struct Stages<'a> {
    pub backend: &'a dyn Backend,
    pub sample: &'a Sample,
    pub duration: Duration,
    pub progress: &'a (dyn Fn(&str) + Sync),
}

pub(super) fn spawn<'scope, T: Send + 'scope>(
    scope: &'scope Scope<'scope, '_>,
    work: impl FnOnce() -> T + Send + 'scope,
) -> Result<ScopedJoinHandle<'scope, T>> {
    let started = Builder::new().spawn_scoped(scope, work);
    started.map_err(|cause| Error::Worker(format!("it could not start: {cause}")))
}

/// Runs `work` on each of `items`, which are taken in order by one thread for each of `states`.
fn share<T: Send, S: Send>(
    items: Vec<T>,
    states: &mut [S],
    work: impl Fn(T, &mut S) -> Result<()> + Sync,
) -> Result<()> {
    let items = Mutex::new(items.into_iter());
    let next = || items.lock().expect("taking an item cannot panic").next();
    std::thread::scope(|scope| {
        let (next, work) = (&next, &work);
        let threads: Vec<_> = states
            .iter_mut()
            .map(|state| spawn(scope, move || std::iter::from_fn(next).try_for_each(|item| work(item, state))))
            .collect::<Result<_>>()?;
        threads
            .into_iter()
            .try_for_each(|thread| thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

impl Stages<'_> {
    pub fn announce(&self, stage: &str) {
        (self.progress)(&format!("{}: {stage}", self.backend.device()));
    }

    /// What `pass` returns, per second. The clock stops once the device is done.
    pub fn rate(&self, mut pass: impl FnMut() -> Result<usize>) -> Result<f64> {
        let mut run = || {
            let (start, mut done) = (Instant::now(), 0);
            while done == 0 || start.elapsed() < self.duration {
                done += pass()?;
            }
            self.backend.synchronize()?;
            Ok(done as f64 / start.elapsed().as_secs_f64())
        };
        let mut rates: Vec<f64> = (0..4).map(|_| run()).collect::<Result<_>>()?;
        rates[1..].sort_by(f64::total_cmp);
        Ok(rates[2])
    }

    fn sample_bytes(&self) -> usize {
        self.sample.bytes() as usize
    }

    /// Memory as large as the sample.
    pub fn cache(&self) -> Result<Option<Memory>> {
        self.backend.allocate(self.sample_bytes(), "the benchmark's cache").map(Some)
    }

    /// GB/s of `work` over the start of `memory`, in pieces of `size` bytes with their offsets.
    fn over_pieces(
        &self,
        memory: &mut Option<Memory>,
        (size, threads): (usize, usize),
        work: impl Fn(usize, Span) -> Result<()> + Sync,
    ) -> Result<f64> {
        let rate = self.rate(|| {
            let whole = memory.as_mut().expect("the memory was allocated");
            let count = (whole.len() / size).min(8192);
            let pieces = (0..count).map(|index| (index * size, whole.deal(size))).collect();
            let shared = share(pieces, &mut vec![(); threads], |(offset, span), ()| work(offset, span));
            whole.rejoin();
            shared.map(|()| count * size)
        });
        Ok(rate? / 1e9)
    }

    /// GB/s from the file into `cache`.
    pub fn upload(&self, cache: &mut Option<Memory>, size: usize, threads: usize) -> Result<f64> {
        self.over_pieces(cache, (size.min(STAGING_BYTES).min(self.sample_bytes()), threads), |start, mut span| {
            self.backend.upload(span.target(), &mut |offset, piece| self.sample.read(start + offset, piece))
        })
    }

    /// GB/s from the file into one staging buffer per thread.
    fn read(&self, threads: usize) -> Result<f64> {
        let size = STAGING_BYTES.min(self.sample_bytes());
        let buffers = (0..threads).map(|_| memory::filled(size, 1u8, "a staging buffer"));
        let mut buffers = buffers.collect::<Result<Vec<_>>>()?;
        let rate = self.rate(|| {
            let offsets: Vec<_> = (0..self.sample_bytes() / size).map(|index| index * size).collect();
            let bytes = offsets.len() * size;
            share(offsets, &mut buffers, |offset, buffer| self.sample.read(offset, buffer)).map(|()| bytes)
        });
        Ok(rate? / 1e9)
    }

    /// GB/s read and written by a plain copy of half of `cache`: one call on a GPU, all threads on the CPU.
    fn copy(&self, cache: &Memory) -> Result<f64> {
        let half = cache.len() / 2;
        let mut target = Some(self.backend.allocate(half, "the benchmark's copy")?);
        let copy = |offset, size, mut span: Span| {
            self.backend.copy(Queue::Gather, cache.origin(offset..offset + size), span.target())
        };
        if self.backend.is_host() {
            let threads = self.backend.policy().default_threads();
            let size = half / threads;
            return Ok(2.0 * self.over_pieces(&mut target, (size, threads), |offset, span| copy(offset, size, span))?);
        }
        let mut target = target.expect("it was just allocated");
        let rate = self.rate(|| {
            (0..8).try_for_each(|_| self.backend.copy(Queue::Gather, cache.origin(0..half), target.target(0..half)))?;
            self.backend.synchronize().map(|()| 16 * half)
        });
        Ok(rate? / 1e9)
    }

    /// Rows per second over whole epochs, with a cache of one `parts`th of the rows.
    fn feed(&self, workload: Workload, parts: u64) -> Result<f64> {
        let data = self.sample.dataset(workload)?;
        let cache_rows = data.rows()? / parts;
        let loader = Loader::builder(&data)
            .columns(workload.columns())
            .bunch_size(workload.bunch_size.min(cache_rows as usize))
            .tail(Tail::Short)
            .cache_rows(cache_rows)
            .device(self.backend.device())
            .build()?;
        self.rate(|| loader.epoch().map(|bunch| Ok(bunch?.rows())).sum())
    }

    /// `measure_link` adds what only a GPU has.
    pub fn measure(
        &self,
        measure_link: impl Fn(&Self, &mut Option<Memory>, &mut DeviceReport) -> Result<()>,
    ) -> Result<DeviceReport> {
        self.announce("reading and uploading, by thread count");
        let mut cache = self.cache()?;
        let most = self.backend.policy().default_threads();
        let counts = [1, 2, 4, 6, 8, 12].into_iter().filter(|&threads| threads < most).chain([most]);
        let threads = counts.map(|threads| {
            let upload_gb_per_s = self.upload(&mut cache, STAGING_BYTES, threads)?;
            Ok(Threads { threads, read_gb_per_s: self.read(threads)?, upload_gb_per_s })
        });
        let mut report = DeviceReport {
            device: self.backend.device().to_string(),
            name: None,
            pci: None,
            h2d_gb_per_s: None,
            transfers: Vec::new(),
            threads: threads.collect::<Result<_>>()?,
            threads_to_fill_link: None,
            copy_gb_per_s: self.copy(cache.as_ref().expect("the cache is put back"))?,
            gathers: Vec::new(),
            streaming: Vec::new(),
            bottleneck: Bottleneck::HostRead,
        };
        measure_link(self, &mut cache, &mut report)?;
        drop(cache);

        let best_upload = report.threads.iter().map(|threads| threads.upload_gb_per_s).fold(0.0, f64::max);
        for workload in [NARROW, IMAGES, WIDE] {
            self.announce(&format!("feeding {} rows", workload.name));
            let (stored, delivered) = (workload.stored_row_bytes() as f64, workload.delivered_row_bytes() as f64);
            let rows_per_s = self.feed(workload, 1)?;
            let (gb_per_s, ceiling_gb_per_s) = (rows_per_s * (stored + delivered) / 1e9, report.copy_gb_per_s);
            report.gathers.push(Gather { workload: workload.name.into(), rows_per_s, gb_per_s, ceiling_gb_per_s });
            let rows_per_s = self.feed(workload, 10)?;
            let (gb_per_s, ceiling_gb_per_s) = (rows_per_s * stored / 1e9, report.h2d_gb_per_s.unwrap_or(best_upload));
            report.streaming.push(Streaming { workload: workload.name.into(), rows_per_s, gb_per_s, ceiling_gb_per_s });
        }
        let wide_gather = report.gathers.last().map_or(0.0, |gather| gather.gb_per_s / 2.0);
        report.bottleneck = bottleneck(best_upload, report.h2d_gb_per_s, wide_gather);
        Ok(report)
    }
}

/// Uploads within this fraction of the pinned rate are held back by the link, not by the host.
pub(super) const FULL_LINK: f64 = 0.9;

fn bottleneck(upload: f64, link: Option<f64>, gather: f64) -> Bottleneck {
    match link {
        _ if gather < upload => Bottleneck::Gather,
        Some(link) if upload >= FULL_LINK * link => Bottleneck::Link,
        _ => Bottleneck::HostRead,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_stage_is_named() {
        assert_eq!(bottleneck(24.0, Some(25.0), 900.0), Bottleneck::Link);
        assert_eq!(bottleneck(12.0, Some(25.0), 900.0), Bottleneck::HostRead);
        assert_eq!(bottleneck(12.0, None, 8.0), Bottleneck::Gather);
        assert_eq!(bottleneck(6.0, None, 8.0), Bottleneck::HostRead);
    }
}
