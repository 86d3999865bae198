//! Weighted draws, by the alias method.
//!
//! A fill's table has an entry for each cache row: a threshold in its low bits, and above it another cache row. A draw
//! picks an entry evenly and tosses a coin, which decides between the entry's own row and the other. The table is made
//! on the host and holds only integers, so devices agree. `kernels/shared/order.cuh` holds the same draw.

use super::bijection::mix;

const COIN_BITS: u32 = 24;
/// The mass of a row of average weight.
const ONE: u64 = 1 << COIN_BITS;
/// Marks an entry that is finished, while the others still hold masses.
const DONE: u64 = 1 << 63;
/// The most rows in a weighted fill.
pub(crate) const MAX_DRAWN_ROWS: u64 = 1 << 38;
/// The integer weight of the heaviest row.
const HEAVIEST: f64 = (1u64 << 48) as f64;

/// `weight` as an integer. It is rounded up, so that only zero gives zero.
pub(crate) fn quantize(weight: f64, heaviest: f64) -> u64 {
    if weight > 0.0 { ((weight / heaviest * HEAVIEST).ceil() as u64).max(1) } else { 0 }
}

/// The entry that the draw at `position` picks among `rows`, and its coin.
#[inline(always)]
pub(crate) fn toss(key: u64, position: u64, rows: u64) -> (u64, u64) {
    let random = mix(key.wrapping_add(position.wrapping_mul(0x9E37_79B9_7F4A_7C15)));
    (((u128::from(random) * u128::from(rows)) >> 64) as u64, random % ONE)
}

/// The cache row that a toss gives.
#[inline(always)]
pub(crate) fn settle(table: &[u64], (entry, coin): (u64, u64)) -> u64 {
    let held = table[entry as usize];
    if coin < held % ONE { entry } else { held >> COIN_BITS }
}

/// Turns the integer weights of one block into its entries, in place. The block starts at cache row `first_row`.
pub(crate) fn tabulate(block: &mut [u64], first_row: u64) {
    let total: u128 = block.iter().map(|&weight| u128::from(weight)).sum();
    let factor = (block.len() as u64 * ONE) as f64 / total as f64;
    // What rounding takes from one row goes to the next, so that the masses add up to the entries' room.
    let (mut heaviest, mut owed) = ((0, 0), 0.0);
    for (row, weight) in block.iter_mut().enumerate().filter(|(_, weight)| **weight > 0) {
        owed += *weight as f64 * factor;
        *weight = (owed as u64).max(1);
        owed -= *weight as f64;
        heaviest = heaviest.max((*weight, row));
    }
    let entry = |threshold: u64, other: usize| DONE | (first_row + other as u64) << COIN_BITS | threshold;
    // Each light row is topped up from the first heavy one. A heavy row that this makes light is topped up in turn.
    let next_heavy = |block: &[u64], from: usize| (from..block.len()).find(|&row| (ONE..DONE).contains(&block[row]));
    let mut heavy = next_heavy(block, 0);
    for mut light in 0..block.len() {
        while let Some(giver) = heavy.filter(|_| block[light] < ONE) {
            block[giver] -= ONE - block[light];
            block[light] = entry(block[light], giver);
            if block[giver] < ONE {
                (light, heavy) = (giver, next_heavy(block, giver + 1));
            }
        }
    }
    // Rounding leaves some rows with about the average mass. Whatever it leaves, no row of weight zero may be drawn.
    for (row, held) in block.iter_mut().enumerate() {
        *held = !DONE
            & match *held {
                DONE.. => *held,
                ONE.. => entry(0, row),
                mass => entry(mass, heaviest.1),
            };
    }
}
