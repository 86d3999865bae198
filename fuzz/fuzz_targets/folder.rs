//! The indexes of Hugging Face, the log of a Delta table, partitions, and the alignment of shards.

#![no_main]

use bunchline::Dataset;
use bunchline_fuzz::{check, with_folder};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    with_folder(bytes, |folder| {
        check(Dataset::open(folder));
        check(Dataset::options().fill(0.0).unknown("?").codes(["k"]).open(folder.join("**/*.csv")));
    });
});
