//! `bunchline demo`: a classifier trained through the whole pipeline.

use std::io::Write;

use bunchline::{DType, Dataset, Device, Loader, col};
use tempfile::NamedTempFile;

use crate::softmax::Softmax;
use crate::{Result, terminal};

const TRAIN: &[u8] = include_bytes!("../../../data/digits-train.bpk");
const TEST: &[u8] = include_bytes!("../../../data/digits-test.bpk");
const CREDIT: &str = "UCI handwritten digits, by E. Alpaydin and C. Kaynak (CC BY 4.0, doi:10.24432/C50P49)";

const PIXELS: usize = 8 * 8;
/// Over all pixels of the training images.
const MEAN: f32 = 4.9;
const STD: f32 = 6.0;

const EPOCHS: u64 = 10;
const BUNCH_SIZE: usize = 32;
const FIRST_RATE: f32 = 0.5;

#[derive(clap::Args)]
pub struct Args {
    /// auto, cpu, cuda or cuda:N
    #[arg(long, default_value_t)]
    device: Device,
}

pub fn run(args: Args) -> Result {
    let (train_file, test_file) = (unpack(TRAIN)?, unpack(TEST)?);
    let (train, test) = (Dataset::open(train_file.path())?, Dataset::open(test_file.path())?);
    let columns = [col("images").normalize(MEAN, STD), col("labels").cast(DType::I64)];
    let builder = |data| Loader::builder(data).columns(columns.clone()).bunch_size(BUNCH_SIZE).rank(0, 1);
    let loader = builder(&train).device(args.device).build()?;
    let held_out = builder(&test).device(loader.device()).shuffle(false).build()?;

    terminal::print(format_args!("data: {CREDIT}"))?;
    terminal::print(format_args!(
        "feed: {} rows from a mapped burnpack file, shuffled and normalised on {}, in bunches of {BUNCH_SIZE}",
        train.rows()?,
        loader.device()
    ))?;
    terminal::print("model: softmax regression, on the host")?;
    let mut model = Softmax::new(PIXELS);
    for epoch in 0..EPOCHS {
        let rate = FIRST_RATE * (1.0 - epoch as f32 / EPOCHS as f32);
        let mut loss = 0.0;
        for bunch in loader.epoch() {
            loss += model.learn(&bunch?, rate)?;
        }
        terminal::print(format_args!("epoch {:2}: loss {:.4}", epoch + 1, loss / loader.steps() as f32))?;
    }
    terminal::print(format_args!("held-out accuracy: {:.3} on {} rows", model.accuracy(&held_out)?, held_out.rows()))
}

/// The data goes through a real file, as a user's would.
fn unpack(bytes: &[u8]) -> Result<NamedTempFile> {
    let written = NamedTempFile::with_suffix(".bpk").and_then(|mut file| file.write_all(bytes).map(|()| file));
    written.map_err(|error| format!("cannot write the demo's data: {error}; set TMPDIR to a writable folder").into())
}
