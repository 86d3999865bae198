//! A column in another dtype or unit of time.

use super::Column;
use crate::dtype::DType;
use crate::error::Result;
use crate::view::{Conversion, Number, TimeUnit, View};

impl Column {
    /// Its values as `dtype` and in `unit`, without a copy. It is read at once for a value that would be lost.
    pub(super) fn convert(&self, dtype: DType, unit: Option<TimeUnit>) -> Result<Self> {
        self.convert_or(dtype, unit, Conversion::refusal)
    }

    /// Its values as i64, which can be coded.
    pub(super) fn as_integers(&self) -> Result<Self> {
        self.convert_or(DType::I64, None, |conversion, element| {
            format!("it holds {}, and only text and i64 have classes; correct it", Number::of(conversion.from, element))
        })
    }

    fn convert_or(
        &self,
        dtype: DType,
        unit: Option<TimeUnit>,
        refusal: fn(Conversion, &[u8]) -> String,
    ) -> Result<Self> {
        let Some(conversion) = Conversion::new((self.dtype(), self.unit()), (dtype, unit)) else {
            return Ok(self.clone());
        };
        if let Some((row, element)) = self.view().first_lost(conversion)? {
            return Err(self.fault_at(row, refusal(conversion, &element)));
        }
        let convert = |views: Vec<&View>| Ok(views[0].convert(self.name(), conversion));
        Self::made_from(&[self], self.name().into(), dtype, self.shape().into(), convert)
    }

    /// Calls `visit` with the row and the bytes of each element.
    pub(super) fn each_element(&self, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        const STEP_BYTES: u64 = 1 << 20;

        let (size, unit) = (self.dtype().size(), self.unit_field()?.row_elements() as u64);
        let starts = self.is_ragged().then(|| self.offsets()).transpose()?;
        let length = |row: usize| unit * starts.map_or(1, |starts| starts[row + 1] - starts[row]);
        let (mut next, mut left) = (0, 0);
        self.view().elements().scan("checking", 0..self.view().element_bytes()?, STEP_BYTES, |_, bytes| {
            bytes.chunks_exact(size).try_for_each(|element| {
                while left == 0 {
                    (left, next) = (length(next), next + 1);
                }
                left -= 1;
                visit(next as u64 - 1, element)
            })
        })
    }
}
