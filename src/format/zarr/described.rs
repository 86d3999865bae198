//! What an array's metadata says, in one form for both formats.

use serde::Deserialize;
use serde_json::Value;

use super::codecs::Codecs;
use super::documents::Version;
use super::element::Element;
use super::json::{Named, Object, damaged, typed, unread};
use crate::error::{FormatKind, Reason, quoted};
use crate::format::MAX_AXES;

pub(super) struct Described {
    pub element: Element,
    /// As [`Element::fill`] gives it.
    pub fill: Vec<u8>,
    pub shape: Vec<u64>,
    pub codecs: Codecs,
    pub keys: Keys,
}

/// How chunks' files are named.
#[derive(Clone, Copy, Debug)]
pub(super) struct Keys {
    has_prefix: bool,
    /// None where format 2 does not say. That means a dot, but nested stores were long written without saying.
    separator: Option<Separator>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
enum Separator {
    #[serde(rename = ".")]
    Dot,
    #[serde(rename = "/")]
    Slash,
}

impl Keys {
    /// The names that the file at this position may have, the likeliest first.
    pub fn of(self, position: &[u64]) -> impl Iterator<Item = String> {
        let separators: &[&str] = match self.separator {
            None if position.len() > 1 => &[".", "/"],
            Some(Separator::Slash) => &["/"],
            _ => &["."],
        };
        let first = if self.has_prefix { Some("c") } else { position.is_empty().then_some("0") };
        let parts = Vec::from_iter(first.map(String::from).into_iter().chain(position.iter().map(u64::to_string)));
        separators.iter().map(move |separator| parts.join(separator))
    }
}

#[derive(Deserialize)]
struct Second {
    zarr_format: u64,
    shape: Vec<u64>,
    chunks: Vec<u64>,
    dtype: Value,
    compressor: Option<Object>,
    filters: Option<Vec<Object>>,
    #[serde(default)]
    fill_value: Value,
    order: Order,
    dimension_separator: Option<Separator>,
}

#[derive(Deserialize, PartialEq)]
enum Order {
    C,
    F,
}

#[derive(Deserialize)]
struct Third {
    shape: Vec<u64>,
    data_type: Named,
    chunk_grid: Named,
    chunk_key_encoding: Named,
    fill_value: Value,
    codecs: Vec<Named>,
    storage_transformers: Option<Vec<Named>>,
}

impl Described {
    pub fn parse(document: &Object, version: Version) -> Result<Self, Reason> {
        match version {
            Version::Two => Self::second(typed(document)?),
            Version::Three => Self::third(typed(document)?),
        }
    }

    fn second(array: Second) -> Result<Self, Reason> {
        if array.zarr_format != 2 {
            return Err(damaged(format!("a .zarray has \"zarr_format\" 2, not {}", array.zarr_format)));
        }
        let (element, mut codecs) = (Element::second(&array.dtype)?, chunked(&array.shape, array.chunks)?);
        codecs.second(&Vec::from_iter(array.filters.into_iter().flatten().chain(array.compressor)), element)?;
        codecs.big_endian = array.dtype.as_str().is_some_and(|name| name.starts_with('>'));
        if array.order == Order::F {
            codecs.axes.reverse();
        }
        let keys = Keys { has_prefix: false, separator: array.dimension_separator };
        Ok(Self { element, fill: element.fill(&array.fill_value)?, shape: array.shape, codecs, keys })
    }

    fn third(array: Third) -> Result<Self, Reason> {
        #[derive(Deserialize)]
        struct Regular {
            chunk_shape: Vec<u64>,
        }

        #[derive(Deserialize)]
        struct Encoding {
            separator: Option<Separator>,
        }

        let refuse =
            |what: &str, it: &Named, remedy| Err(unread(format_args!("it has {what} {}", quoted(&it.name)), remedy));
        if let Some(transformer) = array.storage_transformers.iter().flatten().next() {
            return refuse("the storage transformer", transformer, "save it without that");
        }
        if array.chunk_grid.name != "regular" {
            return refuse("the chunk grid", &array.chunk_grid, "save it in chunks of one shape");
        }
        let (has_prefix, usual) = match &*array.chunk_key_encoding.name {
            "default" => (true, Separator::Slash),
            "v2" => (false, Separator::Dot),
            _ => return refuse("the chunk key encoding", &array.chunk_key_encoding, "save it with the default one"),
        };
        let Encoding { separator } = typed(&array.chunk_key_encoding.configuration)?;
        let Regular { chunk_shape } = typed(&array.chunk_grid.configuration)?;
        let (element, mut codecs) = (Element::third(&array.data_type)?, chunked(&array.shape, chunk_shape)?);
        codecs.third(&array.codecs, element)?;
        let keys = Keys { has_prefix, separator: separator.or(Some(usual)) };
        Ok(Self { element, fill: element.fill(&array.fill_value)?, shape: array.shape, codecs, keys })
    }
}

fn chunked(shape: &[u64], chunk_shape: Vec<u64>) -> Result<Codecs, Reason> {
    if shape.len() > MAX_AXES {
        return Err(FormatKind::Limit.because(format!("it has {} axes, past the limit of {MAX_AXES}", shape.len())));
    }
    // An empty array may have empty chunks.
    if chunk_shape.len() != shape.len() || (chunk_shape.contains(&0) && !shape.contains(&0)) {
        return Err(damaged(format!("chunks of {chunk_shape:?} cannot cover the shape {shape:?}")));
    }
    Ok(Codecs::plain(chunk_shape.into_iter().map(|length| length.max(1)).collect()))
}
