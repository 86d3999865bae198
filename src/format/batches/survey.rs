//! What the lists of a column look like, before it is converted.

use super::lists;
use super::table::Table;
use crate::error::Result;

/// Rows that are decoded together in the search for a column's first list, whose length is not yet known.
pub(super) const PROBED_ROWS: usize = 64;

#[derive(Default)]
pub(super) struct Survey {
    /// That of the first row that has any value.
    pub shape: Option<Vec<u64>>,
    /// Whether the outermost lists that were seen differ in length.
    pub varies: bool,
}

impl Survey {
    /// Looks at `least_rows` or more, `step_rows` at a time, and stops once there is no more to learn. An empty list
    /// has no length where it `is_filled`.
    pub fn of(table: &dyn Table, column: usize, is_filled: bool, least_rows: u64, step_rows: usize) -> Result<Self> {
        let (mut survey, mut first, mut rows) = (Self::default(), None, 0);
        for (part, _) in table.parts().iter().enumerate().filter(|(_, rows)| !rows.is_empty()) {
            for array in table.arrays(part, column, step_rows)? {
                let array = array?;
                if survey.shape.is_none() {
                    survey.shape = lists::first_shape(&array, 0..array.len())?;
                }
                let mut lengths = lists::lengths(&array).flatten().filter(|&length| length > 0 || !is_filled);
                survey.varies = survey.varies || lengths.any(|length| *first.get_or_insert(length) != length);
                rows += array.len() as u64;
                if survey.shape.is_some() && (survey.varies || rows >= least_rows) {
                    return Ok(survey);
                }
                crate::watch::check()?;
            }
        }
        Ok(survey)
    }
}
