//! What a packed column knows of its pieces.
//!
//! Its recipe says that it is packed, and a packed file keeps that. It also holds its dataset's `segment_ids`, so that
//! they follow it through selections, subsets and mixes. A packed column that has lost them refuses to give labels.

use std::sync::Arc;

use super::{Column, Dataset};
use crate::dtype::DType;
use crate::error::Result;
use crate::format::Array;
use crate::view::{Conversion, View};

pub(super) const SEGMENTS: &str = "segment_ids";

impl Dataset {
    /// Hands `segment_ids` to the packed columns that lack them.
    pub(super) fn with_segments(self) -> Self {
        let are_segments =
            |it: &&Column| it.name() == SEGMENTS && it.is_packed() && (it.dtype(), it.shape().len()) == (DType::I32, 2);
        let Some(segments) = self.columns.iter().find(are_segments) else { return self };
        let segments = Arc::new(segments.clone().within(None));
        let complete = |column: &Column| {
            let lacks = column.is_packed() && column.segments().is_none();
            let fits = column.shape().starts_with(segments.shape());
            if lacks && fits { column.clone().within(Some(segments.clone())) } else { column.clone() }
        };
        self.with_columns(Vec::from_iter(self.columns.iter().map(complete)))
    }

    /// Fails for what may be a plain copy of packed rows, whose labels and mask would ignore its pieces. Those cannot
    /// be taken from `segment_ids` unasked, since BERT's data gives that name another meaning.
    pub(crate) fn refuse_copied_packing(&self, column: &Column) -> Result<()> {
        let are_its =
            |it: &Column| it.name() == SEGMENTS && it.shape().len() == 2 && column.shape().starts_with(it.shape());
        if column.is_packed() || column.is_ragged() || !self.columns.iter().any(are_its) {
            return Ok(());
        }
        Err(column.fault(
            "it has \"segment_ids\" beside it, but was not saved as packed sequences, so its labels and mask would \
             ignore the pieces; save packed rows with pack, or if these are none, select the other columns",
        ))
    }
}

impl Column {
    pub(super) fn marked_packed(self) -> Self {
        self.with_recipe(|recipe| recipe.packed = true)
    }

    pub(super) fn is_packed(&self) -> bool {
        self.view().recipe.packed
    }

    /// For work that takes all of a row as the entries of one list.
    pub(crate) fn refuse_packed(&self) -> Result<()> {
        if !self.is_packed() {
            return Ok(());
        }
        Err(self.fault(format!(
            "it holds packed sequences {}, whose padding would be taken for entries here; use the documents as they \
             were before pack_sequences",
            self.place()
        )))
    }

    /// For a column that is `shards` end to end. A row that was never packed counts as one piece.
    pub(super) fn with_segments_of(self, shards: &[Self]) -> Result<Self> {
        if !shards.iter().any(Self::is_packed) {
            return Ok(self);
        }
        let segments = |shard: &Self| match (shard.segments(), shard.shape()) {
            (Some(segments), _) => Some(Self::clone(segments)),
            (None, &[rows, length, ..]) if !shard.is_packed() => {
                let view = View::filled(rows, length.checked_mul(4)?, &1i32.to_le_bytes());
                let array = Array { name: None, dtype: DType::I32, shape: vec![rows, length], view };
                Some(Self::new(SEGMENTS.into(), array, None))
            }
            (None, _) => None,
        };
        let unmarked = |segments: Self| segments.with_recipe(|recipe| recipe.packed = false);
        let all = shards.iter().map(|shard| segments(shard).map(unmarked)).collect::<Option<Vec<_>>>();
        let joined = all.map(|all| Self::join(all, false)).transpose()?;
        Ok(self.marked_packed().within(joined.map(Arc::new)))
    }

    /// For a column that [`Dataset::pack_sequences`] made: its values as i64, with -100 at padding and at the start of
    /// each piece, where a language model has nothing to predict from. None for any other column.
    pub fn packed_labels(&self) -> Option<Result<Self>> {
        Some(self.known_segments()?.and_then(|segments| {
            let (name, from) = (self.name(), self.dtype());
            if from.is_float() || self.shape() != segments.shape() {
                let row = &self.shape()[1..];
                return Err(self.fault(format!("its rows are {from} {row:?}, but labels need a list of integers")));
            }
            Self::made_from(&[self, segments], name.into(), DType::I64, self.shape().into(), |views| {
                let widened = Conversion::new((from, None), (DType::I64, None)).map(|to| views[0].convert(name, to));
                Ok(widened.as_ref().unwrap_or(views[0]).labels_within(views[1]))
            })
        }))
    }

    /// For a column that [`Dataset::pack_sequences`] made: a bool for each place, which is false at padding. None for
    /// any other column.
    pub fn packed_mask(&self) -> Option<Result<Self>> {
        Some(self.known_segments()?.and_then(|segments| {
            let shape = segments.shape().into();
            Self::made_from(&[self, segments], self.name().into(), DType::Bool, shape, |views| Ok(views[1].unpadded()))
        }))
    }

    /// None unless it is packed.
    fn known_segments(&self) -> Option<Result<&Self>> {
        let lost = "it holds packed sequences, but where they start is not known; save and open it with its \
                    \"segment_ids\", and do not regroup its rows";
        self.is_packed().then(|| self.segments().ok_or_else(|| self.fault(lost)))
    }
}
