//! CSV and TSV, as people save them.

mod headers;
mod quotes;
mod row_names;
mod spaces;
mod text;
mod times;

use std::fs;

use bunchline::{DType, Dataset, OpenOptions, Result};

use crate::{assert_refused, names};

const CLEAN: &str = "id,size,größe,kind\n9007199254740993,1.5,-2,cat\n2,1234.25,0,dog\n3,-0.125,7,cat\n";

/// Opens `shards` as the files of a folder.
fn open_shards(options: OpenOptions, shards: &[&[u8]]) -> Result<Dataset> {
    let folder = tempfile::tempdir().unwrap();
    for (index, bytes) in shards.iter().enumerate() {
        fs::write(folder.path().join(format!("t-{index}.csv")), bytes).unwrap();
    }
    options.open(folder.path().join("t-*.csv"))
}

fn open(options: OpenOptions, text: &str) -> Result<Dataset> {
    open_shards(options, &[text.as_bytes()])
}

fn plain(text: &str) -> Result<Dataset> {
    open(Dataset::options(), text)
}

fn read<T: bunchline::Element>(data: &Dataset, column: &str) -> Vec<T> {
    data.column(column).unwrap().read().unwrap()
}

#[track_caller]
fn assert_shape(options: OpenOptions, text: &str, columns: &[&str], rows: u64) {
    let data = open(options, text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!((&names(&data)[..], data.rows().unwrap()), (columns, rows), "{text:?}");
}

/// The text of each row in one column.
#[track_caller]
fn words(text: &str, column: &str) -> Vec<String> {
    let data = open(Dataset::options().codes([column]), text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    let classes = data.column(column).unwrap().classes().unwrap();
    read::<i64>(&data, column).into_iter().map(|code| classes[code as usize].clone()).collect()
}

#[track_caller]
fn assert_clean(bytes: &[u8], [id, size, other]: [&str; 3]) {
    let context = bytes.escape_ascii().to_string();
    let data = open_shards(Dataset::options(), &[bytes]).unwrap_or_else(|error| panic!("{context}: {error}"));
    assert_eq!(names(&data), [id, size, other], "{context}");
    assert_eq!(read::<i64>(&data, id), [9007199254740993, 2, 3], "{context}");
    assert_eq!(read::<f64>(&data, size), [1.5, 1234.25, -0.125], "{context}");
    assert_eq!(read::<i64>(&data, other), [-2, 0, 7], "{context}");
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let quoted = CLEAN.lines().map(|line| format!("\"{}\"\n", line.replace(',', "\",\""))).collect::<String>();
    let european = CLEAN.replace(',', ";").replace('.', ",");
    let texts = [
        CLEAN.into(),
        CLEAN.trim_end().into(),
        CLEAN.replace('\n', "\r\n"),
        CLEAN.replace('\n', "\r"),
        CLEAN.replace(',', "\t"),
        CLEAN.replace(',', "|"),
        CLEAN.replace(',', ";"),
        CLEAN.replace(',', " , "),
        CLEAN.replace('\n', ",,\n"),
        CLEAN.replace('\n', "\n\n,,,\n \n"),
        CLEAN.replace("dog", "\"a \"\"big\"\",\nold dog\""),
        CLEAN.replace("1234.25", "\"1,234.25\"").replace("-2", "−2"),
        CLEAN.replace("\n3", "\nid,size,größe,kind\n# a remark\n3"),
        format!("Sizes in 2024\n\n{CLEAN}"),
        format!("Sizes, by kind,,\nExported:,yesterday,,\n,,,\n{CLEAN}"),
        format!("2024,,,\nYear:,2024,12,\n{CLEAN}"),
        format!("# {CLEAN}"),
        format!("sep=;\n{european}"),
        european.replace("1234", "1.234"),
        european,
        quoted.replace("\",\"", "\", \""),
        quoted,
    ];
    for text in texts {
        let marked = format!("\u{FEFF}{text}");
        let wide = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        let [little, big] = [u16::to_le_bytes, u16::to_be_bytes].map(|unit| wide(&marked, unit));
        for bytes in [text.as_bytes(), marked.as_bytes(), &little, &big] {
            assert_clean(bytes, ["id", "size", "größe"]);
        }
    }
    assert_clean(&CLEAN.chars().map(|it| it as u8).collect::<Vec<_>>(), ["id", "size", "größe"]);
}

#[test]
fn integers_stay_exact_or_are_refused() {
    let data = plain("u,i,flag\n18446744073709551615,-9223372036854775808,TRUE\n0,1,false\n").unwrap();
    assert_eq!(read::<u64>(&data, "u"), [u64::MAX, 0]);
    assert_eq!(read::<i64>(&data, "i"), [i64::MIN, 1]);
    assert_eq!((data.column("flag").unwrap().dtype(), read::<u8>(&data, "flag")), (DType::Bool, vec![1, 0]));
    assert_refused(plain("a,b\n0.5,1\n9007199254740993,2\n"), &["line 3", "\"a\"", "exactly"]);
    assert_refused(plain("a,b\n1,1\n18446744073709551616,2\n"), &["line 3", "\"a\"", "exactly"]);
}

#[test]
fn a_blank_or_a_word_is_an_error_or_filled_and_never_retypes() {
    for cell in ["", "NA", "nan", "?", "oops"] {
        let text = format!("a,b,note\n1,9007199254740993,\"two\nlines\"\n\n2,{cell},x\n3,4,y\n");
        assert_refused(plain(&text), &["line 5", "column \"b\"", cell, "--fill"]);
        let filled = open(Dataset::options().fill(-1.0), &text).unwrap();
        assert_eq!(read::<i64>(&filled, "b"), [9007199254740993, -1, 4]);
        assert_refused(open(Dataset::options().fill(0.5), &text), &["line 5", "0.5 does not fit i64"]);
        assert_eq!(names(&open(Dataset::options().skip(["b"]), &text).unwrap()), ["a"]);
    }
    assert_refused(plain("a,b\n1,oops\n2,3\n"), &["line 2", "column \"b\"", "oops"]);
    assert_refused(plain("a,b\n1,\n2,\n3,4\n"), &["line 2", "column \"b\"", "blank"]);
    assert_refused(plain("a,b\n1,x\n2,x\n3,x\n4,5\n5,6\n6,7\n"), &["line 2", "column \"b\""]);
    assert_refused(plain("a,b\n1,7\n2,unknown\n3,unknown\n"), &["line 3", "column \"b\"", "unknown"]);
    assert_eq!(names(&plain("a,b\n1,7\n2,x\n3,y\n").unwrap()), ["a"]);
    assert!(read::<f64>(&open(Dataset::options().fill(f64::NAN), "a,b\n1,\n2,0.5\n").unwrap(), "b")[0].is_nan());
}

#[test]
fn what_only_a_guess_could_read_is_refused() {
    let cases = [
        ("a,b\n1,\"1,234\"\n", ["line 2", "decimal or thousands"]),
        ("a;b\n1;1.234\n", ["line 2", "decimal or thousands"]),
        ("a;b\n1;0,5\n2;0,25\n3;0.5\n", ["line 4", "decimal mark"]),
        ("a,b\n1,5%\n", ["line 2", "plain number"]),
        ("a,b\n1,2\n3,4\nTotal,6\n", ["line 4", "totals"]),
        ("a,b,c\n1,2,3\n4,5,6\n7,8", ["line 4", "cut off"]),
        ("a,b\n1,2\n3,4\n5,6,7\n", ["line 4", "3 cells"]),
        ("a,b\n1,2\n3,\"4\n5,6\n", ["line 3", "never closed"]),
        ("a,a\n1,2\n", ["\"a\"", "two columns"]),
        ("a,b\nx,y\n", ["no column of numbers", "\"b\""]),
    ];
    for (text, words) in cases {
        assert_refused(open(Dataset::options().fill(0.0), text), &words);
    }
}

#[test]
fn shards_agree_on_types_and_classes() {
    let shards: [&[u8]; 3] = [b"x,y\n1,dog\n2,7\n", b"x,y\n", b"y;x\ncat;2,5\nant;3\n"];
    let data = open_shards(Dataset::options().codes(["y"]), &shards).unwrap();
    assert_eq!(read::<f64>(&data, "x"), [1.0, 2.0, 2.5, 3.0]);
    assert_eq!(read::<i64>(&data, "y"), [3, 0, 2, 1]);
    assert_eq!(data.column("y").unwrap().classes().unwrap(), ["7", "ant", "cat", "dog"]);
}

#[test]
fn a_column_that_is_blank_throughout_a_shard_is_missing_there() {
    let shards: [&[u8]; 2] = [b"x,y\n1,\n2,\n", b"x,y\n3,0.5\n"];
    assert_refused(open_shards(Dataset::options(), &shards), &["t-0.csv", "line 2", "column \"y\"", "blank"]);
    assert_eq!(read::<f64>(&open_shards(Dataset::options().fill(-1.0), &shards).unwrap(), "y"), [-1.0, -1.0, 0.5]);
}

#[test]
fn shards_with_other_columns_are_refused() {
    assert_refused(open_shards(Dataset::options(), &[b"x\n1\n", b"Not Found\n"]), &["t-1.csv", "Not Found"]);
    assert_eq!(read::<i64>(&open_shards(Dataset::options(), &[b"x\n", b"x\n1\n"]).unwrap(), "x"), [1]);
    let shards: [&[u8]; 2] = [b"a,b,y\n1,2,0\n", b"a,c,y\n3,4,1\n"];
    assert_refused(open_shards(Dataset::options().label("y"), &shards), &["differ in rows"]);
}

#[test]
fn other_files_of_this_name_say_what_they_are() {
    let cases: [(&[u8], &str); 7] = [
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
        (b"<!DOCTYPE html>\n<p>1,2\n<p>3,4\n", "HTML"),
        (b"\x80\x04\x95\x10\0\0\0", "pickle"),
        (b"{\"error\": 404, \"message\": \"gone\"}\n", "JSON"),
        (b"404: Not Found", "404: Not Found"),
        (b"a,b\n1,2\n\0\0\0\0", "never finished"),
        (b"\xFF\xFEa\0,\0b\0\n\x001", "cut off"),
    ];
    for (bytes, what) in cases {
        assert_refused(open_shards(Dataset::options(), &[bytes]), &[what]);
    }
}

#[test]
fn a_header_may_start_like_a_magic_number() {
    for name in ["PAR1", "ARROW1", "PARE", "FEA1", "BZh1", "ORC", "[m]"] {
        assert_eq!(names(&plain(&format!("{name},b\n1,2\n")).unwrap()), [name, "b"]);
    }
}

#[test]
fn past_a_limit_is_refused() {
    assert_refused(plain(&"1,".repeat(100_001)), &["100000 columns"]);
}
