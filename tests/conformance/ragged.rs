//! Rows of any length, against a reference that builds each bunch from plain lists.

use bunchline::{Bunch, Col, DType, Dataset, LoaderBuilder, Pad, Tail, Tensor, Tile, col};

use crate::reference;
#[cfg(feature = "cuda")]
use crate::sim;
use crate::support::*;

/// Each row's entries, as bytes.
struct Lists {
    dtype: DType,
    entry_shape: Vec<usize>,
    rows: Vec<Vec<u8>>,
}

impl Lists {
    fn noise(dtype: DType, entry_shape: &[usize], lengths: impl IntoIterator<Item = usize>) -> Self {
        let bytes = dtype.size() * entry_shape.iter().product::<usize>();
        let rows = (0..).zip(lengths).map(|(row, length)| noise(row, length * bytes)).collect();
        Self { dtype, entry_shape: entry_shape.into(), rows }
    }

    fn of(rows: &[Vec<i32>]) -> Self {
        let rows = rows.iter().map(|row| bytemuck::cast_slice(row).to_vec()).collect();
        Self { dtype: DType::I32, entry_shape: Vec::new(), rows }
    }

    fn entry_bytes(&self) -> usize {
        self.dtype.size() * self.entry_shape.iter().product::<usize>()
    }

    fn dataset(&self) -> Dataset {
        let mut offsets = vec![0];
        self.rows
            .iter()
            .for_each(|row| offsets.push(offsets[offsets.len() - 1] + (row.len() / self.entry_bytes()) as u64));
        let mut tile = Tile::zeroed(self.dtype, offsets[self.rows.len()], self.entry_shape.iter().product()).unwrap();
        tile.write_at(0, &self.rows.concat()).unwrap();
        Dataset::from_ragged("x", tile, &offsets, &self.entry_shape).unwrap()
    }

    /// With each element's bits changed. `change` also gets the element's place in its entry.
    fn map(&self, dtype: DType, change: impl Fn(u64, usize) -> u64) -> Self {
        let elements = self.entry_bytes() / self.dtype.size();
        let element = |(nth, bytes): (usize, &[u8])| {
            let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            change(bits, nth % elements).to_le_bytes().into_iter().take(dtype.size())
        };
        let rows = self.rows.iter().map(|row| row.chunks(self.dtype.size()).enumerate().flat_map(element).collect());
        Self { dtype, entry_shape: self.entry_shape.clone(), rows: rows.collect() }
    }

    /// The entries of each row that `kept` chooses by its length.
    fn keep(&self, kept: impl Fn(usize) -> std::ops::Range<usize>) -> Self {
        let size = self.entry_bytes();
        let part =
            |row: &Vec<u8>| Vec::from_iter(kept(row.len() / size).flat_map(|at| &row[at * size..][..size]).copied());
        Self { dtype: self.dtype, entry_shape: self.entry_shape.clone(), rows: self.rows.iter().map(part).collect() }
    }

    fn ones(&self) -> Self {
        let rows = self.rows.iter().map(|row| vec![1; row.len() / self.entry_bytes()]).collect();
        Self { dtype: DType::Bool, entry_shape: Vec::new(), rows }
    }

    /// Row -1 is padding, and empty.
    fn row(&self, row: i64) -> &[u8] {
        usize::try_from(row).map_or(&[], |row| &self.rows[row])
    }

    fn lengths(&self, rows: &[i64]) -> Vec<usize> {
        rows.iter().map(|&row| self.row(row).len() / self.entry_bytes()).collect()
    }

    fn longest(&self, rows: &[i64]) -> usize {
        self.lengths(rows).into_iter().max().unwrap_or(0)
    }

    #[track_caller]
    fn assert_padded(&self, tensor: &Tensor, rows: &[i64], width: usize, left: bool, fill: i64) {
        let padded = |&row: &i64| {
            let (own, fill) = (self.row(row), &fill.to_le_bytes()[..self.dtype.size()]);
            let padding = fill.repeat((width * self.entry_bytes() - own.len()) / fill.len());
            if left { [&padding, own].concat() } else { [own, &padding].concat() }
        };
        assert_eq!(
            (tensor.dtype(), tensor.shape()),
            (self.dtype, [&[rows.len(), width], &self.entry_shape[..]].concat())
        );
        assert_same(
            &bytes(tensor),
            &Vec::from_iter(rows.iter().flat_map(padded)),
            self.dtype.size(),
            tensor.field().name(),
        );
    }

    #[track_caller]
    fn assert_unpadded(&self, values: &Tensor, offsets: &Tensor, rows: &[i64]) {
        let ends = Vec::from_iter((0..=rows.len()).map(|end| self.lengths(&rows[..end]).iter().sum::<usize>() as i32));
        assert_eq!(offsets.to_vec::<i32>().unwrap(), ends);
        assert_eq!(values.shape(), [&[ends[rows.len()] as usize], &self.entry_shape[..]].concat());
        assert_eq!(bytes(values), Vec::from_iter(rows.iter().flat_map(|&row| self.row(row)).copied()));
    }
}

/// Up to 40, with runs of empty rows.
fn uneven(rows: usize) -> impl Iterator<Item = usize> {
    noise(5, rows).into_iter().enumerate().map(|(row, byte)| if row % 29 < 9 { 0 } else { usize::from(byte) % 41 })
}

/// Checks a peek and then each bunch of an epoch. Gives the real rows, and the count of those discarded.
fn check(settings: LoaderBuilder, columns: &[Col], check: &impl Fn(&Bunch, &[i64])) -> (Vec<i64>, u64) {
    let loader = settings.columns(columns.iter().cloned().chain([col("@row")])).build().unwrap();
    let (peeked, epoch, mut order) = (loader.peek().unwrap(), loader.epoch(), Vec::new());
    let discarded = epoch.discarded();
    check(&peeked, &numbers(&peeked, "@row"));
    for bunch in epoch.map(Result::unwrap) {
        let rows = numbers(&bunch, "@row");
        assert_eq!(bunch.rows(), rows.len());
        check(&bunch, &rows);
        order.extend(&rows[..bunch.real_rows()]);
    }
    (order, discarded)
}

/// The same for resident and for streamed rows.
fn check_both(data: &Dataset, columns: &[Col], each: impl Fn(&Bunch, &[i64])) {
    let rows = data.rows().unwrap();
    for (cache_rows, direct) in [(rows, true), (21, false), (21, true)] {
        let settings = loader(data).bunch_size(7).tail(Tail::Pad).cache_rows(cache_rows).direct(direct);
        let (order, _) = check(settings, columns, &each);
        assert_distinct(&order, rows as usize);
        assert_eq!(order.len() as u64, rows);
    }
}

fn every_form() -> Vec<Col> {
    let (fixed, longest) =
        (col("x").pad(Pad::to(30).truncate().value(-7)), col("x").pad(Pad::longest().multiple(4).left()));
    vec![
        fixed.clone(),
        fixed.lengths(),
        longest.clone(),
        longest.clone().mask(),
        longest.lm_labels(),
        col("x").unpadded(),
    ]
}

fn checker_of_every_form(x: &Lists) -> impl Fn(&Bunch, &[i64]) {
    let (cut, ones) = (x.keep(|length| 0..length.min(30)), x.ones());
    let labels = x.map(DType::I64, |bits, _| reference::cast(DType::I32, DType::I64, bits));
    move |bunch, rows| {
        let width = x.longest(rows).next_multiple_of(4);
        cut.assert_padded(&bunch[0], rows, 30, false, -7);
        assert_eq!(numbers(bunch, "x.lengths"), Vec::from_iter(cut.lengths(rows).into_iter().map(|it| it as i64)));
        x.assert_padded(&bunch[2], rows, width, true, 0);
        ones.assert_padded(&bunch["x.mask"], rows, width, true, 0);
        labels.assert_padded(&bunch["x.labels"], rows, width, true, -100);
        x.assert_unpadded(&bunch[5], &bunch["x.offsets"], rows);
    }
}

#[test]
fn every_form_is_right_with_every_tail_on_every_rank() {
    // The second rank's last bunch has no row of its own.
    let x = Lists::noise(DType::I32, &[], uneven(61));
    let (data, each) = (x.dataset(), checker_of_every_form(&x));
    for tail in [Tail::Drop, Tail::Short, Tail::Pad, Tail::Wrap] {
        for (cache_rows, bucket) in [(61, false), (10, false), (61, true), (15, true)] {
            let settings =
                loader(&data).bunch_size(5).tail(tail).cache_rows(cache_rows).shuffle(bucket || tail != Tail::Short);
            let settings = if bucket { settings.bucket("x") } else { settings };
            let ranks = [0, 1].map(|rank| check(settings.clone().rank(rank, 2), &every_form(), &each));
            let order = [&ranks[0].0[..], &ranks[1].0].concat();
            assert_distinct(&order, 61);
            assert_eq!(order.len() as u64 + ranks[0].1 + ranks[1].1, 61);
        }
    }
}

#[test]
fn a_bunch_that_spans_fills_has_one_width() {
    let x = Lists::noise(DType::I32, &[], uneven(101));
    let settings = loader(&x.dataset()).bunch_size(6).tail(Tail::Pad).cache_rows(12).columns(every_form());
    let first = settings.clone().rank(0, 3).build().unwrap();
    first.epoch().next().unwrap().unwrap();
    let (rest, _) = check(settings.resume(first.state()), &every_form(), &checker_of_every_form(&x));
    assert_eq!(rest.len(), 101 - 3 * 6);
}

#[test]
fn drawn_rows_take_every_form_and_buckets_keep_the_draws() {
    let x = Lists::noise(DType::I32, &[], uneven(90));
    let weights = Dataset::from_vec("w", (0..90u8).map(|row| row % 3).collect(), &[90]).unwrap();
    let (data, each) = (Dataset::join([x.dataset(), weights]).unwrap(), checker_of_every_form(&x));
    for cache_rows in [90, 24] {
        let settings = loader(&data).bunch_size(8).weights("w").draws(75).tail(Tail::Short).cache_rows(cache_rows);
        let mut plain =
            order(settings.clone().columns([col("x").pad(40), col("@row")]).build().unwrap().epoch(), "@row");
        assert_eq!(check(settings.clone(), &every_form(), &each).0, plain);
        let (mut bucketed, _) = check(settings.bucket("x"), &every_form(), &each);
        assert_ne!(bucketed, plain);
        [&mut plain, &mut bucketed].into_iter().for_each(|rows| rows.sort());
        assert_eq!(bucketed, plain);
    }
}

#[test]
fn dense_rows_take_the_same_steps() {
    let x = Lists::noise(DType::I32, &[], [33; 40]);
    let dense = Plain { name: "x".into(), dtype: DType::I32, rows: 40, row_shape: vec![33], bytes: x.rows.concat() };
    for data in [x.dataset(), dense.dataset()] {
        let each = checker_of_every_form(&x);
        check_both(&data, &every_form(), each);
        let cut = &loader(&data).columns(every_form()).bunch_size(4).build().unwrap().truncated()[..];
        assert!(matches!(cut, [cut] if (cut.column.as_str(), cut.length, cut.rows, cut.entries) == ("x", 30, 40, 120)));
    }
}

#[test]
fn every_type_is_padded_and_cast() {
    for &from in DType::ALL {
        let x = Lists::noise(from, &[3], uneven(23));
        let columns = [col("x").pad(41), col("x").pad(Pad::longest().value(1)).cast(DType::BF16)];
        let cast =
            x.map(
                DType::BF16,
                |bits, _| if from == DType::BF16 { bits } else { reference::cast(from, DType::BF16, bits) },
            );
        check(loader(&x.dataset()).bunch_size(6).tail(Tail::Pad), &columns, &|bunch, rows| {
            x.assert_padded(&bunch[0], rows, 41, false, 0);
            cast.assert_padded(&bunch[1], rows, x.longest(rows), false, 0x3F80);
        });
    }
}

#[test]
fn frames_are_normalised_and_their_padding_is_not() {
    for features in [8, 5] {
        let x = Lists::noise(DType::I16, &[features], uneven(30));
        let means = Vec::from_iter((0..features).map(|nth| 100.0 * nth as f32));
        let due = x.map(DType::F32, |bits, nth| reference::normalize(DType::I16, DType::F32, bits, means[nth], 3.0));
        let frames = col("x").pad(Pad::longest()).normalize(means.clone(), 3.0);
        check_both(&x.dataset(), &[frames.clone(), frames.mask()], |bunch, rows| {
            due.assert_padded(&bunch[0], rows, x.longest(rows), false, 0);
            x.ones().assert_padded(&bunch[1], rows, x.longest(rows), false, 0);
        });
    }
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "a negative bound counts from the end")]
fn a_slice_is_taken_of_each_row() {
    let x = Lists::noise(DType::U16, &[], uneven(50));
    let (last, inner) =
        (x.keep(|length| length.saturating_sub(9)..length), x.keep(|length| 1..length.saturating_sub(1)));
    check_both(&x.dataset(), &[col("x").slice(-9..).pad(Pad::to(9).left()), col("x").slice(1..-1)], |bunch, rows| {
        last.assert_padded(&bunch[0], rows, 9, true, 0);
        inner.assert_unpadded(&bunch[1], &bunch[2], rows);
    });
}

#[test]
fn very_long_rows_and_only_empty_ones_are_right() {
    for lengths in [vec![0; 30], (0..30).map(|row| if row % 10 == 3 { 20_011 } else { row }).collect()] {
        let x = Lists::noise(DType::I32, &[], lengths);
        check_both(&x.dataset(), &[col("x").pad(Pad::longest()), col("x")], |bunch, rows| {
            x.assert_padded(&bunch[0], rows, x.longest(rows), false, 0);
            x.assert_unpadded(&bunch[1], &bunch[2], rows);
        });
    }
}

#[test]
fn multi_hot_marks_each_label_once() {
    let tags = Vec::from_iter(uneven(40).map(|count| Vec::from_iter((0..count as i32).map(|nth| nth * nth * 7 % 300))));
    check_both(&Lists::of(&tags).dataset(), &[col("x").multi_hot(300)], |bunch, rows| {
        let has = |row: i64, class| f32::from(row >= 0 && tags[row as usize].contains(&class));
        let due = Vec::from_iter(rows.iter().flat_map(|&row| (0..300).map(move |class| has(row, class))));
        assert_eq!((bunch[0].shape(), bunch[0].to_vec::<f32>().unwrap()), (vec![7, 300], due));
    });
}

#[test]
fn faults_name_the_row_by_its_number_in_the_files() {
    let data =
        Lists::of(&[vec![9; 9], vec![], vec![1, 2], vec![], vec![3, 0, -400], vec![1]]).dataset().take(1..6).unwrap();
    let first = |column: Col| loader(&data).columns([column]).bunch_size(5).build()?.peek();
    assert_fails(first(col("x").pad(2)), &["row 4 has 3 entries", "truncate"]);
    assert_fails(first(col("x").multi_hot(4)), &["row 4 has the label -400", "multi_hot(4)"]);
    assert_fails(first(col("x").pad(3).cast(DType::I8)), &["in row 4, -400 does not fit i8"]);
    // What is cut off is not judged.
    first(col("x").pad(Pad::to(2).truncate()).cast(DType::U8)).unwrap();
    assert_fails(first(col("x").pad(Pad::to(3).value(0.5))), &["0.5 does not fit i32"]);
    assert_fails(first(col("x").pad(Pad::longest().truncate())), &["slice the column first"]);
    assert_fails(first(col("x").mask().pad(3)), &["pad must come once"]);
    assert_fails(first(col("x").one_hot(4)), &["multi_hot takes lists"]);
    assert_fails(loader(&data).bucket("x").shuffle(false).build(), &["needs shuffle"]);
    assert_fails(cache(8, 2).column(col("x").pad(3), DType::I32, &[2]).build(), &["a cache has rows of one shape"]);
}

#[test]
fn a_slab_is_its_bunches_end_to_end() {
    let data = Lists::noise(DType::U16, &[], uneven(60)).dataset();
    let loader = loader(&data).columns([col("x").pad(Pad::longest())]).bunch_size(6).build().unwrap();
    let all = Vec::from_iter(loader.epoch().map(|bunch| bunch.unwrap()[0].clone()));
    assert_eq!(
        Vec::from_iter(all[0].slab_bunches().map(|it| it.shape())),
        Vec::from_iter(all.iter().map(Tensor::shape))
    );
    assert_eq!(bytes(&all[0].slab().0), Vec::from_iter(all.iter().flat_map(bytes)));
    assert_eq!(Vec::from_iter(all[3].split(4).flat_map(|part| bytes(&part))), bytes(&all[3]));
}

#[test]
#[cfg(feature = "cuda")]
fn a_padding_kernel_is_used_unless_it_fails_its_check() {
    if needs("the simulated driver", sim::active()) {
        alone(&[], || {
            sim::break_kernel("padded_2");
            for dtype in [DType::U8, DType::U16, DType::U32, DType::U64] {
                let x = Lists::noise(dtype, &[], uneven(300));
                let loader =
                    loader(&x.dataset()).columns([col("x").pad(40), col("@row")]).bunch_size(300).build().unwrap();
                let bunch = loader.peek().unwrap();
                x.assert_padded(&bunch[0], &numbers(&bunch, "@row"), 40, false, 0);
                // The one launch of the broken kernel is its check.
                assert_eq!(sim::launches(&format!("padded_{}", dtype.size())) == 1, dtype == DType::U16);
            }
        });
    }
}

#[test]
#[cfg(feature = "cuda")]
fn the_budget_holds_when_the_longest_rows_come_together() {
    if needs("the simulated driver", sim::active()) {
        alone(&[], || {
            let data = Lists::noise(DType::I32, &[], (0..1500).map(|row| if row < 300 { 400 } else { 2 })).dataset();
            let loader =
                loader(&data).columns(every_form()).bunch_size(4).shuffle(false).cache(400_000).build().unwrap();
            assert!(!loader.is_resident());
            for bunch in loader.epoch() {
                drop(bunch.unwrap());
                assert!(sim::counters().device_bytes <= 400_000);
            }
        });
    }
}

#[test]
fn packed_rows_have_labels_and_a_mask_by_their_pieces() {
    let data = Lists::of(&[vec![1, 2, 3], vec![4, 5]]).dataset().pack_sequences("x", 6).unwrap();
    let padded = col("x").pad(Pad::to(7).value(9));
    let columns = [col("x"), col("x").lm_labels(), col("x").mask(), padded.clone().lm_labels(), padded.mask()];
    let bunch = loader(&data).columns(columns).bunch_size(2).tail(Tail::Pad).build().unwrap().peek().unwrap();
    assert_eq!(bunch[0].to_vec::<i32>().unwrap()[..6], [1, 2, 3, 4, 5, 0]);
    for (labels, mask, width) in [(1, 2, 6), (3, 4, 7)] {
        let rest = 2 * width - 5;
        assert_eq!(bunch[labels].to_vec::<i64>().unwrap(), [vec![-100, 2, 3, -100, 5], vec![-100; rest]].concat());
        assert_eq!(bytes(&bunch[mask]), [vec![1; 5], vec![0; rest]].concat());
    }
    assert_fails(loader(&data).columns([col("x").lengths()]).bunch_size(1).build(), &["segment_ids"]);
}
