//! The shape of the benchmark's report and its exit status. No rate is compared with a figure.

use serde_json::Value;

use crate::Folder;

fn assert_measured(list: &Value, key: &str, count: usize) {
    let rates: Vec<_> = list.as_array().unwrap().iter().map(|entry| entry[key].as_f64().unwrap()).collect();
    assert!(rates.len() == count && rates.iter().all(|rate| *rate > 0.0), "{key}: {rates:?}");
}

#[test]
#[cfg(feature = "cpu")]
fn without_a_gpu_it_measures_the_host_and_misses_any_minimum() {
    let folder = Folder::new();
    let output = folder.command("bench --size 1MiB --temp-dir . --json --min-h2d 0.001").output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8(output.stderr).unwrap().contains("--min-h2d 0.001 is missed: no GPU was measured"));
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert!(report["notes"][0].as_str().unwrap().contains("the host's stages only"));
    let device = &report["devices"][0];
    assert_eq!((&device["device"], &device["h2d_gb_per_s"]), (&"cpu".into(), &Value::Null));
    assert_measured(&device["gathers"], "rows_per_s", 3);
    assert_measured(&device["streaming"], "ceiling_gb_per_s", 3);
    for (list, direct) in [("streaming", false), ("direct_streaming", true)] {
        assert_measured(&device[list], "cores", 3);
        assert_eq!(device[list][2]["direct"], direct, "{}", device[list][2]);
    }
    assert_eq!(std::fs::read_dir(folder.path(".")).unwrap().count(), 1, "the sample file is left behind");
}

#[test]
fn bad_flags_are_refused() {
    let folder = Folder::new();
    folder.assert_fails("bench --min-h2d nan", 2, "positive number");
    folder.assert_fails("bench --device gpu", 2, "cuda:N or all");
    if cfg!(feature = "cpu") {
        folder.assert_fails("bench --size 1KiB", 2, "from 1 MiB");
        folder.assert_fails("bench --temp-dir missing", 1, "missing");
    }
}

#[test]
#[cfg(feature = "cuda")]
fn every_gpu_is_reported_alone_and_together() {
    if !crate::sim::available() {
        return;
    }
    let bench = |gpus: &str, flags: &str| {
        let mut command = crate::sim::command(crate::PROGRAM);
        command.args(["bench", "--size", "1MiB"]).args(flags.split(' ')).env("BUNCHLINE_SIM_DEVICES", gpus);
        let output = command.env("BUNCHLINE_SIM_ORDER", "eager").output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap())
    };
    for flags in ["--device cuda", "--device all"] {
        let (status, table, message) = bench("0", flags);
        assert!(status == Some(1) && table.is_empty() && message.contains("NO_DEVICE"), "{message}");
    }

    let (status, json, message) = bench("2", "--device all --json --min-h2d 1e-9");
    assert_eq!(status, Some(0), "{message}");
    let report: Value = serde_json::from_str(&json).unwrap();
    for (ordinal, device) in report["devices"].as_array().unwrap().iter().enumerate() {
        assert_eq!(device["device"], format!("cuda:{ordinal}"));
        assert!(device["pci"]["address"].as_str().unwrap().contains(':'));
        for key in ["pageable_gb_per_s", "pinned_gb_per_s", "ring_gb_per_s"] {
            assert_measured(&device["transfers"], key, 3);
        }
    }
    assert_eq!(report["together"]["ring_gb_per_s"].as_array().unwrap().len(), 2);

    let (status, table, message) = bench("1", "--device cuda --min-h2d 1e9");
    assert!(status == Some(1) && message.contains("below --min-h2d"), "{message}");
    assert!(["simulated", "PCI ", "pageable", "Bottleneck"].iter().all(|word| table.contains(word)), "{table}");
}
