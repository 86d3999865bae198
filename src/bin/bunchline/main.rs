//! The `bunchline` command: a thin front over the library, one file for each subcommand.

mod bench;
mod cache;
mod demo;
mod feed;
mod inspect;
mod pack;
mod save;
mod size;
mod softmax;
mod stats;
mod terminal;
mod verify;
mod view;

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use bunchline::{Dataset, Error, OpenOptions};
use clap::{Parser, Subcommand};

/// How a command ends. [`Error::Usage`] exits with 2, and any other error with 1.
type Result<T = (), E = Box<dyn std::error::Error>> = std::result::Result<T, E>;

/// Shuffled minibatches (bunches) in GPU memory, straight from mapped files.
#[derive(Parser)]
#[command(version, after_help = "Exit status: 0 on success, 1 for a data or device error, 2 for a usage error.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Train a small classifier on bundled data, through the whole pipeline
    Demo(demo::Args),
    /// List the columns of the data, with their types and shapes
    Inspect(inspect::Args),
    /// Run the loader as training would, and report what it delivered and how fast
    Feed(feed::Args),
    /// Write the data as one burnpack file with checksums, optionally compressed and shuffled
    Pack(pack::Args),
    /// Read all the data, and name the rows that fail their checksums
    Verify(verify::Args),
    /// List or clear the converted files that --cache-dir keeps
    Cache(cache::Args),
    /// Measure what this machine can feed: uploads, the gather and the whole pipeline, beside their ceilings
    Bench(bench::Args),
}

#[derive(clap::Args)]
struct Sources {
    /// PATH or NAME=PATH, where the path is a data file, a folder or a glob. Quote a glob, as in 'x-*.npy', to join
    /// its files as shards of one column. Raw bytes need the type and shape of a row, as in 'x:f32[28,28]=x.bin'
    #[arg(value_name = "SOURCE", required = true)]
    sources: Vec<OsString>,
    /// Give two columns: `labels`, which is this one, and `features`, an f32 matrix of all the others
    #[arg(long, value_name = "COLUMN")]
    label: Option<String>,
    /// The label's values, in the order of their codes [default: sorted, for text]. Write a comma in a name as \,
    #[arg(long, value_name = "A,B,...", requires = "label", allow_hyphen_values = true)]
    classes: Option<String>,
    /// The value for blanks, nulls and stray words in a table's numeric columns, which are otherwise errors
    #[arg(long, value_name = "NUMBER", allow_hyphen_values = true)]
    fill: Option<f64>,
    /// Text columns of a table to keep, as i64 codes
    #[arg(long, value_name = "A,B,...")]
    codes: Vec<String>,
    /// Columns to leave out, before --label takes the rest as features
    #[arg(long, value_name = "A,B,...")]
    skip: Vec<String>,
    /// Where to put converted copies of files that cannot be mapped [default: $BUNCHLINE_TMPDIR, or the system's]
    #[arg(long, value_name = "FOLDER")]
    temp_dir: Option<PathBuf>,
    /// Keep converted files here, for other processes and later runs [default: $BUNCHLINE_CACHE_DIR, or keep none]
    #[arg(long, value_name = "FOLDER")]
    cache_dir: Option<OsString>,
    #[command(flatten)]
    view: view::View,
}

impl Sources {
    fn options(&self) -> OpenOptions {
        let mut options = Dataset::options()
            .codes(self.codes.iter().flat_map(|list| names(list)))
            .skip(self.skip.iter().flat_map(|list| names(list)));
        if let Some(label) = &self.label {
            options = options.label(label);
        }
        if let Some(classes) = &self.classes {
            options = options.classes(names(classes));
        }
        if let Some(fill) = self.fill {
            options = options.fill(fill);
        }
        if let Some(folder) = &self.temp_dir {
            options = options.temp_dir(folder);
        }
        if let Some(folder) = &self.cache_dir {
            options = options.cache_dir(folder);
        }
        options
    }

    fn open(&self) -> bunchline::Result<Dataset> {
        self.open_with(self.options())
    }

    fn open_with(&self, options: OpenOptions) -> bunchline::Result<Dataset> {
        terminal::watched(|| self.view.of(options.open_all(&self.sources)?))
    }
}

/// Cuts a list at its commas, except those written `\,`. No argument can hold a zero byte.
fn names(list: &str) -> Vec<String> {
    list.replace("\\,", "\0").split(',').map(|name| name.replace('\0', ",")).collect()
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    terminal::show_warnings();
    let outcome = match command {
        Command::Demo(args) => demo::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Feed(args) => feed::run(args),
        Command::Pack(args) => pack::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Bench(args) => bench::run(args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    terminal::note(format_args!("error: {error}"));
    ExitCode::from(if matches!(error.downcast_ref(), Some(Error::Usage(_))) { 2 } else { 1 })
}
