//! Checks a burnpack header against its file.

use std::collections::HashSet;
use std::sync::Arc;

use super::header::{Descriptor, Header};
use super::limits::{ALIGNMENT, MAX_HEADER_BYTES, PREFIX_BYTES, VERSION};
use super::packed::check_seal;
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::{array_bytes, cut_off, header};
use crate::memory;
use crate::store::{File, Location};

/// A file whose tensors are known to lie within it.
pub(super) struct Container {
    pub location: Location,
    pub file: Arc<File>,
    pub header: Header,
    pub data_start: u64,
    /// The checksum of a packed file's header, which has been checked.
    pub seal: Option<u32>,
}

impl Container {
    pub fn read(location: &Location) -> Result<Self> {
        let file = &location.open()?;
        let fault = |reason: Reason| Error::format(file.path(), reason);
        let prefix = header(file, PREFIX_BYTES)?;
        let version = u16::from_le_bytes([prefix[4], prefix[5]]);
        if version > VERSION {
            return Err(fault(
                FormatKind::Unsupported
                    .because(format!("it has burnpack version {version}, and only version {VERSION} can be read")),
            ));
        }
        let header_bytes = u32::from_le_bytes([prefix[6], prefix[7], prefix[8], prefix[9]]) as usize;
        if header_bytes > MAX_HEADER_BYTES {
            return Err(fault(
                FormatKind::Limit.because(format!("its header claims {header_bytes} bytes, past the limit of 100 MiB")),
            ));
        }
        let header_end = PREFIX_BYTES + header_bytes;
        let head = header(file, header_end)?;
        let seal = check_seal(&head).map_err(fault)?;
        memory::require_for_header(header_bytes)?;
        let mut parsed = Header::parse(&head[PREFIX_BYTES..]).map_err(fault)?;
        // The map is sorted by name; the bytes keep the order that their author chose.
        parsed.tensors.0.sort_by_key(|(_, tensor)| tensor.data_offsets);

        let mut names = HashSet::new();
        for (name, tensor) in &parsed.tensors.0 {
            let checked = if names.insert(name) {
                validate(tensor)
            } else {
                Err(FormatKind::Damaged.because("it is listed twice"))
            };
            checked.map_err(|reason| fault(reason.within(format!("tensor {}", quoted(name)))))?;
        }
        let data_start = data_start(file, header_end as u64, &parsed)?;
        Ok(Self { location: location.at(file.path()), file: Arc::clone(file), header: parsed, data_start, seal })
    }
}

fn validate(tensor: &Descriptor) -> Result<(), Reason> {
    let (dtype, shape, (start, end)) = (tensor.dtype.0, &tensor.shape.0, tensor.data_offsets);
    let needed = array_bytes(dtype, shape)?;
    match end.checked_sub(start) {
        None => Err(FormatKind::Damaged.because(format!("it ends at offset {end}, before its start at {start}"))),
        Some(stored) if stored != needed && dtype != DType::QFloat => Err(FormatKind::Damaged
            .because(format!("{dtype} {shape:?} takes {needed} bytes, but its offsets span {stored}"))),
        Some(_) => Ok(()),
    }
}

/// Where the tensors' offsets count from. Burn 0.19 did not align them, and only a file's length shows that.
fn data_start(file: &File, header_end: u64, header: &Header) -> Result<u64> {
    let offsets = || header.tensors.0.iter().map(|(_, tensor)| tensor.data_offsets);
    let data_bytes = offsets().map(|(_, end)| end).max().unwrap_or(0);
    let (aligned, file_bytes) = (header_end.next_multiple_of(ALIGNMENT), file.len());
    let needed = aligned.saturating_add(data_bytes);
    if file_bytes >= needed {
        return Ok(aligned);
    }
    let gap_free = offsets().try_fold(0, |next, (start, end)| (start == next).then_some(end)).is_some();
    if !gap_free || file_bytes - header_end != data_bytes {
        return Err(cut_off(file, "its data", needed));
    }
    // An aligned file that lost just as many bytes as it has padding would be read shifted.
    let padding = file.bytes(header_end..aligned)?;
    let looks_aligned = offsets().all(|(start, _)| start % ALIGNMENT == 0) && padding.iter().all(|&byte| byte == 0);
    let says_old = header.metadata.0.iter().any(|(key, value)| key == "version" && value.starts_with("0.19."));
    if looks_aligned && data_bytes > 0 && !says_old {
        let reason = FormatKind::CutOff.because(format!(
            "the file is cut off at {file_bytes} of {needed} bytes, or else comes from Burn 0.19, and its contents do \
             not tell which; copy it again, or save it with a later Burn"
        ));
        return Err(Error::format(file.path(), reason));
    }
    Ok(header_end)
}
