//! The writer's choices: the size of tiles and shards, and each column's filters.

use std::collections::HashSet;
use std::sync::Arc;

use super::description::{ColumnEntry, DENSE, MAX_SHARDS, Part, RAGGED, RESERVED, SPARSE};
use super::grid::Grid;
use super::pipeline::Pipeline;
use crate::codec::Filter;
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Reason, Result};
use crate::format::array_bytes;
use crate::format::burnpack::limits::{MAX_FILE_BYTES, MAX_TENSOR_BYTES, MAX_TENSORS};
use crate::view::{Form, Lists, Recipe, TimeUnit};

pub(super) const MAX_TILE_BYTES: u64 = 64 << 20;
/// A plain tile is only the reach of a checksum, so it is about a page. A filtered one must be worth compressing,
/// yet small enough that a modest cache mixes a thousand.
const PLAIN_TILE_BYTES: u64 = 8 << 10;
const FILTERED_TILE_BYTES: u64 = 32 << 10;
/// Below this a codec costs more than it saves, so the column stays plain.
const MIN_FILTERED_BYTES: u64 = 512;
/// Rows are encoded and written about this many bytes at a time.
pub(super) const BATCH_BYTES: u64 = 8 << 20;
/// Bounds the list of where each batch of each tensor waits for the end of its shard.
const MAX_PIECES: u64 = 1 << 21;
const DEFAULT_SHARD_BYTES: u64 = 20 << 30;
/// What a tile of rows that vary may add to a tensor.
pub(super) const MAX_VARYING_TILE_BYTES: u64 = 4 << 30;
/// What a ragged row is taken to have where none has been seen.
const TYPICAL_RAGGED_BYTES: u64 = 1 << 10;
/// A shard with sparse or ragged columns ends after the tile that fills it.
const MAX_SPARSE_SHARD_BYTES: u64 = 5 << 30;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Settings {
    pub codec: Option<Filter>,
    pub tile_rows: Option<u64>,
    pub shard_bytes: Option<u64>,
}

/// A column that is to be written.
#[derive(Debug)]
pub(crate) struct Declared {
    /// Of an entry, if it is ragged.
    field: Field,
    kind: &'static str,
    classes: Option<Vec<String>>,
    unit: Option<TimeUnit>,
    recipe: Arc<Recipe>,
    /// The entries in a typical row and in the longest, if it is sparse or ragged.
    entries: Option<[u64; 2]>,
}

impl Declared {
    pub fn new(field: Field, form: Option<Form>, sparse: Option<&Lists>) -> Self {
        let entries = sparse.map(|it| mean_and_longest(it).map(|entries| entries.min(field.row_elements() as u64)));
        let kind = if sparse.is_some() { SPARSE } else { DENSE };
        let (classes, unit, recipe) = form.map(|form| (form.classes, form.unit, form.recipe)).unwrap_or_default();
        Self { field, kind, classes: classes.as_deref().map(Vec::from), unit, recipe, entries }
    }

    /// A ragged column whose entries are each a row of `entry`, with its `rows` if they are known.
    pub fn ragged(entry: Field, form: Option<Form>, rows: Option<&Lists>) -> Result<Self> {
        let entry_bytes = entry.row_bytes() as u64;
        if entry_bytes == 0 {
            return Err(Error::column(entry.name(), "the entries of a ragged column must hold values"));
        }
        let entries = rows.map_or([TYPICAL_RAGGED_BYTES.div_ceil(entry_bytes); 2], mean_and_longest);
        if let Some(rows) = rows.filter(|_| entries[1] * entry_bytes > Field::MAX_ROW_BYTES as u64) {
            let row = rows.starts.windows(2).take_while(|pair| pair[1] - pair[0] < entries[1]).count();
            let reason = format!("row {row} (counted from 0) is past the limit of 1 GiB; cut it into shorter rows");
            return Err(Error::column(entry.name(), ColumnKind::Limit.because(reason)));
        }
        Ok(Self { kind: RAGGED, entries: Some(entries), ..Self::new(entry, form, None) })
    }

    fn streams(&self) -> usize {
        match self.kind {
            SPARSE => 3,
            RAGGED => 2,
            _ => 1,
        }
    }

    /// The bytes in a typical row and in the longest.
    fn row_bytes(&self) -> [u64; 2] {
        let (field, is_ragged) = (&self.field, self.kind == RAGGED);
        let entry_bytes = if is_ragged { field.row_bytes() } else { 4 + field.dtype().size() } as u64;
        self.entries.map_or([field.row_bytes() as u64; 2], |entries| entries.map(|it| 4 + it * entry_bytes))
    }
}

fn mean_and_longest(lists: &Lists) -> [u64; 2] {
    let longest = lists.starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
    [lists.total().div_ceil(lists.rows().max(1)), longest]
}

#[derive(Debug)]
pub(super) struct Planned {
    pub field: Field,
    pub entry: ColumnEntry,
}

impl Planned {
    /// If so, its field is that of an entry.
    pub fn is_ragged(&self) -> bool {
        self.entry.kind == RAGGED
    }
}

/// A run of bytes that is cut into tiles and chunks, and stored as two tensors.
#[derive(Debug)]
pub(super) struct Stream {
    /// Those of its data and its index.
    pub names: [String; 2],
    pub dtype: DType,
    pub row_shape: Vec<usize>,
    /// Of a row, or with `lengths` of an entry.
    pub unit_bytes: u64,
    /// The stream that tells how many entries each row has here, where that varies.
    pub lengths: Option<usize>,
    pub typical_row_bytes: u64,
    pub pipeline: Pipeline,
}

#[derive(Debug)]
pub(super) struct Layout {
    pub columns: Vec<Planned>,
    /// One for each dense column, two for each ragged one, and three for each sparse one.
    pub streams: Vec<Stream>,
    pub tile_rows: u64,
    /// Whole tiles, as is the next, so that a set's tiles count from its first row.
    pub batch_rows: u64,
    pub shard_rows: u64,
    /// With sparse or ragged columns, batches and shards also end by their bytes; shards at this many.
    pub sparse_shard_bytes: Option<u64>,
}

impl Layout {
    pub fn new(declared: Vec<Declared>, settings: Settings) -> Result<Self> {
        check_fields(&declared)?;
        settings.codec.map(Filter::require).transpose().map_err(|reason| Error::Usage(reason.text))?;
        let tile_rows = tile_rows(&declared, settings)?;
        let (mut columns, mut streams) = (Vec::new(), Vec::new());
        for column in declared {
            let codec = settings.codec.filter(|_| tile_rows * column.row_bytes()[0] >= MIN_FILTERED_BYTES);
            columns.push(plan(column, codec, &mut streams));
        }

        // What a tile adds to each tensor. Where rows vary, that is known only as they come.
        let growth = streams.iter().filter(|stream| stream.lengths.is_none()).flat_map(|stream| {
            let grid = Grid::new(tile_rows, stream.unit_bytes, tile_rows);
            let (mask, entry) = if stream.pipeline.is_empty() { (0, 8) } else { (1, 16) };
            [grid.bytes() + mask * grid.chunks(), entry * grid.chunks()]
        });
        let (widest, all) = (growth.clone().max().unwrap_or(0).max(1), growth.sum::<u64>().max(1));
        // A gibibyte is left for the header and the padding.
        let file_bytes = MAX_FILE_BYTES - (1 << 30);
        if all > file_bytes {
            return Err(Error::Data(format!("a row of {all} bytes is past Burn's limit of 100 GiB for a file")));
        }
        let (batch_tiles, shard_bytes) =
            ((BATCH_BYTES / all).max(1), settings.shard_bytes.unwrap_or(DEFAULT_SHARD_BYTES));
        let shard_tiles = (shard_bytes.min(file_bytes) / all)
            .min(MAX_TENSOR_BYTES / widest)
            .min(MAX_PIECES / (2 * streams.len() as u64) * batch_tiles)
            .max(1);
        let sparse_shard_bytes =
            (streams.len() > columns.len()).then_some(shard_bytes.clamp(1, MAX_SPARSE_SHARD_BYTES));
        let (batch_rows, shard_rows) = (batch_tiles * tile_rows, shard_tiles * tile_rows);
        Ok(Self { columns, streams, tile_rows, batch_rows, shard_rows, sparse_shard_bytes })
    }

    /// About what `rows` rows of `bytes` bytes take in a file before compression, with their indexes.
    pub fn stored_bytes(&self, rows: u64, bytes: u64) -> u64 {
        bytes + 17 * self.streams.len() as u64 * rows.div_ceil(self.tile_rows)
    }

    pub fn check_rows(&self, rows: u64) -> Result<()> {
        match rows.div_ceil(self.shard_rows) {
            ..=MAX_SHARDS => Ok(()),
            shards => Err(Error::Data(format!(
                "{rows} rows of {:?} and any other columns need {shards} shards, past the limit of {MAX_SHARDS}; use \
                 larger shards, or write several sets",
                self.columns[0].field.name()
            ))),
        }
    }
}

fn tile_rows(columns: &[Declared], settings: Settings) -> Result<u64> {
    let [typical, longest] = [0, 1].map(|at| columns.iter().map(|it| it.row_bytes()[at]).sum::<u64>().max(1));
    let most = (MAX_TILE_BYTES / longest).max(1);
    match settings.tile_rows {
        Some(rows) if (1..=most).contains(&rows) => Ok(rows),
        Some(rows) => {
            let limit = "a tile holds at most 64 MiB, or one row";
            Err(Error::usage(format!("tile rows is {rows}; it must be from 1 to {most}, as {limit}")))
        }
        None => {
            let base = if settings.codec.is_some() { FILTERED_TILE_BYTES } else { PLAIN_TILE_BYTES };
            // A table of many columns gets longer tiles, lest all its chunks be tiny.
            let bytes = (base * columns.len() as u64 / 8).clamp(base, BATCH_BYTES);
            // Powers of two, so that the tiles of files packed apart line up.
            Ok(1 << (bytes / typical).clamp(1, most).ilog2())
        }
    }
}

/// Describes a column, and adds its streams.
fn plan(column: Declared, codec: Option<Filter>, streams: &mut Vec<Stream>) -> Planned {
    let Declared { field, kind, classes, unit, recipe, entries } = column;
    let (dtype, row_shape) = (field.dtype(), field.row_shape());
    let widest = if kind == SPARSE { dtype.size().max(4) } else { dtype.size() };
    let entry = ColumnEntry {
        name: field.name().into(),
        kind: kind.into(),
        dtype: dtype.name().into(),
        row_shape: row_shape.into(),
        filters: codec.map(|codec| Pipeline::names(codec, widest)).unwrap_or_default(),
        classes,
        unit,
        recipe,
    };
    let first = streams.len();
    let stream = |part, filters: &[String], dtype: DType, row_shape: &[usize], entries: Option<u64>| {
        let unit_bytes = (dtype.size() * row_shape.iter().product::<usize>()) as u64;
        Stream {
            names: entry.tensor_names(part),
            dtype,
            row_shape: row_shape.into(),
            unit_bytes,
            lengths: entries.map(|_| first),
            typical_row_bytes: unit_bytes * entries.unwrap_or(1),
            pipeline: Pipeline::parse(filters, dtype).expect("the filters are our own"),
        }
    };
    match entries {
        None => streams.push(stream(Part::Rows, &entry.filters, dtype, row_shape, None)),
        Some([typical, _]) if kind == RAGGED => streams.extend([
            stream(Part::Lengths, &[], DType::U32, &[], None),
            stream(Part::Values, &entry.filters, dtype, row_shape, Some(typical)),
        ]),
        Some([typical, _]) => streams.extend([
            stream(Part::Lengths, &[], DType::U32, &[], None),
            stream(Part::Indices, &entry.filters, DType::U32, &[], Some(typical)),
            stream(Part::Values, &entry.filters, dtype, &[], Some(typical)),
        ]),
    }
    Planned { field, entry }
}

fn check_fields(columns: &[Declared]) -> Result<()> {
    let (count, most) = (columns.iter().map(Declared::streams).sum(), MAX_TENSORS / 2);
    if !(1..=most).contains(&count) {
        let reason = format!(
            "a packed file holds from 1 to {most} columns, a sparse one counting as 3 and a ragged one as 2, not {count}"
        );
        return Err(Error::Data(reason));
    }
    let mut names = HashSet::new();
    for Declared { field, kind, .. } in columns {
        let fault = |reason: Reason<_>| Error::column(field.name(), reason);
        if !names.insert(field.name()) {
            return Err(fault(ColumnKind::Duplicate.because("it is declared twice")));
        }
        if field.name().starts_with(RESERVED) {
            return Err(fault(format!("names that start with {RESERVED:?} are reserved; rename it").into()));
        }
        let outer = [1].into_iter().chain((*kind == RAGGED).then_some(1));
        let shape: Vec<_> = outer.chain(field.row_shape().iter().map(|&axis| axis as u64)).collect();
        array_bytes(field.dtype(), &shape).map_err(|reason| fault(reason.of_column()))?;
    }
    Ok(())
}
