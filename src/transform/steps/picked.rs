//! Rows whose delivered elements always come from the same stored ones, perhaps divided by the row's total.

use super::arithmetic::total;
use super::reindex::PURPOSE;
use crate::dtype::NO_ELEMENT;
use crate::error::Result;
use crate::memory;

/// A table that is not needed is empty.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Picked {
    /// Without `sources`, the delivered elements are the stored ones from here on.
    pub first: u32,
    /// The stored element behind each delivered one.
    pub sources: Vec<u32>,
    /// The other way round, for sparse rows: the first place at which each stored element is delivered, and for each
    /// place the next one that has the same element.
    pub places: Vec<u32>,
    pub repeats: Vec<u32>,
    /// What the row is scaled to add up to.
    pub target: Option<f32>,
    /// How often each stored element counts in that total, unless all count once.
    pub counts: Vec<u32>,
}

impl Picked {
    pub const ALL: Self = Self {
        first: 0,
        sources: Vec::new(),
        places: Vec::new(),
        repeats: Vec::new(),
        target: None,
        counts: Vec::new(),
    };

    /// Delivers `sources`, of which there is at least one, out of `stored` elements.
    pub(super) fn taking(self, sources: Vec<u32>, stored: usize) -> Result<Self> {
        if sources.windows(2).all(|pair| pair[1] == pair[0] + 1) {
            return Ok(Self { first: sources[0], ..self });
        }
        let mut places = memory::filled(stored, NO_ELEMENT, PURPOSE)?;
        let mut repeats = memory::filled(sources.len(), NO_ELEMENT, PURPOSE)?;
        for (place, &source) in sources.iter().enumerate().rev() {
            repeats[place] = std::mem::replace(&mut places[source as usize], place as u32);
        }
        if repeats.iter().all(|&next| next == NO_ELEMENT) {
            repeats = Vec::new();
        }
        Ok(Self { sources, places, repeats, ..self })
    }

    #[inline(always)]
    pub fn source(&self, place: usize) -> usize {
        self.sources.get(place).map_or(self.first as usize + place, |&source| source as usize)
    }

    /// Scales the `values` of a stored row to the target, if there is one. `element` gives the place of each in that row.
    ///
    /// As in scanpy, they are divided by the total over the target, and left alone where that is zero.
    #[inline(always)]
    pub fn scale(&self, values: &mut [f32], element: impl Fn(usize) -> usize) {
        let Some(target) = self.target else { return };
        let sum = match &self.counts[..] {
            [] => total(values, |_, value| value.into()),
            counts => total(values, |at, value| match counts.get(element(at)) {
                None | Some(0) => 0.0,
                Some(&count) => f64::from(value) * f64::from(count),
            }),
        };
        let factor = sum as f32 / target;
        if factor != 0.0 {
            for value in values {
                *value /= factor;
            }
        }
    }
}
