//! An open file as a tree.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use hdf5_reader::error::Error as Theirs;
use hdf5_reader::group::Group;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::link::LinkTarget;
use hdf5_reader::{Dataset, Hdf5File};
use serde_json::Value;

use super::element::Element;
use super::fault::{Parsed, damaged, found, needed, unread};
use super::links::{self, Links};
use super::reader::{Addressing, Reader};
use super::stored::Stored;
use super::{attributes, text};
use crate::error::{Result, quoted};
use crate::format::tree::{Found, Node, Tree, Unapplied};
use crate::format::{Array, cut_off, notes};
use crate::store::File;

pub(super) struct Hdf5 {
    file: Arc<File>,
    reader: Arc<Reader>,
    parsed: Hdf5File,
    /// By path, those that have been looked into.
    groups: RefCell<HashMap<String, Rc<Listed>>>,
    unapplied: Unapplied,
}

struct Listed {
    group: Group,
    links: Links,
    parent: Option<Rc<Listed>>,
}

enum Object {
    Group(Group),
    Dataset(Box<Dataset>),
}

impl Hdf5 {
    pub fn open(file: Arc<File>) -> Result<Self> {
        let reader = Arc::new(Reader::new(&file)?);
        let parsed = needed(&file, "", || match Hdf5File::from_storage(reader.clone()) {
            Err(Theirs::UnexpectedEof { needed, available, .. }) => {
                Err(cut_off(&file, "its header", file.len() + needed.saturating_sub(available)).into())
            }
            parsed => Ok(parsed?),
        })?;
        let superblock = parsed.superblock();
        if superblock.eof_address > file.len() {
            return Err(cut_off(&file, "its data", superblock.eof_address));
        }
        // Older versions do not keep this flag.
        if superblock.version >= 3 && superblock.consistency_flags & 1 != 0 {
            notes::warn(file.path(), "its writer has not closed it, so rows may be missing or unwritten");
        }
        Ok(Self { file, reader, parsed, groups: RefCell::default(), unapplied: Unapplied::default() })
    }

    fn pass(&self) -> Reader {
        self.reader.pass(Addressing::of(self.parsed.superblock()))
    }

    fn list(&self, group: Group, parent: Option<Rc<Listed>>) -> Parsed<Rc<Listed>> {
        let links = links::of_group(&self.pass(), &*self.parsed.get_or_parse_header(group.address())?)?;
        Ok(Rc::new(Listed { group, links, parent }))
    }

    /// None unless there is a group at `path`.
    fn listed(&self, path: &str) -> Parsed<Option<Rc<Listed>>> {
        let mut groups = self.groups.borrow_mut();
        let mut last: Option<Rc<Listed>> = None;
        let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        for path in [0].into_iter().chain(ends).map(|end| &path[..end]) {
            if !groups.contains_key(path) {
                let group = match &last {
                    None => self.parsed.root_group()?,
                    Some(parent) => match self.child(parent, split(path).1)? {
                        Some(Object::Group(group)) => group,
                        _ => return Ok(None),
                    },
                };
                groups.insert(path.into(), self.list(group, last)?);
            }
            last = groups.get(path).cloned();
        }
        Ok(last)
    }

    /// None also for a named datatype, which holds no values.
    fn child(&self, parent: &Listed, name: &str) -> Parsed<Option<Object>> {
        let Some(link) = parent.links.get(name) else { return Ok(None) };
        if let LinkTarget::External { filename, path } = link {
            let (file, path) = (quoted(filename), quoted(path));
            return Err(unread(format!("it is a link to {path} in {file}, which is not followed; open that file")));
        }
        let is_group = |address| -> Parsed<bool> {
            let lists = |it: &HdfMessage| matches!(it, HdfMessage::SymbolTable(_) | HdfMessage::LinkInfo(_));
            Ok(self.parsed.get_or_parse_header(address)?.messages.iter().any(lists))
        };
        let group = match link {
            LinkTarget::Hard { address } if !is_group(*address)? => None,
            _ => present(parent.group.group(name))?,
        };
        if let Some(group) = group {
            let mut around = std::iter::successors(Some(parent), |it| it.parent.as_deref());
            if around.any(|it| it.group.address() == group.address()) {
                return Err(unread("it is a link to a group that holds it, whose arrays are under their own paths"));
            }
            return Ok(Some(Object::Group(group)));
        }
        match (present(parent.group.dataset(name))?, link) {
            (Some(dataset), _) => Ok(Some(Object::Dataset(dataset.into()))),
            (None, LinkTarget::Hard { address }) => {
                let header = self.parsed.get_or_parse_header(*address)?;
                let is_type = header.messages.iter().any(|it| matches!(it, HdfMessage::Datatype(_)));
                if is_type { Ok(None) } else { Err(damaged("it is neither a group nor a dataset")) }
            }
            (None, LinkTarget::Soft { path } | LinkTarget::External { path, .. }) => {
                Err(unread(format!("it is a link to {}, which cannot be followed", quoted(path))))
            }
        }
    }

    fn object(&self, path: &str) -> Parsed<Option<Object>> {
        if path.is_empty() {
            return Ok(Some(Object::Group(self.parsed.root_group()?)));
        }
        let (parent, name) = split(path);
        self.listed(parent)?.map_or(Ok(None), |parent| self.child(&parent, name))
    }

    fn dataset(&self, path: &str) -> Parsed<(Box<Dataset>, Stored)> {
        let Some(Object::Dataset(dataset)) = self.object(path)? else { return Err(unread("it is no dataset")) };
        let header = self.parsed.get_or_parse_header(dataset.address())?;
        let stored = Stored::new(self.pass(), path, dataset.address(), &header)?;
        Ok((dataset, stored))
    }
}

/// A path's group and its last name.
fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

fn present<T>(outcome: Result<T, Theirs>) -> Parsed<Option<T>> {
    match outcome {
        Err(Theirs::GroupNotFound(_) | Theirs::DatasetNotFound(_)) => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

impl Tree for Hdf5 {
    fn path(&self) -> &Path {
        self.file.path()
    }

    fn node(&self, path: &str) -> Result<Option<Node>> {
        let node = found(&self.file, path, || {
            Ok(match self.object(path)? {
                Some(Object::Group(_)) => Some(Node::Group),
                Some(Object::Dataset(dataset)) if !attributes::is_bare_dimension(&dataset) => Some(Node::Array),
                _ => None,
            })
        });
        Ok(node?.unwrap_or_else(|reason| Some(Node::Other(reason))))
    }

    fn children(&self, group: &str) -> Result<Vec<String>> {
        /// Asking for more at once would push the first out of a store's cache.
        const AHEAD: usize = 1024;
        let Some(listed) = needed(&self.file, group, || self.listed(group))? else { return Ok(Vec::new()) };
        let address = |link: &LinkTarget| if let LinkTarget::Hard { address } = link { Some(*address) } else { None };
        self.pass().fetch(listed.links.values().filter_map(address).take(AHEAD));
        Ok(listed.links.keys().cloned().collect())
    }

    fn attribute(&self, path: &str, name: &str) -> Result<Option<Value>> {
        let value = found(&self.file, path, || {
            let all = match self.object(path)? {
                Some(Object::Group(group)) => group.attributes()?,
                Some(Object::Dataset(dataset)) => dataset.attributes(),
                None => Vec::new(),
            };
            all.iter().find(|it| it.name == name).map_or(Ok(None), attributes::value)
        });
        Ok(value?.unwrap_or(None))
    }

    fn array(&self, path: &str) -> Found<Array> {
        found(&self.file, path, || {
            let (dataset, stored) = self.dataset(path)?;
            let array = stored.array(&Element::exact(dataset.dtype(), &dataset.raw_datatype()?)?)?;
            let all = dataset.attributes();
            let value = |name: &str| attributes::value(all.iter().find(|it| it.name == name)?).ok()?;
            self.unapplied.warn(self.path(), path, |name| Ok(value(name)))?;
            Ok(array)
        })
    }

    fn strings(&self, path: &str) -> Found<Vec<String>> {
        found(&self.file, path, || {
            let (dataset, stored) = self.dataset(path)?;
            text::read(&self.pass(), dataset.dtype(), stored)
        })
    }
}
