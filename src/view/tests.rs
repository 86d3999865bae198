//! Views of views, against plain lists.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::picks::tests::Dice;
use super::{Layout, Picks, Sparse, SparseRows, View};
use crate::order::SplitPart;
use crate::source::{Extent, Plain, Source};
use crate::store::slow::Slow;
use crate::store::{Local, Store};
use crate::{DType, Dataset, Tile};

/// Rows of u32 that count up, in a file of `store`.
fn counting(store: &dyn Store, rows: u64, width: u64) -> View {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytemuck::cast_slice(&Vec::from_iter(0..(rows * width) as u32))).unwrap();
    let plain = Plain(Extent::new(&store.open(file.path()).unwrap(), 0, rows * width * 4).unwrap());
    // This keeps a descriptor, for when the file has lost its name.
    <dyn Source>::read_at(&plain, 0, &mut [0; 4]).unwrap();
    View::plain(rows, width * 4, Layout::Dense(Arc::new(plain)))
}

fn read(view: &View, elements: &[Range<u64>]) -> Vec<u32> {
    let mut out = vec![u32::MAX; elements.iter().cloned().flatten().count()];
    let ranges = elements.iter().map(|elements| elements.start * 4..elements.end * 4);
    view.source().read_ranges(ranges, bytemuck::cast_slice_mut(&mut out)).unwrap();
    out
}

fn read_all(view: &View) -> Vec<u32> {
    read(view, std::slice::from_ref(&(0..view.bytes() / 4)))
}

#[test]
fn any_view_of_any_view_reads_any_ranges_of_elements() {
    let mut dice = Dice(1 << 32);
    let stores: [&dyn Store; 2] = [&Local, &Slow::new(Duration::ZERO)];
    for (store, (rows, width)) in stores.into_iter().flat_map(|store| [(store, (1500, 3)), (store, (12, 1000))]) {
        let whole = counting(store, rows, width);
        for _ in 0..60 {
            let mut view = whole.clone();
            let mut due = Vec::from_iter(read_all(&view).chunks(width as usize).map(<[u32]>::to_vec));
            for _ in 0..3 {
                (view, due) = match dice.range(6).end {
                    0 | 1 if view.rows >= 3 => {
                        (view.windows(3, 2), due.windows(3).step_by(2).map(<[_]>::concat).collect())
                    }
                    2 => (view.repeat(2), due.iter().flat_map(|row| [row.clone(), row.clone()]).collect()),
                    3 => (View::join(&[&view, &view]), [&due[..], &due].concat()),
                    4 => (
                        View::stack(&[("x", DType::U32, &view); 2], DType::U32),
                        due.iter().map(|row| row.repeat(2)).collect(),
                    ),
                    _ => {
                        let (picks, list) = dice.picks(view.rows, 1);
                        (view.pick(&picks), list.iter().map(|&row| due[row as usize].clone()).collect())
                    }
                };
            }
            let (due, length) = (due.concat(), view.bytes() / 4);
            let short = Vec::from_iter((0..9).map(|_| dice.range(length)).map(|it| it.start..it.end.min(it.start + 5)));
            for ranges in [&short[..], &[dice.range(length), dice.range(length)]] {
                assert!(
                    read(&view, ranges).into_iter().eq(ranges.iter().cloned().flatten().map(|at| due[at as usize]))
                );
                let bytes = Vec::from_iter(ranges.iter().map(|it| it.start * 4..it.end * 4));
                view.source().prefetch_ranges(&bytes);
                view.source().check_ranges(&bytes).unwrap();
            }
        }
    }
}

#[test]
fn near_rows_share_a_read_in_any_order() {
    let split = Picks::split(SplitPart::all(&[18_000, 2000], 0).remove(1));
    for picks in [split, Picks::list((0..2000).map(|nth| nth * 7919 % 20_000).map(|row| row..row + 1)).unwrap()] {
        let store = Slow::new(Duration::ZERO);
        let subset = counting(&store, 20_000, 10).pick(&picks);
        store.take_round_trips();
        read_all(&subset);
        // The file has 800,000 bytes, and what is merged at once stays in the processor's cache.
        assert!(store.take_round_trips() <= 3);
    }
}

#[test]
fn sparse_rows_stay_sparse_when_they_are_picked_joined_and_repeated() {
    // Row `r` has `r % 3` entries, at the first elements, which all hold `r`.
    let entries = Vec::from_iter((0..500u32).flat_map(|row| (0..row % 3).flat_map(move |element| [element, row])));
    let starts = Vec::from_iter((0..=500).map(|rows| (0..rows).map(|row| row % 3).sum())).into();
    let entries = Arc::new(Plain(Tile::from_vec(entries.clone(), entries.len() as u64 / 2, 2).unwrap().into()));
    let sparse = Sparse { starts, entries, entry_bytes: 8 };
    let whole = View::plain(500, 8, Layout::Sparse(SparseRows::new(DType::U32, 2, move || Ok(sparse.clone()))));
    let mut dice = Dice(2 << 32);
    for _ in 0..30 {
        let (picks, list) = dice.picks(500, 2);
        let view = View::join(&[&whole.pick(&picks), &whole]).repeat(2);
        assert_eq!(view.sparse().unwrap().unwrap().rows(), view.rows);
        let rows = list.into_iter().chain(0..500).flat_map(|row| [row, row]);
        let dense = rows.flat_map(|row| [0, 1].map(|element| if element < row % 3 { row as u32 } else { 0 }));
        assert_eq!(read_all(&view), Vec::from_iter(dense));
    }
}

#[test]
fn a_flattened_column_keeps_its_extents() {
    let flat = Dataset::from_vec("cut", Vec::from_iter(0..30u32), &[2, 5, 3]).unwrap().flatten().unwrap();
    let extents = flat.columns()[0].source().extents().unwrap().unwrap();
    assert_eq!(extents[0].tile().unwrap().bytes(), bytemuck::cast_slice::<u32, u8>(&Vec::from_iter(0..30)));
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
        let (whole, picks) = (column.whole(), column.picks().unwrap());
        let runs = Vec::from_iter(picks.runs(0..picks.rows()).map(|run| run.start * width..run.end * width));
        assert_eq!((whole.rows, read(whole, &runs)), (whole_rows, column.read().unwrap()));
    }
    assert!(numbers(0..5).columns()[0].picks().is_none());
}
