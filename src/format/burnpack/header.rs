//! The CBOR map at the head of a burnpack file. Lists are capped as they are read, whatever length they claim.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{self, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::limits::{MAX_TENSORS, PREFIX_BYTES};
use crate::dtype::DType;
use crate::error::{FormatKind, Reason, quoted};
use crate::format::MAX_AXES;

const MAX_NESTING: usize = 128;

#[derive(Debug, Default, Deserialize, Serialize)]
pub(super) struct Header {
    pub(super) tensors: Entries<Descriptor>,
    #[serde(default, skip_serializing_if = "Entries::is_empty")]
    pub(super) metadata: Entries<String>,
}

#[derive(Debug, Deserialize, Serialize)]
pub(super) struct Descriptor {
    pub(super) dtype: StoredType,
    pub(super) shape: Shape,
    pub(super) data_offsets: (u64, u64),
}

impl Header {
    /// Parses the map and ignores any filler after it.
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Reason> {
        use ciborium::de::Error;
        ciborium::de::from_reader_with_recursion_limit(bytes, MAX_NESTING).map_err(|error| {
            let fault = match error {
                Error::Io(_) => {
                    FormatKind::Damaged.because(format!("the map does not end within its {} bytes", bytes.len()))
                }
                Error::Syntax(at) => {
                    FormatKind::Damaged.because(format!("byte {} is not valid CBOR", PREFIX_BYTES + at))
                }
                Error::RecursionLimitExceeded => {
                    FormatKind::Limit.because(format!("it nests past the limit of {MAX_NESTING} levels"))
                }
                // These messages can quote the file.
                Error::Semantic(_, message) => {
                    String::from_iter(message.chars().filter(|c| !c.is_control()).take(300)).into()
                }
            };
            fault.within("its burnpack header cannot be read")
        })
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        ciborium::into_writer(self, &mut bytes).expect("writing to memory cannot fail");
        bytes
    }
}

/// A map with text keys, in order and with any repeats.
#[derive(Debug)]
pub(super) struct Entries<V>(pub(super) Vec<(String, V)>);

impl<V> Entries<V> {
    fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<V> Default for Entries<V> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<V: Serialize> Serialize for Entries<V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Entries<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}

struct EntriesVisitor<V>(PhantomData<V>);

impl<'de, V: Deserialize<'de>> Visitor<'de> for EntriesVisitor<V> {
    type Value = Entries<V>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a map with text keys")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Entries<V>, A::Error> {
        let mut entries = Vec::new();
        while let Some(entry) = map.next_entry()? {
            if entries.len() == MAX_TENSORS {
                return Err(de::Error::custom(format!("a map is past the limit of {MAX_TENSORS} entries")));
            }
            entries.push(entry);
        }
        Ok(Entries(entries))
    }
}

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub(in crate::format) struct Shape(pub(in crate::format) Vec<u64>);

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a shape")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Shape, A::Error> {
        let mut axes = Vec::new();
        while let Some(axis) = sequence.next_element()? {
            if axes.len() == MAX_AXES {
                return Err(de::Error::custom(format!("a shape is past the limit of {MAX_AXES} axes")));
            }
            axes.push(axis);
        }
        Ok(Shape(axes))
    }
}

/// A dtype. It is read in the spelling of any release of Burn, and written in that of 0.21 and later.
#[derive(Debug)]
pub(super) struct StoredType(pub(super) DType);

impl Serialize for StoredType {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            DType::Bool => serializer.collect_map([("Bool", "Native")]),
            dtype => serializer.serialize_str(&dtype.name().to_ascii_uppercase()),
        }
    }
}

impl<'de> Deserialize<'de> for StoredType {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TypeVisitor).map(Self)
    }
}

struct TypeVisitor;

impl<'de> Visitor<'de> for TypeVisitor {
    type Value = DType;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a dtype")
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<DType, E> {
        match name {
            "Bool" => Ok(DType::Bool),
            "Flex32" => Ok(DType::F32),
            _ => {
                let known = DType::ALL.iter().find(|dtype| dtype.name().to_ascii_uppercase() == name);
                known.copied().ok_or_else(|| unknown(name))
            }
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<DType, A::Error> {
        let dtype = match map.next_key::<String>()?.unwrap_or_default().as_str() {
            "Bool" => match map.next_value::<String>()?.as_str() {
                "Native" | "U8" => DType::Bool,
                "U32" => DType::U32,
                other => return Err(unknown(&format!("Bool({other})"))),
            },
            // The scheme differs between releases, and we never decode it.
            "QFloat" => map.next_value::<IgnoredAny>().map(|_| DType::QFloat)?,
            other => return Err(unknown(other)),
        };
        match map.next_key::<IgnoredAny>()? {
            None => Ok(dtype),
            Some(_) => Err(de::Error::custom("a dtype has several keys")),
        }
    }
}

fn unknown<E: de::Error>(dtype: &str) -> E {
    E::custom(format!("unknown dtype {}", quoted(dtype)))
}
