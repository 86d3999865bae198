//! What `@row` counts: a row's place in the arrays that its data was made from, laid end to end.
//!
//! A subset keeps the numbers of its whole. A join numbers its parts' arrays on from each other, except that subsets of
//! one array go on sharing its numbers. So two different rows never have the same number.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::view::Picks;

/// An array as it was opened or made, perhaps flattened since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Counted {
    serial: u64,
    rows: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Numbering {
    arrays: Arc<[Counted]>,
    /// None where the rows are all those of `arrays`, in order.
    taken: Option<Taken>,
}

#[derive(Clone, Debug)]
pub(crate) struct Taken {
    /// Each row's number.
    pub numbers: Picks,
    /// What a resume state knows the subset by, which is frozen. A join leaves a subset's own as they are.
    pub in_state: Picks,
}

impl Taken {
    fn map(&self, change: impl Fn(&Picks) -> Picks) -> Self {
        Self { numbers: change(&self.numbers), in_state: change(&self.in_state) }
    }
}

impl Numbering {
    /// That of a new array.
    pub fn new(rows: u64) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        Self { arrays: [Counted { serial: SERIAL.fetch_add(1, Relaxed), rows }].into(), taken: None }
    }

    /// The rows' numbers, unless each is the row's place in its column.
    pub fn taken(&self) -> Option<&Taken> {
        self.taken.as_ref()
    }

    /// All numbers are below this.
    pub fn limit(&self) -> u64 {
        self.arrays.iter().fold(0, |rows, array| rows.saturating_add(array.rows))
    }

    pub fn take(&self, picks: &Picks) -> Self {
        let first = || Taken { numbers: picks.clone(), in_state: picks.clone() };
        let taken = self.taken.as_ref().map_or_else(first, |taken| taken.map(|old| old.take(picks)));
        Self { arrays: self.arrays.clone(), taken: Some(taken) }
    }

    /// Once each row has become `times` rows.
    pub fn times(&self, times: u64) -> Self {
        let arrays = self.arrays.iter().map(|array| Counted { rows: array.rows * times, ..*array }).collect();
        Self { arrays, taken: self.taken.as_ref().map(|taken| taken.map(|picks| picks.times(times))) }
    }

    /// That of `parts` end to end. Where any is a subset, the sum of their limits is at most 2^60.
    pub fn join<'a>(parts: impl Iterator<Item = &'a Self> + Clone) -> Self {
        if parts.clone().all(|part| part.taken.is_none()) {
            return Self { arrays: parts.flat_map(|part| part.arrays.iter().copied()).collect(), taken: None };
        }
        // An array that is joined whole several times is numbered as often. `starts` has the first number of each copy.
        let (mut arrays, mut starts, mut limit) = (Vec::new(), HashMap::<Counted, Vec<u64>>::new(), 0);
        let (mut whole_copies, mut numbers, mut in_state, mut rows) = (HashMap::new(), Vec::new(), Vec::new(), 0);
        for part in parts {
            let mut own_copies = HashMap::new();
            let copies = if part.taken.is_some() { &mut own_copies } else { &mut whole_copies };
            let place = |&array: &Counted| {
                let (copy, starts) = (copies.entry(array).or_insert(0), starts.entry(array).or_default());
                if *copy == starts.len() {
                    arrays.push(array);
                    starts.push(limit);
                    limit += array.rows;
                }
                *copy += 1;
                (0, Picks::range(starts[*copy - 1]..starts[*copy - 1] + array.rows))
            };
            let all = Picks::chain(part.arrays.iter().map(place));
            let (own, known) = match &part.taken {
                Some(taken) => (all.take(&taken.numbers), taken.in_state.clone()),
                None => (all, Picks::range(rows..rows + part.limit())),
            };
            rows += own.rows();
            numbers.push((0, own));
            in_state.push((0, known));
        }
        Self {
            arrays: arrays.into(),
            taken: Some(Taken { numbers: Picks::chain(numbers), in_state: Picks::chain(in_state) }),
        }
    }
}
