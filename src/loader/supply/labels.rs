//! The check that labels are within their classes. It takes no room in the cache.

use std::ops::Range;

use super::dense::{Dense, file_row};
use super::portion::Portion;
use super::windows::Frames;
use crate::dataset::Column;
use crate::error::{ColumnKind, Error, Result};
use crate::source::Source;
use crate::transform::Transform;
use crate::view::for_each_number;

#[derive(Debug)]
pub(in crate::loader) struct Labels {
    column: Column,
    pub rows: Dense,
    /// Where the neighbours of each row are delivered too.
    splice: Option<Frames>,
    /// The elements of a row that become one-hot.
    elements: Range<u64>,
    classes: usize,
}

impl Labels {
    pub fn new(column: &Column, transform: &Transform, classes: usize, splice: Option<Frames>) -> Self {
        let element = |byte: usize| (byte / column.dtype().size()) as u64;
        let elements = element(transform.part.start)..element(transform.part.end);
        Self { column: column.clone(), rows: Dense::of(column.view()), splice, elements, classes }
    }

    /// `number` gives a row's number in the files.
    fn check(&self, source: &dyn Source, rows: Range<u64>, number: impl Fn(u64) -> u64) -> Result<()> {
        let (dtype, classes) = (self.column.dtype(), self.classes);
        let width = self.rows.row_bytes / dtype.size() as u64;
        for_each_number(source, dtype, rows.start * width..rows.end * width, |element, label| {
            if (0.0..classes as f64).contains(&label) || !self.elements.contains(&(element % width)) {
                return Ok(());
            }
            let (row, last) = (number(element / width), classes - 1);
            let reason = ColumnKind::BadValue
                .because(format!("row {row} has the label {label}, but one_hot({classes}) takes 0 to {last}"));
            Err(Error::column(self.column.name(), reason))
        })
    }

    pub fn cut(&self, rest: &Portion) -> Portion {
        self.splice.as_ref().map_or_else(|| self.rows.cut(rest), |splice| splice.cut(rest)).0
    }

    pub fn inspect(&self, portion: &Portion) -> Result<()> {
        let Some(splice) = &self.splice else {
            return portion
                .runs()
                .try_for_each(|rows| self.check(&*self.rows.source, rows, |row| file_row(&self.column, row)));
        };
        splice.reach(portion)?.into_iter().try_for_each(|(frames, row, frame)| {
            self.check(splice.source(), frames, |other| (file_row(&self.column, row) + other).saturating_sub(frame))
        })
    }
}
