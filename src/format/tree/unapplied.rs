//! The attributes by which netCDF4 and xarray change an array's values as they read them. We do not.

use std::cell::Cell;
use std::path::Path;

use serde_json::Value;

use crate::error::{Result, listing, quoted};
use crate::format::notes;

const MAX_WARNINGS: usize = 10;

/// Counts one tree's warnings.
#[derive(Default)]
pub(in crate::format) struct Unapplied(Cell<usize>);

impl Unapplied {
    /// Warns if `array`, in the tree at `path`, has any that would change a value.
    pub fn warn(&self, path: &Path, array: &str, attribute: impl Fn(&str) -> Result<Option<Value>>) -> Result<()> {
        let mut changes = Vec::new();
        for name in ["scale_factor", "add_offset", "_FillValue", "missing_value", "_Unsigned"] {
            let Some(value) = attribute(name)? else { continue };
            let first = value.get(0).unwrap_or(&value);
            let is_change = match name {
                "scale_factor" => first.as_f64().is_some_and(|it| it != 1.0),
                "add_offset" => first.as_f64().is_some_and(|it| it != 0.0),
                "_Unsigned" => first.as_str().is_some_and(|it| it.eq_ignore_ascii_case("true")),
                // Where it is NaN, the stored values say already that they are missing.
                _ => first.is_number(),
            };
            changes.extend(is_change.then(|| format!("{name} of {first}")));
        }
        if changes.is_empty() {
            return Ok(());
        }
        let text = match self.0.replace(self.0.get() + 1) {
            ..MAX_WARNINGS => {
                format!("{} is read as it is stored, without its {}", quoted(array), listing(changes.into_iter()))
            }
            MAX_WARNINGS => "more arrays are read as they are stored, without such attributes".into(),
            _ => return Ok(()),
        };
        notes::warn(path, format_args!("{text}; netCDF4 and xarray would give other values"));
        Ok(())
    }
}
