//! What `select` keeps.

use std::collections::HashMap;

use crate::error::{listing, quoted};

/// A place along a row's first axis, for [`Col::select`](crate::Col::select). Numbers and text convert to it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Place {
    /// A negative one counts from the end.
    Number(i64),
    /// One of the column's [`names`](crate::Column::names).
    Name(String),
}

impl From<i64> for Place {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<String> for Place {
    fn from(name: String) -> Self {
        Self::Name(name)
    }
}

impl From<&String> for Place {
    fn from(name: &String) -> Self {
        Self::Name(name.clone())
    }
}

impl From<&str> for Place {
    fn from(name: &str) -> Self {
        Self::Name(name.into())
    }
}

/// The number of each place, among the `names` of the axis if it has any.
pub(super) fn numbers(places: &[Place], names: Option<&[&String]>) -> Result<Vec<i64>, String> {
    // None for a name that comes twice.
    let mut known = HashMap::new();
    for (nth, name) in (0..).zip(names.unwrap_or_default()) {
        known.entry(name.as_str()).and_modify(|it| *it = None).or_insert(Some(nth));
    }
    let (mut numbers, mut unknown) = (Vec::new(), Vec::new());
    for place in places {
        match place {
            Place::Number(number) => numbers.push(*number),
            Place::Name(name) => match known.get(name.as_str()) {
                Some(Some(number)) => numbers.push(*number),
                Some(None) => {
                    return Err(format!(
                        "select names {}, which it has twice; give its number, or make the names unique, as \
                         var_names_make_unique() does",
                        quoted(name)
                    ));
                }
                None => unknown.push(name),
            },
        }
    }
    if unknown.is_empty() {
        return Ok(numbers);
    }
    let unknown = listing(unknown.into_iter().map(|name| quoted(name)));
    Err(match names {
        Some(all @ [first, ..]) => {
            format!("select names {unknown}, which are not among its {} names, such as {}", all.len(), quoted(first))
        }
        _ => format!("select names {unknown}, but its elements have no names; give their numbers"),
    })
}
