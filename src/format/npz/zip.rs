//! The `.npy` members of a zip archive.

use std::collections::HashSet;
use std::ops::Range;

use rawzip::{CompressionMethod, ZipArchive};

use crate::error::quoted;
use crate::format::members::MAX_MEMBERS;

#[derive(Debug)]
pub(super) struct Entry {
    /// Without `.npy`.
    pub(super) name: String,
    /// Where its bytes lie in the archive.
    pub(super) stored: Range<usize>,
    pub(super) deflated: bool,
    /// Its length once inflated.
    pub(super) bytes: u64,
    #[cfg_attr(not(feature = "deflate"), expect(dead_code))]
    pub(super) crc: u32,
}

/// Whether this is an archive of arrays. The first member tells even where the directory, at the end, is cut off.
pub(super) fn holds_arrays(bytes: &[u8]) -> bool {
    let first_name = || {
        let length = u16::from_le_bytes(*bytes.get(26..)?.first_chunk()?);
        bytes.get(30..30 + usize::from(length))
    };
    bytes.starts_with(b"PK\x03\x04")
        && (first_name().is_some_and(|name| name.ends_with(b".npy"))
            || list(bytes).is_ok_and(|(arrays, _)| !arrays.is_empty()))
}

/// The size of the list of members, or 0 if it cannot be found.
pub(super) fn directory_bytes(bytes: &[u8]) -> usize {
    ZipArchive::from_slice(bytes).map_or(0, |archive| bytes.len().saturating_sub(archive.directory_offset() as usize))
}

/// The `.npy` members in stored order, and the names of the other files.
pub(super) fn list(bytes: &[u8]) -> Result<(Vec<Entry>, Vec<String>), String> {
    let archive = ZipArchive::from_slice(bytes).map_err(|_| {
        "its zip directory is missing, so the file is cut off or damaged; copy or download it again".to_owned()
    })?;
    let damaged = |error: rawzip::Error| format!("its zip directory is damaged: {}", quoted(&error.to_string()));
    let (mut entries, mut others, mut count) = (Vec::new(), Vec::new(), 0);
    let mut records = archive.entries();
    while let Some(record) = records.next_entry().map_err(damaged)? {
        count += 1;
        if count > MAX_MEMBERS {
            return Err(format!("it is past the limit of {MAX_MEMBERS} members"));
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
            return Err(format!("member {} is encrypted, or not compressed by deflate; unzip it first", quoted(name)));
        }
        let (start, end) = archive.get_entry(record.wayfinder()).map_err(damaged)?.compressed_data_range();
        entries.push(Entry {
            name: name.to_owned(),
            stored: start as usize..end as usize,
            deflated: method == CompressionMethod::DEFLATE,
            bytes: record.uncompressed_size_hint(),
            crc: record.crc32(),
        });
    }
    // Some writers let the count wrap at 16 bits.
    if count as u16 != archive.entries_hint() as u16 {
        return Err(format!("its zip directory is damaged: it lists {count} of {} members", archive.entries_hint()));
    }

    entries.sort_by_key(|entry| entry.stored.start);
    let (mut names, mut end) = (HashSet::new(), 0);
    for entry in &entries {
        // Members that share their bytes are how a small archive inflates without bound.
        let fault = if entry.stored.start < end { "overlaps another" } else { "is listed twice" };
        if entry.stored.start < end || !names.insert(&entry.name) {
            return Err(format!("member {} {fault}", quoted(&entry.name)));
        }
        end = entry.stored.end;
    }
    Ok((entries, others))
}
