//! A column's rows as its steps deliver them, for their statistics.

use super::moments::{Lanes, PURPOSE};
use crate::dtype::{DType, Field};
use crate::error::{Error, Result};
use crate::memory;
use crate::transform::cast::{Delivered, Stored};
use crate::transform::steps::{Route, Steps};
use crate::transform::{Col, Transform};
use crate::view::widen;

pub(super) struct Stepped {
    pub transform: Transform,
    steps: Steps,
    /// The stored element behind each delivered one.
    sources: Vec<u32>,
}

/// One thread's room for a row: stored and delivered, each as f64 and as f32.
pub(super) struct Room([(Vec<f64>, Vec<f32>); 2]);

impl Stepped {
    pub fn new(column: &Col, stored: &Field, names: Option<&[String]>) -> Result<Self> {
        let refusal = |what: &str| Error::column(column.name(), format!("stats cannot take {what}; leave that out"));
        let transform = column.resolve_named(stored, names)?;
        let steps = transform.steps.as_deref().cloned().or_else(|| transform.plain_steps());
        let steps = steps.ok_or_else(|| refusal("splice or one_hot"))?;
        if steps.is_random() {
            return Err(refusal("a random step, whose rows differ in every epoch"));
        }
        Ok(Self { sources: steps.sources(transform.delivered.row_elements())?, transform, steps })
    }

    pub fn room(&self) -> Result<Room> {
        let both = |count| Ok::<_, Error>((memory::filled(count, 0.0, PURPOSE)?, memory::filled(count, 0.0, PURPOSE)?));
        Ok(Room([both(self.transform.stored.row_elements())?, both(self.sources.len())?]))
    }

    /// Adds each of the stored `rows` to the first lanes.
    pub fn add(&self, rows: &[u8], Room([(stored, all), (delivered, values)]): &mut Room, lanes: &mut Lanes) {
        let Self { transform, steps, sources } = self;
        let cast: fn(f64) -> f64 = match transform.delivered.dtype() {
            DType::F32 => |x| f32::cast(x).into(),
            DType::F16 => |x| Stored::to_f32(half::f16::cast(x)).into(),
            DType::BF16 => |x| Stored::to_f32(half::bf16::cast(x)).into(),
            DType::I64 => |x| i64::cast(x) as f64,
            _ => |x| x,
        };
        for row in rows.chunks_exact(transform.stored.row_bytes()) {
            widen(transform.stored.dtype(), row, stored);
            if steps.computes {
                all.iter_mut().zip(&*stored).for_each(|(value, &stored)| *value = stored as f32);
                if let Route::Picked(picked) = &steps.route {
                    picked.scale(all, |at| at);
                }
                values.iter_mut().zip(sources).for_each(|(value, &source)| *value = all[source as usize]);
                steps.ops.iter().for_each(|op| op.apply(values));
                delivered.iter_mut().zip(&*values).for_each(|(out, &value)| *out = cast(value.into()));
            } else {
                delivered.iter_mut().zip(sources).for_each(|(out, &source)| *out = cast(stored[source as usize]));
            }
            lanes.add(0, delivered);
        }
    }
}
