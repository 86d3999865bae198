//! What the targets share. Each goes through the public API, with its input as a file or a folder.

use std::fs;
use std::io::Write;
use std::path::{Component, Path};

use bunchline::{Column, Dataset, Result};

/// Larger columns are not read, since compressed input can describe them fairly.
const MAX_ELEMENTS: u64 = 1 << 22;

/// Opens and reads `bytes` as a file whose name ends in `name`. Input without the `magic` is given it.
pub fn open(name: &str, magic: &[u8], bytes: &[u8]) {
    let bytes = [magic, bytes.strip_prefix(magic).unwrap_or(bytes)].concat();
    with_file(name, &bytes, |path| check(Dataset::open(path)));
}

/// Opens and reads a table twice, since a fill value and codes take it further than an error does.
pub fn open_table(name: &str, bytes: &[u8]) {
    with_file(name, bytes, |path| {
        check(Dataset::open(path));
        check(Dataset::options().fill(0.0).codes(["text"]).open(path));
    });
}

pub fn with_file(name: &str, bytes: &[u8], run: impl FnOnce(&Path)) {
    let mut file = tempfile::Builder::new().suffix(name).tempfile().unwrap();
    file.write_all(bytes).unwrap();
    run(file.path());
}

/// `bytes` are a folder: each file follows a line of `#FILE` and its path.
pub fn with_folder(bytes: &[u8], run: impl FnOnce(&Path)) {
    const MARK: &[u8] = b"\n#FILE ";

    let folder = tempfile::tempdir().unwrap();
    let mut end = bytes.len();
    while let Some(start) = bytes[..end].windows(MARK.len()).rposition(|window| window == MARK) {
        write(folder.path(), &bytes[start + MARK.len()..end]);
        end = start;
    }
    run(folder.path());
}

fn write(folder: &Path, entry: &[u8]) -> Option<()> {
    let (name, contents) = entry.split_at(entry.iter().position(|&byte| byte == b'\n')?);
    let name = Path::new(str::from_utf8(name).ok()?);
    name.components().all(|part| matches!(part, Component::Normal(_))).then_some(())?;
    fs::create_dir_all(folder.join(name.parent()?)).ok()?;
    fs::write(folder.join(name), &contents[1..]).ok()
}

/// Those of a ragged column, whose offsets must cover them.
fn entries(column: &Column) -> Result<Column> {
    let (offsets, values) = (column.offsets()?, column.values()?);
    assert!(offsets[0] == 0 && offsets.is_sorted());
    assert_eq!((offsets.len() as u64 - 1, offsets[offsets.len() - 1]), (column.shape()[0], values.shape()[0]));
    Ok(values)
}

/// A column that reads has as many bytes as its shape says, and no message can write to a terminal.
pub fn check(opened: Result<Dataset>) {
    let read = opened.and_then(|data| {
        for column in data.columns() {
            let column = &if column.is_ragged() { entries(column)? } else { column.clone() };
            let elements: u64 = column.shape().iter().product();
            if elements <= MAX_ELEMENTS && bunchline::DType::ALL.contains(&column.dtype()) {
                assert_eq!(column.read_bytes()?.len(), elements as usize * column.dtype().size());
            }
        }
        data.rows()
    });
    if let Err(error) = read {
        assert!(!error.to_string().contains(char::is_control), "{error:?}");
    }
}
