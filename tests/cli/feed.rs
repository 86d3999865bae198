use crate::Folder;

#[test]
fn counts_cover_all_epochs_on_this_rank() {
    let folder = Folder::new();
    // Rows, bunches, discarded and cache rows.
    for (flags, expected) in [
        ("--bunch-size 16", [96, 6, 4, 100]),
        ("--batch-size 16 --epochs 3 --threads 1", [288, 18, 12, 100]),
        ("--bunch-size 16 --no-shuffle", [100, 7, 0, 100]),
        ("--bunch-size 16 --no-shuffle --tail drop", [96, 6, 4, 100]),
        ("--bunch-size 16 --tail short", [100, 7, 0, 100]),
        ("--bunch-size 16 --tail pad --epochs 2", [200, 14, 0, 100]),
        ("--bunch-size 16 --rank 1 --world-size 2 --epochs 2", [96, 6, 4, 100]),
        ("--bunch-size 16 --cache-rows 40", [96, 6, 4, 32]),
        ("--bunch-size 8 --cache 1.5K", [96, 12, 4, 32]),
        ("--bunch-size 8 --cache 4GiB", [96, 12, 4, 100]),
    ] {
        let report = folder.json(&format!("feed data.bpk {flags}"));
        assert_eq!(["rows", "bunches", "discarded", "cache_rows"].map(|key| &report[key]), expected, "{flags}");
    }
}

#[test]
fn a_fill_is_made_of_blocks_of_the_rows_that_are_asked_for() {
    let folder = Folder::new();
    folder.write("data.bpk", 4000);
    let blocks = |flags: &str| {
        let line = format!("feed data.bpk --bunch-size 100 --cache-rows 2000 --save out.bpk {flags}");
        assert!(folder.command(&line).output().unwrap().status.success(), "{line}");
        let first_fill = folder.read::<i64>("out.bpk", "y").into_iter().take(2000);
        std::collections::BTreeSet::from_iter(first_fill.map(|row| row / 100)).len()
    };
    assert_eq!([blocks(""), blocks("--block-rows 100")], [40, 20]);
}

#[test]
fn the_report_has_its_keys_and_agrees_with_itself() {
    let folder = Folder::new();
    let report = folder.json("feed data.bpk --bunch-size 10");
    let mut keys: Vec<_> = report.as_object().unwrap().keys().collect();
    keys.sort();
    let due = "bunches cache_rows device discarded elapsed_s route route_reason rows rows_per_s waited_s";
    assert_eq!(keys, Vec::from_iter(due.split(' ')));
    assert_eq!(report["device"], "cpu");
    let [rate, waited, elapsed] = ["rows_per_s", "waited_s", "elapsed_s"].map(|key| report[key].as_f64().unwrap());
    assert!(0.0 < waited && waited <= elapsed && (rate * elapsed - 100.0).abs() < 1e-6, "{report}");

    let text = folder.stdout("feed data.bpk --bunch-size 16 --cache-rows 32 --epochs 20");
    assert!(text.contains("rows        1,920\nbunches     120\ndiscarded   80\ncache rows  32 (streaming)"), "{text}");
}

#[test]
fn the_route_follows_the_last_flag_and_is_reported() {
    let folder = Folder::new();
    for (flags, route) in [("", "direct"), ("--direct --no-direct", "copied"), ("--no-direct --direct", "direct")] {
        assert_eq!(folder.json(format!("feed data.bpk --bunch-size 10 {flags}").trim())["route"], route, "{flags}");
    }
    let text = folder.stdout("feed data.bpk --bunch-size 10 --no-direct");
    assert!(text.contains("route       copied (direct is off)\n"), "{text}");
}

#[test]
fn usage_errors_exit_with_2() {
    let folder = Folder::new();
    for (flags, words) in [
        ("--bunch-size 0", "bunch"),
        ("--epochs 0", "--epochs"),
        ("--tail keep", "drop, short, pad"),
        ("--cache lots", "4GiB"),
        ("--cache 1G --cache-rows 10", "--cache-rows"),
        ("--bunch-size 10 --cache-rows 9", "minimum"),
        ("--block-rows 0", "at least 1"),
        ("--cast x", "labels=i32"),
        ("--cast z=i32", "--cast names \"z\""),
        ("--device tpu", "cuda:N"),
        ("--threads 0", "threads"),
        ("--rank 2 --world-size 2", "no rank 2"),
        ("--fast", "--fast"),
    ] {
        folder.assert_fails(&format!("feed data.bpk {flags}"), 2, words);
    }
}

#[test]
fn data_and_device_errors_exit_with_1() {
    let folder = Folder::new();
    folder.assert_fails("feed data.bpk --columns x,z", 1, "\"z\"");
    folder.assert_fails("feed data.bpk --bunch-size 101 --json", 1, "100 rows");
    folder.assert_fails("feed data.bpk --bunch-size 10 --cache 100", 1, "at least");
    folder.assert_fails("feed data.bpk --bunch-size 10 --device cuda:999", 1, "error: ");
}

#[test]
fn a_fallback_to_the_cpu_is_one_warning() {
    let folder = Folder::new();
    let mut command = folder.command("feed data.bpk --bunch-size 10 --epochs 2 --json");
    command.env_remove("BUNCHLINE_DEVICE").env("CUDA_VISIBLE_DEVICES", "");
    let output = command.output().unwrap();
    let warning = String::from_utf8(output.stderr).unwrap();
    assert!(warning.starts_with("warning: using the CPU: ") && warning.lines().count() == 1, "{warning}");
    assert_eq!(serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap()["device"], "cpu");
}

/// The rows that `feed` saves and what it warns of, as the second of three tasks that srun started.
fn under_srun(folder: &Folder, flags: &str) -> (Vec<i64>, String) {
    let mut command = folder.command(&format!("feed data.bpk --no-shuffle --bunch-size 11 --save out.bpk {flags}"));
    let output = command.envs([("SLURM_PROCID", "1"), ("SLURM_STEP_NUM_TASKS", "3")]).output().unwrap();
    let warnings = String::from_utf8(output.stderr).unwrap();
    assert!(output.status.success(), "{warnings}");
    (folder.read("out.bpk", "y"), warnings)
}

#[test]
fn the_launcher_gives_the_rank_if_asked_and_is_otherwise_warned_of() {
    let folder = Folder::new();
    assert_eq!(under_srun(&folder, "--rank launcher --tail wrap"), ((34..67).chain([0]).collect(), String::new()));
    assert_eq!(under_srun(&folder, "--world-size 1"), ((0..100).collect(), String::new()));
    let (rows, warnings) = under_srun(&folder, "--epochs 2");
    assert_eq!((rows.len(), warnings.matches("--rank launcher").count()), (200, 1), "{warnings}");
    let (_, warnings) = under_srun(&folder, "--rank launcher --epochs 2");
    assert_eq!(warnings.matches("the tail \"wrap\"").count(), 1, "{warnings}");
    assert_eq!(folder.json("feed data.bpk --no-shuffle --rank launcher")["rows"], 100);
    folder.assert_fails("feed data.bpk --rank launcher --world-size 2", 2, "drop --world-size");
    folder.assert_fails("feed data.bpk --rank first", 2, "a number from 0, or launcher");
}

#[test]
fn rows_are_drawn_by_weights_or_for_balance() {
    let folder = Folder::new();
    std::fs::write(folder.path("t.csv"), format!("w,\"y,z\"\n1,1\n{}", "0,0\n".repeat(9))).unwrap();
    for (flags, due) in [("--weights w", 1000..=1000), ("--balance y,z", 400..=600)] {
        let line = format!("feed t.csv --columns y\\,z {flags} --draws 1000 --bunch-size 10 --save out.bpk");
        assert!(folder.command(&line).output().unwrap().status.success(), "{line}");
        let ones = folder.read::<i64>("out.bpk", "y,z").iter().sum::<i64>();
        assert!(due.contains(&ones), "{flags}: {ones}");
    }
}
