//! What a gather of rows of any length is told.

use super::cached::GatherColumn;
use super::memory::Memory;
use crate::transform::Form;

/// One column that takes a [`Form`]. It is gathered on its own.
pub(crate) struct FormedColumn<'a> {
    /// Its transform is that of one entry, and its target runs from the slab's start to the end of these rows. It is
    /// ragged or dense, and with [`Cached::Nothing`](super::Cached::Nothing) every row is empty.
    pub column: GatherColumn<'a>,
    pub form: &'a Form,
    pub places: Places<'a>,
}

/// Where the rows go in the target, counted in entries.
#[derive(Clone, Copy)]
pub(crate) enum Places<'a> {
    Even {
        first: u64,
        width: u64,
    },
    /// Where each row starts, and then where the last one ends.
    Listed {
        on_host: &'a [u64],
        #[cfg_attr(not(feature = "cuda"), allow(dead_code))]
        on_device: &'a Memory,
    },
}

impl Places<'_> {
    #[inline]
    pub fn start(self, row: usize) -> usize {
        (match self {
            Self::Even { first, width } => first + row as u64 * width,
            Self::Listed { on_host, .. } => on_host[row],
        }) as usize
    }
}
