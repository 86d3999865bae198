//! candle's CUDA backend, fed on GPU 0 or on the simulated driver. Nothing here launches a kernel of candle's.

mod any_device;
#[path = "../../../tests/sim/mod.rs"]
mod sim;

use any_device::{ROWS, WIDTH, assert_every_row, builder, epoch};
use bunchline::Reuse;
use bunchline_candle::tensor;
use candle_core::Device;

fn device() -> Device {
    Device::new_cuda(0).unwrap()
}

#[test]
fn a_device_with_a_stream_of_its_own_gets_every_row() {
    let device = Device::new_cuda_with_stream(0).unwrap();
    for reuse in [Reuse::AfterDevice, Reuse::AfterStreams] {
        assert_every_row(epoch(&builder(&device).reuse(reuse).build().unwrap(), &device));
    }
}

#[test]
fn a_loader_on_the_cpu_feeds_a_gpu() {
    assert_every_row(epoch(&builder(&Device::Cpu).build().unwrap(), &device()));
}

#[test]
fn a_column_on_a_gpu_does_not_go_back_to_the_host() {
    let bunch = builder(&device()).build().unwrap().epoch().next().unwrap().unwrap();
    let error = tensor(&bunch[0], &Device::Cpu).map(drop).unwrap_err().to_string();
    assert!(error.contains("on cuda:0, but candle's device is fed from cpu; build the loader with"), "{error}");
}

#[test]
fn a_second_epoch_uploads_nothing() {
    if !sim::active() {
        return eprintln!("skipped: only the simulated driver counts uploads");
    }
    let device = device();
    let loader = builder(&device).build().unwrap();
    assert_every_row(epoch(&loader, &device));
    let before = sim::counters().uploaded_bytes;
    assert!(before >= (ROWS * WIDTH * 4) as u64);
    assert_every_row(epoch(&loader, &device));
    assert_eq!(sim::counters().uploaded_bytes, before);
}

#[test]
fn a_full_device_is_an_error_that_names_the_column() {
    if !sim::active() {
        return eprintln!("skipped: only the simulated driver can be made to fail");
    }
    let device = device();
    let bunch = builder(&device).build().unwrap().epoch().next().unwrap().unwrap();
    sim::fail("cuMemAllocAsync", 1, 2);
    let error = tensor(&bunch[0], &device).map(drop).unwrap_err().to_string();
    assert!(error.contains("\"x\"") && error.contains("out of memory"), "{error}");
}
