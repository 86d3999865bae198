//! The live files of a Delta table, from the commits in its log. See PROTOCOL.md in delta-io/delta.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::file::{Key, stays_inside};
use super::folder::TASK;
use crate::error::{Failure, FormatKind, quoted};
use crate::format::rehearsal::rehearse;
use crate::store::Location;
use crate::{memory, watch};

pub(super) const LOG: &str = "_delta_log";
/// Fetched together from a far store.
const STEP_COMMITS: usize = 256;
/// The features for readers that change nothing here, or whose use shows in the commits.
const HARMLESS: [&str; 7] = [
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
];

/// One line of a commit.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Action {
    add: Option<FileAction>,
    remove: Option<FileAction>,
    meta_data: Option<Metadata>,
    protocol: Option<Protocol>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileAction {
    path: String,
    partition_values: Option<HashMap<String, Option<String>>>,
    deletion_vector: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    schema_string: String,
    partition_columns: Vec<String>,
    #[serde(default)]
    configuration: HashMap<String, Option<String>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Protocol {
    min_reader_version: u32,
    reader_features: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Schema {
    fields: Vec<Field>,
}

#[derive(Deserialize)]
struct Field {
    name: String,
    r#type: serde_json::Value,
}

/// Each file of the newest version, by its path within the table, with its partition. A reason goes on from "this is a
/// Delta table".
pub(super) fn live_files(table: &Location) -> Result<HashMap<PathBuf, Vec<Key>>, Failure> {
    let unsupported = |text: &str| Failure::from(FormatKind::Unsupported.because(text));
    let (mut live, mut metadata, mut protocol) = (HashMap::new(), Metadata::default(), Protocol::default());
    let decoded = |file: &FileAction| percent_decode_str(&file.path).decode_utf8_lossy().into_owned();
    let commits = commits(&table.join(LOG))?;
    for (nth, commit) in commits.iter().enumerate() {
        if nth.is_multiple_of(STEP_COMMITS) {
            rehearse(commits[nth..].iter().take(STEP_COMMITS).cloned(), |it| Ok(it.open()?.bytes(0..1 << 20)?.len()));
        }
        let (file, mut added) = (commit.open()?, Vec::new());
        memory::require_for_header(file.len() as usize)?;
        for action in serde_json::Deserializer::from_slice(&file.bytes(0..file.len())?).into_iter::<Action>() {
            watch::tick(TASK, 0, 1)?;
            let action = action.map_err(|cause| damaged(&format!("commit {:?}", commit.path()), &cause))?;
            if let Some(file) = action.remove {
                live.remove(&decoded(&file));
            }
            added.extend(action.add);
            (metadata, protocol) = (action.meta_data.unwrap_or(metadata), action.protocol.unwrap_or(protocol));
        }
        // A commit may remove a file and add it again, in either order.
        live.extend(added.into_iter().map(|file| (decoded(&file), file)));
    }

    if protocol.min_reader_version > 3 {
        return Err(unsupported("of a later version than is read here"));
    }
    if let Some(feature) = protocol.reader_features.iter().flatten().find(|it| !HARMLESS.contains(&it.as_str())) {
        return Err(unsupported(&format!("with the feature {}, which is not read here", quoted(feature))));
    }
    if matches!(metadata.configuration.get("delta.columnMapping.mode"), Some(Some(mode)) if mode != "none") {
        return Err(unsupported("with column mapping, so its files have other columns than it has"));
    }
    let schema: Schema = serde_json::from_str(&metadata.schema_string).map_err(|cause| damaged("schema", &cause))?;
    let is_text = |name: &String| schema.fields.iter().any(|field| field.name == *name && field.r#type == "string");
    let columns = Vec::from_iter(metadata.partition_columns.iter().map(|name| (name, is_text(name))));
    let place = |(path, file): (String, FileAction)| {
        if file.deletion_vector.is_some() {
            return Err(unsupported("with deletion vectors, so its files hold rows that were deleted"));
        }
        if file.path.contains(":/") || !stays_inside(path.as_ref()) {
            return Err(unsupported(&format!("with a file outside its folder, {}", quoted(&path))));
        }
        let mut values = file.partition_values.unwrap_or_default();
        let key = |&(name, is_text): &(&String, bool)| {
            let value = values.remove(name).flatten().filter(|value| !value.is_empty());
            Key { name: name.clone(), value, is_text }
        };
        Ok((path.into(), columns.iter().map(key).collect()))
    };
    live.into_iter().map(place).collect()
}

/// All the commits, from the first on.
fn commits(log: &Location) -> Result<Vec<Location>, Failure> {
    let (mut commits, mut newest) = (BTreeMap::new(), 0);
    for name in log.names()? {
        let Some((digits, ending)) = name.to_str().and_then(|name| name.split_once('.')) else { continue };
        let Some(version) = digits.parse::<u64>().ok().filter(|_| digits.len() == 20) else { continue };
        newest = newest.max(version);
        commits.extend((ending == "json").then(|| (version, log.join(&name))));
    }
    match (0..=newest).find(|version| !commits.contains_key(version)) {
        Some(version) => {
            let reason = format!("whose log lacks commit {version}, and its checkpoints are not read here");
            Err(FormatKind::Unsupported.because(reason).into())
        }
        None => Ok(commits.into_values().collect()),
    }
}

fn damaged(part: &str, cause: &serde_json::Error) -> Failure {
    FormatKind::Damaged.because(format!("whose {part} is damaged: {}", quoted(&cause.to_string()))).into()
}
