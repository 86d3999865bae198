//! Zstandard frames, through one context for each thread.

use std::cell::Cell;

use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_memory_allocation;
use zstd::zstd_safe::{CCtx, DCtx, compress_bound, get_error_name};

use crate::error::{Error, Failure, Result};
use crate::memory;

thread_local! {
    static COMPRESSOR: Cell<Option<CCtx<'static>>> = const { Cell::new(None) };
    static DECOMPRESSOR: Cell<Option<DCtx<'static>>> = const { Cell::new(None) };
}

/// About the most that a context takes for a chunk.
const CONTEXT_BYTES: usize = 1 << 20;
const PURPOSE: &str = "a zstd context";

fn no_memory() -> Error {
    memory::out_of_memory(CONTEXT_BYTES, PURPOSE)
}

fn create<T>(try_create: fn() -> Option<T>) -> Result<T> {
    memory::require(CONTEXT_BYTES, PURPOSE)?;
    try_create().ok_or_else(no_memory)
}

pub(super) fn compress(input: &[u8]) -> Result<Vec<u8>, Failure> {
    let mut context = COMPRESSOR.take().map_or_else(|| create(CCtx::try_create), Ok)?;
    let mut out = Vec::with_capacity(compress_bound(input.len()));
    match context.compress2(&mut out, input) {
        Ok(_) => COMPRESSOR.set(Some(context)),
        Err(code) if code.wrapping_neg() == ZSTD_error_memory_allocation as usize => return Err(no_memory().into()),
        Err(code) => return Err(Failure::Reason(get_error_name(code).into())),
    }
    Ok(out)
}

/// The bytes that were written to `out`, or what is wrong with the frame.
pub(super) fn decompress(input: &[u8], out: &mut [u8]) -> Result<Result<usize, String>> {
    let mut context = DECOMPRESSOR.take().map_or_else(|| create(DCtx::try_create), Ok)?;
    let decoded = context.decompress(out, input).map_err(|code| get_error_name(code).into());
    DECOMPRESSOR.set(Some(context));
    Ok(decoded)
}
