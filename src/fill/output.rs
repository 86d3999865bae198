//! A column to deliver, and the room that it takes.

use std::sync::Arc;

use crate::dtype::Field;
use crate::transform::{Form, Transform};

#[derive(Clone, Debug)]
pub(crate) struct Output {
    /// The column of the fill that it is gathered from. Several outputs may share one.
    pub cached: usize,
    /// The column of the fill that has the rows' numbers, if its steps are random.
    pub numbers: Option<usize>,
    /// With a form, this is what is done to each entry.
    pub transform: Arc<Transform>,
    pub form: Option<Arc<Form>>,
    /// The byte that padding is made of, unless the form says.
    pub padding: u8,
}

impl Output {
    pub fn field(&self) -> &Field {
        self.form.as_ref().map_or(&self.transform.delivered, |form| &form.delivered)
    }

    /// The bytes that a row takes at most.
    pub fn row_bytes(&self) -> u64 {
        self.transform.delivered.row_bytes() as u64 * self.form.as_ref().map_or(1, |form| form.most_width)
    }

    /// By about how many bytes a row falls short of that on average.
    pub fn slack_bytes(&self) -> u64 {
        let slack = self.form.as_ref().map_or(0, |form| form.most_width - form.usual_width);
        self.transform.delivered.row_bytes() as u64 * slack
    }
}

/// One row of every delivered column.
pub(crate) fn delivered_row_bytes(outputs: &[Output]) -> u64 {
    outputs.iter().map(Output::row_bytes).sum()
}
