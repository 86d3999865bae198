//! Some of a dataset's rows.

use std::ops::Range;

use super::Dataset;
use crate::error::{Error, Result};
use crate::memory::out_of_memory;
use crate::view::{Marks, Picks};
use crate::watch;

/// The rows that [`Dataset::take`] keeps. It is made from a range, a list of `u64` or a mask of `bool`, or is
/// [`stepped`](Self::stepped).
#[derive(Clone, Debug)]
pub struct Selection(Rows);

#[derive(Clone, Debug)]
enum Rows {
    Range(Range<u64>),
    Stepped {
        first: u64,
        step: i64,
        count: u64,
    },
    /// With the largest row.
    List(Picks, Option<u64>),
    /// With its length.
    Mask(Picks, u64),
    /// Making it failed, which `take` reports. An [`Error`] cannot be cloned.
    Stopped,
    TooLarge {
        bytes: u64,
    },
}

impl Selection {
    /// `count` rows from `first` on, each `step` after the one before. The step may be negative. Unlike a list of
    /// those rows, it takes no memory.
    ///
    /// ```
    /// use bunchline::{Dataset, Selection};
    /// let data = Dataset::from_vec("x", vec![10u8, 11, 12, 13, 14], &[5])?;
    /// assert_eq!(data.take(Selection::stepped(4, -2, 3))?.column("x")?.read::<u8>()?, [14, 12, 10]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn stepped(first: u64, step: i64, count: u64) -> Self {
        Self(Rows::Stepped { first, step, count })
    }

    fn new(rows: Result<Rows>) -> Self {
        Self(rows.unwrap_or_else(|error| match error {
            Error::OutOfMemory { bytes, .. } => Rows::TooLarge { bytes },
            _ => Rows::Stopped,
        }))
    }
}

impl From<Range<u64>> for Selection {
    fn from(rows: Range<u64>) -> Self {
        Self(Rows::Range(rows))
    }
}

impl From<&[u64]> for Selection {
    fn from(rows: &[u64]) -> Self {
        let mut largest = None;
        let runs = rows.iter().map(|&row| row..row.saturating_add(1));
        let picks = Picks::list(runs.inspect(|run| largest = largest.max(Some(run.start))));
        Self::new(picks.map(|picks| Rows::List(picks, largest)))
    }
}

impl From<&[bool]> for Selection {
    fn from(mask: &[bool]) -> Self {
        let (length, mut marks) = (mask.len() as u64, Marks::new(mask.len() as u64));
        let marked = (0..).zip(mask).try_for_each(|(row, &kept)| {
            watch::tick_turn("selecting", row, length)?;
            if kept { marks.push(row..row + 1) } else { Ok(()) }
        });
        Self::new(marked.and_then(|()| marks.finish()).map(|picks| Rows::Mask(picks, length)))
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
            Rows::Stepped { first, step, count } => {
                let last = i128::from(first) + i128::from(step) * i128::from(count.saturating_sub(1));
                match [first.into(), last].into_iter().find(|row| count > 0 && !(0..total.into()).contains(row)) {
                    Some(row) => format!("cannot take row {row}: the data has {total} rows"),
                    None => return self.pick(&Picks::step(first, step, count)),
                }
            }
            Rows::Stopped => return Err(Error::Stopped),
            Rows::TooLarge { bytes } => return Err(out_of_memory(bytes as usize, "the list of rows to take")),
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
