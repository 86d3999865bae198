//! Documents packed into rows of one length.

use std::collections::HashMap;
use std::fmt;

use super::segments::SEGMENTS;
use super::{Column, Dataset};
use crate::dtype::{DType, Field};
use crate::error::{ColumnKind, Error, Result, listing, quoted};
use crate::format::Array;
use crate::order::BestFit;
use crate::view::{NO_LABEL, Number, Sequences, View};
use crate::watch;

const POSITIONS: &str = "position_ids";

/// What [`Dataset::pack_sequences_with`] did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Packing {
    /// All the documents, with the empty ones.
    pub documents: u64,
    /// The documents with no tokens, which are in no row.
    pub empty: u64,
    /// The documents that are longer than a row, and so were split.
    pub split: u64,
    /// The tokens of all documents. Each is in one row.
    pub tokens: u64,
    /// The packed rows.
    pub rows: u64,
    /// The places in those rows that hold no token.
    pub padding: u64,
}

impl Packing {
    fn of(Sequences { plan, starts }: &Sequences) -> Result<Self> {
        let (documents, tokens, rows) = (starts.len() as u64 - 1, starts[starts.len() - 1], plan.rows());
        let (mut empty, mut split) = (0, 0);
        for (turn, pair) in (0..).zip(starts.windows(2)) {
            watch::check_turn(turn)?;
            empty += u64::from(pair[0] == pair[1]);
            split += u64::from(pair[1] - pair[0] > plan.length());
        }
        Ok(Self { documents, empty, split, tokens, rows, padding: rows * plan.length() - tokens })
    }

    /// The share of the packed rows that is padding, from 0 to 1.
    pub fn padding_share(&self) -> f64 {
        self.padding as f64 / (self.tokens + self.padding).max(1) as f64
    }

    fn warn(&self, name: &str, length: u64) {
        let (name, Self { documents, empty, .. }) = (quoted(name), self);
        if *empty > 0 {
            log::warn!("column {name}: {empty} of its {documents} documents are empty, so they are in no packed row");
        }
        // A few rows are part empty however well the documents fit.
        if self.padding_share() > 0.02 && self.padding > 8 * length {
            log::warn!(
                "column {name}: {:.1}% of its packed rows is padding, since its documents fit rows of {length} badly; \
                 choose another length, or cut across documents with concat and windows",
                100.0 * self.padding_share()
            );
        }
    }
}

impl fmt::Display for Packing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self { documents, empty, split, rows, .. }, share) = (self, 100.0 * self.padding_share());
        write!(f, "{documents} documents ({empty} empty, {split} split) in {rows} rows, with {share:.2}% padding")
    }
}

impl Dataset {
    /// Fills rows of `length` with the documents of the ragged column `name`, by best fit and without a copy. A
    /// document that is longer than a row is split, and no other is.
    ///
    /// The result has every ragged column, packed alike, then `position_ids` (i64, from 0 in each piece) and
    /// `segment_ids` (i32, from 1 in each row). Both are 0 at padding. Other columns are left out with a warning.
    /// Padding is 0, but -100 in a signed column that is called `labels`.
    ///
    /// ```
    /// use bunchline::{Dataset, Tile};
    /// let data = Dataset::from_ragged("ids", Tile::from_vec(vec![7i32, 8, 9], 3, 1)?, &[0, 1, 3], &[])?;
    /// let packed = data.pack_sequences("ids", 4)?;
    /// assert_eq!(packed.column("ids")?.read::<i32>()?, [8, 9, 7, 0]);
    /// assert_eq!(packed.column("position_ids")?.read::<i64>()?, [0, 1, 0, 0]);
    /// assert_eq!(packed.column("segment_ids")?.read::<i32>()?, [1, 1, 2, 0]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn pack_sequences(&self, name: &str, length: usize) -> Result<Self> {
        Ok(self.pack_sequences_with(name, length, [("", 0.0); 0])?.0)
    }

    /// As [`pack_sequences`](Self::pack_sequences), with values to pad some columns with. It also says what it did.
    pub fn pack_sequences_with(
        &self,
        name: &str,
        length: usize,
        padding: impl IntoIterator<Item = (impl AsRef<str>, f64)>,
    ) -> Result<(Self, Packing)> {
        self.refuse_mix("pack the sequences of each source, then mix them")?;
        if !(1..=BestFit::MAX_LENGTH).contains(&(length as u64)) {
            return Err(Error::usage(format!("the length of packed rows must be from 1 to 2^24, not {length}")));
        }
        let named = self.column(name)?;
        if named.shape().len() < 2 {
            return Err(named.fault("its rows are not lists, so it has no documents to pack; cut it with documents"));
        }
        let documents = &named.to_ragged()?;
        if documents.shape()[0] > BestFit::MAX_DOCUMENTS {
            let reason = "it is past the limit of 2^32 - 1 documents; pack parts of it, and join them";
            return Err(documents.fault(ColumnKind::Limit.because(reason)));
        }
        // Lists that all have one length are opened as an array, and so are those beside them.
        let is_list =
            |it: &&Column| it.is_ragged() || !named.is_ragged() && it.shape().starts_with(&named.shape()[..2]);
        let (lists, others): (Vec<_>, Vec<_>) = self.columns.iter().partition(is_list);
        let ragged = lists.into_iter().map(Column::to_ragged).collect::<Result<Vec<_>>>()?;
        let mut given = HashMap::new();
        for (name, value) in padding {
            let column = self.column(name.as_ref())?;
            if !is_list(&column) {
                return Err(column.fault("it is not ragged, so it is not packed and takes no padding value"));
            }
            given.insert(column.name(), value);
        }
        let paddings = ragged.iter().map(|column| {
            column.check_packs_like(documents, length)?;
            column.padding_element(given.get(column.name()).copied())
        });
        let paddings = paddings.collect::<Result<Vec<_>>>()?;

        let (starts, length) = (documents.lists()?.starts.clone(), length as u64);
        let sequences = Sequences { plan: BestFit::new(&starts, length)?.into(), starts };
        let packing = Packing::of(&sequences)?;
        let mut columns = Vec::new();
        for (column, padding) in ragged.into_iter().zip(paddings) {
            let (lists, shape) = (column.lists()?, [&[packing.rows, length], &column.shape()[2..]].concat());
            let padding = &padding[..column.dtype().size()];
            columns.push(column.regrouped(shape, |ragged| sequences.values(ragged, lists, padding))?.marked_packed());
        }
        let computed = |name: &str, dtype, view: View| {
            Column::new(name.into(), Array { name: None, dtype, shape: vec![packing.rows, length], view }, None)
        };
        columns.push(computed(POSITIONS, DType::I64, sequences.positions()).marked_packed());
        columns.push(computed(SEGMENTS, DType::I32, sequences.segments()).marked_packed());

        packing.warn(name, length);
        if !others.is_empty() {
            let names = listing(others.iter().map(|column| quoted(column.name())));
            log::warn!("packed rows hold only ragged columns, so these are left out: {names}; select the others first");
        }
        Ok((self.with_columns(columns).with_segments(), packing))
    }
}

impl Column {
    /// Fails unless this ragged column can be packed beside `documents`.
    fn check_packs_like(&self, documents: &Self, length: usize) -> Result<()> {
        if [POSITIONS, SEGMENTS].contains(&self.name()) {
            return Err(self.fault(ColumnKind::Duplicate.because("packing makes a column of this name; leave it out")));
        }
        Field::new(self.name(), self.dtype(), &[&[length], self.entry_field()?.row_shape()].concat())?;
        let (ours, theirs, other) = (self.offsets()?, documents.offsets()?, quoted(documents.name()));
        let remedy = "so they cannot be packed alike; select the columns that belong together";
        if ours.len() != theirs.len() {
            let (ours, theirs) = (ours.len() - 1, theirs.len() - 1);
            return Err(self.fault(format!("it has {ours} rows and {other} has {theirs}, {remedy}")));
        }
        let Some(row) = ours[1..].iter().zip(&theirs[1..]).position(|(ours, theirs)| ours != theirs) else {
            return Ok(());
        };
        let [ours, theirs] = [ours, theirs].map(|starts| starts[row + 1] - starts[row]);
        Err(self.fault_at(row as u64, format!("its length is {ours} and that of {other} is {theirs}, {remedy}")))
    }

    /// The element to pad it with, in the low bytes.
    fn padding_element(&self, given: Option<f64>) -> Result<[u8; 8]> {
        let dtype = self.dtype();
        let Some(value) = given else {
            let ignored = Number::Whole(NO_LABEL.into()).element(dtype).filter(|_| self.name() == "labels");
            return Ok(ignored.unwrap_or_default());
        };
        let refusal = || self.fault(format!("it holds {dtype}, so it cannot be padded with {value}"));
        Number::Real(value).element(dtype).ok_or_else(refusal)
    }
}
