//! What the trainer receives, and how slabs are cut into that.

use std::ops::{Index, Range};
use std::sync::{Arc, Weak};

use super::pool::Slab;
use super::tensor::Tensor;

/// A minibatch: one [`Tensor`] for each column, all with the same rows.
///
/// Index it by name or position. It is never overwritten while you hold it, and may outlive its loader.
#[derive(Clone, Debug)]
pub struct Bunch {
    tensors: Vec<Tensor>,
    rows: usize,
    real_rows: usize,
}

impl Bunch {
    /// Its rows, padding and repeats included.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Rows that are neither padding nor repeats. They come first.
    pub fn real_rows(&self) -> usize {
        self.real_rows
    }

    /// The first column of this name.
    pub fn get(&self, name: &str) -> Option<&Tensor> {
        self.tensors.iter().find(|tensor| tensor.field().name() == name)
    }

    /// The columns, in the order in which they were asked for.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The columns as values. Keeping one does not keep the others' memory.
    pub fn into_tensors(self) -> Vec<Tensor> {
        self.tensors
    }
}

impl Index<&str> for Bunch {
    type Output = Tensor;

    fn index(&self, name: &str) -> &Tensor {
        self.get(name).unwrap_or_else(|| panic!("the bunch has no column {name:?}, only {:?}", self.tensors))
    }
}

impl Index<usize> for Bunch {
    type Output = Tensor;

    fn index(&self, index: usize) -> &Tensor {
        &self.tensors[index]
    }
}

/// The bunches of one finished slab per column. Taking one only makes views.
#[derive(Default)]
pub(crate) struct Bunches {
    slabs: Vec<Arc<Slab>>,
    bunch_size: usize,
    rows: usize,
    real_rows: usize,
    left: Range<usize>,
}

impl Bunches {
    pub(super) fn new(slabs: Vec<Arc<Slab>>, bunch_size: usize, rows: usize, real_rows: usize, bunches: usize) -> Self {
        Self { slabs, bunch_size, rows, real_rows, left: 0..bunches }
    }

    fn view(&mut self, index: usize) -> Bunch {
        let start = index * self.bunch_size;
        let end = self.rows.min(start + self.bunch_size);
        let view = |slab: Arc<Slab>| match slab.cuts.is_empty() {
            true => Tensor::new(start..end, slab),
            false => Tensor::of_cut(index, slab),
        };
        // The last bunch takes the slabs along, so that they go back as soon as the user is done.
        let tensors = match self.left.is_empty() {
            true => self.slabs.drain(..).map(view).collect(),
            false => self.slabs.iter().cloned().map(view).collect(),
        };
        Bunch { tensors, rows: end - start, real_rows: self.bunch_size.min(self.real_rows - start) }
    }

    pub fn downgrade(&self) -> WeakBunches {
        let Self { bunch_size, rows, real_rows, .. } = *self;
        WeakBunches {
            slabs: self.slabs.iter().map(Arc::downgrade).collect(),
            bunch_size,
            rows,
            real_rows,
            end: self.left.end,
        }
    }
}

/// A way to look at [`Bunches`] that keeps none of their memory.
#[derive(Default)]
pub(crate) struct WeakBunches {
    slabs: Vec<Weak<Slab>>,
    bunch_size: usize,
    rows: usize,
    real_rows: usize,
    end: usize,
}

impl WeakBunches {
    /// The slab's bunch at `index`, while the slab lives.
    pub fn get(&self, index: usize) -> Option<Bunch> {
        let slabs = self.slabs.iter().map(Weak::upgrade).collect::<Option<_>>()?;
        let Self { bunch_size, rows, real_rows, end, .. } = *self;
        (index < end).then(|| Bunches { slabs, bunch_size, rows, real_rows, left: index..index + 1 }.view(index))
    }
}

impl Iterator for Bunches {
    type Item = Bunch;

    fn next(&mut self) -> Option<Bunch> {
        let index = self.left.next()?;
        if index == 0 {
            self.slabs.iter().for_each(|slab| slab.hand_over());
        }
        Some(self.view(index))
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.left.size_hint()
    }
}

impl ExactSizeIterator for Bunches {}
