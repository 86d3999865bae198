//! Megatron's .bin and .idx, as its own builder wrote them.

use std::fs;
use std::path::Path;

use bunchline::{DType, Dataset, Packer};

use crate::ragged::rows_of;
use crate::{assert_refused, fixture, names};

fn documents() -> Vec<Vec<u16>> {
    vec![vec![1, 2, 3], vec![4, 5, 6, 7, 60000], vec![], vec![9]]
}

fn copy(folder: &Path, prefix: &str) {
    for end in ["bin", "idx"] {
        fs::copy(fixture(&format!("megatron/documents.{end}")), folder.join(format!("{prefix}.{end}"))).unwrap();
    }
}

#[test]
fn a_pair_opens_once_however_it_is_named() {
    let folder = tempfile::tempdir().unwrap();
    copy(folder.path(), "a.v1_text_document");
    let at = |end: &str| folder.path().join(format!("a.v1_text_document{end}"));
    let alone = ["", ".bin", ".idx", ".*"].map(|end| vec![at(end)]);
    for sources in alone.into_iter().chain([vec![folder.path().into()], vec![at(".bin"), at(".idx")]]) {
        let data = Dataset::open_all(&sources).unwrap();
        assert_eq!((names(&data), rows_of::<u16>(&data, "tokens")), (vec!["tokens"], documents()), "{sources:?}");
    }
    copy(folder.path(), "b");
    for source in ["", "*.bin", "*.idx", "*"] {
        let data = Dataset::open(format!("ids={}", folder.path().join(source).display())).unwrap();
        assert_eq!(rows_of::<u16>(&data, "ids"), [documents(), documents()].concat(), "{source}");
    }
    let apart =
        Dataset::open_all([("a", ".bin"), ("b", ".idx")].map(|(it, end)| format!("{it}={}", at(end).display())));
    assert_eq!(names(apart.as_ref().unwrap()), ["a", "b"]);
    assert_refused(Packer::new().pack(&apart.unwrap(), at(".bin")), &["would replace an input"]);
    let raw = Dataset::open_raw("t", at(".bin"), DType::U16, &[], 0).unwrap();
    assert_eq!(raw.column("t").unwrap().read::<u16>().unwrap(), documents().concat());
}

#[test]
fn sequences_after_the_last_document_are_rows_of_their_own() {
    let data = Dataset::open(fixture("megatron/items")).unwrap();
    assert_eq!(rows_of::<i32>(&data, "tokens"), [vec![100000, 2, 3], vec![4, 5], vec![6]]);
}

#[test]
fn an_index_that_does_not_match_names_the_row() {
    let folder = tempfile::tempdir().unwrap();
    let changed = |file: &str, change: &dyn Fn(&mut Vec<u8>)| {
        copy(folder.path(), "x");
        let mut bytes = fs::read(folder.path().join(file)).unwrap();
        change(&mut bytes);
        fs::write(folder.path().join(file), bytes).unwrap();
        Dataset::open(folder.path().join("x")).and_then(|data| data.columns()[0].offsets().map(Vec::from))
    };
    assert_refused(changed("x.bin", &|it| it.truncate(10)), &["row 1 ", "byte 16", "has 10"]);
    assert_refused(changed("x.bin", &|it| it.clear()), &["row 0 ", "has 0"]);
    assert_refused(changed("x.bin", &|it| it.push(0)), &["row 3 ", "has 19"]);
    // The 4 lengths start at byte 34, their offsets at 50, and the documents at 82.
    assert_refused(changed("x.idx", &|it| it[41] = 0xFF), &["row 1 ", "has -"]);
    assert_refused(changed("x.idx", &|it| it[66] += 2), &["row 1 ", "at byte 12"]);
    assert_refused(changed("x.idx", &|it| it[106] = 1), &["row 2 ", "from sequence 3 to 1"]);
    assert_refused(changed("x.idx", &|it| it[114] = 5), &["row 3 ", "sequence 5, of 4"]);
    assert_refused(changed("x.idx", &|it| it.truncate(100)), &["cut off"]);
    assert_refused(changed("x.idx", &|it| it[9] = 2), &["version 2"]);
    assert_refused(changed("x.idx", &|it| it[17] = 0), &["dtype 0"]);
    for (at, bits) in (0..122).flat_map(|at| [(at, 1), (at, 0x80)]) {
        if let Ok(offsets) = changed("x.idx", &|it| it[at] ^= bits) {
            assert!(offsets.is_sorted() && offsets.last() == Some(&9), "byte {at} gives {offsets:?}");
        }
    }
    copy(folder.path(), "x");
    fs::remove_file(folder.path().join("x.bin")).unwrap();
    assert_refused(Dataset::open(folder.path().join("x.idx")), &["x.bin", "missing"]);
}
