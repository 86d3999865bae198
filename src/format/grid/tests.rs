use std::ops::Range;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Grid, Place, Places, as_column};
use crate::codec::Filter;
use crate::dtype::DType;
use crate::error::{FormatKind, Result};
use crate::format::strided::each_cell;
use crate::store::File;

const FILL: u16 = 0xF00D;

#[derive(Debug)]
struct Written(Arc<File>, Vec<(Vec<u64>, Range<u64>)>);

impl Places for Written {
    fn find(&self, position: &[u64]) -> Result<Option<Place>> {
        let found = self.1.iter().find(|(at, _)| at == position);
        Ok(found.map(|(_, bytes)| Place { file: self.0.clone(), bytes: bytes.clone(), skipped: 0 }))
    }

    fn unknown(&self, _position: &[u64]) -> Option<Vec<u64>> {
        None
    }

    fn head(&self) -> &File {
        &self.0
    }

    fn is_one_file(&self) -> bool {
        true
    }
}

fn cells(lengths: impl Iterator<Item = u64>) -> Vec<Vec<u64>> {
    let mut all = Vec::new();
    let _ = each_cell::<()>(&Vec::from_iter(lengths.map(|length| 0..length)), |at| {
        all.push(at.to_vec());
        Ok(())
    });
    all
}

fn value(at: &[u64]) -> u16 {
    at.iter().fold(1, |value, &at| value * 11 + at as u16)
}

/// An array in which each element is the `value` of its place, but for the chunks that are `absent`.
fn grid(
    sides: &[(u64, u64)],
    axes: &[usize],
    filters: &[Filter],
    big_endian: bool,
    absent: fn(&[u64]) -> bool,
) -> Grid {
    let (mut file, mut chunks) = (vec![0], Vec::new());
    for position in cells(sides.iter().map(|side| side.0.div_ceil(side.1))).into_iter().filter(|it| !absent(it)) {
        let mut chunk = Vec::new();
        for stored in cells(axes.iter().map(|&axis| sides[axis].1)) {
            let mut at = position.clone();
            axes.iter().zip(stored).for_each(|(&axis, step)| at[axis] = at[axis] * sides[axis].1 + step);
            chunk.extend(if big_endian { value(&at).to_be_bytes() } else { value(&at).to_le_bytes() });
        }
        let start = file.len() as u64;
        file.extend(filters.iter().fold(chunk, |chunk, filter| filter.apply(&chunk).ok().unwrap()));
        chunks.push((position, start..file.len() as u64));
    }
    let (shape, chunk_shape) = sides.iter().copied().unzip();
    let places = Box::new(Written(File::lent(file), chunks));
    let (axes, fill, filters) = (axes.to_vec(), FILL.to_le_bytes().into(), filters.to_vec());
    Grid { name: "x".into(), dtype: DType::U16, shape, chunk_shape, axes, big_endian, fill, filters, places }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_ranges_of_any_grid_read_right(
        (sides, axes) in prop::collection::vec((1..7u64, 1..8u64), 1..4).prop_flat_map(|sides| {
            let axes = Just(Vec::from_iter(0..sides.len())).prop_shuffle();
            (Just(sides), axes)
        }),
        filters in prop::sample::subsequence(vec![Filter::Shuffle(2), Filter::Lz4, Filter::Shuffle(3)], 0..=3),
        [big_endian, has_gaps] in any::<[bool; 2]>(),
        ends in prop::collection::vec(any::<[prop::sample::Index; 2]>(), 0..4),
    ) {
        let absent: fn(&[u64]) -> bool = if has_gaps { |at| value(at).is_multiple_of(3) } else { |_| false };
        let source = grid(&sides, &axes, &filters, big_endian, absent).into_array().unwrap().view.source();
        let element = |at: Vec<u64>| {
            let position = Vec::from_iter(at.iter().zip(&sides).map(|(at, side)| at / side.1));
            if absent(&position) { FILL } else { value(&at) }.to_le_bytes()
        };
        let all = Vec::from_iter(cells(sides.iter().map(|side| side.0)).into_iter().flat_map(element));
        let ends = ends.iter().map(|ends| ends.map(|end| 2 * end.index(all.len() / 2 + 1)));
        let ranges = Vec::from_iter(ends.map(|[a, b]| a.min(b)..a.max(b)).chain(std::iter::once(0..all.len())));
        let due = Vec::from_iter(ranges.iter().flat_map(|range| all[range.clone()].to_vec()));
        let mut out = vec![0; due.len()];
        source.read_ranges(ranges.iter().map(|it| it.start as u64..it.end as u64), &mut out).unwrap();
        prop_assert_eq!(out, due);
        if let Some(extents) = source.extents().unwrap() {
            let bytes = extents.iter().flat_map(|it| it.file.bytes(it.bytes.clone()).unwrap().into_owned());
            prop_assert_eq!(Vec::from_iter(bytes), all);
        }
    }
}

#[test]
fn the_block_is_what_must_be_read_together() {
    let array = |sides: &[(u64, u64)], filters| {
        grid(sides, &[0, 1][..sides.len()], filters, false, |_| true).into_array().unwrap()
    };
    assert_eq!(array(&[(900, 300), (64, 64)], &[Filter::Lz4]).view.block_rows, 300);
    assert_eq!(array(&[(200, 300), (64, 64)], &[Filter::Lz4]).view.block_rows, 200);
    assert_eq!(array(&[(900, 300), (64, 64)], &[]).view.block_rows, 1);
    assert_eq!(array(&[(900, 300), (64, 32)], &[]).view.block_rows, 64);
    assert_eq!(as_column(array(&[(900, 300), (2, 2)], &[Filter::Lz4])).view.block_rows, 300);
    assert_eq!(as_column(array(&[(900, 300)], &[Filter::Lz4])).view.block_rows, 1);
    assert_eq!(as_column(array(&[(1 << 27, 1 << 24)], &[Filter::Lz4])).view.block_rows, 1 << 24);
}

#[test]
fn whole_rows_without_filters_are_used_in_place() {
    let array = grid(&[(10, 4), (3, 3)], &[0, 1], &[], false, |_| false).into_array().unwrap();
    assert_eq!(array.view.source().extents().unwrap().map(|it| it[0].bytes.clone()), Some(1..61));
}

#[test]
fn grids_past_the_limits_are_refused() {
    let kind = |sides, filters| grid(sides, &[0, 1], filters, false, |_| true).into_array().err().map(|it| it.kind);
    let (wide, band) = ([(1 << 15, 1 << 15), (1 << 15, 1 << 15)], [(1 << 16, 1 << 16), (1 << 15, 1 << 10)]);
    assert_eq!([kind(&wide, &[Filter::Lz4]), kind(&band, &[Filter::Lz4])], [Some(FormatKind::Limit); 2]);
    assert_eq!([kind(&wide, &[]), kind(&band, &[])], [None; 2]);
    assert_eq!(kind(&[(1, 1); 2], &[Filter::Lz4, Filter::Zstd]), Some(FormatKind::Unsupported));
}
