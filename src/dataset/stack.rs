//! Columns made from others: stacks, features and labels.

use std::sync::Arc;

use super::{Column, Dataset};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result};
use crate::format::FILE;
use crate::view::{Number, View};
use crate::watch;

impl Dataset {
    /// Adds a column of shape `[rows, k]` that holds the elements of `columns` side by side, without a copy.
    ///
    /// Columns of one dtype keep it. Otherwise integers make i64, and floats make f32, or f64 if one is f64. An
    /// integer that the new dtype cannot hold exactly is an error.
    ///
    /// ```
    /// use bunchline::Dataset;
    /// let user = Dataset::from_vec("user", vec![7i64, 8], &[2])?;
    /// let item = Dataset::from_vec("item", vec![1u8, 2], &[2])?;
    /// let data = Dataset::join([user, item])?.stack("ids", ["user", "item"])?;
    /// assert_eq!(data.column("ids")?.read::<i64>()?, [7, 1, 8, 2]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn stack(&self, name: impl Into<String>, columns: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self> {
        let name = name.into();
        if self.column(&name).is_ok() {
            return Err(Error::column(
                name,
                ColumnKind::Duplicate.because("it exists already; give the stack another name"),
            ));
        }
        let columns = columns.into_iter().map(|name| self.column(name.as_ref())).collect::<Result<Vec<_>>>()?;
        let dtype = match columns.first().map(|first| first.dtype()) {
            None => return Err(Error::usage("a stack needs at least one column")),
            Some(first) if columns.iter().all(|column| column.dtype() == first) => first,
            _ if columns.iter().any(|column| column.dtype() == DType::F64) => DType::F64,
            _ if columns.iter().any(|column| column.dtype().is_float()) => DType::F32,
            _ => DType::I64,
        };
        let stack = stack(name, &columns, dtype, "stack it apart from the others")?;
        Ok(self.with_columns([&self.columns[..], &[stack]].concat()))
    }

    /// Two columns: `features`, an f32 stack of all the others in their order, and `labels`, which is `label`.
    ///
    /// An integer that f32 cannot hold exactly is an error; keep ids apart with [`stack`](Self::stack).
    pub fn with_label(&self, label: &str) -> Result<Self> {
        let labels = self.column(label)?;
        labels.unit_field()?;
        self.rows()?;
        let labels = labels.renamed("labels").with_recipe(|recipe| _ = recipe.label.get_or_insert(label.into()));
        let beside = self.columns.iter().filter(|column| column.name() == FILE).chain(self.mix_weights());
        let columns = [self.features(label)?, labels].into_iter().chain(beside.cloned());
        Ok(self.with_columns(Vec::from_iter(columns)))
    }

    /// The stack of all columns but `label`.
    pub(super) fn features(&self, label: &str) -> Result<Column> {
        let others: Vec<_> = self.default_columns().into_iter().filter(|column| column.name() != label).collect();
        if others.is_empty() {
            return Err(Error::column(label, "it is the only column of numbers, so there are no features"));
        }
        if let Some(ragged) = others.iter().find(|column| column.is_ragged()) {
            let remedy = "leave it out with --skip (skip=), or name the columns in place of a label";
            return Err(ragged.fault(format!("it is ragged, so it cannot be among the features; {remedy}")));
        }
        let remedy = "keep ids apart from the features with bl.stack(names) or Dataset::stack, or use --skip (skip=)";
        stack("features".into(), &others, DType::F32, remedy)
    }
}

/// There is at least one column. `remedy` is for an integer that `dtype` cannot hold.
pub(super) fn stack(name: String, columns: &[&Column], dtype: DType, remedy: &str) -> Result<Column> {
    let widths = columns.iter().map(|column| Ok(column.field()?.row_elements())).collect::<Result<Vec<_>>>()?;
    let rows = Dataset { columns: columns.iter().copied().cloned().collect(), files: Arc::default() }.rows()?;
    let width = widths.iter().sum();
    Field::new(&name, dtype, &[width])?;

    // A lone column with names is checked as it is read.
    let is_unchecked = |column: &&&Column| columns.len() > 1 || column.names().is_none();
    let integers = columns.iter().filter(|column| !column.dtype().is_float() && column.dtype() != dtype);
    let integers = Vec::from_iter(integers.filter(is_unchecked));
    for (index, column) in integers.iter().enumerate() {
        let fits: fn(i128) -> bool = match (column.dtype().size(), dtype) {
            (4.., DType::F32) => |value| value.unsigned_abs() <= 1 << 24 || value as f32 as i128 == value,
            (8, DType::F64) => |value| value.unsigned_abs() <= 1 << 53 || value as f64 as i128 == value,
            (8, _) => |value| value <= i64::MAX.into(),
            _ => continue,
        };
        let from = column.dtype();
        let check = |row, element: &[u8]| {
            let value = Number::of(from, element).whole().expect("it is an integer");
            let reason = || {
                ColumnKind::BadValue
                    .because(format!("row {row} holds {value}, which {dtype} cannot hold exactly; {remedy}"))
            };
            if fits(value) { Ok(()) } else { Err(Error::column(column.name(), reason())) }
        };
        watch::part("checking", index, integers.len(), || column.each_element(check))?;
    }
    let stack = Column::made_from(columns, name.clone(), dtype, vec![rows, width as u64], |views| {
        let members = columns.iter().zip(views).map(|(column, view)| (column.name(), column.dtype(), view));
        match &Vec::from_iter(members.filter(|(_, _, view)| view.row_bytes > 0))[..] {
            [] => Err(Error::column(&name, "its columns hold no elements")),
            members => Ok(View::stack(members, dtype)),
        }
    })?;
    let members = columns.iter().flat_map(|column| match &column.view().recipe.members[..] {
        [] => vec![column.form()],
        members => members.into(),
    });
    Ok(stack.with_recipe(|recipe| recipe.members = members.collect()))
}
