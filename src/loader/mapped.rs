//! The files from which columns are gathered in place.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use super::streamed::{Footprint, Pace, Streamed};
use crate::device::{Backend, InPlace, Memory, STAGING_BYTES};
use crate::error::Result;
use crate::source::{Extent, Source};
use crate::store::{File, Mapped, merge};
use crate::{memory, watch};

const PURPOSE: &str = "the list of a column's extents";
/// Extents this near each other are mapped in together. A page fault takes in as much.
const GAP_BYTES: u64 = 64 << 10;
/// A shorter stretch among others is left to page faults, which cost no more than a system call for it would.
const POPULATED_BYTES: u64 = 256 << 10;

/// What must be done for those files, since no load reads them.
#[derive(Default)]
pub(super) struct MappedFiles {
    /// Each file, with the stretches of it that hold extents which stay mapped in.
    files: Vec<(Mapped, Vec<Range<u64>>)>,
    /// Each file's place in `files`, by its address.
    places: HashMap<usize, usize>,
    /// The resident extents that have checksums, cut so that none is more than one task's work.
    checked: Vec<Extent>,
    /// The streamed columns for which each fill has something to do, by their index among the supplies.
    streamed: HashMap<usize, Arc<Streamed>>,
    pace: Pace,
}

/// A column where it lies, or why it is copied.
pub(super) type Placed = std::result::Result<InPlace, &'static str>;

/// The extents of `source`, if they are all mapped and the device's policy is to leave them there.
fn usable(source: &dyn Source, backend: &dyn Backend) -> Result<std::result::Result<Vec<Extent>, &'static str>> {
    let Some(pays) = backend.policy().gathers_in_place else {
        return Ok(Err("the device gathers from its own memory"));
    };
    let Some(extents) = source.extents()? else { return Ok(Err("its rows are decoded, computed or picked")) };
    Ok(if extents.is_empty() || by_file(&extents).any(|alike| alike[0].file.mapping().is_none()) {
        Err("it is not in a mapped file")
    } else if extents.len() > InPlace::MAX_RUNS || !pays(extents.iter().map(Extent::len).sum(), extents.len() as u64) {
        Err("it lies in a great many short pieces")
    } else {
        Ok(extents)
    })
}

fn by_file(extents: &[Extent]) -> impl Iterator<Item = &[Extent]> {
    extents.chunk_by(|extent, next| Arc::ptr_eq(&extent.file, &next.file))
}

impl MappedFiles {
    /// The bytes of a resident `source` where they lie.
    pub fn add(&mut self, source: &dyn Source, backend: &dyn Backend) -> Result<Placed> {
        let extents = match usable(source, backend)? {
            Ok(extents) => extents,
            Err(why) => return Ok(Err(why)),
        };
        for extent in extents.iter().filter(|extent| extent.checks.is_some()) {
            for start in (0..extent.len()).step_by(STAGING_BYTES) {
                let part = extent.part(start..extent.len().min(start + STAGING_BYTES as u64));
                memory::push(&mut self.checked, part, PURPOSE)?;
            }
        }
        self.map(&extents, true).map(Ok)
    }

    /// As [`add`](Self::add), for the streamed supply `column`, of which each fill takes about `fill`.
    pub fn add_streamed(
        &mut self,
        column: usize,
        source: &dyn Source,
        fill: Footprint,
        backend: &dyn Backend,
    ) -> Result<Placed> {
        let extents = match usable(source, backend)? {
            Ok(extents) => extents,
            Err(why) => return Ok(Err(why)),
        };
        let stays = fill.covers(&extents);
        if !stays && !fill.pays(by_file(&extents).count()) {
            return Ok(Err("its blocks are too short to be mapped in for each fill"));
        }
        let in_place = self.map(&extents, stays)?;
        if !stays || extents.iter().any(|extent| extent.checks.is_some()) {
            self.streamed.insert(column, Streamed::new(extents, stays)?.into());
        }
        Ok(Ok(in_place))
    }

    /// Notes the files of a column, and its stretches of them if it `stays` mapped in.
    fn map(&mut self, extents: &[Extent], stays: bool) -> Result<InPlace> {
        // The column's own list of mappings, and the place in it of each of `files`.
        let (mut mappings, mut own) = (Vec::new(), HashMap::new());
        for (turn, alike) in (0..).zip(by_file(extents)) {
            watch::check_turn(turn)?;
            let place = self.note(&alike[0].file, if stays { alike } else { &[] })?;
            own.entry(place).or_insert_with(|| {
                mappings.push(Memory::lent(self.files[place].0.clone(), Mapped::bytes));
                mappings.len() - 1
            });
        }
        own.keys().for_each(|&place| merge(&mut self.files[place].1, GAP_BYTES));
        let runs = by_file(extents).flat_map(|alike| {
            let mapping = own[&self.places[&Arc::as_ptr(&alike[0].file).addr()]];
            alike.iter().map(move |extent| (mapping, extent.bytes.clone()))
        });
        InPlace::new(mappings, extents.len(), runs)
    }

    /// Notes extents of one file, and gives that file's place.
    fn note(&mut self, file: &Arc<File>, extents: &[Extent]) -> Result<usize> {
        let place = *self.places.entry(Arc::as_ptr(file).addr()).or_insert_with(|| {
            self.files.push((Mapped::new(file).expect("it has a mapping"), Vec::new()));
            self.files.len() - 1
        });
        let stretches = &mut self.files[place].1;
        for extent in extents {
            match stretches.last_mut() {
                Some(last) if (last.end..=last.end + GAP_BYTES).contains(&extent.bytes.start) => {
                    last.end = extent.bytes.end
                }
                _ => memory::push(stretches, extent.bytes.clone(), PURPOSE)?,
            }
        }
        Ok(place)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Fails if one has changed, before a gather can fault on it.
    pub fn check(&self) -> Result<()> {
        self.files.iter().try_for_each(|(file, _)| file.check())
    }

    /// As [`check`](Self::check), for the files of columns that stay mapped in, which a load may not look at.
    pub fn check_unread(&self) -> Result<()> {
        self.files.iter().filter(|(_, stretches)| !stretches.is_empty()).try_for_each(|(file, _)| file.check())
    }

    /// As [`check`](Self::check), but only so often that it costs next to nothing.
    pub fn check_now_and_then(&self) -> Result<()> {
        if self.is_empty() { Ok(()) } else { self.pace.run(|| self.check()) }
    }

    /// What each fill does for the supply `column`, if that is streamed in place and there is anything.
    pub fn streamed(&self, column: usize) -> Option<&Arc<Streamed>> {
        self.streamed.get(&column)
    }

    /// The resident extents that must be verified before any row is delivered.
    pub fn checked(&self) -> &[Extent] {
        &self.checked
    }

    /// Maps the extents in, in file order, while `go_on`. A shuffle would fault them in at random.
    pub fn populate(&self, go_on: &dyn Fn() -> bool) {
        for (file, stretches) in &self.files {
            let is_long = |bytes: &&Range<u64>| stretches.len() == 1 || bytes.end - bytes.start >= POPULATED_BYTES;
            for some in stretches.chunks(256).take_while(|_| go_on()) {
                let (long, short): (Vec<_>, Vec<_>) = some.iter().partition(is_long);
                if short.last().is_some_and(|bytes| !file.is_at_hand(bytes.end - 1)) {
                    file.fetch(short.into_iter().cloned().collect());
                }
                long.into_iter().for_each(|bytes| file.populate(bytes.start as usize..bytes.end as usize, go_on));
            }
        }
    }
}
