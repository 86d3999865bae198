//! Bunches of rows of like length.

use std::collections::HashSet;

use bunchline::{Dataset, LoaderBuilder, Tail};

use crate::data::{length, with_lists};
use crate::ranks::world;
use crate::{assert_accounted, assert_refused, builder, epoch, saved, take};

fn bucketed(data: &Dataset, cache_rows: u64) -> LoaderBuilder {
    builder(data).columns(["y"]).bunch_size(8).bucket("r").cache_rows(cache_rows)
}

fn width(bunch: &[u64]) -> u64 {
    bunch.iter().map(|&row| length(row)).max().unwrap()
}

/// The padded entries for each real one.
fn padding(bunches: &[Vec<u64>]) -> f64 {
    let padded: u64 = bunches.iter().map(|bunch| width(bunch) * bunch.len() as u64).sum();
    padded as f64 / bunches.iter().flatten().map(|&row| length(row)).sum::<u64>() as f64
}

#[test]
fn little_is_padding() {
    let data = with_lists(20_003);
    let plain = padding(&epoch(&builder(&data).columns(["y"]).bunch_size(8).build().unwrap()));
    println!("without buckets: {plain:.2}");
    assert!(plain > 2.0);
    for cache_rows in [20_003, 2000, 256] {
        let bunches = epoch(&bucketed(&data, cache_rows).build().unwrap());
        assert_accounted(&bunches, 3, 20_003);
        println!("a cache of {cache_rows} rows: {:.2}", padding(&bunches));
        assert!(padding(&bunches) < 1.4);
        // The bunches are shuffled, so about every other one is wider than the last.
        let rises = bunches.windows(2).filter(|pair| width(&pair[0]) < width(&pair[1])).count();
        assert!((1100..1400).contains(&rises), "{rises}");
    }
}

#[test]
fn ranks_get_like_lengths_at_each_step() {
    for cache_rows in [20_003, 2000] {
        let ranks = Vec::from_iter(world(&bucketed(&with_lists(20_003), cache_rows), 4).iter().map(epoch));
        assert_accounted(&ranks.concat(), 3, 20_003);
        let widths = |step: usize| ranks.iter().map(move |bunches| width(&bunches[step]));
        let steps = || (0..ranks[0].len()).map(widths);
        let slowest: u64 = steps().map(|widths| 4 * widths.max().unwrap()).sum();
        let ratio = slowest as f64 / steps().flatten().sum::<u64>() as f64;
        println!("a cache of {cache_rows} rows: the widest of 4 ranks has {ratio:.2} times their mean");
        assert!(ratio < 1.15);
    }
}

#[test]
fn each_epoch_has_other_bunches_even_in_one_pool() {
    let loader = bucketed(&with_lists(400), 400).build().unwrap();
    let [first, second] = [(); 2].map(|()| {
        let mut bunches = epoch(&loader);
        bunches.iter_mut().for_each(|bunch| bunch.sort());
        HashSet::<_>::from_iter(bunches)
    });
    assert!(first.intersection(&second).count() < 10);
}

#[test]
fn the_rows_that_are_dropped_are_those_of_a_plain_shuffle() {
    let data = with_lists(407);
    let [plain, bucketed] = [builder(&data).columns(["y"]).bunch_size(8), bucketed(&data, 407)]
        .map(|settings| HashSet::<_>::from_iter(epoch(&settings.build().unwrap()).concat()));
    assert_eq!((plain.len(), &plain), (400, &bucketed));
}

#[test]
fn a_state_records_the_buckets() {
    let data = with_lists(400);
    let (with, without) = (bucketed(&data, 400), builder(&data).columns(["y"]).bunch_size(8));
    let state = |settings: &LoaderBuilder| saved(&settings.clone().build().unwrap());
    assert_refused(without.clone().resume(state(&with)).build(), &["bucketing is by the lengths", "but off here"]);
    assert_refused(with.clone().resume(state(&without)).build(), &["bucketing is off"]);
    assert_refused(with.clone().bucket("x").resume(state(&with)).build(), &["bucketing"]);
}

#[test]
fn the_order_and_the_state_are_frozen() {
    const STATE: &str = include_str!("../fixtures/state/version-2-buckets.json").trim_ascii_end();
    let data = with_lists(5003);
    let settings =
        |cache_rows| bucketed(&data, cache_rows).columns(["x", "y", "r"]).seed(7).tail(Tail::Wrap).rank(1, 2);
    let hash =
        |bunches: Vec<Vec<u64>>| bunches.concat().into_iter().fold(0u64, |hash, row| hash.wrapping_mul(31) ^ row);
    let whole = [5003, 1200].map(|cache_rows| hash(epoch(&settings(cache_rows).build().unwrap())));
    let loader = settings(1200).build().unwrap();
    let mut running = loader.epoch();
    take(&mut running, 200);
    assert_eq!(
        (whole, &*serde_json::to_string(&loader.state()).unwrap()),
        ([4442397252187226714, 2658375994201004277], STATE)
    );
    let resumed = settings(1200).resume(serde_json::from_str(STATE).unwrap()).build().unwrap();
    assert_eq!(epoch(&resumed), take(&mut running, u64::MAX));
}
