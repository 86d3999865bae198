//! Names for columns of integers that are codes already.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use serde::Deserialize;

use crate::dtype::DType;
use crate::error::{Error, Result, quoted};
use crate::format::{Array, notes};

/// The key under which Hugging Face describes a table's columns, in the metadata of its file.
pub(in crate::format) const HUB_KEY: &str = "huggingface";

/// The classes of some columns.
pub(in crate::format) type Names = BTreeMap<String, Arc<[String]>>;

/// The names of each `ClassLabel` in Hugging Face's description of a table.
pub(super) fn hub_names(description: &str, fields: &[FieldRef]) -> Names {
    let description = serde_json::from_str::<serde_json::Value>(description).unwrap_or_default();
    let names = |field: &FieldRef| {
        let feature = &description["info"]["features"][field.name()];
        let names = Vec::<String>::deserialize(&feature["names"]).ok()?;
        let is_label = feature["_type"] == "ClassLabel" && *field.data_type() == DataType::Int64;
        is_label.then(|| (field.name().clone(), names.into()))
    };
    fields.iter().filter_map(names).collect()
}

/// A column in which a row has another value, such as -1 for no label, stays plain numbers, with a warning.
pub(super) fn give_names(path: &Path, arrays: &mut [Array], names: &Names) -> Result<()> {
    for array in arrays {
        let name = array.name.as_deref().unwrap_or_default();
        if let Some(classes) = names.get(name) {
            match unnamed_code(array, classes.len())? {
                None => array.view.classes = Some(Arc::clone(classes)),
                Some(code) => notes::warn(
                    path,
                    format!("column {} holds {code}, which names no class, so it is read as numbers", quoted(name)),
                ),
            }
        }
    }
    Ok(())
}

/// The first of an array's values that is no code of so many classes.
fn unnamed_code(array: &Array, classes: usize) -> Result<Option<i64>> {
    const STEP_BYTES: u64 = 1 << 20;

    if array.dtype != DType::I64 || array.view.classes.is_some() {
        return Err(Error::column(array.name.as_deref().unwrap_or_default(), "only codes of i64 can be given names"));
    }
    let mut found = None;
    array.view.elements().scan("checking", 0..array.view.element_bytes()?, STEP_BYTES, |_, bytes| {
        let mut codes = bytes.as_chunks().0.iter().map(|&code| i64::from_le_bytes(code));
        found = found.or_else(|| codes.find(|code| !(0..classes as i64).contains(code)));
        Ok(())
    })?;
    Ok(found)
}
