//! Telling AnnData from other trees.

use super::element::Element;
use crate::error::{Error, FormatKind, Result};
use crate::format::tree::{Node, Tree};

/// What holds cells but cannot be opened as it is gives an error, since its bare arrays would be of no use.
pub(in crate::format) fn is_anndata(tree: &dyn Tree) -> Result<bool> {
    let refuse = |text: &str| Err(Error::format(tree.path(), FormatKind::Unsupported.because(text)));
    let root = Element::root(tree);
    match root.text("encoding-type")?.as_deref() {
        Some("anndata") => return Ok(true),
        Some("annbatch-preshuffled") => {
            return refuse("this is a collection of annbatch; open its shards with the glob PATH/dataset_*");
        }
        Some(_) => return Ok(false),
        None => {}
    }
    // Before version 0.8, the root had no mark.
    let (obs, var) = (root.child("obs"), root.child("var"));
    match (obs.node()?, var.node()?) {
        (Some(Node::Group), Some(Node::Group)) => Ok(obs.text("_index")?.is_some() && var.text("_index")?.is_some()),
        (Some(Node::Array), Some(Node::Array))
            if root.child("X").node()?.is_some() && tree.array("obs")?.is_err() && tree.array("var")?.is_err() =>
        {
            refuse("this is AnnData from before version 0.7; read it with a newer anndata, and write it again")
        }
        _ => Ok(false),
    }
}
