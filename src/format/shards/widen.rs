//! One type for a column whose shards were each given their own, with no value changed.

use std::collections::BTreeMap;
use std::path::Path;

use super::shard::Shard;
use crate::dtype::DType;
use crate::error::{ColumnKind, Error, FormatKind, Result, quoted};
use crate::format::Array;
use crate::format::table::SKIP;
use crate::view::{Conversion, Number, TimeUnit, View};
use crate::watch;

/// A column's arrays, each with its file, and with the fill among its times if it has one.
type Parts<'a> = [(&'a Path, Option<i64>, &'a mut Array)];

pub(super) fn widen(shards: &mut [Shard]) -> Result<()> {
    let mut columns = BTreeMap::<&str, Vec<_>>::new();
    for Shard { path, arrays, filled_times, .. } in shards.iter_mut().filter(|shard| shard.rows.is_some()) {
        watch::check()?;
        for (name, array) in arrays {
            columns.entry(name).or_default().push((&**path, filled_times.get(name).copied(), array));
        }
    }
    // Text is joined by its names, and text beside numbers is refused there.
    columns.retain(|_, parts| parts.iter().all(|(.., array)| array.view.classes.is_none()));
    columns.into_iter().try_for_each(|(name, mut parts)| widen_column(name, &mut parts))
}

fn widen_column(name: &str, parts: &mut Parts) -> Result<()> {
    let form = |array: &Array| (array.dtype, array.view.unit);
    // Plain i64 beside times of one unit are taken in that unit where the shards are joined.
    let timed = parts.iter().find_map(|(.., array)| array.view.unit);
    if parts.iter().all(|(.., it)| it.dtype == parts[0].2.dtype && it.view.unit.is_none_or(|it| Some(it) == timed)) {
        return Ok(());
    }
    let file_of = |fits: &dyn Fn(&Array) -> bool| parts.iter().find(|(.., array)| fits(array)).map(|(path, ..)| *path);
    if let (Some(times), Some(numbers)) = (file_of(&|it| it.view.unit.is_some()), file_of(&|it| it.view.unit.is_none()))
    {
        let reason = format!("its shards must agree, but it is times in {times:?} and numbers in {numbers:?}");
        return Err(Error::column(name, ColumnKind::ShardsDisagree.because(reason)));
    }
    let (to, unit) = (common_dtype(parts)?, parts.iter().filter_map(|(.., array)| array.view.unit).max());
    let because = file_of(&|array| form(array) == (to, unit)).or(file_of(&|array| array.dtype.is_float()));
    for (path, fill, array) in parts {
        let Some(conversion) = Conversion::new(form(array), (to, unit)) else { continue };
        let conversion = conversion.keeping(*fill);
        if let Some((row, element)) = array.view.first_lost(conversion)? {
            let value = Number::of(array.dtype, &element);
            let needed = unit.map(TimeUnit::name).map_or(to.to_string(), |unit| format!("{to} in {unit}"));
            let reason = format!(
                "row {row} (counted from 0), column {}: {value} does not fit {needed} exactly, which the column needs \
                 for {:?}; save the shards with one type, or {SKIP}",
                quoted(name),
                because.unwrap_or(path)
            );
            return Err(Error::format(path, FormatKind::BadCell.because(reason)));
        }
        (array.dtype, array.view) = (to, View { unit, ..array.view.convert(name, conversion) });
    }
    Ok(())
}

/// The narrowest type that holds them all. Where none holds every integer of 64 bits, the values must be checked.
fn common_dtype(parts: &Parts) -> Result<DType> {
    use DType::{F32, F64, I8, I16, I32, I64, U8, U16, U32, U64};

    let widest = |kinds: &[DType]| {
        let sizes =
            parts.iter().filter(|(.., array)| kinds.contains(&array.dtype)).map(|(.., array)| array.dtype.size());
        sizes.max().unwrap_or(0)
    };
    let (signed, unsigned) = (widest(&[I8, I16, I32, I64]), widest(&[U8, U16, U32, U64]));
    if parts.iter().any(|(.., array)| array.dtype.is_float()) {
        return Ok(if widest(&[F64]) > 0 || signed.max(unsigned) > 2 { F64 } else { F32 });
    }
    let to_signed = Conversion::new((U64, None), (I64, None)).expect("the types differ");
    for (.., array) in parts.iter().filter(|(.., array)| array.dtype == U64 && signed > 0) {
        if array.view.first_lost(to_signed)?.is_some() {
            return Ok(U64);
        }
    }
    let (kinds, size) =
        if signed > 0 { ([I8, I16, I32, I64], signed.max(2 * unsigned)) } else { ([U8, U16, U32, U64], unsigned) };
    Ok(kinds.into_iter().find(|dtype| dtype.size() >= size).unwrap_or(I64))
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
        let parts = ["a", "b", "c"].into_iter().zip(&mut arrays).map(|(path, array)| (Path::new(path), None, array));
        widen_column("t", &mut Vec::from_iter(parts))?;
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
        let mixed = widened(&[(&[1], None), (&[1], days), (&[1], nanos)]).unwrap_err().to_string();
        assert!(mixed.contains("times in \"b\" and numbers in \"a\""), "{mixed}");
    }
}
