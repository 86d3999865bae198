//! Metadata as Python writes it, and the faults in it.

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::error::{Error, FormatKind, Reason, Result};
use crate::format::foreign;
use crate::memory;
use crate::store::File;

const MAX_BYTES: u64 = 256 << 20;

pub(super) type Object = Map<String, Value>;

pub(super) fn read(file: &File) -> Result<Object> {
    let fault = |reason| Error::format(file.path(), reason);
    if file.len() > MAX_BYTES {
        let text = format!("it has {} bytes of metadata, past the limit of {MAX_BYTES}", file.len());
        return Err(fault(FormatKind::Limit.because(text)));
    }
    memory::require_for_header(file.len() as usize)?;
    let mut bytes = memory::filled(file.len() as usize, 0, "Zarr metadata")?;
    file.read_at(0, &mut bytes)?;
    let text = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes);
    serde_json::from_slice(&with_constants_quoted(text)).map_err(|error| {
        fault(match foreign::pointer(text).or_else(|| foreign::page(text)) {
            Some(what) => FormatKind::Unsupported.because(what),
            None if error.is_eof() => FormatKind::CutOff.because("the file is cut off; copy or download it again"),
            None => damaged(error),
        })
    })
}

/// Python writes `NaN` and `Infinity` bare, which JSON does not allow. They become the strings that Zarr has for them.
fn with_constants_quoted(mut rest: &[u8]) -> Vec<u8> {
    let (mut out, mut in_string) = (Vec::with_capacity(rest.len()), false);
    while let Some(&byte) = rest.first() {
        let constants = [&b"NaN"[..], b"Infinity", b"-Infinity"];
        if let Some(constant) = constants.into_iter().find(|it| !in_string && rest.starts_with(it)) {
            out.extend([b"\"", constant, b"\""].concat());
            rest = &rest[constant.len()..];
        } else {
            let (taken, after) = rest.split_at(if byte == b'\\' { rest.len().min(2) } else { 1 });
            out.extend(taken);
            (rest, in_string) = (after, in_string ^ (byte == b'"'));
        }
    }
    out
}

pub(super) fn typed<'a, T: Deserialize<'a>>(object: &'a Object) -> Result<T, Reason> {
    T::deserialize(object).map_err(damaged)
}

pub(super) fn damaged(what: impl ToString) -> Reason {
    // serde quotes some of its input as it is.
    let what = String::from_iter(what.to_string().chars().filter(|it| !it.is_control()).take(300));
    FormatKind::Damaged.because(format!("its Zarr metadata is not valid: {what}"))
}

/// `what` is sound, and zarr-python or the tool that wrote it can read it.
pub(super) fn unread(what: impl std::fmt::Display, remedy: &str) -> Reason {
    FormatKind::Unsupported.because(format!("{what}, which is not read; {remedy}, or open it with zarr and bl.lazy"))
}

/// A data type, a codec or another part that format 3 leaves open.
#[derive(Deserialize)]
#[serde(from = "Spelling")]
pub(super) struct Named {
    pub name: String,
    pub configuration: Object,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a name, or an object with a name and a configuration")]
enum Spelling {
    Short(String),
    Long { name: String, configuration: Option<Object> },
}

impl From<Spelling> for Named {
    fn from(spelling: Spelling) -> Self {
        match spelling {
            Spelling::Short(name) => Self { name, configuration: Object::new() },
            Spelling::Long { name, configuration } => Self { name, configuration: configuration.unwrap_or_default() },
        }
    }
}
