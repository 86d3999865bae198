//! Sparse columns that are sliced, and have none of the steps that apply in the order written.
//!
//! Their rows stay sparse in the cache, but a budget counts them as dense, since the order follows from what it holds.

use std::collections::HashSet;
use std::sync::Arc;

use crate::dataset::Dataset;
use crate::error::Result;
use crate::transform::steps::Route;
use crate::transform::{Col, Transform};

/// Whether the gather can make `transform`'s rows from a sparse column's entries.
pub(super) fn takes_entries(transform: &Transform) -> bool {
    match &transform.steps {
        Some(steps) => matches!(steps.route, Route::Picked(_)),
        None => transform.stored.row_shape() == transform.delivered.row_shape() && transform.frames() == 1,
    }
}

/// A column whose slices are gathered from its entries.
pub(super) struct Sliced<'a> {
    pub name: &'a str,
    pub row_bytes: u64,
    /// Whether another output takes the entries too, so that the budget counts them as well.
    pub is_shared: bool,
}

/// Gives steps to the slices that can stay sparse, and names their columns.
pub(super) fn keep_sparse<'a>(
    data: &Dataset,
    wanted: &'a [Col],
    transforms: &mut [Option<Transform>],
) -> Result<Vec<Sliced<'a>>> {
    let is_slice = |it: &Transform| it.steps.is_none() && it.part.len() < it.stored.row_bytes();
    let names = wanted.iter().zip(&*transforms).filter(|(_, it)| it.as_ref().is_some_and(is_slice));
    let (names, mut seen, mut kept) = (Vec::from_iter(names.map(|(it, _)| it.name())), HashSet::new(), Vec::new());
    for name in names.into_iter().filter(|&name| seen.insert(name)) {
        let view = data.column(name)?.view();
        let Some(sparse) = view.sparse()? else { continue };
        let own = wanted.iter().zip(&mut *transforms).filter(|(it, _)| it.name() == name && it.spliced().is_none());
        let (whole, parts): (Vec<_>, Vec<_>) = own.filter_map(|(_, it)| it.as_mut()).partition(|it| takes_entries(it));
        // Where one output needs dense rows, the others share them.
        let steps = parts.iter().map(|it| it.plain_steps().filter(|_| is_slice(it)));
        let Some(steps) = steps.collect::<Option<Vec<_>>>().filter(|it| !it.is_empty()) else { continue };
        // A fill must fit the room of dense rows, whichever rows it has.
        let longest = sparse.starts.windows(2).map(|pair| pair[1] - pair[0]).max().unwrap_or(0);
        if !whole.is_empty() || longest * sparse.entry_bytes + 8 <= view.row_bytes {
            parts.into_iter().zip(steps).for_each(|(it, steps)| it.steps = Some(Arc::new(steps)));
            kept.push(Sliced { name, row_bytes: view.row_bytes, is_shared: !whole.is_empty() });
        }
    }
    Ok(kept)
}
