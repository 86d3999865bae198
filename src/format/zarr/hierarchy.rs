//! A store's groups and arrays. Each is read when it is first asked for, and no array's folder is ever listed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;

use serde_json::Value;

use super::chunks::Chunks;
use super::described::Described;
use super::documents::{self, Entries, Entry, Version, is_member, join};
use super::element::{self, Element};
use super::text;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::Array;
use crate::format::grid::Grid;
use crate::format::members::MAX_MEMBERS;
use crate::format::tree::{Found, Node, Tree, Unapplied};
use crate::parallel;
use crate::store::Location;

/// So many members' metadata is asked for at once, since a store may be far away.
const REQUESTS: usize = 16;

pub(super) struct Hierarchy {
    given: Location,
    /// Chunks are opened later, when the program may have another working directory.
    root: Location,
    version: Version,
    /// None where nothing was found.
    known: RefCell<BTreeMap<String, Option<Rc<Entry>>>>,
    unapplied: Unapplied,
}

impl Hierarchy {
    pub fn open(folder: &Location) -> Result<Self> {
        let root = folder.resolved().unwrap_or_else(|| folder.clone());
        for version in [Version::Three, Version::Two] {
            let entries = documents::read(&root, version, true)?;
            if !entries.is_empty() {
                let (known, unapplied) = Default::default();
                let hierarchy = Self { given: folder.clone(), root, version, known, unapplied };
                return hierarchy.keep("", entries).map(|()| hierarchy);
            }
        }
        let text = "this Zarr store has no zarr.json, .zarray or .zgroup; copy it again with its hidden files, or open \
                    the arrays in it by their own paths";
        Err(Error::format(folder, FormatKind::Missing.because(text)))
    }

    fn keep(&self, path: &str, entries: Entries) -> Result<()> {
        let mut known = self.known.borrow_mut();
        known.insert(path.into(), None);
        for (below, entry) in entries {
            // Consolidated metadata may name an array and not the groups above it.
            for (end, _) in below.match_indices('/') {
                let implied = || Entry::Group { attributes: Default::default(), is_consolidated: true };
                known.entry(join(path, &below[..end])).or_insert_with(|| Some(implied().into()));
            }
            known.insert(join(path, &below), Some(entry.into()));
            self.limit(known.len())?;
        }
        Ok(())
    }

    fn limit(&self, members: usize) -> Result<()> {
        let text = || format!("it has over {MAX_MEMBERS} members; open the arrays or groups in it by their own paths");
        if members > MAX_MEMBERS { Err(Error::format(&self.given, FormatKind::Limit.because(text()))) } else { Ok(()) }
    }

    fn entry(&self, path: &str) -> Result<Option<Rc<Entry>>> {
        let known = || self.known.borrow().get(path).cloned();
        if known().is_none() && is_member(path) {
            let parent = self.entry(path.rsplit_once('/').map_or("", |(parent, _)| parent))?;
            if let Some(Entry::Group { is_consolidated: false, .. }) = parent.as_deref() {
                self.keep(path, read_member(&self.root, self.version, path)?)?;
            }
        }
        Ok(known().flatten())
    }

    /// Reads the members of a group that is not consolidated.
    fn list(&self, group: &str) -> Result<()> {
        let names = self.root.join(group).names()?;
        self.limit(names.len())?;
        let is_metadata = |name: &&str| ["zarr.json", ".zgroup", ".zattrs", ".zmetadata"].contains(name);
        let paths =
            names.iter().filter_map(|name| name.to_str()).filter(|it| !is_metadata(it)).map(|it| join(group, it));
        let paths = Vec::from_iter(paths.filter(|path| !self.known.borrow().contains_key(path)));
        let (root, version) = (&self.root, self.version);
        let members = parallel::map(paths.len(), REQUESTS, |index| read_member(root, version, &paths[index]))?;
        paths.iter().zip(members).try_for_each(|(path, entries)| self.keep(path, entries))
    }

    fn describe(&self, path: &str) -> Found<(Described, Chunks)> {
        let entry = self.entry(path)?;
        let Some(Entry::Array { document, head, .. }) = entry.as_deref() else {
            return Ok(Err(FormatKind::Missing.because("there is no array of this name")));
        };
        match Described::parse(document, self.version) {
            Ok(described) => {
                let chunks = Chunks::new(self.root.join(path), head.clone(), &described);
                Ok(Ok((described, chunks)))
            }
            Err(reason) if reason.kind == FormatKind::Damaged => {
                Err(Error::format(&head.location, reason.within(format_args!("array {}", quoted(&self.name(path))))))
            }
            Err(reason) => Ok(Err(reason)),
        }
    }

    /// What messages call an array.
    fn name(&self, path: &str) -> String {
        if path.is_empty() {
            self.root.path().file_name().unwrap_or_default().to_string_lossy().into()
        } else {
            path.into()
        }
    }
}

fn read_member(root: &Location, version: Version, path: &str) -> Result<Entries> {
    let folder = root.join(path);
    let other = |text: &str| Ok(vec![(String::new(), Entry::Other(FormatKind::Unsupported.because(text)))]);
    let entries = documents::read(&folder, version, false)?;
    let is_hidden = path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    let leads_back = || {
        let target = |path: &Path| root.join(path).resolved().map(|it| it.path().to_owned());
        target(path.as_ref())
            .is_some_and(|own| Path::new(path).ancestors().skip(1).any(|it| target(it).as_ref() == Some(&own)))
    };
    match entries.first() {
        None if !is_hidden && folder.is_folder() => {
            other("this folder has no metadata in its group's Zarr format; copy it again, or open it by its own path")
        }
        Some((_, Entry::Group { .. })) if leads_back() => other("it is a link to a group that it lies in"),
        _ => Ok(entries),
    }
}

impl Tree for Hierarchy {
    fn path(&self) -> &Path {
        self.given.path()
    }

    fn node(&self, path: &str) -> Result<Option<Node>> {
        Ok(self.entry(path)?.map(|entry| match &*entry {
            Entry::Group { .. } => Node::Group,
            Entry::Array { .. } => Node::Array,
            Entry::Other(reason) => Node::Other(reason.clone()),
        }))
    }

    fn children(&self, group: &str) -> Result<Vec<String>> {
        match self.entry(group)?.as_deref() {
            Some(Entry::Group { is_consolidated: true, .. }) => {}
            Some(Entry::Group { is_consolidated: false, .. }) => self.list(group)?,
            _ => return Ok(Vec::new()),
        }
        let (known, prefix) = (self.known.borrow(), if group.is_empty() { String::new() } else { format!("{group}/") });
        let below = known.range(prefix.clone()..).filter(|(_, entry)| entry.is_some());
        let names = below.map_while(|(path, _)| path.strip_prefix(&prefix));
        Ok(names.filter(|name| !name.is_empty() && !name.contains('/')).map(String::from).collect())
    }

    fn attribute(&self, path: &str, name: &str) -> Result<Option<Value>> {
        Ok(match self.entry(path)?.as_deref() {
            Some(Entry::Array { attributes, document, .. }) if name == "_FillValue" => {
                element::masked_value(attributes, document, self.version)
            }
            Some(Entry::Array { attributes, .. } | Entry::Group { attributes, .. }) => {
                attributes.get(name).filter(|value| !value.is_null()).cloned()
            }
            _ => None,
        })
    }

    fn array(&self, path: &str) -> Found<Array> {
        let array = self.describe(path)?.and_then(|(Described { element, fill, shape, codecs, .. }, chunks)| {
            let Element::Number(dtype) = element else {
                return Err(FormatKind::Unsupported.because("it holds text; save integer codes in its place"));
            };
            let grid = Grid {
                name: self.name(path),
                dtype,
                shape,
                chunk_shape: codecs.chunk_shape,
                axes: codecs.axes,
                big_endian: codecs.big_endian,
                fill,
                filters: codecs.filters,
                places: Box::new(chunks),
            };
            grid.into_array()
        });
        if array.is_ok() {
            self.unapplied.warn(self.path(), &self.name(path), |name| self.attribute(path, name))?;
        }
        Ok(array)
    }

    fn strings(&self, path: &str) -> Found<Vec<String>> {
        match self.describe(path)? {
            Ok((described, chunks)) => text::read(&self.name(path), &described, &chunks),
            Err(reason) => Ok(Err(reason)),
        }
    }
}
