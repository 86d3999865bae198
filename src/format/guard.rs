//! Turns the panics of other crates' decoders into errors.

use std::panic::{self, AssertUnwindSafe};
use std::path::Path;

use crate::error::{Result, panic_text};
use crate::format::table::damaged;

/// Runs a decoder that is not ours, which may panic on a damaged file. The panic becomes an error. The
/// program's panic hook still sees it, so each format refuses what it can beforehand.
pub(super) fn guard<T>(path: &Path, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(decode)).unwrap_or_else(|panic| Err(damaged(path, panic_text(&*panic))))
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
