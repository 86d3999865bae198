//! A Megatron index, beside tokens whose length the first byte gives.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    const MAGIC: &[u8] = b"MMIDIDX\0\0";

    let Some((&length, index)) = bytes.split_first() else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("x.idx"), [MAGIC, index.strip_prefix(MAGIC).unwrap_or(index)].concat()).unwrap();
    std::fs::write(folder.path().join("x.bin"), Vec::from_iter(0..length)).unwrap();
    bunchline_fuzz::check(bunchline::Dataset::open(folder.path().join("x")));
});
