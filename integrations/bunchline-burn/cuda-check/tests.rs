//! Burn's CUDA backend, fed on GPU 0 or on the simulated driver. Nothing here launches a kernel of Burn's.

#[path = "../../../tests/sim/mod.rs"]
mod sim;

use bunchline::{Dataset, Element, Loader, LoaderBuilder, Reuse, Tail, bf16, col, f16};
use bunchline_burn::{BunchLoader, tensor};
use burn_core::data::dataloader::DataLoader;
use burn_core::tensor::kind::Autodiff;
use burn_core::tensor::{Device, Float, Int, StreamId, Tensor, TensorData};

const ROWS: usize = 203;
/// Burn's own layout would pad rows of this width.
const WIDTH: usize = 37;

type Batch = (Tensor<2>, Tensor<1, Int>);

fn data() -> Dataset {
    Dataset::from_vec("x", (0..ROWS * WIDTH).map(|at| at as f32).collect(), &[ROWS, WIDTH]).unwrap()
}

fn batches(
    device: &Device,
    settings: impl Fn(LoaderBuilder) -> LoaderBuilder + Send + Sync + 'static,
) -> BunchLoader<Batch> {
    BunchLoader::on_device(
        &data(),
        device,
        move |loader| settings(loader.columns([col("x"), col("@row")]).bunch_size(8).slab_bunches(2)),
        |bunch, device| Ok((tensor(&bunch[0], device)?, tensor(&bunch[1], device)?)),
    )
    .unwrap()
}

/// Checks that each row holds its own values, and returns the rows' numbers in order.
fn rows_of(batches: impl Iterator<Item = Batch>) -> Vec<i64> {
    let mut seen = Vec::new();
    for (x, rows) in batches {
        let rows = rows.into_data().try_to_vec::<i64>().unwrap();
        let values = rows.iter().flat_map(|&row| (0..WIDTH).map(move |at| (row as usize * WIDTH + at) as f32));
        assert_eq!(x.into_data(), TensorData::new(values.collect(), [rows.len(), WIDTH]));
        seen.extend(rows);
    }
    seen.sort();
    seen
}

fn assert_every_row(batches: impl Iterator<Item = Batch>) {
    assert_eq!(rows_of(batches), Vec::from_iter(0..ROWS as i64));
}

#[test]
fn every_row_arrives_whether_batches_are_kept_or_dropped() {
    for (cache_rows, reuse) in [(256, Reuse::AfterDevice), (256, Reuse::AfterStreams), (64, Reuse::AfterStreams)] {
        let loader = batches(&Device::cuda(0), move |loader| loader.cache_rows(cache_rows).reuse(reuse));
        let kept: Vec<_> = loader.iter().map(Result::unwrap).collect();
        assert_every_row(loader.iter().map(Result::unwrap));
        assert_every_row(kept.into_iter());
    }
}

#[test]
fn a_buffer_is_not_written_before_its_last_user_is_done() {
    let device = Device::cuda(0);
    // On the stream that owns the buffers, a dropped tensor's memory comes back while its upload is still queued.
    StreamId { value: u64::MAX }.executes(|| {
        // This makes that stream before the loader's, so that it has a known number on the simulated driver.
        device.sync().unwrap();
        let loader = batches(&device, |loader| loader);
        let mut pass = loader.iter();
        assert_every_row(std::iter::from_fn(|| {
            drop(Tensor::<1>::from_data([-1.0; 8 * WIDTH], &device));
            device.flush().unwrap();
            pass.next().map(Result::unwrap)
        }));
    });
}

#[test]
fn batches_are_read_on_another_thread() {
    let loader = batches(&Device::cuda(0), |loader| loader);
    let (sender, receiver) = std::sync::mpsc::sync_channel(2);
    std::thread::scope(|scope| {
        scope.spawn(move || loader.iter().for_each(|batch| sender.send(batch.unwrap()).unwrap()));
        assert_every_row(receiver.into_iter());
    });
}

#[test]
fn a_second_epoch_uploads_nothing() {
    if !sim::active() {
        return eprintln!("skipped: only the simulated driver counts uploads");
    }
    let loader = batches(&Device::cuda(0), |loader| loader);
    assert_every_row(loader.iter().map(Result::unwrap));
    let before = sim::counters().uploaded_bytes;
    assert!(before >= (ROWS * WIDTH * 4) as u64);
    assert_every_row(loader.iter().map(Result::unwrap));
    assert_eq!(sim::counters().uploaded_bytes, before);
}

#[test]
fn tensors_have_the_autodiff_of_their_device() {
    for device in [Device::cuda(0), Device::cuda(0).autodiff(), Device::cuda(0).autodiff().gradient_checkpointing()] {
        let loader = batches(&device, |loader| loader);
        assert_every_row(loader.iter().map(Result::unwrap).inspect(|(x, rows)| {
            assert_eq!(x.gradient_checkpointing_strategy(), device.gradient_checkpointing_strategy());
            assert_eq!(rows.gradient_checkpointing_strategy(), device.gradient_checkpointing_strategy());
            assert_eq!(x.device(), device);
        }));
    }
}

#[test]
fn the_cache_follows_a_slice_to_its_gpu() {
    if bunchline::cudarc_0_19::cudarc::driver::CudaContext::device_count().unwrap() < 2 {
        return eprintln!("skipped: there is one GPU");
    }
    let slice = batches(&Device::cuda(0), |loader| loader).slice(0, 50).to_device(&Device::cuda(1));
    let moved = slice.iter().map(Result::unwrap).inspect(|(x, _)| assert_eq!(x.device(), Device::cuda(1)));
    assert_eq!(rows_of(moved), Vec::from_iter(0..50));
    let error = tensor::<2, Float>(&column(f32::from), &Device::cuda(1)).err().unwrap().to_string();
    assert!(error.contains("on cuda:0, but Burn's device is fed from cuda:1"), "{error}");
}

fn column<T: Element>(make: fn(u8) -> T) -> bunchline::Tensor {
    let data = Dataset::from_vec("x", (0..105).map(make).collect(), &[7, 15]).unwrap();
    let loader = Loader::builder(&data).bunch_size(7).device(bunchline::Device::Cuda(0));
    loader.build().unwrap().epoch().next().unwrap().unwrap()[0].clone()
}

#[test]
fn every_number_type_keeps_its_bytes() {
    fn check<K: Autodiff + 'static>(column: bunchline::Tensor) {
        let data = tensor::<2, K>(&column, &Device::cuda(0)).unwrap().into_data();
        let mut bytes = vec![0; column.byte_len()];
        column.copy_to_host(&mut bytes).unwrap();
        assert_eq!((data.dtype().name(), data.as_bytes()), (&*column.dtype().to_string(), &*bytes));
    }
    let unsigned = [column(u8::from), column(u16::from), column(u32::from), column(u64::from)];
    let signed = [column(|at| at as i8), column(i16::from), column(i32::from), column(i64::from)];
    unsigned.into_iter().chain(signed).for_each(check::<Int>);
    [column(f16::from), column(bf16::from), column(f32::from), column(f64::from)].into_iter().for_each(check::<Float>);
}

#[test]
fn a_cache_on_the_cpu_still_feeds_a_gpu() {
    let settings = |loader: LoaderBuilder| loader.columns(["@row"]).bunch_size(ROWS).shuffle(false);
    let loader = BunchLoader::new(&data(), settings, |bunch, device| {
        assert_eq!(bunch[0].device(), bunchline::Device::Cpu);
        tensor::<1, Int>(&bunch[0], device)
    });
    let rows = loader.unwrap().to_device(&Device::cuda(0)).iter().next().unwrap().unwrap();
    assert_eq!(rows.into_data(), TensorData::new((0..ROWS as i64).collect(), [ROWS]));
}

#[test]
fn an_empty_column_is_an_empty_tensor() {
    let loader = Loader::builder(&data()).bunch_size(1).rank(1, 2).tail(Tail::Short);
    let last = loader.device(bunchline::Device::Cuda(0)).build().unwrap().epoch().last().unwrap().unwrap();
    assert_eq!(tensor::<2, Float>(&last[0], &Device::cuda(0)).unwrap().dims(), [0, WIDTH]);
}

#[test]
fn another_rank_or_kind_is_refused_with_the_one_that_fits() {
    let device = Device::cuda(0);
    let errors = [
        (tensor::<3, Float>(&column(f32::from), &device).err(), "Tensor<2, Float>"),
        (tensor::<2, Float>(&column(u8::from), &device).err(), "Tensor<2, Int>"),
    ];
    for (error, remedy) in errors {
        assert!(error.as_ref().is_some_and(|error| error.to_string().contains(remedy)), "{error:?}");
    }
}
