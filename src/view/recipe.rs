//! What a column remembers of how it was made, so that other data can be made like it.
//!
//! Packed files store these types as JSON. `docs/packed.md` specifies the keys.

use std::sync::Arc;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::unit::TimeUnit;
use crate::dtype::DType;

/// What a column's values do not show.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct Recipe {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fill: Option<Fill>,
    /// The class of blank and unseen values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unknown: Option<String>,
    /// What the user said of the first line of its file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub header: Option<bool>,
    /// The name that it had before it was made the label.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<String>,
    /// Whether its rows are packed sequences, whose pieces `segment_ids` tells apart.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub packed: bool,
    /// The name of each element of a row that has one axis, such as genes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub names: Option<Arc<[String]>>,
    /// The columns that it is a stack of. None of them is a stack.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<Form>,
}

impl Recipe {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// About what its names and its members take as JSON.
    pub fn stored_bytes(&self) -> usize {
        let classes = self.members.iter().flat_map(|member| member.classes.as_deref().unwrap_or_default());
        let texts = classes.chain(self.names.as_deref().unwrap_or_default()).map(|name| name.len() + 3);
        self.members.iter().map(|member| 96 + member.name.len() + member.recipe.stored_bytes()).chain(texts).sum()
    }
}

/// All of a column but its rows.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub(crate) struct Form {
    pub name: String,
    #[serde(serialize_with = "write_dtype", deserialize_with = "read_dtype")]
    pub dtype: DType,
    pub row_shape: Vec<u64>,
    /// Only the members of a stack are stored, and none of those is ragged.
    #[serde(skip)]
    pub ragged: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub classes: Option<Arc<[String]>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<TimeUnit>,
    #[serde(default, skip_serializing_if = "Recipe::is_empty")]
    pub recipe: Arc<Recipe>,
}

impl Form {
    /// The name that it has in the files.
    pub fn source(&self) -> &str {
        self.recipe.label.as_deref().unwrap_or(&self.name)
    }
}

fn write_dtype<S: Serializer>(dtype: &DType, out: S) -> Result<S::Ok, S::Error> {
    out.serialize_str(dtype.name())
}

fn read_dtype<'de, D: Deserializer<'de>>(input: D) -> Result<DType, D::Error> {
    let name = String::deserialize(input)?;
    let known = DType::ALL.iter().find(|dtype| dtype.name() == name && **dtype != DType::QFloat);
    known.copied().ok_or_else(|| D::Error::custom(format!("unknown dtype {name:?}")))
}

/// The bits of a fill value, since NaN is a common one and must equal itself. It is stored as text, since JSON has no NaN.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Fill(u64);

impl Fill {
    pub fn new(value: f64) -> Self {
        Self(if value.is_nan() { f64::NAN } else { value }.to_bits())
    }

    pub fn value(self) -> f64 {
        f64::from_bits(self.0)
    }
}

impl From<Fill> for String {
    fn from(fill: Fill) -> Self {
        format!("{:?}", fill.value())
    }
}

impl TryFrom<String> for Fill {
    type Error = std::num::ParseFloatError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self::new)
    }
}
