//! Some of a dataset's rows.

use std::ops::Range;

use super::Dataset;
use crate::error::{Error, Result};
use crate::source::{Marks, Picks};

/// The rows that [`Dataset::take`] keeps. It is made from a range, a list of `u64` or a mask of `bool`.
#[derive(Clone, Debug)]
pub struct Selection(Rows);

#[derive(Clone, Debug)]
enum Rows {
    Range(Range<u64>),
    /// With the largest row.
    List(Picks, Option<u64>),
    /// With its length.
    Mask(Picks, u64),
}

impl From<Range<u64>> for Selection {
    fn from(rows: Range<u64>) -> Self {
        Self(Rows::Range(rows))
    }
}

impl From<&[u64]> for Selection {
    fn from(rows: &[u64]) -> Self {
        Self(Rows::List(Picks::list(rows.iter().map(|&row| row..row.saturating_add(1))), rows.iter().copied().max()))
    }
}

impl From<&[bool]> for Selection {
    fn from(mask: &[bool]) -> Self {
        let mut marks = Marks::new(mask.len() as u64);
        (0..).zip(mask).filter(|(_, kept)| **kept).for_each(|(row, _)| marks.push(row..row + 1));
        Self(Rows::Mask(marks.finish(), mask.len() as u64))
    }
}

macro_rules! from_owned {
    ($($item:ty),*) => {$(
        impl From<Vec<$item>> for Selection {
            fn from(items: Vec<$item>) -> Self {
                items.as_slice().into()
            }
        }

        impl<const N: usize> From<[$item; N]> for Selection {
            fn from(items: [$item; N]) -> Self {
                items.as_slice().into()
            }
        }
    )*};
}

from_owned!(u64, bool);

impl Dataset {
    /// Some of the rows, without a copy: a range, a list in any order and with any repeats, or a mask with a value
    /// for each row. The columns must agree in [`rows`](Self::rows).
    ///
    /// `@row` stays each row's number in the whole. A [`join`](Self::join) numbers different wholes on from each
    /// other. Where columns that were taken apart stand side by side, it follows the first stored column that is fed.
    ///
    /// ```
    /// let data = bunchline::Dataset::from_vec("x", vec![10u8, 11, 12, 13, 14], &[5])?;
    /// assert_eq!(data.take(3..5)?.column("x")?.read::<u8>()?, [13, 14]);
    /// assert_eq!(data.take([4, 0, 4])?.column("x")?.read::<u8>()?, [14, 10, 14]);
    /// assert_eq!(data.take([true, false, true, false, false])?.column("x")?.read::<u8>()?, [10, 12]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn take(&self, rows: impl Into<Selection>) -> Result<Self> {
        let total = self.rows()?;
        let refusal = match rows.into().0 {
            Rows::Range(rows) if rows.start > rows.end || rows.end > total => {
                format!("cannot take rows {rows:?}: they are not a range within 0..{total}")
            }
            Rows::List(_, Some(row)) if row >= total => format!("cannot take row {row}: the data has {total} rows"),
            Rows::Mask(_, length) if length != total => {
                format!("the mask has {length} values, but the data has {total} rows")
            }
            Rows::Range(rows) => return self.pick(&Picks::range(rows)),
            Rows::List(picks, _) | Rows::Mask(picks, _) => return self.pick(&picks),
        };
        Err(Error::usage(refusal))
    }

    /// `picks` lie within the rows.
    pub(super) fn pick(&self, picks: &Picks) -> Result<Self> {
        Ok(self.with_columns(self.columns.iter().map(|column| column.take(picks)).collect::<Result<Vec<_>>>()?))
    }
}
