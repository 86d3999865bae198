//! Image steps and arithmetic on rows. Python's tests hold them to NumPy and try their distributions.

use std::collections::{HashMap, HashSet};

use bunchline::{Col, Crop, DType, Dataset, Flip, Loader, LoaderBuilder, ResizedCrop, Rows, Tail, Values, col};

use crate::sparse::matrix;
use crate::support::*;

const ROWS: usize = 24;

fn images() -> Dataset {
    dataset(&[Plain::noise("x", DType::U8, ROWS, &[8, 10, 3]), Plain::noise("mask", DType::I16, ROWS, &[8, 10])])
}

fn moved(name: &str) -> Col {
    col(name).random_crop(Crop::to([6, 8]).pad(2).reflect()).random_flip(Flip::horizontal())
}

fn by_channel(column: Col) -> Col {
    column.normalize([120.0, 110.0, 90.0], [60.0, 50.0, 70.0])
}

/// Each delivered row's number, and its bytes in each column.
fn rows_of(epoch: impl Iterator<Item = bunchline::Result<bunchline::Bunch>>) -> Vec<(i64, Vec<Vec<u8>>)> {
    let mut rows = Vec::new();
    for bunch in epoch.map(Result::unwrap) {
        let all = Vec::from_iter(bunch.tensors().iter().skip(1).map(bytes));
        for (nth, &number) in numbers(&bunch, "@row")[..bunch.real_rows()].iter().enumerate() {
            rows.push((
                number,
                all.iter().map(|it| it.chunks(it.len() / bunch.rows()).nth(nth).unwrap().into()).collect(),
            ));
        }
    }
    rows
}

fn fed(data: &Dataset, columns: &[Col]) -> LoaderBuilder {
    loader(data).columns([&[col("@row")], columns].concat()).bunch_size(4).block_rows(2).tail(Tail::Short).seed(5)
}

fn epoch_of(builder: LoaderBuilder) -> Vec<(i64, Vec<Vec<u8>>)> {
    rows_of(builder.build().unwrap().epoch())
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect()
}

/// FNV-1a, over the bytes of each column.
fn hashes(rows: &[(i64, Vec<Vec<u8>>)]) -> Vec<u32> {
    let bytes = |nth: usize| rows.iter().flat_map(move |(_, columns)| &columns[nth]);
    let hash = |nth| bytes(nth).fold(0x811C_9DC5u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (0..rows[0].1.len()).map(hash).collect()
}

#[test]
fn every_device_and_release_gives_these_pixels() {
    let padded = |fill| Crop::to([8, 12]).pad([1, 3]).fill(fill);
    let columns = [
        by_channel(moved("x")).cutout(3).permute([2, 0, 1]),
        by_channel(col("x").random_crop(padded(0.0))).random_flip(Flip::vertical().alternate()).cast(DType::BF16),
        by_channel(col("x")).cutout(2).random_crop(padded(7.0)).slice(1..7).cast(DType::F16),
        col("x").permute([1, 2, 0]).random_crop(padded(255.0)).cutout([2, 5]),
        by_channel(col("x").random_resized_crop(5)).random_flip(Flip::horizontal()).permute([2, 0, 1]),
        col("x").random_resized_crop(ResizedCrop::to([12, 4]).nearest()).cutout(2).cast(DType::F32),
        col("x").random_resized_crop(ResizedCrop::to(3).scale(2.0, 3.0)).random_crop(Crop::to(4).pad(1)).log1p(),
        col("x").center_crop([5, 7]).clip(20.0, 200.0).log1p().cast(DType::I64),
        moved("mask"),
        col("mask").random_crop(padded(-100.0)).cast(DType::I64),
    ];
    let data = images();
    for builder in [fed(&data, &columns), fed(&data, &columns).cache_rows(8)] {
        let mut rows = epoch_of(builder);
        rows.sort();
        assert_eq!(
            hashes(&rows),
            [
                0x38D2_C56B,
                0xE98C_1BDD,
                0x3014_85C7,
                0xBAE3_5E55,
                0x0C8E_989D,
                0x3A9F_9827,
                0xC2D4_9829,
                0x4092_8DE5,
                0x43FA_111A,
                0xE7E5_9C6C
            ]
        );
    }
    assert_eq!(hashes(&epoch_of(fed(&weighted(), &columns[..1]).weights("w"))), [0x633E_7527]);
}

#[test]
fn pixels_follow_from_the_seed_the_epoch_and_the_row_alone() {
    let (data, columns) = (images(), [by_channel(moved("x")).cutout(2)]);
    let due = HashMap::<_, _>::from_iter(epoch_of(fed(&data, &columns)));
    let part = data.take(5..19u64).unwrap();
    let builders = [
        fed(&data, &columns).bunch_size(7).tail(Tail::Pad).threads(1),
        fed(&data, &columns).shuffle(false),
        fed(&data, &columns).cache_rows(8).direct(true),
        fed(&data, &columns).cache_rows(8).rank(1, 2),
        fed(&data, &columns).rank(4, 5).tail(Tail::Wrap),
        fed(&data, &columns).bucket("mask"),
        fed(&part, &columns),
    ];
    for (nth, builder) in builders.into_iter().enumerate() {
        let rows = epoch_of(builder);
        assert!(rows.len() > 3 && rows.iter().all(|(number, row)| due[number] == *row), "case {nth}");
    }
    let mut later = fed(&data, &columns).build().unwrap();
    later.set_epoch(1);
    for other in [rows_of(later.epoch()), epoch_of(fed(&data, &columns).seed(6))] {
        assert!(other.iter().filter(|(number, row)| due[number] == *row).count() <= 1);
    }
}

fn weighted() -> Dataset {
    let weights = Vec::from_iter((0..ROWS).map(|row| if row == 3 { 100f32 } else { 1.0 }));
    Dataset::join([images(), Dataset::from_vec("w", weights, &[ROWS]).unwrap()]).unwrap()
}

#[test]
fn draws_of_one_row_differ_and_a_resumed_run_sees_the_same() {
    let (data, columns) = (weighted(), [moved("x").cutout(2)]);
    for cache_rows in [ROWS as u64, 8] {
        let builder = || fed(&data, &columns).weights("w").cache_rows(cache_rows);
        let all = epoch_of(builder());
        let heavy = Vec::from_iter(all.iter().filter(|(number, _)| *number == 3));
        assert!(heavy.len() > 10 && HashSet::<_>::from_iter(&heavy).len() >= heavy.len() - 1);
        assert_eq!(epoch_of(builder().slab_bunches(1)), all);
        let stopped = builder().build().unwrap();
        let mut rows = rows_of(stopped.epoch().take(3));
        rows.extend(epoch_of(builder().resume(stopped.state())));
        assert_eq!(rows, all);
    }
}

#[test]
fn a_mask_follows_its_image_and_another_view_does_not() {
    let places = Vec::from_iter((0..ROWS).flat_map(|_| 0..80u8));
    let pixels = Vec::from_iter(places.iter().flat_map(|&place| [place; 3]));
    let data = [Dataset::from_vec("x", pixels, &[ROWS, 8, 10, 3]), Dataset::from_vec("mask", places, &[ROWS, 8, 10])];
    let data = Dataset::join(data.map(Result::unwrap)).unwrap();
    let rows = epoch_of(fed(&data, &[moved("x").permute([2, 0, 1]), moved("mask"), moved("mask").view(1)]));
    assert!(rows.iter().all(|(_, row)| row[0] == row[1].repeat(3)));
    assert!(rows.iter().filter(|(_, row)| row[1] == row[2]).count() <= 2);
}

/// Counts in rows of 600, from empty to more than a block has threads, as a sparse column and as a dense one.
fn counts(dtype: DType) -> (Dataset, Plain) {
    let made = matrix("x", dtype, 6, &[600], |row| [0, 3, 300, 1, 40, 17][row]);
    (made.data, made.dense)
}

#[test]
fn counts_are_scaled_and_picked_alike_from_sparse_and_dense_rows() {
    let (genes, x) = ([599, 0, 17, 17, 300, 5, -2], || col("x"));
    let means = Vec::from_iter((0..600).map(|at| at as f32 / 100.0));
    let columns = [
        x().normalize_total(1e4).log1p(),
        x().normalize_total(1e4)
            .log1p()
            .select(genes)
            .normalize([1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0], 0.5)
            .clip(-9.0, 9.0),
        x().select(genes).normalize_total(1.0),
        x().normalize(means, 2.0).slice(7..500).clip(-1.0, 50.0).cast(DType::BF16),
        x().slice(100..).normalize_total(10.0).normalize(1.0, 2.0).cast(DType::F16),
        x().select(genes),
        x().select(genes).cast(DType::I64),
    ];
    for dtype in [DType::U8, DType::U16] {
        let (sparse, dense) = counts(dtype);
        let rows = epoch_of(fed(&sparse, &columns).cache_rows(4));
        assert_eq!(rows, epoch_of(fed(&dense.dataset(), &columns).cache_rows(4)));
        for (number, row) in rows {
            let stored = dense.pick(&[number]);
            let value = |bytes: &[u8]| bytes.iter().rfold(0.0, |sum, &byte| sum * 256.0 + f64::from(byte));
            let stored = Vec::from_iter(stored.chunks(dtype.size()).map(value));
            let total = stored.iter().sum::<f64>().max(1.0);
            for (got, stored) in floats(&row[0]).into_iter().zip(&stored) {
                let due = (stored / total * 1e4).ln_1p();
                assert!((f64::from(got) - due).abs() <= 1e-6 * due, "{got} is not {due}");
            }
            let picked = genes.map(|gene| stored[gene.rem_euclid(600) as usize] as i64);
            assert_eq!(row[6], bytemuck::cast_slice::<_, u8>(&picked));
        }
    }
}

#[test]
fn every_device_and_release_gives_these_counts() {
    let (x, some) = (|| col("x"), (0..600).step_by(7));
    let columns = [x().log1p(), x().clip(-3.0, 3.0).normalize(1.0, 3.0), x().select(some).normalize_total(1e4).log1p()];
    // The values are random bits, so the floats are of every size and kind.
    let due = [
        (DType::F16, [0xA950_CD6A, 0x7F0C_6101, 0xED17_5C05]),
        (DType::I32, [0x0A8D_F042, 0xF3A9_8C9E, 0x65C4_D6F0]),
        (DType::F32, [0x9F24_3CC0, 0x9E05_0476, 0xC372_8E9D]),
        (DType::F64, [0x7183_BB83, 0x1699_EFC2, 0x357A_CC78]),
    ];
    for (dtype, due) in due {
        let (sparse, dense) = counts(dtype);
        assert_eq!(hashes(&epoch_of(fed(&dense.dataset(), &columns))), due, "{dtype}");
        // A total that is negative or NaN reaches only the entries of a sparse row.
        assert_eq!(hashes(&epoch_of(fed(&sparse, &columns[..2]))), due[..2], "sparse {dtype}");
    }
}

#[test]
fn a_sliced_sparse_column_stays_sparse_and_keeps_the_order_of_dense_rows() {
    let made = matrix("x", DType::F32, 40, &[64], |row| row % 9);
    let (dense, x) = (made.dense.dataset(), || col("x").slice(3..50));
    let columns = [x(), x().normalize([0.5; 47], 2.0).cast(DType::BF16), x().cast(DType::F16)];
    let [ours, due] = [&made.data, &dense].map(|data| fed(data, &columns).cache(14_000).direct(true).build().unwrap());
    assert!(!ours.is_resident() && ours.cache_rows() == due.cache_rows());
    assert_eq!(rows_of(ours.epoch()), rows_of(due.epoch()));
    if device() == bunchline::Device::Cpu {
        let route = fed(&made.data, &columns).build().unwrap().route();
        assert!(route.reason().contains("its rows are sparse"), "{}", route.reason());
    }
}

#[test]
fn windows_and_caches_take_steps_that_are_not_random() {
    let data = Dataset::from_vec("x", Vec::from_iter((0..12).map(|it| it as f32)), &[6, 2]).unwrap();
    let column = col("x").permute([1, 0]).clip(1.0, 9.0);
    let rows = epoch_of(fed(&data.windows("x", 2, 3).unwrap(), std::slice::from_ref(&column)).shuffle(false));
    let due = [[1.0, 2.0, 1.0, 3.0], [6.0, 8.0, 7.0, 9.0]];
    assert_eq!(Vec::from_iter(rows.iter().map(|(_, row)| floats(&row[0]))), due);

    let mut pushed = cache(2, 2).column(column, DType::F32, &[2, 2]).shuffle(false).build().unwrap();
    pushed.push(&[Rows::host(&[0f32, 1.0, 2.0, 3.0, 6.0, 7.0, 8.0, 9.0])]).unwrap();
    assert_eq!(pushed.take().unwrap().unwrap()["x"].to_vec::<f32>().unwrap(), due.concat());
    assert_fails(cache(2, 2).column(moved("x"), DType::U8, &[8, 10]).build(), &["random steps need a loader"]);
}

#[test]
fn what_cannot_be_done_is_refused_with_the_reason() {
    let (data, x) = (images(), || col("x"));
    let by_pixel = || Values::shaped(Vec::from_iter((0..10).map(|it| it as f32)), &[10, 1]);
    let cases = [
        (x().log1p().normalize_total(1.0), "one pass in this order: normalize_total must come"),
        (x().cast(DType::F16).log1p(), "one pass in this order: a cast"),
        (moved("x").random_resized_crop(4), "one pass in this order: random_resized_crop must come"),
        (x().log1p().random_resized_crop(4), "must come before log1p and clip"),
        (x().normalize(by_pixel(), 1.0).random_flip(Flip::horizontal()), "differs from pixel to pixel"),
        (moved("x").select([0]), "select and normalize_total cannot"),
        (x().log1p().splice(1, 1, None), "cannot be done in one pass with splice"),
        (x().log1p().pad(9), "need rows of one shape"),
        (x().random_crop(9), "must be from [1, 1] to [8, 10]"),
        (x().random_crop(Crop::to(8).pad(8).reflect()), "must be shorter"),
        (x().random_crop(Crop::to(8).pad(1).fill(-1.0)), "the fill -1 does not fit u8"),
        (x().random_crop(Crop::to(8).pad(usize::MAX)), "past the limit"),
        (x().random_resized_crop(ResizedCrop::to(4).ratio(2.0, 1.0)), "ratio is [2.0, 1.0]"),
        (x().random_flip(Flip::vertical().chance(f32::NAN)), "from 0 to 1, not NaN"),
        (x().cutout(0), "cutout has the size [0, 0]"),
        ((0..9).fold(x(), |it, _| it.cutout(1)), "past the limit of 8"),
        (x().permute([0, 3, 1, 2]), "must name each axis"),
        (x().select([8]), "select names 8"),
        (x().select_where(&[true]), "a mask of 1 for a first axis of 8"),
        (x().clip(1.0, 0.0), "the lower one first"),
        (x().normalize_total(0.0), "above 0"),
        (x().log1p().cast(DType::U8), "cannot cast f32 to u8"),
        (col("@row").log1p(), "takes no transforms"),
    ];
    for (column, words) in cases {
        assert_fails(Loader::builder(&data).columns([column]).bunch_size(4).build(), &[words]);
    }
    let planes = Plain::noise("x", DType::U8, 4, &[3, 8, 8]).dataset();
    assert_fails(fed(&planes, &[x().cutout(2)]).build(), &["look like [C, H, W]", "channels_first()"]);
    assert_fails(data.stats_of(&moved("x")), &["stats cannot take a random step"]);
}

#[cfg(feature = "cuda")]
#[test]
fn a_wrong_image_kernel_gives_way_to_the_plain_one() {
    use crate::sim;

    if needs("the simulated driver's controls", sim::active()) {
        let data = images();
        // The same values in a wider type are left to the plain kernel.
        let wide = Vec::from_iter(data.column("x").unwrap().read::<u8>().unwrap().into_iter().map(u16::from));
        let wide = Dataset::from_vec("x", wide, &[ROWS, 8, 10, 3]).unwrap();
        let run = |data| epoch_of(fed(data, &[by_channel(moved("x"))]));
        for broken in ["no", "yes"] {
            alone(&[("BUNCHLINE_TEST_BROKEN", broken)], || {
                if broken == "yes" {
                    sim::break_kernel("image_u8");
                }
                let rows = run(&data);
                assert_eq!(sim::launches(if broken == "yes" { "image_u8" } else { "image" }), 1);
                assert_eq!(rows, run(&wide));
            });
        }
    }
}
