//! Finds the messages of a mapped file or stream, within our limits and without touching their bodies.

use std::ops::Range;
use std::path::Path;

use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::{CompressionType, Endianness, Footer, Message, MetadataVersion, RecordBatch};
use arrow_schema::Schema;
use flatbuffers::{Follow, InvalidFlatbuffer, Verifiable, VerifierOptions};

use super::marks::MAGIC;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::table::{check_width, damaged};
use crate::store::Mapped;
use crate::{memory, watch};

const MAX_HEADER_BYTES: usize = 100 << 20;
const MARKER: &[u8] = &[0xFF; 4];
/// Where a message of metadata version 4 names its codec, since its batch has no field for that (ARROW-17100).
const CODEC_KEY: &str = "ARROW:experimental_compression";

/// A record batch, or the values of a dictionary.
pub(super) struct Batch<'a> {
    pub(super) header: RecordBatch<'a>,
    pub(super) version: MetadataVersion,
    pub(super) codec: Option<CompressionType>,
    /// Its place in the file.
    pub(super) body: Range<usize>,
}

pub(super) struct Dictionary<'a> {
    pub(super) id: i64,
    /// Whether it adds to the one before it, or replaces that.
    pub(super) extends: bool,
    /// The record batches that come before it.
    pub(super) after: usize,
    pub(super) batch: Batch<'a>,
}

pub(super) struct Messages<'a> {
    file: &'a Mapped,
    pub(super) schema: Option<Schema>,
    pub(super) dictionaries: Vec<Dictionary<'a>>,
    pub(super) batches: Vec<Batch<'a>>,
}

impl<'a> Messages<'a> {
    pub(super) fn read(file: &'a Mapped) -> Result<Self> {
        let (path, mut bytes) = (file.path(), file.bytes());
        let mut all = Self { file, schema: None, dictionaries: Vec::new(), batches: Vec::new() };
        if !bytes.starts_with(MAGIC) {
            while all.take(&mut bytes)? {}
            return if bytes.is_empty() {
                Ok(all)
            } else {
                Err(damaged(path, "more bytes follow the end of its stream"))
            };
        }
        let ends = bytes.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk);
        let (front, length) = ends.ok_or_else(|| cut_off(path))?;
        let start = front.len().checked_sub(header_bytes(path, *length)?);
        let footer =
            verified::<Footer>(path, &front[start.ok_or_else(|| damaged(path, "its footer is longer than it"))?..])?;
        all.schema = footer.schema().map(|it| schema(path, it)).transpose()?;
        for block in [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten() {
            let rest = bytes.get(block.offset() as usize..);
            if !all.take(&mut rest.ok_or_else(|| damaged(path, "a batch lies beyond its end"))?)? {
                return Err(damaged(path, "a batch is missing"));
            }
        }
        Ok(all)
    }

    /// Takes one message off the front of the rest of the file. False at the mark that ends a stream.
    fn take(&mut self, rest: &mut &'a [u8]) -> Result<bool> {
        watch::check()?;
        let (path, file_bytes) = (self.file.path(), self.file.bytes().len());
        let Some(message) = header(path, rest)? else { return Ok(false) };
        let start = file_bytes - rest.len();
        rest.split_off(..message.bodyLength() as usize).ok_or_else(|| cut_off(path))?;
        let batch = |header| {
            let (version, body) = (message.version(), start..file_bytes - rest.len());
            codec(path, message, header).map(|codec| Batch { header, version, codec, body })
        };
        if let Some(header) = message.header_as_record_batch() {
            memory::push(&mut self.batches, batch(header)?, "the list of a table's batches")?;
        } else if let Some(header) = message.header_as_dictionary_batch() {
            let batch = batch(header.data().ok_or_else(|| damaged(path, "a dictionary has no values"))?)?;
            let dictionary =
                Dictionary { id: header.id(), extends: header.isDelta(), after: self.batches.len(), batch };
            memory::push(&mut self.dictionaries, dictionary, "the list of a table's dictionaries")?;
        } else if let Some(header) = message.header_as_schema().filter(|_| self.schema.is_none()) {
            self.schema = Some(schema(path, header)?);
        } else {
            return Err(damaged(path, "a message is no part of a table"));
        }
        Ok(true)
    }
}

/// The schema in a lone message, as a Parquet file has it.
#[cfg(feature = "parquet")]
pub(in crate::format) fn embedded_schema(path: &Path, mut bytes: &[u8]) -> Result<Schema> {
    let found = header(path, &mut bytes)?.and_then(|message| message.header_as_schema());
    schema(path, found.ok_or_else(|| damaged(path, "its Arrow schema is missing"))?)
}

fn header<'a>(path: &Path, bytes: &mut &'a [u8]) -> Result<Option<Message<'a>>> {
    let (length, rest) =
        bytes.strip_prefix(MARKER).unwrap_or(bytes).split_first_chunk().ok_or_else(|| cut_off(path))?;
    *bytes = rest;
    let header = bytes.split_off(..header_bytes(path, *length)?).ok_or_else(|| cut_off(path))?;
    (!header.is_empty()).then(|| verified::<Message>(path, header)).transpose()
}

fn header_bytes(path: &Path, length: [u8; 4]) -> Result<usize> {
    match u32::from_le_bytes(length) as usize {
        length @ ..=MAX_HEADER_BYTES => Ok(length),
        length => {
            let reason = format!("a header claims {length} bytes, past the limit of 100 MiB");
            Err(Error::format(path, FormatKind::Limit.because(reason)))
        }
    }
}

/// A flatbuffer can describe a huge tree in few bytes, by pointing to one part many times.
fn verified<'a, T: 'a + Follow<'a> + Verifiable>(path: &Path, bytes: &'a [u8]) -> Result<T::Inner> {
    const MAX_DEPTH: usize = 64;
    const MAX_PARTS: usize = 1 << 21;

    let max_apparent_size = (16 * bytes.len()).clamp(1 << 20, 2 * MAX_HEADER_BYTES);
    let limits =
        VerifierOptions { max_depth: MAX_DEPTH, max_tables: MAX_PARTS, max_apparent_size, ..Default::default() };
    memory::require_for_header(bytes.len())?;
    flatbuffers::root_with_opts::<T>(&limits, bytes).map_err(|cause| match cause {
        InvalidFlatbuffer::DepthLimitReached | InvalidFlatbuffer::TooManyTables => {
            let reason = format!("its schema is past the limit of {MAX_DEPTH} levels or {MAX_PARTS} parts");
            Error::format(path, FormatKind::Limit.because(reason))
        }
        cause => damaged(path, cause),
    })
}

fn schema(path: &Path, header: arrow_ipc::Schema) -> Result<Schema> {
    if header.endianness() == Endianness::Big {
        return Err(Error::format(
            path,
            FormatKind::Unsupported.because("it is big-endian; save it again on this machine"),
        ));
    }
    check_width(path, header.fields().map_or(0, |fields| fields.len()))?;
    try_fb_to_schema(header).map_err(|cause| damaged(path, cause))
}

fn codec(path: &Path, message: Message, batch: RecordBatch) -> Result<Option<CompressionType>> {
    if let Some(compression) = batch.compression() {
        return Ok(Some(compression.codec()));
    }
    let mut metadata = message.custom_metadata().into_iter().flatten();
    let named =
        metadata.find(|pair| pair.key() == Some(CODEC_KEY)).filter(|_| message.version() == MetadataVersion::V4);
    match named.map(|pair| pair.value().unwrap_or_default().to_ascii_lowercase()).as_deref() {
        None | Some("uncompressed") => Ok(None),
        Some("lz4" | "lz4_frame") => Ok(Some(CompressionType::LZ4_FRAME)),
        Some("zstd") => Ok(Some(CompressionType::ZSTD)),
        Some(other) => {
            let reason = format!("it is compressed with {}; save it with lz4, zstd or no codec", quoted(other));
            Err(Error::format(path, FormatKind::Unsupported.because(reason)))
        }
    }
}

fn cut_off(path: &Path) -> Error {
    Error::format(path, FormatKind::CutOff.because("this Arrow file is cut off; copy or download it again"))
}
