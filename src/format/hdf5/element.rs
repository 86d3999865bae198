//! HDF5's datatypes as ours.

use hdf5_reader::{ByteOrder, Datatype, EnumMember, VarLenKind};

use super::fault::{Parsed, unread};
use crate::dtype::DType;
use crate::error::{listing, quoted};

/// One element of a dataset, which may be a small array itself.
pub(super) struct Element {
    pub dtype: DType,
    pub big_endian: bool,
    pub shape: Vec<u64>,
}

impl Element {
    /// As the crate sees it, which is by its size alone.
    pub fn of(datatype: &Datatype) -> Parsed<Self> {
        use DType::*;
        let number = |dtypes: &[DType], size: u8, order: ByteOrder| {
            let dtype = dtypes.iter().copied().find(|it| it.size() == usize::from(size)).ok_or_else(|| {
                unread(format!("its numbers have {size} bytes each; save them as a type of 1, 2, 4 or 8 bytes"))
            })?;
            Ok(Self { dtype, big_endian: order == ByteOrder::BigEndian && size > 1, shape: Vec::new() })
        };
        match datatype {
            &Datatype::FixedPoint { size, signed: true, byte_order } => number(&[I8, I16, I32, I64], size, byte_order),
            &Datatype::FixedPoint { size, byte_order, .. } | &Datatype::Bitfield { size, byte_order } => {
                number(&[U8, U16, U32, U64], size, byte_order)
            }
            Datatype::FloatingPoint { size: 1, .. } => Err(unread("it holds 8-bit floats; save them as wider ones")),
            &Datatype::FloatingPoint { size, byte_order } => number(&[F16, F32, F64], size, byte_order),
            Datatype::Enum { members, .. } if is_bool(members) => number(&[Bool], 1, ByteOrder::LittleEndian),
            Datatype::Enum { base, .. } => Self::of(base),
            Datatype::Array { base, dims } => {
                Self::of(base).map(|inner| Self { shape: [&dims[..], &inner.shape].concat(), ..inner })
            }
            Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => {
                Err(unread("it holds text; save codes for it as integers"))
            }
            Datatype::VarLen { .. } => {
                Err(unread("its rows vary in length; pad them, or save them as lists in Parquet"))
            }
            Datatype::Compound { fields, .. } => Err(unread(format!(
                "it has a compound type, with the fields {}; save each field as a dataset of its own",
                listing(fields.iter().map(|field| quoted(&field.name)))
            ))),
            Datatype::Reference { .. } => Err(unread("it holds references; open the datasets that they point to")),
            Datatype::Opaque { .. } => Err(unread("it has an opaque type, as NumPy's dates do; save it as integers")),
        }
    }

    /// As [`of`](Self::of), checked against the `stored` datatype message. The crate drops where a number's bits lie,
    /// and so would take bfloat16 for float16, and 12 signed bits for 16.
    pub fn exact(datatype: &Datatype, stored: &[u8]) -> Parsed<Self> {
        let element = Self::of(datatype)?;
        let bits = 8 * element.dtype.size() as u8;
        // By the specification's "Datatype Message": the class and its flags, the size, and then the properties.
        let dtype = match innermost(datatype, stored) {
            [class, _, _, _, _, _, _, _, 0, 0, precision, 0, ..]
                if matches!(class & 15, 0 | 4) && *precision == bits =>
            {
                Some(element.dtype)
            }
            // Not in VAX order, with an implied first bit and the sign in the last.
            [class, flags, sign, _, _, _, _, _, 0, 0, precision, 0, fields @ ..]
                if class & 15 == 1 && flags & 0x70 == 0x20 && (*precision, *sign) == (bits, bits - 1) =>
            {
                // The exponent's place and width, the mantissa's, and the bias.
                match (element.dtype, fields) {
                    (DType::F16, [7, 8, 0, 7, 127, 0, 0, 0, ..]) => Some(DType::BF16),
                    (DType::F16, [10, 5, 0, 10, 15, 0, 0, 0, ..])
                    | (DType::F32, [23, 8, 0, 23, 127, 0, 0, 0, ..])
                    | (DType::F64, [52, 11, 0, 52, 255, 3, 0, 0, ..]) => Some(element.dtype),
                    _ => None,
                }
            }
            _ => None,
        };
        let unusual = || unread("its numbers have an unusual layout of bits; save them as a standard type");
        Ok(Self { dtype: dtype.ok_or_else(unusual)?, ..element })
    }

    pub fn bytes(&self) -> u64 {
        self.shape.iter().fold(self.dtype.size() as u64, |bytes, &axis| bytes.saturating_mul(axis))
    }
}

/// The part of a datatype message that describes the numbers in an enumeration or an array.
fn innermost<'a>(datatype: &Datatype, stored: &'a [u8]) -> &'a [u8] {
    let (base, start) = match datatype {
        Datatype::Enum { base, .. } => (base, 8),
        Datatype::Array { base, dims } if stored.first().is_some_and(|it| it >> 4 < 3) => (base, 12 + 8 * dims.len()),
        Datatype::Array { base, dims } => (base, 9 + 4 * dims.len()),
        _ => return stored,
    };
    innermost(base, stored.get(start..).unwrap_or_default())
}

/// As h5py writes them.
fn is_bool(members: &[EnumMember]) -> bool {
    let has = |name: &str, value: u8| members.iter().any(|it| it.name == name && it.value == [value]);
    members.len() == 2 && has("FALSE", 0) && has("TRUE", 1)
}
