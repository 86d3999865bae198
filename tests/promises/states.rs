//! The bunches that follow from the states that release 1 wrote.

use std::collections::BTreeMap;

use bunchline::{Loader, State};
use serde_json::{Value, json};

use crate::cases;
use crate::frozen::{self, Result, digest};
use crate::orders::{Mode, Run};

/// The rest of the epoch on one of two ranks, from a state of three.
pub fn regrouped(run: Run, state: State) -> Result<Option<String>> {
    let has_ranks = matches!(run.mode, Mode::ResidentRanks | Mode::StreamedRanks);
    has_ranks.then(|| digest(run.settings().rank(1, 2).resume(state).build()?.epoch())).transpose()
}

/// Compares the `keys` of each `chosen` run's record with what `resume` makes of its state.
#[track_caller]
fn assert_resumes(chosen: fn(&Run) -> bool, keys: &[&str], resume: impl Fn(Run, State) -> Result<Value>) {
    let (cases, mut then) = (cases::all(), frozen::read("orders"));
    for run in Run::all(&cases).filter(|run| !chosen(run)) {
        then.remove(&run.name());
    }
    let mut states = BTreeMap::new();
    for (name, record) in &mut then {
        states.insert(name.clone(), record["state"].clone());
        record.as_object_mut().unwrap().retain(|key, _| keys.contains(&key.as_str()));
    }
    let now = |run: Run| resume(run, serde_json::from_value(states.get(&run.name()).cloned().unwrap_or_default())?);
    frozen::assert_kept(then, Run::all(&cases).filter(chosen).map(|run| (run.name(), now(run))).collect());
}

#[test]
fn a_state_resumes_to_the_bunches_that_followed_it() {
    assert_resumes(
        |_| true,
        &["rest", "next", "regrouped"],
        |run, state| {
            // With no cache size of its own, the loader adopts the state's.
            let loader = run.settings().resume(state.clone()).build()?;
            let (rest, next) = (digest(loader.epoch())?, digest(loader.epoch())?);
            Ok(json!({"rest": rest, "next": next, "regrouped": regrouped(run, state)?}))
        },
    );
}

#[test]
fn a_state_that_is_loaded_and_saved_again_finishes_its_epoch_alike() {
    let saved = |loader: &Loader| serde_json::from_str::<State>(&serde_json::to_string(&loader.state())?);
    assert_resumes(
        |run| run.case.weighted || run.case.name == "memory",
        &["rest"],
        |run, state| {
            let mut loader = run.sized()?.build()?;
            loader.load_state(&state)?;
            let mut epoch = loader.epoch();
            let one = epoch.next();
            let again = run.sized()?.resume(saved(&loader)?).build()?;
            Ok(json!({"rest": digest(one.into_iter().chain(again.epoch()))?}))
        },
    );
}
