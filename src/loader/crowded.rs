//! A default cache that has to share its device with a model, or with a framework's pool.

use super::engine::Engine;
use super::setup::Setup;
use super::state::State;
use crate::error::{Error, Result};
use crate::order::Geometry;

/// The largest power of two that leaves half of `bytes`. It stays the same while the free memory varies a little.
fn half_of(bytes: u64) -> u64 {
    (bytes / 2).checked_ilog2().map_or(0, |power| 1 << power)
}

impl Setup {
    /// An engine of `geometry`. Only where that does not fit, and nobody asked for its size, a smaller one with a warning.
    pub fn engine(&mut self, geometry: Geometry, state: Option<&State>) -> Result<(Engine, Option<String>)> {
        let lack = match self.pipeline(geometry).and_then(Engine::new) {
            Err(error) if self.lacks_room(&error) && self.has_default_size(state) => error,
            built => return built.map(|engine| (engine, None)),
        };
        let (Some(free), minimum) = (self.backend.free_bytes(), self.minimum_budget()) else { return Err(lack) };
        let (default, device) = (self.budget(), self.backend.device());
        let mut budget = half_of(free).min(half_of(default)).max(minimum);
        if budget > free {
            return Err(lack.advising("free some of the device's memory, or choose a smaller bunch size"));
        }
        if geometry.shuffle && self.rank().1 > 1 {
            return Err(lack.advising(&format!(
                "ranks that chose different sizes would lose rows, so give every rank the same cache size, such as \
                 {budget} bytes"
            )));
        }
        let engine = loop {
            self.reduced_budget = Some(budget);
            match self.pipeline(self.geometry(None)?).and_then(Engine::new) {
                // Another process may take memory meanwhile.
                Err(error) if self.lacks_room(&error) && budget > minimum => budget = half_of(budget).max(minimum),
                built => break built?,
            }
        };
        let cache_rows = engine.pipeline().geometry.cache_rows;
        let warning = format!(
            "the default cache does not fit the {free} bytes that are free on {device}, so this one takes {budget}. The \
             order of the rows depends on that: to repeat it, set cache_rows to {cache_rows}"
        );
        Ok((engine, (geometry.shuffle && cache_rows != geometry.cache_rows).then_some(warning)))
    }

    /// A smaller cache is no remedy for a host that is short of memory.
    fn lacks_room(&self, error: &Error) -> bool {
        matches!(error, Error::OutOfMemory { device, .. } if *device == self.backend.device().to_string())
    }
}
