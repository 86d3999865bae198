//! The bilinear filter. Each line is summed down the image first, which vectorises, and then across.

use std::ops::Range;

use bytemuck::cast_slice_mut;

use super::values::{Finish, PURPOSE};
use crate::error::Result;
use crate::memory::{self, Scratch};
use crate::transform::steps::{Axis, Drawn, Image, taps};

pub(super) struct Resizer<'a> {
    finish: Finish<'a>,
    image: &'a Image,
    /// The stored row as f32, and one line of sums down it, whose elements lie as those of its first line do.
    stored: Scratch,
    line: Scratch,
    /// For each delivered column, its part of `across` and the sum of those weights.
    columns: Vec<(Range<usize>, f32)>,
    /// Places in `line`, with their weights.
    across: Vec<(usize, f32)>,
}

impl<'a> Resizer<'a> {
    pub fn new(finish: Finish<'a>, image: &'a Image) -> Result<Self> {
        let bytes = 4 * finish.transform.stored.row_elements();
        let (stored, line, mut columns) = (Scratch::new(bytes, PURPOSE)?, Scratch::new(bytes, PURPOSE)?, Vec::new());
        memory::reserve(&mut columns, Self::delivered(image, Axis::Width).0 as usize, PURPOSE)?;
        Ok(Self { finish, image, stored, line, columns, across: Vec::new() })
    }

    /// The length of a delivered axis, and a step along it.
    fn delivered(image: &Image, axis: Axis) -> (u32, usize) {
        let nth = image.axes.iter().position(|&it| it == axis).expect("an image has all three");
        (image.lengths[nth], image.lengths[nth + 1..].iter().product::<u32>() as usize)
    }

    pub fn resize(&mut self, drawn: &Drawn, row: &[u8], later: &[u8], out: &mut [f32]) {
        let Self { finish, image, columns, across, .. } = self;
        let (stored, line) = (cast_slice_mut(&mut self.stored), cast_slice_mut::<u8, f32>(&mut self.line));
        finish.widen(row, later, stored);
        let ([down, along, deep], size) = (image.strides.map(|it| it as usize), image.resize.expect("it resizes").size);
        let [(height, line_step), (width, pixel_step), (channels, channel_step)] =
            [Axis::Height, Axis::Width, Axis::Channels].map(|axis| Self::delivered(image, axis));
        columns.clear();
        across.clear();
        for x in 0..width {
            let (taps, start) = (taps(drawn.window[1], size[1], image.undo(drawn, Axis::Width, x).0), across.len());
            across.extend(taps.clone().map(|(pixel, weight)| (pixel as usize * along, weight)));
            columns.push((start..across.len(), taps.fold(0.0, |sum, (_, weight)| sum + weight)));
        }
        let first = image.first as usize + drawn.corner[0] as usize * down + drawn.corner[1] as usize * along;
        // Channels that lie side by side are summed as one plane.
        let (channels, span) = (channels as usize, (drawn.window[1] as usize - 1) * along + 1);
        let (planes, span) = if deep < along { (1, span + (channels - 1) * deep) } else { (channels, span) };
        finish.level.run(
            #[inline(always)]
            move || {
                for y in 0..height {
                    let (taps, mut weights) =
                        (taps(drawn.window[0], size[0], image.undo(drawn, Axis::Height, y).0), 0.0);
                    (0..planes).for_each(|plane| line[plane * deep..][..span].fill(0.0));
                    for (pixel, weight) in taps {
                        weights += weight;
                        for start in (0..planes).map(|plane| plane * deep) {
                            let stored = &stored[first + pixel as usize * down + start..][..span];
                            for (sum, value) in line[start..][..span].iter_mut().zip(stored) {
                                *sum += weight * value;
                            }
                        }
                    }
                    for channel in 0..channels {
                        let (line, out) =
                            (&line[channel * deep..], &mut out[y as usize * line_step + channel * channel_step..]);
                        for (x, (part, total)) in columns.iter().enumerate() {
                            let sum =
                                across[part.clone()].iter().fold(0.0, |sum, &(at, weight)| sum + weight * line[at]);
                            out[x * pixel_step] = sum / (weights * total);
                        }
                    }
                }
            },
        );
    }
}
