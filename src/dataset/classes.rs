//! Giving a column the classes that it should have.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bytemuck::pod_read_unaligned as read;

use super::{Column, Dataset};
use crate::dtype::DType;
use crate::error::{Error, Result, quoted};
use crate::view::View;
use crate::{memory, watch};

const PURPOSE: &str = "the classes of a column";
/// About what is kept for each value while a column is coded.
const VALUE_BYTES: usize = 128;

impl Dataset {
    /// Fixes the codes of a column of text or integers: each value becomes its place in `classes`, as an i64. A
    /// value that is not listed is an error.
    ///
    /// A column that was opened with an [`unknown`](crate::OpenOptions::unknown) class gives such values that class. It
    /// comes last if it is not listed.
    pub fn with_classes(&self, column: &str, classes: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let (mut classes, mut seen): (Vec<String>, _) = (classes.into_iter().map(Into::into).collect(), HashSet::new());
        if let Some(name) = classes.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::usage(format!("the class {} is listed twice", quoted(name))));
        }
        let old = self.column(column)?;
        if old.dtype().is_float() || old.unit_field()?.row_elements() == 0 {
            return Err(old.fault(format!("it holds {}, and only text and integers have classes", old.dtype())));
        }
        let unknown = old.view().recipe.unknown.as_ref();
        classes.extend(unknown.filter(|unknown| !classes.contains(unknown)).cloned());
        let remedy = "classes given; list it, or name a class for such values with --unknown (unknown=)";
        let new = old.code(&classes.into(), unknown.map(String::as_str), remedy)?;
        let columns = self.columns.iter().map(|it| if it.name() == column { &new } else { it });
        Ok(self.with_columns(Vec::from_iter(columns.cloned())))
    }
}

impl Column {
    /// Its text or its whole numbers as places in `classes`. Any other value gets the class `unknown`, if that is among
    /// them. Otherwise it is an error, which ends with `remedy`.
    pub(super) fn code(&self, classes: &Arc<[String]>, unknown: Option<&str>, remedy: &str) -> Result<Self> {
        if self.view().classes.as_ref() == Some(classes) {
            return Ok(self.clone());
        }
        memory::require((classes.len() + self.classes().map_or(0, <[_]>::len)) * VALUE_BYTES, PURPOSE)?;
        let known: HashMap<_, _> = classes.iter().map(|name| (name.as_str(), name)).collect();
        let other = unknown.and_then(|name| known.get(name).copied());
        // pandas writes the integers of a column with gaps as 7.0, and those of one without as 7.
        let respelt = |name: &str| match name.strip_suffix(".0") {
            Some(digits) => digits.parse::<i64>().ok().and_then(|_| known.get(digits)),
            None => name.parse::<i64>().ok().and_then(|_| known.get(&*format!("{name}.0"))),
        };
        let class = |name: &str| known.get(name).or_else(|| respelt(name)).copied().or(other);
        let unseen = |row, name: &str| {
            let (name, count) = (quoted(name), classes.len());
            self.fault_at(row, format!("it holds {name}, which is not among the {count} {remedy}"))
        };

        let (wide, mut stored) = (self.as_integers()?, Vec::new());
        if let Some(names) = self.classes() {
            for (code, name) in (0..).zip(names) {
                watch::check_turn(code as u64)?;
                stored.extend(class(name).map(|class| (code, class)));
            }
            // A class that no row has, as in a part of a split, needs no place.
            if stored.len() < names.len() {
                let mut is_lost = vec![true; names.len()];
                stored.iter().for_each(|&(code, _)| is_lost[code as usize] = false);
                self.each_element(|row, code| match read::<i64>(code) as usize {
                    code if is_lost.get(code) == Some(&true) => Err(unseen(row, &names[code])),
                    _ => Ok(()),
                })?;
            }
        } else {
            wide.each_new_value(|row, value| {
                let name = value.to_string();
                memory::push(&mut stored, (value, class(&name).ok_or_else(|| unseen(row, &name))?), PURPOSE)
            })?;
        }
        if stored.len() > 2 && stored.iter().all(|&(_, class)| Some(class) == other) {
            let (name, place) = (quoted(self.name()), self.place());
            log::warn!("column {name}: none of its values {place} is a known class, so all get the unknown one");
        }
        let code = |views: Vec<&View>| {
            let coded = views[0].recode(self.name(), stored.iter().copied(), classes)?;
            Ok(View { unit: None, recipe: self.view().recipe.clone(), ..coded })
        };
        Self::made_from(&[&wide], self.name().into(), DType::I64, self.shape().into(), code)
    }

    /// It with the class `unknown`. If it had no classes, its whole numbers name them, in the order of text.
    pub(super) fn with_unknown(&self, unknown: &str) -> Result<Self> {
        let mut classes = self.classes().unwrap_or_default().to_vec();
        if self.classes().is_none() {
            let name = |_, value: i64| memory::push(&mut classes, value.to_string(), PURPOSE);
            self.as_integers()?.each_new_value(name)?;
        }
        if !classes.iter().any(|name| name == unknown) {
            classes.push(unknown.into());
        }
        if self.classes().is_none() {
            classes.sort_unstable();
        }
        Ok(self.code(&classes.into(), None, "classes")?.with_recipe(|recipe| recipe.unknown = Some(unknown.into())))
    }

    /// Calls `visit` with the first row and the value of each different element of a column of i64.
    fn each_new_value(&self, mut visit: impl FnMut(u64, i64) -> Result<()>) -> Result<()> {
        let mut seen = HashSet::new();
        self.each_element(|row, element| {
            if seen.len() == seen.capacity() {
                memory::require(seen.len() * VALUE_BYTES, PURPOSE)?;
                seen.reserve(1);
            }
            let value = read(element);
            if seen.insert(value) { visit(row, value) } else { Ok(()) }
        })
    }
}
