//! An array's folder: its schemas and fragments.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use super::commits::{self, Stamped};
use super::cursor::{Parsed, damaged};
use super::fragment::{Fragment, Unreadable};
use super::generic;
use super::schema::{Attribute, Region, Schema};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::fork::lock;
use crate::format::{Array, array_bytes};
use crate::store::Location;
use crate::view::{Checksums, Layout};
use crate::{parallel, watch};

#[derive(Debug)]
pub(super) struct Folder {
    pub folder: Location,
    /// The newest.
    pub schema: Arc<Schema>,
    /// Oldest first. There is at least one.
    pub fragments: Vec<Fragment>,
}

impl Folder {
    pub fn open(folder: &Location) -> Result<Self> {
        let (fault, home) = (|reason| Error::format(folder, reason), folder.join("__schema"));
        let stamps = Vec::from_iter(commits::names(&home)?.iter().filter_map(|name| Stamped::parse(name)));
        let Some(newest) = stamps.iter().max() else {
            let old = folder.join("__array_schema.tdb").exists();
            return Err(fault(if old { commits::too_old() } else { damaged("it has no schema") }));
        };
        let schema = Arc::new(generic::read(&home.join(&newest.name), Schema::parse)?);
        let schemas = Mutex::new(HashMap::from([(newest.name.clone(), Arc::clone(&schema))]));
        let find = |name: &str| {
            let mut schemas = lock(&schemas);
            if !schemas.contains_key(name) {
                if name == "__array_schema.tdb" {
                    return Err(fault(commits::too_old()));
                }
                let stamped = stamps.iter().find(|stamped| stamped.name == name);
                let stamped = stamped.ok_or_else(|| fault(damaged(format!("its schema {} is gone", quoted(name)))))?;
                let earlier = generic::read(&home.join(&stamped.name), Schema::parse)?;
                if !earlier.has_layout_of(&schema) {
                    return Err(fault(damaged("its schemas differ in their dimensions")));
                }
                schemas.insert(name.to_owned(), Arc::new(earlier));
            }
            Ok(Arc::clone(&schemas[name]))
        };
        let committed = commits::fragments(folder)?;
        let open = |index: usize| Fragment::open(committed[index].0.clone(), committed[index].1, find);
        let opened = watch::quietly(|| parallel::requests("", folder.is_far(), committed.len(), open))?;
        let fragments = Vec::from_iter(opened.into_iter().flatten());
        if fragments.is_empty() {
            return Err(fault(FormatKind::Missing.because(
                "the array has no committed write; if it was copied, copy the empty files in __commits too",
            )));
        }
        Ok(Self { folder: folder.to_owned(), schema, fragments })
    }

    /// What `open` gives for each fragment. Far ones are asked together.
    pub fn each_fragment<T: Send>(
        &self,
        open: impl Fn(&Fragment) -> Result<T, Unreadable> + Sync,
    ) -> Result<Vec<T>, Unreadable> {
        let task = |index: usize| match open(&self.fragments[index]) {
            Err(Unreadable::Array(error)) => Err(error),
            opened => Ok(opened),
        };
        watch::quietly(|| parallel::requests("", self.folder.is_far(), self.fragments.len(), task))?
            .into_iter()
            .collect()
    }

    pub fn fault(&self, reason: impl Into<Reason>) -> Error {
        Error::format(&self.folder, reason)
    }

    /// The box around all that was written.
    pub fn written(&self) -> Region {
        let join =
            |a: Region, b: Region| a.iter().zip(b).map(|(a, b)| a.start.min(b.start)..a.end.max(b.end)).collect();
        self.fragments.iter().map(|fragment| fragment.region.clone()).reduce(join).expect("there is a fragment")
    }

    /// What its columns cover. `rows` replaces the first dimension.
    pub fn region(&self, rows: Option<Range<u64>>) -> Region {
        let mut region = self.written();
        if self.schema.sparse {
            let declared = |axis: usize| self.schema.current_domain.as_ref().map_or(0, |domain| domain[axis].end);
            region = region.iter().enumerate().map(|(axis, range)| 0..range.end.max(declared(axis))).collect();
        }
        if let Some(rows) = rows {
            region[0] = rows;
        }
        region
    }

    pub fn is_frame(&self) -> bool {
        self.schema.sparse && self.schema.dimensions.len() == 1
    }
}

/// Checks that `attribute` over `region` is a column, and gives the function that completes it from its layout,
/// its block rows and its checksums.
pub(super) fn describe(
    attribute: &Attribute,
    region: &Region,
) -> Parsed<impl FnOnce(Layout, u64, Checksums) -> Array + use<>> {
    let (name, dtype) = (attribute.name.clone(), attribute.dtype()?);
    let values = (attribute.values > 1).then_some(attribute.values.into());
    let shape = Vec::from_iter(region.iter().map(|range| range.end - range.start).chain(values));
    array_bytes(dtype, &shape)?;
    Ok(move |layout, block_rows, checksums| {
        let mut array = Array::new(dtype, shape, layout).named(name);
        (array.view.block_rows, array.view.checksums) = (block_rows, checksums);
        array
    })
}
