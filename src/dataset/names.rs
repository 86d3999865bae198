//! The names of a row's elements, such as genes, by which shards and test sets are aligned.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::Column;
use crate::error::{ColumnKind, Result, quoted};
use crate::view::View;

impl Column {
    /// For a matrix of AnnData, the name of each element of a row: its genes, or the columns of a frame in `obsm`.
    /// [`Col::select`](crate::Col::select) takes them.
    pub fn names(&self) -> Option<&[String]> {
        self.shared_names().map(|names| &names[..])
    }

    /// A packed file may say anything, so its names count only if they fit.
    fn shared_names(&self) -> Option<&Arc<[String]>> {
        self.view().names().filter(|names| !names.is_empty() && self.shape().get(1..) == Some(&[names.len() as u64]))
    }

    /// Puts the elements of each shard in the order of the first one's names. Other sets of names are refused.
    pub(super) fn share_names(shards: &mut [Self]) -> Result<()> {
        let Some(first) = shards.iter().find(|shard| shard.names().is_some()).cloned() else { return Ok(()) };
        let due = first.shared_names().expect("it has names");
        let refuse = |text: String| Err(first.fault(ColumnKind::ShardsDisagree.because(text)));
        for shard in shards {
            let (here, there) = (first.place(), shard.place());
            let Some(own) = shard.names() else {
                return refuse(format!(
                    "its elements have names {here} but none {there}, so they cannot be matched; if they are the same, \
                     open the latter with the former as --like (like=)"
                ));
            };
            if own == &due[..] {
                continue;
            }
            for (has, here, lacks, there) in [(&due[..], &here, own, &there), (own, &there, due, &here)] {
                let lacks = HashSet::<&String>::from_iter(lacks);
                let mut extra = has.iter().filter(|name| !lacks.contains(name));
                if let Some(name) = extra.next() {
                    return refuse(format!(
                        "its shards must have the same names, but {} of those {here}, such as {}, are not {there}; give \
                         data with the names that you want as --like (like=), or leave it out with --skip (skip=)",
                        1 + extra.count(),
                        quoted(name)
                    ));
                }
            }
            *shard = shard.aligned(due, &here, false)?;
        }
        Ok(())
    }

    /// It with the elements `due`, which are those of the data at `place`. Any that it lacks are an error, or `zeros`.
    pub(super) fn aligned(&self, due: &Arc<[String]>, place: &str, zeros: bool) -> Result<Self> {
        let (column, here) = (quoted(self.name()), self.place());
        let Some(own) = self.names() else {
            if self.shape().get(1..) == Some(&[due.len() as u64]) {
                log::warn!("column {column}: its elements have no names {here}, and are taken to be those {place}");
            }
            return Ok(self.clone());
        };
        if own == &due[..] || due.is_empty() {
            return Ok(self.clone());
        }
        let refuse = |text: String| Err(self.fault(ColumnKind::ShardsDisagree.because(text)));
        let twice = |name: &str, place: &str| {
            let remedy = "make the names unique, as var_names_make_unique() does";
            refuse(format!("the name {} comes twice {place}, so it cannot be matched; {remedy}", quoted(name)))
        };
        // None for a name that comes twice.
        let mut places = HashMap::new();
        (0u32..)
            .zip(own)
            .for_each(|(nth, name)| _ = places.entry(name).and_modify(|it| *it = None).or_insert(Some(nth)));
        let (mut seen, mut sources) = (HashSet::new(), Vec::new());
        for name in &due[..] {
            match places.get(name) {
                _ if !seen.insert(name) => return twice(name, place),
                Some(None) => return twice(name, &here),
                found => sources.push(found.copied().flatten()),
            }
        }
        if let Some(first) = sources.iter().position(Option::is_none) {
            let (count, name) = (sources.iter().filter(|source| source.is_none()).count(), quoted(&due[first]));
            let lack = format!("{count} of the {} names {place}, such as {name}, are not {here}", due.len());
            if !zeros || count == due.len() {
                return refuse(format!("{lack}; if only some are missing, --fill 0 (fill=0) makes them zeros"));
            }
            log::warn!("column {column}: {lack}, and are zeros");
        }
        let (sources, shape) = (Arc::from(sources), vec![self.shape()[0], due.len() as u64]);
        let rearrange = |views: Vec<&View>| views[0].rearrange(self.dtype(), &sources, due);
        Self::made_from(&[self], self.name().into(), self.dtype(), shape, rearrange)
    }
}
