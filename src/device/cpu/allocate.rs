//! Aligned host memory.

#![allow(unsafe_code)]

use memmap2::MmapMut;

use crate::device::memory::Memory;
use crate::{host, memory};

const ALIGN: usize = 256;
const HUGE_PAGE: usize = 2 << 20;

/// Zeroed memory on a 256-byte boundary, or `None` if there is too little.
pub(super) fn allocate(bytes: usize) -> Option<Memory> {
    if !memory::has_room(bytes.saturating_add(if bytes < HUGE_PAGE { ALIGN } else { HUGE_PAGE })) {
        return None;
    }
    if bytes < HUGE_PAGE {
        let mut heap = Vec::new();
        heap.try_reserve_exact(bytes + ALIGN).ok()?;
        heap.resize(bytes + ALIGN, 0u8);
        let address = heap.as_mut_ptr().expose_provenance().next_multiple_of(ALIGN);
        // SAFETY: the vector holds the bytes from `address` on, and moving it does not move them.
        return Some(unsafe { Memory::owned(address, bytes, true, heap) });
    }
    // The kernel would promise more than a container may use, and kill the process when it is touched.
    if bytes as u64 > host::total_bytes() {
        return None;
    }
    let mut map = MmapMut::map_anon(bytes + HUGE_PAGE).ok()?;
    let start = map.as_mut_ptr().expose_provenance();
    let address = start.next_multiple_of(HUGE_PAGE);
    // Huge pages spare a shuffle most of its TLB misses. They are only a hint.
    #[cfg(target_os = "linux")]
    let _ = map.advise_range(memmap2::Advice::HugePage, address - start, bytes);
    // SAFETY: the mapping holds the bytes from `address` on, and moving it does not move them.
    Some(unsafe { Memory::owned(address, bytes, true, map) })
}
