//! `--label` and the other flags for tables.

use std::fs;

use bunchline::Dataset;
use serde_json::{Value, json};

use crate::Folder;

const TABLE: &str = "x,name,n,kind\n0.5,a,1,dog\n1.5,b,,\"cat,\u{1B}wild\"\n2.5,c,3,dog\n";

/// The stdout and stderr of a run that succeeded.
fn run(folder: &Folder, arguments: &str) -> [String; 2] {
    let output = folder.command(arguments).output().unwrap();
    assert!(output.status.success(), "{arguments}: {output:?}");
    [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap())
}

#[test]
fn each_command_takes_a_label_and_packing_keeps_its_classes() {
    let folder = Folder::new();
    fs::write(folder.path("t.csv"), TABLE).unwrap();
    let source = "t.csv --label kind --fill -1";
    let [table, warnings] = run(&folder, &format!("inspect {source}"));
    assert!(table.ends_with("[3]  classes: 0 \"cat,\\u{1b}wild\", 1 \"dog\"\n"), "{table}");
    assert!(warnings.contains("leaving out \"name\" (text") && warnings.contains("bunchline pack"), "{warnings}");

    run(&folder, &format!("verify {source}"));
    run(&folder, &format!("feed {source} --no-shuffle --save fed.bpk"));
    run(&folder, &format!("pack {source} -o packed.bpk"));
    for file in ["fed.bpk", "packed.bpk"] {
        assert_eq!(folder.read::<f32>(file, "features"), [0.5, 1.0, 1.5, -1.0, 2.5, 3.0]);
        assert_eq!(folder.read::<i64>(file, "labels"), [1, 0, 1]);
    }
    let packed = Dataset::open(folder.path("packed.bpk")).unwrap();
    assert_eq!(packed.column("labels").unwrap().classes().unwrap(), ["cat,\u{1B}wild", "dog"]);
    // It has no warning, so the features are known to have checksums.
    folder.stdout("verify packed.bpk --label labels");

    let [fixed, _] = run(&folder, &format!("inspect {source} --classes dog,owl,cat\\,\u{1B}wild --json"));
    let classes = &serde_json::from_str::<Value>(&fixed).unwrap()["columns"][1]["classes"];
    assert_eq!(*classes, json!(["dog", "owl", "cat,\u{1B}wild"]));
}

#[test]
fn classes_that_look_alike_get_a_warning() {
    let folder = Folder::new();
    for (other, alike) in [("Café", true), ("café.", true), ("cafe\u{301}", true), ("ｃａｆé", true), ("cafe", false)]
    {
        fs::write(folder.path("t.csv"), format!("x,y\n1,café\n2,{other}\n3,a\n4,A\n")).unwrap();
        let [_, warnings] = run(&folder, "inspect t.csv --label y");
        assert_eq!(warnings.contains("look alike"), alike, "{other}: {warnings}");
    }
}

#[test]
fn faults_name_the_cell_or_the_flag() {
    let folder = Folder::new();
    fs::write(folder.path("t.csv"), TABLE).unwrap();
    folder.assert_fails("feed t.csv", 1, "line 3, column \"n\"");
    folder.assert_fails("feed t.csv --skip n --label Kind", 1, "\"kind\"");
    folder.assert_fails("feed t.csv --classes a,b", 2, "--label");
}

#[test]
fn a_test_set_is_packed_like_a_table_or_a_packed_file() {
    let folder = Folder::new();
    fs::write(folder.path("train.csv"), "a,b=c,city,kind\n1,2,Oslo,dog\n3,4,Lima,cat\n").unwrap();
    fs::write(folder.path("test.csv"), "id,kind,city,b=c,a\n7,dog,Rome,,\n").unwrap();
    let flags = "--label kind --codes city --unknown ? --fill 0.5 --fill b=c=-1";
    run(&folder, &format!("pack train.csv {flags} -o train.bpk"));
    for like in ["train.bpk".into(), format!("train.bpk {flags}"), format!("train.csv {flags}")] {
        run(&folder, &format!("pack test.csv --like {like} -o test.bpk"));
        assert_eq!(folder.read::<f32>("test.bpk", "features"), [0.5, -1.0, 0.0], "{like}");
        assert_eq!(folder.read::<i64>("test.bpk", "labels"), [2], "{like}");
    }
    folder.assert_fails("inspect test.csv --like train.bpk --label kind --classes dog,cat", 2, "not those of");
    folder.assert_fails("inspect train.csv --fill z=1", 1, "no such column");
    folder.assert_fails("inspect train.csv --fill a=x", 2, "age=-1");
    folder.assert_fails("inspect train.csv --header --no-header", 2, "--no-header");
}

#[test]
fn inspect_shows_the_unit_of_times() {
    let folder = Folder::new();
    fs::write(folder.path("t.csv"), "day,x\n1970-01-03,1\n").unwrap();
    run(&folder, "pack t.csv --times day -o t.bpk");
    assert!(folder.stdout("inspect t.bpk").contains("[1]  unit: D\n"));
    let columns = &folder.json("inspect t.bpk")["columns"];
    assert_eq!((&columns[0]["unit"], columns[1].get("unit")), (&json!("D"), None));
}
