//! Where the bunches of a slab lie when their shapes differ. The host works that out from the rows' lengths.

use std::ops::Range;

use crate::error::Result;
use crate::memory;
use crate::transform::{Form, Kind, Width};

const PURPOSE: &str = "the shapes of a slab's bunches";

/// One bunch of such a slab.
#[derive(Clone, Debug)]
pub(super) struct Cut {
    pub entries: Range<usize>,
    /// The rows and the width that the entries are folded into, unless they are delivered end to end.
    pub folded: Option<[usize; 2]>,
}

/// One column of a slab.
#[derive(Default)]
pub(super) struct Shapes {
    /// The entry at which each row starts, and then that at which the last one ends.
    pub places: Vec<u64>,
    /// In place of those, the contents of a column of offsets.
    pub offsets: Vec<i32>,
    pub cuts: Vec<Cut>,
}

impl Shapes {
    /// For `bunches` bunches of `rows` rows in all. Those beyond `data_rows` are empty.
    pub fn new(form: &Form, data_rows: &[u64], rows: usize, bunch_size: usize, bunches: usize) -> Result<Self> {
        let length = |nth| data_rows.get(nth).map_or(0, |&row| form.length(row));
        let (lengths, mut shapes) = (memory::collect((0..rows).map(length), PURPOSE)?, Self::default());
        match form.kind {
            Kind::Offsets => memory::reserve(&mut shapes.offsets, rows + bunches, PURPOSE)?,
            _ => memory::reserve(&mut shapes.places, rows + 1, PURPOSE)?,
        }
        let mut end = 0;
        for lengths in lengths.chunks(bunch_size).chain([&[][..]]).take(bunches) {
            let (start, mut folded) = (end, None);
            if form.kind == Kind::Offsets {
                let ends = lengths.iter().scan(0, |end, &length| {
                    *end += length as i32;
                    Some(*end)
                });
                shapes.offsets.extend([0].into_iter().chain(ends));
                end = shapes.offsets.len() as u64;
            } else {
                if let Width::Longest(multiple) = form.width {
                    let longest = lengths.iter().max().unwrap_or(&0);
                    folded = Some([lengths.len(), longest.next_multiple_of(multiple) as usize]);
                }
                for &length in lengths {
                    shapes.places.push(end);
                    end += folded.map_or(length, |[_, width]| width as u64);
                }
            }
            shapes.cuts.push(Cut { entries: start as usize..end as usize, folded });
        }
        shapes.places.push(end);
        Ok(shapes)
    }
}
