//! The tail that repeats a row, so that all ranks' last bunches have one size.

use bunchline::{Dataset, Loader, LoaderBuilder, Tail};

use crate::data::{self, numbered};
use crate::ranks::world;
use crate::{assert_refused, builder, epoch, next, saved, take};

fn settings(data: &Dataset) -> LoaderBuilder {
    builder(data).columns(["x", "y", "@row", "@mask"]).bunch_size(4).tail(Tail::Wrap)
}

/// The real rows and the repeats of each bunch of the next epoch.
fn parted(loader: &Loader) -> Vec<(Vec<u64>, Vec<u64>)> {
    let mut epoch = loader.epoch();
    let bunches = std::iter::from_fn(|| next(&mut epoch)).map(Result::unwrap);
    bunches.map(|it| (data::numbers(&it).unwrap(), it["y"].to_vec().unwrap().split_off(it.real_rows()))).collect()
}

/// Asserts that the ranks give the bunches of the short tail, evened out with the rows of `start` in turn.
#[track_caller]
fn assert_wraps(wrapped: &[Loader], short: &[Loader], start: &[u64]) {
    let (mut start, mut first_sizes) = (start.iter().copied().cycle(), None);
    for (wrapped, short) in wrapped.iter().zip(short) {
        let (real, repeats): (Vec<_>, Vec<_>) = parted(wrapped).into_iter().unzip();
        assert_eq!(real, epoch(short));
        let sizes: Vec<_> = real.iter().zip(&repeats).map(|(real, repeats)| real.len() + repeats.len()).collect();
        assert!(!sizes.contains(&0));
        assert_eq!(&sizes, first_sizes.get_or_insert_with(|| real.iter().map(Vec::len).collect::<Vec<_>>()));
        repeats.concat().into_iter().for_each(|repeat| assert_eq!(Some(repeat), start.next()));
    }
}

/// All rows of an epoch, in the order of its positions.
fn order(short: &LoaderBuilder, size: usize, number: u64) -> Vec<u64> {
    let mut loaders = world(short, size);
    loaders.iter_mut().for_each(|loader| loader.set_epoch(number));
    loaders.iter().flat_map(epoch).flatten().collect()
}

#[test]
fn ranks_that_lack_a_row_repeat_the_first_rows() {
    for cache_rows in [13, 4] {
        let loaders = world(&settings(&numbered(13)).shuffle(false).cache_rows(cache_rows), 3);
        let last: Vec<_> = loaders.iter().map(|loader| parted(loader).pop().unwrap()).collect();
        assert_eq!(last, [(vec![4], vec![]), (vec![], vec![0]), (vec![], vec![1])]);
        let counts: Vec<_> = loaders.iter().map(|loader| (loader.rows(), loader.repeats())).collect();
        assert_eq!(counts, [(5, 0), (4, 1), (4, 1)]);
    }
}

#[test]
fn it_is_the_short_tail_with_one_size_on_all_ranks() {
    for (rows, size) in [(1, 3), (2, 5), (3, 1), (7, 2), (24, 3), (25, 3), (47, 3)] {
        let weights = Dataset::from_vec("w", (1..=rows as u32).collect(), &[rows as usize]).unwrap();
        let plain = settings(&Dataset::join([numbered(rows), weights]).unwrap());
        for kind in [plain.clone().shuffle(false), plain.clone().weights("w"), plain] {
            for wrapped in [kind.clone().cache_rows(100), kind.cache_rows(8)] {
                let short = wrapped.clone().tail(Tail::Short);
                let loaders = [&wrapped, &short].map(|settings| world(settings, size));
                (0..2).for_each(|number| assert_wraps(&loaders[0], &loaders[1], &order(&short, size, number)));
            }
        }
    }
}

#[test]
fn a_resumed_epoch_wraps_at_any_world_size() {
    for (cache_rows, steps, size) in [(41, 5, 2), (8, 5, 2), (41, 2, 3), (8, 2, 3), (8, 5, 4), (8, 6, 3)] {
        let wrapped = settings(&numbered(41)).cache_rows(cache_rows);
        let short = wrapped.clone().tail(Tail::Short);
        let [wrapping, shortening] = [&wrapped, &short].map(|settings| {
            let before = settings.clone().rank(1, 2).build().unwrap();
            take(&mut before.epoch(), steps);
            world(&settings.clone().resume(saved(&before)), size)
        });
        assert_wraps(&wrapping, &shortening, &order(&short, 2, 0));
    }
}

#[test]
fn its_state_is_not_taken_for_that_of_another_tail() {
    let wrapped = settings(&numbered(9));
    let state = saved(&wrapped.clone().build().unwrap());
    // Release 1 knows no tail of this name, and so refuses the state.
    assert_eq!(serde_json::to_value(&state).unwrap()["tail"], "wrap");
    assert_refused(wrapped.tail(Tail::Short).resume(state).build(), &["tail is wrap in the state but short here"]);
}
