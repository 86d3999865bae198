//! Which rows fall to which part of a stratified split.
//!
//! Rounding each class's shares apart would leave the parts' sizes off by up to a row for each class. So classes of one
//! size make a *tier*, of which there are at most `sqrt(2 * rows)`, and the tiers' shares are rounded so that both the
//! tiers and the parts add up. A tier deals its quotas round its classes, which keeps each within a row of its share.

use std::collections::{BTreeMap, VecDeque};

use super::bijection::{Purpose, key, mix};
use super::split::{below, part_sizes, row_ends};
use crate::error::Result;
use crate::{memory, watch};

/// Shares of rows are held in fixed point, in which 0.1 of 10 rows is exactly 1.
const ONE: u64 = 1 << 20;
pub(crate) const MAX_STRATIFIED_ROWS: u64 = 1 << 43;
/// An entry of an urn has its part in these low bits, and its rows above them.
const PART_BITS: u32 = 10;
const PURPOSE: &str = "the quotas of a split's classes";

/// The rows that a tier gives a part, and how few and how many it may give.
#[derive(Clone, Copy)]
struct Quota {
    rows: u64,
    least: u64,
    most: u64,
}

/// An urn for each class, from which its rows draw their parts without replacement.
pub(crate) struct Strata {
    key: u64,
    /// Where each urn starts among the entries, and the rows left in it.
    urns: Vec<(usize, u64)>,
    entries: Vec<u64>,
}

impl Strata {
    /// `classes` has the rows of each class, in an order that the seed has shuffled. There are at most 1,024 shares.
    pub fn new(shares: &[f64], classes: &[u64], seed: u64) -> Result<Self> {
        let mut counts = BTreeMap::new();
        for (turn, &size) in (0..).zip(classes) {
            watch::check_turn(turn)?;
            *counts.entry(size).or_insert(0) += 1;
        }
        let (tiers, rows) = (Vec::from_iter(counts), classes.iter().sum());
        let quotas = quotas(shares, &tiers, rows, seed)?;
        let ends = |tier: Vec<Quota>| {
            Vec::from_iter(tier.iter().scan(0, |end, quota| {
                *end += quota.rows;
                Some(*end)
            }))
        };
        let (ends, mut dealt) = (Vec::from_iter(quotas.into_iter().map(ends)), vec![0; tiers.len()]);

        let (mut urns, mut entries) = (Vec::new(), Vec::new());
        memory::reserve(&mut urns, classes.len(), PURPOSE)?;
        for (turn, &size) in (0..).zip(classes) {
            watch::check_turn(turn)?;
            let tier = tiers.partition_point(|&(smaller, _)| smaller < size);
            let (count, ends) = (tiers[tier].1, &ends[tier]);
            urns.push((entries.len(), size));
            // The class has every `count`th of its tier's rows, which are laid out part by part.
            let mut next = dealt[tier];
            while next < count * size {
                let part = ends.partition_point(|&end| end <= next);
                let taken = (ends[part] - next).div_ceil(count);
                memory::push(&mut entries, taken << PART_BITS | part as u64, PURPOSE)?;
                next += taken * count;
            }
            dealt[tier] += 1;
        }
        Ok(Self { key: key(Purpose::Strata, seed, rows, 0), urns, entries })
    }

    /// The part of `row`, which is the next of `class`. None if the class has had all its rows.
    #[inline]
    pub fn draw(&mut self, class: usize, row: u64) -> Option<usize> {
        let (start, left) = &mut self.urns[class];
        let mut drawn = below(mix(self.key.wrapping_add(row)), *left);
        *left = left.checked_sub(1)?;
        for entry in &mut self.entries[*start..] {
            let Some(later) = drawn.checked_sub(*entry >> PART_BITS) else {
                *entry -= 1 << PART_BITS;
                return Some((*entry % (1 << PART_BITS)) as usize);
            };
            drawn = later;
        }
        None
    }
}

/// For each tier, given as its classes' size and their number, the quota of each part.
fn quotas(shares: &[f64], tiers: &[(u64, u64)], rows: u64, seed: u64) -> Result<Vec<Vec<Quota>>> {
    memory::require(tiers.len() * shares.len() * (size_of::<Quota>() + 8), PURPOSE)?;
    let round = |&(size, count): &(u64, u64)| {
        let phase = below(key(Purpose::Strata, seed, rows, size), ONE);
        let within = |end: u64| (end * count + phase) / ONE;
        let quota = |start: &mut u64, end: u64| {
            let start = std::mem::replace(start, end);
            let (least, most) = ((end - start) / ONE * count, (end - start).div_ceil(ONE) * count);
            Some(Quota { rows: within(end) - within(start), least, most })
        };
        Vec::from_iter(row_ends(shares, size * ONE).scan(0, quota))
    };
    let (mut quotas, sizes) = (Vec::from_iter(tiers.iter().map(round)), part_sizes(shares, rows));
    let surplus = |part: usize| quotas.iter().map(|tier| tier[part].rows).sum::<u64>() as i64 - sizes[part] as i64;
    let mut surplus = Vec::from_iter((0..shares.len()).map(surplus));
    let key = key(Purpose::Strata, seed, rows, u64::MAX);
    if !balance(&mut quotas, &mut surplus, key)? {
        // The parts' rounded sizes are shares that can always be met, since each tier could be cut in their proportions.
        for (tier, &(size, count)) in quotas.iter_mut().zip(tiers) {
            for (quota, &part_size) in tier.iter_mut().zip(&sizes) {
                let (share, rows) = (u128::from(size) * u128::from(part_size), u128::from(rows));
                quota.least = quota.least.min((share / rows) as u64 * count);
                quota.most = quota.most.max(share.div_ceil(rows) as u64 * count);
            }
        }
        assert!(balance(&mut quotas, &mut surplus, key)?, "a flow with a fractional solution has a whole one");
    }
    Ok(quotas)
}

/// Moves rows between the parts within their quotas' bounds, along augmenting paths, until no part has a surplus.
fn balance(quotas: &mut [Vec<Quota>], surplus: &mut [i64], key: u64) -> Result<bool> {
    for turn in 0.. {
        watch::check()?;
        let mut queue = VecDeque::from_iter((0..surplus.len()).filter(|&part| surplus[part] > 0));
        if queue.is_empty() {
            break;
        }
        // For each part that is reached, the tier in which it gains a row and the part that gives it.
        let (mut came, mut is_used) = (vec![None; surplus.len()], vec![false; quotas.len()]);
        let first = below(mix(key.wrapping_add(turn)), quotas.len() as u64) as usize;
        let mut part = 'search: loop {
            let Some(giver) = queue.pop_front() else { return Ok(false) };
            for tier in (first..quotas.len()).chain(0..first) {
                if is_used[tier] || quotas[tier][giver].rows == quotas[tier][giver].least {
                    continue;
                }
                is_used[tier] = true;
                for (taker, quota) in quotas[tier].iter().enumerate() {
                    if quota.rows < quota.most && surplus[taker] <= 0 && came[taker].is_none() {
                        came[taker] = Some((tier, giver));
                        if surplus[taker] < 0 {
                            break 'search taker;
                        }
                        queue.push_back(taker);
                    }
                }
            }
        };
        surplus[part] += 1;
        while let Some((tier, giver)) = came[part] {
            quotas[tier][part].rows += 1;
            quotas[tier][giver].rows -= 1;
            part = giver;
        }
        surplus[part] -= 1;
    }
    Ok(true)
}
