//! The kinds by which a caller tells faults apart.

use bunchline::{ColumnKind, Error, FormatKind};

use super::*;

#[track_caller]
fn format_kind(result: Result<Dataset>) -> FormatKind {
    match result {
        Err(Error::Format { kind, .. }) => kind,
        other => panic!("{other:?}"),
    }
}

#[track_caller]
fn column_kind<T: Debug>(result: Result<T>) -> ColumnKind {
    match result {
        Err(Error::Column { kind, .. }) => kind,
        other => panic!("{other:?}"),
    }
}

fn bytes_of(shape: &str, data: &[u8]) -> Vec<u8> {
    npy_file(&format!("{{'descr': '|u1', 'fortran_order': False, 'shape': ({shape})}}\n"), data)
}

#[test]
fn faults_of_files_have_kinds() {
    let cases = [
        (bytes_of("4,", &[1, 2]), FormatKind::CutOff),
        (bytes_of("4;", &[1, 2, 3, 4]), FormatKind::Damaged),
        (bytes_of(&"1,".repeat(65), &[1]), FormatKind::Limit),
        (b"CDF\x01 and so on".to_vec(), FormatKind::Unsupported),
        (b"a,b\n1,2\n3,\n5,6\n".to_vec(), FormatKind::BadCell),
    ];
    for (bytes, kind) in cases {
        assert_eq!(format_kind(open_bytes(&bytes)), kind, "{}", bytes.escape_ascii());
    }
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(format_kind(Dataset::open(folder.path())), FormatKind::Missing);
    assert_eq!(format_kind(open_bytes(b"a,a\n1,2\n3,4\n")), FormatKind::Other);
}

#[cfg(not(feature = "arrow"))]
#[test]
fn a_missing_feature_has_its_kind() {
    assert_eq!(format_kind(Dataset::open(fixture("tables/types.arrow"))), FormatKind::MissingFeature);
}

#[cfg(feature = "deflate")]
#[test]
fn a_fault_inside_gzip_keeps_its_kind() {
    use std::io::Write;

    let mut zipped = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    zipped.write_all(&bytes_of("4,", &[1, 2])).unwrap();
    assert_eq!(format_kind(open_bytes(&zipped.finish().unwrap())), FormatKind::CutOff);
}

#[test]
fn faults_of_columns_have_kinds() {
    let data = open_bytes(b"a,b\n1,2\n3,4\n").unwrap();
    assert_eq!(column_kind(data.column("c")), ColumnKind::Missing);
    assert_eq!(column_kind(data.columns()[0].read::<bunchline::f16>()), ColumnKind::Other);
    assert_eq!(column_kind(bunchline::Field::new("x", bunchline::DType::U8, &[1 << 31])), ColumnKind::Limit);

    let folder = tempfile::tempdir().unwrap();
    let [first, second, table] = ["x-0.npy", "x-1.npy", "y.csv"].map(|name| folder.path().join(name));
    fs::write(first, bytes_of("1,2", &[1, 2])).unwrap();
    fs::write(second, bytes_of("2,1", &[1, 2])).unwrap();
    let shards = format!("x={}/x-*.npy", folder.path().display());
    assert_eq!(column_kind(Dataset::open(shards)), ColumnKind::ShardsDisagree);

    fs::write(&table, "a,b\n1,cat\n2,owl\n").unwrap();
    assert_eq!(column_kind(Dataset::options().label("b").classes(["cat"]).open(&table)), ColumnKind::BadValue);

    let field = bunchline::Field::new("x", bunchline::DType::U8, &[]).unwrap();
    let twice = bunchline::BurnpackWriter::create(folder.path().join("z.bpk"), &[(field.clone(), 1), (field, 1)]);
    assert_eq!(column_kind(twice), ColumnKind::Duplicate);
}
