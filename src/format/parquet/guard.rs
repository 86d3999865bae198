//! Turns the `parquet` crate's panics into errors.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use crate::error::Result;
use crate::format::table::damaged;

/// Runs a decoder that is not ours, which may panic on a damaged file. The panic becomes an error. The
/// program's panic hook still sees it, so [`limits`](super::limits) refuses what it can beforehand.
pub(super) fn guard<T>(path: &Path, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or_else(|| panic.downcast_ref().copied());
        Err(damaged(path, text.unwrap_or("its decoder failed")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_is_an_error() {
        let message = guard::<()>(Path::new("x"), || panic!("bad page")).unwrap_err().to_string();
        assert!(message.contains("damaged: \"bad page\""), "{message}");
    }
}
