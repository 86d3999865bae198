//! What only other formats ask of the tree, and what a far store sees.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::file::Hdf5;
use crate::format::tree::Tree;
use crate::source::Request;
use crate::store::Store;
use crate::store::slow::Slow;

fn open(name: &str) -> (Hdf5, Slow) {
    let store = Slow::new(Duration::ZERO);
    let file = store.open(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/hdf5").join(name)).unwrap();
    store.take_round_trips();
    (Hdf5::open(file).unwrap(), store)
}

const WORDS: [&str; 4] = ["a", "", "größe", "a longer one"];

#[test]
fn text_is_read_in_each_form() {
    let (tree, _) = open("text.h5");
    let strings = |path| tree.strings(path).unwrap().map_err(|reason| reason.text);
    assert_eq!(strings("varying").unwrap(), WORDS);
    assert_eq!(strings("fixed").unwrap(), WORDS);
    assert_eq!(strings("lzf").unwrap(), WORDS.repeat(20));
    assert!(strings("gaps").unwrap_err().contains("fill value"));
}

#[test]
fn attributes_are_json() {
    let (tree, _) = open("text.h5");
    let due = json!({
        "word": WORDS[2], "words": WORDS, "fixed": "abc", "flag": true, "empty": [], "shape": [-3, 4], "half": 0.5, "39": 39
    });
    for (name, value) in due.as_object().unwrap() {
        assert_eq!(tree.attribute("group", name).unwrap().as_ref(), Some(value), "{name}");
    }
    for (path, name) in [("group", "pair"), ("group", "none"), ("none/x", "word"), ("fixed/x", "word"), ("", "word")] {
        assert_eq!(tree.attribute(path, name).unwrap(), None, "{path}, {name}");
    }
}

#[test]
fn a_far_file_is_described_in_few_reads() {
    let (tree, store) = open("oldest.h5");
    assert_eq!(tree.children("").unwrap().len(), 13);
    let view = tree.array("deep").unwrap().unwrap().view;
    assert_eq!(store.take_round_trips(), 1);
    let mut last = [0];
    view.source().read(&mut [Request { offset: 69, out: &mut last }]).unwrap();
    assert_eq!(last, [70]);
    assert!(store.take_round_trips() <= 1);
}
