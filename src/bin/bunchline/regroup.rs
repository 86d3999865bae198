//! The flags that make other rows of the stored ones: documents, packed sequences and windows.

use bunchline::{Boundary, Dataset, Result, Windowing};
use clap::ArgGroup;

use crate::{names, terminal};

#[derive(clap::Args)]
#[command(group(ArgGroup::new("boundary")), group(ArgGroup::new("of_one_length").requires("length")))]
pub struct Regroup {
    /// Cut this flat column of tokens into documents, at --start-token or --end-token
    #[arg(long, value_name = "COLUMN", requires = "boundary")]
    documents: Option<String>,
    /// The first token of each document
    #[arg(long, value_name = "TOKEN", group = "boundary", requires = "documents", allow_negative_numbers = true)]
    start_token: Option<i64>,
    /// The last token of each document
    #[arg(long, value_name = "TOKEN", group = "boundary", requires = "documents", allow_negative_numbers = true)]
    end_token: Option<i64>,
    /// Set the rows of this ragged column end to end
    #[arg(long, value_name = "COLUMN", conflicts_with = "pack_sequences")]
    concat: Option<String>,
    /// The token that follows each row of --concat
    #[arg(long, value_name = "TOKEN", requires = "concat", allow_negative_numbers = true)]
    separator: Option<i64>,
    /// Fill rows of --length with the documents of this ragged column, and add position_ids and segment_ids
    #[arg(long, value_name = "COLUMN", group = "of_one_length")]
    pack_sequences: Option<String>,
    /// What packed rows are padded with [default: 0, and -100 in `labels`]. Repeat it with COLUMN= for other columns
    #[arg(long, value_name = "[COLUMN=]NUMBER", requires = "pack_sequences", conflicts_with = "windows")]
    #[arg(allow_hyphen_values = true, value_parser = crate::sources::column_number)]
    pack_value: Vec<(Option<String>, f64)>,
    /// Cut these columns into windows of --length. Without --concat, --take and --split choose among the windows
    #[arg(long, value_name = "A,B,...", group = "of_one_length", conflicts_with = "pack_sequences")]
    windows: Option<String>,
    /// The length of a packed row or of a window
    #[arg(long, value_name = "N", requires = "of_one_length")]
    length: Option<usize>,
    /// The rows from the start of one window to that of the next [default: --length]
    #[arg(long, value_name = "N", requires = "windows", conflicts_with = "pack_sequences")]
    stride: Option<usize>,
    /// Keep each window within the rows that have one value in this column
    #[arg(long, value_name = "COLUMN", requires = "windows", conflicts_with = "pack_sequences")]
    groups: Option<String>,
    /// Add these columns to the windows, each with its value at a window's first row
    #[arg(long, value_name = "A,B,...", requires = "windows", conflicts_with = "pack_sequences")]
    keep: Option<String>,
}

impl Regroup {
    /// `choose` takes a subset. It gets documents where there are any, so that none is shared by the parts of a split,
    /// and never the single frames of windows.
    pub fn around(&self, mut data: Dataset, choose: impl FnOnce(Dataset) -> Result<Dataset>) -> Result<Dataset> {
        let boundary = self.start_token.map(Boundary::Start).or(self.end_token.map(Boundary::End));
        if let Some((column, boundary)) = self.documents.as_ref().zip(boundary) {
            data = data.documents(column, boundary)?;
        }
        if let Some(column) = &self.concat {
            return self.cut(choose(data)?.concat(column, self.separator)?);
        }
        let Some((column, length)) = self.pack_sequences.as_ref().zip(self.length) else {
            return choose(self.cut(data)?);
        };
        let values = self.pack_value.iter().map(|(name, value)| (name.as_ref().unwrap_or(column), *value));
        let (packed, packing) = choose(data)?.pack_sequences_with(column, length, values)?;
        terminal::note(format_args!("packed {packing}"));
        Ok(packed)
    }

    fn cut(&self, data: Dataset) -> Result<Dataset> {
        let Some((columns, length)) = self.windows.as_ref().zip(self.length) else { return Ok(data) };
        let how = Windowing::new(length, self.stride.unwrap_or(length)).keep(self.keep.iter().flat_map(|it| names(it)));
        data.windows_with(names(columns), &self.groups.iter().fold(how, Windowing::groups))
    }
}
