//! Finding which of many ranges of rows meet another.

use std::ops::Range;

use crate::error::Result;
use crate::memory;

const PURPOSE: &str = "an index of an array's rows";

/// A balanced tree in a sorted list: the middle of each stretch is its root.
#[derive(Debug)]
pub(super) struct Intervals(Vec<Node>);

#[derive(Debug)]
struct Node {
    range: Range<u64>,
    index: usize,
    /// The furthest end in its stretch.
    reach: u64,
}

impl Intervals {
    pub fn new(ranges: impl Iterator<Item = Range<u64>>) -> Result<Self> {
        fn reach(nodes: &mut [Node]) -> u64 {
            let (before, [root, after @ ..]) = nodes.split_at_mut(nodes.len() / 2) else { return 0 };
            root.reach = root.range.end.max(reach(before)).max(reach(after));
            root.reach
        }
        let mut nodes =
            memory::collect(ranges.enumerate().map(|(index, range)| Node { range, index, reach: 0 }), PURPOSE)?;
        nodes.sort_unstable_by_key(|node| node.range.start);
        reach(&mut nodes);
        Ok(Self(nodes))
    }

    /// The ascending indexes of those that meet `rows`, which is not empty.
    pub fn meeting(&self, rows: &Range<u64>) -> Result<Vec<usize>> {
        fn search(nodes: &[Node], rows: &Range<u64>, found: &mut Vec<usize>) -> Result<()> {
            let (before, [root, after @ ..]) = nodes.split_at(nodes.len() / 2) else { return Ok(()) };
            if root.reach > rows.start {
                search(before, rows, found)?;
                if root.range.start < rows.end {
                    if root.range.end > rows.start {
                        memory::push(found, root.index, PURPOSE)?;
                    }
                    search(after, rows, found)?;
                }
            }
            Ok(())
        }
        let mut found = Vec::new();
        search(&self.0, rows, &mut found)?;
        found.sort_unstable();
        Ok(found)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_what_a_scan_finds() {
        let ranges = Vec::from_iter((0..50u64).map(|at| at * 7 % 40..at * 7 % 40 + 1 + at * at % 13));
        let intervals = Intervals::new(ranges.iter().cloned()).unwrap();
        for rows in (0..55).flat_map(|start| (1..9).map(move |length| start..start + length)) {
            let scanned = (0..50).filter(|&at| ranges[at].start < rows.end && rows.start < ranges[at].end);
            assert_eq!(intervals.meeting(&rows).unwrap(), Vec::from_iter(scanned));
        }
    }
}
