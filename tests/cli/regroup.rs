use std::fs;

use crate::Folder;

#[test]
fn documents_are_packed_or_set_end_to_end() {
    let folder = Folder::new();
    fs::write(folder.path("t.bin"), [1, 2, 0, 3, 0, 4, 5, 6, 0]).unwrap();
    let documents = "t:u8=t.bin --documents t --end-token 0";
    let packing = format!("pack {documents} --pack-sequences t --length 6 --pack-value 9 --take 0..2 -o packed.bpk");
    let output = folder.command(&packing).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(notes.contains("packed 2 documents (0 empty, 0 split) in 1 rows, with 16.67% padding"), "{notes}");
    assert_eq!(folder.read::<u8>("packed.bpk", "t"), [1, 2, 0, 3, 0, 9]);
    assert_eq!(folder.read::<i32>("packed.bpk", "segment_ids"), [1, 1, 1, 2, 2, 0]);

    folder.stdout(&format!("pack {documents} --take 1..3 --concat t --separator 7 --windows t --length 4 -o flat.bpk"));
    assert_eq!(folder.read::<u8>("flat.bpk", "t"), [3, 0, 7, 4, 5, 6, 0, 7]);

    folder.assert_fails("inspect t:u8=t.bin --documents t", 2, "--start-token");
    folder.assert_fails(&format!("inspect {documents} --start-token 1"), 2, "--start-token");
    folder.assert_fails(&format!("inspect {documents} --pack-sequences t"), 2, "--length");
    folder.assert_fails(&format!("inspect {documents} --length 4"), 2, "--windows");
}

#[test]
fn windows_stay_within_series_and_are_taken_whole() {
    let folder = Folder::new();
    fs::write(folder.path("v.bin"), [1, 2, 3, 4, 5, 6, 7]).unwrap();
    fs::write(folder.path("s.bin"), [8, 8, 8, 5, 9, 9, 9]).unwrap();
    let windows = "v:u8=v.bin s:u8=s.bin --windows v --length 2 --stride 1 --groups s --keep s --take 1..4";
    let output = folder.command(&format!("feed {windows} --no-shuffle --save out.bpk")).output().unwrap();
    let notes = String::from_utf8(output.stderr).unwrap();
    assert!(notes.contains("1 of its 3 series are too short"), "{notes}");
    assert_eq!(folder.read::<u8>("out.bpk", "v"), [2, 3, 5, 6, 6, 7]);
    assert_eq!(folder.read::<u8>("out.bpk", "s"), [8, 9, 9]);
}
