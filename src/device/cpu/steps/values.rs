//! From the elements of a row, in their delivered order, to the delivered bytes.

use bytemuck::{cast_slice, cast_slice_mut};

use crate::device::cpu::convert::{Convert, converter};
use crate::device::cpu::simd::Level;
use crate::dtype::DType;
use crate::transform::steps::{Op, Steps};
use crate::transform::{Action, Transform};

pub(super) const PURPOSE: &str = "a row on its way through its steps";

#[derive(Clone, Copy)]
pub(super) struct Finish<'a> {
    pub level: Level,
    pub transform: &'a Transform,
    pub steps: &'a Steps,
    /// Stored to f32, f32 to delivered, and stored to delivered. Each is there if it may be needed.
    widen: Convert,
    narrow: Option<Convert>,
    direct: Option<Convert>,
}

impl<'a> Finish<'a> {
    pub fn new(level: Level, transform: &'a Transform, steps: &'a Steps) -> Self {
        let (from, to) = (transform.stored.dtype(), transform.delivered.dtype());
        let narrow = steps.computes.then(|| converter(DType::F32, to));
        let direct = (steps.computes || transform.action != Action::Copy).then(|| converter(from, to));
        Self { level, transform, steps, widen: converter(from, DType::F32), narrow, direct }
    }

    /// Whether stored elements are delivered as they are.
    pub fn copies(&self) -> bool {
        self.direct.is_none()
    }

    /// Meanwhile it requests as many bytes from `later`, as does [`stored`](Self::stored).
    pub fn widen(&self, stored: &[u8], later: &[u8], values: &mut [f32]) {
        (self.widen)(self.level, &Action::Cast, stored, later.as_ptr(), cast_slice_mut(values));
    }

    /// Delivers `stored` elements through all ops. `values` is room for as many.
    pub fn stored(&self, stored: &[u8], later: &[u8], values: &mut [f32], out: &mut [u8]) {
        match (self.direct, &self.steps.ops[..]) {
            (None, _) => out.copy_from_slice(stored),
            (Some(direct), []) if !self.steps.computes => {
                direct(self.level, &Action::Cast, stored, later.as_ptr(), out)
            }
            (Some(direct), [Op::Normalize(action)]) => direct(self.level, action, stored, later.as_ptr(), out),
            (Some(_), ops) => {
                self.widen(stored, later, values);
                self.computed(ops, values, out);
            }
        }
    }

    pub fn apply(&self, ops: &[Op], values: &mut [f32]) {
        self.level.run(
            #[inline(always)]
            move || {
                for op in ops {
                    op.apply(values);
                }
            },
        );
    }

    /// Delivers `values` through `ops`.
    pub fn computed(&self, ops: &[Op], values: &mut [f32], out: &mut [u8]) {
        let (ops, last) = match ops {
            [earlier @ .., Op::Normalize(action)] => (earlier, action),
            _ => (ops, &Action::Cast),
        };
        self.apply(ops, values);
        let (narrow, values) = (self.narrow.expect("the steps compute"), cast_slice(values));
        narrow(self.level, last, values, values.as_ptr(), out);
    }
}
