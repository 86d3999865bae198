//! How the cells that a reader gives differ from those that are stored.

use super::{Heading, TableOptions};
use crate::dtype::DType;
use crate::view::Conversion;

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
