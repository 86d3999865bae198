//! Several columns side by side in one row.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, pod_read_unaligned};

use crate::dtype::DType;
use crate::error::{ColumnKind, Error, Result};
use crate::memory::Scratch;
use crate::source::{Backing, Extent, Guard, Request, Scattered, Source, units};
use crate::transform::cast::{Flag, Stored};

/// Rows are assembled in steps of about this size, which stay in the CPU's cache.
const STEP_BYTES: usize = 1 << 20;
const PURPOSE: &str = "the rows of a stack";

/// One of the columns of a [`Stack`], with at least one element in each row.
#[derive(Debug)]
pub(super) struct Member {
    name: String,
    /// A block of a narrow column is only a few bytes.
    source: Scattered,
    dtype: DType,
    elements: usize,
}

impl Member {
    pub fn new(name: &str, source: Arc<dyn Source>, dtype: DType, elements: usize) -> Self {
        Self { name: name.into(), source: Scattered::new(source, Guard::Kernel), dtype, elements }
    }

    fn bytes(&self, rows: &Range<u64>) -> Range<u64> {
        let row_bytes = (self.elements * self.dtype.size()) as u64;
        rows.start * row_bytes..rows.end * row_bytes
    }
}

/// Its dtype is f32, f64, i64 for integers only, or else that of every member.
#[derive(Debug)]
pub(super) struct Stack {
    members: Vec<Member>,
    dtype: DType,
    row_bytes: usize,
}

impl Stack {
    /// There is at least one member.
    pub fn new(members: Vec<Member>, dtype: DType) -> Self {
        Self { row_bytes: members.iter().map(|member| member.elements * dtype.size()).sum(), members, dtype }
    }

    fn rows(&self, bytes: &Range<u64>) -> Range<u64> {
        units(bytes, self.row_bytes as u64)
    }

    /// Fills `pieces`, and leaves the list empty.
    fn read_pieces(&self, pieces: &mut Vec<Request>) -> Result<()> {
        let runs = Vec::from_iter(pieces.iter().map(|piece| self.rows(&piece.bytes())));
        let length = |rows: &Range<u64>| (rows.end - rows.start) as usize * self.row_bytes;
        match &mut pieces[..] {
            [] => {}
            [only] if only.out.len() == length(&runs[0]) => self.read_rows(&runs, only.out)?,
            pieces => {
                let mut rows = Scratch::new(runs.iter().map(length).sum(), PURPOSE)?;
                self.read_rows(&runs, &mut rows)?;
                let mut rest = &rows[..];
                for (piece, run) in pieces.iter_mut().zip(&runs) {
                    piece.copy_from(
                        run.start * self.row_bytes as u64,
                        rest.split_off(..length(run)).expect("it was read"),
                    );
                }
            }
        }
        pieces.clear();
        Ok(())
    }

    /// Writes these `runs` of rows end to end, with one read of each member.
    fn read_rows(&self, runs: &[Range<u64>], out: &mut [u8]) -> Result<()> {
        let (rows, mut start) = (out.len() / self.row_bytes, 0);
        for member in &self.members {
            let stored = &mut Scratch::new(rows * member.elements * member.dtype.size(), PURPOSE)?[..];
            <dyn Source>::read_ranges(&member.source, runs.iter().map(|rows| member.bytes(rows)), stored)?;
            if (member.dtype, self.dtype) == (DType::F64, DType::F32) {
                refuse_overflow(member, runs, stored)?;
            }
            let place = Place { stored, out: &mut out[start..], elements: member.elements, row_bytes: self.row_bytes };
            match (member.dtype, self.dtype) {
                (from, to) if from == to => match from.size() {
                    1 => place.convert(|value: u8| value),
                    2 => place.convert(|value: u16| value),
                    4 => place.convert(|value: u32| value),
                    _ => place.convert(|value: u64| value),
                },
                (DType::Bool | DType::QFloat, to) => place.cast::<Flag>(to, false),
                (DType::U8, to) => place.cast::<u8>(to, false),
                (DType::I8, to) => place.cast::<i8>(to, false),
                (DType::U16, to) => place.cast::<u16>(to, false),
                (DType::I16, to) => place.cast::<i16>(to, false),
                (DType::U32, to) => place.cast::<u32>(to, false),
                (DType::I32, to) => place.cast::<i32>(to, false),
                (DType::U64, DType::F64) => place.convert(|value: u64| value as f64),
                (DType::U64, to) => place.cast::<u64>(to, false),
                (DType::I64, to) => place.cast::<i64>(to, false),
                (DType::F16, to) => place.cast::<half::f16>(to, true),
                (DType::BF16, to) => place.cast::<half::bf16>(to, true),
                (DType::F32, to) => place.cast::<f32>(to, true),
                (DType::F64, _) => place.convert(|value: f64| value as f32),
            }
            start += member.elements * self.dtype.size();
        }
        Ok(())
    }
}

/// A member's stored rows, and where they go.
struct Place<'a> {
    stored: &'a [u8],
    out: &'a mut [u8],
    elements: usize,
    row_bytes: usize,
}

impl Place<'_> {
    fn cast<S: Stored>(self, to: DType, is_float: bool) {
        match to {
            DType::F32 => self.convert(S::to_f32),
            DType::F64 if is_float => self.convert(|value: S| f64::from(value.to_f32())),
            DType::F64 => self.convert(|value: S| value.to_i64() as f64),
            _ => self.convert(S::to_i64),
        }
    }

    fn convert<S: Pod, D: Pod>(self, convert: impl Fn(S) -> D) {
        let copy = |(from, to): (&[u8], &mut [u8])| {
            to[..size_of::<D>()].copy_from_slice(bytemuck::bytes_of(&convert(pod_read_unaligned(from))));
        };
        let rows = self.stored.chunks_exact(self.elements * size_of::<S>()).zip(self.out.chunks_mut(self.row_bytes));
        if self.elements == 1 {
            return rows.for_each(copy);
        }
        for (from, to) in rows {
            from.chunks_exact(size_of::<S>()).zip(to.chunks_exact_mut(size_of::<D>())).for_each(copy);
        }
    }
}

fn refuse_overflow(member: &Member, runs: &[Range<u64>], stored: &[u8]) -> Result<()> {
    let values = || stored.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes));
    let overflows = |value: f64| value.is_finite() & (value as f32).is_infinite();
    // The pass without a branch vectorises.
    if !values().fold(false, |any, value| any | overflows(value)) {
        return Ok(());
    }
    let (index, value) = values().enumerate().find(|&(_, value)| overflows(value)).unwrap_or_default();
    let row = runs.iter().cloned().flatten().nth(index / member.elements).unwrap_or_default();
    Err(Error::column(
        &member.name,
        ColumnKind::BadValue
            .because(format!("row {row} holds {value:e}, which is too large for f32; scale or skip it")),
    ))
}

impl Source for Stack {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let (row_bytes, step_rows) = (self.row_bytes as u64, (STEP_BYTES / self.row_bytes).max(1) as u64);
        let (mut pieces, mut room) = (Vec::new(), step_rows);
        for mut request in requests.iter_mut().map(Request::reborrow) {
            while !request.out.is_empty() {
                let piece = request.split_off(room * row_bytes - request.offset % row_bytes);
                let rows = self.rows(&piece.bytes());
                pieces.push(piece);
                room -= rows.end - rows.start;
                if room == 0 {
                    self.read_pieces(&mut pieces)?;
                    room = step_rows;
                }
            }
        }
        self.read_pieces(&mut pieces)
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        let runs = Vec::from_iter(ranges.iter().map(|bytes| self.rows(bytes)));
        let stored = |member: &Member| Vec::from_iter(runs.iter().map(|rows| member.bytes(rows)));
        self.members.iter().try_for_each(|member| member.source.backing(&stored(member), found))
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
