//! What a format finds in a file, and the checks that all formats make of it.

use std::borrow::Cow;
use std::sync::Arc;

use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result};
use crate::source::{Extent, Plain, Source};
use crate::store::File;
use crate::tile::shape_bytes;
use crate::view::{Layout, View};

/// The most axes in an array, as in NumPy.
pub(super) const MAX_AXES: usize = 64;

/// An array found in a file.
#[derive(Debug)]
pub(crate) struct Array {
    /// None where the format has no names.
    pub name: Option<String>,
    pub dtype: DType,
    pub shape: Vec<u64>,
    /// A scalar is one row, and a quantized tensor has a row for each byte.
    pub view: View,
}

impl Array {
    /// One with no name, whose shape passed [`array_bytes`].
    pub fn new(dtype: DType, shape: Vec<u64>, layout: Layout) -> Self {
        let (&rows, row_shape) = shape.split_first().unwrap_or((&1, &[]));
        let view = View::plain(rows, row_shape.iter().product::<u64>() * dtype.size() as u64, layout);
        Self { name: None, dtype, shape, view }
    }

    /// As [`new`](Self::new), for row-major bytes.
    pub fn dense(dtype: DType, shape: Vec<u64>, source: impl Source + 'static) -> Self {
        Self::new(dtype, shape, Layout::Dense(Arc::new(source)))
    }

    /// As [`dense`](Self::dense), for bytes that lie in a file as they are.
    pub fn in_file(file: &Arc<File>, offset: u64, dtype: DType, shape: Vec<u64>) -> Result<Self> {
        let extent = Extent::new(file, offset, shape_bytes(dtype, &shape).unwrap_or(u64::MAX))?;
        Ok(Self::dense(dtype, shape, Plain(extent)))
    }

    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }
}

/// The bytes in an array that a header describes, or what is wrong with its shape.
pub(super) fn array_bytes(dtype: DType, shape: &[u64]) -> Result<u64, Reason> {
    if shape.len() > MAX_AXES {
        return Err(
            FormatKind::Limit.because(format!("its shape has {} axes, past the limit of {MAX_AXES}", shape.len()))
        );
    }
    shape_bytes(dtype, shape)
        .ok_or_else(|| FormatKind::Limit.because(format!("{dtype} {shape:?} is too large to address")))
}

/// The error for a file that ends before `part` does, at byte `end`.
pub(super) fn cut_off(file: &File, part: &str, end: u64) -> Error {
    let bytes = file.len();
    let reason = FormatKind::CutOff.because(format!(
        "the file is cut off: it has {bytes} bytes, but {part} needs {end}; copy or download it again"
    ));
    Error::format(file.path(), reason)
}

/// Fails unless the file ends just where `part` does. Bytes to spare mean that its header is wrong.
pub(super) fn require_length(file: &File, part: &str, end: u64) -> Result<()> {
    let bytes = file.len();
    if bytes > end {
        return Err(Error::format(
            file.path(),
            FormatKind::Damaged.because(format!("it has {bytes} bytes, but {part} ends at byte {end}")),
        ));
    }
    if bytes < end { Err(cut_off(file, part, end)) } else { Ok(()) }
}

/// The first `end` bytes of a file.
pub(super) fn header(file: &File, end: usize) -> Result<Cow<'_, [u8]>> {
    if file.len() < end as u64 { Err(cut_off(file, "its header", end as u64)) } else { file.bytes(0..end as u64) }
}
