//! Slices, splices, token windows and one-hot, against their definitions.

use bunchline::{Col, DType, Dataset, LoaderBuilder, Tail, bf16, col, f16};

use crate::support::*;

/// The column in shards of these sizes.
fn sharded(column: &Plain, sizes: &[usize]) -> Dataset {
    let mut start = 0;
    let shard = |&rows: &usize| {
        start += rows;
        let bytes = column.bytes[(start - rows) * column.row_bytes()..start * column.row_bytes()].to_vec();
        Plain { rows, bytes, ..column.clone() }.dataset()
    };
    Dataset::join(sizes.iter().map(shard).collect::<Vec<_>>()).unwrap()
}

/// A column whose row `r` is the rows `picked(r)` of `column`.
fn stacked(column: &Plain, rows: usize, picked: impl Fn(i64) -> Vec<i64>) -> Plain {
    let bytes = (0..rows as i64).flat_map(|row| column.pick(&picked(row))).collect();
    Plain { rows, bytes, row_shape: [&[picked(0).len()], &column.row_shape[..]].concat(), ..column.clone() }
}

fn spliced(column: &Plain, before: i64, after: i64, groups: &[u16]) -> Plain {
    stacked(column, column.rows, |row| {
        let ours = |other: &i64| groups.get(*other as usize) == Some(&groups[row as usize]);
        let first = (row - before..=row).rev().take_while(ours).last().unwrap();
        let last = (row..=row + after).take_while(ours).last().unwrap();
        (row - before..=row + after).map(|other| other.clamp(first, last)).collect()
    })
}

fn sliced(column: &Plain, start: usize, end: usize) -> Plain {
    let step = column.row_bytes() / column.row_shape[0];
    let bytes = column.bytes.chunks(column.row_bytes()).flat_map(|row| row[start * step..end * step].to_vec());
    Plain { bytes: bytes.collect(), row_shape: [&[end - start], &column.row_shape[1..]].concat(), ..column.clone() }
}

/// What an ordinary column with these bytes gives under `then`, which other tests hold to the reference arithmetic.
fn through(column: Plain, then: impl Fn(Col) -> Col) -> Plain {
    let loader = loader(&column.dataset()).columns([then(col(&column.name))]).shuffle(false).bunch_size(column.rows);
    let bunch = loader.build().unwrap().epoch().next().unwrap().unwrap();
    Plain { dtype: bunch[0].dtype(), bytes: bytes(&bunch[0]), ..column }
}

/// Checks every row: resident, streamed by single rows and by blocks, in order, on two ranks, and in place.
#[track_caller]
fn assert_delivers(data: &Dataset, columns: &[Col], expected: &[Plain]) {
    let columns = columns.iter().cloned().chain([col("@row")]);
    let builder = loader(data).columns(columns).bunch_size(16).tail(Tail::Pad);
    let ways: [&[LoaderBuilder]; 7] = [
        std::slice::from_ref(&builder),
        &[builder.clone().cache_rows(32)],
        &[builder.clone().cache_rows(48).block_rows(7)],
        &[builder.clone().cache_rows(32).shuffle(false)],
        &[0, 1].map(|rank| builder.clone().cache_rows(32).block_rows(3).rank(rank, 2)),
        &[builder.clone().cache_rows(32).shuffle(false).direct(true)],
        &[0, 1].map(|rank| builder.clone().cache_rows(48).block_rows(7).rank(rank, 2).direct(true)),
    ];
    for ranks in ways {
        let mut all = Vec::new();
        for bunch in ranks.iter().flat_map(|builder| builder.clone().build().unwrap().epoch()) {
            let bunch = bunch.unwrap();
            let rows = numbers(&bunch, "@row");
            expected.iter().zip(bunch.tensors()).for_each(|(column, tensor)| column.assert_is(tensor, &rows));
            all.extend(&rows[..bunch.real_rows()]);
        }
        assert_distinct(&all, expected[0].rows);
        assert_eq!(all.len() as u64, data.rows().unwrap());
    }
}

/// Groups of 1 to 22 rows, whose names come back.
fn groups(rows: usize) -> (Vec<u16>, Dataset) {
    let lengths = noise(3, rows).into_iter().map(|byte| 1 + usize::from(byte) % 4 * 7);
    let names = (0..).zip(lengths).flat_map(|(group, length)| std::iter::repeat_n(group % 5, length));
    let names: Vec<u16> = names.take(rows).collect();
    (names.clone(), Dataset::from_vec("group", names, &[rows]).unwrap())
}

#[test]
fn slices_keep_part_of_the_first_axis() {
    for (dtype, shape) in [(DType::U8, &[9][..]), (DType::U16, &[9, 3]), (DType::F32, &[9, 4])] {
        let x = Plain::noise("x", dtype, 70, shape);
        let columns = [
            col("x").slice(..-1),
            col("x").slice(-5..100).slice(1..=2),
            col("x").slice(1..).cast(DType::I64),
            col("x").slice(4..8).normalize(1.0, 3.0).cast(DType::BF16),
        ];
        let expected = [
            sliced(&x, 0, 8),
            sliced(&x, 5, 7),
            through(sliced(&x, 1, 9), |x| x.cast(DType::I64)),
            through(sliced(&x, 4, 8), |x| x.normalize(1.0, 3.0).cast(DType::BF16)),
        ];
        assert_delivers(&sharded(&x, &[30, 40]), &columns, &expected);
    }
}

#[test]
fn splices_cross_blocks_and_shards_but_not_groups() {
    let (names, group) = groups(101);
    for (dtype, width) in [(DType::U8, 3), (DType::F32, 8)] {
        let x = Plain::noise("x", dtype, 101, &[width]);
        let data = Dataset::join([sharded(&x, &[40, 1, 0, 2, 58]), group.clone()]).unwrap();
        let mean: Vec<f32> = (0..width as u8).map(f32::from).collect();
        let columns = [
            col("x").splice(5, 5, Some("group")),
            col("x").splice(0, 2, None),
            col("x").slice(1..).splice(2, 1, Some("group")),
            col("x").splice(5, 5, Some("group")).normalize(mean.clone(), 2.0),
            col("x").splice(0, 0, None),
            col("x"),
        ];
        let expected = [
            spliced(&x, 5, 5, &names),
            spliced(&x, 0, 2, &[0; 101]),
            spliced(&sliced(&x, 1, width), 2, 1, &names),
            through(spliced(&x, 5, 5, &names), |x| x.normalize(mean.clone(), 2.0)),
            spliced(&x, 0, 0, &names),
            x,
        ];
        assert_delivers(&data, &columns, &expected);
    }
}

#[test]
fn a_window_is_the_same_in_every_subset() {
    let (x, (names, group)) = (Plain::noise("x", DType::U16, 150, &[2]), groups(150));
    let data = Dataset::join([x.dataset(), group]).unwrap();
    let scattered: Vec<u64> = (0..70).map(|index| index * 37 % 150).collect();
    let subsets = [data.take(20..95), data.take(scattered), data.split([0.6, 0.4], 1).map(|parts| parts[0].clone())];
    for subset in subsets {
        let columns = [col("x").splice(3, 4, Some("group")), col("x").splice(200, 1, None)];
        assert_delivers(&subset.unwrap(), &columns, &[spliced(&x, 3, 4, &names), spliced(&x, 200, 1, &[0; 150])]);
    }
}

#[test]
fn token_windows_cross_shards() {
    for (dtype, length, stride) in [(DType::U16, 9, 8), (DType::U32, 8, 8), (DType::U16, 20, 3), (DType::U8, 5, 11)] {
        let tokens = Plain::noise("t", dtype, 600, &[]);
        let data = sharded(&tokens, &[301, 2, 1, 296]).windows("t", length, stride).unwrap();
        let rows = (600 - length) / stride + 1;
        let whole = stacked(&tokens, rows, |row| (row * stride as i64..).take(length).collect());
        assert_same(&data.column("t").unwrap().read_bytes().unwrap(), &whole.bytes, 1, "the windows");
        let long = |column: Col| column.cast(DType::I64);
        let columns = [long(col("t").slice(..-1)), long(col("t").slice(1..)), col("t")];
        let expected = [through(sliced(&whole, 0, length - 1), long), through(sliced(&whole, 1, length), long), whole];
        assert_delivers(&data, &columns, &expected);
        assert_delivers(&data.split([0.8, 0.2], 0).unwrap()[0], &columns, &expected);
    }
}

#[test]
fn long_runs_and_wide_frames_are_read_in_several_tasks() {
    let x = Plain::noise("x", DType::U8, sized(150, 1500), &[40_000]);
    let expected = [spliced(&x, 1, 1, &vec![0; x.rows])];
    let builder = loader(&x.dataset()).columns([col("x").splice(1, 1, None), col("@row")]).bunch_size(10);
    assert_epoch(&builder.shuffle(false).cache_rows(x.rows as u64 - 10).build().unwrap(), &expected);
}

#[test]
fn overlapping_rows_take_the_room_of_their_frames() {
    let frames = Plain::noise("x", DType::F32, 20_000, &[40]).dataset();
    let spliced = loader(&frames).columns([col("x").splice(5, 5, None)]).bunch_size(8);
    assert!(spliced.cache(20_000 * 160 * 5 / 4).build().unwrap().is_resident());
    let tokens = Plain::noise("t", DType::U16, 100_000, &[]).dataset().windows("t", 1000, 10).unwrap();
    assert!(loader(&tokens).bunch_size(4).cache(400_000).build().unwrap().is_resident());
}

fn one_hot(labels: &[u8], shape: &[usize], one: &[u8], dtype: DType) -> Plain {
    let classes = shape[shape.len() - 1];
    let element = |label: u8, class| if usize::from(label) == class { one.to_vec() } else { vec![0; one.len()] };
    let bytes = labels.iter().flat_map(|&label| (0..classes).flat_map(move |class| element(label, class))).collect();
    let rows = labels.len() * classes / shape.iter().product::<usize>();
    Plain { name: "y".into(), dtype, rows, row_shape: shape.into(), bytes }
}

#[test]
fn one_hot_marks_each_label() {
    let labels: Vec<u8> = noise(1, 140).into_iter().map(|byte| byte % 10).collect();
    for dtype in [DType::U8, DType::I16, DType::U32, DType::I64] {
        let widen = |&label: &u8| u64::from(label).to_le_bytes()[..dtype.size()].to_vec();
        let bytes = labels.iter().flat_map(widen).collect();
        let y = Plain { name: "y".into(), dtype, rows: 70, row_shape: vec![2], bytes };
        let hot = || col("y").one_hot(10);
        let columns = [hot(), hot().cast(DType::F16), hot().cast(DType::BF16), hot().cast(DType::I64)];
        let expected = [
            one_hot(&labels, &[2, 10], &1f32.to_le_bytes(), DType::F32),
            one_hot(&labels, &[2, 10], &f16::ONE.to_le_bytes(), DType::F16),
            one_hot(&labels, &[2, 10], &bf16::ONE.to_le_bytes(), DType::BF16),
            one_hot(&labels, &[2, 10], &1i64.to_le_bytes(), DType::I64),
        ];
        assert_delivers(&y.dataset(), &columns, &expected);
        let context = spliced(&sliced(&expected[0], 1, 2), 1, 1, &[0; 70]);
        assert_delivers(&y.dataset(), &[col("y").slice(1..).splice(1, 1, None).one_hot(10)], &[context]);
    }
    let y = Dataset::from_vec("y", labels[..5].to_vec(), &[5]).unwrap();
    let wide = one_hot(&labels[..5], &[20_000], &1f32.to_le_bytes(), DType::F32);
    assert_epoch(&loader(&y).columns([col("y").one_hot(20_000), col("@row")]).bunch_size(5).build().unwrap(), &[wide]);
}

#[test]
fn a_label_out_of_range_names_its_row() {
    for (bad, cache_rows) in [(10, 100), (-1, 16)] {
        let labels = (0..100).map(|row| if row == 71 { bad } else { 9i32 }).collect();
        let data = Dataset::from_vec("y", labels, &[100]).unwrap().take(50..100).unwrap();
        let builder = loader(&data).columns([col("y").one_hot(10), col("@row")]).bunch_size(8).cache_rows(cache_rows);
        let mut bunches: Vec<_> = builder.build().unwrap().epoch().collect();
        assert_fails(bunches.pop().unwrap(), &["\"y\"", &format!("row 71 has the label {bad},"), "0 to 9"]);
        assert!(bunches.into_iter().all(|bunch| !numbers(&bunch.unwrap(), "@row").contains(&71)));
    }
}

#[test]
fn misuse_is_named() {
    let data = dataset(&[Plain::noise("x", DType::F32, 20, &[4]), Plain::noise("y", DType::U8, 20, &[])]);
    let data = Dataset::join([data, ids(19)]).unwrap();
    for (column, message) in [
        (col("y").slice(1..), "cannot be sliced"),
        (col("x").slice(4..), "leaves nothing"),
        (col("x").splice(1, 1, None).slice(1..), "must come before"),
        (col("x").splice(4096, 0, None), "limit of 4095"),
        (col("x").splice(1, 1, Some("speaker")), "no such column"),
        (col("x").splice(1, 1, Some("id")), "differ in rows"),
        (col("x").one_hot(3), "integer labels"),
        (col("y").one_hot(0), "at least one class"),
        (col("y").one_hot(usize::MAX), "limit of 1 GiB"),
        (col("y").one_hot(3).normalize(0.0, 1.0), "cannot be combined"),
        (col("@row").splice(0, 0, None), "takes no transforms"),
    ] {
        assert_fails(loader(&data).bunch_size(4).columns([column, col("y")]).build(), &[message]);
    }
    assert_fails(data.windows("y", 21, 1), &["20 rows, too few for a window of 21"]);
    assert_fails(data.windows("y", 2, 0), &["at least 1"]);
    assert_eq!(data.windows("y", 2, usize::MAX).unwrap().rows().unwrap(), 1);
    assert_fails(cache(8, 4).column(col("y").one_hot(3), DType::U8, &[]).build(), &["need a loader"]);
}
