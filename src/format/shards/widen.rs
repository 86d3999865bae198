//! One type for a column whose shards were each given their own, with no value changed.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::shard::Shard;
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, FormatKind, Result, quoted};
use crate::format::Array;
use crate::format::table::SKIP;
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Request, Source};
use crate::view::{self, Layout, TimeUnit};
use crate::watch;

const STEP_BYTES: u64 = 1 << 20;

/// A column's arrays, each with its file.
type Parts<'a> = [(&'a Path, &'a mut Array)];

pub(super) fn widen(shards: &mut [Shard]) -> Result<()> {
    let mut columns = BTreeMap::<&str, Vec<_>>::new();
    for Shard { path, arrays, .. } in shards.iter_mut().filter(|shard| shard.rows.is_some()) {
        watch::check()?;
        arrays.iter_mut().for_each(|(name, array)| columns.entry(name).or_default().push((&**path, array)));
    }
    // Text is joined by its names, and text beside numbers is refused there.
    columns.retain(|_, parts| parts.iter().all(|(_, array)| array.view.classes.is_none()));
    columns.into_iter().try_for_each(|(name, mut parts)| widen_column(name, &mut parts))
}

fn widen_column(name: &str, parts: &mut Parts) -> Result<()> {
    let form = |array: &Array| (array.dtype, array.view.unit);
    if parts.iter().all(|(_, array)| form(array) == form(parts[0].1)) {
        return Ok(());
    }
    let file_of = |fits: &dyn Fn(&Array) -> bool| parts.iter().find(|(_, array)| fits(array)).map(|(path, _)| *path);
    if let (Some(times), Some(numbers)) = (file_of(&|it| it.view.unit.is_some()), file_of(&|it| it.view.unit.is_none()))
    {
        let reason = format!("its shards must agree, but it is times in {times:?} and numbers in {numbers:?}");
        return Err(Error::column(name, ColumnKind::ShardsDisagree.because(reason)));
    }
    let (to, unit) = (common_dtype(parts)?, parts.iter().filter_map(|(_, array)| array.view.unit).max());
    let because = file_of(&|array| form(array) == (to, unit)).or(file_of(&|array| array.dtype.is_float()));
    for (path, array) in parts.iter_mut().filter(|(_, array)| form(array) != (to, unit)) {
        let times = array.view.unit.zip(unit).map_or(1, |(from, to)| from.nanoseconds() / to.nanoseconds());
        let fits = |value: i128| match to {
            DType::F64 => value as f64 as i128 == value,
            DType::U64 => value >= 0,
            _ => i64::try_from(value * i128::from(times)).is_ok(),
        };
        let may_not_fit = !array.dtype.is_float() && (array.dtype.size() == 8 || to == DType::U64);
        if let Some((row, value)) = if may_not_fit { find(array, |value| !fits(value))? } else { None } {
            let needed = unit.map(TimeUnit::name).map_or(to.to_string(), |unit| format!("{to} in {unit}"));
            let reason = format!(
                "row {row} (counted from 0), column {}: {value} does not fit {needed} exactly, which the column needs \
                 for {:?}; save the shards with one type, or {SKIP}",
                quoted(name),
                because.unwrap_or(path)
            );
            return Err(Error::format(path, FormatKind::BadCell.because(reason)));
        }
        let (view, from) = (&mut array.view, array.dtype);
        view.layout = Layout::Dense(Arc::new(Widened { source: view.source(), from, to, times }));
        (view.row_bytes, view.unit) = (view.row_bytes / from.size() as u64 * to.size() as u64, unit);
        array.dtype = to;
    }
    Ok(())
}

/// The narrowest type that holds them all. Where none holds every integer of 64 bits, the values must be checked.
fn common_dtype(parts: &Parts) -> Result<DType> {
    use DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

    let widest = |kinds: &[DType]| {
        let sizes = parts.iter().filter(|(_, array)| kinds.contains(&array.dtype)).map(|(_, array)| array.dtype.size());
        sizes.max().unwrap_or(0)
    };
    let (signed, unsigned) = (widest(&[I8, I16, I32, I64]), widest(&[U8, U16, U32, U64]));
    if parts.iter().any(|(_, array)| array.dtype.is_float()) {
        return Ok(if widest(&[F64]) > 0 || signed.max(unsigned) > 2 { F64 } else { F32 });
    }
    for (_, array) in parts.iter().filter(|(_, array)| array.dtype == U64 && signed > 0) {
        if find(array, |value| value > i64::MAX.into())?.is_some() {
            return Ok(U64);
        }
    }
    let (kinds, size) =
        if signed > 0 { ([I8, I16, I32, I64], signed.max(2 * unsigned)) } else { ([U8, U16, U32, U64], unsigned) };
    Ok(kinds.into_iter().find(|dtype| dtype.size() >= size).unwrap_or(I64))
}

/// The row and the value of the first element that is `wanted`, in an array of integers.
fn find(array: &Array, wanted: impl Fn(i128) -> bool) -> Result<Option<(u64, i128)>> {
    let (size, mut found) = (array.dtype.size(), None);
    array.view.source().scan("checking", 0..array.view.bytes(), STEP_BYTES, |start, bytes| {
        let mut values = (start..).step_by(size).zip(integers(array.dtype, bytes));
        found = found.or_else(|| values.find(|&(_, value)| wanted(value)));
        Ok(())
    })?;
    Ok(found.map(|(offset, value)| (offset / array.view.row_bytes, value)))
}

fn integers(dtype: DType, bytes: &[u8]) -> impl Iterator<Item = i128> {
    let unused = 128 - 8 * dtype.size() as u32;
    bytes.chunks_exact(dtype.size()).map(move |element| {
        let bits = element.iter().rfold(0, |bits, &byte| bits << 8 | i128::from(byte));
        match dtype {
            DType::Bool => bits.min(1),
            DType::I8 | DType::I16 | DType::I32 | DType::I64 => bits << unused >> unused,
            _ => bits,
        }
    })
}

/// A source whose elements are widened as they are read.
#[derive(Debug)]
struct Widened {
    source: Arc<dyn Source>,
    from: DType,
    to: DType,
    /// What integers are multiplied by, to count a finer unit.
    times: i64,
}

impl Widened {
    fn stored(&self, bytes: &Range<u64>) -> Range<u64> {
        let stored = |offset: u64| offset / self.to.size() as u64 * self.from.size() as u64;
        stored(bytes.start)..stored(bytes.end)
    }

    fn convert(&self, stored: &[u8], out: &mut [u8]) {
        const STEP: usize = 256;

        let size = self.to.size();
        if !self.to.is_float() {
            for (out, value) in out.chunks_exact_mut(size).zip(integers(self.from, stored)) {
                out.copy_from_slice(&(value as i64).wrapping_mul(self.times).to_le_bytes()[..size]);
            }
            return;
        }
        let mut values = [0.0; STEP];
        for (stored, out) in stored.chunks(STEP * self.from.size()).zip(out.chunks_mut(STEP * size)) {
            view::widen(self.from, stored, &mut values);
            if self.to == DType::F64 {
                out.as_chunks_mut().0.iter_mut().zip(values).for_each(|(out, value)| *out = value.to_le_bytes());
            } else {
                out.as_chunks_mut()
                    .0
                    .iter_mut()
                    .zip(values)
                    .for_each(|(out, value)| *out = (value as f32).to_le_bytes());
            }
        }
    }
}

impl Source for Widened {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let ranges = Vec::from_iter(requests.iter().map(|request| self.stored(&request.bytes())));
        let length = |bytes: &Range<u64>| (bytes.end - bytes.start) as usize;
        let mut stored = Scratch::new(ranges.iter().map(length).sum(), "the rows to widen")?;
        self.source.read_ranges(ranges.iter().cloned(), &mut stored)?;
        let mut rest = &stored[..];
        for (request, bytes) in requests.iter_mut().zip(&ranges) {
            self.convert(rest.split_off(..length(bytes)).expect("they were all read"), request.out);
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::Plain;
    use crate::tile::Tile;

    /// The column that shards with these values and units make.
    fn widened(shards: &[(&[i64], Option<TimeUnit>)]) -> Result<Vec<(i64, Option<TimeUnit>)>> {
        let array = |&(values, unit): &(&[i64], _)| {
            let tile = Tile::from_vec(values.to_vec(), values.len() as u64, 1).unwrap();
            let mut array = Array::dense(DType::I64, vec![values.len() as u64], Plain(tile.into()));
            array.view.unit = unit;
            array
        };
        let mut arrays = Vec::from_iter(shards.iter().map(array));
        widen_column("t", &mut Vec::from_iter(["a", "b", "c"].map(Path::new).into_iter().zip(&mut arrays)))?;
        let read = |Array { view, .. }: Array| {
            let mut values = vec![0i64; view.rows as usize];
            view.source().read_at(0, bytemuck::cast_slice_mut(&mut values)).unwrap();
            values.into_iter().map(move |value| (value, view.unit))
        };
        Ok(arrays.into_iter().flat_map(read).collect())
    }

    #[test]
    fn times_take_the_finest_unit() {
        let [days, millis, nanos] = [TimeUnit::Days, TimeUnit::Milliseconds, TimeUnit::Nanoseconds].map(Some);
        let expected = [-86_400_000, 5, 7000].map(|value| (value, millis));
        assert_eq!(widened(&[(&[-1], days), (&[5], millis), (&[7], Some(TimeUnit::Seconds))]).unwrap(), expected);
        let late = widened(&[(&[1], nanos), (&[0, 200_000], days)]).unwrap_err().to_string();
        assert!(late.starts_with("\"b\": row 1") && late.contains("200000 does not fit i64 in ns"), "{late}");
        let mixed = widened(&[(&[1], None), (&[1], days)]).unwrap_err().to_string();
        assert!(mixed.contains("times in \"b\" and numbers in \"a\""), "{mixed}");
    }
}
