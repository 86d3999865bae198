//! A keyed bijection on `0..n`, computed one position at a time.
//!
//! It is a Feistel network on the next power of two, applied again while the result is `n` or more (cycle walking).
//! `kernels/shared/order.cuh` holds the same function.

/// The most rounds that any size uses.
const MAX_ROUNDS: usize = 24;
/// Networks on fewer bits are measurably biased, so small sizes walk through this domain.
const MIN_BITS: u32 = 8;
/// Positions that [`Bijection::apply_run`] keeps in flight.
const BATCH: usize = 256;

/// What a key is for. Keys for different purposes are unrelated.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Purpose {
    /// The rows within one fill.
    Rows = 1,
    /// The blocks of an epoch.
    Blocks = 2,
    /// The rows of a packed file.
    Pack = 3,
    /// The draws of a weighted fill, and its blocks.
    Draws = 4,
    /// The members of a split's parts in one window.
    Split = 16,
    /// The windows in which a split's quotas are rounded up.
    Quotas = 17,
    /// The order in which a split deals out groups.
    Groups = 18,
    /// The rounding of a stratified split, and the part of each of its rows.
    Strata = 19,
    /// The rows of packed sequences.
    Sequences = 24,
    /// The seeds that steps hand to the user.
    Steps = 32,
    /// The bunches of a pool that is bucketed by length.
    Buckets = 48,
    /// Crops, flips and cutouts.
    Images = 64,
}

/// SplitMix64's step: a bijection in which every input bit reaches every output bit.
#[inline(always)]
pub(super) fn mix(x: u64) -> u64 {
    let x = x.wrapping_add(0x9E37_79B9_7F4A_7C15);
    let x = (x ^ (x >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
    let x = (x ^ (x >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
    x ^ (x >> 31)
}

/// Hashes the parts in turn, so that seed 1 with epoch 0 is unrelated to seed 0 with epoch 1.
pub(crate) fn key(purpose: Purpose, seed: u64, epoch: u64, fill: u64) -> u64 {
    [seed, epoch, fill].into_iter().fold(mix(purpose as u64), |hash, part| mix(hash ^ part))
}

#[inline(always)]
fn scramble(half: u32, key: u32) -> u32 {
    let x = (half ^ key).wrapping_mul(0x9E37_79B1);
    (x ^ (x >> 15)).wrapping_mul(0x85EB_CA6B)
}

/// Adds the top `bits` bits of `noise` to `half`. Adding, unlike XOR, gives odd permutations as well as even ones.
#[inline(always)]
fn add(half: u32, noise: u32, bits: u32) -> u32 {
    half.wrapping_add(noise >> (32 - bits)) & (u32::MAX >> (32 - bits))
}

/// A permutation of `0..rows`. The layout is the kernel's `Permutation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub(crate) struct Bijection {
    rows: u64,
    low_bits: u32,
    high_bits: u32,
    /// Even; 0 is the identity.
    rounds: u32,
    /// The spare key fills what would be padding.
    keys: [u32; MAX_ROUNDS + 1],
}

impl Bijection {
    pub fn identity(rows: u64) -> Self {
        Self { rows, low_bits: 32, high_bits: 32, rounds: 0, keys: [0; MAX_ROUNDS + 1] }
    }

    pub fn new(rows: u64, key: u64) -> Self {
        if rows <= 1 {
            return Self::identity(rows);
        }
        let bits = (u64::BITS - (rows - 1).leading_zeros()).max(MIN_BITS);
        // A round leaves two rows related with a chance of about 2^(-bits/2), so narrow networks need more rounds.
        let rounds = match bits {
            ..=12 => MAX_ROUNDS as u32,
            13..=18 => 12,
            _ => 8,
        };
        let key = mix(key ^ mix(rows));
        let keys = std::array::from_fn(|round| (mix(key.wrapping_add(round as u64)) >> 32) as u32);
        Self { rows, low_bits: bits / 2, high_bits: bits - bits / 2, rounds, keys }
    }

    pub fn rows(&self) -> u64 {
        self.rows
    }

    pub fn is_identity(&self) -> bool {
        self.rounds == 0
    }

    #[inline(always)]
    fn key_pairs(&self) -> &[[u32; 2]] {
        self.keys[..self.rounds as usize].as_chunks().0
    }

    #[inline(always)]
    fn split(&self, value: u64) -> (u32, u32) {
        (value as u32 & (u32::MAX >> (32 - self.low_bits)), (value >> self.low_bits) as u32)
    }

    #[inline(always)]
    fn join(&self, low: u32, high: u32) -> u64 {
        u64::from(high) << self.low_bits | u64::from(low)
    }

    /// The row at `position`, which must be below `rows`.
    pub fn apply(&self, position: u64) -> u64 {
        assert!(position < self.rows);
        let (mut low, mut high) = self.split(position);
        loop {
            for &[first, second] in self.key_pairs() {
                high = add(high, scramble(low, first), self.high_bits);
                low = add(low, scramble(high, second), self.low_bits);
            }
            if self.join(low, high) < self.rows {
                return self.join(low, high);
            }
        }
    }

    /// The position of `row`, which must be below `rows`.
    pub fn invert(&self, row: u64) -> u64 {
        assert!(row < self.rows);
        let subtract = |half: u32, noise: u32, bits: u32| !add(!half, noise, bits) & (u32::MAX >> (32 - bits));
        let (mut low, mut high) = self.split(row);
        loop {
            for &[first, second] in self.key_pairs().iter().rev() {
                low = subtract(low, scramble(high, second), self.low_bits);
                high = subtract(high, scramble(low, first), self.high_bits);
            }
            if self.join(low, high) < self.rows {
                return self.join(low, high);
            }
        }
    }

    /// [`apply`](Self::apply) for the positions from `first` on, in loops that vectorise.
    ///
    /// It tells `found` each index in `out` and its row, in turns with the arithmetic, so that what that asks of memory
    /// arrives meanwhile. An index may come with other rows before it comes with its own.
    ///
    /// Always inlined, so that it takes on the caller's instruction set.
    #[inline(always)]
    pub fn apply_run(&self, first: u64, out: &mut [u64], mut found: impl FnMut(usize, u64)) {
        const LANES: usize = 32;
        assert!(first + out.len() as u64 <= self.rows);
        for (offset, row) in out.iter_mut().enumerate() {
            *row = first + offset as u64;
        }
        if self.is_identity() {
            return out.iter().enumerate().for_each(|(index, &row)| found(index, row));
        }
        for (done, rows) in (0..).step_by(BATCH).zip(out.chunks_mut(BATCH)) {
            let (mut lows, mut highs, mut slots) = ([0; BATCH], [0; BATCH], [0u8; BATCH]);
            for (slot, &position) in rows.iter().enumerate() {
                (lows[slot], highs[slot]) = self.split(position);
                slots[slot] = slot as u8;
            }
            let mut walking = rows.len();
            while walking > 0 {
                let mut again = 0;
                for start in (0..walking).step_by(LANES) {
                    let (low, high) = (&mut lows[start..][..LANES], &mut highs[start..][..LANES]);
                    for &[first, second] in self.key_pairs() {
                        for lane in 0..LANES {
                            high[lane] = add(high[lane], scramble(low[lane], first), self.high_bits);
                            low[lane] = add(low[lane], scramble(high[lane], second), self.low_bits);
                        }
                    }
                    // Results out of range move to the front for another pass, without a branch to mispredict.
                    for at in start..walking.min(start + LANES) {
                        let (low, high, slot) = (lows[at], highs[at], slots[at]);
                        let row = self.join(low, high);
                        rows[usize::from(slot)] = row;
                        (lows[again % BATCH], highs[again % BATCH], slots[again % BATCH]) = (low, high, slot);
                        again += usize::from(row >= self.rows);
                        found(done + usize::from(slot), row.min(self.rows - 1));
                    }
                }
                walking = again;
            }
        }
    }
}
