//! The stages that only a GPU has: its link, alone and beside the others.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::report::{DeviceReport, Pci, Together, Transfer};
use super::stages::{FULL_LINK, Stages};
use super::timing::spawn;
use crate::device::cuda::probe::{Link, identify};
use crate::device::{Device, Memory, STAGING_BYTES};
use crate::error::Result;
use crate::host;

const SIZES: [usize; 6] = [4 << 10, 64 << 10, 1 << 20, 4 << 20, 32 << 20, 256 << 20];

/// A link with buffers as large as the largest transfer, and that size.
fn link(stages: &Stages) -> Result<Option<(usize, Link, usize)>> {
    let Device::Cuda(ordinal) = stages.backend.device() else { return Ok(None) };
    let bytes = SIZES.into_iter().rfind(|&size| size as u64 <= stages.sample.bytes()).unwrap_or(SIZES[0]);
    Ok(Some((ordinal, Link::new(ordinal, bytes, |buffer| stages.sample.read(0, buffer))?, bytes)))
}

fn upload(stages: &Stages, link: &mut Link, pinned: bool, size: usize, total: usize) -> Result<f64> {
    let count = (total / size).min(1024);
    let timed = stages.time(|| link.upload(pinned, size, count).map(|()| size * count))?;
    Ok(if pinned { timed.best } else { timed.median } / 1e9)
}

/// Adds a GPU's identity and transfer rates to a report that has its thread counts.
pub(super) fn measure_link(stages: &Stages, cache: &mut Option<Memory>, report: &mut DeviceReport) -> Result<()> {
    let Some((ordinal, mut link, largest)) = link(stages)? else { return Ok(()) };
    stages.announce("uploading, by transfer size");
    let best = report.threads.iter().max_by(|a, b| a.upload_gb_per_s.total_cmp(&b.upload_gb_per_s));
    let threads = best.map_or(1, |best| best.threads);
    for bytes in SIZES.into_iter().filter(|&size| size <= largest) {
        report.transfers.push(Transfer {
            bytes,
            pageable_gb_per_s: upload(stages, &mut link, false, bytes, largest)?,
            pinned_gb_per_s: upload(stages, &mut link, true, bytes, largest)?,
            ring_gb_per_s: stages.upload(cache, bytes, threads)?,
        });
    }
    // Read now, because an idle card slows its link down.
    let (name, address) = identify(ordinal)?;
    (report.name, report.pci) = (Some(name), Some(pci(Path::new("/sys/bus/pci/devices"), address)));
    let ceiling = report.transfers.iter().map(|transfer| transfer.pinned_gb_per_s).fold(0.0, f64::max);
    report.h2d_gb_per_s = Some(ceiling);
    report.threads_to_fill_link =
        report.threads.iter().find(|t| t.upload_gb_per_s >= FULL_LINK * ceiling).map(|t| t.threads);
    Ok(())
}

fn pci(devices: &Path, address: String) -> Pci {
    fn number<T: std::str::FromStr>(path: std::path::PathBuf) -> Option<T> {
        std::fs::read_to_string(path).ok()?.split_whitespace().next()?.parse().ok()
    }
    let file = |name| devices.join(&address).join(name);
    let lanes = |name| number(file(name)).filter(|lanes| (1..=32).contains(lanes));
    Pci {
        numa_node: number(file("numa_node")),
        current_link_gt_per_s: number(file("current_link_speed")),
        current_link_lanes: lanes("current_link_width"),
        max_link_gt_per_s: number(file("max_link_speed")),
        max_link_lanes: lanes("max_link_width"),
        address,
    }
}

/// Measures every GPU on a thread of its own. Each keeps going until all have their figure, so none is measured alone.
fn at_once<T: Send>(
    all: &[Stages],
    states: Vec<T>,
    measure: impl Fn(&Stages, &mut T) -> Result<f64> + Sync,
) -> Result<Vec<f64>> {
    let pending = AtomicUsize::new(all.len());
    let one = |stages, mut state| {
        let rate = measure(stages, &mut state);
        pending.fetch_sub(1, Relaxed);
        while pending.load(Relaxed) > 0 && measure(stages, &mut state).is_ok() {}
        rate
    };
    std::thread::scope(|scope| {
        let threads = all.iter().zip(states).map(|(stages, state)| spawn(scope, move || one(stages, state)));
        // The others must not wait for a thread that never started.
        let threads = Vec::from_iter(threads.map(|thread| thread.inspect_err(|_| _ = pending.fetch_sub(1, Relaxed))));
        threads
            .into_iter()
            .map(|thread| thread?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}

pub(super) fn together(all: &[Stages]) -> Result<Together> {
    all.iter().take(1).for_each(|stages| (stages.progress)("all GPUs together"));
    let links = all.iter().filter_map(|stages| link(stages).transpose()).collect::<Result<_>>()?;
    let pinned_gb_per_s = at_once(all, links, |stages, (_, link, bytes)| upload(stages, link, true, *bytes, *bytes))?;
    let threads = (host::cores() / all.len()).clamp(1, 16);
    let caches = all.iter().map(Stages::cache).collect::<Result<_>>()?;
    let ring_gb_per_s = at_once(all, caches, |stages, cache| stages.upload(cache, STAGING_BYTES, threads))?;
    Ok(Together { pinned_gb_per_s, ring_gb_per_s })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_is_read_from_sysfs_and_unknowns_stay_unknown() {
        let devices = tempfile::tempdir().unwrap();
        let card = devices.path().join("0000:17:00.0");
        std::fs::create_dir(&card).unwrap();
        for (file, text) in [
            ("numa_node", "-1\n"),
            ("current_link_speed", "16.0 GT/s PCIe\n"),
            ("current_link_width", "8\n"),
            ("max_link_speed", "Unknown\n"),
            ("max_link_width", "255\n"),
        ] {
            std::fs::write(card.join(file), text).unwrap();
        }
        let pci = pci(devices.path(), "0000:17:00.0".into());
        assert_eq!((pci.current_link_gt_per_s, pci.current_link_lanes), (Some(16.0), Some(8)));
        assert_eq!((pci.numa_node, pci.max_link_gt_per_s, pci.max_link_lanes), (None, None, None));
    }
}
