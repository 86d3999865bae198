//! What `@row` counts: a row's place in the arrays that its data was made from, laid end to end.
//!
//! A subset keeps the numbers of its whole. A join numbers its parts' arrays on from each other, except that subsets of
//! one array go on sharing its numbers. So two different rows never have the same number.
//!
//! Columns that are joined together must agree on that. Where two datasets have one column in common and differ in
//! another, their rows are different rows.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};
use crate::view::{MAX_ROWS, Picks};
use crate::watch;

/// An array as it was opened or made, perhaps flattened since.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Counted {
    serial: u64,
    rows: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Numbering {
    arrays: Arc<[Counted]>,
    /// Their rows in all.
    limit: u64,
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
        Self { arrays: [Counted { serial: SERIAL.fetch_add(1, Relaxed), rows }].into(), limit: rows, taken: None }
    }

    /// The rows' numbers, unless each is the row's place in its column.
    pub fn taken(&self) -> Option<&Taken> {
        self.taken.as_ref()
    }

    pub fn take(&self, picks: &Picks) -> Self {
        let first = || Taken { numbers: picks.clone(), in_state: picks.clone() };
        let taken = self.taken.as_ref().map_or_else(first, |taken| taken.map(|old| old.take(picks)));
        Self { taken: Some(taken), ..self.clone() }
    }

    /// Once each row has become `times` rows.
    pub fn times(&self, times: u64) -> Self {
        let arrays = self.arrays.iter().map(|array| Counted { rows: array.rows * times, ..*array }).collect();
        Self {
            arrays,
            limit: self.limit * times,
            taken: self.taken.as_ref().map(|taken| taken.map(|picks| picks.times(times))),
        }
    }

    /// Whether subsets can share their wholes' numbers when each of `columns` is joined from its parts.
    pub fn can_share<'a>(columns: impl Iterator<Item = Vec<&'a Self>>) -> Result<bool> {
        let mut known = HashMap::new();
        let has_subsets = |parts: &Vec<&Self>| parts.len() > 1 && parts.iter().any(|part| part.taken.is_some());
        for parts in columns.filter(has_subsets) {
            let mut placed = Placed::default();
            let first = |part: &&Self| Ok(placed.place(part, true)?.runs(0..part.limit.min(1)).next());
            let pattern = (parts.iter().map(first).collect::<Result<Vec<_>>>()?, placed.limit);
            if *known.entry(parts.len()).or_insert_with(|| pattern.clone()) != pattern {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// That of `parts` end to end. Without `share`, every part is numbered on from the one before.
    pub fn join(parts: &[&Self], share: bool) -> Result<Self> {
        if parts.iter().all(|part| part.taken.is_none()) {
            let limit = parts.iter().fold(0, |rows: u64, part| rows.saturating_add(part.limit));
            return Ok(Self {
                arrays: parts.iter().flat_map(|part| part.arrays.iter().copied()).collect(),
                limit,
                taken: None,
            });
        }
        let (mut placed, mut numbers, mut in_state, mut rows) = (Placed::default(), Vec::new(), Vec::new(), 0);
        for part in parts {
            let all = placed.place(part, share)?;
            let (own, known) = match &part.taken {
                Some(taken) => (all.take(&taken.numbers), taken.in_state.clone()),
                None => (all, Picks::range(rows..rows + part.limit)),
            };
            rows += own.rows();
            numbers.push((0, own));
            in_state.push((0, known));
        }
        let taken = Some(Taken { numbers: Picks::chain(numbers), in_state: Picks::chain(in_state) });
        Ok(Self { arrays: placed.arrays.into(), limit: placed.limit, taken })
    }
}

/// The arrays of a join, as its parts bring them in.
#[derive(Default)]
struct Placed {
    arrays: Vec<Counted>,
    limit: u64,
    /// The first number of each copy of an array. One that is joined whole several times is numbered as often.
    starts: HashMap<Counted, Vec<u64>>,
    whole_copies: HashMap<Counted, usize>,
    /// The answer for each list of arrays that a subset has brought, by its address. Many subsets have one list.
    known: HashMap<usize, Picks>,
}

impl Placed {
    /// The numbers that the rows of all of a part's arrays get.
    fn place(&mut self, part: &Numbering, share: bool) -> Result<Picks> {
        watch::check()?;
        if self.limit.saturating_add(part.limit) > MAX_ROWS {
            return Err(Error::Data("the data that its parts were taken from is past the limit of 2^60 rows".into()));
        }
        let (address, shares) = (part.arrays.as_ptr().addr(), share && part.taken.is_some());
        if let Some(known) = self.known.get(&address).filter(|_| shares) {
            return Ok(known.clone());
        }
        let mut own_copies = HashMap::new();
        let copies = if shares { &mut own_copies } else { &mut self.whole_copies };
        let numbers = Picks::list(part.arrays.iter().map(|&array| {
            let (copy, starts) = (copies.entry(array).or_insert(0), self.starts.entry(array).or_default());
            if *copy == starts.len() {
                self.arrays.push(array);
                starts.push(self.limit);
                self.limit += array.rows;
            }
            *copy += 1;
            starts[*copy - 1]..starts[*copy - 1] + array.rows
        }))?;
        if shares {
            self.known.insert(address, numbers.clone());
        }
        Ok(numbers)
    }
}
