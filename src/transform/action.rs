//! What is done to each element, where a column has none of the steps that apply in the order written.

/// The work that turns a stored row into a delivered one.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Action {
    Copy,
    Cast,
    NormalizeAll { mean: f32, scale: f32 },
    NormalizeEach { means: Vec<f32>, scales: Vec<f32> },
    OneHot { classes: usize },
}
