use std::ops::Range;

use crate::order::BestFit;
use crate::order::bijection::mix;

fn rows(lengths: &[u64], length: u64) -> Vec<Vec<Range<u64>>> {
    let ends = lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length) + length));
    let starts = Vec::from_iter([0].into_iter().chain(ends));
    let plan = BestFit::new(&starts, length).unwrap();
    (0..plan.rows()).map(|row| plan.pieces(&starts, row).collect()).collect()
}

/// Best fit decreasing as a textbook has it: every bin is tried for every piece.
fn slow_rows(lengths: &[u64], length: u64) -> Vec<Vec<Range<u64>>> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length) + length)) {
        pieces.extend((start..end).step_by(length as usize).map(|first| first..end.min(first + length)));
        start = end;
    }
    pieces.sort_by_key(|piece| length - (piece.end - piece.start));
    // Each with its room, and the turn at which it came to have that.
    let mut bins = Vec::<(u64, usize, Vec<Range<u64>>)>::new();
    for (turn, piece) in pieces.into_iter().enumerate() {
        let size = piece.end - piece.start;
        match bins.iter_mut().filter(|bin| bin.0 >= size).min_by_key(|bin| (bin.0, bin.1)) {
            Some((room, since, held)) => {
                (*room, *since) = (*room - size, turn);
                held.push(piece);
            }
            None => bins.push((length - size, turn, vec![piece])),
        }
    }
    bins.into_iter().map(|(_, _, held)| held).collect()
}

#[test]
fn the_rows_are_those_of_best_fit_decreasing() {
    for seed in 0..300 {
        let (length, count, longest) = (1 + mix(seed) % 40, mix(seed + 1000) % 120, 1 + mix(seed + 2000) % 90);
        let lengths = Vec::from_iter((0..count).map(|document| mix(seed << 32 | document) % longest));
        let mut both = [rows(&lengths, length), slow_rows(&lengths, length)];
        both.iter_mut().for_each(|rows| rows.sort_by_key(|row| row[0].start));
        assert_eq!(both[0], both[1], "seed {seed}");
    }
}

#[test]
fn the_plan_is_the_same_in_every_release() {
    let small = rows(&[3, 0, 19, 5, 2, 8, 4, 4, 1], 8);
    let ends = Vec::from_iter(small.iter().map(|row| Vec::from_iter(row.iter().map(|it| (it.start, it.end)))));
    assert_eq!(
        format!("{ends:?}"),
        "[[(3, 11)], [(37, 41), (41, 45)], [(19, 22), (27, 29), (45, 46)], [(11, 19)], [(29, 37)], [(22, 27), (0, 3)]]"
    );

    let large = rows(&Vec::from_iter((0..20_000).map(|document| mix(document) % 3000)), 2048);
    let hash = large.iter().flatten().fold(0, |hash, piece| mix(mix(hash ^ piece.start) ^ piece.end));
    assert_eq!((large.len(), hash), (14_599, 0xEC79_095C_3DF1_525C));
}

#[test]
fn any_run_of_rows_has_long_and_short_documents() {
    let rows = rows(&Vec::from_iter((0..40_000).map(|document| 1 + mix(document) % 300)), 512);
    let longest = |rows: &[Vec<Range<u64>>]| {
        rows.iter().map(|row| (row[0].end - row[0].start) as f64).sum::<f64>() / rows.len() as f64
    };
    for run in rows.chunks_exact(500) {
        assert!((longest(run) / longest(&rows) - 1.0).abs() < 0.05);
    }
}
