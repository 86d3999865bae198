//! Delta, Iceberg and Hudi tables, whose folders keep the Parquet files of earlier versions.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::delta;
use super::file::{DataFile, Key, folders_above};
use super::natural::sort_naturally;
use crate::error::{Error, Failure, FormatKind, Reason, Result};
use crate::format::rehearsal::rehearse;
use crate::format::{notes, parquet, tell};
use crate::store::Location;
use crate::watch;

const READ_DELTA: &str =
    "load it with deltalake.DeltaTable(path).scan(), and pass that to bl.table or save it as Parquet";
const READ_ICEBERG: &str =
    "load it with pyiceberg's table.scan().to_arrow(), and pass that to bl.table or save it as Parquet";
const READ_HUDI: &str = "load its snapshot with Hudi or Spark, and pass that to bl.table or save it as Parquet";

struct Lake {
    folder: PathBuf,
    /// Its live files by their paths within it, or else why they cannot be told.
    live: Result<HashMap<PathBuf, Vec<Key>>, Reason>,
}

impl Lake {
    /// The table whose own folder this is.
    fn at(folder: &Location) -> Result<Option<Self>> {
        let unread = |what: &str, remedy: &str| {
            let reason = format!("this is {what} table, and not all the rows in its Parquet files are live; {remedy}");
            Err(FormatKind::Unsupported.because(reason))
        };
        let live = if folder.join(delta::LOG).is_folder() {
            match delta::live_files(folder) {
                Ok(live) => Ok(live),
                Err(Failure::Other(error)) => return Err(error),
                Err(Failure::Reason(Reason { kind, text })) => {
                    Err(kind.because(format!("this is a Delta table {text}; {READ_DELTA}")))
                }
            }
        } else if folder.join(".hoodie/hoodie.properties").exists() {
            unread("a Hudi", READ_HUDI)
        } else if is_iceberg(&folder.join("metadata")) {
            unread("an Iceberg", READ_ICEBERG)
        } else {
            return Ok(None);
        };
        Ok(Some(Self { folder: folder.path().into(), live }))
    }

    fn live(&self) -> Result<&HashMap<PathBuf, Vec<Key>>> {
        self.live.as_ref().map_err(|reason| Error::format(&self.folder, reason.clone()))
    }
}

/// Its versions are `v3.metadata.json` or `00003-UUID.metadata.json`, with `.gz` before or after that if compressed.
fn is_iceberg(metadata: &Location) -> bool {
    let is_number = |text: &str| text.parse::<u64>().is_ok();
    let is_version = |name: &str| {
        let version = name.trim_end_matches(".gz").strip_suffix(".metadata.json")?.trim_end_matches(".gz");
        Some(match version.split_once('-') {
            Some((number, uuid)) => is_number(number) && uuid.split('-').count() == 5,
            None => is_number(version.strip_prefix('v')?),
        })
    };
    metadata.names().is_ok_and(|names| names.iter().any(|name| name.to_str().and_then(is_version) == Some(true)))
}

fn is_parquet(file: &Location) -> bool {
    tell::named(file.path()).is_some_and(|format| format.name == parquet::FORMAT.name)
}

/// The live files, if this is a table's own folder.
pub(super) fn files(folder: &Location) -> Result<Option<Vec<DataFile>>> {
    let Some(lake) = Lake::at(folder)? else { return Ok(None) };
    let live = lake.live()?;
    let mut paths = Vec::from_iter(live.keys().cloned());
    sort_naturally(&mut paths)?;
    let file = |path: PathBuf| DataFile { keys: live[&path].clone(), ..DataFile::new(folder.join(path)) };
    Ok(Some(paths.into_iter().map(file).collect()))
}

/// The tables that one call has met. Each folder is looked at once.
#[derive(Default)]
pub(super) struct Lakes {
    /// For a folder with its links followed, the table that it is or lies in.
    around: HashMap<PathBuf, Option<Rc<Lake>>>,
    resolved: HashMap<PathBuf, PathBuf>,
}

impl Lakes {
    /// Leaves out the files that their table no longer has. If that is all of them, it is a fault of `source`.
    pub fn keep_live(&mut self, source: &Location, files: Vec<DataFile>) -> Result<Vec<DataFile>> {
        let (count, mut kept) = (files.len(), Vec::new());
        let tables = files.iter().map(|file| &file.location).filter(|it| it.is_far() && is_parquet(it));
        // Those above the source are few, and may be no folders at all.
        let depth =
            source.path().components().take_while(|it| !it.as_os_str().as_encoded_bytes().contains(&b'*')).count();
        let folders = tables.flat_map(|it| folders_above(it.path())).filter(|it| it.components().count() > depth);
        let folders = BTreeSet::from_iter(folders);
        rehearse(folders.into_iter().map(|folder| source.at(folder)), |folder| Lake::at(folder).map(drop));
        for file in files {
            match self.holder(&file.location)? {
                Some((lake, path)) if !lake.live()?.contains_key(&path) => {}
                _ => kept.push(file),
            }
        }
        if kept.is_empty() && count > 0 {
            let reason = "its files lie in a Delta table, and none of them is live; open the table's folder";
            return Err(Error::format(source, FormatKind::Missing.because(reason)));
        }
        Ok(kept)
    }

    /// Warns of the first of `files` that may not be live.
    pub fn question(&mut self, files: impl Iterator<Item = Location>) -> Result<()> {
        for file in files {
            let Some((lake, path)) = self.holder(&file)? else { continue };
            match &lake.live {
                Ok(live) if live.contains_key(&path) => continue,
                Ok(_) => {
                    let text =
                        format!("it is no live file of the Delta table {:?}; for its rows, open that", lake.folder);
                    notes::warn(file.path(), text);
                }
                Err(reason) => notes::warn(&lake.folder, &reason.text),
            }
            break;
        }
        Ok(())
    }

    /// The table that a Parquet file lies in, and its path within that.
    fn holder(&mut self, file: &Location) -> Result<Option<(Rc<Lake>, PathBuf)>> {
        watch::check()?;
        let (Some(folder), Some(name), true) = (file.path().parent(), file.path().file_name(), is_parquet(file)) else {
            return Ok(None);
        };
        let resolve = || {
            let folder = file.at(if folder == Path::new("") { Path::new(".") } else { folder });
            folder.resolved().unwrap_or(folder).path().to_owned()
        };
        let folder = file.at(&*self.resolved.entry(folder.to_owned()).or_insert_with(resolve));
        let within = |lake: Rc<Lake>| Some((lake.clone(), folder.path().strip_prefix(&lake.folder).ok()?.join(name)));
        Ok(self.around(&folder)?.and_then(within))
    }

    fn around(&mut self, folder: &Location) -> Result<Option<Rc<Lake>>> {
        if let Some(known) = self.around.get(folder.path()) {
            return Ok(known.clone());
        }
        let lake = match (Lake::at(folder)?, folders_above(folder.path()).next()) {
            (None, Some(parent)) => self.around(&folder.at(parent))?,
            (lake, _) => lake.map(Rc::new),
        };
        self.around.insert(folder.path().into(), lake.clone());
        Ok(lake)
    }
}
