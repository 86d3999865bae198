//! Embeds the checked-in PTX, after checking that it was made from today's kernel source, and hashes the code
//! that converts files.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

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
    let out_dir = env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?;
    let headers =
        names_in("kernels/shared", ".cuh")?.into_iter().map(|name| read(&format!("kernels/shared/{name}.cuh")));
    let headers = headers.collect::<Result<String, _>>()?;
    for name in names_in("kernels", ".cu")? {
        let (source, path) = (format!("kernels/{name}.cu"), format!("kernels/ptx/{name}.ptx"));
        let ptx = read(&path).map_err(|error| format!("{error}; {REMEDY}"))?;
        if !ptx.starts_with(&format!("// {name}.cu fnv1a {:016x}\n", fnv1a(&(read(&source)? + &headers)))) {
            return Err(format!("{path} is stale: {source} or a header has changed since it was made; {REMEDY}"));
        }
        let out = Path::new(&out_dir).join(format!("{name}.ptx"));
        fs::write(&out, ptx).map_err(|error| format!("cannot write {}: {error}", out.display()))?;
    }
    Ok(())
}

/// The names of a folder's files that have this ending, without it and sorted.
fn names_in(folder: &str, ending: &str) -> Result<Vec<String>, String> {
    println!("cargo::rerun-if-changed={folder}");
    let entries = fs::read_dir(folder).map_err(|error| format!("cannot list {folder}: {error}"))?;
    let names =
        entries.flatten().filter_map(|entry| Some(entry.file_name().to_str()?.strip_suffix(ending)?.to_owned()));
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    Ok(names)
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
