//! Keeps requests in flight for far files that are converted, and so are read from front to back.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use crate::store::File;

/// A reader asks for more each time that it has come so far.
const STEP_BYTES: u64 = 2 << 20;
/// Of a file whose turn has not come.
const START_BYTES: u64 = 8 << 20;
const AHEAD_BYTES: u64 = 32 << 20;
const AHEAD_FILES: usize = 64;

/// For a reader that is about to read `step`, and will go on to `end`. `near_bytes` is how far ahead a local file is read.
pub(super) fn read_ahead(file: &File, step: Range<u64>, end: u64, near_bytes: u64) {
    if !file.is_far() {
        file.read_ahead(step.start..end.min(step.end + near_bytes));
    } else if step.start % STEP_BYTES < step.end - step.start {
        file.fetch_range(step.start..end.min(step.start / STEP_BYTES * STEP_BYTES + AHEAD_BYTES));
    }
}

/// Files that are converted in turn. The starts of the next ones arrive meanwhile.
pub(super) struct Ahead {
    /// From the one that is being converted on, each with whether it was asked for.
    files: VecDeque<(Arc<File>, bool)>,
    has_begun: bool,
}

impl Ahead {
    pub fn new(files: impl Iterator<Item = Arc<File>>) -> Self {
        Self { files: files.map(|file| (file, false)).collect(), has_begun: false }
    }

    /// Goes on to the next file, or to the first.
    pub fn advance(&mut self) {
        if std::mem::replace(&mut self.has_begun, true) {
            self.files.pop_front();
        }
        let mut bytes = 0;
        for (file, is_asked) in self.files.iter_mut().take(AHEAD_FILES) {
            if bytes >= AHEAD_BYTES {
                break;
            }
            bytes += file.len().min(START_BYTES);
            if !std::mem::replace(is_asked, true) && file.is_far() {
                file.fetch_range(0..START_BYTES);
            }
        }
    }
}
