//! The flags of `feed` with which a loader is built.

use bunchline::{Dataset, Device, Error, Loader, Result, Tail};

use crate::columns::Columns;
use crate::terminal;

#[derive(clap::Args)]
pub struct Loading {
    #[command(flatten)]
    columns: Columns,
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
    /// What happens to an epoch's last rows: drop, short, pad or wrap [default: drop, or short with --no-shuffle]
    #[arg(long)]
    tail: Option<Tail>,
    /// Device memory to use, such as 4GiB, 512MB or 1.5G; larger data is streamed [default: a quarter of it, or 256MiB
    /// with --no-shuffle]
    #[arg(long, value_name = "SIZE", value_parser = bunchline::parse_size, conflicts_with = "cache_rows")]
    cache: Option<u64>,
    /// Rows in one fill of the cache; data with more is streamed
    #[arg(long, value_name = "N")]
    cache_rows: Option<u64>,
    /// Stream in blocks of at least this many rows, which read faster and mix less [default: what the storage needs]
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
}

#[derive(Clone, Copy)]
enum Rank {
    Number(usize),
    Launcher,
}

fn parse_rank(text: &str) -> Result<Rank, &'static str> {
    match text {
        "launcher" => Ok(Rank::Launcher),
        _ => text.parse().map(Rank::Number).map_err(|_| "give a number from 0, or launcher"),
    }
}

impl Loading {
    pub fn loader(&self, data: &Dataset) -> Result<Loader> {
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
                return Err(Error::Usage("--rank launcher finds the world size too; drop --world-size".into()));
            }
        };
        if let Some(columns) = self.columns.of(data)? {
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
            builder = builder.tail(tail);
        }
        if let Some(bytes) = self.cache {
            builder = builder.cache(bytes);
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
        terminal::watched(|| builder.build())
    }
}
