//! Columns that are taken as rows of entries: ragged ones, and dense ones that have a step such as `pad`.

use std::sync::Arc;

use super::supply::{Dense, Entries, EntryCheck, Supply, file_row};
use crate::dataset::Column;
use crate::dtype::Field;
use crate::error::{Error, Result};
use crate::source::Source;
use crate::transform::{Col, Derived, Form, Spans, Transform};
use crate::view::Layout;

/// The lengths of a column's rows along their first axis.
pub(super) fn spans(column: &Column) -> Result<Spans> {
    if column.is_ragged() {
        return Ok(Spans::Listed(column.lists()?.starts.clone()));
    }
    let single = || Error::column(column.name(), "its rows are single values, and this needs rows that have a length");
    Ok(Spans::Even(*column.field()?.row_shape().first().ok_or_else(single)? as u64))
}

/// How the cache holds a column's rows. Outputs share them only if they agree on it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Held {
    Stored,
    /// Sparse rows that the gather expands.
    Entries,
    /// Windows or sparse rows, end to end.
    Dense,
    /// What is computed from packed rows and their pieces.
    Labels,
    Mask,
}

/// A [`Col`] checked against such a column.
pub(super) struct Formed {
    column: Column,
    pub held: Held,
    pub transform: Transform,
    pub form: Form,
    /// The most bytes of a row, before any narrowing.
    pub asked_bytes: u64,
    /// For a value that does not fit its type.
    remedy: String,
}

impl Formed {
    /// `narrowing` is the remedy given to [`narrow`](crate::LoaderBuilder::narrow).
    pub fn new(column: &Column, wanted: &Col, narrowing: Option<&str>) -> Result<Self> {
        let packed = match wanted.derived() {
            Some(Derived::LmLabels) => column.packed_labels().transpose()?.zip(Some(Held::Labels)),
            Some(Derived::Mask) => column.packed_mask().transpose()?.zip(Some(Held::Mask)),
            Some(Derived::Lengths) if column.packed_mask().is_some() => {
                let reason = "a packed row has several lengths; its \"segment_ids\" or its mask tell them";
                return Err(Error::column(column.name(), reason));
            }
            Some(Derived::MultiHot(_) | Derived::Unpadded) => column.refuse_packed().map(|()| None)?,
            _ => None,
        };
        let (column, held) = packed.unwrap_or_else(|| match column.view().layout {
            Layout::Dense(_) | Layout::Ragged(_) => (column.clone(), Held::Stored),
            Layout::Sparse(_) | Layout::Windows(..) => (column.clone(), Held::Dense),
        });
        let spans = spans(&column)?;
        let entry = match column.is_ragged() {
            true => column.entry_field()?,
            false => Field::new(column.name(), column.dtype(), &column.field()?.row_shape()[1..])?,
        };
        if entry.row_bytes() == 0 {
            return Err(Error::column(column.name(), "the entries of its rows have no elements"));
        }
        let (mut steps, mut transform) = wanted.resolve_entries(&entry)?;
        if held == Held::Mask {
            steps.derived = Some(Derived::StoredMask);
        }
        let (entry_bytes, mut remedy) = (transform.delivered.row_bytes() as u64, "cast it to a wider type");
        // The check would have the user's code read every row twice.
        let narrow = transform.narrowed()?.filter(|it| !(it.may_overflow() && column.calls_user()));
        if let Some(narrowed) = narrow.zip(narrowing) {
            (transform, remedy) = narrowed;
        }
        let form = Form::new(steps, &transform, spans, column.view().rows, |row| file_row(&column, row))?;
        // A device holds the place of each row too, where those vary.
        let asked_bytes = entry_bytes * form.most_width + if form.varies() { 8 } else { 0 };
        Ok(Self { column, held, transform, form, asked_bytes, remedy: remedy.into() })
    }

    pub fn supply(&self) -> Result<Supply> {
        let view = self.column.view();
        Ok(match self.column.is_ragged() {
            true => Supply::Ragged(Entries::new(self.column.lists()?.clone(), view.block_rows)?),
            false => Supply::Dense(Dense::of(view)),
        })
    }

    /// The check that its values need, if any.
    pub fn check(&self) -> Result<Option<Supply>> {
        let Self { column, transform, form, remedy, .. } = self;
        let source: Arc<dyn Source> =
            if column.is_ragged() { column.lists()?.entries.clone() } else { column.source() };
        let check = EntryCheck::new(column, source, transform, form, remedy);
        Ok(check.map(|check| Supply::EntryCheck(check.into())))
    }
}
