//! The form that rows of any length take in the gather.

use std::ops::Range;
use std::sync::Arc;

use super::Transform;
use super::fit::bits;
use super::pad::{Derived, Pad, Truncated};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Reason, Result};
use crate::watch;

/// The label that PyTorch's cross-entropy ignores.
const IGNORED_LABEL: f64 = -100.0;

/// Where each row's entries lie among all of its column's.
#[derive(Clone, Debug)]
pub(crate) enum Spans {
    /// Every row has this many.
    Even(u64),
    /// The entries before each row, and then their total.
    Listed(Arc<Vec<u64>>),
}

impl Spans {
    #[inline]
    pub fn start(&self, row: u64) -> u64 {
        match self {
            Self::Even(length) => row * length,
            Self::Listed(starts) => starts[row as usize],
        }
    }

    #[inline]
    pub fn length(&self, row: u64) -> u64 {
        self.start(row + 1) - self.start(row)
    }

    /// The row that has this entry.
    pub fn row_of(&self, entry: u64) -> u64 {
        match self {
            Self::Even(length) => entry / length,
            Self::Listed(starts) => starts.partition_point(|&start| start <= entry) as u64 - 1,
        }
    }
}

/// Which of a row's entries are delivered.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kept {
    /// The bounds of a slice, as in Python.
    pub start: i64,
    pub stop: i64,
    /// No more of the slice than this.
    pub most: u64,
}

impl Kept {
    #[inline]
    pub fn of(self, length: u64) -> Range<u64> {
        let length = length as i64;
        let place = |bound: i64| (if bound < 0 { bound + length } else { bound }).clamp(0, length) as u64;
        let first = place(self.start);
        first..first + place(self.stop).saturating_sub(first).min(self.most)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Values,
    Mask,
    Lengths,
    MultiHot,
    /// Where each row of a bunch starts among its unpadded values, and then where the last one ends.
    Offsets,
}

/// The delivered entries of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Width {
    Fixed(u64),
    /// Those of the bunch's longest row, rounded up to a multiple of this.
    Longest(u64),
    /// Its own, with no padding.
    Own,
}

/// The steps of a [`Col`](super::Col) on whole rows. What it does to each entry is a [`Transform`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct RowSteps {
    pub slice: (i64, i64),
    pub pad: Option<Pad>,
    pub derived: Option<Derived>,
}

/// [`RowSteps`] checked against their column.
#[derive(Clone, Debug)]
pub(crate) struct Form {
    pub kind: Kind,
    pub spans: Spans,
    pub kept: Kept,
    pub width: Width,
    pub left: bool,
    /// The bits of a delivered element of padding, and of one that is 1.
    pub fill: u64,
    pub one: u64,
    /// As the user sees it.
    pub delivered: Field,
    /// The delivered entries that a row takes at most, and about what it takes on average.
    pub most_width: u64,
    pub usual_width: u64,
    pub truncated: Option<Truncated>,
}

impl RowSteps {
    fn kind_and_width(self) -> Result<(Kind, Width), &'static str> {
        let padded = match self.pad.unwrap_or(Pad::longest()) {
            Pad { length: Some(0), .. } | Pad { multiple: 0, .. } => {
                return Err("pad needs a length and a multiple of at least 1");
            }
            Pad { length: Some(_), multiple: 2.., .. } => return Err("a multiple is for padding to the longest row"),
            Pad { length: None, truncate: true, .. } => {
                return Err("padding to the longest row cuts nothing; to limit that row, slice the column first");
            }
            Pad { length: Some(length), .. } => Width::Fixed(length as u64),
            Pad { length: None, multiple, .. } => Width::Longest(multiple as u64),
        };
        Ok(match (self.derived, self.pad) {
            (None | Some(Derived::Unpadded), None) => (Kind::Values, Width::Own),
            (Some(Derived::Unpadded | Derived::MultiHot(_)), Some(_)) => {
                return Err("pad cannot be combined with multi_hot or unpadded");
            }
            (None, Some(_)) | (Some(Derived::LmLabels | Derived::StoredMask), _) => (Kind::Values, padded),
            (Some(Derived::Mask), _) => (Kind::Mask, padded),
            (Some(Derived::Lengths), _) => (Kind::Lengths, Width::Fixed(1)),
            (Some(Derived::MultiHot(_)), None) => (Kind::MultiHot, Width::Fixed(1)),
        })
    }
}

impl Form {
    /// For `rows` rows, whose entries go through `entry`. `number` gives a row's number in the files.
    pub fn new(
        steps: RowSteps,
        entry: &Transform,
        spans: Spans,
        rows: u64,
        number: impl Fn(u64) -> u64,
    ) -> Result<Self> {
        let (name, dtype) = (entry.stored.name(), entry.delivered.dtype());
        let fail = |reason: Reason<ColumnKind>| Error::column(name, reason);
        let (kind, mut width) = steps.kind_and_width().map_err(|reason| fail(reason.into()))?;
        let pad = steps.pad.unwrap_or(Pad::longest());
        let sliced = Kept { start: steps.slice.0, stop: steps.slice.1, most: u64::MAX };
        let kept = Kept { most: pad.length.map_or(u64::MAX, |length| length as u64), ..sliced };

        // One of even rows stands for all.
        let (seen, times) = if let Spans::Even(_) = spans { (1, rows) } else { (rows, 1) };
        let (mut longest, mut total, mut cut_rows, mut cut_entries, mut first_cut) = (0, 0, 0, 0, None);
        for row in 0..seen {
            watch::tick_turn("indexing", row, seen)?;
            let Range { start, end } = sliced.of(spans.length(row));
            let length = end - start;
            (longest, total) = (longest.max(length), total + length);
            if length > kept.most {
                (cut_rows, cut_entries) = (cut_rows + times, cut_entries + (length - kept.most) * times);
                first_cut.get_or_insert((row, length));
            }
        }
        if let Some((row, length)) = first_cut.filter(|_| !pad.truncate) {
            return Err(fail(ColumnKind::BadValue.because(format!(
                "row {} has {length} entries, but is padded to {}; {cut_rows} row(s) are too long, and the longest \
                 has {longest}. Pad to more, or truncate",
                number(row),
                kept.most
            ))));
        }
        let longest = longest.min(kept.most);
        if longest > u32::MAX.into() || (kind == Kind::Lengths && bits(longest as f64, dtype).is_none()) {
            return Err(fail(ColumnKind::Limit.because(format!(
                "a row of {longest} entries is past the limit of 2^32, or of the type of its lengths"
            ))));
        }
        let most_width = match width {
            Width::Fixed(width) => width,
            Width::Longest(multiple) => longest.next_multiple_of(multiple),
            Width::Own => longest,
        };
        if let (Spans::Even(_), Width::Longest(_)) = (&spans, width) {
            width = Width::Fixed(most_width);
        }

        let label = match steps.derived {
            Some(Derived::Mask | Derived::StoredMask) => format!("{name}.mask"),
            Some(Derived::Lengths) => format!("{name}.lengths"),
            Some(Derived::LmLabels) => format!("{name}.labels"),
            Some(Derived::MultiHot(_) | Derived::Unpadded) | None => name.into(),
        };
        let entry_shape = entry.delivered.row_shape();
        let with_axis = |axis: u64| Field::new(&label, dtype, &[&[axis as usize], entry_shape].concat());
        let widest = with_axis(most_width)?;
        let (delivered, usual_width) = match (kind, width) {
            (Kind::Lengths | Kind::MultiHot, _) => (Field::new(&label, dtype, entry_shape)?, 1),
            (_, Width::Fixed(_)) => (widest, most_width),
            (_, Width::Longest(_)) => (with_axis(0)?.varying(), (2 * total).div_ceil(seen).min(most_width)),
            (_, Width::Own) => (Field::new(&label, dtype, entry_shape)?.varying(), total.div_ceil(seen)),
        };
        let value = match steps.derived {
            Some(Derived::LmLabels) => IGNORED_LABEL,
            None => pad.value,
            Some(_) => 0.0,
        };
        let fill = bits(value, dtype).ok_or_else(|| {
            fail(format!("the padding {value} does not fit {dtype}; cast the column, or pad with another value").into())
        })?;
        let truncated = pad.truncate.then(|| Truncated {
            column: name.into(),
            length: kept.most,
            rows: cut_rows,
            entries: cut_entries,
        });
        let one = bits(1.0, dtype).expect("every type holds 1");
        Ok(Self { kind, spans, kept, width, left: pad.left, fill, one, delivered, most_width, usual_width, truncated })
    }

    /// The offsets that go with unpadded values. They are i32, which attention kernels need and EmbeddingBag takes.
    pub fn offsets(&self, bunch_size: usize) -> Result<(Transform, Self)> {
        let name = self.delivered.name();
        if self.most_width.saturating_mul(bunch_size as u64) > i32::MAX as u64 {
            let reason = format!(
                "{bunch_size} rows of up to {} entries are past the limit of 2^31 in a bunch; use smaller bunches",
                self.most_width
            );
            return Err(Error::column(name, ColumnKind::Limit.because(reason)));
        }
        let entry = Field::new(format!("{name}.offsets"), DType::I32, &[])?;
        // A bunch has one more than it has rows.
        let form = Self {
            kind: Kind::Offsets,
            delivered: entry.clone().varying(),
            most_width: 2,
            usual_width: 1,
            ..self.clone()
        };
        Ok((Transform::copy(&entry), form))
    }

    /// Whether its shape differs from bunch to bunch.
    pub fn varies(&self) -> bool {
        self.delivered.varies()
    }

    /// The entries that are delivered of a row of the data.
    #[inline]
    pub fn length(&self, row: u64) -> u64 {
        let kept = self.kept.of(self.spans.length(row));
        kept.end - kept.start
    }
}
