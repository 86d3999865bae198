//! A field's filters: as a schema lists them, and as steps that decode its chunks.

use super::codecs;
use super::cursor::{Cursor, Parsed, damaged};
use super::datatype::Datatype;
use super::filters::{Codec, Output, Step};
use crate::codec::{Digest, Filter};
use crate::error::{Failure, FormatKind};
use crate::memory::Scratch;

const MAX_FILTERS: u32 = 32;
/// The most that a filtered chunk decodes to.
pub(super) const MAX_CHUNK_BYTES: u64 = 128 << 20;

/// Filters as they are stored. Unknown ones do no harm until their field is needed.
#[derive(Clone, Debug)]
pub(super) struct FilterList {
    /// Whether tiles are cut into chunks at all.
    chunked: bool,
    /// Each filter's type and options.
    filters: Vec<(u8, Vec<u8>)>,
}

impl FilterList {
    pub fn parse(cursor: &mut Cursor) -> Parsed<Self> {
        let chunked = cursor.u32()? != 0;
        let filters = (0..cursor.count("filters in a pipeline", MAX_FILTERS)?)
            .map(|_| Ok((cursor.u8()?, cursor.counted(4)?.to_vec())))
            .collect::<Parsed<_>>()?;
        Ok(Self { chunked, filters })
    }

    pub fn is_empty(&self) -> bool {
        self.filters.is_empty()
    }

    /// The steps for cells of `cell_bytes`, made of `datatype`, that were written in format `version`.
    pub fn pipeline(&self, mut datatype: Datatype, cell_bytes: usize, version: u32) -> Parsed<Pipeline> {
        let mut steps = Vec::new();
        for (kind, options) in &self.filters {
            // A delta's options are a compressor's five bytes and then, in later versions, a type.
            if let (6 | 19, Some(&code)) = (kind, options.get(5).filter(|&&code| code != Datatype::ANY)) {
                datatype = Datatype::parse(code)?;
            }
            let width = datatype.width();
            let integers = datatype.is_integer() || (datatype == Datatype::Time && version >= 20);
            let common = |filter| Step::Compressed(Codec::Common(filter));
            steps.push(match kind {
                1 => common(Filter::Zlib),
                2 => common(Filter::Zstd),
                3 => common(Filter::Lz4),
                4 => Step::Compressed(Codec::RunLength { cell_bytes }),
                5 => common(Filter::Bzip2),
                6 => Step::Compressed(Codec::DoubleDelta(width)),
                19 => Step::Compressed(Codec::Delta(width)),
                7 if integers && width > 1 => Step::BitWidth { width, signed: datatype.is_signed() },
                10 if integers => Step::PositiveDelta(width),
                0 | 7 | 10 => continue,
                8 => Step::BitShuffle(width),
                9 => Step::ByteShuffle(width),
                12 => Step::Checksum(Digest::Md5),
                13 => Step::Checksum(Digest::Sha256),
                15 => {
                    let mut options = Cursor(options);
                    let (scale, offset) = (f64::from_bits(options.u64()?), f64::from_bits(options.u64()?));
                    let stored = Datatype::signed_integer(options.u64()?).filter(|_| datatype.is_float());
                    datatype = stored.ok_or_else(|| damaged("its float scaling does not fit its type"))?;
                    Step::FloatScale { scale, offset, stored_width: datatype.width(), width }
                }
                16 => {
                    datatype = Datatype::signed_integer(width as u64).expect("every type has such a width");
                    Step::Xor(width)
                }
                _ => {
                    let name = match kind {
                        14 => "the dictionary filter".into(),
                        18 => "the WebP filter".into(),
                        _ => format!("a filter of the unknown type {kind}"),
                    };
                    return Err(FormatKind::Unsupported
                        .because(format!("it uses {name}, which is not read; write it with another, such as zstd")));
                }
            });
        }
        Ok(Pipeline { steps, chunked: self.chunked })
    }
}

#[derive(Clone, Debug)]
pub(super) struct Pipeline {
    steps: Vec<Step>,
    pub chunked: bool,
}

impl Pipeline {
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub fn has_checksums(&self) -> bool {
        self.steps.iter().any(|step| matches!(step, Step::Checksum(_)))
    }

    /// Fills `out` with a chunk.
    pub fn decode(&self, metadata: &[u8], data: &[u8], out: &mut [u8]) -> Result<(), Failure> {
        let Some((first, later)) = self.steps.split_first() else { return Ok(codecs::copy(data, out)?) };
        // Run lengths and windows can make data several times larger on its way.
        let limit = (32 * out.len() as u64 + (64 << 10)).min(2 * MAX_CHUNK_BYTES);
        let (mut done, mut spare) = (None::<Scratch>, None);
        let mut passed = None::<Vec<u8>>;
        for step in later.iter().rev() {
            let (metadata, data) = passed.as_deref().zip(done.as_deref()).unwrap_or((metadata, data));
            passed = Some(step.undo(metadata, data, Output::Between(&mut spare), limit)?);
            std::mem::swap(&mut done, &mut spare);
        }
        let (metadata, data) = passed.as_deref().zip(done.as_deref()).unwrap_or((metadata, data));
        let left = first.undo(metadata, data, Output::Last(out), limit)?;
        Ok(Cursor(&left).finish()?)
    }
}

/// The lengths before a chunk's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct ChunkHeader {
    pub decoded: u64,
    pub data: u64,
    pub metadata: u64,
}

impl ChunkHeader {
    pub const BYTES: u64 = 12;

    pub fn parse(cursor: &mut Cursor) -> Parsed<Self> {
        Ok(Self { decoded: cursor.integer(4)?, data: cursor.integer(4)?, metadata: cursor.integer(4)? })
    }
}
