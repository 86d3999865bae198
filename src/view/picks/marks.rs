//! Collecting the picks of a mask.

use std::ops::Range;

use super::table::{PURPOSE, Table};
use super::{Kind, Picks};
use crate::error::Result;
use crate::memory;
use crate::order::{WINDOW_ROWS, Window};

/// Takes rows in stored order, and keeps them as runs or as a bit for each row, whichever is smaller.
pub(crate) struct Marks {
    whole_rows: u64,
    table: Table,
    windows: Vec<Window>,
    run_count: u64,
}

impl Marks {
    pub fn new(whole_rows: u64) -> Self {
        Self { whole_rows, table: Table::new(0), windows: Vec::new(), run_count: 0 }
    }

    /// `rows` lie within the whole, after all earlier ones.
    pub fn push(&mut self, rows: Range<u64>) -> Result<()> {
        self.table.push(rows)?;
        if self.table.len() > 1 && self.table.len() as u64 * Table::RUN_BYTES > self.whole_rows / 8 {
            self.move_to_bits()?;
        }
        Ok(())
    }

    fn move_to_bits(&mut self) -> Result<()> {
        memory::resize(&mut self.windows, self.whole_rows.div_ceil(WINDOW_ROWS) as usize, Window::default(), PURPOSE)?;
        let words = self.windows.as_flattened_mut();
        for mut rows in self.table.runs() {
            while !rows.is_empty() {
                let count = (rows.end - rows.start).min(64 - rows.start % 64);
                words[(rows.start / 64) as usize] |= u64::MAX >> (64 - count) << (rows.start % 64);
                rows.start += count;
            }
        }
        self.run_count += self.table.len() as u64;
        self.table = Table::new(0);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Picks> {
        if self.windows.is_empty() {
            return Ok(self.table.into());
        }
        self.move_to_bits()?;
        let mut rows = 0;
        let before = |window: &Window| {
            let before = rows;
            rows += window.iter().map(|word| u64::from(word.count_ones())).sum::<u64>();
            before
        };
        let befores = memory::collect(self.windows.iter().map(before), PURPOSE)?;
        Ok(Picks::new(rows, self.run_count, true, Kind::Mask(befores, self.windows)))
    }
}
