use std::fs;
use std::os::unix::fs::symlink;

use bunchline::{Dataset, Device, Loader};

use crate::{Folder, x_of};

#[test]
fn the_file_holds_what_the_library_delivers() {
    let folder = Folder::new();
    folder.stdout("feed data.bpk --bunch-size 8 --seed 7 --epochs 2 --cache-rows 32 --save out.bpk");
    let builder = Loader::builder(&Dataset::open(folder.path("data.bpk")).unwrap()).device(Device::Cpu);
    let loader = builder.bunch_size(8).seed(7).cache_rows(32).build().unwrap();
    let bunches = (0..2).flat_map(|_| loader.epoch());
    let rows: Vec<i64> = bunches.flat_map(|bunch| bunch.unwrap()["y"].to_vec().unwrap()).collect();
    assert_eq!(folder.read::<i64>("out.bpk", "y"), rows);
    assert_eq!(folder.read::<f32>("out.bpk", "x"), rows.into_iter().flat_map(x_of).collect::<Vec<_>>());
}

#[test]
fn padding_is_saved_with_its_mask() {
    let folder = Folder::new();
    folder.stdout("feed data.bpk --columns @mask,y,@row --bunch-size 16 --no-shuffle --tail pad --save out.bpk");
    assert_eq!(folder.read::<i64>("out.bpk", "@row"), (0..100).chain([-1; 12]).collect::<Vec<_>>());
    assert_eq!(folder.read::<i64>("out.bpk", "y"), (0..100).chain([0; 12]).collect::<Vec<_>>());
    assert_eq!(folder.read::<u8>("out.bpk", "@mask"), [vec![1; 100], vec![0; 12]].concat());
}

#[test]
fn uneven_ranks_save_every_row_once_an_epoch() {
    let folder = Folder::new();
    for cache_rows in [22, 100] {
        let mut rows = Vec::new();
        for rank in 0..3 {
            let flags = format!("--cache-rows {cache_rows} --rank {rank} --world-size 3 --epochs 3");
            let feed = format!("feed data.bpk --bunch-size 11 --tail short {flags} --save out.bpk");
            let output = folder.command(&feed).output().unwrap();
            let said = String::from_utf8(output.stderr).unwrap();
            assert!(output.status.success(), "{said}");
            // Only the first rank has a row for the fourth bunch.
            assert_eq!([said.lines().count(), said.matches("has no rows left").count()], [rank.min(1); 2], "{said}");
            rows.extend(folder.read::<i64>("out.bpk", "y"));
        }
        rows.sort();
        assert_eq!(rows, (0..300).map(|n| n / 3).collect::<Vec<_>>());
    }
}

#[test]
fn the_tokens_beside_an_index_are_an_input_too() {
    let folder = Folder::new();
    for end in ["bin", "idx"] {
        let fixture = format!("{}/tests/fixtures/megatron/documents.{end}", env!("CARGO_MANIFEST_DIR"));
        fs::copy(fixture, folder.path(&format!("t.{end}"))).unwrap();
    }
    folder.assert_fails("feed t.idx --no-shuffle --pad tokens=2 --truncate --save t.bin", 2, "would replace an input");
}

#[test]
fn an_input_is_never_replaced() {
    let folder = Folder::new();
    folder.write("run[1]/k=v/a.bpk", 20);
    symlink("run[1]/k=v/a.bpk", folder.path("link.bpk")).unwrap();
    let before = fs::read(folder.path("link.bpk")).unwrap();
    let files = ["run[1]/k=v/a.bpk", "link.bpk", "y=link.bpk", "data.bpk link.bpk"];
    let folders_and_globs = ["run[1]/k=v", "y=run[1]/k=v", "run[1]/k=v/*.bpk", "run*/*", "**/a.bpk", "y=l*.bpk", "."];
    for sources in files.into_iter().chain(folders_and_globs) {
        for out in ["./run[1]/k=v/a.bpk", "link.bpk"] {
            folder.assert_fails(&format!("feed {sources} --bunch-size 8 --save {out}"), 2, "would replace an input");
        }
    }
    assert_eq!(fs::read(folder.path("link.bpk")).unwrap(), before);
}

#[test]
fn a_failed_run_keeps_the_earlier_file() {
    let folder = Folder::new();
    folder.write("out.bpk", 3);
    folder.assert_fails("feed data.bpk --bunch-size 8 --columns y,y --save out.bpk", 1, "twice");
    folder.assert_fails("feed data.bpk --bunch-size 8 --epochs 999999999999999999 --save out.bpk", 1, "\"x\"");
    folder.assert_fails("feed data.bpk --bunch-size 8 --save missing/out.bpk", 1, "missing/out.bpk");
    assert_eq!(folder.read::<i64>("out.bpk", "y"), [0, 1, 2]);
    assert_eq!(fs::read_dir(&folder.0).unwrap().count(), 2);
}

#[cfg(feature = "cuda")]
#[test]
fn the_simulated_gpu_saves_the_same_file() {
    if crate::sim::available() {
        let folder = Folder::new();
        let feed = "feed data.bpk --columns x,@row --bunch-size 16 --cache-rows 32 --epochs 2 --tail pad --json --save";
        folder.stdout(&format!("{feed} cpu.bpk"));
        let mut command = crate::sim::command(crate::PROGRAM);
        command.current_dir(&folder.0).args(feed.split(' ')).args(["gpu.bpk", "--device", "cuda"]);
        assert!(crate::succeeded(command.output().unwrap()).contains(r#""device":"cuda:0""#));
        assert_eq!(fs::read(folder.path("gpu.bpk")).unwrap(), fs::read(folder.path("cpu.bpk")).unwrap());
    }
}

#[test]
fn a_cast_changes_the_type_or_names_what_does_not_fit() {
    let folder = Folder::new();
    folder.stdout("feed data.bpk --cast y=i32,x=f16 --no-shuffle --save out.bpk");
    assert_eq!(folder.read::<i32>("out.bpk", "y"), (0..100).collect::<Vec<_>>());
    folder.write("long.bpk", 129);
    folder.assert_fails("feed long.bpk --columns y --cast y=i8 --no-shuffle", 1, "in row 128, 128 does not fit i8");
}
