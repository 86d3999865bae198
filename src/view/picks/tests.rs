//! Picks of every kind, against plain lists.

use std::ops::Range;

use super::{Marks, Picks};
use crate::order::{Purpose, SplitPart, key};

pub(in crate::view) struct Dice(pub u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 += 1;
        key(Purpose::Rows, self.0, 0, 0) % limit.max(1)
    }

    pub fn range(&mut self, limit: u64) -> Range<u64> {
        let [a, b] = [self.below(limit + 1), self.below(limit + 1)];
        a.min(b)..a.max(b)
    }

    /// Picks among `rows`, and the same as a list.
    pub fn picks(&mut self, rows: u64, depth: u64) -> (Picks, Vec<u64>) {
        match self.below(if depth == 0 { 5 } else { 9 }) {
            0 => {
                let range = self.range(rows);
                (Picks::range(range.clone()), range.collect())
            }
            1 => {
                let starts = Vec::from_iter((0..self.below(rows)).map(|_| self.below(rows)));
                let runs = Vec::from_iter(starts.iter().map(|&start| start..rows.min(start + self.below(4))));
                (Picks::list(runs.clone()).unwrap(), runs.into_iter().flatten().collect())
            }
            2 => {
                let (in_1000, mut marks) = ([1, 500, 999][self.below(3) as usize], Marks::new(rows));
                let list = Vec::from_iter((0..rows).filter(|_| self.below(1000) < in_1000));
                list.iter().for_each(|&row| marks.push(row..row + 1).unwrap());
                (marks.finish().unwrap(), list)
            }
            3 => {
                let size = self.below(rows + 1);
                let [ours, others] = SplitPart::all(&[size, rows - size], self.0).try_into().unwrap();
                let mut kept = vec![true; rows as usize];
                Picks::split(others).runs(0..rows - size).flatten().for_each(|row| kept[row as usize] = false);
                (Picks::split(ours), (0..rows).filter(|&row| kept[row as usize]).collect())
            }
            4 => {
                let (first, step) = (self.below(rows), self.below(9) as i64 - 4);
                let within = |nth: i64| first.checked_add_signed(nth * step).filter(|&row| row < rows);
                let list = Vec::from_iter((0..self.below(rows) as i64).map_while(within));
                (Picks::step(first, step, list.len() as u64), list)
            }
            5 => {
                let shift = self.below(rows);
                let (first, second) = (self.picks(rows, depth - 1), self.picks(rows - shift, depth - 1));
                let list = first.1.into_iter().chain(second.1.iter().map(|row| shift + row)).collect();
                (Picks::chain([(0, first.0), (shift, second.0)]), list)
            }
            6 => {
                let (picks, list) = self.picks(rows / 3, depth - 1);
                (picks.times(3), list.iter().flat_map(|row| row * 3..row * 3 + 3).collect())
            }
            _ => {
                let (outer, list) = self.picks(rows, depth - 1);
                let (inner, places) = self.picks(outer.rows(), depth - 1);
                (outer.take(&inner), places.iter().map(|&place| list[place as usize]).collect())
            }
        }
    }
}

#[test]
fn runs_are_maximal_and_give_the_rows() {
    let mut dice = Dice(0);
    for _ in 0..300 {
        let whole_rows = [0, 1, 70, 2048, 3333][dice.below(5) as usize];
        let (picks, list) = dice.picks(whole_rows, 3);
        assert_eq!(picks.rows(), list.len() as u64);
        for rows in [0..picks.rows(), dice.range(picks.rows())] {
            let (runs, list) =
                (Vec::from_iter(picks.runs(rows.clone())), &list[rows.start as usize..rows.end as usize]);
            let expected = list.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len() as u64);
            assert_eq!(runs, Vec::from_iter(expected));
            assert!(runs.len() as u64 <= picks.run_count());
            assert!(picks.span(rows).is_none_or(|span| list.iter().all(|row| span.contains(row))));
        }
    }
}

#[test]
fn a_split_of_many_rows_has_no_table() {
    let picks = Picks::split(SplitPart::all(&[(1 << 59) - 5, 5], 0).remove(1));
    let rows = Vec::from_iter(picks.runs(0..5).flatten());
    assert!(rows.is_sorted() && rows[4] > 1 << 58, "{rows:?}");
}
