//! The options that name columns, which apply once the shards are joined.

use std::collections::HashMap;

use unicode_normalization::UnicodeNormalization;

use super::{Column, Dataset};
use crate::error::{Result, quoted};
use crate::format::OpenOptions;
use crate::view::Fill;

/// More classes than this are ids, which nobody typed and which may well differ only in case.
const MAX_TYPED_CLASSES: usize = 10_000;

impl OpenOptions {
    pub(super) fn arrange(&self, data: Dataset) -> Result<Dataset> {
        let table = &self.table;
        let skipped = table.skip.iter().filter(|name| !table.has_left_out(name));
        let read = table.times.iter().chain(table.fills.keys()).filter(|name| !table.skip.contains(name));
        for name in skipped.chain(&table.codes).chain(read) {
            data.column(name)?;
        }
        let data = self.prepare(&data)?;
        for name in table.times.iter().filter(|name| data.column(name).is_ok_and(|it| it.unit().is_none())) {
            log::warn!("column {} is named in --times (times=), but holds no times, so it has no unit", quoted(name));
        }
        for column in
            table.codes.iter().filter(|&name| table.label.as_ref() != Some(name)).flat_map(|it| data.column(it))
        {
            if column.classes().is_some_and(|classes| classes.len() <= MAX_TYPED_CLASSES) {
                warn_of_look_alikes(column);
            }
        }
        table.label.as_ref().map_or(Ok(data.clone()), |label| self.labelled(data, label))
    }

    /// The columns that are not skipped, each with its unknown class and a note of how it was read.
    pub(super) fn prepare(&self, data: &Dataset) -> Result<Dataset> {
        let table = &self.table;
        let prepare = |column: &Column| {
            let name = column.name().to_owned();
            let column = match &table.unknown {
                Some(unknown) if table.classes.is_some() && table.label.as_ref() == Some(&name) => {
                    column.clone().with_recipe(|recipe| recipe.unknown = Some(unknown.clone()))
                }
                Some(unknown) if column.classes().is_some() || table.codes.contains(&name) => {
                    column.with_unknown(unknown)?
                }
                _ => column.clone(),
            };
            let fill = table.fill_for(&name).filter(|_| column.classes().is_none()).map(Fill::new);
            // What a packed file remembers is how its rows were made.
            Ok(column.with_recipe(|it| (it.fill, it.header) = (it.fill.or(fill), it.header.or(table.header))))
        };
        let kept = data.columns.iter().filter(|column| !table.skip.iter().any(|name| name == column.name()));
        Ok(data.with_columns(kept.map(prepare).collect::<Result<Vec<_>>>()?))
    }

    pub(super) fn labelled(&self, mut data: Dataset, label: &str) -> Result<Dataset> {
        if let Some(classes) = &self.table.classes {
            data = data.with_classes(label, classes)?;
        } else {
            warn_of_look_alikes(data.column(label)?);
        }
        data.with_label(label)
    }
}

fn warn_of_look_alikes(column: &Column) {
    if let Some([one, other]) = column.classes().and_then(look_alike) {
        let (name, one, other) = (quoted(column.name()), quoted(one), quoted(other));
        log::warn!("column {name}: {one} and {other} look alike, but are two classes; spell each one way");
    }
}

/// Two names that differ only in case, spaces, a full stop or their Unicode form.
fn look_alike(names: &[String]) -> Option<[&String; 2]> {
    let mut seen = HashMap::new();
    // Single letters, as in handwriting, differ by their case.
    names.iter().filter(|name| name.len() > 1).find_map(|name| {
        let letters = name.trim_end_matches('.').nfkd().filter(|letter| !letter.is_whitespace());
        Some([seen.insert(letters.flat_map(char::to_lowercase).collect::<String>(), name)?, name])
    })
}
