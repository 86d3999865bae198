//! A test set with the columns of a training set.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::sync::Arc;

use super::stack::stack;
use super::{Column, Dataset, Input, WEIGHT};
use crate::error::{ColumnKind, Error, Result, listing, quoted};
use crate::format::{FILE, Like, OpenOptions};
use crate::view::Form;
use crate::watch;

const PACK_AGAIN: &str = "pack the training set again, or give its table as --like (like=)";

impl OpenOptions {
    /// Gives the data the columns of `train`, in its order and with its dtypes, classes, units and fills. `train` may be
    /// a part of a split, or an opened packed file.
    ///
    /// Its label may be missing, and other columns are left out. A missing column is an error. So is a value that would
    /// be lost, or a class that `train` lacks, unless that was opened with an [`unknown`](Self::unknown) one.
    ///
    /// ```
    /// use bunchline::Dataset;
    /// # let folder = tempfile::tempdir().unwrap();
    /// # let (train_csv, test_csv) = (folder.path().join("train.csv"), folder.path().join("test.csv"));
    /// std::fs::write(&train_csv, "a,b,kind\n0.5,1,cat\n1.5,2,dog\n")?;
    /// std::fs::write(&test_csv, "id,b,a,kind\n7,3,4,dog\n")?;
    /// let train = Dataset::options().label("kind").open(&train_csv)?;
    /// let test = Dataset::options().like(&train).open(&test_csv)?;
    /// assert_eq!(test.column("features")?.read::<f32>()?, [4.0, 3.0]);
    /// assert_eq!(test.column("labels")?.read::<i64>()?, [1]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn like(mut self, train: &Dataset) -> Self {
        self.table.like = Some(Arc::new(Like::new(train.default_columns().into_iter().map(Column::form).collect())));
        self
    }

    /// As [`like`](Self::like), for a training set that is opened now, with the options that have been set so far.
    pub fn like_source(self, source: impl AsRef<OsStr>) -> Result<Self> {
        let (options, parts) = self.open_each([Input::Source(source.as_ref().into())])?;
        // The names are not checked here, since a packed file may have been through the same options already.
        let train = options.prepare(&Dataset::join(parts)?)?;
        let train = match self.table.label.as_ref().filter(|label| train.column(label).is_ok()) {
            Some(label) => options.labelled(train, label)?,
            None => train,
        };
        Ok(self.like(&train))
    }

    /// The user's label, if the training set has `features` and `labels` and does not know what they were made of.
    pub(super) fn label_to_repeat(&self) -> Option<&str> {
        let like = self.table.like.as_ref().filter(|like| is_stacked_unawares(like))?;
        self.table.label.as_deref().filter(|&label| !like.sources.contains_key(label))
    }

    /// Stacks the data in its own order, and takes from the training set only what that knows.
    pub(super) fn join_as_packed(&self, label: &str, inputs: Vec<Input>) -> Result<Dataset> {
        let forgot = "the training set does not say what its features were made of";
        if !self.table.codes.is_empty() {
            return Err(Error::usage(format!("{forgot}, so the codes in them cannot be repeated; {PACK_AGAIN}")));
        }
        let mut alone = self.clone();
        let like = alone.table.like.take().expect("there is a training set");
        alone.table.classes = like.forms[1].classes.as_deref().map(Vec::from);
        let data = Self::default().conform(&like, vec![alone.join(inputs)?])?;
        log::warn!("{forgot}, so the columns beside {} are taken in their own order; {PACK_AGAIN}", quoted(label));
        Ok(data)
    }

    /// Joins `parts` into the columns of the training set. Each shard is converted first, so that a fault names its file.
    pub(super) fn conform(&self, like: &Like, parts: Vec<Dataset>) -> Result<Dataset> {
        let table = &self.table;
        let is_skipped = |name: &str| table.skip.iter().any(|skipped| skipped == name);
        let named = table.codes.iter().chain(&table.times).chain(table.fills.keys()).chain(&table.label);
        let is_known = |name: &str| like.sources.contains_key(name) || like.forms.iter().any(|it| it.name == name);
        if let Some(name) = named.into_iter().find(|name| !is_known(name) && !is_skipped(name)) {
            let names = listing(like.sources.keys().map(|name| quoted(name)));
            let reason = format!("the training set has no such column; it is made of {names}");
            return Err(Error::column(name, ColumnKind::Missing.because(reason)));
        }

        let all = parts.iter().flat_map(|part| part.columns.iter().map(Column::name));
        let present: HashSet<_> = all.filter(|name| !is_skipped(name)).collect();
        let targets = targets(like, &present);
        let fit = |column: &Column| match targets.get(column.name()).filter(|_| present.contains(column.name())) {
            Some(form) => Some(watch::check().and_then(|()| self.fit(column, form))),
            None => [WEIGHT, FILE].contains(&column.name()).then(|| Ok(column.clone())),
        };
        let fit =
            |part: &Dataset| Ok(part.with_columns(part.columns.iter().filter_map(fit).collect::<Result<Vec<_>>>()?));
        let data = Dataset::join(parts.iter().map(fit).collect::<Result<Vec<_>>>()?)?;

        let by_name: HashMap<_, _> = data.columns.iter().map(|column| (column.name(), column)).collect();
        let mut columns = Vec::new();
        for form in like.forms.iter().filter(|form| !is_skipped(&form.name) && !is_skipped(form.source())) {
            let is_own = |name: &&str| targets.get(name).is_some_and(|target| target.name == form.name);
            let found = [form.source(), &form.name].into_iter().filter(is_own).find_map(|name| by_name.get(name));
            let is_label = form.recipe.label.is_some() || table.label.as_ref() == Some(&form.name);
            let column = match (found, &form.recipe.members[..]) {
                (Some(&column), _) => column.clone(),
                (None, _) if is_label && like.forms.len() > 1 => continue,
                (None, []) if is_stacked_unawares(like) => {
                    let remedy = format!(
                        "the training set does not say what it was made of, so name the label with --label (label=), \
                         or {PACK_AGAIN}"
                    );
                    return Err(missing(&form.name, &data, &remedy));
                }
                (None, []) => return Err(missing(form.source(), &data, "add it, or do without it by --skip (skip=)")),
                (None, members) => {
                    let remedy = format!("{} is made of it, so add it, or skip it in both sets", quoted(&form.name));
                    let member = |member: &Form| match by_name.get(member.source()) {
                        Some(column) => column.convert(form.dtype, None),
                        None => Err(missing(member.source(), &data, &remedy)),
                    };
                    let members = members.iter().map(member).collect::<Result<Vec<_>>>()?;
                    let stack = stack(form.name.clone(), &Vec::from_iter(&members), form.dtype, "")?;
                    check_shape(&stack, form)?;
                    stack
                }
            };
            columns.push(column.known_as(form));
        }
        columns.extend(by_name.get(FILE).copied().cloned());
        let data = data.with_columns(Vec::from_iter(columns.into_iter().chain(data.mix_weights().cloned())));

        // A label that the training set has as a plain column is set apart as usual.
        match table.label.as_ref().filter(|&label| like.forms.iter().any(|form| form.name == *label)) {
            Some(label) if data.column(label).is_ok() => self.labelled(data, label),
            Some(label) => Ok(data.with_columns([data.features(label)?])),
            None => self.check_classes(like).map(|()| data),
        }
    }

    fn check_classes(&self, like: &Like) -> Result<()> {
        let (Some(label), Some(given)) = (&self.table.label, &self.table.classes) else { return Ok(()) };
        let Some(form) = like.sources.get(label) else { return Ok(()) };
        let unknown = form.recipe.unknown.iter().filter(|unknown| !given.contains(unknown));
        if form.classes.as_deref().is_some_and(|theirs| theirs.iter().eq(given.iter().chain(unknown))) {
            return Ok(());
        }
        Err(Error::usage("the classes given are not those of the training set; leave out --classes (classes=)"))
    }

    /// One shard of a column, with the dtype, the classes and the unit of `form`.
    fn fit(&self, column: &Column, form: &Form) -> Result<Column> {
        let is_alike = form.ragged && column.shape().get(2..) == form.row_shape.get(1..);
        let column = &if is_alike { column.to_ragged()? } else { column.clone() };
        let zeros = self.table.fill_for(column.name()) == Some(0.0);
        let aligned = form.recipe.names.as_ref().map(|names| column.aligned(names, "in the training set", zeros));
        let column = &aligned.unwrap_or_else(|| Ok(column.clone()))?;
        check_shape(column, form)?;
        // Names say more of the elements than the stack's one member does.
        if form.recipe.names.is_none() || column.names().is_none() {
            check_members(column, form)?;
        }
        let place = column.place();
        let fitted = match (&form.classes, column.classes(), column.unit(), form.unit) {
            (None, Some(_), ..) => {
                let reason = format!("it is text {place}, and {} in the training set; correct it", form.dtype);
                return Err(column.fault(reason));
            }
            (.., Some(_), None) => {
                return Err(
                    column.fault(format!("it holds times {place}, but not in the training set; save both alike"))
                );
            }
            (Some(classes), ..) => {
                let remedy = "classes of the training set; correct it, or open the training set with --unknown \
                              (unknown=) to give blank and unseen values a class";
                column.code(classes, form.recipe.unknown.as_deref().or(self.table.unknown.as_deref()), remedy)?
            }
            (None, None, own, unit) => {
                if let (None, Some(unit)) = (own, unit) {
                    let (name, unit) = (quoted(column.name()), unit.name());
                    log::warn!("column {name}: taking its numbers {place} as times in the training set's unit, {unit}");
                }
                column.convert(form.dtype, unit)?
            }
        };
        Ok(fitted.known_as(&Form { name: column.name().into(), ..form.clone() }))
    }
}

/// Whether it looks like a file that release 1 packed with a label.
fn is_stacked_unawares(like: &Like) -> bool {
    like.forms.iter().map(|form| &form.name).eq(["features", "labels"]) && like.forms[0].recipe.members.is_empty()
}

/// What each of the data's columns is turned into. A packed test set may have its stacks and its label ready made.
fn targets<'a>(like: &'a Like, present: &HashSet<&str>) -> HashMap<&'a str, &'a Form> {
    let mut targets: HashMap<_, _> = like.sources.iter().map(|(name, form)| (name.as_str(), form)).collect();
    let is_ready = |form: &&Form| {
        present.contains(&*form.name) && form.recipe.members.iter().any(|member| !present.contains(member.source()))
    };
    if like.forms.iter().any(|form| is_ready(&form)) {
        let ready = like.forms.iter().filter(|form| is_ready(form) || form.recipe.label.is_some());
        targets.extend(ready.map(|form| (form.name.as_str(), form)));
    }
    targets
}

fn check_shape(column: &Column, form: &Form) -> Result<()> {
    column.unit_field()?;
    let (own, due) = (&column.shape()[1..], &form.row_shape);
    if own == due && column.is_ragged() == form.ragged {
        return Ok(());
    }
    let text = |shape: &[u64], ragged| format!("{shape:?}").replacen("[0", if ragged { "[?" } else { "[0" }, 1);
    let (own, due) = (text(own, column.is_ragged()), text(due, form.ragged));
    Err(column.fault(format!(
        "its rows have the shape {own} {}, and {due} in the training set; save both alike, or give the training set \
         as it was before it was flattened or cut into windows",
        column.place()
    )))
}

/// A stack that is ready made cannot be put in another order, or be given other codes.
fn check_members(column: &Column, form: &Form) -> Result<()> {
    let (own, due, place) = (&column.view().recipe.members, &form.recipe.members, column.place());
    if own.is_empty() && !due.is_empty() {
        log::warn!("column {}: what it is made of {place} is not known, and so not checked", quoted(column.name()));
    }
    let content = |it: &'_ Form| (it.source().to_owned(), it.row_shape.clone(), it.classes.clone(), it.unit);
    let Some((own, due)) = own.iter().zip(due).find(|(own, due)| content(own) != content(due)) else { return Ok(()) };
    let difference = match own.source() == due.source() {
        true => format!("its member {} has other codes or units", quoted(own.source())),
        false => format!("it has {} for {}", quoted(own.source()), quoted(due.source())),
    };
    Err(column.fault(format!("{place} it is not the training set's, as {difference}; pack it with --like (like=)")))
}

fn missing(name: &str, data: &Dataset, remedy: &str) -> Error {
    let place = data.files().next().map_or_else(|| "the data".into(), |path| format!("{path:?}"));
    Error::column(name, ColumnKind::Missing.because(format!("the training set has it, but {place} does not; {remedy}")))
}
