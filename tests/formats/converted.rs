//! gzip files, the temporary copies that they need, and input that would fill memory or a disk.

use std::fs;
use std::io::Write;
use std::process::Command;
use std::sync::Mutex;

use bunchline::{DType, Dataset};
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::archives::safetensors;
use crate::flat::{contents, folder_with, idx};
use crate::{assert_refused, fixture, names, npy_file, open_bytes};

const MIB: usize = 1 << 20;

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Runs the calling test again in a process of its own, after a shell command. Returns whether this is that process.
fn alone(setup: &str) -> bool {
    if std::env::var_os("BUNCHLINE_TEST_ALONE").is_some() {
        return true;
    }
    let output = Command::new("sh")
        .args(["-c", &format!("{setup} && BUNCHLINE_TEST_ALONE=1 exec \"$0\" --exact \"$1\"")])
        .arg(std::env::current_exe().unwrap())
        .arg(std::thread::current().name().unwrap())
        .output()
        .unwrap();
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"), "{output:?}");
    false
}

#[test]
fn gzip_gives_the_rows_of_what_it_holds() {
    let [npy, tensors] =
        ["npy/big_fortran_f4.npy", "arrays/torch.safetensors"].map(|it| fs::read(fixture(it)).unwrap());
    for plain in [idx(11, &[3000, 2], &Vec::from_iter((0..12_000).map(|i| (i % 251) as u8))), npy, tensors] {
        let (whole, (front, back)) = (gzip(&plain), plain.split_at(7));
        for zipped in [[&whole[..], &[0; 9]].concat(), [gzip(front), gzip(&[]), gzip(back)].concat(), whole] {
            assert_eq!(contents(open_bytes(&zipped)), contents(open_bytes(&plain)));
        }
    }
}

#[test]
fn damage_to_a_gzip_file_never_changes_its_rows() {
    let values = Vec::from_iter((0..60).map(|i| i * 4));
    let sound = gzip(&idx(8, &[60], &values));
    for at in 3..sound.len() {
        assert_refused(open_bytes(&sound[..at]), &["cut off"]);
        let mut bytes = sound.clone();
        bytes[at] ^= 1 << (at % 8);
        assert!(open_bytes(&bytes).ok().is_none_or(|data| contents(Ok(data)).2 == values), "{at}");
    }
    assert_refused(open_bytes(&gzip(&idx(8, &[60], &[1]))), &["once decompressed", "cut off"]);
    assert_refused(open_bytes(&gzip(b"\x80\x04\x95\x10")), &["once decompressed", "pickle"]);
    assert_refused(open_bytes(&gzip(&sound)), &["twice"]);
}

#[test]
fn a_folder_gives_each_array_once_whether_zipped_or_not() {
    let plain = idx(8, &[1], &[5]);
    let (zipped, notes) = (gzip(&plain), gzip(b"some words"));
    let files = [("a-ubyte", &plain), ("a-ubyte.gz", &zipped), ("b.idx.gz", &zipped), ("notes.txt.gz", &notes)];
    let folder = folder_with(&files.map(|(name, bytes)| (name, &bytes[..])));
    let data = Dataset::open(folder.path()).unwrap();
    assert_eq!((names(&data), data.rows().unwrap()), (vec!["a-ubyte", "b"], 1));
    assert_eq!(contents(Dataset::open(folder.path().join("a*"))), (DType::U8, vec![1], vec![5]));
    assert_refused(Dataset::open_raw("x", folder.path().join("b.idx.gz"), DType::U8, &[], 8), &["gzip"]);
    fs::write(folder.path().join("c-ubyte.gz"), "<html>").unwrap();
    assert_refused(Dataset::open(folder.path()), &["c-ubyte.gz", "HTML"]);
}

#[test]
fn the_folder_is_the_option_or_else_the_variable() {
    if alone("export BUNCHLINE_TMPDIR=absent-folder") {
        let (folder, file) = (tempfile::tempdir().unwrap(), fixture("arrays/deflated.npz"));
        assert_refused(Dataset::open(&file), &["deflated.npz", "absent-folder", "--temp-dir"]);
        let _open = Dataset::options().temp_dir(folder.path()).open(file).unwrap();
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    }
}

/// Takes the log of this process, and gives a way to count the warnings that have some words.
fn listen() -> impl Fn(&str) -> usize {
    struct Warnings(Mutex<Vec<String>>);
    impl log::Log for Warnings {
        fn enabled(&self, _: &log::Metadata) -> bool {
            true
        }
        fn log(&self, record: &log::Record) {
            self.0.lock().unwrap().push(record.args().to_string());
        }
        fn flush(&self) {}
    }
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));

    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    |words| WARNINGS.0.lock().unwrap().iter().filter(|warning| warning.contains(words)).count()
}

#[test]
fn each_open_hints_once_and_names_what_it_leaves_out() {
    if alone("true") {
        let count = listen();
        let (options, files) = (Dataset::options(), ["arrays/deflated.npz", "arrays/mixed.npz"].map(fixture));
        for opens in 1..=2 {
            options.open_all(&files).unwrap();
            assert_eq!((count("bunchline pack"), count("leaving out \"objects\"")), (opens, opens));
        }
        options.open(fixture("arrays/stored.npz")).unwrap();
        options.pack_hint(false).open_all(&files).unwrap();
        assert_eq!(count("bunchline pack"), 2);
    }
}

#[test]
fn statistics_of_packed_rows_warn_that_they_count_the_padding() {
    if alone("true") {
        let count = listen();
        let lists = Dataset::from_vec("ids", vec![4u8; 3], &[1, 3]).unwrap();
        assert_eq!((lists.stats("ids").unwrap().mean, count("padding")), (vec![4.0; 3], 0));
        let packed = lists.pack_sequences("ids", 4).unwrap().stats("ids").unwrap();
        assert_eq!((packed.mean, count("count the padding")), (vec![4.0, 4.0, 4.0, 0.0], 1));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn copies_hold_no_descriptor_and_stay_out_of_the_resident_set() {
    if alone("ulimit -n 32") {
        let resident_kib = || -> usize {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            let value = |key| status.split_once(key).unwrap().1.split_whitespace().next().unwrap().parse::<usize>();
            value("RssFile:").unwrap() + value("RssShmem:").unwrap()
        };
        let folder = folder_with(&[("x.gz", &gzip(&idx(8, &[MIB as u32 / 2], &[3; MIB / 2])))]);
        let data = Dataset::open_all(vec![folder.path().join("x.gz"); 64]).unwrap();
        let before = resident_kib();
        assert!(contents(Ok(data.clone())).2 == vec![3; 32 * MIB]);
        assert!(resident_kib() < before + 8 * 1024, "{before} KiB became {}", resident_kib());
    }
}

#[test]
fn bombs_are_refused_within_little_memory_and_disk() {
    // 128 MiB of memory, and files of as much, or twice that where a block is 1 KiB.
    if !alone("ulimit -d 131072 && ulimit -f 262144") {
        return;
    }
    let gibibyte_after = |head: &[u8]| [gzip(head), gzip(&[0; MIB]).repeat(1024)].concat();
    let huge_npy = npy_file("{'descr': '<f8', 'fortran_order': False, 'shape': (99999999999,)}\n", &[]);
    let tensor = r#"{"dtype":"U8","shape":[0],"data_offsets":[0,0]}"#;
    let many = Vec::from_iter((0..100_001).map(|index| format!("\"{index}\":{tensor}"))).join(",");
    for (bytes, fault) in [
        (gibibyte_after(&[]), "zeros"),
        (gibibyte_after(&idx(8, &[10], &[])), "inflates past the 18 bytes"),
        (gibibyte_after(&idx(8, &[u32::MAX, 784], &[])), "64 GiB"),
        (gibibyte_after(&huge_npy), "64 GiB"),
        (gibibyte_after(&safetensors("{}", &[])), "200 times"),
        ([&(1u64 << 40).to_le_bytes()[..], b"{\"a\":1}"].concat(), "100 MB"),
        ([&u64::MAX.to_le_bytes()[..], b"{\"a\":1}"].concat(), "100 MB"),
        (safetensors(&format!("{{\"__metadata__\":{}", "[".repeat(MIB)), &[]), "cannot be read"),
        (safetensors(&format!("{{\"a\":{{\"shape\":[{}", "1,".repeat(8 * MIB)), &[]), "64"),
        (safetensors(&format!("{{{many}}}"), &[]), "100000 tensors"),
        (zip_of(&huge_npy, huge_npy.len() as u64 + 799_999_999_992), "64 GiB"),
        (zip_of(&huge_npy, 100), "its header describes"),
    ] {
        assert_refused(open_bytes(&bytes), &[fault]);
    }
    let small = npy_file("{'descr': '|u1', 'fortran_order': False, 'shape': (2,)}\n", &[0; 2]);
    assert_refused(open_bytes(&zip_of(&[&small[..], &[0; MIB]].concat(), small.len() as u64)), &["inflates past"]);
}

/// An archive of one deflated member, whose directory says that it inflates to `claimed` bytes.
fn zip_of(member: &[u8], claimed: u64) -> Vec<u8> {
    let zipped = gzip(member);
    let (deflated, crc) = (&zipped[10..zipped.len() - 8], &zipped[zipped.len() - 8..][..4]);
    let stored = (deflated.len() as u32).to_le_bytes();
    let fields = [b"\x2D\0\0\0\x08\0\0\0\0\0", crc, &stored, &[0xFF; 4], b"\x05\0\x0C\0"].concat();
    let name = [b"x.npy\x01\0\x08\0", &claimed.to_le_bytes()[..]].concat();
    let local = [b"PK\x03\x04", &fields[..], &name, deflated].concat();
    let record = [b"PK\x01\x02\x2D\0", &fields[..], &[0; 14], &name].concat();
    let [size, offset] = [record.len(), local.len()].map(|bytes| (bytes as u32).to_le_bytes());
    [&local[..], &record, b"PK\x05\x06\0\0\0\0\x01\0\x01\0", &size, &offset, &[0; 2]].concat()
}
