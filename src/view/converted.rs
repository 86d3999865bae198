//! Elements in another dtype or unit of time, where that loses no value.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::pod_read_unaligned as read;
use half::{bf16, f16};

use super::kind::View;
use super::unit::TimeUnit;
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, Result};
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Request, Source};

/// The exact value of an element of any dtype.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    #[inline]
    pub fn of(dtype: DType, element: &[u8]) -> Self {
        match dtype {
            DType::Bool => Self::Whole((element[0] != 0).into()),
            DType::U8 | DType::QFloat => Self::Whole(element[0].into()),
            DType::I8 => Self::Whole(read::<i8>(element).into()),
            DType::U16 => Self::Whole(read::<u16>(element).into()),
            DType::I16 => Self::Whole(read::<i16>(element).into()),
            DType::U32 => Self::Whole(read::<u32>(element).into()),
            DType::I32 => Self::Whole(read::<i32>(element).into()),
            DType::U64 => Self::Whole(read::<u64>(element).into()),
            DType::I64 => Self::Whole(read::<i64>(element).into()),
            DType::F16 => Self::Real(read::<f16>(element).into()),
            DType::BF16 => Self::Real(read::<bf16>(element).into()),
            DType::F32 => Self::Real(read::<f32>(element).into()),
            DType::F64 => Self::Real(read(element)),
        }
    }

    /// Its value, if that is an integer of less than 127 bits.
    #[inline]
    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Whole(value) => Some(value),
            Self::Real(value) => (value.fract() == 0.0 && value.abs() < 1e38).then_some(value as i128),
        }
    }

    /// It as an element, in the low bytes. A float may round to a narrower float, but not overflow. All else is exact.
    #[inline]
    pub fn element(self, dtype: DType) -> Option<[u8; 8]> {
        let real = || match self {
            Self::Whole(value) => i64::try_from(value).map_or_else(|_| value as f64, |value| value as f64),
            Self::Real(value) => value,
        };
        let float = |bits: u64, held: f64| match self {
            // Most integers are small, and converting 128 bits is slow.
            Self::Whole(value) if held.abs() < 1e18 => (i128::from(held as i64) == value).then_some(bits),
            Self::Whole(value) => (held as i128 == value).then_some(bits),
            Self::Real(value) => (held.is_finite() == value.is_finite()).then_some(bits),
        };
        let whole = |range: Range<i128>| self.whole().filter(|value| range.contains(value)).map(|value| value as u64);
        let bits = 8 * dtype.size();
        let element = match dtype {
            DType::F64 => float(real().to_bits(), real()),
            DType::F32 => float((real() as f32).to_bits().into(), (real() as f32).into()),
            DType::F16 => float(f16::from_f64(real()).to_bits().into(), f16::from_f64(real()).into()),
            DType::BF16 => float(bf16::from_f64(real()).to_bits().into(), bf16::from_f64(real()).into()),
            DType::Bool => whole(0..2),
            DType::U8 | DType::U16 | DType::U32 | DType::U64 => whole(0..1 << bits),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => whole(-(1 << (bits - 1))..1 << (bits - 1)),
            DType::QFloat => None,
        };
        element.map(u64::to_le_bytes)
    }
}

/// A whole number is its digits, whatever its dtype, so that it can name a class.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (*self, self.whole()) {
            (Self::Whole(value), _) | (_, Some(value)) => write!(f, "{value}"),
            (Self::Real(value), None) => write!(f, "{value:?}"),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Conversion {
    pub from: DType,
    pub to: DType,
    /// The old unit and the new, where they differ.
    units: Option<[TimeUnit; 2]>,
    /// A number that stands for a blank, and so is the same in every unit.
    fill: Option<i64>,
}

impl Conversion {
    /// None where nothing changes. Numbers are scaled only if both sides have a unit.
    pub fn new(from: (DType, Option<TimeUnit>), to: (DType, Option<TimeUnit>)) -> Option<Self> {
        let units = from.1.zip(to.1).filter(|(from, to)| from != to).map(<[_; 2]>::from);
        (from.0 != to.0 || units.is_some()).then_some(Self { from: from.0, to: to.0, units, fill: None })
    }

    pub fn keeping(self, fill: Option<i64>) -> Self {
        Self { fill, ..self }
    }

    /// The new element, in the low bytes, unless it would lose the value.
    #[inline]
    pub fn apply(self, element: &[u8]) -> Option<[u8; 8]> {
        let number = Number::of(self.from, element);
        let is_time = |_: &_| self.fill.is_none_or(|fill| number != Number::Whole(fill.into()));
        let Some(units) = self.units.filter(is_time) else { return number.element(self.to) };
        let [from, to] = units.map(|unit| i128::from(unit.nanoseconds()));
        let nanoseconds = number.whole()?.checked_mul(from)?;
        Number::Whole((nanoseconds % to == 0).then_some(nanoseconds / to)?).element(self.to)
    }

    /// Whether some element would be refused.
    fn may_lose(self) -> bool {
        let ends: [u64; 3] = [u64::MAX, 1 << (8 * self.from.size() - 1), (1 << (8 * self.from.size() - 1)) - 1];
        match (self.from.is_float(), self.to.is_float()) {
            _ if self.units.is_some() => true,
            (true, true) => self.to.size() <= self.from.size(),
            (true, false) => true,
            // A type that holds the largest and the smallest of some integers holds them all.
            (false, _) => ends.iter().any(|end| self.apply(&end.to_le_bytes()[..self.from.size()]).is_none()),
        }
    }

    /// Why an element that [`apply`](Self::apply) refuses is at fault, and the remedy.
    pub fn refusal(self, element: &[u8]) -> String {
        let value = Number::of(self.from, element);
        match self.units.map(|units| units.map(TimeUnit::name)) {
            Some([from, to]) => format!(
                "{value} {from} cannot be held exactly in the training set's unit, {to}; save both sets in one unit"
            ),
            None => format!(
                "{value} cannot be held exactly in the training set's {}; correct it, or save the training set in a \
                 type that holds it",
                self.to
            ),
        }
    }
}

impl View {
    /// The row and the bytes of the first element that `conversion` refuses. Nothing is read if it can refuse none,
    /// or if the elements have names, since those are [checked as they are read](Self::convert_checking).
    pub fn first_lost(&self, conversion: Conversion) -> Result<Option<(u64, Vec<u8>)>> {
        const STEP_BYTES: u64 = 1 << 20;

        let (size, mut found) = (conversion.from.size(), None);
        if conversion.may_lose() && self.names().is_none() {
            self.elements().scan("checking", 0..self.element_bytes()?, STEP_BYTES, |start, bytes| {
                if found.is_none() {
                    let mut elements = (start..).step_by(size).zip(bytes.chunks_exact(size));
                    let lost = elements.find(|(_, element)| conversion.apply(element).is_none());
                    found = lost.map(|(offset, element)| (offset, element.to_vec()));
                }
                Ok(())
            })?;
        }
        found.map(|(offset, element)| Ok((self.row_holding(offset)?, element))).transpose()
    }
}

/// A source whose elements pass through a [`Conversion`].
#[derive(Debug)]
pub(super) struct Converted {
    pub column: String,
    pub source: Arc<dyn Source>,
    pub conversion: Conversion,
}

impl Converted {
    #[inline]
    pub fn apply(&self, element: &[u8]) -> Result<[u8; 8]> {
        self.conversion.apply(element).ok_or_else(|| {
            let (value, to) = (Number::of(self.conversion.from, element), self.conversion.to);
            let text = format!("it holds {value}, which {to} cannot hold exactly; save it as {to}");
            Error::column(&self.column, ColumnKind::BadValue.because(text))
        })
    }

    fn stored(&self, bytes: &Range<u64>) -> Range<u64> {
        let [from, to] = [self.conversion.from, self.conversion.to].map(|dtype| dtype.size() as u64);
        bytes.start / to * from..bytes.end / to * from
    }
}

impl Source for Converted {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let (from, to) = (self.conversion.from.size(), self.conversion.to.size());
        let elements: usize = requests.iter().map(|request| request.out.len() / to).sum();
        let mut stored = Scratch::new(elements * from, "the rows of a column that changes its type")?;
        self.source.read_ranges(requests.iter().map(|request| self.stored(&request.bytes())), &mut stored)?;
        let outs = requests.iter_mut().flat_map(|request| request.out.chunks_exact_mut(to));
        for (element, out) in stored.chunks_exact(from).zip(outs) {
            out.copy_from_slice(&self.apply(element)?[..to]);
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.source.backing(&Vec::from_iter(ranges.iter().map(|bytes| self.stored(bytes))), found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
