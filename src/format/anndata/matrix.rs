//! An element with several numbers for each cell: a dense array, a sparse matrix, or a data frame in `obsm`.

use std::sync::Arc;

use super::element::{Element, Encoding, Fault, Result};
use super::frame::Frame;
use super::series::Series;
use super::{cells, csc};
use crate::dtype::DType;
use crate::error::{Reason, quoted};
use crate::format::{Array, OpenOptions, array_bytes, csr};
use crate::view::{Checksums, Conversion, View};

/// The smallest block of a sparse matrix is about so many of its chunks. Rows end anywhere in a chunk, so a block
/// decodes one chunk more than it needs: a quarter of its own size. The order of streamed rows depends on it.
const BLOCK_CHUNKS: u128 = 4;

/// `name` is what the options call it.
pub(super) fn open(name: &str, element: &Element, options: &OpenOptions) -> Result<Array> {
    match element.encoding()? {
        Encoding::Array => match element.array()? {
            array if array.shape.is_empty() => Err(Fault::Holds("a scalar".into())),
            array => Ok(array),
        },
        Encoding::Csr => sparse(element, false),
        Encoding::Csc => csc::by_rows(sparse(element, true)?, element, options),
        Encoding::Frame { .. } => stacked(name, element, options),
        Encoding::Text | Encoding::NullableText | Encoding::Categorical => Err(Fault::Holds("text".into())),
        Encoding::NullableNumbers | Encoding::Group { .. } => Err(Fault::Holds("no matrix".into())),
    }
}

/// A matrix that is stored `by_columns` comes transposed.
fn sparse(element: &Element, by_columns: bool) -> Result<Array> {
    let shape = element.attribute::<[u64; 2]>("shape")?.or(element.attribute("h5sparse_shape")?);
    let mut shape = shape.ok_or_else(|| element.damaged("it has no shape of two axes".into()))?;
    let mut blame = element.blame();
    if by_columns {
        shape.reverse();
        blame = Arc::new(move |reason: Reason| blame(reason.within("in its transpose")));
    }
    let part = |name| element.child(name).vector();
    let parts = [part("data")?, part("indices")?, part("indptr")?];
    let [values, indices, indptr] = parts.each_ref().map(|part| &part.view);
    let block_rows = block_rows(shape[0], values.rows, values.block_rows.max(indices.block_rows));
    let checksums = Checksums::of([values, indices, indptr].map(|view| view.checksums));
    let calls_user = values.calls_user || indices.calls_user;
    let array = csr::sparse_matrix(shape.into(), parts, blame)?;
    Ok(Array { view: View { block_rows, checksums, calls_user, ..array.view }, ..array })
}

/// It follows from the mean length of a row, so that opening need not read `indptr`.
fn block_rows(rows: u64, entries: u64, chunk_entries: u64) -> u64 {
    if chunk_entries == 1 || entries == 0 {
        return 1;
    }
    let block_entries = (BLOCK_CHUNKS * u128::from(chunk_entries)).min(entries.into());
    (block_entries * u128::from(rows)).div_ceil(entries.into()).max(1) as u64
}

/// A frame's columns side by side, under their names. They keep their dtype if they have one, and are otherwise f64.
fn stacked(name: &str, element: &Element, options: &OpenOptions) -> Result<Array> {
    let (frame, mut members) = (Frame::open(element.clone())?, Vec::new());
    for (column, element) in &frame.columns {
        match frame.series(column, element)? {
            series @ Series::Numbers { .. } => members.push(cells::column(name, element, series, &options.table)?),
            _ => return Err(Fault::Holds(format!("a data frame with text in {}", quoted(column)))),
        }
    }
    let first = members.first().ok_or_else(|| Fault::Holds("a data frame without columns".into()))?;
    if members.iter().any(|member| member.shape != first.shape) {
        return Err(element.damaged("its columns differ in rows".into()));
    }
    let dtype = if members.iter().all(|member| member.dtype == first.dtype) { first.dtype } else { DType::F64 };
    let shape = vec![first.view.rows, members.len() as u64];
    array_bytes(dtype, &shape).map_err(&*element.blame())?;
    let exact = |member: &Array| match Conversion::new((member.dtype, None), (dtype, None)) {
        Some(conversion) => member.view.convert_checking(name, conversion),
        None => member.view.clone(),
    };
    let views = Vec::from_iter(members.iter().map(exact));
    let view = View::stack(&Vec::from_iter(views.iter().map(|view| (name, dtype, view))), dtype);
    let names = frame.columns.into_iter().map(|(name, _)| name).collect();
    Ok(Array { name: None, dtype, shape, view: view.with_names(Some(names)) })
}
