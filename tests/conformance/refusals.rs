//! Bad settings get an error that names the fault.

use bunchline::{DType, Dataset, Error, Tail, col};

use crate::support::{Plain, assert_fails, cache, device, ids, loader, order};

#[test]
fn bad_loader_settings() {
    let good = || loader(&ids(100)).bunch_size(10);
    assert_fails(good().bunch_size(0).build(), &["bunch size is 0"]);
    assert_fails(good().bunch_size(usize::MAX).build(), &["bunch size", "1073741824"]);
    assert_fails(good().bunch_size(101).build(), &["no bunch", "100 rows", "101"]);
    assert_fails(loader(&ids(0)).tail(Tail::Pad).build(), &["no rows"]);
    assert_fails(good().threads(0).build(), &["threads is 0"]);
    assert_fails(good().slab_bunches(0).build(), &["slab_bunches"]);
    assert_fails(good().rank(2, 2).build(), &["rank 2", "size 2"]);
    assert_fails(good().cache_rows(9).build(), &["cache_rows is 9", "10 rows"]);
}

#[test]
fn too_small_a_budget_names_one_that_works() {
    let build = |bytes| loader(&ids(100)).bunch_size(10).shuffle(false).cache(bytes).build();
    let Err(Error::Budget { given_bytes: 1, minimum_bytes, .. }) = build(1) else { panic!("one byte sufficed") };
    assert_fails(build(minimum_bytes - 1), &[&minimum_bytes.to_string()]);
    assert_eq!(order(build(minimum_bytes).unwrap().epoch(), "id"), Vec::from_iter(0..100));
}

#[test]
fn bad_columns() {
    let data = Dataset::join([ids(100), Plain::noise("x", DType::U8, 99, &[2, 3]).dataset()]).unwrap();
    let build = |columns: &[_]| loader(&data).bunch_size(10).columns(columns.to_vec()).build();
    assert_fails(build(&[]), &["no column"]);
    assert_fails(build(&[col("z")]), &["\"z\"", "\"id\"", "\"x\""]);
    assert_fails(build(&[col("id"), col("x")]), &["100", "99"]);
    assert_fails(build(&[col("x").cast(DType::F64)]), &["\"x\"", "u8 to f64"]);
    assert_fails(build(&[col("x").normalize(0.0, 1.0).cast(DType::U8)]), &["\"x\"", "f32, f16, bf16 or i64"]);
    assert_fails(build(&[col("x").normalize([0.0; 2], 1.0)]), &["\"x\"", "[2]", "[2, 3]"]);
    assert_fails(build(&[col("x").normalize(0.0, f32::INFINITY)]), &["\"x\"", "deviation", "inf"]);
    assert_fails(build(&[col("x"), col("@row").cast(DType::F32)]), &["@row", "no transforms"]);
}

#[test]
fn bad_cache_settings() {
    let sized = |capacity, bunch_size| cache(capacity, bunch_size).column("x", DType::F32, &[2]);
    assert_fails(sized(10, 4).build(), &["10", "multiple", "4"]);
    assert_fails(sized(0, 4).build(), &["positive multiple"]);
    assert_fails(sized(8, 0).build(), &["bunch size is 0"]);
    assert_fails(sized(4, 4).keep(0.5).build(), &["two bunches"]);
    for keep in [1.0, -0.1, f64::NAN] {
        assert_fails(sized(8, 4).keep(keep).build(), &[&format!("keep is {keep}")]);
    }
    assert_fails(cache(8, 4).build(), &["needs a column"]);
    assert_fails(sized(8, 4).column("x", DType::U8, &[]).build(), &["\"x\"", "twice"]);
    assert_fails(sized(8, 4).column("q", DType::QFloat, &[]).build(), &["\"q\"", "quantized"]);
}

#[test]
fn out_of_memory_names_the_sizes() {
    let error = cache(1 << 30, 4).column("x", DType::F32, &[1 << 12]).build().unwrap_err();
    let Error::OutOfMemory { device: place, bytes, free_bytes, total_bytes, .. } = &error else { panic!("{error}") };
    assert_eq!((place, *bytes), (&device().to_string(), 1 << 44));
    assert!(0 < *free_bytes && free_bytes <= total_bytes);
    let sizes = [bytes, free_bytes, total_bytes].map(u64::to_string);
    assert_fails::<()>(Err(error), &["\"x\"", "16384 bytes", &sizes[0], &sizes[1], &sizes[2]]);

    let data = Plain::noise("x", DType::U8, 2, &[1 << 14]).dataset();
    assert_fails(loader(&data).bunch_size(1 << 30).tail(Tail::Pad).cache_rows(2).build(), &["out of memory", "slab"]);
    assert_fails(cache(usize::MAX, 1).column("x", DType::F64, &[9]).build(), &["out of memory"]);
    assert_eq!(order(loader(&ids(2)).bunch_size(2).shuffle(false).build().unwrap().epoch(), "id"), [0, 1]);
}
