//! One column of one record batch: its buffers, and the values in them.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use polars_arrow_format::ipc::{CompressionType, RecordBatchRef};

use super::fault::{Fault, Parsed};
use super::schema::{Kind, Node};
use crate::dtype::DType;
use crate::error::Error;
use crate::format::table::Writer;
use crate::{memory, watch};

/// A compressed buffer is decoded whole.
const MAX_BUFFER_BYTES: u64 = 2 << 30;
/// An LZ4 frame takes three blocks of up to 4 MiB, and the usual zstd window is smaller.
const DECODER_BYTES: usize = 13 << 20;
const SHORT: &str = "a buffer is too short";

pub(super) struct Batch<'a> {
    header: RecordBatchRef<'a>,
    pub(super) body: &'a [u8],
    pub(super) rows: usize,
}

pub(super) struct Dictionary<'a> {
    pub(super) id: i64,
    /// Whether it adds to the one before it, or replaces that.
    pub(super) extends: bool,
    pub(super) batch: Batch<'a>,
}

impl<'a> Batch<'a> {
    pub(super) fn new(header: RecordBatchRef<'a>, body: &'a [u8]) -> Parsed<Self> {
        Ok(Self { header, body, rows: header.length()?.try_into().map_err(|_| "a batch has a negative length")? })
    }

    pub(super) fn is_compressed(&self) -> bool {
        !matches!(self.header.compression(), Ok(None))
    }

    fn buffer(&self, index: usize) -> Parsed<Cow<'a, [u8]>> {
        let buffer = self.header.buffers()?.and_then(|all| all.get(index)).ok_or("a buffer is missing")?;
        let stored = self.body.get(buffer.offset() as usize..).and_then(|rest| rest.get(..buffer.length() as usize));
        let stored = stored.ok_or("a buffer lies beyond its batch")?;
        let Some(compression) = self.header.compression()?.filter(|_| !stored.is_empty()) else {
            return Ok(stored.into());
        };
        let (length, packed) = stored.split_first_chunk().ok_or(SHORT)?;
        let length = match u64::from_le_bytes(*length) {
            u64::MAX => return Ok(packed.into()),
            length @ ..=MAX_BUFFER_BYTES => length,
            length => {
                let reason =
                    format!("a buffer claims {length} bytes, past the limit of 2 GiB; save it in smaller batches");
                return Err(Fault::Limit(reason));
            }
        };
        let mut bytes = Vec::new();
        let advise = |error: Error| error.advising("save the file in smaller batches");
        // With a byte to spare, finding the end does not grow it.
        memory::reserve(&mut bytes, length as usize + 1, "a decompressed Arrow buffer").map_err(advise)?;
        memory::require(DECODER_BYTES.min(4 * length as usize), "the decoder of an Arrow buffer").map_err(advise)?;
        let read = match compression.codec()? {
            CompressionType::Lz4Frame => {
                lz4_flex::frame::FrameDecoder::new(packed).take(length + 1).read_to_end(&mut bytes)
            }
            CompressionType::Zstd => {
                zstd::Decoder::with_buffer(packed).and_then(|it| it.take(length + 1).read_to_end(&mut bytes))
            }
        };
        match read {
            Ok(read) if read as u64 == length => Ok(bytes.into()),
            Ok(_) => Err("a buffer decodes to the wrong length".into()),
            Err(cause) => Err(Fault::Damage(cause.to_string())),
        }
    }

    /// The number of data buffers in some of the view columns.
    fn view_buffers(&self, views: Range<usize>) -> Parsed<usize> {
        let counts = self.header.variadic_buffer_counts()?.into_iter().flatten().take(views.end).skip(views.start);
        Ok(counts.map(|count| count as u32 as usize).sum())
    }
}

pub(super) struct Values<'a> {
    kind: &'a Kind,
    length: usize,
    /// One bit for each value, where some are null.
    validity: Option<Cow<'a, [u8]>>,
    buffers: Vec<Cow<'a, [u8]>>,
    /// A list's items, or the parts of a dictionary.
    inner: Vec<Values<'a>>,
}

impl<'a> Values<'a> {
    pub(super) fn load(node: &'a Node, batch: &Batch<'a>, dictionaries: &[Dictionary<'a>]) -> Parsed<Self> {
        let Node { kind, place } = node;
        let counts = batch.header.nodes()?.and_then(|all| all.get(place.node)).ok_or("a column is missing")?;
        let first = place.buffer + batch.view_buffers(0..place.views)?;
        let buffers = match kind {
            Kind::FixedList { .. } => 0,
            Kind::Text { .. } => 2,
            Kind::TextView => 1 + batch.view_buffers(place.views..place.views + 1)?,
            _ => 1,
        };
        let mut inner = Vec::new();
        match kind {
            Kind::List { item, .. } | Kind::FixedList { item, .. } => {
                inner.push(Self::load(item, batch, dictionaries)?)
            }
            Kind::Dictionary { id, values, .. } => {
                for part in dictionaries.iter().rev().filter(|part| part.id == *id) {
                    inner.push(Self::load(values, &part.batch, &[])?);
                    if !part.extends {
                        break;
                    }
                }
                inner.reverse();
            }
            _ => {}
        }
        Ok(Self {
            kind,
            length: counts.length() as usize,
            validity: (counts.null_count() != 0).then(|| batch.buffer(first)).transpose()?,
            buffers: (1..=buffers).map(|index| batch.buffer(first + index)).collect::<Parsed<_>>()?,
            inner,
        })
    }

    /// The shape of the first of `values` that is a list with something in it.
    pub(super) fn first_shape(&self, values: Range<usize>) -> Parsed<Option<Vec<u64>>> {
        if !matches!(self.kind, Kind::List { .. } | Kind::FixedList { .. }) {
            return Ok((!values.is_empty()).then(Vec::new));
        }
        for value in values {
            let items = self.items(value)?;
            if self.is_valid(value)?
                && let Some(shape) = self.inner[0].first_shape(items.clone())?
            {
                return Ok(Some([vec![items.len() as u64], shape].concat()));
            }
        }
        Ok(None)
    }

    /// The bytes that [`copy`](Self::copy) would write, if one buffer holds them just so.
    pub(super) fn run(&self, values: Range<usize>, shape: &[u64]) -> Parsed<Option<&[u8]>> {
        if values.end > self.length || self.validity.is_some() {
            return Ok(None);
        }
        match *self.kind {
            Kind::Number(dtype) if dtype != DType::Bool => self.cells(values, dtype.size()).map(Some),
            Kind::FixedList { length, .. } => self.inner[0].run(scaled(values, length)?, &shape[1..]),
            Kind::List { .. } if values.is_empty() => Ok(Some(&[])),
            Kind::List { offsets, .. } => {
                let start = self.integer(values.start, offsets)?;
                let mut end = start;
                for value in values {
                    watch::check_turn(value as u64)?;
                    let next = self.integer(value + 1, offsets)?;
                    if next.checked_sub(end) != Some(shape[0] as usize) {
                        return Ok(None);
                    }
                    end = next;
                }
                self.inner[0].run(start..end, &shape[1..])
            }
            _ => Ok(None),
        }
    }

    /// Writes `values`, each of which must have this shape.
    pub(super) fn copy(&self, values: Range<usize>, shape: &[u64], out: &mut Writer) -> Parsed<()> {
        if values.end > self.length {
            return Err("a column is too short".into());
        }
        let mut start = values.start;
        if self.validity.is_some() {
            for value in values.clone() {
                if !self.is_valid(value)? {
                    self.copy_valid(start..value, shape, out)?;
                    out.nulls(shape.iter().product())?;
                    start = value + 1;
                }
            }
        }
        self.copy_valid(start..values.end, shape, out)
    }

    fn copy_valid(&self, values: Range<usize>, shape: &[u64], out: &mut Writer) -> Parsed<()> {
        match *self.kind {
            Kind::Number(dtype) if dtype != DType::Bool => Ok(out.bytes(self.cells(values, dtype.size())?)?),
            Kind::FixedList { length, .. } => self.inner[0].copy(scaled(values, length)?, &shape[1..], out),
            _ => { values }.try_for_each(|value| self.copy_one(value, shape, out)),
        }
    }

    fn copy_one(&self, value: usize, shape: &[u64], out: &mut Writer) -> Parsed<()> {
        match *self.kind {
            Kind::Decimal { bytes, scale } => out.decimal(signed(self.cells(value..value + 1, bytes)?), scale)?,
            Kind::Text { .. } => out.utf8(self.buffers[1].get(self.items(value)?).ok_or(SHORT)?)?,
            Kind::TextView => {
                let view = self.cells(value..value + 1, 16)?;
                let [length, buffer, start] = [0, 8, 12].map(|at| signed(&view[at..at + 4]) as u32 as usize);
                let text = match length {
                    ..=12 => view.get(4..4 + length),
                    _ => self.buffers.get(1 + buffer).and_then(|data| data.get(start..start + length)),
                };
                out.utf8(text.ok_or(SHORT)?)?;
            }
            Kind::List { .. } => match self.items(value)? {
                items if items.is_empty() => out.missing(shape.iter().product(), || "empty".into())?,
                items if items.len() as u64 == shape[0] => self.inner[0].copy(items, &shape[1..], out)?,
                items => return Err(out.ragged(items.len() as u64, shape[0]).into()),
            },
            Kind::Dictionary { index, .. } => {
                let mut index = self.integer(value, index)?;
                for part in &self.inner {
                    if index < part.length {
                        return part.copy(index..index + 1, shape, out);
                    }
                    index -= part.length;
                }
                return Err("an index lies beyond its dictionary".into());
            }
            _ => out.bytes(&[bit(&self.buffers[0], value)?.into()])?,
        }
        Ok(())
    }

    fn is_valid(&self, value: usize) -> Parsed<bool> {
        self.validity.as_ref().map_or(Ok(true), |bits| bit(bits, value))
    }

    /// The items of a list, or the bytes of a text.
    fn items(&self, value: usize) -> Parsed<Range<usize>> {
        let items = match *self.kind {
            Kind::List { offsets, .. } | Kind::Text { offsets } => {
                self.integer(value, offsets)?..self.integer(value + 1, offsets)?
            }
            Kind::FixedList { length, .. } => scaled(value..value + 1, length)?,
            _ => 0..0,
        };
        if items.start <= items.end { Ok(items) } else { Err("its offsets are out of order".into()) }
    }

    /// An offset or an index. A negative one comes out too large for any buffer.
    fn integer(&self, value: usize, dtype: DType) -> Parsed<usize> {
        let bytes = self.cells(value..value + 1, dtype.size())?;
        Ok(match dtype {
            DType::U8 | DType::U16 | DType::U32 => bytes.iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte)),
            _ => signed(bytes) as usize,
        })
    }

    fn cells(&self, values: Range<usize>, cell_bytes: usize) -> Parsed<&[u8]> {
        Ok(self.buffers[0].get(scaled(values, cell_bytes)?).ok_or(SHORT)?)
    }
}

fn scaled(range: Range<usize>, by: usize) -> Parsed<Range<usize>> {
    let end = range.end.checked_mul(by).ok_or(SHORT)?;
    Ok(range.start * by..end)
}

fn bit(bits: &[u8], index: usize) -> Parsed<bool> {
    Ok(bits.get(index / 8).ok_or(SHORT)? >> (index % 8) & 1 == 1)
}

/// A little-endian integer of 1 to 16 bytes.
fn signed(bytes: &[u8]) -> i128 {
    let sign = bytes.last().map_or(0, |&byte| i128::from(byte as i8 >> 7));
    bytes.iter().rfold(sign, |sum, &byte| sum << 8 | i128::from(byte))
}
