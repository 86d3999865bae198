//! `--cache-dir` among real processes, and `bunchline cache`.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::{Folder, succeeded};

/// A table whose conversion takes long enough for others to arrive.
fn with_table() -> Folder {
    let folder = Folder::new();
    fs::write(
        folder.path("t.csv"),
        "a,b\n".to_owned() + &String::from_iter((0..40_000).map(|row| format!("{row},0.5\n"))),
    )
    .unwrap();
    folder
}

fn start(folder: &Folder, arguments: &str) -> Child {
    folder.command(arguments).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn files(folder: &Folder) -> Vec<PathBuf> {
    glob::glob(folder.path("c/*/*/*").to_str().unwrap()).unwrap().flatten().collect()
}

#[cfg(target_os = "linux")]
#[test]
fn of_eight_processes_exactly_one_converts() {
    use rustix::fs::inotify;

    let (folder, events) = (with_table(), inotify::init(inotify::CreateFlags::NONBLOCK).unwrap());
    // Whoever converts writes in its own temporary folder.
    for rank in 0..8 {
        fs::create_dir(folder.path(&rank.to_string())).unwrap();
        inotify::add_watch(&events, folder.path(&rank.to_string()), inotify::WatchFlags::MODIFY).unwrap();
    }
    let run = |rank| start(&folder, &format!("inspect t.csv --stats --cache-dir c --temp-dir {rank}"));
    let all = Vec::from_iter((0..8).map(run));
    let outputs = Vec::from_iter(all.into_iter().map(|child| succeeded(child.wait_with_output().unwrap())));
    assert!(outputs.iter().all(|output| *output == outputs[0]));

    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&events, &mut buffer);
    let writers =
        std::collections::HashSet::<_>::from_iter(std::iter::from_fn(|| reader.next().ok().map(|it| it.wd())));
    assert_eq!((writers.len(), files(&folder).len()), (1, 1));
}

#[test]
fn a_killed_converter_frees_those_who_wait_and_leaves_nothing() {
    let folder = with_table();
    let mut converter = loop {
        let mut child = start(&folder, "inspect t.csv --cache-dir c");
        let is_converting =
            || files(&folder).iter().any(|it| it.ends_with("lock") && fs::read(it).is_ok_and(|it| it.len() == 1));
        while !is_converting() && child.try_wait().unwrap().is_none() {}
        if child.try_wait().unwrap().is_none() {
            kill_process(Pid::from_child(&child), Signal::STOP).unwrap();
            if is_converting() && files(&folder).len() == 1 {
                break child;
            }
        }
        // It was too quick.
        child.kill().and_then(|()| child.wait()).unwrap();
        fs::remove_dir_all(folder.path("c")).unwrap();
    };
    let waiter = start(&folder, "inspect t.csv --cache-dir c");
    assert_eq!(folder.json("cache clear --cache-dir c")["bytes"], 0);
    assert_eq!(files(&folder).len(), 1, "a lock that is held stays");
    converter.kill().and_then(|()| converter.wait()).unwrap();
    assert!(succeeded(waiter.wait_with_output().unwrap()).contains("40"));
    assert_eq!(
        (files(&folder).len(), &folder.json("cache --cache-dir c")["entries"][0]["state"]),
        (1, &"current".into())
    );
}

#[test]
fn a_hit_warns_as_a_conversion_does_without_the_hint() {
    let folder = Folder::new();
    let table = "Sales report\n\na;b;town;id\n1,234;1;Rome;7\n2,345;oops;Oslo;8\n3,456;3;Bern;9\n";
    for name in ["t-0.csv", "t-1.csv"] {
        fs::write(folder.path(name), table).unwrap();
    }
    let run = |more: &str| {
        let output = folder.command(&format!("inspect t-*.csv --stats --fill 0 --skip id {more}")).output().unwrap();
        let warnings = String::from_utf8(output.stderr).unwrap();
        assert!(output.status.success(), "{warnings}");
        (output.stdout, Vec::from_iter(warnings.lines().map(str::to_owned)))
    };
    let mut due = run("");
    due.1.retain(|line| !line.contains("bunchline pack"));
    assert_eq!(due.1.len(), 7, "{:#?}", due.1);
    assert_eq!(run("--cache-dir c"), due);
    assert_eq!(run("--cache-dir c --temp-dir absent"), due);

    let (listing, warnings) = run("--cache-dir data.bpk/c");
    assert_eq!((listing, &warnings[1..]), (due.0, &due.1[..]));
    assert!(warnings[0].contains("cannot be kept in") && warnings[0].contains("--cache-dir"), "{}", warnings[0]);
}

#[test]
fn entries_are_listed_and_cleared_and_other_files_stay() {
    let folder = Folder::new();
    let unnamed = folder.command("cache").env("TMPDIR", folder.path("absent")).output().unwrap();
    assert_eq!(unnamed.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&unnamed.stderr).contains("BUNCHLINE_CACHE_DIR"));
    assert!(folder.stdout("cache --cache-dir c").starts_with("0 entries"));
    for name in ["a.csv", "b\x1b.csv", "c.csv"] {
        fs::write(folder.path(name), "x,y\n1,2\n").unwrap();
        succeeded(folder.command("inspect").arg(name).env("BUNCHLINE_CACHE_DIR", "c").output().unwrap());
    }
    let entries = folder.json("cache list --cache-dir c")["entries"].clone();
    let path = |index: usize| PathBuf::from(entries[index]["path"].as_str().unwrap());
    assert!(entries[0]["source"].as_str().unwrap().ends_with("/a.csv"));
    assert_eq!(entries[0]["bytes"], fs::metadata(path(0)).unwrap().len());

    fs::write(folder.path("b\x1b.csv"), "x,y\n1,23\n").unwrap();
    fs::write(path(2), "NRUB").unwrap();
    let listing = folder.stdout("cache --cache-dir c");
    let states = Vec::from_iter(listing.lines().map(|line| line.split(' ').next().unwrap()));
    assert_eq!((states, listing.contains('\x1b')), (vec!["unreadable", "current", "stale", "3"], false));

    let others = [folder.path("c/mine.bpk"), path(0).with_file_name("mine.bpk")];
    others.iter().for_each(|other| fs::write(other, "mine").unwrap());
    assert!(folder.stdout("cache clear --stale --cache-dir c").starts_with("removed 2 entries"));
    assert!(folder.stdout("cache clear --cache-dir c").starts_with("removed 1 entry"));
    assert!(others[0].exists() && files(&folder) == others[1..] && !path(1).parent().unwrap().exists());
}
