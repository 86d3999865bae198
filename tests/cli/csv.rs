//! What is said of a text file's layout.

use std::fs;

use crate::Folder;

/// The warnings about lines that opening `text` gives.
fn warnings(text: &str) -> Vec<String> {
    let folder = Folder::new();
    fs::write(folder.path("t.csv"), text).unwrap();
    let output = folder.command("inspect t.csv").output().unwrap();
    assert!(output.status.success(), "{text:?}: {output:?}");
    String::from_utf8(output.stderr).unwrap().lines().filter(|line| line.contains(" line ")).map(Into::into).collect()
}

#[track_caller]
fn assert_warns(text: &str, words: &[&str]) {
    let said = warnings(text);
    assert!(said.len() == 1 && words.iter().all(|word| said[0].contains(word)), "{text:?}: {said:?}");
}

#[test]
fn a_guess_at_the_header_names_the_flag_that_overrules_it() {
    let (header, open) = ("900,905,915\n0.5,0.2,0.7\n0.1,0.5,0.2\n", "900,905,915\n1200,30,800\n70,2100,400\n");
    assert_warns(header, &["line 1", "as the header", "--no-header"]);
    assert_warns(open, &["line 1", "as a row", "--header"]);
}

#[test]
fn ordinary_rows_without_a_header_get_no_warning() {
    let mut state = 1u64;
    let mut draw = || {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 40) as f64 / 1000.0
    };
    for (width, rows) in [1, 2, 3, 4, 6, 20].into_iter().flat_map(|width| [(width, 10), (width, 60), (width, 300)]) {
        let line = |_| Vec::from_iter((0..width).map(|_| format!("{:.2}", draw()))).join(",") + "\n";
        assert_eq!(warnings(&String::from_iter((0..rows).map(line))), [""; 0], "{rows} rows of {width}");
    }
}

#[test]
fn a_guess_at_a_quote_names_its_line() {
    assert_warns("id\ttext\n1\tplain\n2\t\"a\n3\tb\"\n", &["line 3", "quotes as text"]);
    assert_warns("id,text\n1,\"a,b\"\n2,\"a\n3,b\"\n", &["line 3", "closing quote"]);
    assert_eq!(warnings("id\ttext\n1\t\"two\nlines\"\n2\t\"a\tb\"\n"), [""; 0]);
}
