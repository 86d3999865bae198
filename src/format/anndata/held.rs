//! AnnData in memory, laid out as a file would be, so that one reader serves both.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use crate::error::{FormatKind, Result};
use crate::format::tree::{Found, Node, Tree};
use crate::format::{Array, OpenOptions};

/// The groups and arrays of an AnnData object, under the paths that its file would have. The Python package fills it.
#[doc(hidden)]
#[derive(Clone, Debug, Default)]
pub struct AnnData(BTreeMap<String, (Value, Content)>);

#[derive(Clone, Debug)]
enum Content {
    Group,
    Array(Arc<Array>),
    Strings(Arc<[String]>),
    /// What it holds, in words.
    Other(String),
}

impl AnnData {
    pub fn add_group(&mut self, path: String, attributes: Value) {
        self.0.insert(path, (attributes, Content::Group));
    }

    pub fn add_strings(&mut self, path: String, strings: Vec<String>) {
        self.0.insert(path, (Value::Null, Content::Strings(strings.into())));
    }

    /// An element that cannot be read, since it `holds` something else.
    pub fn add_other(&mut self, path: String, holds: String) {
        self.0.insert(path, (Value::Null, Content::Other(holds)));
    }

    pub(crate) fn add_array(&mut self, path: String, array: Array) {
        self.0.insert(path, (Value::Null, Content::Array(array.into())));
    }

    /// Its columns, with their names. Messages call it `path`.
    pub(in crate::format) fn open(&self, path: &Path, options: &OpenOptions) -> Result<Vec<(String, Array)>> {
        let arrays = super::open::open(&Held { data: self, path }, &options.clone().pack_hint(false))?;
        Ok(arrays.into_iter().map(|mut array| (array.name.take().unwrap_or_default(), array)).collect())
    }
}

struct Held<'a> {
    data: &'a AnnData,
    path: &'a Path,
}

impl Held<'_> {
    fn content(&self, path: &str) -> Option<&Content> {
        self.data.0.get(path).map(|(_, content)| content)
    }
}

impl Tree for Held<'_> {
    fn path(&self) -> &Path {
        self.path
    }

    fn node(&self, path: &str) -> Result<Option<Node>> {
        Ok(self.content(path).map(|content| match content {
            Content::Group => Node::Group,
            Content::Array(_) | Content::Strings(_) => Node::Array,
            Content::Other(holds) => Node::Other(FormatKind::Unsupported.because(holds)),
        }))
    }

    fn children(&self, group: &str) -> Result<Vec<String>> {
        let child = |path: &String| {
            let (parent, name) = path.rsplit_once('/').unwrap_or(("", path));
            (parent == group && !name.is_empty()).then(|| name.to_owned())
        };
        Ok(self.data.0.keys().filter_map(child).collect())
    }

    fn attribute(&self, path: &str, name: &str) -> Result<Option<Value>> {
        Ok(self.data.0.get(path).and_then(|(attributes, _)| attributes.get(name)).cloned())
    }

    fn array(&self, path: &str) -> Found<Array> {
        let Some(Content::Array(array)) = self.content(path) else { return Ok(Err("it is not numbers".into())) };
        Ok(Ok(Array { name: None, dtype: array.dtype, shape: array.shape.clone(), view: array.view.clone() }))
    }

    fn strings(&self, path: &str) -> Found<Vec<String>> {
        let Some(Content::Strings(strings)) = self.content(path) else { return Ok(Err("it is not text".into())) };
        Ok(Ok(strings.to_vec()))
    }
}
