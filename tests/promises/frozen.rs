//! The records of what release 1 did, and how to compare with them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bunchline::Bunch;
use serde_json::Value;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// What each case gives, by its name.
pub type Records = Vec<(String, Result<Value>)>;

/// Whether this build can run every case.
pub const ALL_FEATURES: bool =
    cfg!(all(feature = "arrow", feature = "deflate", feature = "parquet", feature = "safetensors", feature = "tiledb"));

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn path(topic: &str) -> PathBuf {
    fixture(&format!("release-1/{topic}.json"))
}

pub fn read(topic: &str) -> BTreeMap<String, Value> {
    serde_json::from_slice(&fs::read(path(topic)).unwrap()).unwrap()
}

/// FNV-1a, as 16 hexadecimal digits.
pub fn hash(bytes: &[u8]) -> String {
    let mut hash = 0xCBF2_9CE4_8422_2325_u64;
    for &byte in bytes {
        hash = (hash ^ byte as u64).wrapping_mul(0x100_0000_01B3);
    }
    format!("{hash:016x}")
}

/// The number of bunches, and a hash of their dtypes, shapes, real rows and bytes.
pub fn digest(bunches: impl IntoIterator<Item = bunchline::Result<Bunch>>) -> Result<String> {
    let (mut bytes, mut count) = (Vec::new(), 0);
    for bunch in bunches {
        let bunch = bunch?;
        count += 1;
        for tensor in bunch.tensors() {
            bytes
                .extend_from_slice(format!("{} {:?} {}", tensor.dtype(), tensor.shape(), bunch.real_rows()).as_bytes());
            bytes.extend_from_slice(tensor.as_bytes()?);
        }
    }
    Ok(format!("{count}:{}", hash(&bytes)))
}

/// Notes where `now` lacks or differs from a part of `then`. More keys are no difference.
fn compare(place: &str, then: &Value, now: &Value, found: &mut Vec<String>) {
    match (then, now) {
        (Value::Object(then), Value::Object(_)) => {
            then.iter().for_each(|(key, then)| compare(&format!("{place}.{key}"), then, &now[key], found));
        }
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            (0..then.len()).for_each(|at| compare(&format!("{place}[{at}]"), &then[at], &now[at], found));
        }
        _ if then != now => found.push(format!("{place} was {then} and is {now}")),
        _ => {}
    }
}

/// Fails with all the differences, and also if a case has no record or a record has lost its case.
#[track_caller]
pub fn assert_kept(mut then: BTreeMap<String, Value>, now: Records) {
    assert!(!now.is_empty());
    let mut found = Vec::new();
    for (name, now) in now {
        match (then.remove(&name), now) {
            (None, _) => found.push(format!("{name} has no record; see tests/fixtures/README.md")),
            (_, Err(error)) => found.push(format!("{name} fails: {error}")),
            (Some(then), Ok(now)) => compare(&name, &then, &now, &mut found),
        }
    }
    if ALL_FEATURES {
        found.extend(then.keys().map(|name| format!("{name} has a record, and no longer runs")));
    }
    assert!(found.is_empty(), "{} differences from release 1:\n{}", found.len(), found.join("\n"));
}
