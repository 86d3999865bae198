//! `bunchline pack`: any source to packed tiles.

use std::path::PathBuf;

use bunchline::Compression;
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::sources::names;
use crate::{Result, Sources, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
    /// The file or the URL to write. It opens all the rows, even if they need shards beside it
    #[arg(short, long, value_name = "OUT.bpk")]
    output: PathBuf,
    /// The columns to pack [default: all that have rows]
    #[arg(long, value_name = "A,B")]
    columns: Option<Vec<String>>,
    /// none, lz4 or zstd
    #[arg(long, value_name = "CODEC", default_value_t)]
    compress: Compression,
    /// Shuffle all rows with this seed, through a temporary file beside the output
    #[arg(long, value_name = "SEED")]
    shuffle: Option<u64>,
    /// Rows in a tile [default: as many as make about 32 KiB, or 8 KiB without compression]
    #[arg(long, value_name = "N")]
    tile_rows: Option<u64>,
    /// The most data in one file, before compression; Burn's limits hold in any case [default: 20GiB, or 1GiB for a URL]
    #[arg(long, value_name = "SIZE", value_parser = bunchline::parse_size)]
    shard_size: Option<u64>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    rows: u64,
    tile_rows: u64,
    bytes: u64,
    stored_bytes: u64,
    shards: usize,
}

pub fn run(args: Args) -> Result {
    let mut data = args.sources.open_with(args.sources.options().pack_hint(false))?;
    if let Some(columns) = &args.columns {
        data = data.select(columns.iter().flat_map(|list| names(list)))?;
    }
    let mut packer = args.sources.packer().compress(args.compress);
    if let Some(seed) = args.shuffle {
        packer = packer.shuffle(seed);
    }
    if let Some(rows) = args.tile_rows {
        packer = packer.tile_rows(rows);
    }
    if let Some(bytes) = args.shard_size {
        packer = packer.shard_size(bytes);
    }
    let packed = terminal::watched(|| packer.pack(&data, &args.output))?;
    let bunchline::Packed { rows, tile_rows, bytes, stored_bytes, .. } = packed;
    let shards = packed.shards.len();
    if args.json {
        return terminal::print_json(&Report { rows, tile_rows, bytes, stored_bytes, shards });
    }
    let (rows, bytes, stored) = (HumanCount(rows), HumanBytes(bytes), HumanBytes(stored_bytes));
    let shards = if shards > 0 { format!(" in {shards} shards") } else { String::new() };
    terminal::print(format_args!("packed {rows} rows ({bytes}) into {:?} ({stored}{shards})", args.output))
}
