//! From a budget in bytes to cache rows.
//!
//! The formula is frozen, because the order depends on the cache rows. It is the same on every device.

use crate::error::{Error, Result};
use crate::fill::slab_reserve;

/// What a loader needs memory for.
pub(super) struct Needs<F> {
    pub rows: u64,
    pub bunch_size: u64,
    /// The most bytes that a number of rows take, over all stored columns.
    pub fill_bytes: F,
    /// One bunch of every delivered column.
    pub bunch_bytes: u64,
    /// The means and deviations.
    pub table_bytes: u64,
}

/// The first number in `low + 1..=high` for which `holds` is true. It must be true from there on, and is for `high`.
fn first(mut low: u64, mut high: u64, holds: impl Fn(u64) -> bool) -> u64 {
    while high - low > 1 {
        let middle = low.midpoint(high);
        *(if holds(middle) { &mut high } else { &mut low }) = middle;
    }
    high
}

impl<F: Fn(u64) -> u64> Needs<F> {
    /// All rows if they fit `budget`, or else the whole bunches of which two fills do.
    pub fn cache_rows(&self, budget: u64) -> Result<u64> {
        self.fitting(budget).ok_or_else(|| Error::Budget { given_bytes: budget, minimum_bytes: self.minimum() })
    }

    /// What `budget` leaves for fills.
    fn room(&self, budget: u64) -> Option<u64> {
        budget.checked_sub(slab_reserve(self.bunch_bytes, budget))?.checked_sub(self.table_bytes)
    }

    /// What is left of `budget` when all rows are resident.
    pub fn spare_bytes(&self, budget: u64) -> u64 {
        self.room(budget).map_or(0, |room| room.saturating_sub((self.fill_bytes)(self.rows)))
    }

    fn fitting(&self, budget: u64) -> Option<u64> {
        let room = self.room(budget)?;
        if (self.fill_bytes)(self.rows) <= room {
            return Some(self.rows);
        }
        let fitting = first(0, self.rows, |rows| (self.fill_bytes)(rows) > room / 2) - 1;
        Some(fitting / self.bunch_size * self.bunch_size).filter(|&rows| rows > 0)
    }

    /// The smallest budget that works.
    pub fn minimum(&self) -> u64 {
        first(0, u64::MAX, |budget| self.fitting(budget).is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NARROW: Needs<fn(u64) -> u64> = Needs {
        rows: 8_000_000,
        bunch_size: 1024,
        fill_bytes: |rows| 120 * rows,
        bunch_bytes: 122_880,
        table_bytes: 0,
    };

    #[test]
    fn the_formula_is_frozen() {
        // An eighth goes to slabs, and the rest to two fills.
        assert_eq!(NARROW.cache_rows(96_000_000).unwrap(), 349_184);
        // Slabs get four bunches at least.
        assert_eq!(NARROW.cache_rows(1 << 20).unwrap(), 2048);
        // And 1 GiB at most.
        assert_eq!(Needs { rows: 1 << 40, ..NARROW }.cache_rows(16 << 30).unwrap(), 67_108_864);
        assert_eq!(NARROW.cache_rows(1_097_142_857).unwrap(), 8_000_000);
        assert_eq!(NARROW.cache_rows(1_097_142_855).unwrap(), 3_999_744);
    }

    #[test]
    fn the_error_names_the_exact_minimum() {
        let needs = Needs { table_bytes: 224, ..NARROW };
        let Err(Error::Budget { minimum_bytes, .. }) = needs.cache_rows(1000) else { panic!("too small a budget") };
        assert_eq!(minimum_bytes, 6 * 122_880 + 224);
        assert_eq!(needs.cache_rows(minimum_bytes).unwrap(), 1024);
        assert!(needs.cache_rows(minimum_bytes - 1).is_err());
    }
}
