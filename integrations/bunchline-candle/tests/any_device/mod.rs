//! What must hold on each device.

use bunchline::{DType, Dataset, Element, Loader, LoaderBuilder, Reuse, Tail, bf16, col, f16};
use bunchline_candle::{loader_device, tensor};
use candle_core::{Device, Tensor, WithDType};

use crate::device;

pub const ROWS: usize = 203;
pub const WIDTH: usize = 37;

/// Rows whose values follow from their numbers, in small slabs, so that an epoch reuses them.
pub fn builder(device: &Device) -> LoaderBuilder {
    let data = Dataset::from_vec("x", (0..ROWS * WIDTH).map(|at| at as f32).collect(), &[ROWS, WIDTH]).unwrap();
    let loader = Loader::builder(&data).columns([col("x"), col("@row")]);
    loader.bunch_size(8).slab_bunches(2).tail(Tail::Short).device(loader_device(device))
}

/// Each bunch is dropped before any tensor is read.
pub fn epoch(loader: &Loader, device: &Device) -> Vec<[Tensor; 2]> {
    loader.epoch().map(Result::unwrap).map(|bunch| [0, 1].map(|at| tensor(&bunch[at], device).unwrap())).collect()
}

pub fn assert_every_row(batches: Vec<[Tensor; 2]>) {
    let mut seen = Vec::new();
    for [x, rows] in batches {
        let rows = rows.to_vec1::<i64>().unwrap();
        let values = |&row: &i64| Vec::from_iter((0..WIDTH).map(|at| (row as usize * WIDTH + at) as f32));
        assert_eq!(x.to_vec2::<f32>().unwrap(), Vec::from_iter(rows.iter().map(values)));
        seen.extend(rows);
    }
    seen.sort();
    assert_eq!(seen, Vec::from_iter(0..ROWS as i64));
}

#[test]
fn every_row_arrives_and_outlives_its_loader() {
    let device = device();
    for (cache_rows, reuse) in [(256, Reuse::AfterDevice), (256, Reuse::AfterStreams), (64, Reuse::AfterStreams)] {
        let loader = builder(&device).cache_rows(cache_rows).reuse(reuse).build().unwrap();
        let batches = epoch(&loader, &device);
        assert!(batches.iter().flatten().all(|tensor| tensor.device().same_device(&device)));
        drop(loader);
        assert_every_row(batches);
    }
}

/// The numbers 0 to 11, stored as `T` and delivered as `dtype`.
fn deliver<T: Element>(make: fn(u8) -> T, dtype: DType) -> bunchline::Result<Tensor> {
    let (data, device) = (Dataset::from_vec("x", (0..12).map(make).collect(), &[2, 2, 3])?, device());
    let loader = Loader::builder(&data).columns([col("x").cast(dtype)]).bunch_size(2).shuffle(false);
    tensor(&loader.device(loader_device(&device)).build()?.epoch().next().unwrap()?[0], &device)
}

fn assert_counts<T: WithDType>(tensor: Tensor) {
    assert_eq!(tensor.dims(), [2, 2, 3]);
    let values = tensor.to_vec3::<T>().unwrap().concat().concat();
    assert!(values.into_iter().map(WithDType::to_f64).eq((0..12).map(f64::from)), "{:?}", tensor.dtype());
}

#[test]
fn every_type_of_candle_keeps_its_values_and_shape() {
    fn check<T: WithDType + Element>() {
        assert_counts::<T>(deliver(|at| T::from_f64(at.into()), <T as Element>::DTYPE).unwrap());
    }
    check::<u8>();
    check::<u32>();
    check::<i16>();
    check::<i32>();
    check::<i64>();
    check::<f16>();
    check::<bf16>();
    check::<f32>();
    check::<f64>();
}

#[test]
fn other_types_are_refused_with_a_cast_that_works() {
    fn check<T: Element, Cast: WithDType + Element>(make: fn(u8) -> T) {
        let (dtype, cast) = (T::DTYPE, <Cast as Element>::DTYPE);
        let error = deliver(make, dtype).map(drop).unwrap_err().to_string();
        assert!(error.ends_with(&format!("no type for {dtype}; ask for col(\"x\").cast(DType::{cast:?})")), "{error}");
        assert_counts::<Cast>(deliver(make, cast).unwrap());
    }
    check::<i8, i64>(|at| at as i8);
    check::<u16, u32>(u16::from);
    check::<u64, i64>(u64::from);
}

#[test]
fn a_rank_may_get_an_empty_tensor() {
    let device = device();
    let loader = builder(&device).bunch_size(1).rank(1, 2).build().unwrap();
    assert_eq!(epoch(&loader, &device).pop().unwrap()[0].dims(), [0, WIDTH]);
}
