//! The options that concern tables and labels.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex};

use super::like::Like;
use crate::error::quoted;
use crate::fork::lock;
use crate::format::notes::{self, Note};
use crate::view::{Fill, Form};

#[derive(Clone, Debug, Default)]
pub(crate) struct TableOptions {
    pub(crate) label: Option<String>,
    pub(crate) classes: Option<Vec<String>>,
    pub(crate) codes: Vec<String>,
    pub(crate) skip: Vec<String>,
    pub(crate) times: Vec<String>,
    /// Whether the first line of a text file names its columns. None leaves it to the cells.
    pub(crate) header: Option<bool>,
    /// The class of unseen and blank values.
    pub(crate) unknown: Option<String>,
    pub(super) fill: Option<f64>,
    /// The fills of single columns, which come before `fill`.
    pub(crate) fills: BTreeMap<String, f64>,
    pub(crate) like: Option<Arc<Like>>,
    /// Whether the source is `NAME=PATH`, whose column may have any name in its file.
    pub(in crate::format) renames: bool,
    /// Columns of integers that are codes already, and get their names once they are read.
    pub(in crate::format) named_later: Vec<String>,
    /// The columns that the current call to `open_all` has left out so far.
    left_out: Arc<Mutex<HashSet<String>>>,
    /// Those of whose NaNs it has warned.
    with_nans: Arc<Mutex<HashSet<String>>>,
}

impl TableOptions {
    /// A copy for one call to `open_all`, in which the training set settles what the user did not.
    pub(crate) fn begin(&self) -> Self {
        let mut options = Self { left_out: Arc::default(), with_nans: Arc::default(), ..self.clone() };
        for (name, Form { unit, recipe, .. }) in self.like.iter().flat_map(|like| &like.sources) {
            options.header = options.header.or(recipe.header);
            options.unknown = options.unknown.or_else(|| recipe.unknown.clone());
            options.times.extend(unit.map(|_| name.clone()));
        }
        options
    }

    /// All that can change what a table is converted to, for the key of a kept conversion.
    pub(in crate::format) fn affecting_conversion(&self) -> String {
        let Self {
            label,
            classes,
            codes,
            skip,
            times,
            header,
            unknown,
            fill,
            fills,
            like,
            renames: _,
            named_later: _,
            left_out: _,
            with_nans: _,
        } = self;
        let [codes, skip, times] = [codes, skip, times].map(BTreeSet::from_iter);
        let fills = Vec::from_iter(fills.iter().map(|(name, fill)| (name, fill.to_bits())));
        let (fill, like) = (fill.map(f64::to_bits), like.as_deref().map(Like::affecting_conversion));
        // The classes themselves are applied later.
        format!("{:?}", (label, classes.is_some(), codes, skip, times, header, unknown, fill, fills, like))
    }

    pub(crate) fn has_left_out(&self, name: &str) -> bool {
        lock(&self.left_out).contains(name)
    }

    pub(in crate::format) fn is_label(&self, name: &str) -> bool {
        self.label.as_deref() == Some(name)
    }

    /// Whether a column is text even where all its cells look like numbers.
    pub(in crate::format) fn is_text(&self, name: &str) -> bool {
        if self.like.is_some() {
            return self.form(name).is_some_and(|form| form.classes.is_some());
        }
        (self.is_label(name) && self.classes.is_some()) || (self.unknown.is_some() && self.is_coded(name))
    }

    fn is_coded(&self, name: &str) -> bool {
        self.codes.iter().any(|coded| coded == name)
    }

    /// What the training set has for a column.
    pub(in crate::format) fn form(&self, name: &str) -> Option<&Form> {
        self.like.as_ref()?.sources.get(name)
    }

    /// The value for what a column of numbers lacks.
    pub(crate) fn fill_for(&self, name: &str) -> Option<f64> {
        self.fills.get(name).copied().or(self.fill).or_else(|| self.form(name)?.recipe.fill.map(Fill::value))
    }

    /// Whether something stands for what a column of numbers lacks.
    #[cfg(feature = "arrow")]
    pub(in crate::format) fn fills_gaps(&self, name: &str) -> bool {
        self.fill_for(name).is_some() || (self.unknown.is_some() && self.is_text(name))
    }

    pub(in crate::format) fn wants(&self, name: &str) -> bool {
        self.is_label(name) || self.is_coded(name) || self.form(name).is_some()
    }

    /// Whether the user leaves this column out, or the training set has no use for it.
    pub(in crate::format) fn skips(&self, name: &str) -> bool {
        let is_extra = !self.renames && self.like.as_ref().is_some_and(|like| !like.needs(name));
        let skipped = is_extra || self.skip.iter().any(|skipped| skipped == name);
        if skipped && !notes::hold(|| Note::Skipped(name.into())) {
            self.note_left_out(name);
        }
        skipped
    }

    /// Warns of columns that are left out, each with what it holds, once for all shards.
    pub(in crate::format) fn leave_out(&self, path: &Path, columns: &[(String, String)]) {
        if notes::hold(|| Note::LeftOut(columns.into())) {
            return;
        }
        let new = columns.iter().filter(|(name, _)| self.note_left_out(name));
        let new: Vec<_> = new.map(|(name, holds)| format!("{} ({holds})", quoted(name))).collect();
        if !new.is_empty() {
            log::warn!("{path:?}: leaving out {}", crate::error::listing(new.into_iter()));
        }
    }

    /// Warns once for each column, however many shards have it.
    pub(in crate::format) fn warn_of_nans(&self, path: &Path, columns: &[String]) {
        if notes::hold(|| Note::Nans(columns.into())) {
            return;
        }
        let new = Vec::from_iter(columns.iter().filter(|&name| lock(&self.with_nans).insert(name.clone())));
        if !new.is_empty() {
            let names = crate::error::listing(new.into_iter().map(|name| quoted(name)));
            log::warn!("{path:?}: the NaNs in {names} are not nulls, so they were not filled; save them as nulls");
        }
    }

    fn note_left_out(&self, name: &str) -> bool {
        lock(&self.left_out).insert(name.to_owned())
    }
}
