use std::collections::HashSet;

use crate::order::{Bijection, Purpose, key};

/// Both sides of each change in the number of rounds, and of the smallest network.
const BORDERS: [u64; 6] = [256, 257, 1 << 12, (1 << 12) + 1, 1 << 18, (1 << 18) + 1];
const HUGE: [u64; 6] = [(1 << 32) - 1, 1 << 32, (1 << 32) + 1, (1 << 40) + 12_345, (1 << 63) - 1, u64::MAX];

fn seeded(rows: u64, seed: u64) -> Bijection {
    Bijection::new(rows, key(Purpose::Rows, seed, 0, 0))
}

fn whole(order: &Bijection) -> Vec<u64> {
    (0..order.rows()).map(|position| order.apply(position)).collect()
}

/// Pearson's chi-square as a normal deviate (Wilson and Hilferty), for cells with these relative chances.
fn deviate(cells: impl Iterator<Item = u64>, chances: &[f64]) -> f64 {
    let mut counts = vec![0.0; chances.len()];
    cells.for_each(|cell| counts[cell as usize] += 1.0);
    let scale = counts.iter().sum::<f64>() / chances.iter().sum::<f64>();
    let terms = counts.iter().zip(chances).map(|(count, chance)| (count - chance * scale).powi(2) / (chance * scale));
    let freedom = (chances.len() - 1) as f64;
    let variance = 2.0 / (9.0 * freedom);
    ((terms.sum::<f64>() / freedom).cbrt() - 1.0 + variance) / variance.sqrt()
}

#[track_caller]
fn assert_fits(what: &str, cells: impl Iterator<Item = u64>, chances: &[f64]) {
    let deviate = deviate(cells, chances);
    assert!(deviate.abs() < 4.0, "{what}: {deviate:.1} deviations from uniform");
}

/// Checks the high and the low digits of values that should be uniform on `0..range`.
#[track_caller]
fn assert_uniform(what: &str, values: impl Iterator<Item = u64> + Clone, range: u64) {
    const CELLS: u64 = 32;
    let border = |cell: u64| (u128::from(cell) * u128::from(range)).div_ceil(CELLS.into());
    let widths: Vec<_> = (0..CELLS).map(|cell| (border(cell + 1) - border(cell)) as f64).collect();
    let high = values.clone().map(|value| (u128::from(value) * u128::from(CELLS) / u128::from(range)) as u64);
    assert_fits(what, high, &widths);
    let sizes: Vec<_> = (0..CELLS).map(|cell| (range - cell).div_ceil(CELLS) as f64).collect();
    assert_fits(what, values.map(|value| value % CELLS), &sizes);
}

/// How far `to` lies after `from` on a circle of `rows`.
fn gap(from: u64, to: u64, rows: u64) -> u64 {
    if to >= from { to - from } else { rows - (from - to) }
}

#[test]
fn the_statistic_notices_a_slight_bias() {
    let fair = (0..20_000).map(|seed| key(Purpose::Rows, seed, 0, 0) % 6);
    assert!(deviate(fair.clone(), &[1.0; 6]).abs() < 4.0);
    assert!(deviate(fair.chain([0; 400]), &[1.0; 6]) > 4.0);
}

#[test]
fn every_size_is_a_bijection() {
    for rows in (0..=300).chain(BORDERS).chain([511, 513, 1000, 65_537]) {
        let mut all = whole(&seeded(rows, rows));
        all.sort_unstable();
        assert!(all.into_iter().eq(0..rows), "{rows} rows");
    }
}

#[test]
fn inverting_and_runs_agree_with_apply() {
    for rows in [1, 2, 3, 31, 33, 255, 1000].into_iter().chain(BORDERS).chain(HUGE) {
        for order in [seeded(rows, 5), Bijection::identity(rows)] {
            // Longer than a batch, and no multiple of the lanes.
            let count = rows.min(601);
            for first in [0, (rows - count) / 2, rows - count] {
                let mut run = vec![0; count as usize];
                let mut told = vec![u64::MAX; run.len()];
                order.apply_run(first, &mut run, |index, row| told[index] = row);
                assert_eq!(told, run);
                for (position, row) in (first..first + count).zip(run) {
                    assert_eq!((order.apply(position), order.invert(row)), (row, position), "{rows} rows");
                    assert!(!order.is_identity() || row == position);
                }
            }
        }
    }
}

#[test]
fn whole_permutations_are_uniform() {
    for rows in 2..=6 {
        let permutations = (1..=rows).product::<u64>();
        let number = |all: Vec<u64>| {
            let smaller_after = |at: usize| all[at..].iter().filter(|&&row| row < all[at]).count() as u64;
            (0..all.len()).fold(0, |number, at| number * (rows - at as u64) + smaller_after(at))
        };
        let numbers = (0..(8 * permutations).max(2000)).map(|seed| number(whole(&seeded(rows, seed))));
        assert_fits(&format!("{rows} rows"), numbers, &vec![1.0; permutations as usize]);
    }
}

#[test]
fn a_position_gets_any_row_over_seeds() {
    for rows in [100, 1000].into_iter().chain(BORDERS).chain(HUGE) {
        let orders: Vec<_> = (0..4000).map(|seed| seeded(rows, seed)).collect();
        for position in [0, rows / 2, rows - 1] {
            let found: Vec<_> = orders.iter().map(|order| order.apply(position)).collect();
            assert_uniform(&format!("position {position} of {rows}"), found.iter().copied(), rows);
        }
    }
}

/// A network with too few rounds keeps the difference of two positions that differ in one half only.
#[test]
fn neighbours_and_positions_a_power_of_two_apart_are_unrelated() {
    for rows in [100, (1 << 32) + 1].into_iter().chain(BORDERS) {
        let orders: Vec<_> = (0..3000).map(|seed| seeded(rows, seed)).map(|order| (order, order.apply(0))).collect();
        for distance in (0..=(rows - 1).ilog2()).map(|bit| 1 << bit) {
            let gaps: Vec<_> = orders.iter().map(|(order, row)| gap(*row, order.apply(distance), rows) - 1).collect();
            assert_uniform(&format!("distance {distance} in {rows}"), gaps.iter().copied(), rows - 1);
        }
    }
}

#[test]
fn neighbours_within_one_permutation_are_unrelated() {
    for rows in BORDERS.into_iter().skip(2).chain(HUGE) {
        let order = seeded(rows, 0);
        let gaps: Vec<_> = (0..4000).map(|at| gap(order.apply(at), order.apply(at + 1), rows) - 1).collect();
        assert_uniform(&format!("{rows} rows"), gaps.iter().copied(), rows - 1);
    }
}

#[test]
fn seeds_epochs_fills_and_purposes_give_unrelated_orders() {
    let small = || (0..16).flat_map(|seed| (0..16).flat_map(move |epoch| (0..16).map(move |fill| (seed, epoch, fill))));
    let keys = small().flat_map(|(s, e, f)| [key(Purpose::Rows, s, e, f), key(Purpose::Blocks, s, e, f)]);
    assert_eq!(keys.collect::<HashSet<_>>().len(), 2 * 16 * 16 * 16);

    const ROWS: u64 = 5000;
    let keys = [(0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1)].map(|(s, e, f)| key(Purpose::Rows, s, e, f));
    let keys = keys.into_iter().chain([key(Purpose::Blocks, 0, 0, 0)]);
    let orders: Vec<_> = keys.map(|key| whole(&Bijection::new(ROWS, key))).collect();
    for (index, one) in orders.iter().enumerate() {
        for other in &orders[..index] {
            assert_uniform("two keys", one.iter().zip(other).map(|(&a, &b)| gap(a, b, ROWS)), ROWS);
            assert!(one.iter().zip(other).filter(|(a, b)| a == b).count() < 8);
        }
    }
}

#[test]
fn odd_permutations_are_as_likely_as_even_ones() {
    for rows in [7, 256, 512] {
        let parity = |mut all: Vec<u64>| {
            let mut swaps = 0;
            for at in 0..all.len() {
                while all[at] != at as u64 {
                    let home = all[at] as usize;
                    all.swap(at, home);
                    swaps += 1;
                }
            }
            swaps % 2
        };
        assert_fits(&format!("{rows} rows"), (0..300).map(|seed| parity(whole(&seeded(rows, seed)))), &[1.0; 2]);
    }
}
