use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::super::draw::{quantize, settle, tabulate, toss};
use super::super::{Blocks, Geometry, Picking, Plan, Point, Tail, most_blocks, most_drawn_blocks};

const ONE: u64 = 1 << 24;
const PICKINGS: [Picking; 2] = [Picking::Scattered, Picking::Even];

/// Blocks of 10 rows, whose first rows have these weights.
fn blocks(rows: u64, weights: impl IntoIterator<Item = u64>) -> Blocks {
    let mut blocks = Blocks::new(rows, 10);
    for (first, weight) in (0..rows).step_by(10).zip(weights) {
        blocks.add(1, weight).and_then(|()| blocks.add((rows - first).min(10) - 1, 0)).unwrap();
    }
    blocks
}

/// The exact chance of each row, in units of 2^-24 entries.
fn masses(table: &[u64], first_row: u64) -> Vec<u64> {
    let mut masses = vec![0; table.len()];
    for (row, held) in table.iter().enumerate() {
        masses[row] += held % ONE;
        masses[(held / ONE - first_row) as usize] += ONE - held % ONE;
    }
    masses
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_table_gives_each_row_its_weight(
        weights in prop::collection::vec(prop_oneof![Just(0u64), Just(1), Just(1 << 48), 1..1u64 << 48], 1..60),
    ) {
        let total = weights.iter().sum::<u64>() as f64;
        prop_assume!(total > 0.0);
        let mut table = weights.clone();
        tabulate(&mut table, 1000);
        for (mass, &weight) in masses(&table, 1000).into_iter().zip(&weights) {
            let exact = weight as f64 / total * (weights.len() as u64 * ONE) as f64;
            prop_assert!((mass as f64 - exact).abs() <= 1.0 + weights.len() as f64, "{mass} for {exact}");
            prop_assert_eq!(mass == 0, weight == 0);
        }
    }

    #[test]
    fn runs_of_rows_weigh_as_their_rows_do(
        runs in prop::collection::vec((1..60u64, 0..3u64), 1..12),
        block_rows in 1..12u64,
    ) {
        let weights = Vec::from_iter(runs.iter().flat_map(|&(rows, weight)| vec![weight; rows as usize]));
        let mut blocks = Blocks::new(weights.len() as u64, block_rows);
        runs.iter().for_each(|&(rows, weight)| blocks.add(rows, weight).unwrap());
        // With a stratum for each unit of weight, every block comes as often as it weighs.
        let due = (0..).zip(&weights).flat_map(|(row, &weight)| vec![row / block_rows; weight as usize]);
        let due = Vec::from_iter(due);
        prop_assume!(!due.is_empty());
        prop_assert_eq!(blocks.pick(Picking::Scattered, 1, due.len() as u64).unwrap(), due);
    }

    #[test]
    fn no_fill_has_more_blocks_than_the_bound(
        (rows, bunch_size, bunches, world) in (1..3_000_000u64, 1..6000u64, 1..40u64, 1..5u64),
    ) {
        let cache_rows = bunch_size * bunches;
        prop_assume!(rows > cache_rows.max(world));
        let geometry = super::helpers::geometry(rows, bunch_size, cache_rows);
        let plan = Plan::new(Geometry { seed: rows, ..geometry }, Tail::Short, &Point::default(), 0, world);
        let blocks = plan.stream(plan.locate(plan.rows() / 2).0.positions).count() as u64;
        prop_assert!(blocks <= most_blocks(cache_rows, bunch_size));
        for (min_block_rows, picking) in [1, 3, 64].into_iter().flat_map(|rows| PICKINGS.map(|it| (rows, it))) {
            let picked = cache_rows / Geometry { min_block_rows, ..geometry }.drawn_block_rows(picking);
            prop_assert!(picked <= most_drawn_blocks(cache_rows));
        }
    }
}

#[test]
fn rounding_favours_no_row() {
    let mut table: Vec<_> = (0..300_000).map(|row| 1000 + row % 7).collect();
    tabulate(&mut table, 0);
    let masses = masses(&table, 0);
    assert!(masses.iter().enumerate().all(|(row, mass)| mass.abs_diff(masses[row % 7]) <= 2));
}

#[test]
fn only_zero_becomes_zero() {
    assert_eq!([0.0, 5e-324, 0.5, 1.0].map(|weight| quantize(weight, 1.0)), [0, 1, 1 << 47, 1 << 48]);
    assert_eq!(quantize(1e-300, 1e300), 1);
}

#[test]
fn blocks_are_picked_in_proportion() {
    let blocks = blocks(45, [0, 6, 0, 1, 1]);
    for key in 0..20 {
        assert_eq!(PICKINGS.map(|picking| blocks.pick(picking, key, 8).unwrap()), [[1, 1, 1, 1, 1, 1, 3, 4]; 2]);
    }
    assert_eq!((blocks.loaded(3), blocks.loaded(4)), (30..40, 35..45));
}

#[test]
fn the_draws_are_frozen() {
    let mut table = [5, 0, 1, 9, 3, 3];
    tabulate(&mut table, 0);
    let draws: Vec<_> = (0..16).map(|position| settle(&table, toss(7, position, 6))).collect();
    let picked = blocks(1000, 0..100).pick(Picking::Even, 7, 5).unwrap();
    assert_eq!(blocks(1000, 0..100).pick(Picking::Scattered, 7, 5).unwrap(), [42, 54, 67, 79, 97]);
    assert_eq!((draws, picked), (vec![2, 0, 5, 3, 2, 0, 3, 0, 0, 3, 3, 3, 5, 5, 5, 3], vec![32, 55, 71, 83, 95]));
}
