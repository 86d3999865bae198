//! What opening a file has to say beside its arrays. A kept conversion says the same again each time it is used.
//!
//! So a format warns through [`warn`], on the thread that called it, and never through `log`.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::Range;
use std::path::Path;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Deserialize, Serialize)]
pub(super) enum Note {
    /// Without the file's path, which may be another next time.
    Warning(String),
    /// Columns that cannot be read, each with what it holds.
    LeftOut(Vec<(String, String)>),
    /// A column that the user leaves out.
    Skipped(String),
    /// Columns that have a fill, and store NaNs, which it does not replace.
    Nans(Vec<String>),
    /// The file is a table with so many rows, though it may give no array.
    Table(u64),
    /// A column of times in which blanks were filled, and with what.
    FilledTimes(String, i64),
    /// A column whose lists have one length here, with the rows that were filled because theirs was empty or null.
    Lists(String, Vec<Range<u64>>),
}

thread_local! {
    static HELD: RefCell<Option<Vec<Note>>> = const { RefCell::new(None) };
}

/// Warns of something in the file at `path`.
pub(super) fn warn(path: &Path, text: impl Display) {
    if !hold(|| Note::Warning(text.to_string())) {
        log::warn!("{path:?}: {text}");
    }
}

/// Whether the note was taken by [`record`]. If not, the caller acts on it.
pub(super) fn hold(note: impl FnOnce() -> Note) -> bool {
    HELD.with_borrow_mut(|held| held.as_mut().map(|held| held.push(note())).is_some())
}

/// Runs `work`, whose notes go to `notes` and have no effect until they are replayed.
pub(super) fn record<T>(notes: &mut Vec<Note>, work: impl FnOnce() -> T) -> T {
    struct Recording<'a> {
        notes: &'a mut Vec<Note>,
        outer: Option<Vec<Note>>,
    }

    impl Drop for Recording<'_> {
        fn drop(&mut self) {
            self.notes.extend(HELD.replace(self.outer.take()).unwrap_or_default());
        }
    }

    let _recording = Recording { notes, outer: HELD.replace(Some(Vec::new())) };
    work()
}
