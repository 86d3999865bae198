//! The stages that both devices have.

use std::time::Duration;

use super::ceilings::HostCeilings;
use super::report::{Bottleneck, DeviceReport, Gather, Streaming, Threads};
use super::sample::{IMAGES, NARROW, Sample, WIDE, Workload};
use super::timing::{Timed, share, time};
use crate::device::{Backend, Memory, Queue, STAGING_BYTES, Span};
use crate::error::Result;
use crate::{Loader, Route, Tail, memory};

/// Measures one device.
pub(super) struct Stages<'a> {
    pub backend: &'a dyn Backend,
    pub sample: &'a Sample,
    pub duration: Duration,
    pub progress: &'a (dyn Fn(&str) + Sync),
}

impl Stages<'_> {
    pub fn announce(&self, stage: &str) {
        (self.progress)(&format!("{}: {stage}", self.backend.device()));
    }

    /// What `pass` returns, per second. The clock stops once the device is done.
    pub fn time(&self, pass: impl FnMut() -> Result<usize>) -> Result<Timed> {
        time(self.duration, pass, || self.backend.synchronize())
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
        let rate = self.time(|| {
            let whole = memory.as_mut().expect("the memory was allocated");
            let count = (whole.len() / size).min(8192);
            let pieces = (0..count).map(|index| (index * size, whole.deal(size))).collect();
            let shared = share(pieces, &mut vec![(); threads], |(offset, span), ()| work(offset, span));
            whole.rejoin();
            shared.map(|()| count * size)
        });
        Ok(rate?.median / 1e9)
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
        let rate = self.time(|| {
            let offsets: Vec<_> = (0..self.sample_bytes() / size).map(|index| index * size).collect();
            let bytes = offsets.len() * size;
            share(offsets, &mut buffers, |offset, buffer| self.sample.read(offset, buffer)).map(|()| bytes)
        });
        Ok(rate?.median / 1e9)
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
        let rate = self.time(|| {
            (0..8).try_for_each(|_| self.backend.copy(Queue::Gather, cache.origin(0..half), target.target(0..half)))?;
            self.backend.synchronize().map(|()| 16 * half)
        });
        Ok(rate?.best / 1e9)
    }

    /// Rows per second over whole epochs: resident, or streamed through a tenth of the rows by the route asked for.
    fn feed(&self, workload: Workload, direct: Option<bool>) -> Result<(Timed, Route)> {
        let data = self.sample.dataset(workload)?;
        let cache_rows = data.rows()? / if direct.is_some() { 10 } else { 1 };
        let builder = Loader::builder(&data)
            .columns(workload.columns())
            .bunch_size(workload.bunch_size.min(cache_rows as usize))
            .tail(Tail::Short)
            .rank(0, 1)
            .cache_rows(cache_rows)
            .device(self.backend.device());
        let loader = direct.into_iter().fold(builder, |builder, direct| builder.direct(direct)).build()?;
        let timed = self.time(|| loader.epoch().map(|bunch| Ok(bunch?.rows())).sum())?;
        Ok((timed, loader.route()))
    }

    /// Adds the loaders' rates, each beside its ceiling.
    fn measure_loaders(&self, report: &mut DeviceReport) -> Result<()> {
        let threads = self.backend.policy().default_threads();
        let measure_host =
            || self.backend.is_host().then(|| HostCeilings::measure(self.sample, threads, self.duration));
        let mut before = measure_host().transpose()?;
        for workload in [NARROW, IMAGES, WIDE] {
            self.announce(&format!("feeding {} rows", workload.name));
            let (resident, _) = self.feed(workload, None)?;
            let streamed = [self.feed(workload, Some(false))?, self.feed(workload, Some(true))?];
            // A shared machine's speed drifts, so the ceilings are taken on both sides.
            let after = measure_host().transpose()?;
            let host = std::mem::replace(&mut before, after).zip(after).map(|(before, after)| before.max(after));

            let stored = workload.stored_row_bytes() as f64 / 1e9;
            let moved = stored + workload.delivered_row_bytes() as f64 / 1e9;
            report.gathers.push(Gather {
                workload: workload.name.into(),
                rows_per_s: resident.median,
                gb_per_s: resident.median * moved,
                ceiling_gb_per_s: host.map_or(report.copy_gb_per_s, |host| host.rows_per_s(workload) * moved),
            });
            let [copied, direct] = streamed.map(|(timed, route)| Streaming {
                workload: workload.name.into(),
                rows_per_s: timed.median,
                gb_per_s: timed.median * stored,
                ceiling_gb_per_s: match host {
                    Some(host) if route.is_direct() => host.rows_per_s(workload) * stored,
                    Some(host) => (host.rows_per_s(workload) * stored).min(host.read / 1e9),
                    None => report.h2d_gb_per_s.expect("a GPU's link has been measured"),
                },
                cores: timed.cores,
                direct: route.is_direct(),
                reason: route.reason().into(),
            });
            report.streaming.push(copied);
            report.direct_streaming.push(direct);
        }
        Ok(())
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
            direct_streaming: Vec::new(),
            bottleneck: Bottleneck::HostRead,
        };
        measure_link(self, &mut cache, &mut report)?;
        drop(cache);

        self.measure_loaders(&mut report)?;
        let direct = report.direct_streaming.last().filter(|wide| wide.direct && report.h2d_gb_per_s.is_some());
        let uploads = report.threads.iter().map(|it| it.upload_gb_per_s).chain(direct.map(|wide| wide.gb_per_s));
        let wide_gather = report.gathers.last().map_or(0.0, |gather| gather.gb_per_s / 2.0);
        report.bottleneck = bottleneck(uploads.fold(0.0, f64::max), report.h2d_gb_per_s, wide_gather);
        Ok(report)
    }
}

/// Uploads within this fraction of the pinned rate are held back by the link, not by the host.
pub(super) const FULL_LINK: f64 = 0.9;

/// Where stages take turns on the same cores, one is named only if it takes this many times as long as the other.
const DOMINANT: f64 = 5.0;

fn bottleneck(upload: f64, link: Option<f64>, gather: f64) -> Bottleneck {
    match link {
        None if gather > DOMINANT * upload => Bottleneck::HostRead,
        None if upload > DOMINANT * gather => Bottleneck::Gather,
        None => Bottleneck::Cores,
        Some(_) if gather < upload => Bottleneck::Gather,
        Some(link) if upload >= FULL_LINK * link => Bottleneck::Link,
        Some(_) => Bottleneck::HostRead,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_stage_is_named() {
        assert_eq!(bottleneck(24.0, Some(25.0), 900.0), Bottleneck::Link);
        assert_eq!(bottleneck(12.0, Some(25.0), 900.0), Bottleneck::HostRead);
        assert_eq!(bottleneck(24.0, Some(25.0), 20.0), Bottleneck::Gather);
        assert_eq!(bottleneck(12.0, None, 2.0), Bottleneck::Gather);
        assert_eq!(bottleneck(1.0, None, 8.0), Bottleneck::HostRead);
    }

    #[test]
    fn noise_does_not_choose_between_stages_that_share_the_cores() {
        for upload in [4.0, 7.9, 8.1, 16.0] {
            assert_eq!(bottleneck(upload, None, 8.0), Bottleneck::Cores);
        }
    }
}
