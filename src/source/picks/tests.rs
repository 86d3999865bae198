//! Picks of every kind, and the subsets that read them, against plain lists.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::{Marks, Picks};
use crate::order::{Purpose, SplitPart, key};
use crate::source::{Source, Sparse, SparseRows, subset};
use crate::{DType, Dataset, Result, Tile};

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 += 1;
        key(Purpose::Rows, self.0, 0, 0) % limit.max(1)
    }

    fn range(&mut self, limit: u64) -> Range<u64> {
        let [a, b] = [self.below(limit + 1), self.below(limit + 1)];
        a.min(b)..a.max(b)
    }

    /// Picks among `rows`, and the same as a list.
    fn picks(&mut self, rows: u64, depth: u64) -> (Picks, Vec<u64>) {
        match self.below(if depth == 0 { 4 } else { 8 }) {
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
                let shift = self.below(rows);
                let (first, second) = (self.picks(rows, depth - 1), self.picks(rows - shift, depth - 1));
                let list = first.1.into_iter().chain(second.1.iter().map(|row| shift + row)).collect();
                (Picks::chain([(0, first.0), (shift, second.0)]), list)
            }
            5 => {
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

/// Bytes without tiles, which counts its reads.
#[derive(Debug)]
struct Counted(Tile, AtomicU64);

impl Source for Counted {
    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.1.fetch_add(1, Relaxed);
        self.0.read_at(offset, out)
    }
}

fn counted(rows: u64, row_elements: u64) -> Arc<Counted> {
    let tile = Tile::from_vec(Vec::from_iter(0..(rows * row_elements) as u32), rows, row_elements as usize);
    Arc::new(Counted(tile.unwrap(), 0.into()))
}

fn read(source: &dyn Source, elements: Range<u64>) -> Vec<u32> {
    let mut out = vec![u32::MAX; (elements.end - elements.start) as usize];
    source.read(elements.start * 4, bytemuck::cast_slice_mut(&mut out)).unwrap();
    out
}

#[test]
fn subsets_read_any_range_of_elements() {
    let mut dice = Dice(1 << 32);
    for (rows, width) in [(2500, 3), (12, 3000)] {
        let counted = counted(rows, width);
        let wholes: [Arc<dyn Source>; 2] = [Arc::new(counted.0.clone()), counted];
        for whole in wholes.iter().cycle().take(40) {
            let (outer, list) = dice.picks(rows, 1);
            let (inner, places) = dice.picks(outer.rows(), 0);
            let source = subset(&subset(whole, rows, width * 4, &outer), outer.rows(), width * 4, &inner);
            let elements = dice.range(inner.rows() * width);
            let expected =
                elements.clone().map(|at| (list[places[(at / width) as usize] as usize] * width + at % width) as u32);
            assert!(read(&*source, elements).into_iter().eq(expected));
        }
    }
}

#[test]
fn near_rows_share_a_read_in_any_order() {
    let split = Picks::split(SplitPart::all(&[18_000, 2000], 0).remove(1));
    for picks in [split, Picks::list((0..2000).map(|nth| nth * 7919 % 20_000).map(|row| row..row + 1)).unwrap()] {
        let whole = counted(20_000, 10);
        read(&*subset(&(whole.clone() as _), 20_000, 40, &picks), 0..20_000);
        assert_eq!(whole.1.load(Relaxed), 2);
    }
}

#[test]
fn a_subset_of_sparse_rows_is_sparse() {
    // Row `r` has `r % 3` entries, at the first elements, which all hold `r`.
    let entries = Vec::from_iter((0..500u32).flat_map(|row| (0..row % 3).flat_map(move |element| [element, row])));
    let starts = (0..=500).map(|rows| (0..rows).map(|row| row % 3).sum()).collect();
    let entries = Arc::new(Tile::from_vec(entries.clone(), entries.len() as u64 / 2, 2).unwrap());
    let sparse = Sparse { starts, entries, entry_bytes: 8 };
    let whole: Arc<dyn Source> = Arc::new(SparseRows::new(DType::U32, 2, 1, move || Ok(sparse.clone())));
    let mut dice = Dice(2 << 32);
    for _ in 0..30 {
        let (picks, list) = dice.picks(500, 2);
        let source = subset(&whole, 500, 8, &picks);
        let sparse = source.sparse().unwrap().unwrap();
        let expanded = SparseRows::new(DType::U32, 2, 1, move || Ok(sparse.clone()));
        let dense = list.iter().flat_map(|row| [0, 1].map(|element| if element < row % 3 { *row as u32 } else { 0 }));
        assert_eq!(read(&expanded, 0..picks.rows() * 2), Vec::from_iter(dense));
        assert_eq!(read(&expanded, 0..picks.rows() * 2), read(&*source, 0..picks.rows() * 2));
    }
}

#[test]
fn flattened_columns_read_any_range_and_keep_their_tiles() {
    let cut = Dataset::from_vec("cut", Vec::from_iter(0..30u32), &[2, 5, 3]).unwrap();
    let copied = Dataset::from_vec("copied", Vec::from_iter(0..6u32), &[2, 3]).unwrap();
    let flat = Dataset::join([cut, copied]).unwrap().flatten_only(["cut"]).unwrap();
    let [cut, copied] = ["cut", "copied"].map(|name| &**flat.column(name).unwrap().source());
    for (start, end) in (0..=30).flat_map(|start| (start..=30).map(move |end| (start, end))) {
        assert_eq!(read(copied, start..end), Vec::from_iter((start..end).map(|at| (at / 15 * 3 + at % 3) as u32)));
    }
    let tiles = cut.tiles().unwrap();
    assert_eq!((tiles[0].cells(), tiles[0].view::<u32>().unwrap()), (10, &read(cut, 0..30)[..]));
}

#[test]
fn a_column_is_always_its_picks_of_its_whole() {
    let numbers = |rows: Range<u32>| Dataset::from_vec("x", rows.clone().collect(), &[rows.len()]).unwrap();
    let parts = numbers(0..50).split([0.6, 0.4], 0).unwrap();
    let joined = Dataset::join([parts[1].take([3, 1]).unwrap(), numbers(50..55), parts[0].clone()]).unwrap();
    let stacked = joined.take(1..30).unwrap().stack("xx", ["x", "x"]).unwrap();
    let flat = stacked.flatten().unwrap();
    let cases = [
        (&parts[0], "x", 1, 50),
        (&joined, "x", 1, 105),
        (&stacked, "xx", 2, 105),
        (&flat, "x", 1, 210),
        (&flat, "xx", 1, 210),
    ];
    for (data, name, width, whole_rows) in cases {
        let column = data.column(name).unwrap();
        let ((whole, rows), picks) = (column.whole(), column.picks().unwrap());
        let picked = picks.runs(0..picks.rows()).flat_map(|run| read(&**whole, run.start * width..run.end * width));
        assert_eq!((rows, Vec::from_iter(picked)), (whole_rows, column.read().unwrap()));
    }
    assert!(numbers(0..5).columns()[0].picks().is_none());
}
