//! NumPy's `.npy`: a Python dict that describes one array, then its bytes.

mod convert;
mod header;

use std::ops::Range;
use std::sync::Arc;

use super::swapped::from_big_endian;
use super::{Array, Format, OpenOptions, Opened, Told, array_bytes, cut_off, notes};
use crate::error::{Error, FormatKind, Reason, Result};
use crate::source::Extent;
use crate::store::{File, Location};
use convert::Transposed;
pub(super) use header::Fault;
use header::Header;
#[cfg(feature = "zarr")]
pub(super) use header::dtype;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
pub(super) const FORMAT: Format = Format { name: ".npy", extensions: &["npy"], told: Told::Magic(MAGIC), open };

const MAX_HEADER_BYTES: usize = 1 << 20;

fn open(location: &Location, _: &OpenOptions) -> Result<Opened> {
    let file = &location.open()?;
    let fault = |reason: Reason| Error::format(file.path(), reason);
    let layout = Layout::read(file, 0..file.len())?.map_err(|error| match error {
        Fault::Short(end) => cut_off(file, "its header", end as u64),
        Fault::Refused(reason) => fault(reason),
        Fault::NotNumbers(reason) => fault(FormatKind::Unsupported.because(reason)),
    })?;
    let (Header { dtype, shape, .. }, end) = (&layout.header, layout.end());
    match file.len().checked_sub(end) {
        None => return Err(cut_off(file, &format!("its array of {dtype} {shape:?}"), end)),
        Some(0) => {}
        Some(_) if *file.bytes(end..end + MAGIC.len() as u64)? == *MAGIC => {
            return Err(fault(
                FormatKind::Unsupported
                    .because("it holds several arrays, one after another; save each to a file of its own"),
            ));
        }
        // A header that stops short of its newline and bytes to spare: the array would be read shifted.
        Some(rest) if *file.bytes(layout.start as u64 - 1..layout.start as u64)? != *b"\n" => {
            return Err(fault(
                FormatKind::Damaged
                    .because(format!("its header's length is wrong: {rest} bytes are left after the array")),
            ));
        }
        Some(rest) => notes::warn(file.path(), format_args!("ignoring {rest} bytes after its {dtype} {shape:?}")),
    }
    Ok(layout.array(file, 0)?.into())
}

/// Where a `.npy` keeps its array, and in what form.
#[derive(Debug)]
pub(super) struct Layout {
    header: Header,
    start: usize,
    bytes: u64,
}

impl Layout {
    /// Reads the header of the `.npy` that lies at `place` in a file.
    pub(super) fn read(file: &File, place: Range<u64>) -> Result<Result<Self, Fault>> {
        /// Nearly every header fits.
        const USUAL_BYTES: usize = 4096;

        let parse =
            |bytes: usize| Ok(Self::parse(&file.bytes(place.start..place.end.min(place.start + bytes as u64))?));
        match parse(USUAL_BYTES)? {
            Err(Fault::Short(end)) if end > USUAL_BYTES => parse(end),
            parsed => Ok(parsed),
        }
    }

    /// Reads the header from the first bytes of a `.npy`.
    pub(super) fn parse(head: &[u8]) -> Result<Self, Fault> {
        let first = |end: usize| head.get(..end).ok_or(Fault::Short(end));
        let &[major, minor] = first(8)?.strip_prefix(MAGIC).unwrap_or_default() else {
            return Err(Fault::Refused(FormatKind::Damaged.because("it does not start as a .npy file does")));
        };
        let text_start = match (major, minor) {
            (1, 0) => 10,
            (2 | 3, 0) => 12,
            _ => {
                return Err(FormatKind::Unsupported
                    .because(format!("it has .npy version {major}.{minor}, and only 1.0 to 3.0 can be read"))
                    .into());
            }
        };
        let text_bytes = first(text_start)?[8..].iter().rfold(0, |length, &byte| length << 8 | usize::from(byte));
        if text_bytes > MAX_HEADER_BYTES {
            return Err(FormatKind::Limit
                .because(format!("its header claims {text_bytes} bytes, past the limit of 1 MiB"))
                .into());
        }
        let start = text_start + text_bytes;
        let header = Header::parse(&first(start)?[text_start..])?;
        Ok(Self { bytes: array_bytes(header.dtype, &header.shape)?, header, start })
    }

    /// The length of the header and the array together.
    pub(super) fn end(&self) -> u64 {
        self.start as u64 + self.bytes
    }

    /// The array of the `.npy` that starts at `offset` in a file.
    pub(super) fn array(self, file: &Arc<File>, offset: u64) -> Result<Array> {
        let Self { header: Header { dtype, big_endian, fortran_order, shape }, start, bytes } = self;
        let offset = offset + start as u64;
        // With at most one long axis the two orders are the same bytes.
        let array = if fortran_order && bytes > 0 && shape.iter().filter(|&&axis| axis > 1).count() > 1 {
            let transposed = Transposed::new(Extent::new(file, offset, bytes)?, dtype, &shape);
            Array::dense(dtype, shape, transposed)
        } else {
            Array::in_file(file, offset, dtype, shape)?
        };
        Ok(if big_endian { from_big_endian(array) } else { array })
    }
}
