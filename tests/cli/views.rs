use std::fs;

use serde_json::json;

use crate::{Folder, x_of};

#[test]
fn inspect_gives_statistics() {
    let folder = Folder::new();
    let table = "
column   mean      std  min  max  NaNs
x        0.25  2.07666   -3  3.5     0
x[0]        2  1.11803  0.5  3.5     0
x[1]     -1.5  1.11803   -3    0     0
y         1.5  1.11803    0    3     0
";
    let words = |text: &str| Vec::from_iter(text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ")));
    assert_eq!(words(&folder.stdout("inspect data.bpk --take 0..4 --stats"))[3..], words(table));

    fs::write(folder.path("x.bin"), bytemuck::cast_slice(&[1.0, f32::NAN, 3.0, f32::NAN])).unwrap();
    let expected =
        json!({"mean": [2.0, null], "std": [1.0, null], "min": [1.0, null], "max": [3.0, null], "nans": [0, 2]});
    assert_eq!(folder.json("inspect x:f32[2]=x.bin --stats")["columns"][0]["stats"], expected);
    assert!(folder.stdout("inspect x:f32[2]=x.bin --stats").contains("NaN  NaN"));
}

#[test]
fn the_parts_of_a_split_are_packed_and_fed() {
    let folder = Folder::new();
    for by in ["", "--split-groups y"] {
        let split = format!("data.bpk --split 0.8,0.2 --split-seed 3 {by}");
        folder.stdout(&format!("pack {split} --part 0 -o train.bpk"));
        folder.stdout(&format!("feed {split} --part 1 --columns @row --no-shuffle --save valid.bpk"));
        let (train, valid) = (folder.read::<i64>("train.bpk", "y"), folder.read::<i64>("valid.bpk", "@row"));
        assert_eq!(valid.len(), 20);
        assert_eq!(train, Vec::from_iter((0..100).filter(|row| !valid.contains(row))));
    }
    folder.assert_fails("feed data.bpk --split 0.8,0.2", 2, "--part");
    folder.assert_fails("feed data.bpk --split 0.8,0.2 --part 2", 2, "parts count from 0");
    folder.assert_fails("feed data.bpk --split 0.8,0.3 --part 0", 2, "add up to 1");
    folder.assert_fails("feed data.bpk --take 5", 2, "0..1000");
}

#[test]
fn flatten_merges_two_axes() {
    let folder = Folder::new();
    for flag in ["--flatten", "--flatten=x"] {
        folder.stdout(&format!("feed {flag} data.bpk --take 3..5 --no-shuffle --save flat.bpk"));
        assert_eq!(folder.read::<f32>("flat.bpk", "x"), [x_of(3), x_of(4)].concat());
        assert_eq!(folder.read::<i64>("flat.bpk", "y"), [3, 3, 4, 4]);
    }
    folder.assert_fails("inspect y=data.bpk --flatten", 1, "no column with two axes");
}

#[test]
fn a_stratified_part_has_its_share_of_each_class() {
    let folder = Folder::new();
    fs::write(folder.path("y.bin"), [vec![0; 80], vec![1; 10], vec![2; 10]].concat()).unwrap();
    let split = "y:u8=y.bin --split 0.9,0.1 --part 1 --stratify y";
    folder.stdout(&format!("pack {split} -o valid.bpk"));
    assert_eq!(folder.read::<u8>("valid.bpk", "y"), [0, 0, 0, 0, 0, 0, 0, 0, 1, 2]);
    folder.assert_fails(&format!("inspect {split} --split-groups y"), 2, "--split-groups");
}
