use super::helpers::split_rows;
use crate::order::{group_ends, part_sizes};

#[test]
fn parts_are_disjoint_complete_and_of_exact_size() {
    let cases: [&[u64]; 7] = [&[0, 0], &[1], &[0, 5, 0], &[1024, 1024], &[3000, 1, 1, 95], &[700; 7], &[2, 9000, 3, 0]];
    for (seed, sizes) in (0..5).flat_map(|seed| cases.map(|sizes| (seed, sizes))) {
        let parts = split_rows(sizes, seed);
        assert_eq!(Vec::from_iter(parts.iter().map(|part| part.len() as u64)), sizes);
        let mut all = parts.concat();
        all.sort_unstable();
        assert!(all.into_iter().eq(0..sizes.iter().sum()));
    }
}

#[test]
fn every_row_has_the_same_chance() {
    // The part of 1 row has less than one in a window, and the last window is short.
    let (sizes, seeds, bin_rows) = ([1, 59, 2440], 400, 100);
    let mut counts = [[0.0; 25]; 2];
    for seed in 0..seeds {
        for (counts, rows) in counts.iter_mut().zip(split_rows(&sizes, seed)) {
            rows.iter().for_each(|row| counts[(row / bin_rows) as usize] += 1.0);
        }
    }
    for (counts, size) in counts.iter().zip(sizes) {
        let expected = (seeds * size) as f64 / 25.0;
        let chi_square: f64 = counts.iter().map(|count| (count - expected).powi(2) / expected).sum();
        // The 99.9th percentile for 24 degrees of freedom.
        assert!(chi_square < 51.2, "{chi_square} for {counts:?}");
    }
}

#[test]
fn sizes_add_up_and_leave_no_part_empty_without_need() {
    assert_eq!(part_sizes(&[0.9, 0.1], 1000), [900, 100]);
    assert_eq!(part_sizes(&[1.0 / 3.0; 3], 100), [33, 34, 33]);
    assert_eq!(part_sizes(&[50_001.0, 0.0, 9_999.0], 60_000), [50_001, 0, 9_999]);
    assert_eq!(part_sizes(&[0.01, 0.0, 0.98, 0.01, 0.0], 4), [1, 0, 2, 1, 0]);
    assert_eq!(part_sizes(&[0.9, 0.1], 1), [1, 0]);
    assert_eq!(part_sizes(&[0.5, 0.5], (1 << 60) - 1).iter().sum::<u64>(), (1 << 60) - 1);
    assert_eq!(group_ends(&[0.9, 0.1], &[10; 10]), [9, 10]);
    assert_eq!(group_ends(&[0.5, 0.5], &[40, 1, 1, 30, 10]), [2, 5]);
    assert_eq!(group_ends(&[0.8, 0.1, 0.1], &[1, 1, 1000]), [1, 2, 3]);
}
