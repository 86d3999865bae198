//! Checks a safetensors header against its file.

use std::collections::HashSet;
use std::fmt;

use serde::de::{self, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::burnpack::Shape;
use crate::format::members::{MAX_MEMBERS, Members};
use crate::format::{Array, OpenOptions, Opened, array_bytes, header, require_length};
use crate::memory;
use crate::store::Location;

const PREFIX_BYTES: usize = 8;
/// As in the format's own library.
const MAX_HEADER_BYTES: u64 = 100_000_000;
/// About what a parsed descriptor takes.
const TENSOR_BYTES: usize = 224;

#[derive(Deserialize)]
struct Descriptor {
    dtype: String,
    shape: Shape,
    data_offsets: (u64, u64),
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let file = &location.open()?;
    let fault = |reason: Reason| Error::format(file.path(), reason);
    let header_bytes = u64::from_le_bytes(header(file, PREFIX_BYTES)?.as_chunks().0[0]);
    if header_bytes > MAX_HEADER_BYTES {
        return Err(fault(
            FormatKind::Limit.because(format!("its header claims {header_bytes} bytes, past the limit of 100 MB")),
        ));
    }
    let data_start = PREFIX_BYTES + header_bytes as usize;
    let text = &header(file, data_start)?[PREFIX_BYTES..];
    // The parser keeps the names and a descriptor for each tensor, and skips the rest.
    let most = text.iter().filter(|&&byte| byte == b'{').take(MAX_MEMBERS).count();
    memory::require(text.len() + most * TENSOR_BYTES, "a file's header")?;
    let Tensors(mut tensors) = serde_json::from_slice(text).map_err(|error| {
        // The message can quote the file.
        let message: String = error.to_string().chars().filter(|c| !c.is_control()).take(300).collect();
        // The parser does not tell our own limits from values of the wrong type.
        let kind = if error.is_data() { FormatKind::Other } else { FormatKind::Damaged };
        fault(kind.because(format!("its safetensors header cannot be read: {message}")))
    })?;
    memory::require(text.len() + 2 * tensors.len() * TENSOR_BYTES, "the list of a file's tensors")?;
    tensors.sort_by_key(|(_, tensor)| tensor.data_offsets);

    let (mut names, mut data_bytes) = (HashSet::new(), 0);
    for (name, tensor) in &tensors {
        let checked = if names.insert(name) {
            validate(tensor, data_bytes)
        } else {
            Err(FormatKind::Damaged.because("it is listed twice"))
        };
        data_bytes = checked.map_err(|reason| fault(reason.within(format!("tensor {}", quoted(name)))))?;
    }
    require_length(file, "its data", data_bytes.saturating_add(data_start as u64))?;

    let mut members = Members::new(file.path(), options, tensors.iter().map(|(name, _)| name.as_str()));
    for (name, Descriptor { dtype, shape: Shape(shape), data_offsets: (start, _) }) in tensors {
        match known(&dtype) {
            _ if !members.wants(&name) => {}
            Some(dtype) => members.push(Array::in_file(file, data_start as u64 + start, dtype, shape)?.named(name)),
            None => members.leave_out(&name, &format!("it has dtype {}; save it as bfloat16", quoted(&dtype))),
        }
    }
    members.finish().map(Opened::Arrays)
}

fn known(dtype: &str) -> Option<DType> {
    DType::ALL.iter().copied().find(|known| known.name().eq_ignore_ascii_case(dtype))
}

/// The end of a tensor that should start at `next`, since the format allows neither gaps nor overlaps.
fn validate(tensor: &Descriptor, next: u64) -> Result<u64, Reason> {
    let (shape, (start, end)) = (&tensor.shape.0, tensor.data_offsets);
    if start != next || end < start {
        return Err(FormatKind::Damaged
            .because(format!("it spans offsets {start} to {end}, but the data before it ends at {next}")));
    }
    if let Some(dtype) = known(&tensor.dtype) {
        let needed = array_bytes(dtype, shape)?;
        if needed != end - start {
            return Err(FormatKind::Damaged
                .because(format!("its offsets span {} bytes, but {dtype} {shape:?} takes {needed}", end - start)));
        }
    }
    Ok(end)
}

struct Tensors(Vec<(String, Descriptor)>);

impl<'de> Deserialize<'de> for Tensors {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Tensors {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map of tensors")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(name) = map.next_key::<String>()? {
            if name == "__metadata__" {
                // Skipped without recursion, however deep it nests.
                map.next_value::<IgnoredAny>()?;
            } else if self.0.len() == MAX_MEMBERS {
                return Err(de::Error::custom(format!("it is past the limit of {MAX_MEMBERS} tensors")));
            } else {
                self.0.push((name, map.next_value()?));
            }
        }
        Ok(self)
    }
}
