//! Asking a far store many questions at once, for code that then asks them in turn.
//!
//! A store remembers its answers until the opening ends. So that code waits no more, and keeps its order of warnings and
//! errors.

use super::notes;
use crate::error::Result;
use crate::store::Location;
use crate::{parallel, watch};

/// Calls `ask` with each of `places` that is far, up to the first fault, and drops all that comes of it.
pub(super) fn rehearse<T>(places: impl IntoIterator<Item = Location>, ask: impl Fn(&Location) -> Result<T> + Sync) {
    let places = Vec::from_iter(places.into_iter().filter(Location::is_far));
    let task = |index: usize| notes::record(&mut Vec::new(), || ask(&places[index])).map(drop);
    if places.len() > 1 {
        // A stop holds, and the caller's next check meets it.
        _ = watch::quietly(|| parallel::requests("", true, places.len(), task));
    }
}

/// Starts to fetch a whole file.
pub(super) fn fetch(location: &Location) -> Result<()> {
    location.open().map(|file| file.fetch_range(0..file.len()))
}
