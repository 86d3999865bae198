//! `bunchline verify`: reads everything, and names what is damaged.

use indicatif::HumanBytes;

use crate::{Result, Sources, terminal};

/// Runs of damaged rows, and names of columns, that are listed.
const MAX_LISTED: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: Args) -> Result {
    let data = args.sources.open()?;
    let found = terminal::watched(|| data.verify())?;
    if !found.unchecked.is_empty() {
        let names = &found.unchecked[..found.unchecked.len().min(MAX_LISTED)];
        terminal::note(format_args!(
            "warning: {names:?}{} can be read, but without checksums a changed value goes unseen; `bunchline pack` adds \
             them",
            more(found.unchecked.len())
        ));
    }
    if !found.damage.is_empty() {
        let lines: Vec<_> = found.damage.iter().take(MAX_LISTED).map(|damage| format!("\n  {damage}")).collect();
        let (lines, more) = (lines.concat(), more(found.damage.len()));
        return Err(format!("the data fails its checksums; copy or pack it again{lines}{more}").into());
    }
    let (columns, bytes) = (data.columns().len(), HumanBytes(found.bytes));
    let checked = columns - found.unchecked.len();
    terminal::print(format_args!("ok: read {bytes}; checksums cover {checked} of {columns} columns"))
}

fn more(count: usize) -> String {
    if count > MAX_LISTED { format!(" and {} more", count - MAX_LISTED) } else { String::new() }
}
