//! The columns that a loader reads, and those that it delivers.

use std::collections::HashSet;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;

use super::layout::{Dense, Entries, Extent, Frames, Labels, Layout, Weighing, Weights};
use crate::dataset::{Column, Dataset, Taken, WEIGHT};
use crate::dtype::{DType, Field};
use crate::error::{Error, Result};
use crate::fill::{Input, Output};
use crate::transform::{Action, Col, Transform, col};
use crate::view::{MAX_ROWS, Picks, Sparse, View};

const ROW: &str = "@row";
const MASK: &str = "@mask";

/// What a fill loads for one column.
#[derive(Clone, Debug)]
pub(super) struct Loaded {
    pub name: String,
    pub layout: Arc<dyn Layout>,
}

/// The columns asked for, checked against the data. One that is asked for twice is read once.
#[derive(Clone, Debug)]
pub(super) struct Columns {
    pub rows: u64,
    /// The stored columns behind the outputs.
    pub fed: Vec<Column>,
    pub loaded: Vec<Loaded>,
    pub outputs: Vec<Output>,
    /// The weights, and their index in `loaded`.
    pub weights: Option<(usize, Arc<Weights>)>,
    /// The rows' numbers, unless each is the row's place in the data.
    pub taken: Option<Taken>,
}

impl Columns {
    /// With no `wanted`, every column that has rows.
    pub fn resolve(data: &Dataset, wanted: Option<&[Col]>, weights: Option<(&str, Weighing)>) -> Result<Self> {
        let all: Vec<_> = data.default_columns().iter().map(|column| col(column.name())).collect();
        let (named, wanted) = (wanted.is_some(), wanted.unwrap_or(&all));
        if wanted.is_empty() {
            return Err(Error::Data(
                "there is no column to feed: none was chosen, or none in the data has rows".into(),
            ));
        }
        let outputs = wanted.iter().map(|column| output(data, column, named)).collect::<Result<Vec<_>>>()?;
        let stored = || wanted.iter().zip(&outputs).filter(|(_, it)| is_stored(it)).map(|(column, _)| column);
        let fed = stored().map(Col::name);
        let groups = stored().filter_map(|column| column.spliced()?.groups.as_deref());
        let used: Vec<_> =
            fed.clone().chain(groups).chain(weights.map(|(name, _)| name)).filter(|&it| it != WEIGHT).collect();
        used.iter().try_for_each(|name| data.column(name)?.field().map(drop))?;
        let used = if used.is_empty() { data.select(all.iter().map(Col::name))? } else { data.select(used)? };
        let rows = used.rows()?;
        if used.columns().iter().any(|column| column.shape().first() != Some(&rows)) {
            return Err(Error::column(WEIGHT, format!("it does not have the other columns' {rows} rows; mix last")));
        }
        if rows > MAX_ROWS {
            return Err(Error::Data(format!("the data has {rows} rows, which is past the limit of 2^60")));
        }
        if rows == 0 {
            return Err(Error::Data("an epoch would have no bunch: the data has no rows".into()));
        }
        let mut seen = HashSet::new();
        let fed =
            fed.filter(|&name| seen.insert(name)).map(|name| data.column(name).cloned()).collect::<Result<_>>()?;
        let taken = used.columns()[0].taken().cloned();
        let mut columns = Self { rows, fed, loaded: Vec::new(), outputs, weights: None, taken };
        columns.lay_out(data, wanted)?;
        if let Some((name, weighing)) = weights {
            let weights = Arc::new(Weights::new(data.column(name)?, weighing)?);
            columns.weights = Some((columns.load(name, weights.clone()), weights));
        }
        Ok(columns)
    }

    fn load(&mut self, name: &str, layout: Arc<dyn Layout>) -> usize {
        self.loaded.push(Loaded { name: name.into(), layout });
        self.loaded.len() - 1
    }

    /// Chooses where in a fill each output's rows lie. Outputs that need the same rows share them.
    fn lay_out(&mut self, data: &Dataset, wanted: &[Col]) -> Result<()> {
        let stored: Vec<_> = (0..wanted.len()).filter(|&index| is_stored(&self.outputs[index])).collect();
        let mut inputs = HashMap::new();
        for index in stored {
            let (name, splice) = (wanted[index].name(), wanted[index].spliced());
            let (column, transform) = (data.column(name)?, self.outputs[index].transform.clone());
            let sparse = sparse_rows(column, &transform)?;
            let key = (name, splice, sparse.is_some());
            if let Entry::Vacant(slot) = inputs.entry(key) {
                slot.insert(self.load_rows(data, &wanted[index], &transform, sparse)?);
            }
            self.outputs[index].input = inputs[&key];
            if let (Action::OneHot { classes }, false) = (&transform.action, transform.part.is_empty()) {
                self.load(name, Arc::new(Labels::new(column, &transform, *classes, spliced(data, &wanted[index])?)));
            }
        }
        Ok(())
    }

    fn load_rows(
        &mut self,
        data: &Dataset,
        wanted: &Col,
        transform: &Transform,
        sparse: Option<Sparse>,
    ) -> Result<Input> {
        let (name, column) = (wanted.name(), data.column(wanted.name())?);
        if let Some(sparse) = sparse {
            return Ok(Input::Sparse(self.load(name, Arc::new(Entries::new(sparse, column.view().block_rows)?))));
        }
        let frames = match wanted.spliced() {
            _ if transform.stored.row_bytes() == 0 => None,
            Some(_) => spliced(data, wanted)?,
            None => Frames::of_windows(column)?,
        };
        Ok(match frames {
            Some(frames) => {
                let frame_bytes = frames.frame_bytes();
                Input::Windows(self.load(name, Arc::new(frames)), frame_bytes)
            }
            None => Input::Stored(self.load(name, Arc::new(Dense::of(column.view())))),
        })
    }

    /// A resident row's place in the cache is its number, unless the rows were taken from more.
    pub fn for_residence(&self) -> Self {
        if self.taken.is_some() { self.for_streaming() } else { self.clone() }
    }

    /// A streamed row's place in the cache is not its number, so there the numbers are loaded like any column.
    pub fn for_streaming(&self) -> Self {
        let mut columns = self.clone();
        if self.outputs.iter().any(|output| output.input == Input::Number) {
            let numbers = self.taken.as_ref().map_or_else(|| Picks::range(0..self.rows), |taken| taken.numbers.clone());
            let index = columns.load(ROW, Arc::new(Dense::of(&View::numbers(&numbers))));
            let numbers = columns.outputs.iter_mut().filter(|output| output.input == Input::Number);
            numbers.for_each(|output| output.input = Input::Stored(index));
        }
        columns
    }

    /// The room that any such fill fits in.
    pub fn fill_bytes(&self, fill: Extent) -> u64 {
        let bytes = |Loaded { layout, .. }: &Loaded| {
            layout.capacity(fill).unwrap_or(0).saturating_add(if layout.has_table() { 8 * fill.rows } else { 0 })
        };
        self.loaded.iter().map(bytes).fold(0, u64::saturating_add)
    }
}

fn spliced(data: &Dataset, wanted: &Col) -> Result<Option<Frames>> {
    let Some(splice) = wanted.spliced() else { return Ok(None) };
    let groups = splice.groups.as_deref().map(|name| data.column(name)).transpose()?;
    Frames::spliced(data.column(wanted.name())?, splice, groups).map(Some)
}

fn is_stored(output: &Output) -> bool {
    !matches!(output.input, Input::Number | Input::Present)
}

/// An output whose place in the fill is still to be chosen. Only a column that was `named` can be a virtual one.
fn output(data: &Dataset, column: &Col, named: bool) -> Result<Output> {
    let (input, field, padding) = match column.name() {
        ROW if named => (Input::Number, Field::new(ROW, DType::I64, &[])?, 0xFF),
        MASK if named => (Input::Present, Field::new(MASK, DType::Bool, &[])?, 0),
        name => (Input::Stored(0), data.column(name)?.field()?, 0),
    };
    let output = Output { input, transform: column.resolve(&field)?, padding };
    if !is_stored(&output) && output.transform != Transform::copy(&field) {
        return Err(Error::column(column.name(), "a virtual column takes no transforms"));
    }
    Ok(output)
}

/// The sparse rows, if they can serve. The gather expands only whole rows, so other transforms get them dense.
fn sparse_rows(column: &Column, transform: &Transform) -> Result<Option<Sparse>> {
    let Transform { stored, delivered, .. } = transform;
    let whole = stored.row_shape() == delivered.row_shape() && stored.row_bytes() > 0 && transform.frames() == 1;
    if whole { Ok(column.view().sparse()?.cloned()) } else { Ok(None) }
}
