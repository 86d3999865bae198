//! Weighted draws.

use bunchline::{DType, Dataset, Device, LoaderBuilder, Reuse, Tail, Tile, col};

use crate::support::*;

fn column<T: bunchline::Element>(name: &str, values: impl IntoIterator<Item = T>) -> Dataset {
    let values: Vec<_> = values.into_iter().collect();
    let rows = values.len();
    Dataset::from_vec(name, values, &[rows]).unwrap()
}

fn drawn(builder: LoaderBuilder) -> Vec<i64> {
    order(builder.columns(["@row"]).build().unwrap().epoch(), "@row")
}

fn shares(rows: &[i64], classes: usize, class: impl Fn(usize) -> usize) -> Vec<f64> {
    let mut shares = vec![0.0; classes];
    rows.iter().for_each(|&row| shares[class(row as usize)] += 1.0 / rows.len() as f64);
    shares
}

#[test]
fn resident_frequencies_match_the_weights() {
    const DRAWS: f64 = 51_200.0;
    let weights: Vec<f32> = (0..101).map(|row| if row == 40 { 0.0 } else { 0.1 + (row % 13) as f32 }).collect();
    let rows = drawn(loader(&column("w", weights.clone())).weights("w").draws(DRAWS as u64));
    let (total, found) = (weights.iter().sum::<f32>(), shares(&rows, 101, |row| row));
    assert_eq!((rows.len() as f64, found[40]), (DRAWS, 0.0));
    let wanted = weights.iter().map(|weight| f64::from(weight / total));
    let terms = wanted.zip(found).filter(|(wanted, _)| *wanted > 0.0);
    let chi_square: f64 = terms.map(|(wanted, found)| DRAWS * (found - wanted).powi(2) / wanted).sum();
    // The 0.1% and 99.9% points for 99 degrees of freedom.
    assert!((61.1..148.2).contains(&chi_square), "{chi_square}");
}

#[test]
fn sorted_classes_are_balanced_in_every_streamed_bunch() {
    // The rarest class is the end of the short last block.
    let class = |row: usize| [30_000, 39_000, 39_980].partition_point(|&end| end <= row);
    let data = column("y", (0..40_003).map(|row| class(row) as u8));
    let rows = drawn(loader(&data).balance("y").cache_rows(4096).draws(20_480));
    let variation = shares(&rows, 4, class).iter().map(|share| (share - 0.25).abs()).sum::<f64>() / 2.0;
    assert!(variation < 0.02, "{variation}");
    assert!(rows.chunks(256).all(|bunch| shares(bunch, 4, class).iter().all(|&share| share > 0.12)));
    let last = shares(&rows, 24, |row| row.saturating_sub(39_979));
    assert!(last[1..].iter().all(|share| (share * 4.0 * 23.0 - 1.0).abs() < 0.3), "{last:?}");
}

#[test]
fn no_period_in_the_data_lines_up_with_the_picked_blocks() {
    const ROWS: usize = 204_800;
    if !needs("the CPU or a real GPU", device() == Device::Cpu || on_real_gpu()) {
        return;
    }
    for (classes, shards) in [10, 100].into_iter().flat_map(|classes| {
        [1, 7, 64, 128, 256, 341, 512, 683, 1000, 1023, 1024, 1025, 2048].map(|shards| (classes, shards))
    }) {
        let class = |row: usize| row * shards % ROWS * classes / ROWS;
        let data = column("y", (0..ROWS).map(|row| class(row) as u8));
        let per_bunch = |builder: LoaderBuilder| {
            let rows = drawn(builder.draws(61_440));
            let held = |bunch: &[i64]| shares(bunch, classes, class).iter().filter(|&&share| share > 0.0).count();
            rows.chunks(256).map(held).sum::<usize>() as f64 / 240.0
        };
        // What independent draws from equal classes give.
        let resident = classes as f64 * (1.0 - (1.0 - 1.0 / classes as f64).powi(256));
        let mix = Dataset::mix([(data.clone(), 1.0)]).unwrap();
        for builder in [loader(&data).balance("y"), loader(&mix)] {
            let streamed = per_bunch(builder.cache_rows(20_480));
            assert!(streamed >= 0.97 * resident, "{classes} classes in {shards} shards: {streamed} of {resident}");
        }
    }
}

#[test]
fn a_mix_takes_no_pass_over_its_rows() {
    // A terabyte of holes. A pass over it, or a number for each of its blocks, would not end.
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    let data = Dataset::open_raw("x", file.path(), DType::U8, &[], 0).unwrap();
    let mix =
        Dataset::mix([(data.take(0..1 << 30).unwrap(), 3.0), (data.take(1 << 30..1 << 40).unwrap(), 1.0)]).unwrap();
    for mix in [mix.clone(), mix.split([0.5, 0.5], 0).unwrap().remove(0)] {
        let rows = drawn(loader(&mix).cache_rows(1024).draws(4096));
        let found = shares(&rows, 2, |row| usize::from(row >= 1 << 30));
        assert!((found[0] - 0.75).abs() < 0.03, "{found:?}");
    }
}

#[test]
fn a_long_sparse_row_takes_room_only_in_the_fills_that_hold_it() {
    // A fill of nothing but the long row would take 160 GB.
    const ROWS: usize = 110_000;
    const WIDTH: usize = 200_000;
    let start = |row: usize| if row <= 7 { row } else { row - 1 + WIDTH };
    let indices = Vec::from_iter((0..ROWS).flat_map(|row| if row == 7 { 0..WIDTH as u32 } else { 5..6 }));
    let values = Vec::from_iter((0..ROWS).flat_map(|row| vec![row as u32; start(row + 1) - start(row)]));
    let flat = |items: Vec<u32>| Tile::from_vec(items.clone(), items.len() as u64, 1).unwrap();
    let indptr = flat((0..=ROWS).map(|row| start(row) as u32).collect());
    let x = Dataset::from_csr("x", flat(values), flat(indices), indptr, &[WIDTH]).unwrap();
    // The long row is in about 20 of a fill's blocks, which is more than the cache starts with.
    let data = Dataset::join([x, column("w", (0..ROWS).map(|row| if row == 7 { 1100u16 } else { 1 }))]).unwrap();
    for reuse in [Reuse::AfterDevice, Reuse::AfterStreams] {
        let builder = loader(&data).columns(["x", "@row"]).weights("w").bunch_size(8).cache_rows(100_000).reuse(reuse);
        let mut long = 0;
        for bunch in builder.draws(320).build().unwrap().epoch().map(Result::unwrap) {
            for (row, x) in numbers(&bunch, "@row").into_iter().zip(bunch["x"].to_vec::<u32>().unwrap().chunks(WIDTH)) {
                assert_eq!([x[5], x[WIDTH - 1]], [row as u32, if row == 7 { 7 } else { 0 }]);
                long += usize::from(row == 7);
            }
        }
        assert!(long > 0);
    }
}

#[test]
fn one_weighted_row_past_two_to_the_24_is_the_only_one_drawn() {
    const ROWS: usize = (1 << 24) + 1;
    // The table is the host's work, and a debug build of it is too slow to repeat for each order of the simulation.
    if !needs("the CPU or a real GPU", device() == Device::Cpu || on_real_gpu()) {
        return;
    }
    let mut weights = vec![0u8; ROWS];
    weights[ROWS - 1] = 1;
    let builder = loader(&Dataset::from_vec("w", weights, &[ROWS]).unwrap()).weights("w").draws(2560);
    assert_eq!(drawn(builder.clone()), [ROWS as i64 - 1; 2560]);
    assert_eq!(drawn(builder.cache_rows(10_240)), [ROWS as i64 - 1; 2560]);
}

#[test]
fn a_mix_follows_its_weights_whatever_the_sizes() {
    let (large, small) = (Dataset::join([ids(9000), column("extra", [0u8; 9000])]).unwrap(), ids(50));
    let mix = Dataset::mix([(large, 0.7), (ids(7), 0.0), (small, 0.3)]).unwrap().select(["id"]).unwrap();
    let source = |row: usize| [9000, 9007].partition_point(|&end| end <= row);
    for cache_rows in [9057, 2048] {
        let found = shares(&drawn(loader(&mix).cache_rows(cache_rows)), 3, source);
        assert!((found[0] - 0.7).abs() < 0.02 && found[1] == 0.0, "{found:?}");
    }
    assert_eq!(loader(&mix).build().unwrap().fields().map(|field| field.name()).collect::<Vec<_>>(), ["id"]);
    assert_eq!(drawn(loader(&mix).shuffle(false)), (0..9057).collect::<Vec<_>>());
    let part = &mix.split([0.5, 0.5], 0).unwrap()[0];
    assert!(shares(&drawn(loader(part)), 3, source)[2] > 0.15);
}

#[test]
fn drawn_rows_keep_their_columns_and_resume_on_any_ranks() {
    let x = Plain::noise("x", DType::U16, 203, &[3]);
    let data = Dataset::join([x.dataset(), column("w", (0..203).map(|row| f64::from(row % 4)))]).unwrap();
    for cache_rows in [203, 40] {
        let builder = loader(&data).columns([col("x").splice(0, 0, None), col("@row")]).weights("w").draws(301);
        let builder = builder.bunch_size(8).cache_rows(cache_rows).block_rows(6).tail(Tail::Short);
        let rows_of = |builder: LoaderBuilder, steps: usize| {
            let (loader, mut all) = (builder.build().unwrap(), Vec::new());
            for bunch in loader.epoch().take(steps).map(Result::unwrap) {
                let rows = numbers(&bunch, "@row");
                assert_eq!(bytes(&bunch["x"]), x.pick(&rows));
                all.extend(rows);
            }
            (all, loader.state())
        };
        let (whole, _) = rows_of(builder.clone(), 99);
        assert!(whole.len() == 301 && whole.iter().all(|row| row % 4 != 0));
        assert_ne!(whole, rows_of(builder.clone().seed(1), 99).0);

        let (mut parts, state) = rows_of(builder.clone(), 7);
        assert_eq!([parts.clone(), rows_of(builder.clone().resume(state.clone()), 99).0].concat(), whole);
        (0..3).for_each(|rank| parts.extend(rows_of(builder.clone().resume(state.clone()).rank(rank, 3), 99).0));
        assert_eq!(parts, whole);

        assert_fails(builder.clone().draws(300).resume(state.clone()).build(), &["301 weighted draws", "300"]);
        assert_fails(builder.balance("w").resume(state).build(), &["hash of the weights"]);
    }
}

#[test]
fn the_order_of_draws_is_frozen() {
    let data = column("w", (0..5000).map(|row| (row % 17) as f32 * 0.3));
    let summary = |builder: LoaderBuilder| {
        let rows = drawn(builder.seed(7).bunch_size(100));
        (rows[0], rows.iter().fold(0i64, |hash, row| (hash * 31 + row) % 1_000_000_007))
    };
    let weighted = loader(&data).weights("w");
    let all = [weighted.clone(), weighted.cache_rows(3100), loader(&data).balance("w").cache_rows(500).rank(1, 2)];
    assert_eq!(all.clone().map(summary), [(3427, 713_590_828), (3431, 133_483_550), (1249, 990_055_790)]);
    // The epoch of a state of version 1 keeps the order that it had then, and so does a state that is taken in it.
    let in_old_epoch = |builder: LoaderBuilder| {
        let builder = builder.columns(["@row"]).seed(7).bunch_size(100);
        let mut state = serde_json::to_value(builder.clone().build().unwrap().state()).unwrap();
        state["version"] = 1.into();
        state.as_object_mut().unwrap().remove("picking");
        let old = builder.clone().resume(serde_json::from_value(state).unwrap()).build().unwrap();
        let state = serde_json::from_str(&serde_json::to_string(&old.state()).unwrap()).unwrap();
        let mut fresh = builder.clone().build().unwrap();
        fresh.set_epoch(1);
        assert_eq!(old.epoch().count() as u64, old.steps());
        assert_eq!(order(old.epoch(), "@row"), order(fresh.epoch(), "@row"));
        builder.resume(state)
    };
    assert_eq!(all.map(in_old_epoch).map(summary), [(3427, 713_590_828), (3429, 694_004_216), (1248, 763_115_038)]);
}

#[test]
fn bad_weights_are_refused() {
    for (bad, message) in [(-1.0, "row 2 has the weight -1"), (f32::NAN, "weight NaN"), (f32::INFINITY, "weight inf")] {
        let data = column("w", [1.0, 1.0, bad]).take(1..3).unwrap();
        assert_fails(loader(&data).weights("w").bunch_size(1).build(), &["\"w\"", message]);
    }
    let data = [ids(4), column("zero", [0u8; 4]), column("nan", [f32::NAN; 4]), column("short", [1u8; 3])];
    let data = Dataset::join(data.into_iter().chain([Plain::noise("pair", DType::U8, 4, &[2]).dataset()])).unwrap();
    let builder = loader(&data).columns(["id"]).bunch_size(2);
    assert_fails(builder.clone().weights("zero").build(), &["all its weights are zero"]);
    assert_fails(builder.clone().balance("nan").build(), &["row 0 has the label NaN"]);
    assert_fails(builder.clone().weights("short").build(), &["differ in rows"]);
    assert_fails(builder.clone().weights("pair").build(), &["one number for each row"]);
    assert_fails(builder.clone().weights("id").shuffle(false).build(), &["need shuffle"]);
    assert_fails(builder.clone().weights("id").draws(1).build(), &["no bunch"]);
    assert_fails(builder.draws(8).build(), &["draws needs weights"]);

    assert_fails(Dataset::mix([(ids(2), 1.0), (ids(2), -1.0)]), &["is -1"]);
    assert_fails(Dataset::mix([(ids(2), 0.0)]), &["above zero"]);
    assert_fails(Dataset::mix([(ids(2), 1.0), (ids(0), 1.0)]), &["source 1", "no rows"]);
    assert_fails(Dataset::mix([(ids(2), 1.0), (column("y", [0u8]), 1.0)]), &["no column in common"]);
    let mix = Dataset::mix([(ids(2), 1.0), (ids(2), 1.0)]).unwrap();
    assert_fails(loader(&mix).balance("id").build(), &["weights of its own"]);
    assert_fails(loader(&Dataset::join([mix, ids(3)]).unwrap()).build(), &["@weight", "7 rows"]);
}
