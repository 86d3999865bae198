//! The folders of Hugging Face's `datasets`, which keeps the results of `map` and `filter` beside the data.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::file::{folders_above, stays_inside};
use crate::error::{Error, FormatKind, Result, listing, quoted};
use crate::format::rehearsal::rehearse;
use crate::store::{Kind, Location};
use crate::{memory, watch};

const MAX_INDEX_BYTES: u64 = 100 << 20;
const INFO: &str = "dataset_info.json";
const STATE: &str = "state.json";
const DICT: &str = "dataset_dict.json";

#[derive(Deserialize)]
struct State {
    #[serde(rename = "_data_files")]
    files: Vec<Listed>,
    /// Early versions saved a selection of rows apart from the rows.
    #[serde(rename = "_indices_data_files", alias = "_indices_files", default)]
    indices: Option<Vec<Listed>>,
}

#[derive(Deserialize)]
struct Listed {
    filename: PathBuf,
}

#[derive(Deserialize)]
struct Dict {
    splits: Vec<PathBuf>,
}

/// An index, if it is there. Other programs use its name too, so a fault in it counts only where it `is_expected`.
fn index<T: DeserializeOwned>(at: &Location, is_expected: impl Fn() -> bool) -> Result<Option<T>> {
    let parsed = match at.kind() {
        Ok(Kind::File { bytes: 0 }) => Err("it is empty".into()),
        Ok(Kind::File { bytes: bytes @ ..=MAX_INDEX_BYTES }) => {
            memory::require_for_header(bytes as usize)?;
            serde_json::from_slice(&at.open()?.bytes(0..bytes)?).map_err(|cause| quoted(&cause.to_string()))
        }
        Ok(Kind::File { .. }) => Err("it is past the limit of 100 MiB".into()),
        _ => return Ok(None),
    };
    match parsed {
        Err(cause) if is_expected() => Err(damaged(at, &cause)),
        parsed => Ok(parsed.ok()),
    }
}

fn damaged(index: &Location, cause: &str) -> Error {
    let reason = format!("this index of a Hugging Face dataset is damaged: {cause}; copy or save the dataset again");
    Error::format(index, FormatKind::Damaged.because(reason))
}

/// The places in `folder` that its `index` lists.
fn places(folder: &Location, index: &str, names: impl IntoIterator<Item = PathBuf>) -> Result<Vec<PathBuf>> {
    let place = |name: PathBuf| match stays_inside(&name) {
        true => Ok(folder.path().join(name)),
        false => Err(damaged(&folder.join(index), &format!("it lists {name:?}, which is outside its folder"))),
    };
    names.into_iter().map(place).collect()
}

/// The files of a saved dataset, in its order.
pub(super) fn files(folder: &Location) -> Result<Option<Vec<PathBuf>>> {
    let Some(state) = index::<State>(&folder.join(STATE), || folder.join(INFO).exists())? else { return Ok(None) };
    if state.indices.is_some_and(|indices| !indices.is_empty()) {
        let reason = "this Hugging Face dataset keeps a selection of its rows in another file; load it with \
                      datasets.load_from_disk and save it again";
        return Err(Error::format(folder, FormatKind::Unsupported.because(reason)));
    }
    places(folder, STATE, state.files.into_iter().map(|it| it.filename)).map(Some)
}

/// The folders of the splits of a saved `DatasetDict`.
fn splits(folder: &Location) -> Result<Option<Vec<PathBuf>>> {
    index::<Dict>(&folder.join(DICT), || true)?.map(|dict| places(folder, DICT, dict.splits)).transpose()
}

/// The folder of the one split of a saved `DatasetDict`. Several are an error.
pub(super) fn only_split(folder: &Location) -> Result<Option<Location>> {
    match splits(folder)?.as_deref() {
        None => Ok(None),
        Some([only]) => Ok(Some(folder.at(only))),
        Some(all) => {
            let (count, paths) = (all.len(), listing(all.iter().map(|split| format!("{split:?}"))));
            Err(Error::format(
                folder,
                format!("this Hugging Face dataset has {count} splits; open each apart: {paths}"),
            ))
        }
    }
}

/// Whether this is the result of a `map`, a `filter` or a `shuffle`, beside the dataset that it came from.
pub(super) fn is_cache(file: &Location) -> bool {
    let name = file.path().file_name().unwrap_or_default().as_encoded_bytes();
    let beside = |name| file.at(file.path().with_file_name(name)).exists();
    name.starts_with(b"cache-") && name.ends_with(b".arrow") && (beside(INFO) || beside(STATE))
}

/// Leaves out the matches of a glob that are beside a dataset's files, or its splits, but are not among them. A glob
/// that matches none of those is after something else, and gets it.
pub(super) fn drop_unlisted(store: &Location, paths: &mut Vec<PathBuf>) -> Result<()> {
    let mut folders = HashMap::<&Path, HashSet<&Path>>::new();
    for path in paths.iter() {
        watch::check()?;
        // A file's folder may be a dataset, and the folder above that may list its splits.
        for (entry, folder) in path.ancestors().zip(folders_above(path)).take(2) {
            folders.entry(folder).or_default().insert(entry);
        }
    }
    rehearse(folders.keys().map(|folder| store.at(folder)), |folder| files(folder).and_then(|_| splits(folder)));
    let mut unlisted = HashSet::new();
    for (folder, entries) in folders {
        watch::check()?;
        let folder = store.at(folder);
        let listed = match files(&folder)? {
            Some(files) => Some(files),
            None => splits(&folder)?,
        };
        let listed = listed.map(HashSet::<PathBuf>::from_iter);
        let counts =
            |entry: &&Path| listed.as_ref().map_or_else(|| !is_cache(&store.at(entry)), |it| it.contains(*entry));
        let (counted, others): (Vec<_>, Vec<_>) = entries.into_iter().partition(counts);
        if !counted.is_empty() {
            unlisted.extend(others.into_iter().map(Path::to_owned));
        }
    }
    paths.retain(|path| !path.ancestors().take(2).any(|entry| unlisted.contains(entry)));
    Ok(())
}
