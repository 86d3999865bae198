//! Trains a classifier of the bundled digits with candle, on a GPU if there is one and the feature `cuda` is on.
//!
//!     cargo run --example candle_digits
//!
//! It fails below a held-out accuracy of 0.95.

use std::error::Error;

use bunchline::{DType, Dataset, Loader, Tail, col};
use bunchline_candle::{loader_device, tensor};
use candle_core::{Device, Tensor, Var};

const EPOCHS: u64 = 10;
const LEARNING_RATE: f64 = 0.5;
const REQUIRED_ACCURACY: f64 = 0.95;

fn loader(part: &str, device: &Device) -> bunchline::Result<Loader> {
    let data = Dataset::open(format!("{}/../../data/digits-{part}.bpk", env!("CARGO_MANIFEST_DIR")))?;
    Loader::builder(&data)
        .columns([col("images").normalize(4.9, 6.0), col("labels").cast(DType::U32)])
        .bunch_size(32)
        .tail(Tail::Short)
        .device(loader_device(device))
        .build()
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = Device::cuda_if_available(0)?;
    let weights = Var::zeros((64, 10), candle_core::DType::F32, &device)?;
    let bias = Var::zeros(10, candle_core::DType::F32, &device)?;
    let scores = |images: Tensor| images.flatten_from(1)?.matmul(&weights)?.broadcast_add(&bias);

    let mut train = loader("train", &device)?;
    for epoch in 0..EPOCHS {
        train.set_epoch(epoch);
        for bunch in train.epoch() {
            let bunch = bunch?;
            let (scores, labels) = (scores(tensor(&bunch["images"], &device)?)?, tensor(&bunch["labels"], &device)?);
            let right = scores.gather(&labels.unsqueeze(1)?, 1)?.squeeze(1)?;
            let gradients = (scores.log_sum_exp(1)? - right)?.mean_all()?.backward()?;
            for variable in [&weights, &bias] {
                let gradient = gradients.get(variable).ok_or("a variable has no gradient")?;
                variable.set(&variable.sub(&(gradient * LEARNING_RATE)?)?)?;
            }
        }
    }

    let (test, mut right) = (loader("test", &device)?, 0);
    for bunch in test.epoch() {
        let bunch = bunch?;
        let guesses = scores(tensor(&bunch["images"], &device)?)?.argmax(1)?;
        let hits = guesses.eq(&tensor(&bunch["labels"], &device)?)?;
        right += hits.to_dtype(candle_core::DType::U32)?.sum_all()?.to_scalar::<u32>()?;
    }
    let accuracy = f64::from(right) / test.rows() as f64;
    println!("held-out accuracy: {accuracy:.4}");
    if accuracy < REQUIRED_ACCURACY {
        return Err(format!("the accuracy is below {REQUIRED_ACCURACY}").into());
    }
    Ok(())
}
