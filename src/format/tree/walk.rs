//! Every array of a tree as a column under its path.

use super::contract::{Node, Tree};
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::grid::as_column;
use crate::format::members::{MAX_MEMBERS, Members};
use crate::format::{OpenOptions, Opened};
use crate::watch;

const MAX_DEPTH: usize = 64;

/// The arrays need not agree in their rows, which are compared only among the columns that a loader selects.
pub(in crate::format) fn open(tree: &dyn Tree, options: &OpenOptions) -> Result<Opened> {
    let leaves = match picked(tree, options)? {
        Some(leaf) => vec![leaf],
        None => leaves(tree)?,
    };
    if leaves.is_empty() {
        return Err(Error::format(tree.path(), FormatKind::Missing.because("it holds no arrays")));
    }
    let mut members = Members::new(tree.path(), options, leaves.iter().map(|(path, _)| &**path));
    for (path, node) in leaves {
        watch::check()?;
        match if let Node::Other(reason) = node { Err(reason) } else { tree.array(&path)? } {
            Ok(array) if path.is_empty() => members.push(as_column(array)),
            Ok(array) => members.push(as_column(array).named(path)),
            Err(reason) if path.is_empty() => return Err(Error::format(tree.path(), reason)),
            Err(reason) => members.leave_out(&path, &reason.text),
        }
    }
    members.finish().map(Opened::Arrays)
}

/// What `NAME=PATH` names, if the tree has it. The rest of the tree is then not looked at, however large or damaged.
fn picked(tree: &dyn Tree, options: &OpenOptions) -> Result<Option<(String, Node)>> {
    let is_path = |name: &&str| name.split('/').all(|part| !matches!(part, "" | "." | ".."));
    match (options.picked().filter(is_path), tree.node("")?) {
        (Some(name), Some(Node::Group)) => {
            Ok(tree.node(name)?.filter(|node| !matches!(node, Node::Group)).map(|node| (name.to_owned(), node)))
        }
        _ => Ok(None),
    }
}

/// All but the groups, by name within each group.
fn leaves(tree: &dyn Tree) -> Result<Vec<(String, Node)>> {
    let past = |what: String| {
        let reason = format!("{what}; pick the arrays that you need, each as NAME=PATH");
        Err(Error::format(tree.path(), FormatKind::Limit.because(reason)))
    };
    let (mut pending, mut leaves, mut count) = (vec![(String::new(), 0)], Vec::new(), 0);
    while let Some((path, depth)) = pending.pop() {
        watch::check()?;
        match tree.node(&path)? {
            Some(Node::Group) if depth > MAX_DEPTH => {
                return past(format!("its groups nest past the limit of {MAX_DEPTH} levels, at {}", quoted(&path)));
            }
            Some(Node::Group) => {
                let names = tree.children(&path)?;
                count += names.len();
                if count > MAX_MEMBERS {
                    return past(format!("it has more arrays and groups than the limit of {MAX_MEMBERS}"));
                }
                let join = |name| if path.is_empty() { name } else { format!("{path}/{name}") };
                pending.extend(names.into_iter().rev().map(|name| (join(name), depth + 1)));
            }
            Some(node) => leaves.push((path, node)),
            None => {}
        }
    }
    Ok(leaves)
}
