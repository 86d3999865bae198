//! candle's CPU backend.

mod any_device;

use bunchline::{Dataset, Loader, Tail};
use bunchline_candle::{loader_device, tensor};
use candle_core::Device;

fn device() -> Device {
    Device::Cpu
}

#[test]
fn true_is_one_whichever_byte_a_file_has_for_it() {
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("flags.npy");
    let header = format!("{:117}\n", "{'descr': '|b1', 'fortran_order': False, 'shape': (3,), }");
    std::fs::write(&path, [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &[0, 1, 255]].concat()).unwrap();
    let data = Dataset::open(&path).unwrap();
    let loader = Loader::builder(&data).columns([data.columns()[0].name(), "@mask"]).shuffle(false);
    let loader = loader.bunch_size(4).tail(Tail::Pad).device(loader_device(&device())).build().unwrap();
    let bunch = loader.epoch().next().unwrap().unwrap();
    let [flags, mask] = [0, 1].map(|at| tensor(&bunch[at], &device()).unwrap().to_vec1::<u8>().unwrap());
    assert_eq!((&flags[..3], &mask[..]), (&[0, 1, 1][..], &[1, 1, 1, 0][..]));
}
