//! Several datasets, each with its share of the draws.

use super::{Column, Dataset, WEIGHT};
use crate::dtype::DType;
use crate::error::{Error, Result};
use crate::format::Array;
use crate::view::{MAX_ROWS, View};

impl Dataset {
    /// Joins datasets end to end, so that a shuffling loader draws from each in proportion to its weight, whatever
    /// its size.
    ///
    /// The result has the columns that all of them have, and each row's weight as the column `@weight`. See
    /// [`LoaderBuilder::draws`](crate::LoaderBuilder::draws).
    pub fn mix(parts: impl IntoIterator<Item = (Dataset, f64)>) -> Result<Self> {
        let parts: Vec<_> = parts.into_iter().collect();
        if let Some((_, bad)) = parts.iter().find(|(_, weight)| !(0.0..f64::INFINITY).contains(weight)) {
            return Err(Error::usage(format!("a weight of the mix is {bad}; it must be finite and not negative")));
        }
        if parts.iter().all(|(_, weight)| *weight == 0.0) {
            return Err(Error::usage("a mix needs a source whose weight is above zero"));
        }
        if parts.iter().any(|(part, _)| part.mix_weights().is_some()) {
            return Err(Error::usage("a mix cannot be mixed again; give all the sources to one mix"));
        }
        let names = parts[0].0.row_columns().into_iter().map(Column::name);
        let shared: Vec<_> = names.filter(|name| parts.iter().all(|(part, _)| part.column(name).is_ok())).collect();
        if shared.is_empty() {
            return Err(Error::Data("the sources of the mix have no column in common; name them alike".into()));
        }
        let mut columns = Vec::new();
        for (index, (part, weight)) in parts.iter().enumerate() {
            let part = part.select(&shared)?;
            let rows = part.rows()?;
            if rows > MAX_ROWS {
                return Err(Error::Data(format!(
                    "source {index} of the mix has {rows} rows, which is past the limit of 2^60"
                )));
            }
            if rows == 0 && *weight > 0.0 {
                return Err(Error::Data(format!("source {index} of the mix has no rows to draw")));
            }
            let each = weight / rows.max(1) as f64;
            let weights = Array { name: None, dtype: DType::F64, shape: vec![rows], view: View::constant(rows, each) };
            columns.extend(part.columns.iter().map(Column::behind_seam));
            columns.push(Column::new(WEIGHT.into(), weights, None).at_level(each));
        }
        Ok(Self::from_columns(columns)?.opened_from(parts.iter().flat_map(|(part, _)| part.files.to_vec())))
    }

    /// The weights of a mix.
    pub(crate) fn mix_weights(&self) -> Option<&Column> {
        self.columns.iter().find(|column| column.name() == WEIGHT)
    }

    /// For what would lose the weights of a mix.
    pub(crate) fn refuse_mix(&self, remedy: &str) -> Result<()> {
        self.mix_weights().map_or(Ok(()), |_| Err(Error::usage(format!("this would lose a mix's weights; {remedy}"))))
    }
}
