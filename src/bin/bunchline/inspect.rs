//! `bunchline inspect`: what the data holds.

use bunchline::{Column, DType, TimeUnit};
use console::{Alignment, measure_text_width, pad_str};
use serde::Serialize;

use crate::stats::Figures;
use crate::{Result, Sources, terminal};

/// A longer name sticks out, so that it does not widen every line.
pub const MAX_NAME_WIDTH: usize = 60;
const MAX_CLASSES_SHOWN: usize = 20;
const MAX_NAMES_SHOWN: usize = 3;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// Read all the data, for the mean, deviation, range and NaNs of each feature
    #[arg(long)]
    stats: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report<'a> {
    columns: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    dtype: &'static str,
    /// With none for an axis that varies.
    shape: Vec<Option<u64>>,
    #[serde(skip)]
    shape_text: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    lengths: Option<Lengths>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    sparse: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    classes: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    names: Option<&'a [String]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stats: Option<Figures>,
}

/// The entries in a ragged column's rows. All are 0 if it has none.
#[derive(Serialize)]
struct Lengths {
    min: u64,
    median: u64,
    mean: f64,
    max: u64,
    total: u64,
}

impl Lengths {
    fn new(offsets: &[u64]) -> Self {
        let (rows, total) = (offsets.len() - 1, offsets[offsets.len() - 1]);
        let lengths = || offsets.windows(2).map(|pair| pair[1] - pair[0]);
        let (min, max) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
        // A search takes a few passes, where sorting would take a copy.
        let (mut median, mut above) = (min, max);
        while median < above {
            let middle = median.midpoint(above);
            if 2 * lengths().filter(|&it| it <= middle).count() < rows { median = middle + 1 } else { above = middle }
        }
        Self { min, median, mean: total as f64 / rows.max(1) as f64, max, total }
    }

    fn text(&self) -> String {
        let Self { min, median, mean, max, total } = self;
        format!("  lengths: {min} to {max}, median {median}, mean {mean:.1}, total {total}")
    }
}

impl<'a> Entry<'a> {
    fn new(column: &'a Column) -> bunchline::Result<Self> {
        let axis = |(nth, &axis): (usize, &u64)| (nth != 1 || !column.is_ragged()).then_some(axis);
        Ok(Self {
            name: column.name(),
            dtype: column.dtype().name(),
            shape: column.shape().iter().enumerate().map(axis).collect(),
            shape_text: column.shape_text(),
            lengths: column.is_ragged().then(|| column.offsets()).transpose()?.map(Lengths::new),
            classes: column.classes(),
            names: column.names(),
            unit: column.unit().map(TimeUnit::name),
            stats: None,
            sparse: column.is_sparse(),
        })
    }
}

pub fn run(args: Args) -> Result {
    let data = args.sources.open()?;
    let entries: bunchline::Result<_> = terminal::watched(|| data.columns().iter().map(Entry::new).collect());
    let mut report = Report { columns: entries? };
    for (entry, column) in report.columns.iter_mut().zip(data.columns()).filter(|_| args.stats) {
        if !column.shape().is_empty() && column.dtype() != DType::QFloat {
            entry.stats = Some(Figures(terminal::watched(|| data.stats(entry.name))?));
        }
    }
    if args.json {
        return terminal::print_json(&report);
    }
    terminal::print(table(&report.columns))?;
    let figures = report.columns.iter().filter_map(|entry| Some((entry.name, entry.stats.as_ref()?)));
    if args.stats { terminal::print(crate::stats::table(figures)?) } else { Ok(()) }
}

fn table(entries: &[Entry]) -> String {
    if entries.is_empty() {
        return "no columns".into();
    }
    let cells = |entry: &Entry| {
        (
            entry.name.escape_debug().to_string(),
            entry.dtype,
            format!(
                "{}{}{}{}{}{}",
                entry.shape_text,
                entry.lengths.as_ref().map(Lengths::text).unwrap_or_default(),
                if entry.sparse { "  sparse" } else { "" },
                entry.unit.map(|unit| format!("  unit: {unit}")).unwrap_or_default(),
                entry.classes.map(classes).unwrap_or_default(),
                entry.names.map(names).unwrap_or_default()
            ),
        )
    };
    let mut lines = vec![("column".to_owned(), "dtype", "shape".to_owned())];
    lines.extend(entries.iter().map(cells));
    let width = lines.iter().map(|(name, ..)| measure_text_width(name)).max().unwrap_or(0).min(MAX_NAME_WIDTH);
    let pad = |name| pad_str(name, width, Alignment::Left, None);
    let lines: Vec<_> = lines.iter().map(|(name, dtype, shape)| format!("{}  {dtype:6}  {shape}", pad(name))).collect();
    lines.join("\n")
}

fn classes(names: &[String]) -> String {
    listed("classes", names.iter().enumerate().map(|(code, name)| format!("{code} {name:?}")), MAX_CLASSES_SHOWN)
}

fn names(names: &[String]) -> String {
    listed("names", names.iter().map(|name| format!("{name:?}")), MAX_NAMES_SHOWN)
}

fn listed(title: &str, items: impl ExactSizeIterator<Item = String>, most: usize) -> String {
    let more = (items.len() > most).then(|| format!("and {} more in --json", items.len() - most));
    format!("  {title}: {}", items.take(most).chain(more).collect::<Vec<_>>().join(", "))
}
