//! Subsets of a dataset's rows.

use bunchline::{DType, Dataset, Selection, Tail};

use crate::support::{Plain, assert_fails, dataset, ids, loader, numbers, order};

#[test]
fn taken_rows_keep_their_values_and_numbers() {
    let columns = [Plain::noise("x", DType::U16, 90, &[3]), Plain::noise("none", DType::U8, 90, &[0])];
    let whole = dataset(&columns);
    let take = |data: &Dataset, rows| data.take(rows).unwrap();
    let shards = columns.iter().flat_map(|column| {
        [0..30, 30..31, 31..90].map(|rows| {
            let rows = Vec::from_iter(rows);
            Plain { rows: rows.len(), bytes: column.pick(&rows), ..column.clone() }.dataset()
        })
    });
    let shards = Dataset::join(shards).unwrap();
    let folds = Dataset::join([take(&whole, 70..80), take(&whole, 5..25)]).unwrap();
    let thirds = shards.take(Vec::from_iter((0..90).map(|row| row % 3 == 0))).unwrap();
    let cases = [
        (shards.take([89, 30, 4, 30, 31, 32, 0]).unwrap(), vec![0, 4, 30, 30, 31, 32, 89]),
        (shards.take(Selection::stepped(89, -29, 4)).unwrap(), vec![2, 31, 60, 89]),
        (thirds.clone(), Vec::from_iter((0..90).step_by(3))),
        (
            Dataset::join([thirds, take(&shards, 70..80), take(&shards, 5..25)])
                .unwrap()
                .take([40, 2, 30, 29, 10])
                .unwrap(),
            vec![5, 6, 30, 70, 87],
        ),
        (Dataset::join(shards.split([0.5, 0.2, 0.3], 1).unwrap()).unwrap(), Vec::from_iter(0..90)),
        (take(&whole, 7..60), Vec::from_iter(7..60)),
        (take(&shards, 29..45), Vec::from_iter(29..45)),
        (take(&shards, 31..90), Vec::from_iter(31..90)),
        (take(&take(&shards, 10..80), 15..40), Vec::from_iter(25..50)),
        (take(&folds, 8..20), (5..15).chain(78..80).collect()),
    ];
    for (data, expected) in cases {
        for cache_rows in [8, 90] {
            let builder = loader(&data).columns(["x", "none", "@row"]).bunch_size(4).tail(Tail::Short);
            let mut rows = Vec::new();
            for bunch in builder.cache_rows(cache_rows).build().unwrap().epoch().map(Result::unwrap) {
                let numbers = numbers(&bunch, "@row");
                columns.iter().zip(bunch.tensors()).for_each(|(column, tensor)| column.assert_is(tensor, &numbers));
                rows.extend(numbers);
            }
            rows.sort_unstable();
            assert_eq!(rows, expected);
        }
    }
}

#[test]
fn a_join_numbers_its_wholes_on_from_each_other() {
    let (a, b) = (ids(4), ids(3));
    let (some_a, some_b) = (a.take([3, 1]).unwrap(), b.take(1..3).unwrap());
    let join = |parts: &[&Dataset]| Dataset::join(parts.iter().copied().cloned()).unwrap();
    let pairs = |data: &Dataset| data.windows("id", 2, 2).unwrap();
    let mix = Dataset::mix([(some_a.clone(), 1.0), (some_b.clone(), 1.0)]).unwrap();
    let cases = [
        (join(&[&a, &b]), vec![0, 1, 2, 3, 4, 5, 6]),
        (join(&[&some_a, &some_b]), vec![3, 1, 5, 6]),
        (mix, vec![3, 1, 5, 6]),
        (join(&[&some_a, &b]), vec![3, 1, 4, 5, 6]),
        (join(&[&b, &some_a]), vec![0, 1, 2, 6, 4]),
        // Subsets of one whole share its numbers, however they come together.
        (join(&[&some_a, &some_b, &a.take([0]).unwrap()]), vec![3, 1, 5, 6, 0]),
        (join(&[&some_b, &b]), vec![1, 2, 0, 1, 2]),
        (join(&[&some_b, &join(&[&a, &b]).take([6, 0]).unwrap()]), vec![1, 2, 2, 3]),
        // A whole that is joined twice is counted twice.
        (join(&[&b, &b, &some_a]), vec![0, 1, 2, 3, 4, 5, 9, 7]),
        (join(&[&pairs(&a).take([1]).unwrap(), &pairs(&b).take([0]).unwrap()]).flatten().unwrap(), vec![2, 3, 4, 5]),
    ];
    for (data, expected) in cases {
        for cache_rows in [1, 100] {
            let builder = loader(&data).columns(["@row"]).bunch_size(1).cache_rows(cache_rows).shuffle(false);
            assert_eq!(order(builder.build().unwrap().epoch(), "@row"), expected);
        }
    }
}

#[test]
fn rows_that_have_only_some_columns_in_common_are_numbered_apart() {
    let labels = ids(10);
    let part = || {
        Dataset::join([labels.clone(), Plain::noise("x", DType::U8, 10, &[]).dataset()]).unwrap().take(2..4).unwrap()
    };
    let data = Dataset::join([part(), part()]).unwrap();
    for first in ["id", "x"] {
        let loader = loader(&data).columns([first, "@row"]).shuffle(false).build().unwrap();
        assert_eq!(order(loader.epoch(), "@row"), [2, 3, 12, 13]);
    }
}

#[test]
fn a_selection_must_lie_within_the_data() {
    assert_eq!(ids(5).take(5..5).unwrap().rows().unwrap(), 0);
    assert_eq!(ids(0).take(0..0).unwrap().rows().unwrap(), 0);
    for (start, end) in [(2, 6), (4, 3)] {
        assert_fails(ids(5).take(start..end), &[&format!("{start}..{end}"), "0..5"]);
    }
    assert_eq!(ids(5).take(Vec::<u64>::new()).unwrap().rows().unwrap(), 0);
    assert_fails(ids(5).take([0, 5]), &["row 5", "5 rows"]);
    assert_fails(ids(5).take([u64::MAX]), &[&u64::MAX.to_string()]);
    assert_fails(ids(5).take(Selection::stepped(1, 2, 3)), &["row 5", "5 rows"]);
    assert_fails(ids(5).take(Selection::stepped(3, -2, 3)), &["row -1"]);
    assert_fails(ids(5).take([true; 4]), &["4 values", "5 rows"]);
}
