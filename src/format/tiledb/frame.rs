//! A sparse array of one dimension, such as a SOMA data frame, as dense columns with a value in each row.

use std::ops::Range;
use std::sync::Arc;

use super::array::Folder;
use super::band::Values;
use super::fragment::Unreadable;
use super::matrix::Matrix;
use super::schema::Attribute;
use super::{enumeration, sparse};
use crate::codec::{integer, signed};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::fork::Lazy;
use crate::format::table::{SKIP, encode};
use crate::format::{Array, OpenOptions, array_bytes};
use crate::memory;
use crate::source::{Backing, Extent, Request, Source, read_each};
use crate::store::Location;
use crate::tile::Tile;
use crate::view::Sparse;

/// A column that is decoded whole when it is first read. It is small beside the matrix that it describes.
#[derive(Debug)]
struct Labels {
    folder: Location,
    name: String,
    values: Arc<Values>,
    validity: Option<Arc<Values>>,
    signed: bool,
    /// How many it has, if it is categorical.
    categories: Option<usize>,
    /// The code of the class for nulls, which comes before the fill.
    unknown: Option<usize>,
    dtype: DType,
    /// What the user gave for nulls.
    fill: Option<f64>,
    decoded: Lazy<Tile>,
}

pub(super) fn column(
    array: &Folder,
    matrix: &Arc<Matrix>,
    attribute: &Attribute,
    options: &OpenOptions,
) -> Result<Array, Unreadable> {
    let values = Arc::new(sparse::values(array, matrix, attribute)?);
    let validity = attribute.nullable.then(|| {
        let files = array.each_fragment(|fragment| fragment.validity(attribute))?;
        let fill = vec![attribute.fill_is_valid.into()];
        Ok::<_, Unreadable>(Arc::new(Values { matrix: Arc::clone(matrix), dtype: DType::Bool, fill, files }))
    });
    let mut classes = enumeration::classes(array, attribute)?;
    let categories = classes.as_deref().map(<[_]>::len);
    let unknown = classes.as_mut().zip(options.table.unknown.as_ref()).map(|(classes, unknown)| {
        classes.iter().position(|name| name == unknown).unwrap_or_else(|| {
            *classes = classes.iter().chain([unknown]).cloned().collect();
            classes.len() - 1
        })
    });
    let dtype = if classes.is_some() { DType::I64 } else { values.dtype };
    let per_cell = (attribute.values > 1).then_some(attribute.values.into());
    let shape = Vec::from_iter([matrix.rows.end - matrix.rows.start].into_iter().chain(per_cell));
    let labels = Labels {
        folder: array.folder.clone(),
        name: attribute.name.clone(),
        values,
        validity: validity.transpose()?,
        signed: attribute.datatype.is_signed(),
        categories,
        unknown,
        dtype,
        fill: options.table.fill_for(&attribute.name),
        decoded: Lazy::default(),
    };
    array_bytes(dtype, &shape)?;
    let mut column = Array::dense(dtype, shape, labels).named(&attribute.name);
    column.view.classes = classes;
    Ok(column)
}

/// Reads a sparse column row by row, with many rows to a read.
struct Rows {
    sparse: Sparse,
    rows: Range<u64>,
    entries: Vec<u8>,
}

impl Rows {
    fn new(values: &Arc<Values>) -> Result<Self> {
        let sparse = sparse::entries(values)?;
        let all = sparse.bytes(0..sparse.rows());
        if sparse.entries.is_far(all.clone()) {
            sparse.entries.fetch(&[all]);
        }
        Ok(Self { sparse, rows: 0..0, entries: Vec::new() })
    }

    fn row(&mut self, row: u64) -> Result<&[u8]> {
        const STEP_ENTRIES: u64 = 1 << 16;

        if !self.rows.contains(&row) {
            let starts = &self.sparse.starts[row as usize..self.sparse.rows() as usize];
            self.rows = row..row + starts.partition_point(|start| start - starts[0] < STEP_ENTRIES) as u64;
            let bytes = self.sparse.bytes(self.rows.clone());
            memory::resize(&mut self.entries, (bytes.end - bytes.start) as usize, 0, "the cells of a data frame")?;
            self.sparse.entries.read_at(bytes.start, &mut self.entries)?;
        }
        let (first, bytes) = (self.sparse.bytes(self.rows.clone()).start, self.sparse.bytes(row..row + 1));
        Ok(&self.entries[(bytes.start - first) as usize..(bytes.end - first) as usize])
    }
}

impl Labels {
    fn decode(&self) -> Result<Tile> {
        let (stored, per_cell, size) = (self.values.dtype, self.values.per_cell(), self.dtype.size());
        let (mut values, mut validity) = (Rows::new(&self.values)?, self.validity.as_ref().map(Rows::new).transpose()?);
        let mut tile = Tile::zeroed(self.dtype, values.sparse.rows(), per_cell)?;
        for row in 0..tile.cells() {
            crate::watch::tick_turn("decoding", row, tile.cells())?;
            let fault = |reason: String| {
                let place = format!("row {row} (counted from 0), column {}", quoted(&self.name));
                Error::format(&self.folder, FormatKind::BadCell.because(format!("{place}: {reason}")))
            };
            let entries = values.row(row)?;
            if self.values.matrix.duplicates && entries.len() > per_cell * stored.entry_bytes() {
                return Err(fault("the row is stored twice, so it has no one value; remove a copy".into()));
            }
            let valid = validity.as_mut().map(|validity| validity.row(row)).transpose()?;
            let null = valid.and_then(|valid| DType::Bool.entries(valid).next()).is_some_and(|(_, byte)| byte == [0]);
            let mut cell = stored.entries(entries).filter(|_| !null).map(|(_, value)| integer(value));
            for element in 0..per_cell as u64 {
                let value = match cell.next() {
                    Some(value) => self.present(value),
                    None => self.missing(if null { "null" } else { "absent" }),
                };
                tile.write_at((row * per_cell as u64 + element) * size as u64, &value.map_err(fault)?[..size])?;
            }
        }
        Ok(tile)
    }

    fn present(&self, value: u64) -> Result<[u8; 8], String> {
        let Some(categories) = self.categories else { return Ok(value.to_le_bytes()) };
        match if self.signed { signed(value, self.values.dtype.size()) } else { value as i64 } {
            code if (0..categories as i64).contains(&code) => Ok(code.to_le_bytes()),
            code => self.missing(&format!("the code {code}, which has no category")),
        }
    }

    fn missing(&self, what: &str) -> Result<[u8; 8], String> {
        if let Some(code) = self.unknown {
            return Ok((code as i64).to_le_bytes());
        }
        let Some(fill) = self.fill else {
            let class = if self.categories.is_some() { " or a class with --unknown (unknown=)" } else { "" };
            return Err(format!(
                "it is {what}; correct it, give a value for such cells with --fill (fill=){class}, or {SKIP}"
            ));
        };
        let dtype = self.dtype;
        encode(fill, dtype).ok_or_else(|| format!("it is {what}, and the fill value {fill} does not fit {dtype}"))
    }
}

impl Source for Labels {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let decoded = self.decoded.get_or_make(|| self.decode())?;
        read_each(requests, |offset, out| decoded.read_at(offset, out))
    }

    fn backing<'a>(&'a self, _ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let files = [&self.values].into_iter().chain(&self.validity).flat_map(|it| it.all_files());
        files.for_each(|file| found.add(file.file(), []));
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
