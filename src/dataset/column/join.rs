//! Shards end to end as one column, once they are seen or made to agree.

use std::collections::BTreeSet;
use std::mem::replace;
use std::sync::Arc;

use super::{Column, Origin};
use crate::dataset::numbering::Numbering;
use crate::error::{ColumnKind, Result, quoted};
use crate::tile::shape_bytes;
use crate::view::{Picks, TimeUnit, View};

const TOO_LARGE_TOGETHER: &str = "its shards together are too large to address";

impl Column {
    /// Joins columns of one name, at least one, end to end. `share` is as for [`Numbering::join`].
    pub(in crate::dataset) fn join(mut shards: Vec<Self>, share: bool) -> Result<Self> {
        if shards.len() == 1 {
            return Ok(shards.remove(0));
        }
        Self::share_names(&mut shards)?;
        Self::share_raggedness(&mut shards)?;
        Self::share_classes(&mut shards)?;
        let first = &shards[0];
        let differs = |shard: &&Self| {
            shard.dtype != first.dtype
                || shard.shape.get(1..) != first.shape.get(1..)
                || shard.is_ragged() != first.is_ragged()
        };
        if let Some(other) = shards.iter().find(differs) {
            let [first_is, other_is] =
                [first, other].map(|it| format!("{} {} {}", it.dtype, it.shape_text(), it.place()));
            return Err(first.fault(ColumnKind::ShardsDisagree.because(format!(
                "its shards must agree in dtype and row shape, but it is {first_is} and {other_is}; to make them \
                 separate columns, name each as NAME=PATH"
            ))));
        }
        Self::check_units(&shards)?;
        let mut shape = first.shape.clone();
        if let Some(rows) = shape.first_mut() {
            *rows = shards.iter().fold(0, |rows: u64, shard| rows.saturating_add(shard.shape[0]));
        }
        let bytes = shards.iter().try_fold(0u64, |bytes, shard| bytes.checked_add(shard.bytes()));
        let (Some(_), Some(_)) = (bytes, shape_bytes(first.dtype, &shape)) else {
            return Err(first.fault(ColumnKind::Limit.because(TOO_LARGE_TOGETHER)));
        };
        let view = View::join(&Vec::from_iter(shards.iter().map(|shard| &shard.view)));
        let origin =
            shards.iter().any(|shard| shard.origin.is_some()).then(|| Self::join_origins(&shards)).transpose()?;
        let numbering = Numbering::join(&Vec::from_iter(shards.iter().map(Self::numbering)), share)?;
        let file = shards.iter().find_map(|shard| shard.file.clone());
        let (mut seams, mut levels, mut start) = (Vec::new(), Vec::new(), 0u64);
        for shard in &shards {
            seams.extend(shard.seams.iter().map(|seam| start + seam));
            levels.extend(shard.levels.iter().flat_map(|it| it.iter()).map(|&(end, value)| (start + end, value)));
            start = start.saturating_add(shard.whole().rows);
        }
        let levels = shards.iter().all(|shard| shard.levels.is_some()).then(|| levels.into());
        let (count, seams) = (shards.iter().map(|shard| shard.shards).sum(), seams.into());
        Self { shape, view, file, shards: count, numbering, origin, seams, levels, ..first.clone() }
            .with_segments_of(&shards)
    }

    /// Shards must agree in their unit of time. Plain numbers take the others', as release 1 joined them with durations.
    fn check_units(shards: &[Self]) -> Result<()> {
        let Some((timed, unit)) = shards.iter().find_map(|shard| Some((shard, shard.unit()?))) else { return Ok(()) };
        let describe = |shard: &Self| format!("{} {}", shard.unit().map_or("no unit", TimeUnit::name), shard.place());
        if let Some(other) = shards.iter().find(|shard| shard.unit().is_some_and(|other| other != unit)) {
            let (timed_is, other_is) = (describe(timed), describe(other));
            return Err(timed.fault(ColumnKind::ShardsDisagree.because(format!(
                "its shards must agree in their unit of time, but it has {timed_is} and {other_is}; open the others \
                 with the first as --like (like=)"
            ))));
        }
        if let Some(plain) = shards.iter().find(|shard| shard.unit().is_none()) {
            let (name, plain, timed) = (quoted(&plain.name), plain.place(), describe(timed));
            log::warn!("column {name}: the plain numbers {plain} are taken as times, which are {timed}");
        }
        Ok(())
    }

    /// Where shards differ in their classes, recodes each to the sorted names of all.
    fn share_classes(shards: &mut [Self]) -> Result<()> {
        let Some(coded) = shards.iter().find(|shard| shard.classes().is_some()) else { return Ok(()) };
        if let Some(plain) = shards.iter().find(|shard| shard.classes().is_none()) {
            let (text, numbers) = (coded.place(), plain.place());
            return Err(coded.fault(
                ColumnKind::ShardsDisagree
                    .because(format!("its shards must agree, but it is text {text} and numbers {numbers}")),
            ));
        }
        // Many shards may share one long list, which is then not compared.
        let is_shared = |shard: &Self| shard.classes().map(<[_]>::as_ptr) == coded.classes().map(<[_]>::as_ptr);
        if shards.iter().any(|shard| !is_shared(shard) && shard.classes() != coded.classes()) {
            let names: BTreeSet<_> = shards.iter().filter_map(Self::classes).flatten().collect();
            let names: Arc<[String]> = names.into_iter().cloned().collect();
            for shard in shards {
                *shard = shard.recode(&names)?;
            }
        }
        Ok(())
    }

    /// A column of text, with each code changed to its name's place in `classes`.
    fn recode(&self, classes: &Arc<[String]>) -> Result<Self> {
        let old = self.classes().unwrap_or_default();
        let recode = |views: Vec<&View>| views[0].recode(&self.name, (0..).zip(old), classes);
        Self::made_from(&[self], self.name.clone(), self.dtype, self.shape.clone(), recode)
    }

    /// The wholes of `shards` end to end.
    fn join_origins(shards: &[Self]) -> Result<Origin> {
        let (first, origins): (_, Vec<_>) = (&shards[0], shards.iter().map(Self::origin).collect());
        let rows = origins.iter().fold(0, |rows: u64, origin| rows.saturating_add(origin.whole.rows));
        first.check_numbered(rows.max(origins.iter().fold(0, |all, it| all.saturating_add(it.picks.rows()))))?;
        shape_bytes(first.dtype, &[&[rows], &first.shape[1..]].concat())
            .ok_or_else(|| first.fault(ColumnKind::Limit.because(TOO_LARGE_TOGETHER)))?;
        let whole = View::join(&Vec::from_iter(origins.iter().map(|origin| &origin.whole)));
        let shifted = |next: &mut u64, origin: Origin| Some((replace(next, *next + origin.whole.rows), origin.picks));
        Ok(Origin { whole, picks: Picks::chain(origins.into_iter().scan(0, shifted)) })
    }
}
