//! What a user's `Cargo.toml` relies on.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::Value;

/// All were on by default.
const FEATURES: &str =
    "cpu cuda cudarc-dynamic-loading cudarc-cuda-12000 cli arrow parquet deflate safetensors lz4 zstd tiledb";

fn package() -> Value {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(env!("CARGO_MANIFEST_DIR"));
    let output = cargo.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "bunchline").unwrap().clone()
}

/// `feature`, and all that it turns on.
fn enabled<'a>(features: &'a Value, feature: &'a str) -> BTreeSet<&'a str> {
    let direct = features[feature].as_array().into_iter().flatten();
    direct.flat_map(|it| enabled(features, it.as_str().unwrap())).chain([feature]).collect()
}

#[test]
fn every_feature_exists_and_turns_on_what_it_did() {
    let features = &package()["features"];
    let implied = [
        ("default", FEATURES),
        ("tiledb", "lz4 zstd"),
        ("cudarc-dynamic-loading", "cudarc?/dynamic-loading"),
        ("cudarc-cuda-12000", "cudarc?/cuda-12000"),
    ];
    for (feature, others) in implied {
        for other in others.split(' ') {
            assert!(enabled(features, feature).contains(other), "the feature {feature} no longer turns on {other}");
        }
    }
}

#[test]
fn crates_whose_types_are_in_the_api_keep_their_major_versions() {
    let package = package();
    for (name, major) in [("bytemuck", "^1."), ("cudarc", "^0.19."), ("half", "^2."), ("serde", "^1.")] {
        let is_it = |it: &&Value| it["name"] == name && it["kind"].is_null() && it["rename"].is_null();
        let dependency = package["dependencies"].as_array().unwrap().iter().find(is_it).expect(name);
        let version = dependency["req"].as_str().unwrap();
        assert!(format!("{version}.").starts_with(major), "{name} is at {version}");
    }
}
