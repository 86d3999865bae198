//! `bunchline feed`: a dry run of training.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bunchline::{Loader, Tensor, Truncated};
use clap::value_parser;
use indicatif::HumanCount;
use serde::Serialize;

use crate::loading::Loading;
use crate::save::{self, Saver};
use crate::{Result, Sources, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    loading: Loading,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    epochs: u64,
    /// Write the delivered rows, in order, to a burnpack file
    #[arg(long, value_name = "OUT.bpk")]
    save: Option<PathBuf>,
    /// Save more data than this as a set of shards [default: only past Burn's limits]
    #[arg(long, value_name = "SIZE", value_parser = bunchline::parse_size, requires = "save")]
    shard_size: Option<u64>,
    /// Draw the images of the first bunch, as they are delivered, in a PNG file
    #[arg(long, value_name = "OUT.png")]
    preview: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// Counts cover all epochs, on this rank.
#[derive(Default, Serialize)]
struct Report {
    device: String,
    rows: u64,
    bunches: u64,
    discarded: u64,
    cache_rows: u64,
    route: String,
    route_reason: String,
    rows_per_s: f64,
    waited_s: f64,
    elapsed_s: f64,
    /// In one pass over all rows.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    truncated: Vec<Truncated>,
    #[serde(skip)]
    resident: bool,
}

pub fn run(args: Args) -> Result {
    let data = args.sources.open()?;
    if let Some(path) = &args.save {
        save::refuse_inputs(path, &data)?;
    }
    let loader = args.loading.loader(&data)?;
    if let Some(path) = &args.preview {
        crate::preview::draw(path, &loader, &data)?;
    }
    let packer = args.sources.packer();
    let mut saver =
        args.save.map(|path| Saver::create(&path, packer, &loader, args.epochs, args.shard_size)).transpose()?;
    let report = feed(&loader, args.epochs, saver.as_mut())?;
    saver.map(Saver::finish).transpose()?;
    if args.json { terminal::print_json(&report) } else { terminal::print(report) }
}

fn feed(loader: &Loader, epochs: u64, mut saver: Option<&mut Saver>) -> Result<Report> {
    let (device, cache_rows, resident) = (loader.device().to_string(), loader.cache_rows(), loader.is_resident());
    let mut report = Report { device, cache_rows, resident, truncated: loader.truncated(), ..Report::default() };
    let steps = loader.steps().saturating_mul(epochs);
    let bar = terminal::progress(steps, "bunches");
    let (start, mut last_wait) = (Instant::now(), Duration::ZERO);
    for _ in 0..epochs {
        let epoch = loader.epoch();
        report.discarded += epoch.discarded();
        for bunch in epoch {
            let bunch = bunch?;
            report.rows += bunch.real_rows() as u64;
            report.bunches += 1;
            if let Some(saver) = &mut saver {
                saver.append(&bunch)?;
            }
            // A GPU's bunch is handed out while its gather is only queued. The last one ends the queue.
            if report.bunches == steps {
                let queued = Instant::now();
                bunch.tensors().iter().try_for_each(Tensor::synchronize)?;
                last_wait = queued.elapsed();
            }
            bar.inc(1);
        }
    }
    report.elapsed_s = start.elapsed().as_secs_f64();
    // A driver may have refused the pages on the way.
    let route = loader.route();
    report.route = if route.is_direct() { "direct" } else { "copied" }.into();
    report.route_reason = route.reason().into();
    report.waited_s = (loader.waited() + last_wait).as_secs_f64();
    report.rows_per_s = report.rows as f64 / report.elapsed_s.max(1e-9);
    Ok(report)
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mode = if self.resident { "resident" } else { "streaming" };
        writeln!(f, "device      {}", self.device)?;
        writeln!(f, "rows        {}", HumanCount(self.rows))?;
        writeln!(f, "bunches     {}", HumanCount(self.bunches))?;
        writeln!(f, "discarded   {}", HumanCount(self.discarded))?;
        for Truncated { column, length, rows, entries, .. } in &self.truncated {
            let (rows, entries) = (HumanCount(*rows), HumanCount(*entries));
            writeln!(f, "truncated   {rows} rows of {column:?} to {length}, by {entries} entries in each pass")?;
        }
        writeln!(f, "cache rows  {} ({mode})", HumanCount(self.cache_rows))?;
        writeln!(f, "route       {} ({})", self.route, self.route_reason)?;
        writeln!(f, "rows/s      {}", HumanCount(self.rows_per_s as u64))?;
        write!(f, "waited      {:.3} s of {:.3} s", self.waited_s, self.elapsed_s)
    }
}
