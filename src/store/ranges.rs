//! Many ranges in one call, and the one place where near ones are merged.

use std::ops::Range;

use crate::error::{Error, Result};
use crate::memory::Scratch;
use crate::prefetch::prefetch;

/// A range to read, and where its bytes go.
#[derive(Debug)]
pub(crate) struct Request<'a> {
    pub offset: u64,
    pub out: &'a mut [u8],
}

impl<'a> Request<'a> {
    pub fn end(&self) -> u64 {
        self.offset + self.out.len() as u64
    }

    pub fn bytes(&self) -> Range<u64> {
        self.offset..self.end()
    }

    /// The same request, lent for a while.
    pub fn reborrow(&mut self) -> Request<'_> {
        Request { offset: self.offset, out: self.out }
    }

    /// Takes up to `bytes` off its front.
    pub fn split_off(&mut self, bytes: u64) -> Self {
        let out = self.out.split_off_mut(..self.out.len().min(bytes as usize)).expect("within the buffer");
        let offset = self.offset;
        self.offset += out.len() as u64;
        Self { offset, out }
    }

    /// Asks the processor for its first lines of `bytes`. It finds those after them by itself.
    pub(super) fn announce(&self, bytes: &[u8]) {
        let start = bytes.as_ptr().wrapping_add(self.offset as usize);
        (0..self.out.len().min(256) + 63).step_by(64).for_each(|at| prefetch(start.wrapping_add(at)));
    }

    /// Fills it from `bytes`, which start at `start` and cover it.
    pub fn copy_from(&mut self, start: u64, bytes: &[u8]) {
        self.out.copy_from_slice(&bytes[(self.offset - start) as usize..][..self.out.len()]);
    }
}

/// Fills `requests` from memory, and asks the processor for each one's bytes some requests ahead.
pub(crate) fn copy_all(bytes: &[u8], requests: &mut [Request]) {
    const AHEAD: usize = 8;

    for index in 0..requests.len() {
        requests.get(index + AHEAD).inspect(|later| later.announce(bytes));
        requests[index].copy_from(0, bytes);
    }
}

/// Fills `requests` through `read`, which gets fewer and longer ones, sorted. Short requests that lie close together are
/// read as one, with the bytes between them. `call_bytes` is what could be copied in the time that one more read takes;
/// with 0, the requests are passed on as they are.
pub(crate) fn read_merged(
    mut requests: &mut [Request],
    call_bytes: u64,
    mut read: impl FnMut(&mut [Request]) -> Result<()>,
) -> Result<()> {
    if requests.len() <= 1 || call_bytes == 0 {
        return read(requests);
    }
    requests.sort_unstable_by_key(|request| request.offset);
    // What is read in order to be picked from. For a local file, it stays in the processor's cache.
    let most_merged = 32 * call_bytes;
    let mut spans = Vec::new();
    while !requests.is_empty() {
        let (mut taken, mut merged) = (0, 0);
        while taken < requests.len() && merged < most_merged {
            let (count, span) = first_span(&requests[taken..], call_bytes, most_merged);
            taken += count;
            merged += if count > 1 { span.end - span.start } else { 0 };
            spans.push((count, span));
        }
        let batch = requests.split_off_mut(..taken).expect("within the requests");
        match read_spans(batch, &spans, merged, &mut read) {
            // The fault may lie between two requests, where it is none of theirs.
            Err(Error::Damaged { .. } | Error::Format { .. }) if merged > 0 => read(batch),
            other => other,
        }?;
        spans.clear();
    }
    Ok(())
}

/// How many of the sorted `requests` the first read covers, and its bytes.
fn first_span(requests: &[Request], call_bytes: u64, most_bytes: u64) -> (usize, Range<u64>) {
    let mut span = requests[0].bytes();
    if span.end - span.start > call_bytes {
        return (1, span);
    }
    let joins = |next: &&Request| {
        let joins = next.end() <= span.end.min(next.offset) + call_bytes && next.end() - span.start <= most_bytes;
        span.end = if joins { span.end.max(next.end()) } else { span.end };
        joins
    };
    (1 + requests[1..].iter().take_while(joins).count(), span)
}

/// Each of `spans` covers so many of `requests`. Those that cover several have `merged` bytes in all.
fn read_spans(
    mut requests: &mut [Request],
    spans: &[(usize, Range<u64>)],
    merged: u64,
    read: &mut impl FnMut(&mut [Request]) -> Result<()>,
) -> Result<()> {
    if merged == 0 {
        return read(requests);
    }
    let mut scratch = Scratch::new(merged as usize, "a read of neighbouring rows")?;
    let (mut reads, mut rest, mut room) = (Vec::with_capacity(spans.len()), &mut *requests, &mut scratch[..]);
    for (count, span) in spans {
        reads.push(match rest.split_off_mut(..*count).expect("the spans cover the requests") {
            [only] => only.reborrow(),
            _ => {
                let out = room.split_off_mut(..(span.end - span.start) as usize).expect("there is room for each");
                Request { offset: span.start, out }
            }
        });
    }
    read(&mut reads)?;
    let mut held = &scratch[..];
    for (count, span) in spans {
        let covered = requests.split_off_mut(..*count).expect("the spans cover the requests");
        if *count > 1 {
            let bytes = held.split_off(..(span.end - span.start) as usize).expect("there is room for each");
            covered.iter_mut().for_each(|request| request.copy_from(span.start, bytes));
        }
    }
    Ok(())
}

/// Sorts `ranges`, drops the empty ones, and joins those with at most `gap_bytes` between them.
pub(crate) fn merge(ranges: &mut Vec<Range<u64>>, gap_bytes: u64) {
    ranges.retain(|range| !range.is_empty());
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let joins = next.start <= kept.end + gap_bytes;
        kept.end = if joins { kept.end.max(next.end) } else { kept.end };
        joins
    });
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Reads `ranges` of bytes that count up, and gives the reads that were made. One byte may be damaged.
    fn reads(ranges: &[Range<u64>], call_bytes: u64, damaged: u64) -> Result<Vec<Range<u64>>> {
        let mut outs = Vec::from_iter(ranges.iter().map(|range| vec![0xEE; (range.end - range.start) as usize]));
        let requests = ranges.iter().zip(&mut outs).map(|(range, out)| Request { offset: range.start, out });
        let mut made = Vec::new();
        read_merged(&mut Vec::from_iter(requests), call_bytes, |requests| {
            if requests.iter().any(|request| request.bytes().contains(&damaged)) {
                return Err(Error::format("x", "damaged"));
            }
            for request in requests {
                made.push(request.bytes());
                (request.offset..).zip(&mut *request.out).for_each(|(at, out)| *out = at as u8);
            }
            Ok(())
        })?;
        assert!(ranges.iter().zip(outs).all(|(range, out)| range.clone().map(|at| at as u8).eq(out)));
        Ok(made)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn ranges_in_any_order_and_with_any_overlap_read_right(
            ranges in prop::collection::vec((0..900u64, 0..20u64).prop_map(|(at, bytes)| at..at + bytes), 0..200),
            call_bytes in 0..30u64,
        ) {
            prop_assert!(reads(&ranges, call_bytes, u64::MAX).unwrap().len() <= ranges.len());
        }
    }

    #[test]
    fn only_short_and_near_ranges_are_merged() {
        assert_eq!(reads(&[30..32, 0..2, 5..7, 8..28, 34..35], 8, u64::MAX).unwrap(), [0..7, 8..28, 30..35]);
    }

    #[test]
    fn damage_between_two_ranges_is_not_theirs() {
        assert_eq!(reads(&[0..2, 5..7], 8, 3).unwrap(), [0..2, 5..7]);
        assert!(reads(&[0..2, 5..7], 8, 5).is_err());
    }

    #[test]
    fn ranges_to_fetch_are_joined_across_small_gaps() {
        let mut ranges = vec![50..60, 0..10, 3..4, 30..30, 14..20];
        merge(&mut ranges, 4);
        assert_eq!(ranges, [0..20, 50..60]);
    }
}
