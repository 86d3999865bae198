//! The flags that choose which rows of the data a command sees.

use std::ops::Range;

use bunchline::{Dataset, Error};

use crate::names;
use crate::regroup::Regroup;

#[derive(clap::Args)]
pub struct View {
    /// Only these rows, without the end
    #[arg(long, value_name = "START..END", value_parser = range)]
    take: Option<Range<u64>>,
    /// Split the rows at random, by fractions or counts, and use the part that --part names
    #[arg(long, value_name = "A,B,...", value_delimiter = ',', requires = "part")]
    split: Vec<f64>,
    /// The part of the split, counted from 0
    #[arg(long, value_name = "N", requires = "split")]
    part: Option<usize>,
    /// The seed of the split
    #[arg(long, value_name = "S", default_value_t = 0, requires = "split")]
    split_seed: u64,
    /// Keep rows with the same value in this column in one part
    #[arg(long, alias = "split-by", value_name = "COLUMN", requires = "split")]
    split_groups: Option<String>,
    /// Give each part its share of every value in this column, to within one row
    #[arg(long, value_name = "COLUMN", requires = "split", conflicts_with = "split_groups")]
    stratify: Option<String>,
    /// Merge the first two axes of these columns [default: all that have two], and repeat the rows of the others
    #[arg(long, value_name = "A,B,...", require_equals = true)]
    flatten: Option<Option<String>>,
    #[command(flatten)]
    regroup: Regroup,
}

impl View {
    pub fn of(&self, data: Dataset) -> bunchline::Result<Dataset> {
        let data = self.regroup.around(data, |data| self.subset(data))?;
        match &self.flatten {
            Some(Some(columns)) => data.flatten_only(names(columns)),
            Some(None) => data.flatten(),
            None => Ok(data),
        }
    }

    fn subset(&self, mut data: Dataset) -> bunchline::Result<Dataset> {
        if let Some(rows) = &self.take {
            data = data.take(rows.clone())?;
        }
        if let Some(part) = self.part {
            if part >= self.split.len() {
                let parts = self.split.len();
                return Err(Error::Usage(format!("there is no --part {part} among {parts}; parts count from 0")));
            }
            let mut parts = match (&self.split_groups, &self.stratify) {
                (_, Some(classes)) => data.split_stratified(classes, &self.split, self.split_seed)?,
                (Some(groups), None) => data.split_groups(groups, &self.split, self.split_seed)?,
                (None, None) => data.split(&self.split, self.split_seed)?,
            };
            data = parts.swap_remove(part);
        }
        Ok(data)
    }
}

fn range(text: &str) -> Result<Range<u64>, &'static str> {
    let range = text.split_once("..").and_then(|(start, end)| Some(start.parse().ok()?..end.parse().ok()?));
    range.ok_or("give two row numbers, as in 0..1000")
}
