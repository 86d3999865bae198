//! Rows cut from a flat column.

use super::Dataset;
use crate::dtype::Field;
use crate::error::{Error, Result};

impl Dataset {
    /// One column, under the same name, whose row `r` is the `length` rows of `name` from `r * stride` on.
    ///
    /// Nothing is copied, and windows run across shards. Rows after the last whole window are left out. `@row` counts
    /// the windows.
    ///
    /// ```
    /// let tokens = bunchline::Dataset::from_vec("tokens", (0..8u16).collect(), &[8])?;
    /// let windows = tokens.windows("tokens", 4, 3)?;
    /// assert_eq!(windows.column("tokens")?.read::<u16>()?, [0, 1, 2, 3, 3, 4, 5, 6]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn windows(&self, name: &str, length: usize, stride: usize) -> Result<Self> {
        self.refuse_mix("cut each source into windows, then mix them")?;
        let column = self.column(name)?;
        let (frame, frame_count) = (column.field()?, column.shape()[0]);
        if length == 0 || stride == 0 {
            return Err(Error::usage("the length and the stride of windows must be at least 1"));
        }
        Field::new(name, frame.dtype(), &[&[length], frame.row_shape()].concat())?;
        let length = length as u64;
        let Some(last_start) = frame_count.checked_sub(length) else {
            return Err(Error::column(name, format!("it has {frame_count} rows, too few for a window of {length}")));
        };
        // Any larger stride gives the same single window, and this one cannot overflow.
        let stride = (stride as u64).min(frame_count);
        let shape = [&[last_start / stride + 1, length], &column.shape()[1..]].concat();
        Ok(self.with_columns([column.regrouped(shape, |frames| frames.windows(length, stride))?]))
    }
}
