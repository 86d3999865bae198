//! The members of `numpy.savez_compressed`.

use std::io::Read;
use std::sync::Arc;

use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;

use super::zip::{Entry, fault};
use crate::error::{FormatKind, Result};
use crate::format::inflate::{self, Compressed};
use crate::format::npy::{Fault, Layout};
use crate::format::{OpenOptions, Spill};
use crate::store::File;

/// NumPy pads its headers to this, so each array in the copy is aligned.
const ALIGNMENT: u64 = 64;
const MISMATCH: &str = "its data is damaged: its length or CRC-32 does not match; copy or download it again";

/// Inflates no more than the member's header.
pub(super) fn layout(file: &File, entry: &Entry) -> Result<Result<Layout, Fault>> {
    let (mut decoder, mut head) = (DeflateDecoder::new(Compressed::new(file, entry.stored.clone())), Vec::new());
    loop {
        let end = match Layout::parse(&head) {
            Err(Fault::Short(end)) => end,
            parsed => return Ok(parsed),
        };
        let missing = (end - head.len()) as u64;
        let read = (&mut decoder).take(missing).read_to_end(&mut head);
        read.map_err(|cause| inflate::explain(cause, |reason| fault(file, entry, reason)))?;
        if head.len() < end {
            return Ok(Err(Fault::Short(end)));
        }
    }
}

/// Inflates a member that is known to be small.
pub(super) fn read(file: &File, entry: &Entry) -> Result<Vec<u8>> {
    let (mut decoder, mut bytes) =
        (CrcReader::new(DeflateDecoder::new(Compressed::new(file, entry.stored.clone()))), vec![]);
    let read = (&mut decoder).take(entry.bytes).read_to_end(&mut bytes);
    read.map_err(|cause| inflate::explain(cause, |reason| fault(file, entry, reason)))?;
    if decoder.crc().sum() == entry.crc {
        Ok(bytes)
    } else {
        Err(fault(file, entry, FormatKind::Damaged.because(MISMATCH)))
    }
}

/// Inflates members into one temporary file, and gives the place of each.
pub(super) fn convert(file: &File, entries: &[&Entry], options: &OpenOptions) -> Result<Vec<(Arc<File>, u64)>> {
    if entries.is_empty() {
        return Ok(Vec::new());
    }
    let total = entries.iter().fold(0, |total: u64, entry| total.saturating_add(entry.bytes));
    let mut spill = inflate::spill_for(file, total, options)?;
    let offsets: Vec<_> = entries.iter().map(|entry| append(file, entry, &mut spill)).collect::<Result<_>>()?;
    let copy = spill.finish()?;
    Ok(offsets.into_iter().map(|offset| (Arc::clone(&copy), offset)).collect())
}

fn append(file: &File, entry: &Entry, spill: &mut Spill) -> Result<u64> {
    let start = spill.position().next_multiple_of(ALIGNMENT);
    spill.write(&[0; ALIGNMENT as usize][..(start - spill.position()) as usize])?;
    let mut decoder = CrcReader::new(DeflateDecoder::new(Compressed::new(file, entry.stored.clone())));
    let fault = |reason| fault(file, entry, reason);
    let bytes = inflate::copy(&mut decoder, spill, fault, |_, bytes| inflate::within_stated(bytes, entry.bytes))?;
    if (bytes, decoder.crc().sum()) != (entry.bytes, entry.crc) {
        return Err(fault(FormatKind::Damaged.because(MISMATCH)));
    }
    Ok(start)
}
