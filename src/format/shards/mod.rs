//! Makes the files of one call agree, so that columns of one name can be joined end to end and rows stay whole.

mod gaps;
mod lists;
mod partitions;
mod shard;
mod slides;
mod splits;
mod tables;
mod widen;

use std::collections::HashSet;

use super::table::{NULLS, SKIP, TableOptions, nothing_to_read};
use crate::error::{Error, FormatKind, Result, quoted};
pub(super) use partitions::{Partitioned, add_keys};
pub(super) use shard::Shard;
pub(super) use splits::{split_named, warn_of_joined_splits};

/// Afterwards every shard of a table has all its columns, each of one type, but for those that another table gives.
pub(super) fn align(shards: &mut [Shard], options: &TableOptions) -> Result<()> {
    empty_out(shards);
    lists::make_ragged(shards)?;
    widen::widen(shards)?;
    let tables = tables::group(shards)?;
    gaps::close(&tables.files, shards, options)?;
    require_columns(shards, options)?;
    slides::refuse(shards)?;
    tables.drop_copies(shards);
    Ok(())
}

/// A shard without rows has no say in its table's columns or their types, which its writer could only guess.
fn empty_out(shards: &mut [Shard]) {
    let is_empty = |shard: &Shard| shard.rows == Some(0);
    if !shards.iter().any(is_empty) {
        return;
    }
    let others = shards.iter().filter(|shard| !is_empty(shard));
    let names = HashSet::<String>::from_iter(others.flat_map(Shard::names).map(str::to_owned));
    for shard in shards.iter_mut().filter(|shard| is_empty(shard)) {
        if shard.names().any(|name| names.contains(name)) {
            (shard.arrays, shard.left_out) = (Vec::new(), Vec::new());
        }
    }
}

/// The readers let columns of nulls pass, since other shards may give them a type. These got none.
fn require_columns(shards: &[Shard], options: &TableOptions) -> Result<()> {
    for shard in shards {
        let is_named = |name: &String| options.fills.contains_key(name) || options.times.contains(name);
        let is_wanted = |name: &String| options.wants(name) || is_named(name) || shard.picked.as_ref() == Some(name);
        if let Some((name, holds)) = shard.left_out.iter().find(|(name, _)| is_wanted(name)) {
            let remedy = match holds == NULLS {
                true => {
                    format!("so it has no type; save it with one, give a training set as --like (like=), or {SKIP}")
                }
                false if options.fills.contains_key(name) => "and only numbers can be filled".into(),
                false => "and only numbers and text can be read".into(),
            };
            let reason = format!("column {} holds {holds}, {remedy}", quoted(name));
            return Err(Error::format(&shard.path, FormatKind::Unsupported.because(reason)));
        }
        if shard.arrays.is_empty() && !shard.left_out.is_empty() {
            return Err(nothing_to_read(&shard.path, &shard.left_out));
        }
    }
    Ok(())
}
