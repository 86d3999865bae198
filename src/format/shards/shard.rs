//! One file, or table in memory, among those of a call.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use crate::format::Array;

#[derive(Debug)]
pub(in crate::format) struct Shard {
    /// For a table in memory, only what messages call it.
    pub path: Arc<Path>,
    pub in_memory: bool,
    /// Each with the name of its column.
    pub arrays: Vec<(String, Array)>,
    /// Those of all its arrays, if it is a table with named columns.
    pub rows: Option<u64>,
    /// The columns of a table that gave no array, each with what it holds.
    pub left_out: Vec<(String, String)>,
    /// The columns of times in which blanks were filled, each with its fill.
    pub filled_times: HashMap<String, i64>,
    /// The columns whose lists have one length here, each with the rows that were filled for want of a list.
    pub lists: HashMap<String, Vec<Range<u64>>>,
    /// The `NAME` of its source.
    pub picked: Option<String>,
}

impl Shard {
    /// Those of all its columns, whether they were left out or not.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.arrays.iter().map(|(name, _)| name.as_str()).chain(self.left_out.iter().map(|(name, _)| name.as_str()))
    }

    pub fn array(&self, name: &str) -> Option<&Array> {
        self.arrays.iter().find(|(it, _)| it == name).map(|(_, array)| array)
    }
}

/// The words of a name, which end at anything but a letter and where a capital follows a small letter.
pub(super) fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|letter: char| !letter.is_alphabetic()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let is_break = |pair: &[u8]| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase();
            let word;
            (word, rest) = rest.split_at(rest.as_bytes().windows(2).position(is_break).map_or(rest.len(), |at| at + 1));
            (!word.is_empty()).then_some(word)
        })
    })
}

pub(super) fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|it| it.eq_ignore_ascii_case(word))
}
