//! A column of lists is ragged in all its shards, unless they all have one length.

use std::collections::{HashMap, HashSet};

use super::shard::Shard;
use crate::error::Result;
use crate::watch;

pub(super) fn make_ragged(shards: &mut [Shard]) -> Result<()> {
    let (mut lengths, mut ragged) = (HashMap::new(), HashSet::new());
    for shard in shards.iter().filter(|shard| shard.rows.is_some()) {
        watch::check()?;
        for (name, array) in &shard.arrays {
            let mut differs = |length| *lengths.entry(name).or_insert(length) != length;
            if array.view.ragged().is_some() || (shard.lists.contains_key(name) && differs(array.shape.get(1))) {
                ragged.insert(name.clone());
            }
        }
    }
    for Shard { arrays, lists, .. } in shards.iter_mut().filter(|shard| shard.rows.is_some()) {
        for (name, array) in arrays.iter_mut().filter(|(name, it)| ragged.contains(name) && it.view.row_bytes > 0) {
            let Some(length) = array.shape.get_mut(1).map(std::mem::take) else { continue };
            let filled = lists.remove(name).unwrap_or_default();
            array.view = array.view.as_ragged(length, array.view.row_bytes / length).emptying(filled);
        }
    }
    Ok(())
}
