//! Casts between integer types, which deliver the very number or an error.

use bunchline::{Col, ColumnKind, DType, Dataset, Error, LoaderBuilder, Tail, col};

use crate::support::{Plain, assert_epoch, assert_fails, cache, loader, order};

const INTEGERS: [DType; 8] =
    [DType::U8, DType::I8, DType::U16, DType::I16, DType::U32, DType::I32, DType::U64, DType::I64];

fn holds(dtype: DType, value: i128) -> bool {
    let count = 1i128 << (8 * dtype.size());
    match &dtype.name()[..1] {
        "i" => (-count / 2..count / 2).contains(&value),
        "u" => (0..count).contains(&value),
        _ => (0..2).contains(&value),
    }
}

/// The numbers on both sides of every type's limits.
fn edges() -> impl Iterator<Item = i128> {
    [0, 7, 8, 15, 16, 31, 32, 63, 64].into_iter().flat_map(|bit| [1 << bit, (1 << bit) - 1, -1 << bit, (-1 << bit) - 1])
}

fn column(dtype: DType, values: &[i128], row_shape: &[usize]) -> Plain {
    let bytes = values.iter().flat_map(|value| value.to_le_bytes().into_iter().take(dtype.size())).collect();
    let rows = values.len() / row_shape.iter().product::<usize>();
    Plain { name: "x".into(), dtype, rows, row_shape: row_shape.to_vec(), bytes }
}

fn drain(settings: LoaderBuilder) -> bunchline::Result<()> {
    settings.bunch_size(2).tail(Tail::Short).build()?.epoch().try_for_each(|bunch| bunch.map(drop))
}

#[test]
fn every_number_that_fits_is_delivered() {
    for from in INTEGERS.into_iter().chain([DType::Bool]) {
        for (to, length) in INTEGERS.into_iter().flat_map(|to| [(to, 3), (to, 16)]) {
            let values = edges().filter(|&value| holds(from, value) && holds(to, value));
            let values = values.collect::<Vec<_>>().repeat(length);
            let settings = loader(&column(from, &values, &[length]).dataset()).bunch_size(2).tail(Tail::Pad);
            let loader = settings.columns([col("x").cast(to), col("@row")]).build().unwrap();
            assert_epoch(&loader, &[column(to, &values, &[length])]);
        }
    }
}

#[test]
fn the_nearest_numbers_that_do_not_fit_are_errors() {
    for (from, to) in INTEGERS.into_iter().flat_map(|from| INTEGERS[..7].iter().map(move |&to| (from, to))) {
        let beyond = |&value: &i128| !holds(to, value) && (holds(to, value - 1) || holds(to, value + 1));
        for value in edges().chain([-1]).filter(beyond).filter(|&value| holds(from, value)) {
            let settings = loader(&column(from, &[0, 1, 2, 3, 4, value], &[2]).dataset()).bunch_size(3);
            let first = settings.columns([col("x").cast(to)]).build().unwrap().epoch().next().unwrap();
            assert!(matches!(first, Err(Error::Column { kind: ColumnKind::Overflow, .. })), "{from} to {to}");
            assert_fails(first, &["\"x\"", &format!("in row 2, {value} does not fit {to}"), "a wider type"]);
        }
    }
}

#[test]
fn only_what_is_delivered_has_to_fit() {
    let values: Vec<_> = (0..40).map(|index| if index == 39 { 300 } else { index }).collect();
    let (pairs, flat) = (column(DType::I64, &values, &[2]).dataset(), column(DType::I64, &values, &[]).dataset());
    let (windows, early) = (flat.windows("x", 4, 1).unwrap(), flat.take(0..39).unwrap());
    for cache_rows in [4, 100] {
        let run = |data: &Dataset, x: Col| drain(loader(data).columns([x.cast(DType::U8)]).cache_rows(cache_rows));
        run(&pairs, col("x").slice(..1)).unwrap();
        run(&windows, col("x").slice(..-1)).unwrap();
        run(&early, col("x")).unwrap();
        assert_fails(run(&pairs, col("x").slice(1..)), &["in row 19, 300 does not fit u8, which holds 0 to 255"]);
        assert_fails(run(&windows, col("x").slice(1..)), &["in row 36, 300"]);
        assert_fails(run(&early, col("x").splice(0, 1, None)), &["in row 39, 300"]);
    }
}

#[test]
fn one_hot_comes_as_any_integer() {
    for to in INTEGERS {
        let settings = loader(&column(DType::I16, &[2, 0], &[]).dataset()).bunch_size(2);
        let loader = settings.columns([col("x").one_hot(3).cast(to), col("@row")]).build().unwrap();
        assert_epoch(&loader, &[column(to, &[0, 0, 1, 1, 0, 0], &[3])]);
    }
}

#[test]
fn a_cast_that_nothing_can_check_is_refused() {
    let (floats, bytes) = (column(DType::F32, &[0], &[]).dataset(), column(DType::U8, &[0], &[]).dataset());
    assert_fails(drain(loader(&floats).columns([col("x").cast(DType::I32)])), &["cannot cast f32 to i32"]);
    let normalized = col("x").normalize(0.0, 2.0).cast(DType::I32);
    assert_fails(drain(loader(&bytes).columns([normalized])), &["cannot cast f32 to i32"]);
    assert_fails(drain(loader(&bytes).columns([col("x").cast(DType::Bool)])), &["cannot cast u8 to bool"]);
    let pushed = |from| cache(4, 2).column(col("x").cast(DType::I32), from, &[]).build().map(drop);
    assert_fails(pushed(DType::I64), &["i64", "i32", "before you push"]);
    pushed(DType::U16).unwrap();
}

#[test]
fn narrowing_changes_the_types_and_not_the_order() {
    let values: Vec<_> = (0..400).collect();
    let data = column(DType::I64, &values, &[4]).dataset();
    // So small a budget gives the slabs their minimum, which is counted in delivered bytes.
    let settings = loader(&data).columns(["x", "@row"]).bunch_size(4).tail(Tail::Pad).cache(1400);
    let (wide, narrow) = (settings.clone().build().unwrap(), settings.narrow("use 64 bits").build().unwrap());
    assert_eq!(assert_epoch(&narrow, &[column(DType::I32, &values, &[4])]), order(wide.epoch(), "@row"));
    let large = column(DType::U64, &[1 << 32], &[]).dataset();
    assert_fails(drain(loader(&large).narrow("use 64 bits")), &["4294967296 does not fit u32", "use 64 bits"]);
}
