//! The footer of a Parquet file, and the choice of its columns.

use std::ops::Range;
use std::sync::Arc;

use parquet::basic::{ConvertedType, LogicalType, Type as Physical};
use parquet::column::reader::{ColumnReader, get_column_reader};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::reader::SerializedPageReader;
use parquet::schema::types::ColumnDescriptor;

use super::column::Chunk;
use super::guard::guard;
use super::limits::{check_footer, check_pages};
use super::pages::Pages;
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result};
use crate::format::table::{Chooser, Heading, MAX_NESTING, Output, damaged, in_parallel};
use crate::format::{OpenOptions, Opened, spill};
use crate::memory;
use crate::store::{Location, Mapped};

const MAX_FOOTER_BYTES: usize = 100 << 20;

struct Reader<'a> {
    file: &'a Mapped,
    pages: Arc<Pages>,
    metadata: ParquetMetaData,
    /// The rows of each row group.
    groups: Vec<Range<u64>>,
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let file = &spill::mapped(location, options)?;
    let path = file.path();
    let (reader, leaves, headings) = guard(path, || {
        let reader = Reader::new(file)?;
        let (leaves, headings) = reader.choose(options)?;
        Ok((reader, leaves, headings))
    })?;
    let output = Output::new(file, reader.rows(), headings.clone(), options)?;
    in_parallel(reader.groups.len() * leaves.len(), |task| {
        let (group, column) = (task / leaves.len(), task % leaves.len());
        let mut writer = output.writer(column, reader.groups[group].clone());
        if !reader.groups[group].is_empty() {
            let copy = |chunk: Chunk, pages| chunk.copy(pages, &headings[column], &mut writer);
            guard(path, || reader.with_chunk(group, leaves[column], copy))?;
        }
        writer.finish()
    })?;
    file.check()?;
    output.finish().map(Opened::Arrays)
}

impl<'a> Reader<'a> {
    fn new(file: &'a Mapped) -> Result<Self> {
        let path = file.path();
        let Some((front, [a, b, c, d, b'P', b'A', b'R', b'1'])) = file.bytes().split_last_chunk() else {
            let bytes = file.bytes().len();
            let reason = FormatKind::CutOff.because(format!(
                "this Parquet file is cut off: its {bytes} bytes end in no footer; copy or download it again"
            ));
            return Err(Error::format(path, reason));
        };
        let length = u32::from_le_bytes([*a, *b, *c, *d]) as usize;
        if length > MAX_FOOTER_BYTES {
            return Err(Error::format(
                path,
                FormatKind::Limit.because(format!("its footer claims {length} bytes, past the limit of 100 MiB")),
            ));
        }
        let start = front.len().checked_sub(length).ok_or_else(|| damaged(path, "its footer is longer than it"))?;
        check_footer(path, &front[start..])?;
        memory::require_for_header(length)?;
        let metadata = ParquetMetaDataReader::decode_metadata(&front[start..]).map_err(|cause| damaged(path, cause))?;

        let (mut groups, mut rows) = (Vec::new(), 0u64);
        for group in metadata.row_groups() {
            let end = rows.saturating_add(group.num_rows() as u64);
            groups.push(rows..end);
            rows = end;
        }
        if i64::try_from(rows) != Ok(metadata.file_metadata().num_rows()) {
            return Err(damaged(path, "its row groups do not add up to its rows"));
        }
        Ok(Self { file, pages: Arc::new(Pages::new(file)), metadata, groups })
    }

    fn rows(&self) -> u64 {
        self.groups.last().map_or(0, |rows| rows.end)
    }

    /// The leaves of the schema that are converted, with their headings.
    fn choose(&self, options: &OpenOptions) -> Result<(Vec<usize>, Vec<Heading>)> {
        let schema = self.metadata.file_metadata().schema_descr();
        let mut chooser = Chooser::new(self.file.path(), options, |name| {
            schema.root_schema().get_fields().iter().any(|field| field.name() == name)
        });
        let (mut leaves, mut headings) = (Vec::new(), Vec::new());
        let all: Vec<_> = (0..schema.num_columns()).collect();
        for siblings in all.chunk_by(|&a, &b| schema.get_column_root_idx(a) == schema.get_column_root_idx(b)) {
            let leaf = siblings[0];
            let (root, column) = (schema.get_column_root(leaf), schema.column(leaf));
            let lists = column.max_rep_level() as usize;
            let found = match heading(root.name(), &column) {
                _ if siblings.len() > 1 || (lists == 0 && root.is_group()) => Err("records"),
                _ if lists > MAX_NESTING => Err("lists nested more than 32 deep"),
                Ok(heading) if heading.text && lists > 0 => Err("lists of text"),
                found => found,
            };
            let Some(mut heading) = chooser.choose(root.name(), found)? else { continue };
            if lists == 0 || chooser.shape(&mut heading, self.first_list(leaf)?, self.rows())? {
                leaves.push(leaf);
                headings.push(heading);
            }
        }
        chooser.finish(leaves.len())?;
        Ok((leaves, headings))
    }

    fn first_list(&self, leaf: usize) -> Result<Option<Vec<u64>>> {
        let groups = (0..self.groups.len()).filter(|&group| !self.groups[group].is_empty());
        let mut shapes = groups.map(|group| self.with_chunk(group, leaf, |chunk, pages| chunk.first_list(pages)));
        shapes.find_map(Result::transpose).transpose()
    }

    fn with_chunk<T>(
        &self,
        group: usize,
        leaf: usize,
        read: impl FnOnce(Chunk, ColumnReader) -> Result<T>,
    ) -> Result<T> {
        let (path, metadata) = (self.file.path(), self.metadata.row_group(group).column(leaf));
        let column = metadata.column_descr_ptr();
        let start = metadata.dictionary_page_offset().unwrap_or(metadata.data_page_offset()) as usize;
        let range = start..start.saturating_add(metadata.compressed_size() as usize);
        let rows = self.metadata.row_group(group).num_rows();
        check_pages(self.file, range.clone(), metadata, rows)?;
        let pages = SerializedPageReader::new(Arc::clone(&self.pages), metadata, rows as usize, None);
        let pages = get_column_reader(Arc::clone(&column), Box::new(pages.map_err(|cause| damaged(path, cause))?));
        let result = read(Chunk { path, column: &column }, pages);
        self.file.release(range);
        result
    }
}

/// The heading for a leaf's values, or else what they are.
fn heading(name: &str, column: &ColumnDescriptor) -> Result<Heading, &'static str> {
    use ConvertedType as Meaning;

    let dtype = match (column.physical_type(), column.converted_type(), column.logical_type_ref()) {
        (_, _, Some(LogicalType::Unknown)) => return Err("only nulls"),
        (Physical::FIXED_LEN_BYTE_ARRAY, _, Some(LogicalType::Float16)) => DType::F16,
        (_, Meaning::DECIMAL, _) if column.type_precision() > 38 => return Err("decimals of over 38 digits"),
        (_, Meaning::DECIMAL, _) => return Ok(Heading::decimals(name, column.type_scale())),
        (Physical::BYTE_ARRAY, Meaning::UTF8 | Meaning::ENUM, _) => return Ok(Heading::text(name)),
        (Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY, ..) => return Err("bytes"),
        (Physical::BOOLEAN, ..) => DType::Bool,
        (Physical::FLOAT, ..) => DType::F32,
        (Physical::DOUBLE, ..) => DType::F64,
        (Physical::INT32, Meaning::INT_8, _) => DType::I8,
        (Physical::INT32, Meaning::INT_16, _) => DType::I16,
        (Physical::INT32, Meaning::UINT_8, _) => DType::U8,
        (Physical::INT32, Meaning::UINT_16, _) => DType::U16,
        (Physical::INT32, Meaning::UINT_32, _) => DType::U32,
        (Physical::INT32, Meaning::INT_32, _) | (Physical::INT32, Meaning::NONE, None) => DType::I32,
        (Physical::INT64, Meaning::UINT_64, _) => DType::U64,
        (Physical::INT64, Meaning::INT_64, _) | (Physical::INT64, Meaning::NONE, None) => DType::I64,
        _ => return Err("dates or times"),
    };
    Ok(Heading::numbers(name, dtype))
}
