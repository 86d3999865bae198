//! `bunchline feed`: a dry run of training.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use bunchline::{Col, DType, Dataset, Device, Error, Loader, Tail, Tensor, Truncated};
use clap::{ValueEnum, value_parser};
use indicatif::HumanCount;
use serde::Serialize;

use crate::padding::Padding;
use crate::save::{self, Saver};
use crate::sources::names;
use crate::steps::Steps;
use crate::{Result, Sources, size, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The columns to deliver; @row is a row's number, and @mask is false for padding and repeats [default: all that have rows]
    #[arg(long, value_name = "A,B")]
    columns: Option<Vec<String>>,
    /// Deliver a column in another type, as in labels=i32
    #[arg(long, value_name = "NAME=DTYPE", value_delimiter = ',', value_parser = parse_cast)]
    cast: Vec<(String, DType)>,
    /// A column's steps in order, written as in Python: 'images=random_crop(32, pad=4).random_flip().permute(2, 0, 1)'
    /// or 'X=normalize_total(1e4).log1p()'
    #[arg(long, value_name = "NAME=STEPS", value_parser = Steps::parse)]
    steps: Vec<Steps>,
    #[command(flatten)]
    padding: Padding,
    /// Put rows of like length in this column in one bunch
    #[arg(long, value_name = "NAME")]
    bucket: Option<String>,
    /// Draw rows with replacement, in proportion to this column
    #[arg(long, value_name = "NAME", group = "drawn")]
    weights: Option<String>,
    /// Draw rows with replacement, so that all labels of this column come equally often
    #[arg(long, value_name = "NAME", group = "drawn")]
    balance: Option<String>,
    /// Rows in such an epoch, over all ranks [default: as many as the data has]
    #[arg(long, value_name = "N", requires = "drawn")]
    draws: Option<u64>,
    /// Rows in a bunch, on each rank
    #[arg(long, visible_alias = "batch-size", value_name = "N", default_value_t = 256)]
    bunch_size: usize,
    /// Deliver the rows in the order of the files
    #[arg(long)]
    no_shuffle: bool,
    /// The seed of the order
    #[arg(long, value_name = "S", default_value_t = 0)]
    seed: u64,
    /// Passes over the data
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..))]
    epochs: u64,
    /// What happens to an epoch's last rows [default: drop, or short with --no-shuffle]
    #[arg(long)]
    tail: Option<TailName>,
    /// Device memory to use, such as 4GiB, 512MB or 1.5G; larger data is streamed [default: a quarter of it, or 256MiB
    /// with --no-shuffle]
    #[arg(long, value_name = "SIZE", value_parser = size::parse, conflicts_with = "cache_rows")]
    cache: Option<u64>,
    /// Rows in one fill of the cache; data with more is streamed
    #[arg(long, value_name = "N")]
    cache_rows: Option<u64>,
    /// Stream in blocks that are a multiple of this many rows, which read faster and mix less [default: what the storage
    /// needs]
    #[arg(long, value_name = "N")]
    block_rows: Option<u64>,
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: Device,
    /// Threads that read and gather [default: from the number of cores]
    #[arg(long, value_name = "N")]
    threads: Option<usize>,
    /// Take rows straight from the files' pages wherever that can be done [default: where it is safe and they fit]
    #[arg(long, overrides_with = "no_direct")]
    direct: bool,
    /// Always copy rows out of the files
    #[arg(long)]
    no_direct: bool,
    /// The rank whose share is delivered, from 0, or `launcher` to take it and the world size from torchrun, srun or
    /// mpirun [default: 0]
    #[arg(long, value_name = "R", value_parser = parse_rank)]
    rank: Option<Rank>,
    /// How many ranks share the data [default: 1]
    #[arg(long, value_name = "W")]
    world_size: Option<usize>,
    /// Write the delivered rows, in order, to a burnpack file
    #[arg(long, value_name = "OUT.bpk")]
    save: Option<PathBuf>,
    /// Save more data than this as a set of shards [default: only past Burn's limits]
    #[arg(long, value_name = "SIZE", value_parser = size::parse, requires = "save")]
    shard_size: Option<u64>,
    /// Draw the images of the first bunch, as they are delivered, in a PNG file
    #[arg(long, value_name = "OUT.png")]
    preview: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum TailName {
    Drop,
    Short,
    Pad,
    Wrap,
}

#[derive(Clone, Copy)]
enum Rank {
    Number(usize),
    Launcher,
}

fn parse_rank(text: &str) -> std::result::Result<Rank, &'static str> {
    match text {
        "launcher" => Ok(Rank::Launcher),
        _ => text.parse().map(Rank::Number).map_err(|_| "give a number from 0, or launcher"),
    }
}

fn parse_cast(text: &str) -> std::result::Result<(String, DType), String> {
    let (name, dtype) = text.rsplit_once('=').ok_or("give a column and a type, as in labels=i32")?;
    Ok((name.into(), dtype.parse().map_err(|error: Error| error.to_string())?))
}

impl Args {
    /// The columns with their steps, unless the loader's default is wanted.
    fn columns(&self, data: &Dataset) -> Result<Option<Vec<Col>>> {
        let names = match &self.columns {
            Some(lists) => lists.iter().flat_map(|list| names(list)).collect::<Vec<_>>(),
            None if self.cast.is_empty() && self.steps.is_empty() && self.padding.is_empty() => return Ok(None),
            None => data.default_columns().iter().map(|column| column.name().into()).collect(),
        };
        let mut columns = self.padding.columns(&names, data)?;
        let mut change = |flag: &str, name: &String, change: &dyn Fn(Col) -> Col| {
            if !names.contains(name) {
                return Err(Error::Usage(format!("{flag} names {name:?}, but the columns are {names:?}")));
            }
            let named = columns.iter_mut().zip(&names).filter(|(_, its_name)| *its_name == name);
            named.for_each(|(it, _)| *it = change(it.clone()));
            Ok(())
        };
        self.steps.iter().try_for_each(|steps| change("--steps", &steps.name, &|it| steps.add_to(it)))?;
        self.cast.iter().try_for_each(|(name, dtype)| change("--cast", name, &|it| it.cast(*dtype)))?;
        Ok(Some(columns))
    }

    fn loader(&self, data: &Dataset) -> Result<Loader> {
        let mut builder = Loader::builder(data)
            .bunch_size(self.bunch_size)
            .shuffle(!self.no_shuffle)
            .seed(self.seed)
            .device(self.device);
        builder = match (self.rank, self.world_size) {
            (None, None) => builder,
            (None, Some(size)) => builder.rank(0, size),
            (Some(Rank::Number(rank)), size) => builder.rank(rank, size.unwrap_or(1)),
            (Some(Rank::Launcher), None) => builder.rank_from_launcher(),
            (Some(Rank::Launcher), Some(_)) => {
                return Err(Error::Usage("--rank launcher finds the world size too; drop --world-size".into()).into());
            }
        };
        if let Some(columns) = self.columns(data)? {
            builder = builder.columns(columns);
        }
        if let Some(column) = &self.bucket {
            builder = builder.bucket(column);
        }
        if let Some(column) = &self.weights {
            builder = builder.weights(column);
        }
        if let Some(column) = &self.balance {
            builder = builder.balance(column);
        }
        if let Some(draws) = self.draws {
            builder = builder.draws(draws);
        }
        if let Some(tail) = self.tail {
            builder = builder.tail(match tail {
                TailName::Drop => Tail::Drop,
                TailName::Short => Tail::Short,
                TailName::Pad => Tail::Pad,
                TailName::Wrap => Tail::Wrap,
            });
        }
        if let Some(bytes) = self.cache {
            builder = builder.cache_bytes(bytes);
        }
        if let Some(rows) = self.cache_rows {
            builder = builder.cache_rows(rows);
        }
        if let Some(rows) = self.block_rows {
            builder = builder.block_rows(rows);
        }
        if let Some(threads) = self.threads {
            builder = builder.threads(threads);
        }
        if self.direct || self.no_direct {
            builder = builder.direct(self.direct);
        }
        Ok(terminal::watched(|| builder.build())?)
    }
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
    let loader = args.loader(&data)?;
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
