//! Telling AnnData from other trees.

use super::element::Element;
use crate::error::{Error, FormatKind, Result};
use crate::format::tree::{Node, Tree};

/// What holds cells but cannot be opened as it is gives an error, since its bare arrays would be of no use.
pub(in crate::format) fn is_anndata(tree: &dyn Tree) -> Result<bool> {
    is_marked(&Element::root(tree))
}

/// The members of a group that holds nothing but AnnData, as a collection of annbatch does. Other trees have none.
#[cfg(feature = "zarr")]
pub(in crate::format) fn collected(tree: &dyn Tree) -> Result<Vec<String>> {
    let root = Element::root(tree);
    match root.text("encoding-type")?.as_deref() {
        Some("annbatch-preshuffled") => {
            return Ok(tree.children("")?.into_iter().filter(|name| name.starts_with("dataset_")).collect());
        }
        None | Some("dict") => {}
        Some(_) => return Ok(Vec::new()),
    }
    let (names, mut has_cells) = (tree.children("")?, false);
    for member in names.iter().map(|name| root.child(name)) {
        match member.node()? {
            // A shard that has lost its metadata is reported, and not left out.
            Some(Node::Other(_)) => {}
            _ if is_marked(&member)? => has_cells = true,
            _ => return Ok(Vec::new()),
        }
    }
    Ok(if has_cells { names } else { Vec::new() })
}

fn is_marked(root: &Element) -> Result<bool> {
    let tree = root.tree;
    let refuse = |text: &str| Err(Error::format(tree.path(), FormatKind::Unsupported.because(text)));
    match root.text("encoding-type")?.as_deref() {
        Some("anndata") => return Ok(true),
        Some(_) => return Ok(false),
        None => {}
    }
    // Before version 0.8, the root had no mark.
    let (obs, var) = (root.child("obs"), root.child("var"));
    match (obs.node()?, var.node()?) {
        (Some(Node::Group), Some(Node::Group)) => Ok(obs.text("_index")?.is_some() && var.text("_index")?.is_some()),
        (Some(Node::Array), Some(Node::Array))
            if root.child("X").node()?.is_some()
                && tree.array(&obs.path)?.is_err()
                && tree.array(&var.path)?.is_err() =>
        {
            refuse("this is AnnData from before version 0.7; read it with a newer anndata, and write it again")
        }
        _ => Ok(false),
    }
}
