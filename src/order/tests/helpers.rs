//! What several of these tests share.

use crate::order::{Geometry, Plan, SplitPart, WINDOW_ROWS};

/// The rows of each part of a split.
pub(super) fn split_rows(sizes: &[u64], seed: u64) -> Vec<Vec<u64>> {
    let rows = |part: &SplitPart| {
        let mut rows = Vec::new();
        while (rows.len() as u64) < part.rows() {
            let (window, before, members) = part.window(rows.len() as u64);
            assert_eq!(before, rows.len() as u64);
            let bits = (0..WINDOW_ROWS).filter(|bit| members[*bit as usize / 64] >> (bit % 64) & 1 == 1);
            rows.extend(bits.map(|bit| window * WINDOW_ROWS + bit));
        }
        rows
    };
    SplitPart::all(sizes, seed).iter().map(rows).collect()
}

pub(super) fn geometry(rows: u64, bunch_size: u64, cache_rows: u64) -> Geometry {
    Geometry {
        rows,
        bunch_size,
        cache_rows: cache_rows.min(rows),
        min_block_rows: 1,
        shuffle: true,
        seed: 0,
        draws: None,
    }
}

/// The row of the data that a rank delivers as its `nth`.
pub(super) fn row_at(plan: &Plan, nth: u64) -> u64 {
    let (fill, within) = plan.locate(nth);
    let position = fill.positions.start + fill.order.apply(within.start);
    plan.stream(position..position + 1).next().unwrap().start
}

/// The rows that a rank delivers from the plan's first step until `step`, found as a loader finds them.
pub(super) fn rows_until(plan: &Plan, step: u64) -> Vec<u64> {
    let (mut at, end) = (plan.rows_until(plan.first_step()), plan.rows_until(step));
    let mut rows = Vec::new();
    while at < end {
        let (fill, within) = plan.locate(at);
        let cache: Vec<_> = plan.stream(fill.positions).flatten().collect();
        let count = (within.end - within.start).min(end - at);
        rows.extend(within.take(count as usize).map(|position| cache[fill.order.apply(position) as usize]));
        at += count;
    }
    rows
}
