//! Reads that pass the page cache by, for data that is too large to stay in it.
//!
//! They must start and end on the disk's blocks, in the file and in memory alike, which rows seldom do. So each lands
//! in a buffer of its thread, and is copied from there while the others are in flight.

use std::cell::Cell;
use std::collections::HashMap;

use super::aio::{Reads, SLOT_BYTES, SLOTS};
use crate::error::Result;
use crate::store::file::File;
use crate::store::ranges::Request;

/// A multiple of any usual disk's block.
const ALIGNMENT: u64 = 4096;
/// The most files that a thread holds open for these reads.
const MOST_OPEN: usize = 8;

thread_local! {
    /// Kept, because the kernel takes many milliseconds to end one.
    static READS: Cell<Option<Reads>> = const { Cell::new(None) };
}

/// Fills each request from its file. What the page cache has is taken from there, and so is whatever the system cannot
/// or will not read past it. That plain read also names any fault.
pub(crate) fn read_uncached(reads: Vec<(&File, Request)>) -> Result<()> {
    let (mut plain, cold): (Vec<_>, Vec<_>) = reads.into_iter().partition(|(file, it)| file.is_cached(it.bytes()));
    match READS.take().filter(Reads::is_ours).map_or_else(Reads::new, Ok) {
        Ok(queue) => READS.set(read_cold(queue, cold, &mut plain)),
        Err(_) => plain.extend(cold),
    }
    plain.iter().for_each(|(file, request)| file.read_ahead(request.bytes()));
    plain.into_iter().try_for_each(|(file, request)| file.read_at(request.offset, request.out))
}

/// Adds what it could not read to `left`, and gives `queue` back unless that broke.
fn read_cold<'a, 'b>(
    mut queue: Reads,
    cold: Vec<(&'a File, Request<'b>)>,
    left: &mut Vec<(&'a File, Request<'b>)>,
) -> Option<Reads> {
    let mut parts = cold.into_iter().flat_map(|(file, mut request)| {
        std::iter::from_fn(move || {
            let room = SLOT_BYTES as u64 - request.offset % ALIGNMENT;
            (!request.out.is_empty()).then(|| (file, request.split_off(room)))
        })
    });
    let (mut in_flight, mut open) = ([const { None }; SLOTS], HashMap::new());
    loop {
        while let Some((slot, (file, part))) = queue.free_slot().and_then(|slot| Some((slot, parts.next()?))) {
            let key = std::ptr::from_ref(file);
            if open.len() == MOST_OPEN && !open.contains_key(&key) {
                open.clear();
            }
            let start = part.offset - part.offset % ALIGNMENT;
            let bytes = (part.end().next_multiple_of(ALIGNMENT) - start) as usize;
            match open.entry(key).or_insert_with(|| file.open_uncached()) {
                Some(descriptor) if queue.start(slot, descriptor, start, bytes) => in_flight[slot] = Some((file, part)),
                _ => left.push((file, part)),
            }
        }
        if queue.is_idle() {
            return Some(queue);
        }
        let finished = queue.finish_some(|slot, bytes| {
            let (file, mut part) = in_flight[slot].take().expect("a read was started in this slot");
            match part.offset - part.offset % ALIGNMENT {
                start if start + bytes.len() as u64 >= part.end() => part.copy_from(start, bytes),
                _ => left.push((file, part)),
            }
        });
        if finished.is_err() {
            left.extend(in_flight.into_iter().flatten().chain(parts));
            return None;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::ops::Range;

    use super::*;
    use crate::error::Error;

    const BYTES: u64 = (20 << 20) + 77;

    fn read(file: &File, ranges: &[Range<u64>]) -> Result<Vec<Vec<u8>>> {
        let mut outs = Vec::from_iter(ranges.iter().map(|range| vec![0; (range.end - range.start) as usize]));
        let requests = ranges.iter().zip(&mut outs).map(|(range, out)| (file, Request { offset: range.start, out }));
        read_uncached(requests.collect()).map(|()| outs)
    }

    #[test]
    fn any_ranges_read_right_and_stay_out_of_the_page_cache_and_a_cut_is_an_error() {
        let pattern = Vec::from_iter((0..65_521u32).map(|at| (at.wrapping_mul(0x9E37_79B1) >> 24) as u8));
        let bytes = &pattern.repeat(BYTES as usize / pattern.len() + 1)[..BYTES as usize];
        let mut stored = tempfile::NamedTempFile::new().unwrap();
        stored.write_all(bytes).and_then(|()| stored.as_file().sync_all()).unwrap();
        rustix::fs::fadvise(&stored, 0, None, rustix::fs::Advice::DontNeed).unwrap();
        let file = super::super::file::open(stored.path()).unwrap();
        let can_tell = file.open_uncached().is_some() && !file.is_cached(0..1);

        let ranges = [5..BYTES, 0..4096, 4095..4097, 9..9, BYTES - 1..BYTES, 1..300_000];
        for (range, out) in ranges.iter().zip(read(&file, &ranges).unwrap()) {
            assert!(out == bytes[range.start as usize..range.end as usize], "{range:?}");
        }
        if can_tell {
            assert!(!ranges.iter().any(|range| file.is_cached(range.start..range.start + 1)));
        } else {
            writeln!(std::io::stderr(), "skipped the look at the page cache: this folder cannot be read past it")
                .unwrap();
        }
        stored.as_file().set_len(10_000).unwrap();
        assert!(matches!(read(&file, &ranges), Err(Error::Changed { .. })));
    }
}
