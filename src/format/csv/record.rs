//! One line's cells.

use std::ops::Range;

use super::text::{self, PURPOSE};
use crate::error::Result;
use crate::memory;

/// One line, or several where a quoted cell spans them.
#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    text: String,
    cells: Vec<Span>,
    /// The line on which it starts, counted from 1.
    pub(super) line: u64,
}

#[derive(Clone, Debug)]
struct Span {
    bytes: Range<usize>,
    quoted: bool,
}

impl Record {
    pub(super) fn len(&self) -> usize {
        self.cells.len()
    }

    pub(super) fn bytes(&self) -> usize {
        self.text.len() + size_of_val(self.cells.as_slice())
    }

    /// A cell without its quotes and the space around it. Those past the end are blank.
    #[inline]
    pub(super) fn cell(&self, index: usize) -> &str {
        let Some(span) = self.cells.get(index) else { return "" };
        let text = &self.text[span.bytes.clone()];
        match text.as_bytes() {
            [b'!'..=b'~'] | [b'!'..=b'~', .., b'!'..=b'~'] => text,
            _ => trim(text),
        }
    }

    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        (0..self.len()).map(|index| self.cell(index))
    }

    pub(super) fn is_quoted(&self, index: usize) -> bool {
        self.cells.get(index).is_some_and(|span| span.quoted)
    }

    /// The number of cells up to the last that is not blank.
    pub(super) fn used(&self) -> usize {
        (0..self.len()).rfind(|&index| !self.cell(index).is_empty()).map_or(0, |index| index + 1)
    }

    /// Whether it is a comment, or the line with which Excel is told the delimiter.
    pub(super) fn is_remark(&self) -> bool {
        let first = self.cell(0);
        first.starts_with("sep=")
            || (first.starts_with('#') && !self.is_quoted(0) && (first.starts_with("# ") || self.used() == 1))
    }

    pub(super) fn clear(&mut self) {
        self.cells.clear();
    }

    /// Adds a cell, as a range of the bytes that [`finish`](Self::finish) will get.
    #[inline]
    pub(super) fn push(&mut self, bytes: Range<usize>, quoted: bool) -> Result<()> {
        memory::push(&mut self.cells, Span { bytes, quoted }, PURPOSE)
    }

    /// Takes the bytes of the cells, each of which is followed by a zero.
    pub(super) fn finish(&mut self, bytes: &[u8]) {
        self.text.clear();
        self.text.push_str(&text::decode(bytes));
        if self.text.len() != bytes.len() {
            let mut start = 0;
            for (span, (end, _)) in self.cells.iter_mut().zip(self.text.match_indices('\0')) {
                span.bytes = start..end;
                start = end + 1;
            }
        }
    }
}

fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{FEFF}' | '\u{200B}' | '\u{1A}'))
}
