//! Which rows fall to which part of a split.
//!
//! The rows are cut into windows. Each part has a quota in each window, such that its total is exact, and the parts
//! draw their quotas from the window in turn. The largest goes last and keeps what is left, which costs no draws.

use std::sync::Arc;

use super::bijection::{Purpose, key, mix};

pub(crate) const WINDOW_ROWS: u64 = 1024;

/// A bit for each row of a window.
pub(crate) type Window = [u64; WINDOW_ROWS as usize / 64];

/// A number below `limit`.
pub(super) fn below(hash: u64, limit: u64) -> u64 {
    ((u128::from(hash) * u128::from(limit)) >> 64) as u64
}

/// `size` among `of` rows, evenly spread. The phase gives every row the same chance, however small the size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Quota {
    size: u64,
    of: u64,
    phase: u64,
}

impl Quota {
    /// How many of the first `rows` it takes.
    fn within(self, rows: u64) -> u64 {
        ((u128::from(rows) * u128::from(self.size) + u128::from(self.phase)) / u128::from(self.of)) as u64
    }

    /// The fewest rows of which it takes `count`, which is from 1 to its size.
    fn reach(self, count: u64) -> u64 {
        (u128::from(count) * u128::from(self.of) - u128::from(self.phase)).div_ceil(u128::from(self.size)) as u64
    }

    /// The rows that it leaves.
    fn rest(self) -> Self {
        Self { size: self.of - self.size, of: self.of, phase: self.of - 1 - self.phase }
    }
}

/// One part of a split.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SplitPart {
    seed: u64,
    /// Those of all parts, in the order in which they draw. Each is of the rows that the earlier ones leave.
    quotas: Arc<[Quota]>,
    turn: usize,
}

impl SplitPart {
    /// The parts of as many rows as `sizes` add up to.
    pub fn all(sizes: &[u64], seed: u64) -> Vec<Self> {
        let mut turns = Vec::from_iter(0..sizes.len());
        turns.sort_by_key(|&part| sizes[part]);
        let rows = sizes.iter().sum();
        let quota = |left: &mut u64, (turn, &part): (u64, &usize)| {
            let of = std::mem::replace(left, *left - sizes[part]);
            Some(Quota { size: sizes[part], of, phase: below(key(Purpose::Quotas, seed, rows, turn), of) })
        };
        let quotas: Arc<[Quota]> = (0..).zip(&turns).scan(rows, quota).collect();
        let mut parts = vec![Self { seed, quotas, turn: 0 }; sizes.len()];
        turns.iter().enumerate().for_each(|(turn, &part)| parts[part].turn = turn);
        parts
    }

    pub fn rows(&self) -> u64 {
        self.quotas[self.turn].size
    }

    /// The rows of all parts.
    pub fn whole_rows(&self) -> u64 {
        self.quotas[0].of
    }

    /// The window that holds the part's `row`: its number, the part's rows before it, and the part's rows in it.
    pub fn window(&self, row: u64) -> (u64, u64, Window) {
        let (earlier, own) = (&self.quotas[..self.turn], self.quotas[self.turn]);
        let reach = earlier.iter().rev().fold(own.reach(row + 1), |count, quota| quota.rest().reach(count));
        let window = (reach - 1) / WINDOW_ROWS;
        let borders = [window, window + 1].map(|window| self.whole_rows().min(window * WINDOW_ROWS));
        let left = borders.map(|border| earlier.iter().fold(border, |rows, quota| quota.rest().within(rows)));
        let [before, after] = left.map(|rows| own.within(rows));
        let rows = (borders[1] - borders[0]) as usize;
        let taken = rows - (left[1] - left[0]) as usize;

        let mut members = Window::default();
        let mut flipped = taken..taken + (after - before) as usize;
        if self.turn + 1 == self.quotas.len() {
            flipped = 0..taken;
            for (word, first) in members.iter_mut().zip((0..rows).step_by(64)) {
                *word = u64::MAX >> (first + 64).saturating_sub(rows);
            }
        }
        // The start of a Fisher-Yates shuffle.
        let mut pool: [u16; WINDOW_ROWS as usize] = std::array::from_fn(|row| row as u16);
        let key = key(Purpose::Split, self.seed, self.whole_rows(), window);
        for draw in 0..flipped.end {
            pool.swap(draw, draw + below(mix(key.wrapping_add(draw as u64)), (rows - draw) as u64) as usize);
        }
        pool[flipped].iter().for_each(|&row| members[usize::from(row / 64)] ^= 1 << (row % 64));
        (window, before, members)
    }
}

/// The rows of each part. The shares are not negative, and not all zero.
pub(crate) fn part_sizes(shares: &[f64], rows: u64) -> Vec<u64> {
    let ends = spread(shares, row_ends(shares, rows), rows);
    ends.iter().scan(0, |start, &end| Some(end - std::mem::replace(start, end))).collect()
}

/// Where each part ends among groups of these sizes. A group falls to the part that its middle lies in.
pub(crate) fn group_ends(shares: &[f64], sizes: &[u64]) -> Vec<u64> {
    let (mut groups, mut rows) = (0, 0);
    let ends = row_ends(shares, sizes.iter().sum()).map(|end| {
        while let Some(size) = sizes.get(groups).filter(|&size| rows + size / 2 < end) {
            (groups, rows) = (groups + 1, rows + size);
        }
        groups as u64
    });
    spread(shares, ends, sizes.len() as u64)
}

/// Groups are dealt out in the order of these keys. `words` are the group's value.
#[inline]
pub(crate) fn group_key(seed: u64, words: impl IntoIterator<Item = u64>) -> u64 {
    words.into_iter().fold(key(Purpose::Groups, seed, 0, 0), |hash, word| mix(hash ^ word))
}

pub(super) fn row_ends(shares: &[f64], rows: u64) -> impl Iterator<Item = u64> {
    let total: f64 = shares.iter().sum();
    shares.iter().scan(0.0, move |sum, share| {
        *sum += share;
        Some(if *sum == total { rows } else { rows.min((*sum / total * rows as f64).round() as u64) })
    })
}

/// Moves the parts' ends so that each part with a share has one of the `count` things, if there are enough.
fn spread(shares: &[f64], ends: impl Iterator<Item = u64>, count: u64) -> Vec<u64> {
    let (mut waiting, mut start) = (shares.iter().filter(|&&share| share > 0.0).count() as u64, 0);
    if waiting > count {
        return ends.collect();
    }
    let moved = |(end, &share): (u64, &f64)| {
        if share > 0.0 {
            waiting -= 1;
            start = end.clamp(start + 1, count - waiting);
        }
        start
    };
    ends.zip(shares).map(moved).collect()
}
