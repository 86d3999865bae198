//! Sparse rows made dense on the host.

use std::cell::RefCell;

use super::convert::converter;
use super::simd::Level;
use crate::dtype::DType;
use crate::error::Result;
use crate::memory;
use crate::prefetch::prefetch;
use crate::transform::{Action, Transform};

/// Writes the cache rows `numbers` to `out`. `ends` holds a u64 for each cache row: where its entries end.
pub(super) fn expand(
    level: Level,
    transform: &Transform,
    ends: &[u8],
    entries: &[u8],
    numbers: &[u64],
    out: &mut [u8],
) -> Result<()> {
    thread_local!(static DENSE: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) });
    let (ends, dtype): (&[u64], _) = (bytemuck::cast_slice(ends), transform.stored.dtype());
    let entries_of = |&number: &u64| {
        let start = if number == 0 { 0 } else { ends[number as usize - 1] };
        &entries[start as usize * dtype.entry_bytes()..ends[number as usize] as usize * dtype.entry_bytes()]
    };
    let convert = (transform.action != Action::Copy).then(|| converter(dtype, transform.delivered.dtype()));
    DENSE.with_borrow_mut(|dense| {
        memory::resize(dense, if convert.is_some() { transform.stored.row_bytes() } else { 0 }, 0, "a dense row")?;
        for (index, out) in out.chunks_exact_mut(transform.delivered.row_bytes()).enumerate() {
            // The next row's entries arrive while this row is cleared.
            let next = numbers.get(index + 1).map_or(&[][..], entries_of);
            next.iter().step_by(64).take(256).for_each(|byte| prefetch(byte));
            // Going through a dense row makes the transform the very same as for dense data.
            scatter(dtype, entries_of(&numbers[index]), if convert.is_some() { dense } else { out });
            if let Some(convert) = convert {
                convert(level, &transform.action, dense, dense.as_ptr(), out);
            }
        }
        Ok(())
    })
}

fn scatter(dtype: DType, entries: &[u8], row: &mut [u8]) {
    #[inline(always)]
    fn sized<const SIZE: usize>(dtype: DType, entries: &[u8], row: &mut [u8]) {
        let elements = row.as_chunks_mut::<SIZE>().0;
        for (element, value) in dtype.entries(entries) {
            if let Some(element) = elements.get_mut(element as usize) {
                element.copy_from_slice(value);
            }
        }
    }
    row.fill(0);
    match dtype.size() {
        1 => sized::<1>(DType::U8, entries, row),
        2 => sized::<2>(DType::U16, entries, row),
        4 => sized::<4>(DType::U32, entries, row),
        _ => sized::<8>(DType::U64, entries, row),
    }
}
