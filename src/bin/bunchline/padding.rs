//! The flags of `feed` for rows of any length.

use bunchline::{Col, Pad};
use clap::ValueEnum;

#[derive(clap::Args)]
pub struct Padding {
    /// Pad a column's rows to N, or to the longest in each bunch. --columns also takes NAME.mask, NAME.lengths and
    /// NAME.labels
    #[arg(long, value_name = "NAME=N|longest", value_delimiter = ',', value_parser = parse_pad)]
    pad: Vec<(String, Pad)>,
    /// What padding holds [default: 0]
    #[arg(long, value_name = "V", requires = "pad", allow_negative_numbers = true)]
    pad_value: Option<f64>,
    /// Where padding goes [default: right]
    #[arg(long, value_name = "SIDE", requires = "pad")]
    pad_side: Option<Side>,
    /// Round the longest row's length up to a multiple of this
    #[arg(long, value_name = "N", requires = "pad")]
    pad_multiple: Option<usize>,
    /// Keep the start of a row that is longer than N
    #[arg(long, requires = "pad")]
    truncate: bool,
    /// Turn a column's lists of labels into N zeros and ones
    #[arg(long, value_name = "NAME=N", value_delimiter = ',', value_parser = parse_classes)]
    multi_hot: Vec<(String, usize)>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Side {
    Left,
    Right,
}

fn parse_pad(text: &str) -> Result<(String, Pad), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, length)| match length {
        "longest" => Some((name.into(), Pad::longest())),
        _ => Some((name.into(), Pad::to(length.parse().ok()?))),
    });
    parsed.ok_or("give a column and a length, as in ids=128 or ids=longest")
}

fn parse_classes(text: &str) -> Result<(String, usize), &'static str> {
    let parsed = text.rsplit_once('=').and_then(|(name, classes)| Some((name.into(), classes.parse().ok()?)));
    parsed.ok_or("give a column and its classes, as in tags=50")
}

impl Padding {
    /// Each flag with a stored column that it names.
    pub fn named(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let padded = self.pad.iter().map(|(name, _)| ("--pad", &**name));
        padded.chain(self.multi_hot.iter().map(|(name, _)| ("--multi-hot", &**name)))
    }

    pub fn add_to(&self, mut column: Col) -> Col {
        let name = &column.name().to_owned();
        for (_, pad) in self.pad.iter().filter(|(padded, _)| padded == name) {
            let pad = pad.value(self.pad_value.unwrap_or(0.0)).multiple(self.pad_multiple.unwrap_or(1));
            let pad = if self.pad_side == Some(Side::Left) { pad.left() } else { pad };
            column = column.pad(if self.truncate { pad.truncate() } else { pad });
        }
        self.multi_hot.iter().filter(|(it, _)| it == name).fold(column, |column, &(_, n)| column.multi_hot(n))
    }
}
