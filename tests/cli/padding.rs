use bunchline::{BurnpackWriter, DType, Field};
use serde_json::json;

use crate::Folder;

/// The rows `[0, 1, 2]`, `[0]` and `[0, 3]`, as documents of a flat column.
fn documents() -> Folder {
    let (folder, field) = (Folder::new(), Field::new("t", DType::I32, &[]).unwrap());
    let mut writer = BurnpackWriter::create(folder.path("t.bpk"), &[(field, 6)]).unwrap();
    writer.append(0, bytemuck::cast_slice(&[0i32, 1, 2, 0, 0, 3])).unwrap();
    writer.finish().unwrap();
    folder
}

const FEED: &str = "feed t.bpk --documents t --start-token 0 --bunch-size 3";

#[test]
fn padded_rows_are_saved_and_their_cuts_are_counted() {
    let folder = documents();
    let flags =
        "--no-shuffle --columns t,t.mask,t.lengths,t.labels --pad t=2 --pad-value -1 --pad-side left --truncate";
    let report = folder.json(&format!("{FEED} {flags} --cast t.lengths=u8 --save out.bpk"));
    assert_eq!(report["truncated"], json!([{"column": "t", "length": 2, "rows": 1, "entries": 1}]));
    assert_eq!(folder.read::<i32>("out.bpk", "t"), [0, 1, -1, 0, 0, 3]);
    assert_eq!(folder.read::<u8>("out.bpk", "t.mask"), [1, 1, 0, 1, 1, 1]);
    assert_eq!(folder.read::<u8>("out.bpk", "t.lengths"), [2, 1, 2]);
    assert_eq!(folder.read::<i64>("out.bpk", "t.labels"), [0, 1, -100, 0, 0, 3]);
    folder.stdout(&format!("{FEED} --no-shuffle --multi-hot t=4 --cast t=u8 --save hot.bpk"));
    assert_eq!(folder.read::<u8>("hot.bpk", "t"), [1, 1, 1, 0, 1, 0, 0, 0, 1, 0, 0, 1]);
}

#[test]
fn a_slice_comes_before_padding_and_the_mask_follows_it() {
    let folder = documents();
    folder.stdout(&format!("{FEED} --no-shuffle --columns t,t.mask --steps t=[1:] --pad t=2 --save out.bpk"));
    assert_eq!(folder.read::<i32>("out.bpk", "t"), [1, 2, 0, 0, 3, 0]);
    assert_eq!(folder.read::<u8>("out.bpk", "t.mask"), [1, 1, 0, 0, 1, 0]);
}

#[test]
fn shapes_that_vary_are_fed_but_not_saved() {
    let folder = documents();
    for flags in ["", "--pad t=longest --pad-multiple 8 --bucket t"] {
        assert_eq!(folder.json(&format!("{FEED} {flags}"))["rows"], 3);
        folder.assert_fails(&format!("{FEED} {flags} --save out.bpk"), 2, "--pad NAME=N");
    }
    folder.assert_fails(&format!("{FEED} --pad u=3"), 2, "--pad names \"u\"");
}
