//! Embeds the checked-in PTX, after checking that it was made from today's kernel source, and hashes the code
//! that converts files.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

const SOURCE: &str = "kernels/gather.cu";
const PTX: &str = "kernels/gather.ptx";
const CONVERTERS: [&str; 5] = ["src/codec", "src/dtype.rs", "src/format", "src/source", "src/view"];
const REMEDY: &str = "run `python3 kernels/ptx.py` (it needs no GPU and no CUDA toolkit)";

fn main() -> ExitCode {
    println!("cargo::rerun-if-changed=build.rs");
    let has_cuda = env::var_os("CARGO_FEATURE_CUDA").is_some();
    if let Err(message) = hash_converters().and_then(|()| if has_cuda { embed_ptx() } else { Ok(()) }) {
        eprintln!("{message}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

/// The hash is part of every cache entry's key, so there is no version number that anyone could forget to raise.
fn hash_converters() -> Result<(), String> {
    let (mut paths, mut code) = (Vec::from(CONVERTERS.map(String::from)), String::new());
    while let Some(path) = paths.pop() {
        if let Ok(folder) = fs::read_dir(&path) {
            paths.extend(folder.flatten().map(|entry| entry.path().display().to_string()));
            paths.sort();
        } else if path.ends_with(".rs") && !path.contains("/.") {
            code += &read(&path)?;
        }
    }
    println!("cargo::rustc-env=BUNCHLINE_CONVERTER={:016x}", fnv1a(&code));
    Ok(())
}

fn embed_ptx() -> Result<(), String> {
    let source = read(SOURCE)?;
    let ptx = read(PTX).map_err(|error| format!("{error}; {REMEDY}"))?;
    if !ptx.starts_with(&format!("// gather.cu fnv1a {:016x}\n", fnv1a(&source))) {
        return Err(format!("{PTX} is stale: {SOURCE} has changed since it was made; {REMEDY}"));
    }
    let out = Path::new(&env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?).join("gather.ptx");
    fs::write(&out, ptx).map_err(|error| format!("cannot write {}: {error}", out.display()))
}

/// Reads a file without its carriage returns, which a checkout on Windows may have added.
fn read(path: &str) -> Result<String, String> {
    println!("cargo::rerun-if-changed={path}");
    let text = fs::read_to_string(path).map_err(|error| format!("cannot read {path}: {error}"))?;
    Ok(text.replace('\r', ""))
}

/// The same hash as `source_hash` in kernels/ptx.py.
fn fnv1a(text: &str) -> u64 {
    text.bytes().fold(0xcbf2_9ce4_8422_2325, |state, byte| (state ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
}
