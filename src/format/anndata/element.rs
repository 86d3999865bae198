//! A group or an array of AnnData, and how it says that it is encoded.

use std::sync::Arc;

use serde::de::DeserializeOwned;

use crate::error::{Error, FormatKind, Reason, quoted};
use crate::format::Array;
use crate::format::tree::{Node, Tree};
use crate::view::Blame;

/// Why an element gives no column.
pub(super) enum Fault {
    /// It is sound, and the others can be read. The text follows "it holds".
    Holds(String),
    Fatal(Error),
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Fatal(error)
    }
}

pub(super) type Result<T, E = Fault> = std::result::Result<T, E>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Encoding {
    /// Also text, where there is no mark.
    Array,
    Text,
    Csr,
    Csc,
    Categorical,
    NullableNumbers,
    NullableText,
    /// Its children have their own names, or are `numbered` and have their names in a list.
    Frame {
        numbered: bool,
    },
    Group {
        numbered: bool,
    },
}

#[derive(Clone)]
pub(super) struct Element<'a> {
    pub tree: &'a dyn Tree,
    pub path: String,
}

impl<'a> Element<'a> {
    pub fn root(tree: &'a dyn Tree) -> Self {
        Self { tree, path: String::new() }
    }

    pub fn child(&self, name: &str) -> Self {
        Self { tree: self.tree, path: if self.path.is_empty() { name.into() } else { format!("{}/{name}", self.path) } }
    }

    pub fn node(&self) -> Result<Option<Node>, Error> {
        self.tree.node(&self.path)
    }

    /// anndata writes a `None` as an element too.
    pub fn exists(&self) -> Result<bool, Error> {
        Ok(self.node()?.is_some() && self.text("encoding-type")?.as_deref() != Some("null"))
    }

    /// None also if it has another type.
    pub fn attribute<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        Ok(self.tree.attribute(&self.path, name)?.and_then(|value| serde_json::from_value(value).ok()))
    }

    /// Some writers give an attribute as a list of one.
    pub fn text(&self, name: &str) -> Result<Option<String>, Error> {
        Ok(self.texts(name)?.and_then(|texts| <[String; 1]>::try_from(texts).ok()).map(|[text]| text))
    }

    /// Others give a list of one as its item.
    pub fn texts(&self, name: &str) -> Result<Option<Vec<String>>, Error> {
        let list = self.tree.attribute(&self.path, name)?.map(|it| if it.is_array() { it } else { vec![it].into() });
        Ok(list.and_then(|list| serde_json::from_value(list).ok()))
    }

    pub fn encoding(&self) -> Result<Encoding> {
        let node = self.present()?;
        let old_kind = || Ok::<_, Error>(self.text("h5sparse_format")?.map(|layout| format!("{layout}_matrix")));
        let Some(kind) = self.text("encoding-type")?.map_or_else(old_kind, |kind| Ok(Some(kind)))? else {
            return Ok(match node {
                Node::Group if self.text("_index")?.is_some() => Encoding::Frame { numbered: false },
                Node::Group => Encoding::Group { numbered: false },
                Node::Array | Node::Other(_) => Encoding::Array,
            });
        };
        let version = self.text("encoding-version")?.unwrap_or_else(|| "0.1.0".into());
        Ok(match (&*kind, &*version) {
            ("array", "0.1.0" | "0.2.0") => Encoding::Array,
            ("string-array", "0.1.0" | "0.2.0") => Encoding::Text,
            ("csr_matrix", "0.1.0") => Encoding::Csr,
            ("csc_matrix", "0.1.0") => Encoding::Csc,
            ("categorical", "0.1.0" | "0.2.0") => Encoding::Categorical,
            ("nullable-integer" | "nullable-boolean", "0.1.0") => Encoding::NullableNumbers,
            ("nullable-string-array", "0.1.0") => Encoding::NullableText,
            ("dataframe", "0.1.0" | "0.2.0" | "0.3.0") => Encoding::Frame { numbered: version == "0.3.0" },
            ("anndata" | "raw", "0.1.0") => Encoding::Group { numbered: false },
            ("dict", "0.1.0" | "0.2.0") => Encoding::Group { numbered: version == "0.2.0" },
            _ => {
                let (kind, version) = (quoted(&kind), quoted(&version));
                return Err(Fault::Holds(format!("the encoding {kind} in version {version}, which is not known")));
            }
        })
    }

    /// The children of a group such as `layers`, with their names.
    pub fn items(&self) -> Result<Vec<(String, Self)>> {
        match self.encoding()? {
            Encoding::Group { numbered: true } => self.numbered("dict:keys", "keys", "item"),
            Encoding::Group { numbered: false } => Ok(self.named(self.tree.children(&self.path)?)),
            _ => Err(Fault::Holds("no group of matrices".into())),
        }
    }

    pub fn named(&self, names: Vec<String>) -> Vec<(String, Self)> {
        names.into_iter().map(|name| (name.clone(), self.child(&name))).collect()
    }

    /// Children that are called `PREFIX_0` and so on. Their names are in an attribute, or if long in an array.
    pub fn numbered(&self, attribute: &str, array: &str, prefix: &str) -> Result<Vec<(String, Self)>> {
        let names = self.texts(attribute)?.map_or_else(|| self.child(array).strings(), Ok)?;
        Ok(names.into_iter().enumerate().map(|(nth, name)| (name, self.child(&format!("{prefix}_{nth}")))).collect())
    }

    pub fn array(&self) -> Result<Array> {
        self.present()?;
        self.tree.array(&self.path)?.map_err(unreadable)
    }

    /// An array with one axis.
    pub fn vector(&self) -> Result<Array> {
        match self.array()? {
            array if array.shape.len() == 1 => Ok(array),
            array => Err(self.damaged(format!("it has the shape {:?}, where one axis is due", array.shape))),
        }
    }

    pub fn strings(&self) -> Result<Vec<String>> {
        self.present()?;
        self.tree.strings(&self.path)?.map_err(unreadable)
    }

    fn present(&self) -> Result<Node> {
        match self.node()? {
            Some(Node::Other(reason)) => Err(unreadable(reason)),
            Some(node) => Ok(node),
            None => Err(self.damaged("it is missing".into())),
        }
    }

    pub fn damaged(&self, text: String) -> Fault {
        self.blame()(FormatKind::Damaged.because(format!("{text}; write the file again"))).into()
    }

    /// Makes errors that name the file and the element.
    pub fn blame(&self) -> Blame {
        let (file, path) = (self.tree.path().to_owned(), quoted(&self.path));
        Arc::new(move |reason: Reason| Error::format(&file, reason.within(&path)))
    }
}

fn unreadable(reason: Reason) -> Fault {
    Fault::Holds(format!("what cannot be read: {}", reason.text))
}
