//! From a flat column of tokens to documents, and back.

use super::{Column, Dataset};
use crate::dtype::DType;
use crate::error::{ColumnKind, Result, quoted};
use crate::view::Number;
use crate::{memory, parallel, watch};

const PURPOSE: &str = "the index of a column's documents";

/// The token at which [`Dataset::documents`] cuts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Boundary {
    /// It is the first token of each document.
    Start(i64),
    /// It is the last token of each document.
    End(i64),
}

impl Dataset {
    /// One [ragged](Column::is_ragged) column, under the same name, whose rows are the documents in a flat column of
    /// tokens. It reads the column once, and copies nothing.
    ///
    /// No token is lost: each mark stays in its document, those before the first start or after the last end are a
    /// document too, and documents run across shards. `@row` counts the documents.
    ///
    /// ```
    /// use bunchline::{Boundary, Dataset};
    /// let tokens = Dataset::from_vec("tokens", vec![5u16, 0, 6, 7, 0, 8], &[6])?;
    /// assert_eq!(tokens.documents("tokens", Boundary::Start(0))?.column("tokens")?.offsets()?, [0, 1, 4, 6]);
    /// assert_eq!(tokens.documents("tokens", Boundary::End(0))?.column("tokens")?.offsets()?, [0, 2, 5, 6]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn documents(&self, name: &str, boundary: Boundary) -> Result<Self> {
        self.refuse_mix("cut each source into documents, then mix them")?;
        let column = self.column(name)?;
        if column.is_ragged() {
            return Err(column.fault("it is ragged already; to cut it elsewhere, concat it first"));
        }
        column.refuse_packed()?;
        if !column.field()?.row_shape().is_empty() {
            let shape = column.shape();
            return Err(column.fault(format!("it is {shape:?}, and documents are cut from one axis; flatten it first")));
        }
        let (token, shift) = match boundary {
            Boundary::Start(token) => (token, 0),
            Boundary::End(token) => (token, 1),
        };
        let (tokens, found) = (column.shape()[0], column.places_of(column.element(token)?)?);
        if tokens > 0 && found.iter().all(Vec::is_empty) {
            log::warn!("column {} never holds the token {token}, so it is one document", quoted(name));
        }
        let mut starts = vec![0];
        memory::reserve(&mut starts, found.iter().map(Vec::len).sum::<usize>() + 1, PURPOSE)?;
        starts.extend(found.into_iter().flatten().map(|place| place + shift).filter(|at| (1..tokens).contains(at)));
        starts.extend((tokens > 0).then_some(tokens));
        let shape = vec![starts.len() as u64 - 1, 0];
        Ok(self.with_columns([column.regrouped(shape, |flat| flat.clone().into_lists(starts.into()))?]))
    }

    /// One flat column, under the same name, that has the rows of a ragged one end to end, each followed by the
    /// `separator` if there is one. Nothing is copied. [`windows`](Self::windows) can then cut it.
    ///
    /// Lists that all have one length are taken too.
    ///
    /// ```
    /// use bunchline::{Dataset, Tile};
    /// let data = Dataset::from_ragged("ids", Tile::from_vec(vec![7i32, 8, 9], 3, 1)?, &[0, 2, 3], &[])?;
    /// assert_eq!(data.concat("ids", Some(0))?.column("ids")?.read::<i32>()?, [7, 8, 0, 9, 0]);
    /// # Ok::<(), bunchline::Error>(())
    /// ```
    pub fn concat(&self, name: &str, separator: Option<i64>) -> Result<Self> {
        self.refuse_mix("concat each source, then mix them")?;
        let column = self.column(name)?.to_ragged()?;
        if separator.is_some() && column.shape().len() > 2 {
            let entry = &column.shape()[2..];
            return Err(column.fault(format!("its entries are {entry:?}, and a separator is one token; give none")));
        }
        let separator = separator.map(|token| column.element(token)).transpose()?;
        Ok(self.with_columns([column.flat(separator)?]))
    }
}

impl Column {
    /// A token as one of its elements, in the low bytes.
    fn element(&self, token: i64) -> Result<[u8; 8]> {
        let dtype = self.dtype();
        let unfit = || ColumnKind::BadValue.because(format!("it holds {dtype}, which {token} does not fit"));
        Number::Whole(token.into()).element(dtype).ok_or_else(|| self.fault(unfit()))
    }

    /// The rows that hold `element`, in order, in several lists.
    fn places_of(&self, element: [u8; 8]) -> Result<Vec<Vec<u64>>> {
        const PIECE_BYTES: u64 = 32 << 20;
        const STEP_BYTES: u64 = 256 << 10;
        const MAX_THREADS: usize = 16;

        let (source, bytes, dtype) = (self.source(), self.bytes(), self.dtype());
        let pieces = bytes.div_ceil(PIECE_BYTES) as usize;
        let threads = if self.calls_user() { 1 } else { parallel::threads(MAX_THREADS) };
        let found = parallel::map(pieces, threads, |piece| {
            let (start, mut places) = (piece as u64 * PIECE_BYTES, Vec::new());
            watch::part("indexing", piece, pieces, || {
                source.scan("indexing", start..bytes.min(start + PIECE_BYTES), STEP_BYTES, |offset, step| {
                    find(dtype, step, element, offset / dtype.size() as u64, &mut places)
                })
            })?;
            Ok(places)
        })?;
        source.check(0..bytes).map(|()| found)
    }
}

/// Adds the place of each `element` among those of `step`, which are counted from `first`.
fn find(dtype: DType, step: &[u8], element: [u8; 8], first: u64, places: &mut Vec<u64>) -> Result<()> {
    fn among<T: bytemuck::Pod + PartialEq>(step: &[u8], mark: [u8; 8], first: u64, out: &mut Vec<u64>) -> Result<()> {
        const RUN: usize = 64;

        let mark: T = bytemuck::pod_read_unaligned(&mark[..size_of::<T>()]);
        for (start, run) in (first..).step_by(RUN).zip(bytemuck::cast_slice::<u8, T>(step).chunks(RUN)) {
            // With no early end, this is compiled to SIMD.
            if run.iter().fold(false, |any, it| any | (*it == mark)) {
                let mut marks = (start..).zip(run).filter(|(_, it)| **it == mark);
                marks.try_for_each(|(place, _)| memory::push(out, place, PURPOSE))?;
            }
        }
        Ok(())
    }
    match dtype.size() {
        1 => among::<u8>(step, element, first, places),
        2 => among::<u16>(step, element, first, places),
        4 => among::<u32>(step, element, first, places),
        _ => among::<u64>(step, element, first, places),
    }
}
