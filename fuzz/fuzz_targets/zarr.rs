#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    bunchline_fuzz::with_folder(bytes, |folder| bunchline_fuzz::check(bunchline::Dataset::open(folder)));
});
