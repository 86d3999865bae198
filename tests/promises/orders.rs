//! The bunches and the state that a new loader gives.

use bunchline::{LoaderBuilder, Tail};
use serde_json::{Value, json};

use crate::budgets;
use crate::cases::{self, Case};
use crate::frozen::{self, Result, digest};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Resident,
    Streamed,
    /// Streamed, with a cache that is given in bytes.
    Budget,
    ResidentRanks,
    StreamedRanks,
    Unshuffled,
}

#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub case: &'a Case,
    pub mode: Mode,
}

impl<'a> Run<'a> {
    pub fn all(cases: &'a [Case]) -> impl Iterator<Item = Self> {
        use Mode::*;
        cases.iter().flat_map(|case| {
            let modes: &[Mode] = match case {
                Case { brief: true, .. } => &[Streamed],
                Case { weighted: true, .. } => &[Resident, Streamed, Budget, ResidentRanks, StreamedRanks],
                _ if case.name == "memory" => &[Resident, Streamed, Budget, ResidentRanks, StreamedRanks, Unshuffled],
                _ => &[Resident, Budget, StreamedRanks, Unshuffled],
            };
            modes.iter().map(move |&mode| Self { case, mode })
        })
    }

    pub fn name(&self) -> String {
        format!("{} {:?}", self.case.name, self.mode)
    }

    /// All settings but the cache's size.
    pub fn settings(&self) -> LoaderBuilder {
        let settings = self.case.builder().seed(0xB0_0000_0007);
        match self.mode {
            Mode::Resident | Mode::Budget => settings,
            Mode::Streamed => settings.tail(Tail::Short),
            Mode::ResidentRanks => settings.rank(2, 3),
            Mode::StreamedRanks => settings.rank(1, 3).tail(Tail::Pad),
            Mode::Unshuffled => settings.shuffle(false),
        }
    }

    pub fn sized(&self) -> Result<LoaderBuilder> {
        let (settings, rows) = (self.settings(), self.case.rows());
        Ok(match self.mode {
            Mode::Resident | Mode::ResidentRanks => settings.cache_rows(rows),
            Mode::Streamed | Mode::Unshuffled => settings.cache_rows(rows / 3 + 1),
            Mode::StreamedRanks => settings.cache_rows(rows / 7 + 1),
            Mode::Budget => {
                let minimum = budgets::minimum(&settings)?;
                settings.cache_bytes(minimum + minimum / 2)
            }
        })
    }

    /// Streamed weighted draws have another order than in release 1, which could give bunches of one class. Only the
    /// epoch that a state of release 1 is in keeps the old one.
    pub fn keeps_its_order(&self, state: &Value) -> bool {
        !self.case.weighted || state["cache_rows"] == state["rows"]
    }

    /// Stops in the middle of epoch 2 for the `state`. `first` and `rest` are that epoch's parts, and `next` follows.
    pub fn record(&self) -> Result<Value> {
        let mut loader = self.sized()?.build()?;
        loader.set_epoch(2);
        let mut epoch = loader.epoch();
        let first = digest(epoch.by_ref().take(loader.steps() as usize * 2 / 5))?;
        let state = serde_json::to_value(loader.state())?;
        let rest = digest(epoch.by_ref())?;
        if !self.keeps_its_order(&state) {
            return Ok(json!({"state": state, "rest": rest}));
        }
        let (discarded, next) = (epoch.discarded(), digest(loader.epoch())?);
        Ok(json!({"first": first, "state": state, "rest": rest, "discarded": discarded, "next": next}))
    }
}

#[test]
fn a_new_loader_gives_the_bunches_and_the_state_that_it_gave() {
    let (cases, mut then) = (cases::all(), frozen::read("orders"));
    for run in Run::all(&cases) {
        let Some(Value::Object(record)) = then.get_mut(&run.name()) else { continue };
        record.remove("regrouped");
        if !run.keeps_its_order(&record["state"]) {
            record.remove("rest");
        }
        // A new state may have a later version. That the old one still resumes is checked in `states`.
        let state = record["state"].as_object_mut().unwrap();
        state.remove("version");
        // Version 2 hashes a mix's weights by its sources.
        if run.case.name.starts_with("mix") {
            state.remove("weights");
        }
        if !run.case.numbered {
            state.remove("subset");
        }
    }
    frozen::assert_kept(then, Run::all(&cases).map(|run| (run.name(), run.record())).collect());
}
