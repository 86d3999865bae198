//! What a format of groups and arrays answers.

use std::path::Path;

use serde_json::Value;

use crate::error::{Reason, Result};
use crate::format::Array;

/// What lies at a path in a tree.
#[derive(Clone, Debug)]
pub(in crate::format) enum Node {
    Group,
    Array,
    /// Something that is not followed, such as a link out of the file, with the remedy.
    Other(Reason),
}

/// The inner error is for a sound array that cannot be read, which the others do not depend on. It gives the remedy.
pub(in crate::format) type Found<T> = Result<Result<T, Reason>>;

/// A path in it has its names joined by `/`, with none at either end. The root's is empty.
pub(in crate::format) trait Tree {
    /// The file or the folder, for messages.
    fn path(&self) -> &Path;

    fn node(&self, path: &str) -> Result<Option<Node>>;

    /// The names in a group, sorted. Following them from the root comes to an end, even where links form a ring.
    fn children(&self, group: &str) -> Result<Vec<String>>;

    /// None if there is none, or if it is not made of text, numbers and booleans.
    fn attribute(&self, path: &str, name: &str) -> Result<Option<Value>>;

    /// An array of numbers or booleans, with no name. None of its values is read.
    fn array(&self, path: &str) -> Found<Array>;

    /// All of an array of text, in row-major order.
    fn strings(&self, path: &str) -> Found<Vec<String>>;
}
