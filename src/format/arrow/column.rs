//! Has arrow-rs decode one column of a batch.
//!
//! Its own projection steps over all the other columns each time, and gives no chance to refuse a buffer before that is
//! decompressed. So it is handed a header that has this column alone.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow_array::ArrayRef;
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type};
use arrow_buffer::Buffer;
use arrow_ipc::reader::read_record_batch;
use arrow_ipc::{BodyCompression, BodyCompressionArgs, FieldNode, MetadataVersion, RecordBatch, RecordBatchArgs};
use arrow_schema::{DataType, Field, Schema};
use flatbuffers::{FlatBufferBuilder, Follow, Vector};

use super::messages::Batch;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::batches::item_of;
use crate::format::table::damaged;
use crate::memory;

/// A compressed buffer is decoded whole.
const MAX_BUFFER_BYTES: u64 = 2 << 30;
/// An LZ4 frame takes three blocks of up to 4 MiB, and the usual zstd window is smaller.
const DECODER_BYTES: usize = 13 << 20;

/// How much of a batch's header comes before some column.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    nodes: usize,
    /// Without those that the batch itself must count.
    buffers: usize,
    /// Each of these has a number of buffers that the batch gives.
    views: usize,
    /// Before version 5, each of these has a buffer for nulls too.
    maskless: usize,
}

impl Place {
    /// The place that follows a column of this type.
    pub(super) fn after(mut self, data_type: &DataType) -> Self {
        let layout = arrow_data::layout(data_type);
        self.nodes += 1;
        self.buffers += layout.buffers.len() + usize::from(layout.can_contain_null_mask);
        self.views += usize::from(layout.variadic);
        self.maskless += usize::from(matches!(data_type, DataType::Union(..) | DataType::RunEndEncoded(..)));
        let children: Vec<_> = match data_type {
            DataType::Struct(fields) => fields.iter().collect(),
            DataType::Union(fields, _) => fields.iter().map(|(_, field)| field).collect(),
            DataType::RunEndEncoded(ends, values) => vec![ends, values],
            DataType::Map(item, _) | DataType::ListView(item) | DataType::LargeListView(item) => vec![item],
            other => item_of(other).into_iter().collect(),
        };
        children.into_iter().fold(self, |place, child| place.after(child.data_type()))
    }

    fn first_buffer(self, batch: &Batch) -> usize {
        let of_views = batch.header.variadicBufferCounts().into_iter().flatten().take(self.views);
        let masks = if batch.version < MetadataVersion::V5 { self.maskless } else { 0 };
        self.buffers + masks + of_views.map(|count| count as u32 as usize).sum::<usize>()
    }
}

/// `file` is all of the file at `path`. The column starts at `start`, and may have a dictionary with an id.
/// Messages count the batch's rows from `first_row`.
pub(super) fn decode(
    path: &Path,
    file: &Buffer,
    (batch, first_row): (&Batch, u64),
    (field, start): (&Field, Place),
    dictionary: Option<(i64, ArrayRef)>,
) -> Result<ArrayRef> {
    let (header, end) = (batch.header, start.after(field.data_type()));
    let missing = || damaged(path, "a batch lacks one of its columns");
    let nodes: Vec<FieldNode> = some_of(header.nodes(), start.nodes..end.nodes, |it| *it).ok_or_else(missing)?;
    let buffers = start.first_buffer(batch)..end.first_buffer(batch);
    let buffers: Vec<arrow_ipc::Buffer> = some_of(header.buffers(), buffers, |it| *it).ok_or_else(missing)?;
    let views = some_of(header.variadicBufferCounts(), start.views..end.views, |it| it).ok_or_else(missing)?;
    if nodes.iter().any(|node| !(0..=node.length()).contains(&node.null_count())) {
        return Err(damaged(path, "a column has an impossible count of values or nulls"));
    }
    let body = file.slice_with_length(batch.body.start, batch.body.len());
    require_room(path, &body, &buffers, batch.codec.is_some())?;

    let alone = Alone { batch, body: &body, length: header.length(), nodes: &nodes, buffers: &buffers, views: &views };
    alone.read(nullable(field), dictionary).map_err(|cause| match alone.first_unsound_list(field.data_type()) {
        Some(row) => {
            let (row, name) = (first_row + row as u64, quoted(field.name()));
            let reason = format!(
                "the file is damaged: the offsets of row {row} (counted from 0) in column {name} fall, or lie past the \
                 values; copy or download it again"
            );
            Error::format(path, FormatKind::Damaged.because(reason))
        }
        None => damaged(path, cause),
    })
}

/// The parts of a header that has one column.
struct Alone<'a> {
    batch: &'a Batch<'a>,
    body: &'a Buffer,
    length: i64,
    nodes: &'a [FieldNode],
    buffers: &'a [arrow_ipc::Buffer],
    views: &'a [i64],
}

impl Alone<'_> {
    fn read(&self, field: Field, dictionary: Option<(i64, ArrayRef)>) -> Result<ArrayRef, String> {
        let mut builder = FlatBufferBuilder::new();
        let compression = |codec| BodyCompressionArgs { codec, ..Default::default() };
        let header = RecordBatchArgs {
            length: self.length,
            nodes: Some(builder.create_vector(self.nodes)),
            buffers: Some(builder.create_vector(self.buffers)),
            compression: self.batch.codec.map(|codec| BodyCompression::create(&mut builder, &compression(codec))),
            variadicBufferCounts: Some(builder.create_vector(self.views)),
        };
        let header = RecordBatch::create(&mut builder, &header);
        builder.finish_minimal(header);
        let header = flatbuffers::root::<RecordBatch>(builder.finished_data()).map_err(|cause| cause.to_string())?;
        let (schema, dictionaries) = (Arc::new(Schema::new(vec![field])), HashMap::from_iter(dictionary));
        let decoded = read_record_batch(self.body, header, schema, &dictionaries, None, &self.batch.version);
        Ok(Arc::clone(decoded.map_err(|cause| cause.to_string())?.column(0)))
    }

    /// The decoder names no row when it refuses a column of lists, so their offsets are read as plain numbers.
    fn first_unsound_list(&self, data_type: &DataType) -> Option<usize> {
        let offset_type = match data_type {
            DataType::List(_) => DataType::Int32,
            DataType::LargeList(_) => DataType::Int64,
            _ => return None,
        };
        let (length, items) = (self.nodes.first()?.length().checked_add(1)?, self.nodes.get(1)?.length());
        let nodes = &[FieldNode::new(length, 0)];
        let numbers = Alone { length, nodes, buffers: self.buffers.get(..2)?, views: &[], ..*self };
        let offsets = numbers.read(Field::new("", offset_type, true), None).ok()?;
        let narrow = offsets.as_primitive_opt::<Int32Type>();
        let at = |nth| narrow.map_or_else(|| offsets.as_primitive::<Int64Type>().value(nth), |it| it.value(nth).into());
        (0..offsets.len() - 1).find(|&row| at(row) < 0 || !(at(row)..=items).contains(&at(row + 1)))
    }
}

fn some_of<'a, T: Follow<'a> + 'a, U>(
    all: Option<Vector<'a, T>>,
    range: Range<usize>,
    own: impl Fn(T::Inner) -> U,
) -> Option<Vec<U>> {
    let all = all.unwrap_or_default();
    (range.end <= all.len()).then(|| range.map(|index| own(all.get(index))).collect())
}

/// pyarrow writes nulls in a field that says it has none, and they are better reported by their row than as damage.
fn nullable(field: &Field) -> Field {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(nullable(item).into()),
        DataType::LargeList(item) => DataType::LargeList(nullable(item).into()),
        DataType::FixedSizeList(item, length) => DataType::FixedSizeList(nullable(item).into(), *length),
        other => other.clone(),
    };
    field.clone().with_data_type(data_type).with_nullable(true)
}

/// Fails unless the buffers are within the limit, and there is memory for those that are decompressed or aligned.
fn require_room(path: &Path, body: &[u8], buffers: &[arrow_ipc::Buffer], compressed: bool) -> Result<()> {
    let mut bytes = 0;
    for buffer in buffers {
        let stored = body.get(buffer.offset() as usize..).and_then(|rest| rest.get(..buffer.length() as usize));
        let stored = stored.ok_or_else(|| damaged(path, "a buffer lies beyond its batch"))?;
        bytes += match stored.first_chunk().filter(|_| compressed).map(|length| u64::from_le_bytes(*length)) {
            // The greatest length marks a buffer that was left as it is.
            None | Some(u64::MAX) if stored.as_ptr().addr().is_multiple_of(8) => 0,
            None | Some(u64::MAX) => stored.len(),
            Some(length @ ..=MAX_BUFFER_BYTES) => length as usize,
            Some(length) => {
                let reason =
                    format!("a buffer claims {length} bytes, past the limit of 2 GiB; save it in smaller batches");
                return Err(Error::format(path, FormatKind::Limit.because(reason)));
            }
        };
    }
    memory::require(bytes + DECODER_BYTES.min(4 * bytes), "a decompressed Arrow buffer")
        .map_err(|error| error.advising("save the file in smaller batches"))
}
