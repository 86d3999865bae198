//! Notices a source that joins a training set with the sets that are held out from it.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use glob::Pattern;

use super::shard::{Shard, is_among, words};
use crate::error::listing;
use crate::format::locate::below;
use crate::format::notes;

/// The words for each split, that of the training set first.
const SPLITS: [&[&str]; 3] = [
    &["train", "training", "trainset", "trainval"],
    &["val", "valid", "validation", "valset", "dev", "eval", "evaluation"],
    &["test", "testing", "testset", "holdout", "heldout"],
];

/// Where a path names its split. Paths that agree in this have one glob.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mark {
    split: usize,
    word: String,
    /// Which of how many parts has the word.
    part: usize,
    parts: usize,
}

/// `shards` are the files of one source, which spells out `root`.
pub(in crate::format) fn warn_of_joined_splits(root: &Path, shards: &[Shard]) {
    let (mut sets, mut columns) = (BTreeMap::<_, Vec<_>>::new(), [HashSet::new(), HashSet::new()]);
    for shard in shards {
        let parts = Vec::from_iter(below(root, &shard.path).map(|part| part.to_string_lossy().into_owned()));
        if let Some(mark) = Mark::of(&parts) {
            columns[mark.split.min(1)].extend(shard.arrays.iter().map(|(name, _)| name));
            sets.entry(mark).or_default().push(parts);
        }
    }
    // The likes of `x_train.npy` and `x_test.npy` are columns of their own.
    if columns[0].is_disjoint(&columns[1]) {
        return;
    }
    let globs = listing(sets.iter().map(|(mark, paths)| format!("{:?}", root.join(mark.glob(paths)))));
    let folder = if root == Path::new("") { Path::new(".") } else { root };
    notes::warn(
        folder,
        format_args!("training and test or validation files are joined into one set; open each apart: {globs}"),
    );
}

/// Which split a name stands for, where 0 is the training set.
pub(in crate::format) fn split_named(name: &str) -> Option<usize> {
    split_in(name).map(|(split, _)| split)
}

/// As that, with the word that says so.
fn split_in(name: &str) -> Option<(usize, &str)> {
    let split_of = |word| Some((SPLITS.iter().position(|list| is_among(word, list))?, word));
    let mut named = words(name).filter_map(split_of);
    named.next().filter(|(first, _)| named.all(|(other, _)| other == *first))
}

impl Mark {
    /// By the last part that names a split. One that names several, as `train_test_split` does, says nothing.
    fn of(parts: &[String]) -> Option<Self> {
        parts.iter().enumerate().rev().find_map(|(part, name)| {
            let (split, word) = split_in(name)?;
            Some(Self { split, word: word.into(), part, parts: parts.len() })
        })
    }

    /// A glob for `paths`, which have this mark.
    fn glob(&self, paths: &[Vec<String>]) -> String {
        let part = |index: usize| {
            let (first, names) = (&paths[0][index], || paths.iter().map(|path| &path[index]));
            if names().all(|name| name == first) {
                return Pattern::escape(first);
            }
            let extension =
                first.rfind('.').map(|dot| &first[dot..]).filter(|it| names().all(|name| name.ends_with(it)));
            let start = match first.find(&self.word).filter(|_| index == self.part) {
                Some(at) if names().all(|name| name.starts_with(&first[..at + self.word.len()])) => {
                    Pattern::escape(&first[..at + self.word.len()])
                }
                Some(_) => format!("*{}", self.word),
                None => String::new(),
            };
            format!("{start}*{}", Pattern::escape(extension.unwrap_or_default()))
        };
        Vec::from_iter((0..self.parts).map(part)).join("/")
    }
}
