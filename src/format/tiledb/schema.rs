//! An array's schema: its dimensions, its attributes and how their cells are laid out.

use std::collections::HashSet;
use std::ops::Range;

use super::cursor::{Cursor, Parsed, damaged};
use super::datatype::Datatype;
use super::generic::require_version;
use super::pipeline::FilterList;
use crate::codec::{integer, signed};
use crate::dtype::DType;
use crate::error::{FormatKind, quoted};

const MAX_DIMENSIONS: u32 = 32;
const MAX_ATTRIBUTES: u32 = 10_000;
/// The count of values in a cell whose length varies.
pub(super) const VARIABLE: u32 = u32::MAX;

/// For each dimension, a range that is counted from the low end of its domain.
pub(super) type Region = Vec<Range<u64>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Order {
    RowMajor,
    ColumnMajor,
    Hilbert,
}

#[derive(Debug)]
pub(super) struct Schema {
    pub duplicates: bool,
    pub sparse: bool,
    pub tile_order: Order,
    pub cell_order: Order,
    /// Cells in a sparse tile.
    pub capacity: u64,
    pub coordinate_filters: FilterList,
    pub validity_filters: FilterList,
    pub dimensions: Vec<Dimension>,
    pub attributes: Vec<Attribute>,
    /// Each one's name and file.
    pub enumerations: Vec<(String, String)>,
    pub current_domain: Option<Region>,
}

#[derive(Debug)]
pub(super) struct Dimension {
    pub datatype: Datatype,
    pub filters: FilterList,
    pub low: i128,
    /// Coordinates in the domain.
    length: u64,
    /// Coordinates in a tile.
    pub extent: u64,
}

#[derive(Debug)]
pub(super) struct Attribute {
    pub name: String,
    pub datatype: Datatype,
    /// Values in a cell.
    pub values: u32,
    pub filters: FilterList,
    /// One cell, unless the length varies.
    pub fill: Vec<u8>,
    pub nullable: bool,
    pub fill_is_valid: bool,
    /// Empty where it has none.
    pub enumeration: String,
}

impl Schema {
    pub fn parse(mut cursor: Cursor) -> Parsed<Self> {
        let cursor = &mut cursor;
        let version = require_version(cursor.u32()?)?;
        let (duplicates, sparse) = (cursor.flag()?, cursor.flag()?);
        let mut order = || match cursor.u8()? {
            0 => Ok(Order::RowMajor),
            1 => Ok(Order::ColumnMajor),
            4 if sparse => Ok(Order::Hilbert),
            code => Err(damaged(format!("it has the unknown order {code}"))),
        };
        let (tile_order, cell_order, capacity) = (order()?, order()?, cursor.u64()?);
        let coordinate_filters = FilterList::parse(cursor)?;
        let (_offset_filters, validity_filters) = (FilterList::parse(cursor)?, FilterList::parse(cursor)?);
        let dimensions = (0..cursor.count("dimensions", MAX_DIMENSIONS)?)
            .map(|_| Dimension::parse(cursor, &coordinate_filters))
            .collect::<Parsed<Vec<_>>>()?;
        let attributes = (0..cursor.count("attributes", MAX_ATTRIBUTES)?)
            .map(|_| Attribute::parse(cursor, version))
            .collect::<Parsed<Vec<_>>>()?;
        let names: HashSet<_> = attributes.iter().map(|attribute| &attribute.name).collect();
        if dimensions.is_empty() || names.len() < attributes.len() {
            return Err(damaged("it has no dimension, or two attributes of one name"));
        }
        for _label in 0..if version >= 18 { cursor.u32()? } else { 0 } {
            let _ = (cursor.u32()?, cursor.counted(4)?, cursor.u8()?, cursor.counted(8)?, cursor.counted(4)?);
            cursor.take(7)?;
        }
        let enumerations = (0..if version >= 20 { cursor.count("enumerations", MAX_ATTRIBUTES)? } else { 0 })
            .map(|_| Ok((cursor.text(4)?, cursor.text(4)?)))
            .collect::<Parsed<_>>()?;
        let mut schema = Self {
            duplicates,
            sparse,
            tile_order,
            cell_order,
            capacity,
            coordinate_filters,
            validity_filters,
            dimensions,
            attributes,
            enumerations,
            current_domain: None,
        };
        if version >= 22 {
            let (_version, absent) = (cursor.u32()?, cursor.flag()?);
            if !absent {
                let _kind = cursor.u8()?;
                schema.current_domain = Some(schema.region(cursor)?);
            }
        }
        Cursor(cursor.0).finish()?;
        Ok(schema)
    }

    /// Reads a box, which must lie in the domain.
    pub fn region(&self, cursor: &mut Cursor) -> Parsed<Region> {
        let range = |dimension: &Dimension| {
            let (low, high) = (coordinate(cursor, dimension.datatype)?, coordinate(cursor, dimension.datatype)?);
            let (start, end) = (low - dimension.low, high - dimension.low + 1);
            if start < 0 || end <= start || end > dimension.length.into() {
                return Err(damaged(format!("the coordinates {low} to {high} are no range within the domain")));
            }
            Ok(start as u64..end as u64)
        };
        self.dimensions.iter().map(range).collect()
    }

    /// Whether cells lie where they do under `other`. Evolving a schema never changes that.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        let layout = |schema: &Self| {
            let grid = Vec::from_iter(schema.dimensions.iter().map(|it| (it.datatype, it.low, it.extent)));
            (schema.sparse, schema.tile_order, schema.cell_order, grid)
        };
        layout(self) == layout(other)
    }
}

fn coordinate(cursor: &mut Cursor, datatype: Datatype) -> Parsed<i128> {
    let bits = cursor.integer(datatype.width())?;
    Ok(if datatype.is_signed() { signed(bits, datatype.width()).into() } else { bits.into() })
}

impl Dimension {
    fn parse(cursor: &mut Cursor, default_filters: &FilterList) -> Parsed<Self> {
        let (name, datatype, _values) = (cursor.text(4)?, Datatype::parse(cursor.u8()?)?, cursor.u32()?);
        if !datatype.is_integer() && datatype != Datatype::Time {
            let kind = if datatype.is_float() { "float" } else { "string" };
            return Err(FormatKind::Unsupported.because(format!(
                "{} is a {kind} dimension, so it does not number rows; use integers",
                quoted(&name)
            )));
        }
        let filters = Some(FilterList::parse(cursor)?).filter(|own| !own.is_empty());
        let mut domain = Cursor(cursor.counted(8)?);
        let (low, high) = (coordinate(&mut domain, datatype)?, coordinate(&mut domain, datatype)?);
        let length = (high - low + 1).clamp(0, u64::MAX.into()) as u64;
        let extent = if cursor.flag()? { length } else { integer(cursor.take(datatype.width() as u64)?) };
        if length == 0 || extent == 0 {
            return Err(damaged(format!("dimension {} has an empty domain or empty tiles", quoted(&name))));
        }
        Ok(Self { datatype, filters: filters.unwrap_or_else(|| default_filters.clone()), low, length, extent })
    }
}

impl Attribute {
    fn parse(cursor: &mut Cursor, version: u32) -> Parsed<Self> {
        let name = Some(cursor.text(4)?).filter(|name| !name.is_empty()).unwrap_or_else(|| "__attr".into());
        let (datatype, values, filters) = (Datatype::parse(cursor.u8()?)?, cursor.u32()?, FilterList::parse(cursor)?);
        let (fill, nullable, fill_is_valid) = (cursor.counted(8)?.to_vec(), cursor.flag()?, cursor.flag()?);
        let _data_order = cursor.take((version >= 17).into())?;
        let enumeration = if version >= 20 { cursor.text(4)? } else { String::new() };
        if values == 0 || (values != VARIABLE && fill.len() != values as usize * datatype.width()) {
            return Err(damaged(format!("the fill value of {} is not one cell", quoted(&name))));
        }
        Ok(Self { name, datatype, values, filters, fill, nullable, fill_is_valid, enumeration })
    }

    /// The type of its values, or why it cannot be a column.
    pub fn dtype(&self) -> Parsed<DType> {
        match self.datatype {
            Datatype::Text(_) if self.values == VARIABLE => Err(FormatKind::Unsupported
                .because("it is a variable-length attribute; store text as a categorical, which gives codes")),
            _ if self.values == VARIABLE => {
                Err(FormatKind::Unsupported.because("it is a variable-length attribute; rows need one shape"))
            }
            Datatype::Number(dtype) => Ok(dtype),
            Datatype::Time => Err(FormatKind::Unsupported.because("it holds dates or times; store them as numbers")),
            Datatype::Text(_) => {
                Err(FormatKind::Unsupported.because("it holds text or opaque bytes; store them as numbers"))
            }
        }
    }
}
