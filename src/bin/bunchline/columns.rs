//! The flags of `feed` that choose the columns and their steps.

use bunchline::{Col, DType, Dataset, Error, Result, col};

use crate::padding::Padding;
use crate::sources::names;
use crate::steps::Steps;

#[derive(clap::Args)]
pub struct Columns {
    /// The columns to deliver; @row is a row's number, and @mask is false for padding and repeats [default: all that have rows]
    #[arg(long, value_name = "A,B")]
    columns: Option<Vec<String>>,
    /// Deliver a column in another type, as in labels=i32
    #[arg(long, value_name = "NAME=DTYPE", value_delimiter = ',', value_parser = parse_cast)]
    cast: Vec<(String, DType)>,
    /// A column's steps in order, written as in Python: 'images=random_crop(32, pad=4).random_flip().permute(2, 0, 1)'
    /// or 'X=normalize_total(1e4).log1p()' or 'frames=[:40].splice(5, 5)'
    #[arg(long, value_name = "NAME=STEPS", value_parser = Steps::parse)]
    steps: Vec<Steps>,
    #[command(flatten)]
    padding: Padding,
}

fn parse_cast(text: &str) -> Result<(String, DType), String> {
    let (name, dtype) = text.rsplit_once('=').ok_or("give a column and a type, as in labels=i32")?;
    Ok((name.into(), dtype.parse().map_err(|error: Error| error.to_string())?))
}

/// The step that a name's ending stands for.
type Derive = fn(Col) -> Col;

/// The stored column that a name stands for. A stored column's own name comes before a derived one.
fn origin<'a>(name: &'a str, data: &Dataset) -> (&'a str, Option<Derive>) {
    match name.rsplit_once('.').filter(|_| data.column(name).is_err()) {
        Some((stored, "mask")) => (stored, Some(Col::mask)),
        Some((stored, "lengths")) => (stored, Some(Col::lengths)),
        Some((stored, "labels")) => (stored, Some(Col::lm_labels)),
        _ => (name, None),
    }
}

impl Columns {
    /// The columns with their steps, unless the loader's default is wanted.
    pub fn of(&self, data: &Dataset) -> Result<Option<Vec<Col>>> {
        let is_plain = self.cast.is_empty() && self.steps.is_empty() && self.padding.named().next().is_none();
        let names: Vec<String> = match &self.columns {
            Some(lists) => lists.iter().flat_map(|list| names(list)).collect(),
            None if is_plain => return Ok(None),
            None => data.default_columns().iter().map(|column| column.name().into()).collect(),
        };
        let is_delivered = |name: &str| names.iter().any(|it| it == name);
        let is_read = |name: &str| names.iter().any(|it| origin(it, data).0 == name);
        let unused = (self.padding.named().filter(|(_, name)| !is_read(name)))
            .chain(self.steps.iter().map(|it| ("--steps", &*it.name)).filter(|(_, name)| !is_delivered(name)))
            .chain(self.cast.iter().map(|(name, _)| ("--cast", &**name)).filter(|(_, name)| !is_delivered(name)))
            .next();
        match unused {
            Some((flag, name)) => Err(Error::Usage(format!("{flag} names {name:?}, but the columns are {names:?}"))),
            None => Ok(Some(names.iter().map(|name| self.column(name, data)).collect())),
        }
    }

    /// The slices with which a stored column's steps start come before its padding, so its mask follows them too.
    fn column(&self, name: &str, data: &Dataset) -> Col {
        let steps_of =
            |name: &str| Vec::from_iter(self.steps.iter().filter(|it| it.name == name).flat_map(|it| &it.each));
        let (stored, derive) = origin(name, data);
        let mut slices = steps_of(stored);
        let others = slices.split_off(slices.iter().take_while(|step| step.is_slice()).count());
        let sliced = slices.iter().fold(col(stored), |column, step| step.add_to(column));
        let padded = self.padding.add_to(sliced);
        let (column, steps) = match derive {
            Some(derive) => (derive(padded), steps_of(name)),
            None => (padded, others),
        };
        let column = steps.iter().fold(column, |column, step| step.add_to(column));
        self.cast.iter().filter(|(it, _)| it == name).fold(column, |column, &(_, dtype)| column.cast(dtype))
    }
}
