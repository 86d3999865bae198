//! Looking at the next bunch, and the seeds of steps.

use bunchline::{Loader, LoaderBuilder, Tail};

use crate::data::{self, numbered};
use crate::{builder, epoch, next, saved, take};

/// Rank 1 has a row less than rank 0, and none for its last bunch.
fn each_kind() -> impl Iterator<Item = LoaderBuilder> {
    let settings = builder(&numbered(41)).columns(["x", "y", "@row", "@mask"]).bunch_size(4).slab_bunches(3).rank(1, 2);
    let kinds = [(41, Tail::Drop), (8, Tail::Short), (41, Tail::Pad), (16, Tail::Wrap)];
    kinds.into_iter().map(move |(cache_rows, tail)| settings.clone().cache_rows(cache_rows).tail(tail))
}

/// The rows of the next bunch. Asserts that looking leaves the state alone.
fn peek(loader: &Loader) -> Vec<u64> {
    let (state, bunch) = (loader.state(), loader.peek().unwrap());
    assert_eq!(loader.state(), state);
    data::numbers(&bunch).unwrap()
}

#[test]
fn a_peek_is_a_copy_of_the_next_bunch_before_inside_and_after_an_epoch() {
    for settings in each_kind() {
        let (quiet, loader) = (settings.clone().build().unwrap(), settings.build().unwrap());
        let expected = [(); 3].map(|()| epoch(&quiet));
        for number in 0..2 {
            let mut epoch = loader.epoch();
            for (nth, rows) in (0..).zip(&expected[number]) {
                assert_eq!(&peek(&loader), rows);
                let (step, peeked) = (loader.next_step(), loader.peek().unwrap());
                assert_eq!((step, step.epoch(), step.number()), (epoch.step(), number as u64, nth));
                let bunch = next(&mut epoch).unwrap().unwrap();
                assert_eq!((&data::numbers(&bunch).unwrap(), bunch.rows()), (rows, peeked.rows()));
                assert_ne!(bunch["y"].slab().0.device_ptr(), peeked["y"].slab().0.device_ptr());
            }
            assert_eq!(peek(&loader), expected[number + 1][0]);
            assert!(next(&mut epoch).is_none());
        }
    }
}

#[test]
fn a_peek_follows_a_loaded_state_and_an_abandoned_epoch() {
    for settings in each_kind() {
        let mut loader = settings.build().unwrap();
        let expected = [(); 2].map(|()| epoch(&loader));
        for steps in [1, 4, expected[0].len()] {
            loader.set_epoch(0);
            let mut running = loader.epoch();
            take(&mut running, steps as u64);
            let (state, step) = (saved(&loader), loader.next_step());
            drop(running);
            assert_eq!(peek(&loader), expected[1][0]);
            loader.load_state(&state).unwrap();
            assert_eq!((&peek(&loader), loader.next_step()), (&expected.concat()[steps], step));
            assert_eq!(epoch(&loader), expected[0][steps..]);
        }
    }
}
