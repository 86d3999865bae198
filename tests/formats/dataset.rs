use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use bunchline::{DType, Dataset, Tile};
use tempfile::TempDir;

use crate::{assert_refused, fixture, names, npy_file};

fn write(path: &Path, values: &[u16]) {
    let header = format!("{{'descr': '<u2', 'fortran_order': False, 'shape': ({},)}}\n", values.len());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, npy_file(&header, bytemuck::cast_slice(values))).unwrap();
}

/// A folder of files, where each holds its own index.
fn folder_of(files: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    files.iter().zip(0..).for_each(|(name, index)| write(&folder.path().join(name), &[index]));
    folder
}

fn values(data: &Dataset, name: &str) -> Vec<u16> {
    data.column(name).unwrap().read().unwrap()
}

#[test]
fn a_glob_is_one_column_in_natural_order() {
    let folder = folder_of(&["x-1.npy", "x-02.npy", "x-9.npy", "x-10.npy", "x-99999999999999999999999.npy", "y.npy"]);
    write(&folder.path().join("x-3.npy"), &[]);
    let data = Dataset::open(folder.path().join("x-*.npy")).unwrap();
    assert_eq!((names(&data), values(&data, "x")), (vec!["x"], vec![0, 1, 2, 3, 4]));
}

#[test]
fn files_lists_each_file_behind_the_columns_once() {
    let folder = folder_of(&["x-1.npy", "x-2.npy", "y.npy"]);
    let [first, second, y] = ["x-1.npy", "x-2.npy", "y.npy"].map(|name| folder.path().join(name));
    let files = Dataset::open_all([&folder.path().join("x-*.npy"), &y, &y]).unwrap();
    let data = Dataset::join([files, Dataset::from_vec("z", vec![0u8; 2], &[2]).unwrap()]).unwrap();
    assert_eq!(Vec::from_iter(data.files()), [&first, &second, &y]);
    assert_eq!(Vec::from_iter(data.select(["z", "y"]).unwrap().files()), [&first, &second, &y]);
}

#[test]
fn a_glob_gives_each_file_once_and_enters_hidden_folders_only_when_told() {
    let folder = folder_of(&["train/train-0.npy", "train/train/train-1.npy", ".backup/train-0.npy"]);
    for (pattern, rows) in [
        ("**/train*", &[0, 1][..]),
        ("**/train/**/*.npy", &[0, 1]),
        ("**/*.npy", &[0, 1]),
        ("**/*", &[0, 1]),
        ("**", &[0, 1]),
        ("*/train-0.npy", &[0]),
        (".backup/*.npy", &[2]),
        (".b*/*.npy", &[2]),
    ] {
        let data = Dataset::open(format!("x={}/{pattern}", folder.path().display())).unwrap();
        let mut found = values(&data, "x");
        found.sort();
        assert_eq!(found, rows, "{pattern}");
    }
}

#[test]
fn a_glob_is_named_after_its_pattern() {
    let folder = folder_of(&["a[1]/2_x.npy", "a[1]/.3_x.npy", "run2/y.npy", "run10/y.npy"]);
    for (pattern, name, rows) in [
        ("a[1]/*_x.npy", "x", &[0][..]),
        ("a[1]/[0-9]_?.npy", "a", &[0]),
        ("run2/*.npy", "run2", &[2]),
        ("run*/y.npy", "y", &[2, 3]),
        ("run*", "y", &[2, 3]),
        ("**/y.npy", "y", &[2, 3]),
    ] {
        assert_eq!(values(&Dataset::open(folder.path().join(pattern)).unwrap(), name), rows, "{pattern}");
    }
}

#[test]
fn a_folder_gives_its_data_files_and_reports_damaged_ones() {
    let folder = folder_of(&["x.npy", "no_suffix", "_skipped.npy", ".hidden.npy", "inner/z.npy"]);
    fs::write(folder.path().join("README.md"), "notes").unwrap();
    assert_eq!(names(&Dataset::open(folder.path()).unwrap()), ["no_suffix", "x"]);
    assert_eq!(values(&Dataset::open(format!("all={}", folder.path().display())).unwrap(), "all"), [1, 0]);

    fs::write(folder.path().join("y.npy"), "<html>").unwrap();
    assert_refused(Dataset::open(folder.path()), &["y.npy", "HTML"]);
    assert_refused(Dataset::open(folder_of(&[]).path()), &["no data files"]);
}

#[test]
fn an_existing_path_wins_over_the_other_readings() {
    let folder = folder_of(&["a=b.npy", "x[1].npy", "x1.npy", "year=2024/p-0.npy"]);
    let open = |path: &str| Dataset::open(folder.path().join(path));
    assert_eq!(values(&open("a=b.npy").unwrap(), "a=b"), [0]);
    assert_eq!(values(&open("x[1].npy").unwrap(), "x[1]"), [1]);
    assert_eq!(values(&open("year=2024/p-*.npy").unwrap(), "p"), [3]);
    assert_refused(open("year=2024/q-*.npy"), &["year=2024/q-*.npy", "no file matches"]);
    assert_refused(open("missing.npy"), &["missing.npy", "No such file"]);
    assert_refused(Dataset::open("x=missing.npy"), &["\"missing.npy\""]);
}

#[test]
#[cfg_attr(target_os = "macos", ignore = "its file systems take only UTF-8 names")]
fn a_path_need_not_be_utf8() {
    let folder = folder_of(&["x-0.npy"]);
    let path = folder.path().join(OsStr::from_bytes(b"caf\xE9.npy"));
    write(&path, &[7]);
    assert_eq!(values(&Dataset::open([OsStr::new("y="), path.as_os_str()].join(OsStr::new(""))).unwrap(), "y"), [7]);
    assert_eq!(values(&Dataset::open(folder.path().join("x-*.npy")).unwrap(), "x"), [0]);
}

#[test]
fn a_type_and_shape_are_not_taken_for_part_of_a_name() {
    let folder = folder_of(&["x.npy"]);
    let open = |name: &str| Dataset::open(format!("{name}={}/x.npy", folder.path().display()));
    assert_refused(open("x:f32[3]"), &["x.npy", "without a dtype"]);
    assert_eq!(names(&open("dense:0").unwrap()), ["dense:0"]);
}

#[test]
#[cfg(feature = "cpu")]
fn shards_that_are_fed_side_by_side_get_a_warning() {
    let folder = folder_of(&["part-0.npy", "part-1.npy", "x1.npy", "x2.npy", "y-0.npy"]);
    let builder = |sources: &[&str]| {
        let data = Dataset::open_all(sources.iter().map(|source| folder.path().join(source))).unwrap();
        bunchline::Loader::builder(&data).device(bunchline::Device::Cpu).bunch_size(1)
    };
    let warned = builder(&[""]).build().unwrap();
    assert!(matches!(warned.warnings(), [text] if text.starts_with(r#""part-0" and "part-1" look like shards"#)));
    let named = builder(&[""]).columns(["part-0", "part-1"]);
    for quiet in [named, builder(&["part-*.npy"]), builder(&["x1.npy", "x2.npy", "y-0.npy", "part-0.npy"])] {
        assert!(quiet.build().unwrap().warnings().is_empty());
    }
}

#[test]
fn a_name_picks_one_of_several_tensors() {
    let path = fixture("burnpack/dataset_v0_22.bpk");
    assert_eq!(names(&Dataset::open(format!("labels={}", path.display())).unwrap()), ["labels"]);
    assert_refused(Dataset::open(format!("y={}", path.display())), &["\"y\"", "\"features\"", "\"labels\""]);
}

#[test]
fn shards_of_any_layout_join_end_to_end() {
    let sources = ["version_2", "fortran_f4", "big_fortran_f4"].map(|name| fixture(&format!("npy/{name}.npy")));
    let data = Dataset::open_all(sources.iter().map(|path| format!("x={}", path.display()))).unwrap();
    let plain = Dataset::open(&sources[0]).unwrap().columns()[0].read::<f32>().unwrap();
    assert_eq!(data.columns()[0].shape(), [15, 2, 3, 4]);
    assert_eq!(data.columns()[0].read::<f32>().unwrap(), plain.repeat(3));
    assert_refused(Dataset::open(fixture("npy/f[48].npy")), &["f32 [5, 3]", "f4.npy", "f64 [5, 3]", "f8.npy"]);
}

#[test]
fn row_counts_are_checked_once_columns_are_selected() {
    let column = |name, rows| Dataset::from_vec(name, vec![1u16; rows], &[rows]).unwrap();
    let data = Dataset::join([column("x", 2), column("y", 5), column("classes", 9), column("x", 3)]).unwrap();
    assert_refused(data.rows(), &["\"x\" has 5", "\"classes\" has 9"]);
    let selected = data.select(["y", "x", "y"]).unwrap();
    assert_eq!((names(&selected), selected.rows().unwrap()), (vec!["y", "x"], 5));
    assert_refused(data.select(["z"]), &["\"z\"", "\"x\", \"y\", \"classes\""]);
    assert_refused(Dataset::join([]).unwrap().rows(), &["no columns"]);
    assert_refused(data.columns()[0].read::<f32>(), &["u16", "f32"]);
}

#[test]
fn memory_must_fit_its_shape() {
    assert_refused(Dataset::from_vec("x", vec![0u8; 5], &[2, 3]), &["5 values", "[2, 3]"]);
    assert_refused(Dataset::from_vec("x", vec![0u8], &[]), &["rows"]);
    assert_refused(Dataset::from_vec("x", Vec::<u8>::new(), &[0, usize::MAX, 2]), &["0 values"]);
    assert_eq!(Dataset::from_vec("x", Vec::<u8>::new(), &[7, 0]).unwrap().rows().unwrap(), 7);

    let tile = Tile::from_owner([1u8, 0, 0, 1], DType::Bool, 2, 2).unwrap();
    assert_refused(Dataset::from_tile("x", tile.clone(), &[3]), &["2 bytes", "[3]"]);
    assert_refused(Dataset::from_tile("x", tile.clone().into_coordinates(), &[2]), &["zip"]);
    assert_eq!(Dataset::from_tile("x", tile, &[1, 2]).unwrap().columns()[0].read::<u8>().unwrap(), [1, 0, 0, 1]);
}

#[test]
fn five_thousand_shards_fit_the_usual_limit_on_open_files() {
    const CHILD: &str = "BUNCHLINE_TEST_LIMITED";
    if std::env::var_os(CHILD).is_none() {
        let output = Command::new("sh")
            .args(["-c", "ulimit -n 1024 && exec \"$0\" five_thousand_shards"])
            .arg(std::env::current_exe().unwrap())
            .env(CHILD, "1")
            .output()
            .unwrap();
        assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"), "{output:?}");
        return;
    }
    let open_files = || fs::read_dir("/dev/fd").unwrap().count();
    let (folder, before) = (folder_of(&[]), open_files());
    (0..5000).for_each(|index| write(&folder.path().join(format!("x-{index}.npy")), &[index]));
    let data = Dataset::open(folder.path().join("x-*.npy")).unwrap();
    assert_eq!(open_files(), before);
    let read_all = || assert_eq!(values(&data, "x"), Vec::from_iter(0..5000));
    std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(read_all))));
    assert!((before + 1..=before + 256).contains(&open_files()));

    // The cache gives way when the rest of the program has taken every other descriptor.
    let others = Vec::from_iter(std::iter::from_fn(|| File::open(folder.path()).ok()));
    read_all();
    drop((others, data));
    assert_eq!(open_files(), before);
}

#[test]
#[cfg(not(feature = "remote"))]
fn a_build_that_reads_no_urls_names_the_feature_and_no_secret() {
    let url = "http://me:hush@127.0.0.1:1/x.npy?sig=hush";
    let data = Dataset::from_vec("x", vec![1u8], &[1]).unwrap();
    let outcomes = [
        Dataset::open(url).map(drop),
        Dataset::open(format!("x={url}")).map(drop),
        Dataset::open_raw("x", url, DType::U8, &[], 0).map(drop),
        bunchline::Packer::new().pack(&data, url).map(drop),
    ];
    for outcome in outcomes {
        assert!(!format!("{outcome:?}").contains("hush"), "{outcome:?}");
        assert_refused(outcome, &["http://127.0.0.1:1/x.npy", "cargo feature `remote`"]);
    }
}
