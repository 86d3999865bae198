//! The decoders of images, their EXIF, and the resizing of whatever size they claim.

#![no_main]

use bunchline::Dataset;
use bunchline_fuzz::check;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("one.jpg"), bytes).unwrap();
    check(Dataset::options().image_size(3, 5).open(folder.path()));
});
