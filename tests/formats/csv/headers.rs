//! Which line is the header.

use bunchline::Dataset;

use super::{CLEAN, assert_clean, assert_shape, open, open_shards, plain, read};
use crate::{assert_refused, names};

#[test]
fn without_a_header_columns_are_numbered_and_no_row_is_lost() {
    let rows = CLEAN.split_once('\n').unwrap().1;
    let european = rows.replace(',', ";").replace('.', ",");
    for text in
        [rows.into(), format!("\u{FEFF}{rows}"), format!("Sizes\n{rows}"), format!("Sizes,,,\n\n{rows}"), european]
    {
        assert_clean(text.as_bytes(), ["0", "1", "2"]);
    }
    for text in ["x\n1,5\n2,5\n", "cat,,\ndog,1,2\nowl,3,4\n"] {
        assert_refused(plain(text), &["line 1", "title or a header"]);
    }
    assert_eq!(read::<i64>(&plain("4\n5\n").unwrap(), "t"), [4, 5]);
    assert_eq!(read::<i64>(&plain("0,1\n5,6\n").unwrap(), "1"), [1, 6]);
    assert_refused(plain("oops,2\n3,4\n5,6\n"), &["line 1", "\"oops\"", "header or a row"]);
    assert_refused(plain("a,b\n1,2,3\n4,5,6\n"), &["line 1", "title or a header"]);
    assert_refused(open_shards(Dataset::options(), &[b"a,b\n1,2\n", b"3,4\n"]), &["t-1.csv", "no header"]);
}

#[test]
fn columns_may_be_named_by_numbers() {
    let cases = [
        ("land,2019,2020\nDE,7,3\n", &["2019", "2020"][..]),
        ("sample,400,410,420\nA,0.5,0.25,1.5\n", &["400", "410", "420"]),
        ("y,400,410,420\n1,5,2,1\n", &["y", "400", "410", "420"]),
        ("0,1,2,3,4\n7,0,0,9,1\n", &["0", "1", "2", "3", "4"]),
        (",0,1\n0,7,3\n", &["0", "1"]),
    ];
    for (text, expected) in cases {
        let data = plain(text).unwrap();
        assert_eq!((&names(&data)[..], data.rows().unwrap()), (expected, 1), "{text:?}");
    }
    for text in ["0,1,2,3,4\n5,6,7,8,9\n", "2019,2020\n2001,2002\n", "1,2,3\n7,0,4\n", "1,2\n0.5,1.5\n"] {
        assert_eq!(plain(text).unwrap().rows().unwrap(), 2, "{text:?}");
    }
}

#[test]
fn the_rows_settle_a_header_of_uneven_numbers() {
    let bands = ["400.5", "402.75", "404.5"];
    let rows = "leaf,0.5,0.25,0.75\nbark,0.125,0.5,0.25\nleaf,0.25,0.25,0.5\nbark,0.5,0.75,0.5\n";
    let spectra = format!("sample,{}\n{rows}", bands.join(","));
    assert_shape(Dataset::options(), &spectra, &bands, 4);
    assert_shape(Dataset::options(), &spectra.replace(',', ";").replace('.', ","), &["400,5", "402,75", "404,5"], 4);
    let cases: [(&str, &[&str], u64); 7] = [
        ("3998.2,3996.3,3994.3\n0.5,0.25,0.75\n0.1,0.5,0.2\n", &["3998.2", "3996.3", "3994.3"], 2),
        ("900,905,915\n0.1,0.2,0.3\n0.2,0.3,0.4\n0.1,0.3,0.5\n", &["900", "905", "915"], 3),
        ("773869,767541,767542\n64.4,67.6,67.1\n62.7,68.6,65.4\n", &["773869", "767541", "767542"], 2),
        ("id,450,532,640\n1,830,77,5\n2,9,700,14\n", &["id", "450", "532", "640"], 2),
        (
            "1,2,4,8,16,32,64,128\n9,3,70,2,5,8,1,4\n3,90,7,2,50,8,1,400\n",
            &["1", "2", "4", "8", "16", "32", "64", "128"],
            2,
        ),
        ("\"7\",\"3\"\n5,4\n6,2\n", &["7", "3"], 2),
        ("y,0.5,2.5\n1,700,800\n0,750,720\n1,710,790\n", &["y", "0.5", "2.5"], 3),
    ];
    for (text, columns, rows) in &cases[..6] {
        assert_shape(Dataset::options(), text, columns, *rows);
    }
    // A column that is asked for by name shows where the names are.
    assert_refused(plain(cases[6].0), &["line 1", "--header", "--no-header"]);
    assert_shape(Dataset::options().label("y"), cases[6].0, &["features", "labels"], 3);
}

#[test]
fn an_unusual_first_row_is_still_a_row() {
    for text in [
        "0,0,0\n10.5,11.5,12.5\n10.25,11.75,12.25\n10.75,11.25,12.75\n",
        "5.1,3.5,1.4,0.2,setosa\n4.9,3.0,1.4,0.2,setosa\n7.0,3.2,4.7,1.4,versicolor\n6.4,3.2,4.5,1.5,versicolor\n",
        "1,20,300\n1.5,22.5,280.5\n0.5,19.5,310.5\n2.5,18.5,305.5\n",
        "9000,2,3\n5,1,4\n7,3,2\n6,2,2\n",
        "\"1,5\",\"2,5\"\n1,2\n2,3\n1,3\n",
    ] {
        assert_eq!(plain(text).unwrap().rows().unwrap(), 4, "{text:?}");
    }
}

#[test]
fn the_option_overrules_the_cells() {
    let [with, without] = [true, false].map(|header| move || Dataset::options().header(header));
    assert_shape(with(), "3,1\n2,5\n", &["3", "1"], 1);
    assert_shape(with(), "Counts\n\n# by day\n3,1\n2,5\n", &["3", "1"], 1);
    assert_shape(with(), "a,2\n3,4\n5,6\n", &["a", "2"], 2);
    assert_shape(with(), "7\n8\n", &["7"], 1);
    assert_shape(without(), "0,1,2\n0.5,0.25,0.75\n", &["0", "1", "2"], 2);
    assert_shape(without().codes(["0"]), "cat,a\ndog,b\ncat,a\n", &["0"], 3);
    assert_shape(without().fill(0.0), "cat,,\ndog,1,2\nowl,3,4\n", &["1", "2"], 3);
    assert_refused(open(without(), "a,b\n1,2\n3,4\n"), &["line 1", "\"a\""]);
}
