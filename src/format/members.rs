//! Collects the named arrays of a file, of which some may not be numbers.

use std::path::Path;

use super::{Array, OpenOptions, notes};
use crate::error::{Error, FormatKind, Result, quoted};

pub(super) const MAX_MEMBERS: usize = 100_000;
const MAX_WARNINGS: usize = 10;

pub(super) struct Members<'a> {
    path: &'a Path,
    /// The member that `NAME=PATH` picks, if the file has it.
    picked: Option<&'a str>,
    arrays: Vec<Array>,
    left_out: Vec<String>,
}

impl<'a> Members<'a> {
    pub(super) fn new<'n>(path: &'a Path, options: &'a OpenOptions, mut names: impl Iterator<Item = &'n str>) -> Self {
        let picked = options.picked().filter(|&picked| names.any(|name| name == picked));
        Self { path, picked, arrays: Vec::new(), left_out: Vec::new() }
    }

    /// Whether to open this member. Beside a picked one, another would be converted in vain, or stand in for it.
    pub(super) fn wants(&self, name: &str) -> bool {
        self.picked.is_none_or(|picked| picked == name)
    }

    pub(super) fn push(&mut self, array: Array) {
        self.arrays.push(array);
    }

    pub(super) fn leave_out(&mut self, name: &str, reason: &str) {
        self.left_out.push(format!("{}: {reason}", quoted(name)));
    }

    /// The arrays, with a warning for those left out. If that was all of them, it is an error.
    pub(super) fn finish(self) -> Result<Vec<Array>> {
        if let ([], [first, ..]) = (&self.arrays[..], &self.left_out[..]) {
            return Err(Error::format(self.path, FormatKind::Unsupported.because(format!("cannot read {first}"))));
        }
        for member in self.left_out.iter().take(MAX_WARNINGS) {
            notes::warn(self.path, format_args!("leaving out {member}"));
        }
        if self.left_out.len() > MAX_WARNINGS {
            notes::warn(self.path, format_args!("leaving out {} more", self.left_out.len() - MAX_WARNINGS));
        }
        Ok(self.arrays)
    }
}
