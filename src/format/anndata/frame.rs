//! A data frame: `obs`, `var`, or one in `obsm`.

use std::sync::Arc;

use super::element::{Element, Encoding, Fault, Result};
use super::series::Series;

/// Where version 0.7 keeps the categories of a frame's columns.
const OLD_CATEGORIES: &str = "__categories";

pub(super) struct Frame<'a> {
    element: Element<'a>,
    pub index: Option<(String, Element<'a>)>,
    pub columns: Vec<(String, Element<'a>)>,
}

impl<'a> Frame<'a> {
    pub fn open(element: Element<'a>) -> Result<Self> {
        let Encoding::Frame { numbered } = element.encoding()? else {
            return Err(element.damaged("it is no data frame".into()));
        };
        if numbered {
            let mut columns = element.numbered("df:columns", "columns", "column")?;
            let index = match element.attribute::<usize>("df:index")? {
                Some(nth) if nth >= columns.len() => {
                    return Err(element.damaged(format!("its index is column {nth} of {}", columns.len())));
                }
                nth => nth.map(|nth| columns.remove(nth)),
            };
            return Ok(Self { element, index, columns });
        }
        let index = element.text("_index")?.ok_or_else(|| element.damaged("it does not name its index".into()))?;
        let is_column = |name: &String| *name != index && name != OLD_CATEGORIES;
        let children = || element.tree.children(&element.path).map(|all| all.into_iter().filter(is_column).collect());
        // An empty list has no type, and may not read as text.
        let columns = element.named(element.texts("column-order")?.map_or_else(children, Ok)?);
        Ok(Self { index: Some((index.clone(), element.child(&index))), columns, element })
    }

    pub fn series(&self, name: &str, column: &Element<'a>) -> Result<Series<'a>> {
        let old = self.element.child(OLD_CATEGORIES).child(name);
        match column.encoding()? {
            Encoding::Array if old.exists()? => Series::categorical(column, &old),
            _ => Series::open(column),
        }
    }

    /// The names of its rows, if it has any.
    pub fn names(&self) -> Result<Option<Arc<[String]>>> {
        let Some((name, index)) = &self.index else { return Ok(None) };
        let names = self.series(name, index)?.texts()?.into_iter().collect::<Option<_>>();
        names.map(Some).ok_or_else(|| Fault::Holds("a null among the names of its genes".into()))
    }
}
