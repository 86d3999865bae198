//! Random settings, stopped, resumed and disturbed at random. Every row is counted.

use bunchline::{Loader, LoaderBuilder, Tail};

use crate::data::{numbered, numbers, with_lists};
use crate::ranks::world;
use crate::{assert_accounted, builder, epoch, saved, take};

/// Knuth's linear congruential generator, so that a seed means the same case for good.
struct Random {
    state: u64,
    /// Whether the case has a ragged column, by which shuffled rows are bucketed.
    ragged: bool,
}

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) % end
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }

    /// Changes what the order must not depend on.
    fn tune(&mut self, settings: &LoaderBuilder) -> LoaderBuilder {
        let columns = self.pick(&[&["x", "y"][..], &["@mask", "y", "@row", "x"]]).iter().copied();
        let columns = columns.chain(self.ragged.then_some("r"));
        settings.clone().threads(self.pick(&[1, 2, 4])).slab_bunches(self.pick(&[1, 2, 5, 1000])).columns(columns)
    }

    /// Settings in which four ranks have a step, and the number of rows.
    fn settings(&mut self) -> (LoaderBuilder, u64) {
        let (bunch_size, tail) =
            (self.pick(&[1, 3, 8, 13]), self.pick(&[Tail::Drop, Tail::Short, Tail::Pad, Tail::Wrap]));
        let steps = self.pick(&[1, 8, 40]);
        let rows = if tail == Tail::Drop { 4 * bunch_size } else { 1 } + self.below(steps * bunch_size);
        let (data, shuffle) = (if self.ragged { with_lists(rows) } else { numbered(rows) }, self.below(4) > 0);
        let settings = builder(&data)
            .bunch_size(bunch_size as usize)
            .tail(tail)
            .shuffle(shuffle)
            .seed(self.below(1000))
            .cache_rows(bunch_size * self.pick(&[1, 2, 3, 7, 100]))
            .block_rows(self.pick(&[1, 1, 5, 64]));
        (if self.ragged && shuffle { settings.bucket("r") } else { settings }, rows)
    }
}

/// Runs the cases that `BUNCHLINE_TEST_SOAK` asks for, or a quick few.
fn soak(case: fn(&mut Random)) {
    let quick = if crate::device() == bunchline::Device::Cpu { 150 } else { 8 };
    for seed in 0..std::env::var("BUNCHLINE_TEST_SOAK").map_or(quick, |cases| cases.parse().unwrap()) {
        for ragged in [false, true] {
            let passed = std::panic::catch_unwind(|| case(&mut Random { state: seed, ragged })).is_ok();
            assert!(passed, "case {seed} failed, with ragged {ragged}");
        }
    }
}

#[test]
fn stops_and_changes_of_world_size_lose_no_row() {
    soak(|random| {
        let (mut settings, rows) = random.settings();
        let (mut number, mut bunches) = (0, Vec::new());
        while number < 2 {
            let loaders = world(&random.tune(&settings), 1 + random.below(4) as usize);
            let mut epochs: Vec<_> = loaders.iter().map(Loader::epoch).collect();
            let (steps, remaining) = (random.below(10), epochs[0].remaining());
            for epoch in &mut epochs {
                let mine = take(epoch, steps);
                assert_eq!((epoch.number(), mine.len() as u64), (number, steps.min(remaining)));
                bunches.extend(mine);
            }
            if steps > remaining {
                let discarded = epochs.iter().map(|epoch| epoch.discarded()).sum();
                assert_accounted(&std::mem::take(&mut bunches), discarded, rows);
                number += 1;
            }
            settings = settings.resume(saved(&loaders[random.below(loaders.len() as u64) as usize]));
            // Half of the time, the same loaders also go on into the next epoch.
            if steps > remaining && random.below(2) == 0 {
                let discarded = loaders.iter().map(|loader| loader.epoch().discarded()).sum();
                assert_accounted(&loaders.iter().flat_map(epoch).collect::<Vec<_>>(), discarded, rows);
            }
        }
    });
}

fn assert_peeks_right(loader: &Loader, epochs: &[Vec<Vec<u64>>]) {
    let (step, rows) = (loader.next_step(), numbers(&loader.peek().unwrap()).unwrap());
    if let Some(epoch) = epochs.get(step.epoch() as usize) {
        assert_eq!(rows, epoch[step.number() as usize]);
    }
}

#[test]
fn live_abandoned_and_resumed_epochs_give_the_bunches_of_a_quiet_run() {
    soak(|random| {
        let size = 1 + random.below(3);
        let settings = random.settings().0.rank(random.below(size) as usize, size as usize);
        let quiet = settings.clone().build().unwrap();
        let expected = [(); 3].map(|()| epoch(&quiet));
        let mut loader = random.tune(&settings).build().unwrap();
        let (mut live, mut states) = (Vec::new(), vec![saved(&loader)]);
        for _ in 0..25 {
            match random.below(6) {
                0 => loader.set_epoch(random.below(3)),
                1 => loader.load_state(&states[random.below(states.len() as u64) as usize]).unwrap(),
                2 => states.push(saved(&loader)),
                3 => assert_peeks_right(&loader, &expected),
                _ => {}
            }
            if live.is_empty() || random.below(3) == 0 {
                live.push(loader.epoch());
            }
            let chosen = random.below(live.len() as u64) as usize;
            let epoch = &mut live[chosen];
            let expected = expected.get(epoch.number() as usize);
            if let Some(expected) = expected {
                let rest = &expected[expected.len() - epoch.remaining() as usize..];
                let steps = random.below(12);
                assert_eq!(take(epoch, steps), rest[..rest.len().min(steps as usize)]);
                // A wait that gives up may leave the engine in the middle of a seek.
                epoch.wait(std::time::Duration::ZERO);
            }
            if expected.is_none() || random.below(4) == 0 {
                live.remove(chosen);
            }
        }
    });
}

#[test]
fn epochs_of_one_loader_can_be_read_on_several_threads() {
    let settings = builder(&numbered(400)).bunch_size(20).cache_rows(60).slab_bunches(2);
    let (quiet, mut loader) = (settings.clone().build().unwrap(), settings.build().unwrap());
    std::thread::scope(|scope| {
        for number in 0..3 {
            loader.set_epoch(number);
            let (mut running, expected) = (loader.epoch(), epoch(&quiet));
            scope.spawn(move || assert_eq!(take(&mut running, u64::MAX), expected));
        }
    });
}
