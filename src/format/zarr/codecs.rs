//! From an array's list of codecs to the shards, the order of axes and the filters that they mean.

use serde::Deserialize;
use serde_json::Value;

use super::element::Element;
use super::json::{Named, Object, damaged, typed, unread};
use super::shard::Sharding;
use crate::codec::Filter;
use crate::error::{FormatKind, Reason, quoted};

const USE_OTHERS: &str = "save it with zstd, Blosc or gzip alone";
const MAX_CODECS: usize = 16;

/// How the innermost chunks are stored.
pub(super) struct Codecs {
    /// Along the array's own axes.
    pub chunk_shape: Vec<u64>,
    /// As they are stored, slowest first.
    pub axes: Vec<usize>,
    pub big_endian: bool,
    pub filters: Vec<Filter>,
    /// The outermost comes first.
    pub shardings: Vec<Sharding>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ShardOptions {
    chunk_shape: Vec<u64>,
    codecs: Vec<Named>,
    index_codecs: Vec<Named>,
    index_location: Option<IndexLocation>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum IndexLocation {
    Start,
    End,
}

impl Codecs {
    pub fn plain(chunk_shape: Vec<u64>) -> Self {
        let axes = (0..chunk_shape.len()).collect();
        Self { chunk_shape, axes, big_endian: false, filters: Vec::new(), shardings: Vec::new() }
    }

    /// Takes the filters and then the compressor of format 2.
    pub fn second(&mut self, mut codecs: &[Object], element: Element) -> Result<(), Reason> {
        let id = |codec: &Object| match codec.get("id") {
            Some(Value::String(id)) => Ok(id.clone()),
            _ => Err(damaged("a codec has no \"id\"")),
        };
        if element == Element::Varying {
            match codecs.split_off_first().map(id).transpose()?.as_deref() {
                Some("vlen-utf8" | "vlen-bytes") => {}
                _ => return Err(FormatKind::Unsupported.because("it holds Python objects; save an array of numbers")),
            }
        }
        codecs.iter().try_for_each(|codec| self.push(&id(codec)?, codec))
    }

    /// Takes a list of format 3: codecs from array to array, one from array to bytes, and those from bytes to bytes.
    pub fn third(&mut self, mut codecs: &[Named], element: Element) -> Result<(), Reason> {
        loop {
            let Named { name, configuration } =
                codecs.split_off_first().ok_or_else(|| damaged("none of its codecs makes bytes of an array"))?;
            match &**name {
                "transpose" => self.transpose(configuration)?,
                "numcodecs.bitround" => {}
                "sharding_indexed" => return self.shard(typed(configuration)?, codecs, element),
                "vlen-utf8" | "vlen-bytes" if element == Element::Varying => break,
                "bytes" if element != Element::Varying => {
                    self.big_endian = is_big_endian(configuration)?;
                    break;
                }
                _ => return Err(unknown(name)),
            }
        }
        codecs.iter().try_for_each(|codec| self.push(&codec.name, &codec.configuration))
    }

    fn transpose(&mut self, configuration: &Object) -> Result<(), Reason> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Options {
            order: Vec<usize>,
        }

        let Options { order } = typed(configuration)?;
        if order.len() != self.axes.len() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return Err(damaged(format!("{order:?} is no order of {} axes", self.axes.len())));
        }
        self.axes = order.into_iter().map(|axis| self.axes[axis]).collect();
        Ok(())
    }

    fn shard(&mut self, options: ShardOptions, later: &[Named], element: Element) -> Result<(), Reason> {
        if let Some(Named { name, .. }) = later.first() {
            let what = format_args!("it has the codec {} over whole shards", quoted(name));
            return Err(unread(what, "save it with that codec inside the shards"));
        }
        // The codec sees the array as the transposes before it left it.
        let (outer, inner) = (Vec::from_iter(self.axes.iter().map(|&it| self.chunk_shape[it])), options.chunk_shape);
        if inner.len() != outer.len() || outer.iter().zip(&inner).any(|(outer, &it)| outer.checked_rem(it) != Some(0)) {
            return Err(damaged(format!("chunks of {inner:?} do not divide shards of {outer:?}")));
        }
        let mut counts = vec![0; outer.len()];
        for (&axis, length) in self.axes.iter().zip(inner) {
            (counts[axis], self.chunk_shape[axis]) = (self.chunk_shape[axis] / length, length);
        }
        let (big_endian, has_checksum) = match &options.index_codecs[..] {
            [bytes] if bytes.name == "bytes" => (is_big_endian(&bytes.configuration)?, false),
            [bytes, sum] if bytes.name == "bytes" && sum.name == "crc32c" => {
                (is_big_endian(&bytes.configuration)?, true)
            }
            _ => {
                let what = "its shards have an index with codecs other than bytes and crc32c";
                return Err(unread(what, "save it with the usual index"));
            }
        };
        let is_first = options.index_location == Some(IndexLocation::Start);
        self.shardings
            .push(Sharding { counts, axes: self.axes.clone(), is_first, big_endian, has_checksum }.limited()?);
        self.third(&options.codecs, element)
    }

    /// Adds a codec from bytes to bytes.
    fn push(&mut self, name: &str, options: &Object) -> Result<(), Reason> {
        let has = |key: &str, value: &str| options.get(key).is_some_and(|it| it == value);
        self.filters.push(match name.strip_prefix("numcodecs.").unwrap_or(name) {
            "blosc" if has("cname", "snappy") => {
                return Err(unread("it is compressed with Blosc's snappy", USE_OTHERS));
            }
            "blosc" => Filter::Blosc,
            "zstd" => Filter::Zstd,
            "gzip" => Filter::Gzip,
            "zlib" => Filter::Zlib,
            "lz4" => Filter::Lz4Sized,
            "crc32c" if !has("location", "start") => Filter::Crc32c,
            "fletcher32" => Filter::Fletcher32,
            "shuffle" => match options.get("elementsize").map_or(Some(4), Value::as_u64) {
                Some(0 | 1) => return Ok(()),
                Some(width @ ..=0xFFFF_FFFF) => Filter::Shuffle(width as usize),
                _ => return Err(damaged("its shuffle has no valid \"elementsize\"")),
            },
            // It rounds what is written, and leaves nothing to undo.
            "bitround" => return Ok(()),
            _ => return Err(unknown(name)),
        });
        if self.filters.len() > MAX_CODECS {
            return Err(FormatKind::Limit.because(format!("it has more than {MAX_CODECS} codecs; {USE_OTHERS}")));
        }
        Ok(())
    }
}

fn unknown(name: &str) -> Reason {
    unread(format_args!("it uses the codec {}", quoted(name)), USE_OTHERS)
}

/// zarr-python takes the lack of an order for little-endian.
fn is_big_endian(configuration: &Object) -> Result<bool, Reason> {
    #[derive(Deserialize, PartialEq)]
    #[serde(rename_all = "lowercase")]
    enum Endian {
        Little,
        Big,
    }

    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Options {
        endian: Option<Endian>,
    }

    typed(configuration).map(|Options { endian }| endian == Some(Endian::Big))
}
