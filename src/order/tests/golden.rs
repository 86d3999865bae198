//! Released orders. A failure here means that users' seeds and saved states would give other rows: fix the code, and
//! never the numbers.

use super::helpers::{geometry, row_at, rows_until, split_rows};
use crate::order::{Bijection, Geometry, Plan, Point, Purpose, SplitPart, Tail, group_key, key};

/// A rank's first rows, and a checksum of all of them that depends on their order.
fn summary(geometry: Geometry, steps: &[(u64, u64)], rank: u64, world: u64) -> ([u64; 4], u64) {
    let point = Point { epoch: 2, steps: steps.to_vec(), ..Point::default() };
    let plan = Plan::new(Geometry { seed: 7, ..geometry }, Tail::Short, &point, rank, world);
    let rows = rows_until(&plan, plan.steps());
    (*rows.first_chunk().unwrap(), (1..).zip(&rows).map(|(nth, row)| nth * row).sum())
}

#[test]
fn keys() {
    assert_eq!(
        [key(Purpose::Rows, 0, 0, 0), key(Purpose::Blocks, 1, 2, 3)],
        [16_321_491_304_643_971_414, 18_283_258_009_843_326_564]
    );
}

#[test]
fn bijections() {
    let first = |rows| [0, 1, 2].map(|position| Bijection::new(rows, 42).apply(position));
    assert_eq!([10, 257, 4096, 4097].map(first), [[1, 9, 0], [165, 94, 87], [952, 1921, 3029], [2347, 4015, 1569]]);
    assert_eq!(
        [1 << 18, (1 << 18) + 1, 1 << 40].map(first),
        [[119_301, 214_938, 261_365], [49874, 162_716, 30923], [986_905_484_762, 601_136_289_845, 107_567_665_325]]
    );
}

#[test]
fn resident() {
    assert_eq!(summary(geometry(1000, 16, 1000), &[], 0, 1), ([726, 700, 21, 40], 249_779_365));
}

#[test]
fn streaming() {
    assert_eq!(summary(geometry(1000, 16, 160), &[], 0, 1), ([174, 638, 801, 319], 251_716_579));
    assert_eq!(summary(geometry(20_011, 64, 6400), &[], 0, 1), ([16156, 7408, 18370, 7894], 1_992_700_965_343));
    assert_eq!(
        summary(Geometry { min_block_rows: 48, ..geometry(1000, 16, 160) }, &[], 0, 1),
        ([540, 269, 68, 78], 258_763_252)
    );
}

#[test]
fn ranks() {
    assert_eq!(summary(geometry(1000, 16, 1000), &[], 1, 3), ([990, 114, 871, 221], 27_922_514));
    assert_eq!(summary(geometry(20_011, 64, 6400), &[], 2, 3), ([14781, 18819, 865, 11641], 226_639_552_608));
}

#[test]
fn changed_world_sizes() {
    assert_eq!(summary(geometry(1000, 16, 1000), &[(4, 3)], 1, 3), ([611, 702, 985, 123], 18_207_135));
    assert_eq!(
        summary(geometry(20_011, 64, 3200), &[(2, 40), (5, 7)], 1, 3),
        ([12569, 12152, 6605, 18016], 87_415_460_305)
    );
}

#[test]
fn rows_past_32_bits() {
    let plan = Plan::new(geometry(1 << 40, 1024, 1 << 24), Tail::Drop, &Point::start(0), 5, 8);
    assert_eq!(
        [0, 1 << 33, plan.rows() - 1].map(|nth| row_at(&plan, nth)),
        [815_092_858_795, 44_304_490_734, 256_243_075_257]
    );
}

#[test]
fn splits() {
    assert_eq!(split_rows(&[7, 3], 0), [vec![0, 1, 3, 5, 6, 8, 9], vec![2, 4, 7]]);
    let checksum = |rows: &Vec<u64>| (1..).zip(rows).map(|(nth, row)| nth * row).sum::<u64>();
    assert_eq!(
        Vec::from_iter(split_rows(&[500, 4003, 500, 2], 7).iter().map(checksum)),
        [420_347_776, 26_706_767_334, 418_672_337, 6_254]
    );
    let (window, before, members) = SplitPart::all(&[1 << 50, 1 << 47], 7)[1].window(1 << 46);
    assert_eq!((window, before, members[0]), (618_475_290_624, 70_368_744_177_664, 5_262_464_964_971_462_824));
    assert_eq!([group_key(0, [5]), group_key(7, [1, 2])], [13_448_807_142_816_221_863, 6_200_072_260_784_752_843]);
}

#[test]
fn seeds_of_steps() {
    let plan = |seed, point: &Point, rank| {
        Plan::new(Geometry { seed, ..geometry(1000, 16, 1000) }, Tail::Drop, point, rank, 2)
    };
    let cases = [(0, 0, 0, 0, 0), (7, 0, 0, 0, 0), (7, 3, 0, 0, 0), (7, 3, 1, 0, 0), (7, 3, 1, 5, 0), (7, 3, 1, 5, 1)];
    assert_eq!(
        cases.map(|(seed, epoch, rank, step, nth)| plan(seed, &Point::start(epoch), rank).step(step).seed(nth)),
        [1_723_712_013, 1_857_821_285, 1_809_048_146, 1_239_788_868, 86_256_673, 381_721_112]
    );
    // Steps count on through a change of world size.
    let resumed = plan(7, &Point { steps: vec![(4, 3)], ..Point::start(3) }, 1);
    assert_eq!(resumed.step(2), plan(7, &Point::start(3), 1).step(5));
}

#[test]
fn the_rows_that_wrap() {
    let plan =
        |rank| Plan::new(Geometry { seed: 7, ..geometry(20_011, 64, 3200) }, Tail::Wrap, &Point::start(0), rank, 5);
    let last = |rank| row_at(&plan(rank), plan(rank).rows() - 1);
    assert_eq!([0, 1, 4].map(|rank| plan(rank).repeats()), [0, 1, 1]);
    assert_eq!([1, 2, 3, 4].map(last), [0, 1, 2, 3].map(|nth| row_at(&plan(0), nth)));
}
