//! Columns with steps, on the host. A row goes through a few short passes while it is in the processor's first cache.

mod image;
mod lines;
mod picked;
mod resize;
mod values;

use std::ops::Range;

use super::locate::{BATCH, Finder, Located, Runs};
use super::simd::Level;
use crate::device::cached::{Cached, GatherColumn, Order};
use crate::device::stepped::SteppedColumn;
use crate::error::Result;
use crate::memory::Scratch;
use crate::transform::steps::Route;
use image::Images;
use picked::Picker;
use values::{Finish, PURPOSE};

pub(super) fn gather(level: Level, order: Order, positions: Range<u64>, stepped: &mut SteppedColumn) -> Result<()> {
    let SteppedColumn { column: GatherColumn { cached, transform, target, .. }, steps, numbers, chance } = stepped;
    let (finish, out_bytes) = (Finish::new(level, transform, steps), transform.delivered.row_bytes());
    let (mut images, mut picker) = match &steps.route {
        Route::Image(image) => (Some(Images::new(finish, image)?), None),
        Route::Picked(picked) => (None, Some(Picker::new(finish, picked)?)),
    };
    let mut located = Located::for_one(cached);
    for first in positions.clone().step_by(BATCH) {
        located.locate(level, order, first, (positions.end - first).min(BATCH as u64) as usize);
        let (done, rows) = (first - positions.start, located.numbers(cached));
        let outs = target.host()[done as usize * out_bytes..].chunks_exact_mut(out_bytes);
        let finder = match (&cached, &mut picker) {
            (Cached::Dense(rows), _) => Finder::dense(transform, rows),
            (Cached::Windows { frames, frame_bytes, places }, _) => {
                Finder::windows(transform, frames, *frame_bytes, places.all().host())
            }
            (Cached::Sparse { entries, ends }, Some(picker)) => {
                picker.sparse(bytemuck::cast_slice(ends.all().host()), entries.all().host(), rows, outs)?;
                continue;
            }
            _ => unreachable!("it takes no steps"),
        };
        let (mut found, mut joined) = ([&[][..]; BATCH], None);
        let found = &mut found[..rows.len()];
        if !finder.find(rows, found) {
            joined = Some(Scratch::new(transform.taken_bytes(), PURPOSE)?);
        }
        for (nth, (&row, out)) in found.iter().zip(outs).enumerate() {
            let row = match joined.as_mut().filter(|_| row.is_empty()) {
                Some(joined) => {
                    finder.join(rows[nth], joined);
                    &joined[..]
                }
                None => row,
            };
            let later = found.get(nth + 1).map_or(row, |later| later);
            if let Some(images) = &mut images {
                let mut number = located.numbers(numbers)[nth];
                if let Cached::Dense(listed) = numbers {
                    Runs::of(listed).copy(8 * number as usize, bytemuck::bytes_of_mut(&mut number));
                }
                images.deliver(&images.image.draw(*chance, number, done + nth as u64), row, later, out);
            } else if let Some(picker) = &mut picker {
                picker.dense(row, later, out);
            }
        }
    }
    Ok(())
}
