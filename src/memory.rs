//! Host buffers whose size comes from data or settings. Asking for too much is an error, where `vec!` would abort.
//!
//! `purpose` names the buffer in that error, as in "the rows of a tile".

use crate::error::Result;
use crate::host::out_of_memory;

/// Makes room for `more` items, and like `Vec::reserve` for some beyond them where that can be had.
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize, purpose: &str) -> Result<()> {
    let bytes = items.len().saturating_add(more).saturating_mul(size_of::<T>());
    items.try_reserve(more).or_else(|_| items.try_reserve_exact(more)).map_err(|_| out_of_memory(bytes, purpose))
}

/// As `Vec::resize`.
pub(crate) fn resize<T: Clone>(items: &mut Vec<T>, length: usize, value: T, purpose: &str) -> Result<()> {
    reserve(items, length.saturating_sub(items.len()), purpose)?;
    items.resize(length, value);
    Ok(())
}

/// As `vec![value; length]`.
pub(crate) fn filled<T: Clone>(length: usize, value: T, purpose: &str) -> Result<Vec<T>> {
    let mut items = Vec::new();
    resize(&mut items, length, value, purpose).map(|()| items)
}

/// As `Vec::push`.
#[inline]
pub(crate) fn push<T>(items: &mut Vec<T>, item: T, purpose: &str) -> Result<()> {
    if items.len() == items.capacity() {
        reserve(items, items.len().max(4), purpose)?;
    }
    items.push(item);
    Ok(())
}

/// As `Vec::from_iter`.
pub(crate) fn collect<T>(items: impl IntoIterator<Item = T>, purpose: &str) -> Result<Vec<T>> {
    let (mut items, mut all) = (items.into_iter(), Vec::new());
    reserve(&mut all, items.size_hint().0, purpose)?;
    items.try_for_each(|item| push(&mut all, item, purpose)).map(|()| all)
}
