//! The bounds of a slice, as in Python.

use std::ops::{Bound, Range};

/// What a slice keeps of an axis of `length`, unless that is nothing.
pub(super) fn range_in((start, end): (Bound<i64>, Bound<i64>), length: usize) -> Result<Range<usize>, String> {
    let place = |bound: i64, past: bool| {
        let from_start = if bound < 0 { bound + length as i64 } else { bound };
        from_start.saturating_add(past.into()).clamp(0, length as i64) as usize
    };
    let start = match start {
        Bound::Included(bound) => place(bound, false),
        Bound::Excluded(bound) => place(bound, true),
        Bound::Unbounded => 0,
    };
    let end = match end {
        Bound::Included(bound) => place(bound, true),
        Bound::Excluded(bound) => place(bound, false),
        Bound::Unbounded => length,
    };
    if start >= end {
        return Err(format!("the slice leaves nothing of a first axis of {length}"));
    }
    Ok(start..end)
}
