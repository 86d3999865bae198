#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| bunchline_fuzz::open("x.h5", b"", bytes));
