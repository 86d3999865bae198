//! Columns that are set apart by spaces.

use std::fs;

use bunchline::Dataset;

use super::{assert_shape, plain, read, words};
use crate::{assert_refused, names, open_bytes};

#[test]
fn spaces_may_lie_between_numbers() {
    for text in ["1.0e+00 2.5e+00\n3.0e+00 4.0e+00\n", "# a b\n  1   2.5 \n  3     4 \n"] {
        let data = open_bytes(text.as_bytes()).unwrap();
        assert_eq!((names(&data), read::<f64>(&data, "1")), (vec!["0", "1"], vec![2.5, 4.0]));
    }
    assert_eq!(read::<i64>(&plain("a b\n1 2\n3 400\n").unwrap(), "b"), [2, 400]);
    assert_eq!(read::<i64>(&plain("sum\n1 234\n5 678\n").unwrap(), "sum"), [1234, 5678]);
    assert_refused(plain("100 200\n300 400\n"), &["line 1", "one number or several"]);
}

#[test]
fn columns_of_spaces_may_hold_words() {
    let towns = "town rain sun\nAlby 1.5 7\nBrook 2.5 6\nCole 0.5 9\n";
    let texts = [
        towns.into(),
        towns.replace(' ', "    ").replace('\n', "  \r\n  "),
        towns.replace("Alby", "\"Upper Alby\""),
        towns.replace("Alby", "'Upper Alby'"),
        towns.replace("Alby", "O'Hare").replace("Cole", "Cole,East"),
        towns.replace("Alby", "St.").replace("Brook", "'s-Brook"),
        format!("# measured in May\n{towns}"),
        format!("Weather of the three towns\n\n{towns}"),
        "rain sun\ttown\n1.5   7\t\"Upper Alby\"\n2.5   6\t\"Brook\"\n0.5   9\t\"Cole\"\n".into(),
    ];
    for text in texts {
        let data = open_bytes(text.as_bytes()).unwrap_or_else(|error| panic!("{text:?}: {error}"));
        assert_eq!(names(&data), ["rain", "sun"], "{text:?}");
        assert_eq!((read::<f64>(&data, "rain"), read::<i64>(&data, "sun")), (vec![1.5, 2.5, 0.5], vec![7, 6, 9]));
    }
    assert_eq!(words("P_ONE   0.5  in\nP_TWO   0.75 out\n", "2"), ["in", "out"]);
    assert_shape(Dataset::options().fill(0.0), "a b\n1 NA\nNA 2\n3 4\n", &["a", "b"], 3);
    assert_refused(plain(&format!("{towns}Dale 1.5 2\nNew Town 1.5 7\n")), &["line 6", "4 cells", "quotes"]);
}

#[test]
fn one_column_of_phrases_stays_whole() {
    for cells in [["12 High St", "14 Low Rd"], ["5 kg", "7 kg"], ["Ann Lee", "Bo Wu"], ["1 May 24a", "2 May 24b"]] {
        assert_eq!(words(&format!("x\n{}\n", cells.join("\n")), "x"), cells);
    }
}

#[test]
fn prose_is_no_table() {
    let texts = [
        "Copyright 2024 Acme\nAll rights reserved\n",
        "The terms\n\nYou may copy these 3 files and pass them on to\nanyone who asks for them within 30 days.\n",
        "Rows: 150\nColumns: 4\nClasses: 3\n",
        "# Steps\n1. Fetch it\n2. Unpack it\n3. Open it\n",
        "Contents\n\n- 100 cats\n- 200 dogs\n- 300 owls\n",
    ];
    for text in texts {
        assert_refused(open_bytes(text.as_bytes()), &["not in a format"]);
    }
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [("t.csv", "a,b\n1,2\n"), ("README", "cats 100 small\ndogs 200 large\n"), ("LICENSE", texts[0])]
    {
        fs::write(folder.path().join(name), text).unwrap();
    }
    assert_eq!(names(&Dataset::open(folder.path()).unwrap()), ["a", "b"]);
}
