//! A table's column as its reader gives it, and how that differs from what is stored.

use std::sync::Arc;

use super::options::TableOptions;
use crate::dtype::DType;
use crate::source::Source;
use crate::view::{Conversion, Starts, TimeUnit};

/// A column of a table.
#[derive(Clone, Debug)]
pub(in crate::format) struct Heading {
    pub(in crate::format) name: String,
    pub(in crate::format) dtype: DType,
    /// Of an entry, if it is ragged.
    pub(in crate::format) row_shape: Vec<u64>,
    pub(in crate::format) ragged: bool,
    /// Whether it is text, to be stored as codes.
    pub(in crate::format) text: bool,
    /// What its values count, if they are times.
    pub(in crate::format) unit: Option<TimeUnit>,
    /// Its rows, if the file holds them as they are. They are then not written.
    pub(in crate::format) in_place: Option<InPlace>,
}

#[derive(Clone, Debug)]
pub(in crate::format) struct InPlace {
    pub(in crate::format) source: Arc<dyn Source>,
    /// Those of ragged rows, whose entries the source has.
    pub(in crate::format) starts: Option<Starts>,
}

impl Heading {
    pub(in crate::format) fn numbers(name: &str, dtype: DType) -> Self {
        Self { name: name.into(), dtype, row_shape: Vec::new(), ragged: false, text: false, unit: None, in_place: None }
    }

    pub(in crate::format) fn times(name: &str, unit: TimeUnit) -> Self {
        Self { unit: Some(unit), ..Self::numbers(name, DType::I64) }
    }

    pub(in crate::format) fn text(name: &str) -> Self {
        Self { text: true, ..Self::numbers(name, DType::I64) }
    }
}

/// These happen as a table is written, where a fill can be of the final type and a fault can name its line.
#[derive(Clone, Copy, Debug)]
pub(super) enum Change {
    /// Numbers become those of the training set's dtype or unit.
    Numbers(Conversion),
    /// Numbers of this dtype name classes.
    ToText(DType),
    /// Text is read as the numbers that the training set has. A column of only blanks looks like text.
    FromText,
}

impl Change {
    /// Makes `heading` that of the stored column.
    pub(super) fn of(heading: &mut Heading, options: &TableOptions) -> Option<Self> {
        if options.named_later.contains(&heading.name) {
            return None;
        }
        if !heading.text && heading.unit.is_none() && options.unknown.is_some() && options.is_text(&heading.name) {
            heading.text = true;
            return Some(Self::ToText(std::mem::replace(&mut heading.dtype, DType::I64)));
        }
        let form = options.form(&heading.name).filter(|form| form.classes.is_none() && heading.in_place.is_none())?;
        if heading.text {
            (heading.text, heading.dtype, heading.unit) = (false, form.dtype, form.unit);
            return Some(Self::FromText);
        }
        // Times against plain numbers are for the dataset to judge, whatever the format.
        if heading.unit.is_some() != form.unit.is_some() {
            return None;
        }
        let conversion = Conversion::new((heading.dtype, heading.unit), (form.dtype, form.unit))?;
        (heading.dtype, heading.unit) = (form.dtype, form.unit);
        Some(Self::Numbers(conversion))
    }
}
