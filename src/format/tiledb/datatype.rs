//! TileDB's codes for the type of a value.

use super::cursor::Parsed;
use crate::dtype::DType;
use crate::error::FormatKind;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Datatype {
    Number(DType),
    /// A date or a time, stored as i64.
    Time,
    /// Text or opaque bytes, in units of this width.
    Text(usize),
}

impl Datatype {
    /// The code that a filter gives when it reinterprets nothing.
    pub const ANY: u8 = 17;

    pub fn parse(code: u8) -> Parsed<Self> {
        use DType::*;
        Ok(match code {
            0..=3 => Self::Number([I32, I64, F32, F64][usize::from(code)]),
            5..=10 => Self::Number([I8, U8, I16, U16, U32, U64][usize::from(code - 5)]),
            41 => Self::Number(Bool),
            18..=39 => Self::Time,
            4 | 11 | 12 | Self::ANY | 40 | 42 | 43 => Self::Text(1),
            13 | 15 => Self::Text(2),
            14 | 16 => Self::Text(4),
            _ => return Err(FormatKind::Unsupported.because(format!("it has the unknown datatype {code}"))),
        })
    }

    pub fn signed_integer(width: u64) -> Option<Self> {
        let widths = [DType::I8, DType::I16, DType::I32, DType::I64];
        widths.into_iter().find(|dtype| dtype.size() as u64 == width).map(Self::Number)
    }

    pub fn width(self) -> usize {
        match self {
            Self::Number(dtype) => dtype.size(),
            Self::Time => 8,
            Self::Text(width) => width,
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Number(DType::F32 | DType::F64))
    }

    pub fn is_integer(self) -> bool {
        matches!(self, Self::Number(_)) && !self.is_float()
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Time | Self::Number(DType::I8 | DType::I16 | DType::I32 | DType::I64))
    }
}
