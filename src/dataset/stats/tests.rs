use std::ops::ControlFlow;
use std::sync::Arc;

use super::{Scan, Stats};
use crate::dataset::{Column, Dataset};
use crate::dtype::{DType, NO_ELEMENT};
use crate::format::Array;
use crate::order::{Purpose, key};
use crate::source::Plain;
use crate::tile::Tile;
use crate::view::{Layout, Sparse, SparseRows};

fn noise(at: usize) -> f64 {
    (key(Purpose::Rows, at as u64, 0, 0) % 2001) as f64 / 1024.0
}

/// In small tasks, so that there are many to merge.
fn scan(data: &Dataset, threads: usize) -> Stats {
    let (column, field) = (&data.columns()[0], data.columns()[0].field().unwrap());
    let features = Scan::new(column, field.row_elements(), 1).unwrap().run(threads).unwrap();
    Stats::new(field.row_shape().into(), &features).unwrap()
}

/// Compares one feature with two plain passes over its values.
#[track_caller]
fn assert_feature(stats: &Stats, at: usize, values: impl Iterator<Item = f64>) {
    let (nans, values): (Vec<_>, Vec<_>) = values.partition(|value| value.is_nan());
    let count = values.len() as f64;
    let mean = values[0] + values.iter().map(|value| value - values[0]).sum::<f64>() / count;
    let std = (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / count).sqrt();
    assert!((stats.mean[at] - mean).abs() <= 1e-13 * mean.abs().max(1.0), "{} is not {mean}", stats.mean[at]);
    assert!((stats.std[at] - std).abs() <= 1e-7 * std, "{} is not {std}", stats.std[at]);
    let range = [f64::min, f64::max].map(|pick| values.iter().copied().reduce(pick).unwrap());
    assert_eq!([stats.min[at], stats.max[at]], range);
    assert_eq!([stats.count[at], stats.nans[at]], [values.len() as u64, nans.len() as u64]);
}

#[test]
fn a_large_offset_costs_no_precision_and_threads_change_nothing() {
    for (rows, width) in [(20_001, 1), (5003, 7), (70, 300)] {
        let value = |at| if at % 11 == 0 { f64::NAN } else { 1e9 + noise(at) };
        let data = Dataset::from_vec("x", (0..rows * width).map(value).collect(), &[rows, width]).unwrap();
        let stats = scan(&data, 1);
        (0..width).for_each(|at| assert_feature(&stats, at, (0..rows).map(|row| value(row * width + at))));
        assert!([2, 3, 16].iter().all(|&threads| scan(&data, threads) == stats));
    }
}

#[test]
fn pooling_merges_the_named_axes() {
    let stats = Dataset::from_vec("x", (0..240).map(noise).collect(), &[10, 2, 3, 4]).unwrap().stats("x").unwrap();
    let (middle, all) = (stats.pool([0, 2]).unwrap(), stats.pool(0..3).unwrap());
    assert_eq!([&middle.shape, &all.shape], [&[1, 3, 1], &[1, 1, 1]]);
    (0..3).for_each(|nth| assert_feature(&middle, nth, (0..240).filter(|at| at / 4 % 3 == nth).map(noise)));
    assert_feature(&all, 0, (0..240).map(noise));
    assert!(stats.pool([3]).unwrap_err().to_string().contains("[2, 3, 4] have no axis 3"));
}

#[test]
fn sparse_rows_count_their_zeros() {
    let value = |row: usize, at: usize| match at {
        0 => 1.0 + noise(row) as f32,
        1 if row.is_multiple_of(7) => f32::NAN,
        1 | 2 if row.is_multiple_of(3) => -noise(row) as f32,
        _ => 0.0,
    };
    let (mut starts, mut entries) = (vec![0], Vec::new());
    for row in 0..500 {
        let stored = (0..4).filter(|&at| value(row, at) != 0.0).map(|at| [at as u32, value(row, at).to_bits()]);
        entries.extend(stored.chain([[NO_ELEMENT, 9]]));
        starts.push(entries.len() as u64);
    }
    let entries = Arc::new(Plain(Tile::from_vec(entries.concat(), entries.len() as u64, 2).unwrap().into()));
    let sparse = Sparse { starts: starts.into(), entries, entry_bytes: 8 };
    let rows = SparseRows::new(DType::F32, 4, move || Ok(sparse.clone()));
    let array = Array::new(DType::F32, vec![500, 4], Layout::Sparse(rows));
    let data = Dataset::from_columns([Column::new("x".into(), array, None)]).unwrap();
    let odd = data.take(Vec::from_iter((1..500).step_by(2))).unwrap();
    let pairs = Dataset::from_vec("t", vec![0u8; 1000], &[500, 2]).unwrap();
    let twice = Dataset::join([data.clone(), pairs]).unwrap().flatten_only(["t"]).unwrap();
    assert!(twice.columns()[0].is_sparse());
    for at in 0..4 {
        assert_feature(&scan(&data, 3), at, (0..500).map(|row| value(row, at).into()));
        assert_feature(&scan(&odd, 3), at, (1..500).step_by(2).map(|row| value(row, at).into()));
        assert_feature(&scan(&twice, 3), at, (0..1000).map(|row| value(row / 2, at).into()));
    }
}

#[test]
fn progress_can_stop_it() {
    let data = Dataset::from_vec("x", vec![0u8; 9], &[9]).unwrap();
    assert!(data.stats_with_progress("x", |_| ControlFlow::Break(())).is_err());
}
