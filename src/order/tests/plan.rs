use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::helpers::{geometry, row_at, rows_until};
use crate::order::{Geometry, MAX_WORLD_SIZE, MIXED_BLOCKS, Plan, Point, Tail};

const TAILS: [Tail; 3] = [Tail::Drop, Tail::Short, Tail::Pad];

fn small_geometry() -> impl Strategy<Value = Geometry> {
    let parts = (1..400u64, 1..12u64, 1..40u64, prop_oneof![Just(1), 1..50u64], any::<bool>(), any::<u64>());
    parts.prop_map(|(rows, bunch_size, bunches, min_block_rows, shuffle, seed)| Geometry {
        draws: None,
        min_block_rows,
        shuffle,
        seed,
        ..geometry(rows, bunch_size, bunches * bunch_size)
    })
}

/// From 1 to `2^bits - 1`, with every magnitude as likely.
fn any_size(bits: u32) -> impl Strategy<Value = u64> {
    (any::<u64>(), 64 - bits..64).prop_map(|(value, shift)| (value >> shift).max(1))
}

fn plans(geometry: Geometry, tail: Tail, point: &Point, world: u64) -> Vec<Plan> {
    (0..world).map(|rank| Plan::new(geometry, tail, point, rank, world)).collect()
}

fn all_rows(plan: &Plan) -> Vec<u64> {
    rows_until(plan, plan.steps())
}

fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(200))]

    #[test]
    fn ranks_take_equal_steps_and_every_row_once(geometry in small_geometry(), world in 1..9u64, epoch: u64) {
        let Geometry { rows, bunch_size, shuffle, .. } = geometry;
        let [dropped, short, padded] = TAILS.map(|tail| plans(geometry, tail, &Point::start(epoch), world));
        let mut seen = Vec::new();
        for ((dropped, short), padded) in dropped.iter().zip(&short).zip(&padded) {
            prop_assert_eq!(dropped.steps(), rows / (world * bunch_size));
            prop_assert_eq!([short.steps(), padded.steps()], [rows.div_ceil(world * bunch_size); 2]);
            let all = all_rows(short);
            prop_assert!((rows / world..=rows.div_ceil(world)).contains(&(all.len() as u64)));
            // The tail only decides where the same order ends.
            prop_assert_eq!(&all_rows(padded), &all);
            prop_assert_eq!(&all_rows(dropped), &all[..(dropped.steps() * bunch_size) as usize]);
            prop_assert_eq!((dropped.rows() + dropped.discarded(), short.discarded()), (all.len() as u64, 0));
            seen.extend(all);
        }
        if shuffle {
            seen.sort_unstable();
        }
        prop_assert!(seen.into_iter().eq(0..rows));
    }

    #[test]
    fn any_history_of_world_sizes_delivers_every_row_once(
        geometry in small_geometry(),
        tail in prop::sample::select(&TAILS[..]),
        history in prop::collection::vec((1..7u64, 0..12u64), 0..6),
        last_world in 1..7u64,
    ) {
        let (mut point, mut seen, mut discarded) = (Point::start(3), Vec::new(), 0);
        for (world, steps) in history.into_iter().chain([(last_world, u64::MAX)]) {
            let plans = plans(geometry, tail, &point, world);
            let stop = plans[0].first_step().saturating_add(steps).min(plans[0].steps());
            point = plans[0].point(stop);
            let overrun = |step| plans[0].point(step).overrun(geometry, tail).is_some();
            prop_assert!(!overrun(plans[0].steps()) && overrun(plans[0].steps() + 1));
            for plan in &plans {
                prop_assert_eq!((plan.steps(), &plan.point(stop)), (plans[0].steps(), &point));
                seen.extend(rows_until(plan, stop));
            }
            discarded = plans.iter().map(Plan::discarded).sum();
        }
        let limit = if tail == Tail::Drop { last_world * geometry.bunch_size } else { 1 };
        prop_assert!(discarded < limit);
        let delivered = seen.len();
        seen.sort_unstable();
        seen.dedup();
        prop_assert_eq!((seen.len(), delivered as u64 + discarded), (delivered, geometry.rows));
    }

    #[test]
    fn a_plan_taken_up_again_goes_on_where_it_stopped(geometry in small_geometry(), world in 1..4u64, stop in 0..40u64) {
        let plan = Plan::new(geometry, Tail::Short, &Point::start(1), world - 1, world);
        let stop = stop.min(plan.steps());
        let resumed = Plan::new(geometry, Tail::Short, &plan.point(stop), world - 1, world);
        prop_assert_eq!([rows_until(&plan, stop), all_rows(&resumed)].concat(), all_rows(&plan));
    }

    /// Sizes go up to the limits, where a debug build also catches any overflow.
    #[test]
    fn fills_are_whole_bunches_even_and_well_mixed(
        rows in any_size(63),
        bunch_size in any_size(30),
        bunches in any_size(30),
        world in any_size(MAX_WORLD_SIZE.ilog2()),
        picks: [u64; 3],
    ) {
        let geometry = geometry(rows, bunch_size, bunches * bunch_size);
        prop_assume!(!geometry.is_resident());
        let plan = Plan::new(geometry, Tail::Short, &Point::start(0), picks[0] % world.min(rows), world);
        let mut sizes = Vec::new();
        for nth in [0, picks[1] % plan.rows(), picks[2] % plan.rows(), plan.rows() - 1] {
            let (fill, within) = plan.locate(nth);
            let (first, size) = (nth - within.start, fill.positions.end - fill.positions.start);
            prop_assert!(size <= geometry.cache_rows && within.end == size && first % bunch_size == 0);
            prop_assert!(size % bunch_size == 0 || first + size == plan.rows());
            let wanted = size.min(MIXED_BLOCKS) as usize;
            prop_assert_eq!(plan.stream(fill.positions).take(wanted).count(), wanted);
            prop_assert!(row_at(&plan, nth) < rows);
            // A share that lacks the last step's one row still counts that step.
            let end = if first + size == plan.rows() { plan.steps() } else { (first + size) / bunch_size };
            sizes.push(end - first / bunch_size);
        }
        prop_assert!(sizes.iter().max().unwrap() - sizes.iter().min().unwrap() <= 1, "{sizes:?}");
        prop_assert_eq!(plan.poor_mixing(), None);
    }
}

#[test]
fn blocks_of_many_rows_cover_the_data_wherever_the_short_one_falls() {
    for (seed, rows, min_block_rows) in [(0, 20_011, 1), (1, 20_011, 1), (2, 20_010, 2), (3, 9001, 4000)] {
        let geometry = Geometry { seed, min_block_rows, ..geometry(rows, 64, 8192) };
        let plan = Plan::new(geometry, Tail::Short, &Point::start(0), 0, 1);
        let blocks: Vec<_> = plan.stream(0..rows).collect();
        assert!(blocks.len() < rows as usize / 4 && blocks.iter().all(|block| block.start % min_block_rows == 0));
        let mut seen = all_rows(&plan);
        seen.sort_unstable();
        assert!(seen.into_iter().eq(0..rows));
    }
}

#[test]
fn poor_mixing_is_reported_only_where_storage_causes_it() {
    let mixing = |cache_rows, min_block_rows, shuffle| {
        let geometry = Geometry { min_block_rows, shuffle, ..geometry(1 << 20, 256, cache_rows) };
        Plan::new(geometry, Tail::Drop, &Point::start(0), 0, 1).poor_mixing()
    };
    assert_eq!(mixing(1 << 16, 128, true), Some(512));
    assert_eq!([mixing(1 << 16, 64, true), mixing(256, 1, true)], [None; 2]);
    assert_eq!([mixing(1 << 16, 128, false), mixing(1 << 20, 1 << 15, true)], [None; 2]);
}
