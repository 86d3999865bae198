//! What one packed file holds: its description and its columns.

use std::collections::HashMap;
use std::sync::Arc;

use super::column::{Stored, Tensors};
use super::description::{ColumnEntry, Description, KEY, Part, RAGGED, SPARSE};
use super::grid::Grid;
use super::index::Index;
use super::layout;
use super::lengths::Lengths;
use super::pipeline::Pipeline;
use super::sparse::StoredSparse;
use crate::dtype::{DType, Field};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::burnpack::container::Container;
use crate::format::{Array, array_bytes};
use crate::source::Extent;
use crate::store::File;
use crate::view::{Checksums, Layout};

/// A file's description, or none if it is ordinary burnpack. The key and the seal each betray damage to the other.
pub(super) fn describe(container: &Container) -> Result<Option<Description>> {
    let text = container.header.metadata.0.iter().find(|(key, _)| key == KEY).map(|(_, text)| text);
    match (text, container.seal) {
        (None, None) => Ok(None),
        (Some(text), Some(_)) => Description::parse(text).map(Some),
        (None, Some(_)) => {
            Err(FormatKind::Damaged.because(format!("it has the checksum of a packed file, but no {KEY} metadata")))
        }
        (Some(_), None) => {
            Err(FormatKind::Damaged
                .because("its header is damaged, or was rewritten without its checksum; pack it again"))
        }
    }
    .map_err(|reason| Error::format(container.file.path(), reason))
}

/// The columns that one file holds.
pub(super) fn columns(container: &Container, description: &Description) -> Result<Vec<Array>> {
    let Container { file, header, data_start, .. } = container;
    let &Description { rows, tile_rows, first_row, .. } = description;
    let mut tensors: HashMap<_, _> = header.tensors.0.iter().map(|(name, tensor)| (name.as_str(), tensor)).collect();
    // Taking each tensor out refuses a column that is listed twice. The first axis may be left open.
    let mut take = |name: String, dtype: DType, first: Option<u64>, rest: &[u64]| -> Result<Extent, Reason> {
        let tensor = tensors
            .remove(&*name)
            .ok_or_else(|| FormatKind::Damaged.because(format!("its tensor {} is missing", quoted(&name))))?;
        let (found, axes) = (tensor.dtype.0, &tensor.shape.0[..]);
        if found != dtype || axes.get(1..) != Some(rest) || first.is_some_and(|first| first != axes[0]) {
            return Err(FormatKind::Damaged
                .because(format!("its tensor {} is {found} {axes:?}, which its rows do not make", quoted(&name))));
        }
        let (start, end) = tensor.data_offsets;
        Extent::new(file, data_start + start, end - start)
            .map_err(|error| FormatKind::CutOff.because(error.to_string()))
    };
    let block_rows = block_rows(file, description)?;
    let mut open = |entry: &ColumnEntry| -> Result<Array, Reason> {
        let (field, shape) = form(entry, rows)?;
        let (dtype, name) = (field.dtype(), entry.name.clone());
        let first_row = first_row.unwrap_or(0);
        // A stream's tensors. Where they are known, `counts` are its rows and its chunks.
        let mut stream = |part, filters: &[String], dtype, row_shape: &[u64], counts: Option<(u64, u64)>| {
            let ([data, index], (rows, chunks)) = (entry.tensor_names(part), counts.unzip());
            let pipeline = Pipeline::parse(filters, dtype)?;
            let (data, index) = if pipeline.is_empty() {
                (take(data, dtype, rows, row_shape)?, take(index, DType::U64, chunks, &[])?)
            } else {
                (take(data, DType::U8, None, &[])?, take(index, DType::U64, chunks, &[2])?)
            };
            Ok::<_, Reason>(Tensors { data, index, pipeline })
        };
        let even = |Tensors { data, index, pipeline }, grid| {
            Stored { name: name.clone(), data, index: Index::new(index), grid, first_row }.into_source(pipeline)
        };
        let layout = if [SPARSE, RAGGED].contains(&&*entry.kind) {
            array_bytes(DType::U32, &[rows])?;
            let grid = Grid::new(rows, 4, tile_rows);
            let source = even(stream(Part::Lengths, &[], DType::U32, &[], Some((rows, grid.chunks())))?, grid);
            let (file, column) = (Arc::clone(file), quoted(&name));
            let blame = Arc::new(move |reason: Reason| fault(&file, reason.within(format!("column {column}"))));
            let lengths = Lengths { name: name.clone(), source, rows, tile_rows, first_row, blame };
            if entry.kind == SPARSE {
                let indices = stream(Part::Indices, &entry.filters, DType::U32, &[], None)?;
                let values = stream(Part::Values, &entry.filters, dtype, &[], None)?;
                StoredSparse { field, lengths, indices, values }.into_layout()
            } else if field.row_bytes() > 0 {
                let values = stream(Part::Values, &entry.filters, dtype, &shape[2..], None)?;
                lengths.into_ragged(values, field.row_bytes() as u64)
            } else {
                return Err(FormatKind::Damaged.because("its entries hold no values"));
            }
        } else {
            let grid = Grid::new(rows, field.row_bytes() as u64, tile_rows);
            Layout::Dense(even(
                stream(Part::Rows, &entry.filters, dtype, &shape[1..], Some((rows, grid.chunks())))?,
                grid,
            ))
        };
        let mut array = Array::new(dtype, shape, layout).named(name);
        (array.view.block_rows, array.view.checksums) = (block_rows, Checksums::All);
        Ok(array)
    };
    let named =
        |entry| open(entry).map_err(|reason| fault(file, reason.within(format!("column {}", quoted(&entry.name)))));
    description.columns.iter().map(named).collect()
}

/// The same for all columns, so that choosing among them leaves the order alone.
pub(super) fn block_rows(file: &File, &Description { tile_rows, ref columns, .. }: &Description) -> Result<u64> {
    if tile_rows > layout::MAX_TILE_BYTES {
        return Err(fault(
            file,
            FormatKind::Limit.because(format!("its tiles have {tile_rows} rows, past the limit of 2^26")),
        ));
    }
    Ok(if columns.iter().all(|column| column.filters.is_empty()) { 1 } else { tile_rows })
}

/// A column's field, and its shape with so many rows.
pub(super) fn form(entry: &ColumnEntry, rows: u64) -> Result<(Field, Vec<u64>), Reason> {
    let field = entry.field()?;
    let outer = [rows].into_iter().chain((entry.kind == RAGGED).then_some(0));
    let shape = Vec::from_iter(outer.chain(field.row_shape().iter().map(|&axis| axis as u64)));
    array_bytes(field.dtype(), &shape).map(|_| (field, shape))
}

pub(super) fn fault(file: &File, reason: Reason) -> Error {
    Error::format(file.path(), reason)
}
