//! Decodes many images on all cores, each to its place in a temporary file.

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;

use super::marks::Fault;
use super::options::{FILE, Shape};
use super::pixels;
use crate::dtype::DType;
use crate::error::{Error, Reason, Result, listing};
use crate::format::{Array, OpenOptions, Spill, array_bytes, notes};
use crate::store::File;
use crate::view::Picks;
use crate::{memory, parallel, watch};

const TASK: &str = "decoding images";
/// Each task leaves a result, so a long list of images is dealt out in runs.
const MAX_TASKS: usize = 1 << 14;

/// A column of images that is being decoded.
pub(in crate::format) struct Canvas {
    spill: Spill,
    shape: Shape,
    rows: u64,
    skips: bool,
    /// The rows that were left out, in order, each with its fault.
    skipped: Vec<(u64, Error)>,
}

impl Canvas {
    /// `path` is the folder or the table.
    pub fn new(path: &Path, rows: u64, shape: Shape, options: &OpenOptions) -> Result<Self> {
        pixels::require(path)?;
        let bytes = array_bytes(DType::U8, &with_rows(rows, shape)).map_err(|reason| Error::format(path, reason))?;
        let spill = Spill::with_length(path, options, bytes)?;
        Ok(Self { spill, shape, rows, skips: options.images.skip_damaged, skipped: Vec::new() })
    }

    /// Decodes `rows`, which follow those of the last call. `read` gives a row's bytes, and `blame` says where it is.
    pub fn paint<'a>(
        &mut self,
        rows: Range<u64>,
        read: impl Fn(u64) -> Result<Cow<'a, [u8]>, Fault> + Sync,
        blame: impl Fn(u64, Reason) -> Error + Sync,
    ) -> Result<()> {
        let count = (rows.end - rows.start) as usize;
        let run = count.div_ceil(MAX_TASKS).max(1);
        let task = |index: usize| {
            let mut skipped = Vec::new();
            for row in (rows.start + (index * run) as u64..rows.end).take(run) {
                watch::tick(TASK, row, self.rows)?;
                match read(row).and_then(|bytes| pixels::decode(&bytes, self.shape)) {
                    Ok(pixels) => self.spill.write_at(row * pixels.len() as u64, &pixels)?,
                    Err(Fault::Image(reason)) if self.skips => skipped.push((row, blame(row, reason))),
                    Err(Fault::Image(Reason { kind, text })) => {
                        let remedy = "replace it, or leave such images out with --skip-damaged (skip_damaged=True)";
                        return Err(blame(row, kind.because(format!("{text}; {remedy}"))));
                    }
                    Err(Fault::Other(error)) => return Err(error),
                }
            }
            Ok(skipped)
        };
        let skipped = parallel::map(count.div_ceil(run), parallel::threads(usize::MAX), task)?;
        skipped
            .into_iter()
            .flatten()
            .try_for_each(|it| memory::push(&mut self.skipped, it, "the list of damaged images"))
    }

    /// The rows that were left out, in order.
    pub fn skipped(&self) -> impl Iterator<Item = u64> {
        self.skipped.iter().map(|(row, _)| *row)
    }

    /// The column without the rows that are `left_out`, which are in order and include those that it skipped itself.
    pub fn finish(mut self, path: &Path, left_out: &[u64]) -> Result<Array> {
        let count = self.skipped.len();
        if count > 0 && count as u64 == self.rows {
            let reason = format!("none of its {count} images can be read, such as {}", self.skipped.swap_remove(0).1);
            return Err(Error::format(path, reason));
        }
        if count > 0 {
            let faults = listing(self.skipped.iter().map(|(_, fault)| format!("({fault})")));
            notes::warn(
                path,
                format_args!("leaving out {count} of {} images, which cannot be read: {faults}", self.rows),
            );
        }
        let mut array = Array::in_file(&self.spill.finish()?, 0, DType::U8, with_rows(self.rows, self.shape))?;
        if !left_out.is_empty() {
            let starts = std::iter::once(0).chain(left_out.iter().map(|row| row + 1));
            let runs = starts.zip(left_out.iter().copied().chain([self.rows])).map(|(start, end)| start..end);
            array.view = array.view.pick(&Picks::list(runs.filter(|run| !run.is_empty()))?);
            array.shape[0] = array.view.rows;
        }
        Ok(array)
    }
}

fn with_rows(rows: u64, shape: Shape) -> Vec<u64> {
    std::iter::once(rows).chain(shape.map(|axis| axis as u64)).collect()
}

/// A column of `codes`, which are places among `classes`.
pub(super) fn coded(name: &str, codes: impl Iterator<Item = i64>, classes: Vec<String>) -> Result<Array> {
    let file = File::lent(memory::collect(codes.flat_map(i64::to_le_bytes), "the codes of images")?);
    let mut array = Array::in_file(&file, 0, DType::I64, vec![file.len() / 8])?.named(name);
    array.view.classes = Some(classes.into());
    Ok(array)
}

/// The column that says where each row came from.
pub(in crate::format) fn file_names(names: impl Iterator<Item = String>) -> Result<Array> {
    let names = memory::collect(names, "the names of images")?;
    coded(FILE, 0..names.len() as i64, names)
}
