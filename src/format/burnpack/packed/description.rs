//! What a packed file says of itself, and the seal over its header. `docs/packed.md` specifies both.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::dtype::{DType, Field};
use crate::error::{FormatKind, Reason, quoted};
use crate::view::{Recipe, TimeUnit};

/// The metadata key.
pub(super) const KEY: &str = "bunchline.packed";
pub(super) const VERSION: u64 = 1;
pub(super) const DENSE: &str = "dense";
pub(super) const SPARSE: &str = "sparse";
pub(super) const RAGGED: &str = "ragged";
/// Starts the names of the tensors that are no columns.
pub(super) const RESERVED: &str = "bunchline/";
pub(super) const MAX_SHARDS: u64 = 10_000;

const SEAL_MAGIC: &[u8; 8] = b"bunchsum";
pub(super) const SEAL_BYTES: usize = SEAL_MAGIC.len() + 4;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub(super) struct Description {
    pub version: u64,
    pub rows: u64,
    pub tile_rows: u64,
    pub columns: Vec<ColumnEntry>,
    /// In the head of a set, which holds no rows itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shards: Vec<ShardEntry>,
    /// In a shard: the word in the names of all its set's shards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set: Option<String>,
    /// In a shard: how many rows of the set come before its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first_row: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(super) struct ColumnEntry {
    pub name: String,
    pub kind: String,
    pub dtype: String,
    /// Of an entry, if it is ragged.
    pub row_shape: Vec<usize>,
    pub filters: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    #[serde(default, skip_serializing_if = "Recipe::is_empty")]
    pub recipe: Arc<Recipe>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) struct ShardEntry {
    pub file: String,
    /// The checksum in the shard's seal.
    pub checksum: u32,
    /// With these, the set opens by its head alone. Release 1 wrote none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
}

impl Description {
    pub fn parse(text: &str) -> Result<Self, Reason> {
        // Other versions and kinds may have other keys, so these are read first.
        #[derive(Deserialize)]
        struct Version {
            version: u64,
        }
        #[derive(Deserialize)]
        struct Kinds {
            columns: Vec<Kind>,
        }
        #[derive(Deserialize)]
        struct Kind {
            name: String,
            kind: String,
        }

        let Version { version } = from_json(text)?;
        if version != VERSION {
            return Err(FormatKind::Unsupported.because(format!(
                "it is packed in version {version}, and only version {VERSION} can be read; upgrade bunchline"
            )));
        }
        if let Some(Kind { name, kind }) =
            from_json::<Kinds>(text)?.columns.iter().find(|it| ![DENSE, SPARSE, RAGGED].contains(&&*it.kind))
        {
            let (name, kind) = (quoted(name), quoted(kind));
            return Err(FormatKind::Unsupported
                .because(format!("column {name} is of the unknown kind {kind}; upgrade bunchline")));
        }
        let description: Self = from_json(text)?;
        if description.tile_rows == 0 {
            return Err(FormatKind::Damaged.because("its tiles have no rows"));
        }
        if description.shards.len() as u64 > MAX_SHARDS {
            return Err(FormatKind::Limit
                .because(format!("it lists {} shards, past the limit of {MAX_SHARDS}", description.shards.len())));
        }
        Ok(description)
    }

    pub fn encode(&self) -> String {
        serde_json::to_string(self).expect("the description is plain data")
    }
}

fn from_json<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, Reason> {
    serde_json::from_str(text).map_err(|error| {
        FormatKind::Damaged.because(format!("its {KEY} metadata cannot be read: {}", quoted(&error.to_string())))
    })
}

impl ColumnEntry {
    pub fn field(&self) -> Result<Field, Reason> {
        let dtype = DType::ALL.iter().find(|dtype| dtype.name() == self.dtype);
        let dtype = dtype.ok_or_else(|| {
            FormatKind::Unsupported.because(format!("it has the unknown dtype {}", quoted(&self.dtype)))
        })?;
        Field::new(&self.name, *dtype, &self.row_shape)
            .map_err(|_| FormatKind::Limit.because("its rows are past the limit of 1 GiB"))
    }

    /// The names of the tensors that hold a stream's bytes and its index.
    pub fn tensor_names(&self, part: Part) -> [String; 2] {
        let folders = match part {
            Part::Rows if self.filters.is_empty() => {
                return [self.name.clone(), format!("{RESERVED}index/{}", self.name)];
            }
            Part::Rows => ["chunks", "index"],
            Part::Lengths => ["lengths", "lengths.index"],
            Part::Indices => ["indices", "indices.index"],
            Part::Values => ["values", "values.index"],
        };
        folders.map(|folder| format!("{RESERVED}{folder}/{}", self.name))
    }
}

/// The streams of bytes that columns are stored in: the first for a dense column, and the others for a sparse one. A
/// ragged one has lengths and values.
#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Rows,
    Lengths,
    Indices,
    Values,
}

/// Overwrites the last bytes of `head`, a file's prefix and metadata region, with the seal. Returns its checksum.
pub(super) fn seal(head: &mut [u8]) -> u32 {
    let (covered, stored) = head.split_last_chunk_mut::<4>().expect("there is room for the seal");
    *covered.last_chunk_mut().expect("there is room for the seal") = *SEAL_MAGIC;
    let checksum = crc32fast::hash(covered);
    *stored = checksum.to_le_bytes();
    checksum
}

/// The checksum of a sealed `head`, or none if it has no seal.
pub(in crate::format::burnpack) fn check_seal(head: &[u8]) -> Result<Option<u32>, Reason> {
    match head.split_last_chunk::<4>().filter(|(covered, _)| covered.ends_with(SEAL_MAGIC)) {
        Some((covered, stored)) if crc32fast::hash(covered).to_le_bytes() != *stored => {
            Err(FormatKind::Damaged.because("its header is damaged and fails its checksum; copy or pack it again"))
        }
        sealed => Ok(sealed.map(|(_, stored)| u32::from_le_bytes(*stored))),
    }
}
