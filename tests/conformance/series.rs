//! Windows within series, against their definition.

use bunchline::{DType, Dataset, Tail, Windowing, col};

use crate::support::*;

/// Series of these lengths, whose names do not rise.
fn series(lengths: &[usize]) -> Plain {
    let name = |index: usize| (index as u16).wrapping_mul(7919).to_le_bytes();
    let bytes = lengths.iter().enumerate().flat_map(|(index, &rows)| name(index).repeat(rows)).collect();
    Plain { name: "series".into(), dtype: DType::U16, rows: lengths.iter().sum(), row_shape: Vec::new(), bytes }
}

#[test]
fn windows_stay_within_their_series() {
    let lengths = Vec::from_iter(noise(3, 120).iter().map(|&byte| usize::from(byte) % if byte < 40 { 90 } else { 14 }));
    let groups = series(&lengths);
    let [x, y, day] = [("x", DType::F32, &[3][..]), ("y", DType::U8, &[]), ("day", DType::I64, &[])]
        .map(|(name, dtype, row_shape)| Plain::noise(name, dtype, groups.rows, row_shape));
    let data = dataset(&[x.clone(), y.clone(), day.clone(), groups.clone()]);
    for (length, stride) in [(6, 1), (6, 4), (5, 5), (3, 7), (1, 1)] {
        let (mut starts, mut first) = (Vec::new(), 0);
        for &rows in &lengths {
            starts.extend((0..(rows + 1).saturating_sub(length)).step_by(stride).map(|start| (first + start) as i64));
            first += rows;
        }
        let cut = |column: &Plain| Plain {
            rows: starts.len(),
            row_shape: [&[length], &column.row_shape[..]].concat(),
            bytes: starts.iter().flat_map(|&at| column.pick(&Vec::from_iter(at..at + length as i64))).collect(),
            ..column.clone()
        };
        let kept = |column: &Plain| Plain { rows: starts.len(), bytes: column.pick(&starts), ..column.clone() };
        let expected = [cut(&x), cut(&y), kept(&groups), kept(&day)];
        let how = Windowing::new(length, stride).groups("series").keep(["series", "day"]);
        let windows = data.windows_with(["x", "y"], &how).unwrap();
        for column in &expected {
            assert_eq!(windows.column(&column.name).unwrap().read_bytes().unwrap(), column.bytes);
        }
        let by_series = windows.split_groups("series", [0.5, 0.5], 0).unwrap().remove(0);
        let at_random = windows.split([0.7, 0.3], 0).unwrap().remove(0);
        for cache_rows in [10_000, 24] {
            let fed = |data: &Dataset| {
                let columns = ["x", "y", "series", "day", "@row"].map(col);
                loader(data).columns(columns).bunch_size(8).cache_rows(cache_rows).tail(Tail::Short)
            };
            assert_epoch(&fed(&windows).build().unwrap(), &expected);
            for other in [fed(&by_series), fed(&at_random), fed(&windows).balance("series").draws(200)] {
                for bunch in other.build().unwrap().epoch().map(Result::unwrap) {
                    let rows = numbers(&bunch, "@row");
                    expected.iter().zip(bunch.tensors()).for_each(|(column, tensor)| column.assert_is(tensor, &rows));
                }
            }
        }
    }
}

#[test]
fn each_frame_is_cached_once() {
    // The frames take 12.8 MB, and the 769,600 windows would take 246 MB. Their places take 6.2 MB.
    let frames = Plain::noise("x", DType::U8, 800_000, &[16]);
    let how = Windowing::new(20, 1).groups("series");
    let windows = dataset(&[frames, series(&[500; 1600])]).windows_with(["x"], &how).unwrap();
    let within = |bytes| loader(&windows).bunch_size(2).cache(bytes).build().unwrap();
    assert!(within(22_000_000).is_resident());
    // Two fills of whole windows would have 16,400 rows each.
    let streamed = within(12_000_000);
    assert!(!streamed.is_resident() && streamed.cache_rows() > 140_000, "{} rows", streamed.cache_rows());
}

#[test]
fn series_that_give_no_true_windows_are_refused() {
    let data = Dataset::join([ids(7), Dataset::from_vec("s", vec![4u8, 4, 4, 9, 9, 4, 4], &[7]).unwrap()]).unwrap();
    let how = |length| Windowing::new(length, 1).groups("s");
    assert_fails(data.windows_with(["id"], &how(2)), &["\"s\"", "row 5", "starts at row 0", "sort"]);
    assert_fails(data.take(0..5).unwrap().windows_with(["id"], &how(4)), &["2 series", "3 rows", "window of 4"]);
    assert_fails(data.windows_with(["id"], &how(2).keep(["id"])), &["both cut and kept"]);
    let uneven = Dataset::join([ids(7), Dataset::from_vec("s", vec![0u8; 6], &[6]).unwrap()]).unwrap();
    assert_fails(uneven.windows_with(["id"], &how(2)), &["differ in rows"]);
}
