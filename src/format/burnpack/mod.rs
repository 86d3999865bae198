//! Burnpack, the container of the Burn framework: a short prefix, a CBOR map of tensors, then their bytes.

mod aside;
mod container;
mod header;
mod limits;
mod packed;
mod writer;

use super::{Array, Format, OpenOptions, Opened, Told};
use crate::dtype::DType;
use crate::error::Result;
use crate::store::Location;
use container::Container;
#[cfg(feature = "safetensors")]
pub(super) use header::Shape;
use limits::MAGIC;
pub(crate) use packed::{Declared, Portion, Settings, is_shard, replaced_input};
pub use packed::{PackWriter, Packed};
pub use writer::BurnpackWriter;

pub(super) const FORMAT: Format = Format { name: "burnpack", extensions: &["bpk"], told: Told::Magic(MAGIC), open };

fn open(location: &Location, _: &OpenOptions) -> Result<Opened> {
    let container = Container::read(location)?;
    if let Some(columns) = packed::open(&container)? {
        return Ok(Opened::Arrays(columns));
    }
    let Container { file, header, data_start, .. } = container;
    let arrays = header.tensors.0.into_iter().map(|(name, tensor)| {
        let (dtype, shape, (start, end)) = (tensor.dtype.0, tensor.shape.0, tensor.data_offsets);
        let stored = if dtype == DType::QFloat { vec![end - start] } else { shape.clone() };
        Ok(Array { shape, ..Array::in_file(&file, data_start + start, dtype, stored)?.named(name) })
    });
    arrays.collect::<Result<_>>().map(Opened::Arrays)
}
