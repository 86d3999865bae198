//! Element types, and the description of a column's rows.

use std::fmt;
use std::str::FromStr;

use crate::error::{ColumnKind, Error, Result};

/// The index of a sparse entry that is to be ignored.
pub(crate) const NO_ELEMENT: u32 = u32::MAX;

/// The type of a column's elements. In memory they are little-endian.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    /// One byte; anything but zero is true.
    Bool,
    U8,
    I8,
    U16,
    I16,
    U32,
    I32,
    U64,
    I64,
    F16,
    BF16,
    F32,
    F64,
    /// One of Burn's quantized tensors: opaque bytes that are listed but cannot be fed.
    QFloat,
}

impl DType {
    /// Every type that can be fed.
    pub const ALL: &[DType] = {
        use DType::*;
        &[Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, BF16, F32, F64]
    };

    /// Bytes per element.
    pub const fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 | Self::QFloat => 1,
            Self::U16 | Self::I16 | Self::F16 | Self::BF16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 => 8,
        }
    }

    /// Bytes in one entry of a sparse row. Its first half starts with the element's index in the row, a u32, and its
    /// second half with the value. The rest is padding, which keeps both aligned.
    pub(crate) const fn entry_bytes(self) -> usize {
        if self.size() == 8 { 16 } else { 8 }
    }

    pub(crate) const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// The index and the value of each entry in `bytes`.
    #[inline(always)]
    pub(crate) fn entries(self, bytes: &[u8]) -> impl Iterator<Item = (u32, &[u8])> {
        let half = self.entry_bytes() / 2;
        bytes
            .chunks_exact(2 * half)
            .map(move |entry| (bytemuck::pod_read_unaligned(&entry[..4]), &entry[half..][..self.size()]))
    }

    /// The short name, such as `"f32"`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "u8",
            Self::I8 => "i8",
            Self::U16 => "u16",
            Self::I16 => "i16",
            Self::U32 => "u32",
            Self::I32 => "i32",
            Self::U64 => "u64",
            Self::I64 => "i64",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::QFloat => "qfloat",
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    /// Takes the short names and NumPy's long ones (`float32`, `uint8`, `bfloat16`).
    fn from_str(text: &str) -> Result<Self> {
        let short = text.to_ascii_lowercase().replace("float", "f").replace("uint", "u").replace("int", "i");
        Self::ALL.iter().copied().find(|dtype| dtype.name() == short).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|dtype| dtype.name()).collect();
            Error::usage(format!("unknown dtype {text:?}; use one of {}", names.join(", ")))
        })
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that is one of the [`DType`]s. A `bool` column is viewed as `u8`.
pub trait Element: bytemuck::Pod + Send + Sync + sealed::Sealed {
    /// The matching dtype.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64);
elements!(half::f16 => F16, half::bf16 => BF16, f32 => F32, f64 => F64);

/// Whether elements of `dtype` may be viewed as `T`.
pub(crate) fn views_as<T: Element>(dtype: DType) -> bool {
    T::DTYPE == dtype || (T::DTYPE == DType::U8 && dtype == DType::Bool)
}

/// A column's name and what each of its rows holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    name: String,
    dtype: DType,
    row_shape: Vec<usize>,
    varies: bool,
}

impl Field {
    /// The largest row, 1 GiB.
    pub const MAX_ROW_BYTES: usize = 1 << 30;

    /// Describes a column. An empty `row_shape` is one element per row.
    ///
    /// Fails for a quantized type and for a row larger than [`Self::MAX_ROW_BYTES`].
    pub fn new(name: impl Into<String>, dtype: DType, row_shape: &[usize]) -> Result<Self> {
        let name = name.into();
        if dtype == DType::QFloat {
            return Err(Error::column(name, "it is quantized, so its rows cannot be read; save it as floats"));
        }
        // Zero axes are skipped so that no partial product can overflow later.
        let bytes = row_shape.iter().try_fold(dtype.size(), |bytes, &axis| bytes.checked_mul(axis.max(1)));
        if bytes.is_none_or(|bytes| bytes > Self::MAX_ROW_BYTES) {
            return Err(Error::column(
                name,
                ColumnKind::Limit.because(format!("a row of {dtype} {row_shape:?} is past the limit of 1 GiB")),
            ));
        }
        Ok(Self { name, dtype, row_shape: row_shape.to_vec(), varies: false })
    }

    pub(crate) fn varying(self) -> Self {
        Self { varies: true, ..self }
    }

    /// Whether a loader delivers it in a shape that differs from bunch to bunch; see [`Tensor::shape`](crate::Tensor::shape).
    ///
    /// Padded to the longest row, its row shape starts with 0. Unpadded, and as offsets, it describes one entry.
    pub fn varies(&self) -> bool {
        self.varies
    }

    /// The column's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The shape of one row.
    pub fn row_shape(&self) -> &[usize] {
        &self.row_shape
    }

    /// Elements in one row.
    pub fn row_elements(&self) -> usize {
        self.row_shape.iter().product()
    }

    /// Bytes in one row.
    pub fn row_bytes(&self) -> usize {
        self.row_elements() * self.dtype.size()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_parse_in_both_spellings() {
        for &dtype in DType::ALL {
            assert_eq!(dtype.name().parse::<DType>().unwrap(), dtype);
        }
        for (long, dtype) in [("float32", DType::F32), ("bfloat16", DType::BF16), ("uint8", DType::U8)] {
            assert_eq!(long.parse::<DType>().unwrap(), dtype);
        }
        assert!("qfloat".parse::<DType>().is_err());
    }

    #[test]
    fn oversized_rows_are_refused() {
        assert!(Field::new("x", DType::F32, &[1 << 28]).is_ok());
        assert!(Field::new("x", DType::F32, &[(1 << 28) + 1]).is_err());
        assert!(Field::new("x", DType::U8, &[usize::MAX, 2, 0]).is_err());
    }
}
