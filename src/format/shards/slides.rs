//! Arrays that slide against each other. The arrays of an `.npz` or the like need not have the same rows, so nothing
//! is filled there, and only what would pass for whole rows is refused.

use std::collections::HashMap;

use super::shard::Shard;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::watch;

/// Fails where a file's two arrays have the same rows, and so do their columns, but an earlier file has only one.
pub(super) fn refuse(shards: &[Shard]) -> Result<()> {
    fn with_rows(shard: &Shard) -> impl Iterator<Item = (&str, u64)> {
        shard
            .arrays
            .iter()
            .filter_map(|(name, array)| Some((name.as_str(), *array.shape.first().filter(|&&it| it > 0)?)))
    }

    let mut totals = HashMap::<_, u64>::new();
    for (name, rows) in shards.iter().flat_map(with_rows) {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(rows);
    }
    // For each column, its rows and its files so far.
    let mut starts = HashMap::<_, (u64, usize)>::new();
    for (index, shard) in shards.iter().enumerate() {
        watch::check()?;
        let mut alike = HashMap::new();
        for (name, rows) in with_rows(shard) {
            let next = starts.entry(name).or_default();
            let start = std::mem::replace(next, (next.0.saturating_add(rows), next.1 + 1));
            let (other, other_start) = *alike.entry((rows, totals[name])).or_insert((name, start));
            if start.0 == other_start.0 || start.1 == other_start.1 {
                continue;
            }
            let [has, lacks] = if start.1 > other_start.1 { [name, other] } else { [other, name] };
            let lacking = shards[..index].iter().find(|it| it.array(has).is_some() && it.array(lacks).is_none());
            let (has, lacks) = (quoted(has), quoted(lacks));
            let reason = format!(
                "it has {has} but not {lacks}, so the rows of {:?}, which has both, would be torn apart; give every \
                 shard both, or leave this one out",
                shard.path
            );
            return Err(Error::format(&lacking.unwrap_or(shard).path, FormatKind::Missing.because(reason)));
        }
    }
    Ok(())
}
