//! Decoded bands of which only a part has been read, kept for the reads of the rest.
//!
//! One list serves the process, so that its memory does not grow with the number of shards.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::error::Result;
use crate::fork::{OnceBox, PerProcess, lock};
use crate::memory;

const MAX_BYTES: usize = 256 << 20;
const MAX_BANDS: usize = 256;

struct Band {
    /// Its owner and its number.
    key: (u64, usize),
    bytes: usize,
    unread: usize,
    /// Empty until it is decoded.
    entries: Arc<Mutex<Vec<u8>>>,
}

/// The one that was read last comes last.
static BANDS: PerProcess<Mutex<Vec<Band>>> = PerProcess::new();

/// Each reading thread has a band under way, which must stay whatever its size.
fn under_way() -> usize {
    static COUNT: OnceBox<usize> = OnceBox::new();
    *COUNT.get_or_init(|| Box::new(crate::parallel::threads(16) + 2))
}

/// One column's bands, which go when it does.
#[derive(Debug)]
pub(super) struct Held(u64);

impl Held {
    pub fn new() -> Self {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        Self(OWNERS.fetch_add(1, Relaxed))
    }

    /// Fills `out` from `offset` of a band of `bytes`. Threads that want the same band wait for one `decode`.
    pub fn read(
        &self,
        number: usize,
        bytes: usize,
        offset: usize,
        out: &mut [u8],
        decode: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        let entries = self.claim(number, bytes, out.len());
        let mut entries = lock(&entries);
        if entries.is_empty() {
            let mut decoded = memory::filled(bytes, 0, "a decoded band of rows")?;
            decode(&mut decoded)?;
            *entries = decoded;
        }
        out.copy_from_slice(&entries[offset..][..out.len()]);
        Ok(())
    }

    fn claim(&self, number: usize, bytes: usize, reading: usize) -> Arc<Mutex<Vec<u8>>> {
        let (key, mut bands) = ((self.0, number), lock(BANDS.get()));
        let mut band = match bands.iter().rposition(|band| band.key == key) {
            Some(index) => bands.remove(index),
            None => Band { key, bytes, unread: bytes, entries: Arc::default() },
        };
        let entries = Arc::clone(&band.entries);
        band.unread = band.unread.saturating_sub(reading);
        bands.extend(Some(band).filter(|band| band.unread > 0));
        while bands.len() > MAX_BANDS
            || (bands.len() > under_way() && bands.iter().map(|band| band.bytes).sum::<usize>() > MAX_BYTES)
        {
            bands.remove(0);
        }
        entries
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        lock(BANDS.get()).retain(|band| band.key.0 != self.0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_band_is_decoded_once_and_goes_when_all_of_it_is_read() {
        let (held, mut decodes) = (Held::new(), 0);
        let kept = |owner| lock(BANDS.get()).iter().filter(|band| band.key.0 == owner).count();
        for (band, offset) in [(0, 4), (1, 0), (0, 0), (2, 0), (1, 4)] {
            let decode = |out: &mut [u8]| {
                decodes += 1;
                out.iter_mut().zip(10 * band..).for_each(|(out, value)| *out = value);
                Ok(())
            };
            let mut out = [0; 4];
            held.read(band.into(), 8, offset.into(), &mut out, decode).unwrap();
            assert_eq!(out, [0, 1, 2, 3].map(|at| 10 * band + offset + at));
        }
        let owner = held.0;
        assert_eq!((decodes, kept(owner)), (3, 1));
        drop(held);
        assert_eq!(kept(owner), 0);
    }
}
