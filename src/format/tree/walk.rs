//! Every array of a tree as a column under its path.

use super::contract::{Node, Tree};
use crate::error::Result;
use crate::format::grid::as_column;
use crate::format::members::Members;
use crate::format::{OpenOptions, Opened};

pub(in crate::format) fn open(tree: &dyn Tree, options: &OpenOptions) -> Result<Opened> {
    let (mut pending, mut leaves) = (vec![String::new()], Vec::new());
    while let Some(path) = pending.pop() {
        match tree.node(&path)? {
            Some(Node::Group) => {
                let join = |name| if path.is_empty() { name } else { format!("{path}/{name}") };
                pending.extend(tree.children(&path)?.into_iter().rev().map(join));
            }
            Some(node) => leaves.push((path, node)),
            None => {}
        }
    }
    let mut members = Members::new(tree.path(), options, leaves.iter().map(|(path, _)| &**path));
    for (path, node) in leaves {
        if members.wants(&path) {
            match if let Node::Other(reason) = node { Err(reason) } else { tree.array(&path)?.map(as_column) } {
                Ok(array) if path.is_empty() => members.push(array),
                Ok(array) => members.push(array.named(path)),
                Err(reason) => members.leave_out(&path, &reason.text),
            }
        }
    }
    members.finish().map(Opened::Arrays)
}
