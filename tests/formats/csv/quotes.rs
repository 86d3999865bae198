//! Quotes that enclose cells, and quotes that are text.

use bunchline::Dataset;

use super::{open, plain, read, words};
use crate::assert_refused;

fn table(delimiter: char, cells: &[&str]) -> String {
    let rows = cells.iter().enumerate().map(|(id, cell)| format!("{id}{delimiter}{cell}{delimiter}1\n"));
    format!("id{delimiter}text{delimiter}y\n{}", String::from_iter(rows))
}

#[test]
fn a_stray_quote_swallows_no_line() {
    let far = [&["plain"; 500][..], &["\"late", "plain", "5\""]].concat();
    let cases: [&[&str]; 7] = [
        &["\"so it begins", "plain", "a nail of 5\"", "last"],
        &["first", "\"Come in, she said", "and sit down.\""],
        &["\"never closed", "plain"],
        &["plain", "\"on the last line"],
        &["\"one", "say \"two\" now", "\"three\""],
        &["\"", "plain", "\""],
        &far,
    ];
    for (cells, delimiter) in cases.into_iter().flat_map(|cells| [(cells, '\t'), (cells, '|')]) {
        let text = table(delimiter, cells);
        assert_eq!(words(&text, "text"), cells);
        assert_eq!(words(&text.replace('\n', "\r\n"), "text"), cells);
        assert_eq!(words(&text.replace('\n', &format!("{delimiter}\n")), "text"), cells);
        assert_eq!(words(text.split_once('\n').unwrap().1, "1"), cells);
    }
    assert_eq!(words(&table(',', cases[0]), "text"), cases[0]);
    assert_eq!(words("text\ty\n\"a\tpos\nb\"\tneg\n", "y"), ["pos", "neg"]);
    assert_eq!(words("y\ttext\n0\t\"a\n1\tb\"\n", "text"), ["\"a", "b\""]);
}

#[test]
fn quoted_cells_may_span_lines() {
    for delimiter in ['\t', ',', ';', '|'] {
        for cell in ["two\nlines", "a\n\n\"b\"\nc", "a_b\nc_d", "a_b\nc", "a\nb_c_d\ne"] {
            let cell = cell.replace('_', &delimiter.to_string());
            let quoted = format!("\"{}\"", cell.replace('"', "\"\""));
            assert_eq!(words(&table(delimiter, &["x", &quoted, "y"]), "text"), ["x", &cell, "y"]);
        }
    }
    assert_eq!(words("y,text\npos,\"well\nyes, good\"\n", "text"), ["well\nyes, good"]);
}

#[test]
fn a_quoted_file_that_is_cut_off_is_refused() {
    for text in [
        "id\ttext\n1\t\"whole\"\n2\t\"cut of",
        "\"id\"\t\"text\"\n1\t\"cut of",
        "id,text\n1,\"cut of",
        "a\tb\n1\t2\n3\t\"4\n",
    ] {
        assert_refused(plain(text), &["line ", "never closed"]);
    }
}

#[test]
fn cells_may_be_in_single_quotes() {
    let data = plain("0.5,1.5,'-1'\n0.25,2.5,'1'\n").unwrap();
    assert_eq!(read::<i64>(&data, "2"), [-1, 1]);
    assert_eq!(read::<f64>(&plain("'a', 'b'\n'1', '2.5'\n").unwrap(), "b"), [2.5]);
    assert_eq!(read::<i64>(&open(Dataset::options().fill(9.0), "a,b\n'1',\n'',2\n").unwrap(), "a"), [1, 9]);
    let cells = ["'a b'", "bare", "'x,y'", "'it''s'", "'it\\'s'", "\"it's\""];
    assert_eq!(words(&table(',', &cells), "text"), ["a b", "bare", "x,y", "it's", "it's", "it's"]);
}

#[test]
fn an_apostrophe_stays_text() {
    let cells = ["'tis", "O'Brien", "dogs'", "'", "'tis O'Brien", "'a' or 'b'", "'80s"];
    for delimiter in [',', '\t', ';'] {
        assert_eq!(words(&table(delimiter, &cells), "text"), cells);
    }
    assert_eq!(words("a,b,n\nx,y,1\n'tis,dogs',2\n'tis,O'Brien,3\n", "b"), ["y", "dogs'", "O'Brien"]);
}
