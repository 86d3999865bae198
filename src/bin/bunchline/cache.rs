//! `bunchline cache`: lists and clears the converted files and the fetched bytes that `--cache-dir` keeps.

use std::path::PathBuf;
use std::time::SystemTime;

use bunchline::{CacheDir, CacheEntry, EntryState, Error};
use indicatif::{HumanBytes, HumanDuration};
use serde_json::json;

use crate::{Result, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    /// The cache folder [default: $BUNCHLINE_CACHE_DIR, or else the temporary one that has your fetched bytes]
    #[arg(long, value_name = "FOLDER", global = true)]
    cache_dir: Option<PathBuf>,
    /// Print the entries that were listed or removed as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the entries, each with its size, age and source. This is the default
    List,
    /// Remove the entries. Runs that are using them go on
    Clear {
        /// Only those that are stale or unreadable
        #[arg(long)]
        stale: bool,
    },
}

pub fn run(args: Args) -> Result {
    let cache = args.cache_dir.map(CacheDir::new).or_else(CacheDir::from_env);
    let cache = cache.or_else(|| Some(CacheDir::temporary()).filter(|cache| cache.path().is_dir()));
    let cache = cache.ok_or_else(|| Error::Usage("name the folder with --cache-dir or BUNCHLINE_CACHE_DIR".into()))?;
    let (entries, verb) = match args.action {
        None | Some(Action::List) => (cache.entries()?, ""),
        Some(Action::Clear { stale }) => {
            (cache.clear(|it| !stale || matches!(it.state, EntryState::Stale | EntryState::Unreadable))?, "removed ")
        }
    };
    let bytes: u64 = entries.iter().map(|entry| entry.bytes).sum();
    if args.json {
        let entries = Vec::from_iter(entries.iter().map(as_json));
        return terminal::print_json(
            &json!({"folder": cache.path().to_string_lossy(), "bytes": bytes, "entries": entries}),
        );
    }
    for entry in entries.iter().filter(|_| verb.is_empty()) {
        let size = HumanBytes(entry.bytes).to_string();
        let age = format!("{} ago", HumanDuration(entry.written.elapsed().unwrap_or_default()));
        let source = entry.source.as_ref().unwrap_or(&entry.path);
        terminal::print(format_args!("{:10}  {size:>11}  {age:>14}  {source:?}", state(entry)))?;
    }
    let (count, noun) = (entries.len(), if entries.len() == 1 { "entry" } else { "entries" });
    terminal::print(format_args!("{verb}{count} {noun}, {}, in {:?}", HumanBytes(bytes), cache.path()))
}

fn as_json(entry: &CacheEntry) -> serde_json::Value {
    json!({
        "path": entry.path.to_string_lossy(),
        "source": entry.source.as_ref().map(|source| source.to_string_lossy()),
        "bytes": entry.bytes,
        "written": entry.written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs(),
        "state": state(entry),
    })
}

fn state(entry: &CacheEntry) -> &'static str {
    match entry.state {
        EntryState::Current => "current",
        EntryState::Stale => "stale",
        EntryState::Fetched => "fetched",
        _ => "unreadable",
    }
}
