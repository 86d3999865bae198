//! The steps of a column that apply in the order written.

use bunchline::{Col, Crop, Flip, ResizedCrop};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::error::OrRaise;

/// Python's `Step`.
#[derive(FromPyObject)]
pub struct Step {
    pub name: String,
    wholes: Vec<i64>,
    numbers: Vec<f32>,
    word: String,
    names: Vec<String>,
}

impl Step {
    /// Adds it to `column`, unless it is `normalize`, whose values are kept apart.
    pub fn add_to(&self, column: Col) -> PyResult<Col> {
        let sides = |height: i64, width: i64| [height as usize, width as usize];
        Ok(match (self.name.as_str(), &self.wholes[..], &self.numbers[..]) {
            ("slice", &[start, stop], []) => column.slice(start..stop),
            ("cast", [], []) => column.cast(self.word.parse().or_raise()?),
            ("random_crop", &[height, width, above, beside], &[fill]) => {
                let crop = Crop::to(sides(height, width)).pad(sides(above, beside)).fill(fill);
                column.random_crop(if self.word == "reflect" { crop.reflect() } else { crop })
            }
            ("center_crop", &[height, width], []) => column.center_crop(sides(height, width)),
            ("random_resized_crop", &[height, width], &[least, most, narrowest, widest]) => {
                let crop = ResizedCrop::to(sides(height, width)).scale(least, most).ratio(narrowest, widest);
                column.random_resized_crop(if self.word == "nearest" { crop.nearest() } else { crop })
            }
            ("random_flip", &[vertical, alternate], &[chance]) => {
                let flip = if vertical == 1 { Flip::vertical() } else { Flip::horizontal() }.chance(chance);
                column.random_flip(if alternate == 1 { flip.alternating() } else { flip })
            }
            ("cutout", &[height, width], []) => column.cutout(sides(height, width)),
            ("permute", axes, []) => column.permute(axes.iter().map(|&axis| axis as usize)),
            ("channels_first", [], []) => column.channels_first(),
            ("channels_last", [], []) => column.channels_last(),
            ("view", &[view], []) => column.view(view as u32),
            ("normalize_total", [], &[target]) => column.normalize_total(target),
            ("log1p", [], []) => column.log1p(),
            ("clip", [], &[low, high]) => column.clip(low, high),
            ("select", places, []) => column.select(places.iter().copied()),
            ("select_names", [], []) => column.select(&self.names),
            ("select_where", mask, []) => column.select_where(&Vec::from_iter(mask.iter().map(|&kept| kept == 1))),
            (name, ..) => return Err(PyValueError::new_err(format!("unknown step {name:?}"))),
        })
    }
}
