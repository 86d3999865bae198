use std::fs;

use serde_json::json;

use crate::Folder;

#[test]
fn it_lists_columns_as_a_table_or_json() {
    let folder = Folder::new();
    let table = "column  dtype   shape\nx       f32     [100, 2]\ny       i64     [100]\n";
    assert_eq!(folder.stdout("inspect data.bpk"), table);
    let columns =
        json!([{"name": "x", "dtype": "f32", "shape": [100, 2]}, {"name": "y", "dtype": "i64", "shape": [100]}]);
    assert_eq!(folder.json("inspect data.bpk"), json!({ "columns": columns }));
}

#[test]
fn it_joins_sources_whatever_their_row_counts() {
    let folder = Folder::new();
    folder.write("part-1.bpk", 3);
    folder.write("part-2.bpk", 4);
    let report = folder.json("inspect x=part-*.bpk y=data.bpk");
    assert_eq!([&report["columns"][0]["shape"], &report["columns"][1]["shape"]], [&json!([7, 2]), &json!([100])]);
}

#[test]
fn a_bad_file_is_named() {
    let folder = Folder::new();
    fs::write(folder.path("cut.bpk"), &fs::read(folder.path("data.bpk")).unwrap()[..300]).unwrap();
    folder.assert_fails("inspect cut.bpk --json", 1, "cut.bpk");
    folder.assert_fails("inspect missing.bpk", 1, "missing.bpk");
    folder.assert_fails("inspect", 2, "SOURCE");
}

#[test]
fn it_shows_the_lengths_of_ragged_rows_before_and_after_packing() {
    let (folder, fixtures) = (Folder::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/megatron"));
    for name in ["documents.bin", "documents.idx"] {
        fs::copy(format!("{fixtures}/{name}"), folder.path(name)).unwrap();
    }
    let table = "column  dtype   shape\ntokens  u16     [4, ?]  lengths: 0 to 5, median 1, mean 2.2, total 9\n";
    assert_eq!(folder.stdout("inspect documents"), table);
    folder.stdout("pack documents.bin documents.idx --shuffle 1 -o out.bpk");
    folder.stdout("verify out.bpk");
    let column = &folder.json("inspect out.bpk --stats")["columns"][0];
    assert_eq!(column["lengths"], json!({"min": 0, "median": 1, "mean": 2.25, "max": 5, "total": 9}));
    assert_eq!([&column["shape"], &column["stats"]["max"]], [&json!([4, null]), &json!([60000.0])]);
}
