//! Several loaders that share an epoch without talking to each other.

use bunchline::{Dataset, Loader, LoaderBuilder, Tail};

use crate::data::{self, numbered, numbered_files};
use crate::{assert_accounted, assert_refused, builder, epoch, saved, take};

pub fn world(settings: &LoaderBuilder, size: usize) -> Vec<Loader> {
    (0..size).map(|rank| settings.clone().rank(rank, size).build().unwrap()).collect()
}

#[test]
fn uneven_files_on_four_ranks() {
    let (_folder, data) = numbered_files(&[900, 1000, 1100, 1200]);
    for cache_rows in [4200, 400] {
        let (mut bunches, mut discarded) = (Vec::new(), 0);
        for loader in world(&builder(&data).columns(["y"]).bunch_size(16).cache_rows(cache_rows), 4) {
            discarded += loader.epoch().discarded();
            let mine = epoch(&loader);
            assert_eq!((loader.steps(), mine.len()), (65, 65));
            bunches.extend(mine);
        }
        assert_eq!(discarded, 40);
        assert_accounted(&bunches, 40, 4200);
    }
}

#[test]
fn padding_gives_equal_steps_and_masks_what_it_adds() {
    for cache_rows in [21, 8] {
        let settings = builder(&numbered(21)).columns(["x", "y", "@row", "@mask"]).bunch_size(4).tail(Tail::Pad);
        let (mut bunches, mut unmasked) = (Vec::new(), 0);
        for loader in world(&settings.cache_rows(cache_rows), 2) {
            let mine: Vec<_> = loader.epoch().map(Result::unwrap).collect();
            assert_eq!(mine.iter().map(|bunch| bunch.rows()).collect::<Vec<_>>(), [4, 4, 4]);
            unmasked += mine.iter().flat_map(|bunch| bunch["@mask"].to_vec::<u8>().unwrap()).sum::<u8>();
            bunches.extend(mine.iter().map(|bunch| data::numbers(bunch).unwrap()));
        }
        assert_eq!(unmasked, 21);
        assert_accounted(&bunches, 0, 21);
    }
}

#[test]
fn a_short_last_step_is_spread_evenly_and_can_be_empty() {
    for (rows, sizes) in [(14, [&[4, 1][..], &[4, 1], &[4, 0]]), (2, [&[1], &[1], &[0]])] {
        for cache_rows in [rows, 4] {
            let settings = builder(&numbered(rows)).bunch_size(4).tail(Tail::Short).cache_rows(cache_rows);
            for (loader, sizes) in world(&settings, 3).iter().zip(sizes) {
                for _ in 0..2 {
                    assert_eq!(epoch(loader).iter().map(Vec::len).collect::<Vec<_>>(), sizes);
                }
            }
        }
    }
}

#[test]
fn there_may_be_more_ranks_than_blocks() {
    let settings = builder(&numbered(100)).bunch_size(4).cache_rows(60).block_rows(60);
    assert_accounted(&world(&settings, 5).iter().flat_map(epoch).collect::<Vec<_>>(), 0, 100);
}

#[test]
fn any_ranks_state_resumes_all_ranks_at_any_world_size() {
    for (cache_rows, tail) in [(1003, Tail::Drop), (96, Tail::Drop), (96, Tail::Short), (16, Tail::Pad)] {
        let mut settings = builder(&numbered(1003)).bunch_size(16).cache_rows(cache_rows).tail(tail);
        let (mut bunches, mut discarded) = (Vec::new(), 0);
        for (size, steps) in [(4, 3), (4, 2), (3, 5), (1, 7), (2, u64::MAX)] {
            let loaders = world(&settings, size);
            let mut epochs: Vec<_> = loaders.iter().map(Loader::epoch).collect();
            assert!(epochs.iter().all(|epoch| epoch.remaining() == epochs[0].remaining()));
            discarded = epochs.iter().map(|epoch| epoch.discarded()).sum();
            bunches.extend(epochs.iter_mut().flat_map(|epoch| take(epoch, steps)));
            assert!(loaders.iter().all(|loader| loader.state() == loaders[0].state()));
            settings = settings.resume(saved(&loaders[size - 1]));
        }
        // 320, 240 and 112 rows went before the last world, which leaves it ten steps and 11 rows.
        assert_eq!(discarded, if tail == Tail::Drop { 11 } else { 0 });
        assert_accounted(&bunches, discarded, 1003);

        // The next epoch has forgotten the history.
        let resumed = settings.rank(1, 2).build().unwrap();
        let fresh = builder(&numbered(1003)).bunch_size(16).cache_rows(cache_rows).tail(tail);
        let mut fresh = fresh.rank(1, 2).build().unwrap();
        fresh.set_epoch(1);
        assert_eq!(epoch(&resumed), epoch(&fresh));
    }
}

#[test]
fn ranks_that_could_lose_rows_are_refused() {
    assert_refused(builder(&numbered(100)).rank(2, 2).build(), &["rank 2", "size 2"]);
    assert_refused(builder(&numbered(100)).bunch_size(32).rank(0, 4).build(), &["100 rows", "128"]);

    let folder = tempfile::tempdir().unwrap();
    data::sparse(&folder.path().join("x.npy"), 1 << 30, 1 << 12);
    let too_large = builder(&Dataset::open(folder.path()).unwrap()).rank(0, 2);
    assert_refused(too_large.clone().build(), &["same cache size"]);
    assert!(!too_large.cache(16 << 20).build().unwrap().is_resident());
}
