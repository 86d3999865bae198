//! Big-endian arrays, turned as they are read.

use std::ops::Range;
use std::sync::Arc;

use super::array::Array;
use crate::error::Result;
use crate::source::{Backing, Extent, Request, Source};

/// The array, if what is stored of it is big-endian.
pub(super) fn from_big_endian(array: Array) -> Array {
    match array.dtype.size() {
        1 => array,
        element_bytes => Array::dense(array.dtype, array.shape, Swapped { source: array.view.source(), element_bytes }),
    }
}

#[derive(Debug)]
struct Swapped {
    source: Arc<dyn Source>,
    element_bytes: usize,
}

impl Source for Swapped {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.source.read(requests)?;
        for Request { out, .. } in requests {
            match self.element_bytes {
                2 => swap(out, |element| u16::from_be_bytes(element).to_le_bytes()),
                4 => swap(out, |element| u32::from_be_bytes(element).to_le_bytes()),
                _ => swap(out, |element| u64::from_be_bytes(element).to_le_bytes()),
            }
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.source.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

fn swap<const N: usize>(bytes: &mut [u8], swapped: impl Fn([u8; N]) -> [u8; N]) {
    bytes.as_chunks_mut().0.iter_mut().for_each(|element| *element = swapped(*element));
}
