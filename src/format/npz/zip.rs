//! The `.npy` members of a zip archive.

use std::collections::HashSet;
use std::io;
use std::ops::Range;

use rawzip::{CompressionMethod, ReaderAt, ZipLocator};

use crate::error::{Error, Failure, FormatKind, Reason, quoted};
use crate::format::kind::Sample;
use crate::format::members::MAX_MEMBERS;
use crate::memory;
use crate::store::File;

/// The longest record of the directory: three fields of up to 64 KiB, and 46 bytes.
const RECORD_BYTES: usize = 3 * 0xFFFF + 46;

#[derive(Debug)]
pub(super) struct Entry {
    /// Without `.npy`.
    pub(super) name: String,
    /// Where its bytes lie in the archive.
    pub(super) stored: Range<u64>,
    pub(super) deflated: bool,
    /// Its length once inflated.
    pub(super) bytes: u64,
    #[cfg_attr(not(feature = "deflate"), expect(dead_code))]
    pub(super) crc: u32,
}

/// Whether this is an archive of arrays. The first member tells even where the directory, at the end, is cut off.
pub(super) fn holds_arrays(bytes: &Sample) -> bool {
    let first_name = || {
        let length = u16::from_le_bytes(*bytes.get(26..)?.first_chunk()?);
        bytes.get(30..30 + usize::from(length))
    };
    bytes.starts_with(b"PK\x03\x04")
        && (first_name().is_some_and(|name| name.ends_with(b".npy"))
            || bytes.file.is_some_and(|file| list(file).is_ok_and(|(arrays, _)| !arrays.is_empty())))
}

struct Reader<'a>(&'a File);

impl ReaderAt for Reader<'_> {
    fn read_at(&self, out: &mut [u8], offset: u64) -> io::Result<usize> {
        let bytes = self.0.bytes(offset..offset.saturating_add(out.len() as u64)).map_err(io::Error::other)?;
        out[..bytes.len()].copy_from_slice(&bytes);
        Ok(bytes.len())
    }
}

/// `reason` says what is wrong with the archive, unless it could not be read at all.
fn failure(error: rawzip::Error, reason: impl FnOnce(String) -> Reason) -> Failure {
    let text = quoted(&error.to_string());
    match error.into_kind() {
        rawzip::ErrorKind::IO(cause) => cause.downcast::<Error>().map_or_else(|_| reason(text).into(), Failure::Other),
        _ => reason(text).into(),
    }
}

/// The `.npy` members in stored order, and the names of the other files.
pub(super) fn list(file: &File) -> Result<(Vec<Entry>, Vec<String>), Failure> {
    const MISSING: &str = "its zip directory is missing, so the file is cut off or damaged; copy or download it again";

    let mut buffer = memory::filled(RECORD_BYTES, 0, "a file's header")?;
    let archive = ZipLocator::new().locate_in_reader(Reader(file), &mut buffer, file.len());
    let archive = archive.map_err(|(_, error)| failure(error, |_| FormatKind::CutOff.because(MISSING)))?;
    memory::require_for_header(file.len().saturating_sub(archive.directory_offset()) as usize)?;
    let damaged =
        |error| failure(error, |cause| FormatKind::Damaged.because(format!("its zip directory is damaged: {cause}")));
    let (mut entries, mut others, mut count) = (Vec::new(), Vec::new(), 0);
    let mut records = archive.entries(&mut buffer);
    while let Some(record) = records.next_entry().map_err(damaged)? {
        count += 1;
        if count > MAX_MEMBERS {
            return Err(FormatKind::Limit.because(format!("it is past the limit of {MAX_MEMBERS} members")).into());
        }
        let path = String::from_utf8_lossy(record.file_path().as_ref()).into_owned();
        // macOS adds a shadow of each file to the archives that it makes.
        if record.is_dir() || path.starts_with("__MACOSX/") {
            continue;
        }
        let Some(name) = path.strip_suffix(".npy") else {
            others.push(path);
            continue;
        };
        let method = record.compression_method();
        if record.flags().is_encrypted() || ![CompressionMethod::STORE, CompressionMethod::DEFLATE].contains(&method) {
            return Err(FormatKind::Unsupported
                .because(format!("member {} is encrypted, or not compressed by deflate; unzip it first", quoted(name)))
                .into());
        }
        let (start, end) = archive.get_entry(record.wayfinder()).map_err(damaged)?.compressed_data_range();
        if end > file.len() || end < start {
            return Err(FormatKind::Damaged
                .because(format!("its zip directory is damaged: member {} lies beyond its end", quoted(name)))
                .into());
        }
        entries.push(Entry {
            name: name.to_owned(),
            stored: start..end,
            deflated: method == CompressionMethod::DEFLATE,
            bytes: record.uncompressed_size_hint(),
            crc: record.crc32(),
        });
    }
    // Some writers let the count wrap at 16 bits.
    if count as u16 != archive.entries_hint() as u16 {
        return Err(FormatKind::Damaged
            .because(format!("its zip directory is damaged: it lists {count} of {} members", archive.entries_hint()))
            .into());
    }

    entries.sort_by_key(|entry| entry.stored.start);
    let (mut names, mut end) = (HashSet::new(), 0);
    for entry in &entries {
        // Members that share their bytes are how a small archive inflates without bound.
        let fault = if entry.stored.start < end { "overlaps another" } else { "is listed twice" };
        if entry.stored.start < end || !names.insert(&entry.name) {
            return Err(FormatKind::Damaged.because(format!("member {} {fault}", quoted(&entry.name))).into());
        }
        end = entry.stored.end;
    }
    Ok((entries, others))
}

pub(super) fn fault(file: &File, entry: &Entry, reason: Reason) -> Error {
    Error::format(file.path(), reason.within(format!("member {}", quoted(&entry.name))))
}
