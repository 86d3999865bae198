//! Images: their pixels are moved as they are stored, then computed, and last painted over where they are blank.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::lines::{self, ZERO};
use super::resize::Resizer;
use super::values::{Finish, PURPOSE};
use crate::error::Result;
use crate::memory::{self, Scratch};
use crate::prefetch::{LINE, prefetch};
use crate::transform::steps::{Axis, Drawn, Image, Move};

/// The elements of a line, or the lines of an image: what each adds to a place in the stored row, in bytes, and its marks.
struct Traced {
    offsets: Vec<u32>,
    marks: Vec<u8>,
}

impl Traced {
    fn new(length: u32) -> Result<Self> {
        let length = length as usize;
        Ok(Self { offsets: memory::filled(length, 0, PURPOSE)?, marks: memory::filled(length, 0, PURPOSE)? })
    }
}

pub(super) struct Images<'a> {
    pub image: &'a Image,
    finish: Finish<'a>,
    resizer: Option<Resizer<'a>>,
    /// A line is the delivered axes from this one on. It has the height or the width, and perhaps the channels.
    line_axis: usize,
    lines: Traced,
    line: Traced,
    /// The bits of the moves that pad with zeros as they are stored, which the copy writes at no cost.
    zeroed: u8,
    /// For each other move that blanks: its bit, and a delivered row that is all blank.
    blanks: Vec<(u8, Scratch)>,
    runs: Vec<Range<usize>>,
    /// A delivered row, as stored elements and as f32.
    elements: Scratch,
    values: Scratch,
}

impl<'a> Images<'a> {
    pub fn new(finish: Finish<'a>, image: &'a Image) -> Result<Self> {
        let (stored, delivered) = (&finish.transform.stored, &finish.transform.delivered);
        let (count, line_axis) = (delivered.row_elements(), if image.axes[0] == Axis::Channels { 2 } else { 1 });
        let (mut values, mut zeroed, mut blanks) = (Scratch::new(4 * count, PURPOSE)?, 0, Vec::new());
        for (nth, it @ &Move { fill, stage, .. }) in image.moves.iter().enumerate().filter(|(_, it)| it.blanks()) {
            if it.pads() && fill.to_bits() == 0 && stage == 0 && blanks.is_empty() && !image.is_bilinear {
                zeroed |= 1 << nth;
                continue;
            }
            let mut blank = Scratch::new(delivered.row_bytes(), PURPOSE)?;
            if finish.steps.computes {
                let values = cast_slice_mut(&mut values);
                values.fill(fill);
                finish.computed(&finish.steps.ops[stage as usize..], values, &mut blank);
            } else {
                let (bits, size) = (finish.transform.fill_bits(fill).to_le_bytes(), delivered.dtype().size());
                blank.chunks_exact_mut(size).for_each(|element| element.copy_from_slice(&bits[..size]));
            }
            blanks.push((1 << nth, blank));
        }
        let [lines, line] = [&image.lengths[..line_axis], &image.lengths[line_axis..]].map(|it| it.iter().product());
        Ok(Self {
            image,
            finish,
            resizer: image.is_bilinear.then(|| Resizer::new(finish, image)).transpose()?,
            line_axis,
            lines: Traced::new(lines)?,
            line: Traced::new(line)?,
            zeroed,
            blanks,
            runs: Vec::new(),
            elements: Scratch::new(count * stored.dtype().size(), PURPOSE)?,
            values,
        })
    }

    /// `later` is the row to come.
    pub fn deliver(&mut self, drawn: &Drawn, row: &[u8], later: &[u8], out: &mut [u8]) {
        self.trace(drawn);
        let Self { finish, lines, line, elements, .. } = self;
        let (size, values) = (finish.transform.stored.dtype().size(), cast_slice_mut(&mut self.values));
        if let Some(resizer) = &mut self.resizer {
            resizer.resize(drawn, row, later, values);
            finish.computed(&finish.steps.ops, values, out);
        } else if finish.copies() {
            later.iter().step_by(LINE).take(64).for_each(|byte| prefetch(byte));
            lines::copy(
                finish.level,
                size,
                &row[self.image.first as usize * size..],
                &lines.offsets,
                &line.offsets,
                out,
            );
        } else {
            let row = &row[self.image.first as usize * size..];
            lines::copy(finish.level, size, row, &lines.offsets, &line.offsets, elements);
            finish.stored(elements, later, values, out);
        }
        self.paint(out);
    }

    fn trace(&mut self, drawn: &Drawn) {
        let (image, zeroed, size) = (self.image, self.zeroed, self.finish.transform.stored.dtype().size() as u32);
        let channels = image.axes.iter().position(|&axis| axis == Axis::Channels).expect("there is one at least");
        let channel_bytes = image.strides[Axis::Channels as usize] * size;
        for (traced, axes) in [(&mut self.lines, 0..self.line_axis), (&mut self.line, self.line_axis..3)] {
            let side = axes.clone().find(|&axis| axis != channels).expect("each has the height or the width");
            let length = image.lengths[side] as usize;
            let count = traced.offsets.len() / length;
            let (step, channel_step) = if channels < side { (1, length) } else { (count, 1) };
            for at in 0..length {
                let (offset, marks) = image.trace(drawn, image.axes[side], at as u32);
                let offset = if marks & zeroed == 0 { offset * size } else { ZERO };
                for channel in 0..count {
                    let place = at * step + channel * channel_step;
                    traced.offsets[place] = offset.saturating_add(channel as u32 * channel_bytes);
                    traced.marks[place] = marks;
                }
            }
        }
    }

    /// A later move paints over an earlier one.
    fn paint(&mut self, out: &mut [u8]) {
        let size = self.finish.transform.delivered.dtype().size();
        let whole = 0..self.line.marks.len() * size;
        for (bit, blank) in &self.blanks {
            self.runs.clear();
            let mut start = 0;
            for alike in self.line.marks.chunk_by(|a, b| (a ^ b) & bit == 0) {
                let end = start + alike.len() * size;
                self.runs.extend((alike[0] & bit != 0).then_some(start..end));
                start = end;
            }
            let pads = self.image.pads() & bit != 0;
            let lines = out.chunks_exact_mut(whole.end).zip(blank.chunks_exact(whole.end));
            for ((out, blank), marks) in lines.zip(&self.lines.marks) {
                let runs = match (pads, marks & bit != 0) {
                    (true, true) => std::slice::from_ref(&whole),
                    (false, false) => &[],
                    _ => &self.runs[..],
                };
                runs.iter().for_each(|run| out[run.clone()].copy_from_slice(&blank[run.clone()]));
            }
        }
    }
}
