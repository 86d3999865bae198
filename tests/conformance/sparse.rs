//! Sparse columns, which must give the bytes and the order of their dense rows.

use bunchline::{Col, DType, Dataset, LoaderBuilder, Tail, Tile, col};

use crate::support::*;
use crate::{reference, sim};

/// A sparse column, and its rows written out.
pub struct Matrix {
    pub data: Dataset,
    pub dense: Plain,
}

fn flat<T: bunchline::Element>(values: impl IntoIterator<Item = T>) -> Tile {
    let values = Vec::from_iter(values);
    let cells = values.len() as u64;
    Tile::from_vec(values, cells, 1).unwrap()
}

/// Random bits in `length(row)` random places of each row. Only even rows list theirs in order.
pub fn matrix(name: &str, dtype: DType, rows: usize, row_shape: &[usize], length: impl Fn(usize) -> usize) -> Matrix {
    let (elements, size) = (row_shape.iter().product::<usize>(), dtype.size());
    let entries = (0..rows).map(&length).sum();
    let (values, random) = (Plain::noise(name, dtype, entries, &[]).bytes, noise(9, 4 * entries));
    let (mut places, mut bytes) = (Vec::from_iter(0..elements), vec![0; rows * elements * size]);
    let (mut indices, mut indptr) = (Vec::new(), vec![0]);
    for row in 0..rows {
        for nth in 0..length(row) {
            let random = u32::from_le_bytes(random.as_chunks().0[indices.len() + nth]) as usize;
            places.swap(nth, nth + random % (elements - nth));
        }
        if row % 2 == 0 {
            places[..length(row)].sort_unstable();
        }
        for &place in &places[..length(row)] {
            bytes[(row * elements + place) * size..][..size].copy_from_slice(&values[indices.len() * size..][..size]);
            indices.push(place as i32);
        }
        indptr.push(indices.len() as i64);
    }
    let mut tile = Tile::zeroed(dtype, entries as u64, 1).unwrap();
    tile.write_at(0, &values).unwrap();
    let data = Dataset::from_csr(name, tile, flat(indices), flat(indptr), row_shape).unwrap();
    Matrix { data, dense: Plain { name: name.into(), dtype, rows, row_shape: row_shape.into(), bytes } }
}

/// Rows of 40 elements, from empty to full.
fn sample(rows: usize) -> Matrix {
    matrix("x", DType::F32, rows, &[40], |row| [0, 3, 40, 1, 0, 0, 17][row % 7])
}

/// `convert` gets each element's bits and its place in the row.
pub fn converted(plain: &Plain, to: DType, convert: impl Fn(u64, usize) -> u64) -> Plain {
    let (elements, mut bytes) = (plain.row_shape.iter().product::<usize>(), Vec::new());
    for (index, element) in plain.bytes.chunks(plain.dtype.size()).enumerate() {
        let bits = element.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        bytes.extend_from_slice(&convert(bits, index % elements).to_le_bytes()[..to.size()]);
    }
    Plain { name: format!("{} {:?} to {to}", plain.dtype, plain.row_shape), dtype: to, bytes, ..plain.clone() }
}

/// The column as it is stored, then cast, normalised as a whole and normalised by element, each to every target.
fn transforms(dense: &Plain, targets: &[DType]) -> (Vec<Col>, Vec<Plain>) {
    let at = |place: usize| ((place % 11) as f32 * 1.7 - 3.4, [0.3, 0.0, 1.0, 255.0, 7.1][place % 5]);
    let (means, stds): (Vec<_>, Vec<_>) = (0..dense.row_shape[0]).map(at).unzip();
    let (x, from) = (col(&dense.name), dense.dtype);
    let each = targets.iter().flat_map(|&to| {
        let normalize = |bits, (mean, std)| reference::normalize(from, to, bits, mean, std);
        [
            (x.clone(), converted(dense, to, |bits, _| reference::cast(from, to, bits))),
            (x.clone().normalize(72.9, 9.1), converted(dense, to, |bits, _| normalize(bits, (72.9, 9.1)))),
            (
                x.clone().normalize(means.clone(), stds.clone()),
                converted(dense, to, |bits, it| normalize(bits, at(it))),
            ),
        ]
        .map(|(column, expected)| (column.cast(to), expected))
    });
    [(x.clone(), dense.clone())].into_iter().chain(each).unzip()
}

fn with_numbers(builder: LoaderBuilder, columns: impl IntoIterator<Item = Col>) -> LoaderBuilder {
    builder.columns(columns.into_iter().chain([col("@row")]))
}

/// The rows of an epoch, each checked against `dense`.
#[track_caller]
fn checked(builder: LoaderBuilder, dense: &Plain) -> Vec<i64> {
    let mut rows = Vec::new();
    for bunch in with_numbers(builder, [col(&dense.name)]).build().unwrap().epoch().map(Result::unwrap) {
        let numbers = numbers(&bunch, "@row");
        dense.assert_is(&bunch[0], &numbers);
        rows.extend(numbers);
    }
    rows
}

#[test]
fn every_dtype_is_copied_cast_and_normalized_with_its_zeros() {
    for &dtype in DType::ALL {
        for (elements, cache_rows) in [(7, 8), (18, 21), (48, 8)] {
            let Matrix { data, dense } = matrix("x", dtype, 21, &[elements], |row| row * 5 % (elements + 1));
            let (columns, expected) = transforms(&dense, &[DType::F32, DType::F16, DType::BF16, DType::I64]);
            let builder = with_numbers(loader(&data), columns).bunch_size(8).cache_rows(cache_rows).tail(Tail::Pad);
            assert_epoch(&builder.build().unwrap(), &expected);
        }
    }
}

#[test]
fn narrow_rows_keep_their_columns_resident_and_streamed() {
    let rows = sized(2500, 400_000);
    let a = matrix("a", DType::U8, rows, &[], |row| row % 2);
    let b = matrix("b", DType::F64, rows, &[2, 3], |row| row % 7);
    let (none, plain) = (matrix("none", DType::F16, rows, &[5], |_| 0), Plain::noise("plain", DType::U16, rows, &[3]));
    let data = Dataset::join([a.data, plain.dataset(), b.data, none.data]).unwrap();
    let expected = [a.dense, plain, b.dense, none.dense];
    for (cache_rows, shuffle) in [(rows, true), (rows / 4, true), (rows / 4, false)] {
        let builder =
            with_numbers(loader(&data), expected.iter().map(|column| col(&column.name))).bunch_size(rows / 25);
        let loader = builder.cache_rows(cache_rows as u64).shuffle(shuffle).build().unwrap();
        assert_eq!(assert_epoch(&loader, &expected) != assert_epoch(&loader, &expected), shuffle);
    }
}

#[test]
fn columns_with_no_entries_or_no_elements_are_zeros() {
    for (elements, cache_rows) in [(0, 4), (0, 10), (9, 4), (9, 10)] {
        let Matrix { data, dense } = matrix("x", DType::I16, 10, &[elements], |_| 0);
        assert_eq!(checked(loader(&data).bunch_size(2).cache_rows(cache_rows), &dense).len(), 10);
    }
}

#[test]
fn rows_wider_than_a_thread_block_are_expanded() {
    for (dtype, elements) in [(DType::U8, 9001), (DType::F32, 9004), (DType::I64, 2500)] {
        let rows = sized(4, 150);
        let Matrix { data, dense } = matrix("x", dtype, rows, &[elements], |row| [450, elements, 0, 1][row % 4]);
        let (columns, expected) = transforms(&dense, &[DType::F32]);
        for cache_rows in [rows as u64, 3] {
            let builder = with_numbers(loader(&data), columns.clone()).bunch_size(3).cache_rows(cache_rows);
            assert_epoch(&builder.tail(Tail::Pad).build().unwrap(), &expected);
        }
    }
}

#[test]
fn a_row_with_more_entries_than_a_staging_buffer_arrives_whole() {
    const ENTRIES: usize = 270_000;
    let values = Plain::noise("x", DType::U64, 1 + ENTRIES, &[]).bytes;
    let mut bytes = vec![0; 3 * 8 * ENTRIES];
    bytes[8 * (ENTRIES - 1)..][..values.len()].copy_from_slice(&values);
    let dense = Plain { name: "x".into(), dtype: DType::U64, rows: 3, row_shape: vec![ENTRIES], bytes };
    let (values, indices) =
        (bytemuck::pod_collect_to_vec::<u8, u64>(&values), [ENTRIES - 1].into_iter().chain(0..ENTRIES));
    let [indices, indptr] = [indices.collect(), vec![0, 1, 1 + ENTRIES, 1 + ENTRIES]]
        .map(|numbers: Vec<_>| flat(numbers.into_iter().map(|number| number as u32)));
    let data = Dataset::from_csr("x", flat(values), indices, indptr, &[ENTRIES]).unwrap();
    assert_eq!(checked(loader(&data).bunch_size(3), &dense).len(), 3);
}

#[test]
fn entries_of_one_place_are_summed_before_any_transform() {
    let values = flat([1e8f32, 2.0, 1.0, -1e8, 0.5, 4.0, -4.0, 3.0, 3.0, 3.0]);
    let (indices, indptr) = (flat([2i64, 0, 2, 2, 0, 1, 1, 3, 3, 3]), flat([0u32, 5, 5, 7, 10]));
    let data = Dataset::from_csr("x", values, indices, indptr, &[4]).unwrap();
    // In their stored order the 1 is lost to rounding, as it is in SciPy.
    let rows = [[2.5f32, 0.0, 0.0, 0.0], [0.0; 4], [0.0; 4], [0.0, 0.0, 0.0, 9.0]];
    let bytes = bytemuck::cast_slice(&rows).to_vec();
    let dense = Plain { name: "x".into(), dtype: DType::F32, rows: 4, row_shape: vec![4], bytes };
    let (columns, expected) = transforms(&dense, &[DType::BF16]);
    for cache_rows in [4, 2] {
        let builder = with_numbers(loader(&data), columns.clone()).bunch_size(2).cache_rows(cache_rows);
        assert_epoch(&builder.build().unwrap(), &expected);
    }
}

#[test]
fn an_index_outside_its_row_is_an_error() {
    for index in [4, -1, i32::MAX] {
        // In a row that the loader's fingerprint does not read.
        let indices = flat((0..100).map(|row| if row == 1 { index } else { 0 }));
        let data = Dataset::from_csr("x", flat([1u8; 100]), indices, flat(0..=100), &[4]).unwrap();
        let epoch = loader(&data).bunch_size(10).build().unwrap().epoch().next().unwrap();
        assert_fails(epoch, &["\"x\"", &format!("row 1 has the index {index}")]);
    }
}

#[test]
fn shards_subsets_and_splits_stay_sparse() {
    let Matrix { data, dense } = sample(90);
    let parts = [30, 0, 1, 59].map(sample);
    let shards = Dataset::join(parts.iter().map(|part| part.data.clone())).unwrap();
    let joined = Plain { bytes: parts.map(|part| part.dense.bytes).concat(), ..dense.clone() };
    type View = dyn Fn(&Dataset) -> bunchline::Result<Dataset>;
    let views: [&View; 7] = [
        &|data| Ok(data.clone()),
        &|data| data.take(29..45),
        &|data| data.take([89, 30, 4, 30, 31, 32, 0, 5]),
        &|data| data.take([0, 4, 5]),
        &|data| data.take(Vec::from_iter((0..90).map(|row| row % 3 == 0)))?.take(2..20),
        &|data| Ok(data.split([0.7, 0.3], 1)?.remove(1)),
        &|data| Dataset::join(data.split([0.5, 0.2, 0.3], 1)?),
    ];
    for (data, dense) in [(&data, &dense), (&shards, &joined)] {
        for (view, cache_rows) in views.iter().flat_map(|view| [(view, 4), (view, 90)]) {
            let [sparse, plain] = [data, &dense.dataset()].map(|data| view(data).unwrap());
            assert!(sparse.columns()[0].is_sparse());
            let rows = |data| checked(loader(data).bunch_size(4).cache_rows(cache_rows).tail(Tail::Pad), dense);
            assert_eq!(rows(&sparse), rows(&plain));
        }
    }
    let mixed = Dataset::join([data.take(0..40).unwrap(), dense.dataset().take(40..90).unwrap()]).unwrap();
    assert!(!mixed.columns()[0].is_sparse());
    let both = Plain { rows: 180, bytes: dense.bytes.repeat(2), ..dense };
    assert_eq!(checked(loader(&mixed).bunch_size(9).cache_rows(27), &both).len(), 90);
}

#[test]
fn ranks_and_resumed_runs_get_the_rows_of_dense_data() {
    let Matrix { data, dense } = sample(203);
    for cache_rows in [203, 40] {
        let builders =
            [&data, &dense.dataset()].map(|it| loader(it).bunch_size(8).cache_rows(cache_rows).tail(Tail::Pad));
        let [sparse, plain] = &builders;
        let stopped = sparse.clone().build().unwrap();
        assert_eq!(stopped.epoch().take(7).map(Result::unwrap).count(), 7);
        let whole = checked(plain.clone(), &dense);
        assert_eq!(checked(sparse.clone().resume(stopped.state()), &dense), whole[56..]);
        for rank in 0..3 {
            let [sparse, plain] = builders.clone().map(|it| checked(it.resume(stopped.state()).rank(rank, 3), &dense));
            assert_eq!(sparse, plain);
        }
    }
}

#[test]
fn weights_may_draw_the_longest_row_again_and_again() {
    let Matrix { data, dense } = matrix("x", DType::U16, 203, &[64], |row| if row == 100 { 64 } else { row % 2 });
    let weights = Vec::from_iter((0..203).map(|row| if row == 100 { 900.0f32 } else { (row % 3) as f32 }));
    let weights = Dataset::from_vec("w", weights, &[203]).unwrap();
    for cache_rows in [203, 40] {
        let [sparse, plain] = [data.clone(), dense.dataset()].map(|x| {
            let data = Dataset::join([x, weights.clone()]).unwrap();
            checked(loader(&data).weights("w").draws(400).bunch_size(8).cache_rows(cache_rows), &dense)
        });
        assert!(sparse == plain && sparse.iter().filter(|&&row| row == 100).count() > 200);
    }
}

#[test]
fn slices_windows_and_one_hot_give_what_dense_rows_do() {
    let Matrix { data, dense } = sample(30);
    let labels = Dataset::from_csr("y", flat([2u8; 15]), flat([0; 15]), flat((0..=30).map(|row| row / 2)), &[1]);
    let plain = Dataset::from_vec("y", Vec::from_iter((0..30).map(|row| row % 2 * 2u8)), &[30, 1]);
    let x = || col("x");
    let columns = [x(), x().slice(3..11), x().splice(1, 2, None), x().splice(0, 0, None), col("y").one_hot(3)];
    for cache_rows in [30, 10] {
        let both =
            [[data.clone(), labels.as_ref().unwrap().clone()], [dense.dataset(), plain.as_ref().unwrap().clone()]];
        let [sparse, plain] = both.map(|parts| {
            let builder = loader(&Dataset::join(parts).unwrap()).columns(columns.clone());
            let epoch = builder.bunch_size(5).cache_rows(cache_rows).build().unwrap().epoch();
            Vec::from_iter(epoch.map(|bunch| Vec::from_iter(bunch.unwrap().tensors().iter().map(bytes))))
        });
        assert!(sparse == plain && sparse.len() == 6);
    }
}

#[test]
fn statistics_count_the_zeros_and_normalize_them() {
    let Matrix { data, dense } = matrix("x", DType::I8, 70, &[12], |row| row % 5);
    let [found, due] = [&data, &dense.dataset()].map(|data| data.stats("x").unwrap());
    assert_eq!((&found.count, &found.min, &found.max), (&due.count, &due.min, &due.max));
    let mut pairs = found.mean.iter().chain(&found.std).zip(due.mean.iter().chain(&due.std));
    assert!(pairs.all(|(found, due)| (found - due).abs() < 1e-9), "{found:?} is not {due:?}");
    let expected = converted(&dense, DType::F32, |bits, place| {
        reference::normalize(DType::I8, DType::F32, bits, found.mean[place] as f32, found.std[place] as f32)
    });
    let builder = with_numbers(loader(&data), [col("x").normalize_with(&found)]).bunch_size(10);
    assert_epoch(&builder.build().unwrap(), &[expected]);
}

#[test]
fn the_budget_holds_when_the_longest_rows_share_a_fill() {
    const BUDGET: u64 = 256 << 10;
    // The page by which the device is waited for is outside any budget, and far larger than this one.
    alone(&[("BUNCHLINE_SIM_FREE", "returns")], || {
        if sim::active() {
            drop(loader(&ids(1)).bunch_size(1).build().unwrap());
            sim::reset_peak();
        }
        // 100 full rows in a run, of 4,000 bytes each as entries, among nearly empty ones.
        let length = |row: usize| if (300..400).contains(&row) { 500 } else { row % 2 };
        let Matrix { data, dense } = matrix("x", DType::U8, 600, &[500], length);
        for shuffle in [false, true] {
            let builder = with_numbers(loader(&data), [col("x")]).bunch_size(4).shuffle(shuffle);
            let loader = builder.cache(BUDGET).build().unwrap();
            assert_eq!(loader.cache_rows(), 28, "seven eighths of the budget hold two fills of the longest rows");
            assert_epoch(&loader, std::slice::from_ref(&dense));
        }
        assert!(!sim::active() || sim::counters().peak_device_bytes <= BUDGET, "{:?}", sim::counters());
    });
}

#[test]
fn rows_that_are_a_twentieth_full_take_under_an_eighth_of_the_room_and_the_link() {
    alone(&[], || {
        let rows = sized(300, 5000);
        let Matrix { data, dense } = matrix("x", DType::F32, rows, &[2000], |_| 100);
        let most = dense.bytes.len() as u64 * 12 / 100;
        let builder = with_numbers(loader(&data), [col("x")]).bunch_size(1);
        let resident = builder.clone().cache(most).build().unwrap();
        assert!(resident.is_resident());
        for loader in [resident, builder.bunch_size(5).cache_rows(rows as u64 / 20).build().unwrap()] {
            let uploaded = || if sim::active() { sim::counters().uploaded_bytes } else { 0 };
            let before = uploaded();
            // Over several epochs, because the fills that are loaded ahead count too.
            let epochs = if loader.is_resident() { 1 } else { 4 };
            for _ in 0..epochs {
                assert_epoch(&loader, std::slice::from_ref(&dense));
            }
            let each = (uploaded() - before) / epochs;
            assert!(each <= most, "{each} bytes of {}", dense.bytes.len());
        }
    });
}
