//! A matrix in SciPy's three arrays, whether they lie in a file or in memory.

use super::{Array, array_bytes};
use crate::dtype::DType;
use crate::error::{FormatKind, Result};
use crate::memory;
use crate::view::{Blame, Csr, Layout, SparseRows, Starts, integer};

const PURPOSE: &str = "the index of sparse rows";

const MAX_ROW_ELEMENTS: u64 = 1 << 31;

/// A sparse array of `shape`. Only the arrays' types and lengths are checked here; their contents are as they are read.
pub(crate) fn sparse_matrix(shape: Vec<u64>, [values, indices, indptr]: [Array; 3], blame: Blame) -> Result<Array> {
    let (dtype, rows, count) = (values.dtype, shape[0], |array: &Array| array.view.bytes() / array.dtype.size() as u64);
    array_bytes(dtype, &shape).map_err(&*blame)?;
    let row_elements = shape[1..].iter().fold(1, |elements: u64, &axis| elements.saturating_mul(axis));
    if row_elements > MAX_ROW_ELEMENTS {
        return Err(blame(
            FormatKind::Limit.because(format!("its rows have {row_elements} elements, past the limit of 2^31")),
        ));
    }
    for (name, array) in [("indices", &indices), ("indptr", &indptr)] {
        if !is_index(array.dtype) {
            return Err(blame(
                FormatKind::Unsupported.because(format!("its {name} array is {}; it must be integers", array.dtype)),
            ));
        }
    }
    let entries = count(&values);
    if count(&indices) != entries {
        return Err(blame(
            FormatKind::Damaged.because(format!("it has {entries} values, but {} indices", count(&indices))),
        ));
    }
    if count(&indptr).checked_sub(1) != Some(rows) {
        return Err(blame(
            FormatKind::Damaged
                .because(format!("its indptr has {} numbers; {rows} rows need one more", count(&indptr))),
        ));
    }
    let is_far = indptr.view.source().is_far(0..indptr.view.bytes());
    let open = move || {
        let (starts, index_dtype) = (starts(&indptr, entries, &blame)?, indices.dtype);
        let (indices, values, blame) = (indices.view.source(), values.view.source(), blame.clone());
        Ok(Csr { dtype, row_elements, starts, indices, index_dtype, values, first_row: 0, blame }.into_sparse())
    };
    Ok(Array::new(dtype, shape, Layout::Sparse(SparseRows::at(is_far, dtype, row_elements, open))))
}

pub(super) fn is_index(dtype: DType) -> bool {
    use DType::{I8, I16, I32, I64, U8, U16, U32, U64};
    matches!(dtype, I8 | U8 | I16 | U16 | I32 | U32 | I64 | U64)
}

/// Calls `visit` with each number of an array whose dtype [`is_index`].
pub(super) fn each_index(array: &Array, mut visit: impl FnMut(i128) -> Result<()>) -> Result<()> {
    const STEP_BYTES: u64 = 1 << 20;

    let (source, bits) =
        (array.view.source(), |number: &[u8]| number.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte)));
    source.scan("indexing", 0..array.view.bytes(), STEP_BYTES, |_, step| {
        step.chunks_exact(array.dtype.size()).try_for_each(|number| visit(integer(array.dtype, bits(number))))
    })?;
    source.check(0..array.view.bytes())
}

fn starts(indptr: &Array, entries: u64, blame: &Blame) -> Result<Starts> {
    let mut starts = Vec::new();
    each_index(indptr, |end| {
        let row = starts.len().saturating_sub(1);
        let fault = match starts.last() {
            None if end != 0 => format!("starts at entry {end}, not at 0"),
            Some(&start) if end < i128::from(start) => format!("ends at entry {end}, before its start at {start}"),
            _ if end > i128::from(entries) => format!("ends at entry {end}, but there are only {entries}"),
            _ => return memory::push(&mut starts, end as u64, PURPOSE),
        };
        Err(blame(FormatKind::Damaged.because(format!("its indptr is damaged: row {row} {fault}"))))
    })?;
    Ok(starts.into())
}
