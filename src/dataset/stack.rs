//! Columns made from others: stacks, features and labels, and classes.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{Column, Dataset};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result, quoted};
use crate::view::View;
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
        labels.field()?;
        self.rows()?;
        let others: Vec<_> = self.default_columns().into_iter().filter(|column| column.name() != label).collect();
        if others.is_empty() {
            return Err(Error::column(label, "it is the only column of numbers, so there are no features"));
        }
        let remedy = "keep ids apart from the features with bl.stack(names) or Dataset::stack, or use --skip (skip=)";
        let features = stack("features".into(), &others, DType::F32, remedy)?;
        Ok(self.with_columns(Vec::from_iter(
            [features, labels.renamed("labels")].into_iter().chain(self.mix_weights().cloned()),
        )))
    }

    /// Fixes the codes of a column of text or integers: each value becomes its place in `classes`, as an i64. A
    /// value that is not listed is an error.
    pub fn with_classes(&self, column: &str, classes: impl IntoIterator<Item = impl Into<String>>) -> Result<Self> {
        let (classes, mut seen): (Arc<[String]>, _) = (classes.into_iter().map(Into::into).collect(), HashSet::new());
        if let Some(name) = classes.iter().find(|&name| !seen.insert(name)) {
            return Err(Error::usage(format!("the class {} is listed twice", quoted(name))));
        }
        let old = self.column(column)?;
        let new = if old.classes().is_some() { old.recode(&classes)? } else { code_integers(old, &classes)? };
        let columns = self.columns.iter().map(|it| if it.name() == column { &new } else { it });
        Ok(self.with_columns(Vec::from_iter(columns.cloned())))
    }
}

/// There is at least one column. `remedy` is for an integer that `dtype` cannot hold.
fn stack(name: String, columns: &[&Column], dtype: DType, remedy: &str) -> Result<Column> {
    let widths = columns.iter().map(|column| Ok(column.field()?.row_elements())).collect::<Result<Vec<_>>>()?;
    let rows = Dataset { columns: columns.iter().copied().cloned().collect(), files: Arc::default() }.rows()?;
    let width = widths.iter().sum();
    Field::new(&name, dtype, &[width])?;

    let integers =
        Vec::from_iter(columns.iter().filter(|column| !column.dtype().is_float() && column.dtype() != dtype));
    for (index, column) in integers.iter().enumerate() {
        let fits: fn(i128) -> bool = match (column.dtype().size(), dtype) {
            (4.., DType::F32) => |value| value.unsigned_abs() <= 1 << 24 || value as f32 as i128 == value,
            (8, DType::F64) => |value| value.unsigned_abs() <= 1 << 53 || value as f64 as i128 == value,
            (8, _) => |value| value <= i64::MAX.into(),
            _ => continue,
        };
        let check = |row, value| {
            let reason = || {
                ColumnKind::BadValue
                    .because(format!("row {row} holds {value}, which {dtype} cannot hold exactly; {remedy}"))
            };
            if fits(value) { Ok(()) } else { Err(Error::column(column.name(), reason())) }
        };
        watch::part("checking", index, integers.len(), || each_integer(column, check))?;
    }
    Column::made_from(columns, name.clone(), dtype, vec![rows, width as u64], |views| {
        let members = columns.iter().zip(views).map(|(column, view)| (column.name(), column.dtype(), view));
        match &Vec::from_iter(members.filter(|(_, _, view)| view.row_bytes > 0))[..] {
            [] => Err(Error::column(&name, "its columns hold no elements")),
            members => Ok(View::stack(members, dtype)),
        }
    })
}

/// A column of integers, as places in `classes`, which lists them as text.
fn code_integers(column: &Column, classes: &Arc<[String]>) -> Result<Column> {
    let (name, field) = (column.name(), column.field()?);
    if column.dtype().is_float() || field.row_elements() == 0 {
        return Err(Error::column(
            name,
            format!("it holds {}, and only text and integers have classes", column.dtype()),
        ));
    }
    let mut values = BTreeSet::new();
    each_integer(column, |_, value| {
        values.insert(value);
        let reason =
            || ColumnKind::BadValue.because(format!("it holds more values than the {} classes given", classes.len()));
        if values.len() > classes.len() + 1 { Err(Error::column(name, reason())) } else { Ok(()) }
    })?;
    let names: Vec<_> = values.iter().map(i128::to_string).collect();
    let wide = stack(name.into(), &[column], DType::I64, "it cannot have classes")?;
    let code = |views: Vec<&View>| views[0].recode(name, values.iter().map(|&value| value as i64).zip(&names), classes);
    Column::made_from(&[&wide], name.into(), DType::I64, column.shape().to_vec(), code)
}

/// Calls `visit` with each element of a column of integers, and its row.
fn each_integer(column: &Column, mut visit: impl FnMut(u64, i128) -> Result<()>) -> Result<()> {
    const STEP_BYTES: u64 = 1 << 20;

    let (dtype, row_elements) = (column.dtype(), column.field()?.row_elements() as u64);
    let (mut row, mut within) = (0, 0);
    let mut visit = |value: i128| {
        visit(row, value)?;
        (row, within) = if within + 1 == row_elements { (row + 1, 0) } else { (row, within + 1) };
        Ok(())
    };
    column.source().scan("checking", 0..column.bytes(), STEP_BYTES, |_, bytes| {
        macro_rules! visit_as {
            ($element:ty) => {
                bytemuck::cast_slice::<u8, $element>(bytes).iter().try_for_each(|&value| visit(value.into()))?
            };
        }
        match dtype {
            DType::I8 => visit_as!(i8),
            DType::U16 => visit_as!(u16),
            DType::I16 => visit_as!(i16),
            DType::U32 => visit_as!(u32),
            DType::I32 => visit_as!(i32),
            DType::U64 => visit_as!(u64),
            DType::I64 => visit_as!(i64),
            DType::Bool => bytes.iter().try_for_each(|&value| visit(value.min(1).into()))?,
            _ => visit_as!(u8),
        }
        Ok(())
    })
}
