//! The `bunchline` command: a thin front over the library, one file for each subcommand.

mod bench;
mod cache;
mod calls;
mod columns;
mod demo;
mod feed;
mod inspect;
mod loading;
mod pack;
mod padding;
mod preview;
mod regroup;
mod save;
mod softmax;
mod sources;
mod stats;
mod steps;
mod terminal;
mod verify;
mod view;

use std::process::ExitCode;

use bunchline::Error;
use clap::{Parser, Subcommand};

use sources::{Sources, names};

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
    Feed(Box<feed::Args>),
    /// Write the data as one burnpack file with checksums, optionally compressed and shuffled
    Pack(pack::Args),
    /// Read all the data, and name the rows that fail their checksums
    Verify(verify::Args),
    /// List or clear the converted files and the bytes fetched from URLs that a cache folder keeps
    Cache(cache::Args),
    /// Measure what this machine can feed: uploads, the gather and the whole pipeline, beside their ceilings
    Bench(bench::Args),
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    terminal::show_warnings();
    let outcome = match command {
        Command::Demo(args) => demo::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Feed(args) => feed::run(*args),
        Command::Pack(args) => pack::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Bench(args) => bench::run(args),
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    terminal::note(format_args!("error: {error}"));
    ExitCode::from(if matches!(error.downcast_ref(), Some(Error::Usage(_))) { 2 } else { 1 })
}
