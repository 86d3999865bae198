//! The files that describe a group or an array, and those of its members that they include.

use std::io::ErrorKind;
use std::sync::Arc;

use serde_json::Value;

use super::json::{self, Object, damaged, unread};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::store::{File, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Version {
    Two,
    Three,
}

/// A file of metadata, and where it was found.
#[derive(Clone, Debug)]
pub(super) struct Head {
    pub file: Arc<File>,
    pub location: Location,
}

pub(super) enum Entry {
    /// A consolidated group has no members but those that came with it.
    Group {
        attributes: Object,
        is_consolidated: bool,
    },
    Array {
        attributes: Object,
        document: Object,
        head: Head,
    },
    Other(Reason),
}

/// Entries by their paths below a folder. The folder's own comes first, with an empty path.
pub(super) type Entries = Vec<(String, Entry)>;

/// Empty if the folder has no metadata of this version. As in zarr-python, `.zmetadata` counts only at the root.
pub(super) fn read(folder: &Location, version: Version, is_root: bool) -> Result<Entries> {
    let mut entries = Entries::new();
    if version == Version::Three {
        if let Some((head, document)) = document(folder, "zarr.json")? {
            third(String::new(), document, &head, &mut entries).map_err(|it| Error::format(&head.location, it))?;
        }
        return Ok(entries);
    }
    let attributes = || Ok::<_, Error>(document(folder, ".zattrs")?.map(|(_, it)| it).unwrap_or_default());
    if let Some((head, document)) = document(folder, ".zarray")? {
        entries.push((String::new(), Entry::Array { attributes: attributes()?, document, head }));
    } else if document(folder, ".zgroup")?.is_some() {
        let consolidated = if is_root { document(folder, ".zmetadata")? } else { None };
        entries
            .push((String::new(), Entry::Group { attributes: attributes()?, is_consolidated: consolidated.is_some() }));
        if let Some((head, document)) = consolidated {
            second(document, &head, &mut entries).map_err(|reason| Error::format(&head.location, reason))?;
        }
    }
    Ok(entries)
}

fn document(folder: &Location, name: &str) -> Result<Option<(Head, Object)>> {
    let location = folder.join(name);
    match location.open() {
        Ok(file) => json::read(&file).map(|document| Some((Head { file, location }, document))),
        Err(Error::Io { cause, .. }) if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// Adds the members in a `.zmetadata`.
fn second(mut consolidated: Object, head: &Head, entries: &mut Entries) -> Result<(), Reason> {
    let mut files = object(consolidated.remove("metadata"))?.ok_or_else(|| damaged("it has no \"metadata\""))?;
    for key in Vec::from_iter(files.keys().cloned()) {
        let Some((path, name @ (".zarray" | ".zgroup"))) = key.rsplit_once('/') else { continue };
        let attributes = object(files.remove(&format!("{path}/.zattrs")))?.unwrap_or_default();
        let document = object(files.remove(&key))?.unwrap_or_default();
        let entry = match name {
            ".zarray" => Entry::Array { attributes, document, head: head.clone() },
            _ => Entry::Group { attributes, is_consolidated: true },
        };
        entries.push((member("", path)?, entry));
    }
    Ok(())
}

/// Adds what a `zarr.json` describes. Those within another come with a path.
fn third(path: String, mut document: Object, head: &Head, entries: &mut Entries) -> Result<(), Reason> {
    const ARRAY_KEYS: [&str; 8] = [
        "shape",
        "data_type",
        "chunk_grid",
        "chunk_key_encoding",
        "fill_value",
        "codecs",
        "storage_transformers",
        "dimension_names",
    ];

    match document.remove("zarr_format").and_then(|it| it.as_u64()) {
        Some(3) => {}
        Some(other) => {
            return Err(FormatKind::Unsupported.because(format!("Zarr format {other} is not read in a zarr.json")));
        }
        None => return Err(damaged("it has no number for \"zarr_format\"")),
    }
    let is_array = match document.remove("node_type") {
        Some(kind) if kind == "array" || kind == "group" => kind == "array",
        _ => return Err(damaged("its \"node_type\" is neither \"array\" nor \"group\"")),
    };
    let attributes = object(document.remove("attributes"))?.unwrap_or_default();
    let consolidated = object(document.remove("consolidated_metadata"))?.filter(|_| !is_array);
    let is_known = |key: &str| is_array && ARRAY_KEYS.contains(&key);
    if let Some((key, _)) = document.iter().find(|(key, it)| !is_known(key) && it["must_understand"] != false) {
        let reason = unread(format_args!("it needs the extension {}", quoted(key)), "save it without that");
        entries.push((path, Entry::Other(reason)));
    } else if is_array {
        entries.push((path, Entry::Array { attributes, document, head: head.clone() }));
    } else {
        // Metadata that is consolidated in another way may be ignored.
        let inline = consolidated.filter(|it| it.get("kind").is_some_and(|kind| kind == "inline"));
        let members = object(inline.and_then(|mut it| it.remove("metadata")))?;
        entries
            .push((path.clone(), Entry::Group { attributes, is_consolidated: members.is_some() || !path.is_empty() }));
        for (key, document) in members.into_iter().flatten() {
            let document = object(Some(document))?.unwrap_or_default();
            third(member(&path, &key)?, document, head, entries).map_err(|reason| reason.within(quoted(&key)))?;
        }
    }
    Ok(())
}

fn object(value: Option<Value>) -> Result<Option<Object>, Reason> {
    serde_json::from_value(value.unwrap_or_default()).map_err(damaged)
}

fn member(group: &str, key: &str) -> Result<String, Reason> {
    let path = join(group, key);
    if is_member(key) && is_member(&path) {
        Ok(path)
    } else {
        Err(damaged(format!("{} is no path in a store", quoted(key))))
    }
}

pub(super) fn join(group: &str, name: &str) -> String {
    if group.is_empty() || name.is_empty() { [group, name].concat() } else { format!("{group}/{name}") }
}

/// Whether a path leads down from a group, and so stays in the store.
pub(super) fn is_member(path: &str) -> bool {
    path.len() <= 1024 && !path.contains('\0') && path.split('/').all(|name| !matches!(name, "" | "." | ".."))
}
