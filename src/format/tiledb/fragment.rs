//! A fragment, the result of one write: its footer, and the files that the footer indexes.

use std::ops::Range;
use std::sync::Arc;

use super::cursor::{Cursor, Parsed, damaged};
use super::datatype::Datatype;
use super::generic::{self, require_version};
use super::pipeline::FilterList;
use super::schema::{Attribute, Region, Schema};
use super::tiles::{DataFile, Tiling};
use crate::codec::integer;
use crate::dtype::DType;
use crate::error::{Error, Failure, FormatKind, Reason, Result, quoted};
use crate::memory;
use crate::store::{File, Location};

/// Why an attribute is no column: a fault of the files, or one of its own that leaves the others readable.
#[derive(Debug)]
pub(super) enum Unreadable {
    Array(Error),
    Attribute(Reason),
}

impl From<Error> for Unreadable {
    fn from(error: Error) -> Self {
        Self::Array(error)
    }
}

impl From<Reason> for Unreadable {
    fn from(reason: Reason) -> Self {
        Self::Attribute(reason)
    }
}

#[derive(Debug)]
pub(super) struct Fragment {
    folder: Location,
    metadata: Arc<File>,
    version: u32,
    /// The one that it was written with.
    pub schema: Arc<Schema>,
    pub time: u64,
    /// The box around its cells.
    pub region: Region,
    pub tiling: Tiling,
    has_times: bool,
    rtree: u64,
    /// For each slot, its file's length and where the file's tile offsets are.
    data: Vec<(u64, u64)>,
    validity: Vec<(u64, u64)>,
}

impl Fragment {
    /// None if it has no cells. `schema` finds one by its file's name.
    pub fn open(folder: Location, time: u64, schema: impl FnOnce(&str) -> Result<Arc<Schema>>) -> Result<Option<Self>> {
        let metadata = folder.join("__fragment_metadata.tdb").open()?;
        let fault = |reason| generic::fault(&metadata, reason);
        let end = metadata.len().saturating_sub(8);
        let start = end.checked_sub(integer(&metadata.bytes(end..end + 8)?)).filter(|_| metadata.len() >= 8);
        let footer = metadata.bytes(start.ok_or_else(|| fault(damaged("it does not end in a footer")))?..end)?;
        // What is kept of it is no larger than it is.
        memory::require(footer.len(), "the footer of a fragment")?;
        let mut footer = Cursor(&footer);
        let version = footer.u32().and_then(require_version).map_err(fault)?;
        let schema = schema(&footer.text(8).map_err(fault)?)?;
        Self::parse(footer, folder, &metadata, version, schema, time).map_err(fault)
    }

    fn parse(
        mut footer: Cursor,
        folder: Location,
        metadata: &Arc<File>,
        version: u32,
        schema: Arc<Schema>,
        time: u64,
    ) -> Parsed<Option<Self>> {
        if footer.flag()? == schema.sparse {
            return Err(FormatKind::Unsupported
                .because("it mixes dense and sparse fragments; consolidate it with a later TileDB"));
        }
        if footer.flag()? {
            return Ok(None);
        }
        let region = schema.region(&mut footer)?;
        let (tiles, last_cells) = (footer.u64()?, footer.u64()?);
        let tiling = match schema.sparse {
            true => Some(Tiling { tiles, cells: schema.capacity, last_cells }),
            false => dense_tiling(&schema, &region),
        };
        let tiling = tiling.filter(|it| it.tiles > 0 && (1..=it.cells).contains(&it.last_cells));
        let tiling = tiling.ok_or_else(|| damaged("its counts of tiles and cells are impossible"))?;
        let has_times = version >= 14 && footer.flag()?;
        if version >= 15 && footer.flag()? {
            return Err(
                FormatKind::Unsupported.because("it keeps the cells of a delete commit; copy its data to a new array")
            );
        }
        // One slot between the attributes and the dimensions is unused.
        let slots = (schema.attributes.len() + 1 + schema.dimensions.len() + usize::from(has_times)) as u64;
        let (sizes, _, validity_sizes) = (footer.u64s(slots)?, footer.u64s(slots)?, footer.u64s(slots)?);
        let rtree = footer.u64()?;
        let (offsets, _, validity_offsets) = (footer.u64s(slots)?, footer.u64s(2 * slots)?, footer.u64s(slots)?);
        let data = sizes.zip(offsets).collect();
        let validity = validity_sizes.zip(validity_offsets).collect();
        let metadata = Arc::clone(metadata);
        Ok(Some(Self { folder, metadata, version, schema, time, region, tiling, has_times, rtree, data, validity }))
    }

    /// Parses the generic tile at `position` of the metadata.
    fn index<T>(&self, position: u64, parse: impl FnOnce(Cursor) -> Result<T, Failure>) -> Result<T> {
        let contents = generic::read_at(&self.metadata, position);
        let parsed = contents.and_then(|contents| parse(Cursor(&contents)));
        parsed.map_err(|failure| failure.or(|reason| Error::format(self.metadata.path(), reason)))
    }

    fn file(
        &self,
        name: String,
        (bytes, position): (u64, u64),
        filters: &FilterList,
        datatype: Datatype,
        values: u32,
    ) -> Result<DataFile, Unreadable> {
        let cell_bytes = datatype.width() * values as usize;
        let pipeline = filters.pipeline(datatype, cell_bytes, self.version)?;
        let borders = self.index(position, |mut cursor| {
            let count = cursor.u64()?;
            Ok(memory::collect(cursor.u64s(count)?.chain([bytes]), "an index of tiles")?)
        })?;
        Ok(DataFile::open(&self.folder.join(name + ".tdb"), borders, self.tiling, cell_bytes as u64, pipeline)?)
    }

    /// The slot and the definition that an attribute had at this write, if it was there.
    fn find(&self, attribute: &Attribute) -> Parsed<Option<(usize, &Attribute)>> {
        let kind = |it: &Attribute| (it.datatype, it.values, it.nullable);
        match self.schema.attributes.iter().enumerate().find(|(_, then)| then.name == attribute.name) {
            Some((_, then)) if kind(then) != kind(attribute) => Err(FormatKind::Unsupported.because(format!(
                "earlier writes hold another type as {}; copy its data to a new array",
                quoted(&then.name)
            ))),
            found => Ok(found),
        }
    }

    pub fn values(&self, attribute: &Attribute) -> Result<Option<DataFile>, Unreadable> {
        let open = |(slot, then): (usize, &Attribute)| {
            self.file(format!("a{slot}"), self.data[slot], &then.filters, then.datatype, then.values)
        };
        self.find(attribute)?.map(open).transpose()
    }

    /// A byte for each cell of a nullable attribute, which is zero for a null.
    pub fn validity(&self, attribute: &Attribute) -> Result<Option<DataFile>, Unreadable> {
        let (filters, byte) = (&self.schema.validity_filters, Datatype::Number(DType::U8));
        let open = |(slot, _)| self.file(format!("a{slot}_validity"), self.validity[slot], filters, byte, 1);
        self.find(attribute)?.map(open).transpose()
    }

    pub fn coordinates(&self, index: usize) -> Result<DataFile> {
        let (dimension, slot) = (&self.schema.dimensions[index], self.schema.attributes.len() + 1 + index);
        self.needed(self.file(format!("d{index}"), self.data[slot], &dimension.filters, dimension.datatype, 1))
    }

    /// When each cell was written, where consolidation has kept that.
    pub fn times(&self) -> Result<Option<DataFile>> {
        let (slot, filters) = (self.data[self.data.len() - 1], &self.schema.coordinate_filters);
        let open = || self.needed(self.file("t".into(), slot, filters, Datatype::Number(DType::U64), 1));
        self.has_times.then(open).transpose()
    }

    fn needed(&self, file: Result<DataFile, Unreadable>) -> Result<DataFile> {
        file.map_err(|fault| match fault {
            Unreadable::Array(error) => error,
            Unreadable::Attribute(reason) => Error::format(&self.folder, reason),
        })
    }

    /// The rows of the box around each sparse tile, from the last level of the R-tree.
    pub fn row_ranges(&self) -> Result<Vec<Range<u64>>> {
        let box_bytes: u64 = self.schema.dimensions.iter().map(|it| 2 * it.datatype.width() as u64).sum();
        self.index(self.rtree, |mut cursor| {
            let (_fanout, mut level) = (cursor.u32()?, Cursor(&[]));
            for _ in 0..cursor.u32()? {
                let count = cursor.u64()?;
                level = Cursor(cursor.take(count.saturating_mul(box_bytes))?);
            }
            let mut rows = Vec::new();
            for _ in 0..self.tiling.tiles {
                memory::push(
                    &mut rows,
                    self.schema.region(&mut level)?.swap_remove(0),
                    "the rows of an array's tiles",
                )?;
            }
            level.finish()?;
            Ok(rows)
        })
    }
}

/// A dense fragment stores, whole, each tile of the grid that it touches.
fn dense_tiling(schema: &Schema, region: &Region) -> Option<Tiling> {
    let (mut tiles, mut cells) = (1u64, 1u64);
    for (dimension, range) in schema.dimensions.iter().zip(region) {
        tiles = tiles.checked_mul(range.end.div_ceil(dimension.extent) - range.start / dimension.extent)?;
        cells = cells.checked_mul(dimension.extent)?;
    }
    Some(Tiling { tiles, cells, last_cells: cells })
}
