//! The shards of a table, whose columns must stay together, and tables that stand side by side.

use std::fmt::Debug;
use std::sync::Arc;

use arrow_array::types::Int16Type;
use arrow_array::*;
use bunchline::{BurnpackWriter, DType, Dataset, Element, Field, OpenOptions};
use parquet::arrow::ArrowWriter;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::folders::{plain, read};
use crate::scratch::Folder;
use crate::{assert_refused, names};

/// Saves a table in the format of its name.
fn save(folder: &Folder, name: &str, columns: Vec<(&str, ArrayRef)>) {
    let columns = columns.into_iter().map(|(name, array)| (name, array, true));
    let (batch, mut bytes) = (RecordBatch::try_from_iter_with_nullable(columns).unwrap(), Vec::new());
    if name.ends_with(".parquet") {
        let mut writer = ArrowWriter::try_new(&mut bytes, batch.schema(), None).unwrap();
        writer.write(&batch).and_then(|()| writer.close()).unwrap();
    } else {
        let mut writer = arrow_ipc::writer::StreamWriter::try_new(&mut bytes, &batch.schema()).unwrap();
        writer.write(&batch).and_then(|()| writer.finish()).unwrap();
    }
    folder.write(name, bytes);
}

fn whole(values: &[i64]) -> ArrayRef {
    Arc::new(Int64Array::from(values.to_vec()))
}

fn text(values: &[&str]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

fn nulls(rows: usize) -> ArrayRef {
    Arc::new(NullArray::new(rows))
}

/// A shard for each of `arrays`, as the column `v`.
fn joined(options: OpenOptions, arrays: Vec<ArrayRef>) -> bunchline::Result<Dataset> {
    let folder = Folder::new();
    arrays.into_iter().zip(0..).for_each(|(array, at)| save(&folder, &format!("{at}.parquet"), vec![("v", array)]));
    folder.open(options, "")
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each shard has a format, some rows, and for each column one of: numbers, numbers, nulls, nothing.
    #[test]
    fn rows_stay_whole_whatever_shards_lack(
        shards in prop::collection::vec((0..3usize, 0..4usize, [0..4u8, 0..4u8, 0..4u8]), 1..6),
        is_listed: bool,
        is_cached: bool,
    ) {
        const NAMES: [&str; 3] = ["a", "b", "c"];
        let (folder, cache) = (Folder::new(), tempfile::tempdir().unwrap());
        let (mut expected, mut files) = ([vec![], vec![], vec![]], Vec::new());
        for (format, rows, kinds) in shards.into_iter().chain([(0, 1, [0; 3])]) {
            let held = Vec::from_iter((0..3).filter(|&it| kinds[it] < 2 || (kinds[it] == 2 && format < 2)));
            if held.is_empty() || (format, rows) == (2, 0) {
                continue;
            }
            let (name, first) = (format!("part-{}.{}", files.len(), ["parquet", "arrow", "csv"][format]), expected[0].len());
            let value = |column: usize, row: usize| if kinds[column] < 2 { (10 * (first + row) + column) as i64 } else { -1 };
            let values = |column| Vec::from_iter((0..rows).map(|row| value(column, row)));
            if format == 2 {
                let line = |cell: &dyn Fn(usize) -> String| Vec::from_iter(held.iter().map(|&it| cell(it))).join(",") + "\n";
                let lines = (0..rows).map(|row| line(&|it| value(it, row).to_string()));
                folder.write(&name, line(&|it| NAMES[it].into()) + &lines.collect::<String>());
            } else {
                let array = |&it: &usize| (NAMES[it], if kinds[it] < 2 { whole(&values(it)) } else { nulls(rows) });
                save(&folder, &name, held.iter().map(array).collect());
            }
            (0..3).for_each(|column| expected[column].extend(values(column)));
            files.push(folder.0.path().join(name));
        }
        let sources = if is_listed { files } else { vec![folder.0.path().into()] };
        let options = || plain().cache_dir(if is_cached { cache.path() } else { "".as_ref() });
        for _ in 0..2 {
            let data = options().fill(-1.0).open_all(&sources).unwrap();
            prop_assert_eq!(names(&data), NAMES);
            prop_assert_eq!(&NAMES.map(|name| read::<i64>(&data, name)), &expected);
        }
        for (name, expected) in NAMES.into_iter().zip(expected) {
            match options().open_all(&sources).and_then(|data| data.column(name)?.read::<i64>()) {
                Ok(values) => prop_assert_eq!(values, expected),
                Err(error) => prop_assert!(expected.contains(&-1) && error.to_string().contains("part-"), "{error}"),
            }
        }
    }
}

#[test]
fn a_gap_names_its_file_and_spares_the_whole_columns() {
    let folder = Folder::of(&[("jan.csv", "x,old,y\n1,2,3\n"), ("feb.csv", "x,new,y\n4,5,6\n")]);
    assert_refused(
        folder.open(plain().label("y"), ""),
        &["feb.csv\": it lacks the column \"old\"", "jan.csv", "--fill"],
    );
    let data = folder.open(plain(), "").unwrap();
    assert_eq!(read::<i64>(&data, "y"), [6, 3]);
    assert_refused(data.column("new").unwrap().read::<i64>(), &["jan.csv\": it lacks the column \"new\""]);
    assert_refused(data.take(0..1).unwrap().column("new").unwrap().read::<i64>(), &["jan.csv"]);
    assert_refused(folder.open(plain().label("y").fill(0.5), ""), &["feb.csv", "0.5 does not fit i64"]);
    let data = folder.open(plain().fill(0.0).fill_column("new", 9.0), "").unwrap();
    assert_eq!([read::<i64>(&data, "old"), read(&data, "new")], [[0, 2], [5, 9]]);

    let apart = Folder::of(&[("part-0.csv", "x\n1\n"), ("part-1.csv", "y\n2\n3\n")]);
    assert_refused(apart.open(plain(), ""), &["part-0.csv\": it lacks the column \"y\""]);
}

#[test]
fn a_picked_column_has_no_stand_in() {
    let folder = Folder::of(&[("a.csv", "x,y\n1,2\n"), ("b.csv", "y\n3\n")]);
    assert_refused(folder.pick(plain(), "x", ""), &["b.csv\": it lacks the column \"x\""]);
    assert_eq!(read::<i64>(&folder.pick(plain().fill(0.0), "x", "").unwrap(), "x"), [1, 0]);
    assert_eq!(read::<i64>(&folder.pick(plain(), "z", "b.csv").unwrap(), "z"), [3]);
}

#[test]
fn text_and_lists_are_filled_too() {
    let folder = Folder::new();
    let list = ListArray::from_iter_primitive::<Int16Type, _, _>([Some([1, 2, 3].map(Some))]);
    save(&folder, "a.parquet", vec![("x", whole(&[1])), ("kind", nulls(1))]);
    save(&folder, "b.arrow", vec![("x", whole(&[2])), ("kind", text(&["owl"])), ("list", Arc::new(list))]);
    assert_refused(folder.open(plain().label("kind").fill(0.0), ""), &["a.parquet", "only nulls", "--unknown"]);
    let data = folder.open(plain().codes(["kind"]).unknown("none").fill(-7.0), "").unwrap();
    let classes = data.column("kind").unwrap().classes().unwrap();
    assert_eq!(Vec::from_iter(read::<i64>(&data, "kind").iter().map(|&it| &classes[it as usize])), ["none", "owl"]);
    assert_eq!(read::<i16>(&data, "list"), [-7, -7, -7, 1, 2, 3]);

    save(&folder, "c.parquet", vec![("x", text(&["three"])), ("list", nulls(1))]);
    assert_refused(folder.open(plain(), "[bc]*"), &["c.parquet\": column \"x\" holds text here, but numbers in"]);
}

#[test]
fn a_column_of_nulls_in_every_shard_is_no_column() {
    assert_refused(joined(plain().fill(0.0), vec![nulls(1), nulls(2)]), &["0.parquet", "no column of numbers"]);
    assert_refused(joined(plain().codes(["v"]), vec![nulls(1)]), &["0.parquet", "\"v\" holds only nulls"]);
    assert_refused(joined(plain(), vec![nulls(0)]), &["0.parquet", "no column of numbers"]);
}

#[test]
fn tables_stand_side_by_side() {
    let layouts: [&[(&str, &str)]; 8] = [
        &[("0_features.csv", "x\n1\n"), ("1_features.csv", "x\n2\n"), ("0_labels.csv", "y\n5\n6\n")],
        &[("features.csv", "x\n1\n2\n"), ("labels.csv", "y\n5\n6\n")],
        &[("t1.csv", "x\n1\n2\n"), ("t2.csv", "y\n5\n6\n")],
        &[("part1.csv", "id,x\n7,1\n8,2\n"), ("part2.csv", "y,id\n5,7\n6,8\n")],
        &[("features.csv", "day,x\n7,1\n8,2\n"), ("labels.csv", "day,y\n7,5\n8,6\n")],
        &[("features.csv", "name,x\np,1\nq,2\n"), ("labels.csv", "name,y\np,5\nq,6\n")],
        &[("f/part-0.csv", "t,x\n7,1\n"), ("f/part-1.csv", "t,x\n8,2\n"), ("l/part-0.csv", "t,y\n7,5\n8,6\n")],
        &[("items.csv", "itemId,x,y\n7,1,5\n8,2,6\n"), ("users.csv", "itemId,age\n1,30\n")],
    ];
    for (files, options) in layouts.into_iter().flat_map(|files| [(files, plain()), (files, plain().fill(0.0))]) {
        let data = Folder::of(files).open(options, "**/*.csv").unwrap();
        assert_eq!([read::<i64>(&data, "x"), read(&data, "y")], [[1, 2], [5, 6]], "{files:?}");
    }
}

#[test]
fn a_column_that_is_the_same_in_two_tables_is_kept_once() {
    for key in ["id", "day"] {
        let folder = Folder::new();
        for (name, rest) in [("f-0.csv", "x\n7,1"), ("f-1.csv", "x\n8,2"), ("labels.csv", "y\n7,5\n8,6")] {
            folder.write(name, format!("{key},{rest}\n"));
        }
        let data = folder.open(plain(), "").unwrap();
        assert_eq!((names(&data), data.rows().unwrap(), data.files().count()), (vec![key, "x", "y"], 2, 3));
        assert_eq!(read::<i64>(&data, key), [7, 8]);
        let train = folder.open(plain().label("y"), "").unwrap();
        assert_eq!(read::<f32>(&train, "features"), [7.0, 1.0, 8.0, 2.0]);
        assert_eq!(read::<i64>(&folder.open(plain().like(&train), "").unwrap(), "labels"), [5, 6]);
    }
    let only_ids = Folder::of(&[("a.csv", "id,x\n7,1\n8,2\n"), ("b.csv", "id,name\n7,p\n8,q\n")]);
    assert_eq!(read::<i64>(&only_ids.open(plain(), "").unwrap(), "id"), [7, 8]);
}

#[test]
fn ids_that_differ_between_two_tables_get_a_remedy_that_works() {
    let folder = Folder::of(&[("features.csv", "id,x\n7,1\n8,2\n"), ("labels.csv", "id,y\n8,5\n7,6\n")]);
    assert_refused(folder.open(plain().label("y"), ""), &["\"id\" has 4", "--skip (skip=)"]);
    assert_eq!(read::<i64>(&folder.open(plain().label("y").skip(["id"]), "").unwrap(), "labels"), [5, 6]);
}

#[test]
fn a_gap_is_found_in_a_table_that_stands_beside_another() {
    for key in ["id", "day"] {
        let folder = Folder::new();
        for (name, rest) in [("f-0.csv", "x,z\n7,1,3"), ("f-1.csv", "x\n8,2"), ("labels.csv", "y\n7,5\n8,6")] {
            folder.write(name, format!("{key},{rest}\n"));
        }
        assert_refused(folder.open(plain().label("y").skip([key]), ""), &["f-1.csv\": it lacks the column \"z\""]);
        let data = folder.open(plain().fill(0.0), "").unwrap();
        assert_eq!([read::<i64>(&data, "z"), read(&data, "y")], [[3, 0], [5, 6]], "{key}");
    }
}

#[test]
fn another_source_may_have_the_rows_that_a_shard_lacks() {
    let folder = Folder::of(&[("a.csv", "x,y\n1,5\n"), ("b.csv", "x\n2\n"), ("more.csv", "label\n6\n")]);
    let root = folder.0.path().display();
    let data = plain().open_all([format!("{root}/?.csv"), format!("y={root}/more.csv")]).unwrap();
    assert_eq!([read::<i64>(&data, "x"), read(&data, "y")], [[1, 2], [5, 6]]);
}

#[test]
fn arrays_that_would_slide_are_refused() {
    let open = |files: &[&[(&str, u64)]]| {
        let folder = Folder::new();
        for (index, arrays) in files.iter().enumerate() {
            let fields =
                Vec::from_iter(arrays.iter().map(|&(name, rows)| (Field::new(name, DType::U8, &[]).unwrap(), rows)));
            let mut writer = BurnpackWriter::create(folder.0.path().join(format!("{index}.bpk")), &fields).unwrap();
            fields.iter().enumerate().for_each(|(at, &(_, rows))| writer.append(at, &vec![0; rows as usize]).unwrap());
            writer.finish().unwrap();
        }
        folder.open(plain(), "")
    };
    assert_refused(open(&[&[("x", 2)], &[("x", 3), ("y", 3)], &[("y", 2)]]), &["0.bpk\": it has \"x\" but not \"y\""]);
    assert_eq!(open(&[&[("x", 2)], &[("y", 2)], &[("x", 3), ("y", 3)]]).unwrap().rows().unwrap(), 5);
    assert_eq!(open(&[&[("x", 2), ("mean", 2)], &[("x", 3)]]).unwrap().column("mean").unwrap().shape(), [2]);
}

#[test]
fn shards_are_widened_to_the_narrowest_type_that_holds_them() {
    #[track_caller]
    fn assert_widened<T: Element + PartialEq + Debug>(arrays: Vec<ArrayRef>, expected: &[T]) {
        let (data, rows) = (joined(plain(), arrays).unwrap(), expected.len() as u64);
        assert_eq!(read::<T>(&data, "v"), expected);
        assert_eq!(read::<T>(&data.take(1..rows).unwrap(), "v"), expected[1..]);
    }
    macro_rules! check {
        ($($array:ident $values:expr),+ => $expected:expr) => {
            assert_widened(vec![$(Arc::new($array::from($values.to_vec()))),+], &$expected)
        };
    }
    check!(Int8Array [-128, 127], Int16Array [300] => [-128i16, 127, 300]);
    check!(UInt8Array [255], Int8Array [-1] => [255i16, -1]);
    check!(BooleanArray [true, false], UInt8Array [9], UInt32Array [u32::MAX] => [1u32, 0, 9, u32::MAX]);
    check!(UInt32Array [u32::MAX], Int32Array [i32::MIN] => [u32::MAX as i64, i32::MIN as i64]);
    check!(UInt64Array [7], Int64Array [-1] => [7i64, -1]);
    check!(UInt64Array [u64::MAX], Int8Array [1] => [u64::MAX, 1]);
    check!(Int16Array [-300], Float32Array [0.1] => [-300f32, 0.1]);
    check!(Int32Array [(1 << 24) + 1], Float32Array [0.5] => [16_777_217f64, 0.5]);
    check!(Float32Array [0.1], Float64Array [0.1], Int64Array [1 << 60] => [f64::from(0.1f32), 0.1, 2f64.powi(60)]);

    let long = Vec::from_iter(0..1000);
    let data = joined(plain(), vec![Arc::new(Float32Array::from(vec![-1.0])), whole(&long)]).unwrap();
    assert_eq!(read::<f64>(&data, "v"), Vec::from_iter((-1..1000).map(f64::from)));
}

#[test]
fn a_value_that_widening_would_change_is_an_error() {
    let half = || Arc::new(Float64Array::from(vec![0.5]));
    for value in [(1 << 53) + 1, i64::MAX] {
        let words = ["1.parquet\": row 2", &value.to_string(), "f64", "0.parquet"];
        assert_refused(joined(plain(), vec![half(), whole(&[1, 2, value])]), &words);
    }
    let huge = Arc::new(UInt64Array::from(vec![u64::MAX]));
    assert_refused(joined(plain(), vec![whole(&[0, -1]), huge]), &["0.parquet\": row 1", "-1 does not fit u64"]);
}

#[test]
fn an_empty_shard_has_no_say_in_the_types() {
    let data = joined(plain(), vec![nulls(0), Arc::new(Float32Array::from(vec![0.5])), whole(&[])]).unwrap();
    assert_eq!(read::<f32>(&data, "v"), [0.5]);
    let data = joined(plain().codes(["v"]), vec![whole(&[]), text(&["b", "a"]), nulls(0)]).unwrap();
    assert_eq!(read::<i64>(&data, "v"), [1, 0]);
}
