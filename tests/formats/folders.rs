//! Which files a folder or a glob gives, and the columns in the names of its subfolders. The Python tests have the
//! folders that the real tools write.

use std::fs;

use bunchline::{DType, Dataset, Element, OpenOptions, Result};
use serde_json::{Value, json};

use crate::scratch::Folder;
use crate::{assert_refused, names, npy_file};

impl Folder {
    /// Tables in which `x` is the file's place in `files`.
    fn numbered(files: &[&str]) -> Self {
        let folder = Self::new();
        files.iter().enumerate().for_each(|(index, name)| _ = folder.write(name, format!("x\n{index}\n")));
        folder
    }

    pub fn pick(&self, options: OpenOptions, name: &str, source: &str) -> Result<Dataset> {
        options.open(format!("{name}={}/{source}", self.0.path().display()))
    }

    #[track_caller]
    fn x(&self, source: &str) -> Vec<i64> {
        read(&self.open(plain(), source).unwrap(), "x")
    }
}

pub(crate) fn plain() -> OpenOptions {
    Dataset::options()
}

#[track_caller]
pub(crate) fn read<T: Element>(data: &Dataset, name: &str) -> Vec<T> {
    data.column(name).unwrap().read().unwrap()
}

#[test]
fn a_glob_enters_hidden_names_only_where_it_spells_them_out() {
    let folder = Folder::numbered(&["_job/a/0.csv", "_job/a/_1.csv", "_job/_temporary/0/2.csv", "_job/a/_job/3.csv"]);
    folder.write("_job/_SUCCESS", "");
    for (source, rows) in [
        ("_job/**/*.csv", &[0][..]),
        ("_job/**", &[0]),
        ("_job/*", &[0]),
        ("_job/a/../a/*.csv", &[0]),
        ("_job/a/_*.csv", &[1]),
        ("_job/_temporary/**/*.csv", &[2]),
        ("_job/**/_temporary/*/*.csv", &[2]),
    ] {
        assert_eq!(folder.x(source), rows, "{source}");
    }
    assert_refused(folder.open(plain(), "**/*.csv"), &["no file matches"]);
}

#[test]
fn a_saved_dataset_has_the_files_of_its_state() {
    let folder = Folder::numbered(&["a.csv", "b.csv", "c.csv"]);
    let state = |names: &[&str]| json!({"_data_files": Vec::from_iter(names.iter().map(|it| json!({"filename": it})))});
    folder.write("state.json", state(&["c.csv", "a.csv"]).to_string());
    assert_eq!((folder.x(""), folder.x("*.csv"), folder.x("b*")), (vec![2, 0], vec![0, 2], vec![1]));

    folder.write("state.json", state(&["a.csv", "lost.csv"]).to_string());
    assert_refused(folder.open(plain(), ""), &["lost.csv"]);
    folder.write("state.json", state(&["../a.csv"]).to_string());
    assert_refused(folder.open(plain(), ""), &["state.json", "outside its folder"]);
    folder.write("state.json", r#"{"_data_files": [], "_indices_data_files": [{"filename": "indices.arrow"}]}"#);
    assert_refused(folder.open(plain(), ""), &["selection", "load_from_disk"]);

    for other in ["", "{\"epoch\": 3}", "{\"_data_fi"] {
        folder.write("state.json", other);
        assert_eq!(folder.x(""), [0, 1, 2]);
    }
    folder.write("dataset_info.json", "{}");
    assert_refused(folder.open(plain(), ""), &["state.json", "damaged"]);
}

#[test]
fn cached_results_are_left_out_only_beside_a_dataset() {
    // The extension does not decide the format of a file, so these need no Arrow reader.
    let folder = Folder::new();
    for (name, value) in [("cache-0a1b.arrow", 1), ("squad-train.arrow", 2)] {
        folder.write(name, npy_file("{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}\n", &[value]));
    }
    let x = |source| read::<u8>(&folder.pick(plain(), "x", source).unwrap(), "x");
    assert_eq!(x(""), [1, 2]);
    folder.write("dataset_info.json", "{}");
    assert_eq!([x(""), x("*.arrow"), x("cache-*")], [[2], [2], [1]]);
}

#[test]
fn hudi_and_iceberg_are_refused_and_look_alikes_are_not() {
    for (mark, name) in [
        ("t/.hoodie/hoodie.properties", "Hudi"),
        ("t/metadata/v2.metadata.json", "Iceberg"),
        ("t/metadata/00001-1c9e4a52-7d0b-4f3a-9a11-5b2f6c8d7e90.gz.metadata.json", "Iceberg"),
    ] {
        let folder = Folder::of(&[(mark, "{}"), ("t/data/k=1/0.parquet", "")]);
        for source in ["t", "t/data", "t/data/k=1", "t/**/*.parquet", "*/*/*/*", "t/data/k=1/*.parquet"] {
            assert_refused(folder.open(plain(), source), &[name, "/t\"", "bl.table"]);
        }
    }
    let folder = Folder::numbered(&["0.csv", "metadata/images.metadata.json", "metadata/2024-01.metadata.json"]);
    assert_eq!(folder.x(""), [0]);
}

#[test]
fn a_delta_log_that_cannot_be_followed_is_refused() {
    let metadata = |configuration: Value| json!({"metaData": {"schemaString": "{\"fields\": []}", "partitionColumns": [], "configuration": configuration}});
    let add = |path: &str| json!({"add": {"path": path, "partitionValues": {}}});
    let folder = Folder::numbered(&["a b.csv", "old.csv"]);
    let commit = |version: u64, text: String| _ = folder.write(&format!("_delta_log/{version:020}.json"), text);
    commit(0, format!("{}\n{}\n{}\n", metadata(json!({})), add("a%20b.csv"), add("old.csv")));
    commit(1, json!({"remove": {"path": "old.csv"}}).to_string());
    commit(2, format!("{}\n{}", add("a%20b.csv"), json!({"remove": {"path": "a%20b.csv"}})));
    assert_eq!(folder.x(""), [0]);
    for (action, word) in [
        (json!({"add": {"path": "old.csv", "deletionVector": {"cardinality": 1}}}), "deletion vectors"),
        (json!({"protocol": {"minReaderVersion": 4}}), "later version"),
        (json!({"protocol": {"minReaderVersion": 3, "readerFeatures": ["catalogManaged"]}}), "catalogManaged"),
        (metadata(json!({"delta.columnMapping.mode": "id"})), "column mapping"),
        (add("../a.csv"), "outside its folder"),
        (add("file:///a.csv"), "outside its folder"),
        (json!({"add": 3}), "3.json\" is damaged"),
    ] {
        commit(3, action.to_string());
        assert_refused(folder.open(plain(), ""), &["Delta table", word, "deltalake"]);
    }
    commit(3, add("lost.csv").to_string());
    assert_refused(folder.open(plain(), ""), &["lost.csv"]);
    folder.write(&format!("_delta_log/{:020}.checkpoint.parquet", 9), "");
    assert_refused(folder.open(plain(), ""), &["lacks commit 4"]);
}

/// A partition for each value of `k`.
fn keyed(options: OpenOptions, values: &[&str]) -> Result<Dataset> {
    let files = Vec::from_iter(values.iter().zip(0..).map(|(value, at)| format!("at={at}/k={value}/p.csv")));
    Folder::numbered(&Vec::from_iter(files.iter().map(String::as_str))).open(options.skip(["at"]), "")
}

#[test]
fn a_key_has_the_type_that_all_its_values_fit() {
    assert_eq!(read::<i64>(&keyed(plain(), &["01", "-7", "9007199254740993"]).unwrap(), "k"), [1, -7, (1 << 53) + 1]);
    assert_eq!(read::<u64>(&keyed(plain(), &["1", "18446744073709551615"]).unwrap(), "k"), [1, u64::MAX]);
    assert_eq!(read::<f64>(&keyed(plain(), &["1", "1.0E-4", "-inf"]).unwrap(), "k"), [1.0, 1e-4, f64::NEG_INFINITY]);
    assert_eq!(keyed(plain(), &["true", "False"]).unwrap().column("k").unwrap().dtype(), DType::Bool);
    for text in
        [["1", "b"], ["nan", "inf"], ["0.5", "9007199254740993"], ["1", "12e9999"], ["2024-01-31", "2024-02-01"]]
    {
        assert_eq!(names(&keyed(plain(), &text).unwrap()), ["x"], "{text:?}");
        assert_eq!(keyed(plain().codes(["k"]), &text).unwrap().column("k").unwrap().classes().unwrap().len(), 2);
    }
    let labelled = keyed(plain().label("k").classes(["10", "02", "1"]), &["02", "1"]).unwrap();
    assert_eq!(read::<i64>(&labelled, "labels"), [1, 2]);
}

#[test]
fn a_key_of_dates_or_times_is_kept_when_asked() {
    let times = |values: &[&str]| keyed(plain().times(["k"]), values).map(|data| read::<i64>(&data, "k"));
    assert_eq!(times(&["1969-12-31", "2024-02-29"]).unwrap(), [-1, 19782]);
    assert_eq!(times(&["1970-01-02", "1970-01-01%2000%3A00%3A01.5"]).unwrap(), [86_400_000_000, 1_500_000]);
    assert_eq!(times(&["1970-01-01T00%3A00%3A00.000000007Z"]).unwrap(), [7]);
    assert_refused(times(&["2023-02-29"]), &["k=2023-02-29", "no dates or times"]);
}

#[test]
fn a_null_key_is_a_missing_value() {
    const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
    assert_refused(keyed(plain().label("k"), &["3", NULL]), &[NULL, "\"k\"", "--fill"]);
    assert_eq!(read::<i64>(&keyed(plain().fill_column("k", -1.0), &[NULL, "3"]).unwrap(), "k"), [-1, 3]);
    assert_refused(keyed(plain().label("k"), &["b", NULL]), &[NULL, "--unknown"]);
    let data = keyed(plain().codes(["k"]).unknown("?"), &["b", NULL, "a"]).unwrap();
    let classes = data.column("k").unwrap().classes().unwrap();
    assert_eq!(Vec::from_iter(read::<i64>(&data, "k").iter().map(|&code| &classes[code as usize])), ["b", "?", "a"]);
    assert_refused(keyed(plain().label("k"), &[NULL]), &["only nulls"]);
}

#[test]
fn a_column_in_the_file_comes_before_a_key_and_a_key_can_be_picked() {
    let folder = Folder::of(&[("k=1/p.csv", "x,k\n5,1.25\n"), ("k=2/p.csv", "x\n6\n7\n"), ("k=3/_SUCCESS", "")]);
    assert_eq!(read::<f64>(&folder.open(plain(), "").unwrap(), "k"), [1.25, 2.0, 2.0]);
    assert_eq!(read::<f64>(&folder.pick(plain(), "k", "*/*.csv").unwrap(), "k"), [1.25, 2.0, 2.0]);
    assert_eq!(names(&folder.pick(plain(), "x", "").unwrap()), ["x"]);
    assert_refused(Folder::numbered(&["k=1/k=2/p.csv"]).open(plain(), ""), &["two of its folders", "\"k\""]);
}

#[test]
fn other_subfolders_and_other_formats_have_no_keys() {
    let folder = Folder::numbered(&["0.csv", "lr=0.1/log.csv", "plain/a/1.csv"]);
    assert_eq!((names(&folder.open(plain(), "").unwrap()), folder.x("")), (vec!["x"], vec![0]));
    assert_refused(folder.open(plain(), "plain"), &["no data files", "plain/a"]);
    folder.write("arrays/run=1/v.npy", npy_file("{'descr': '|u1', 'fortran_order': False, 'shape': (1,)}\n", &[4]));
    assert_eq!(names(&folder.open(plain(), "arrays").unwrap()), ["v"]);
}

#[test]
fn hdf5_and_zarr_count_only_where_nothing_else_does() {
    let model = fs::read(crate::fixture("hdf5").join("latest.h5")).unwrap();
    for tables in [["a.csv", "b.csv"], ["k=1/a.csv", "k=2/b.csv"]] {
        let folder = Folder::numbered(&tables);
        ["model.h5", "weights", "k=1/best.nc", "k=3/last.h5"].iter().for_each(|name| _ = folder.write(name, &model));
        ["empty.hdf5", "out.zarr/0", "log/.zgroup"].iter().for_each(|name| _ = folder.write(name, ""));
        assert_eq!(folder.x(""), [0, 1]);
    }
    #[cfg(feature = "hdf5")]
    for shards in [["1.h5", "2.h5"], ["k=1/a.h5", "k=2/a.h5"]] {
        let folder = Folder::new();
        shards.iter().for_each(|name| _ = folder.write(name, &model));
        let rows = |source| folder.open(plain(), source).unwrap().columns()[0].shape()[0];
        assert_eq!(rows(""), 2 * rows(shards[0]));
    }
}
