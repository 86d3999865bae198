//! Checks what a file claims before the `parquet` crate acts on it. That recurses and allocates as it is told, and
//! neither a stack overflow nor a failed allocation can be caught.

use std::ops::Range;
use std::path::Path;

use parquet::basic::{Compression, Type};
use parquet::file::metadata::ColumnChunkMetaData;

use super::pages::release_behind;
use super::thrift::{END, walk};
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::table::{check_width, damaged};
use crate::memory;
use crate::store::Mapped;

/// A list takes two.
const MAX_SCHEMA_LEVELS: usize = 128;
/// A row's levels are decoded whole, from as little as a few bytes.
const MAX_LIST_VALUES: i64 = 1 << 24;
/// The most that a decoded value takes with its levels, beside any text.
const VALUE_BYTES: usize = 40;
/// The most that is decoded at once, unless one row has more.
const STEP_VALUES: usize = 64 << 10;
const STEP_TEXT_BYTES: usize = 256 << 20;
const DICTIONARY_PAGE: i64 = 2;
const DICTIONARY_ENCODINGS: [i64; 2] = [2, 8];

pub(super) fn check_footer(path: &Path, mut footer: &[u8]) -> Result<()> {
    // The schema is a tree in prefix order. `open` has the children that each open group still awaits.
    let (mut open, mut children, mut levels, mut leaves) = (Vec::<i32>::new(), 0, 0, 0);
    let walked = walk(&mut footer, &mut |ids, value| match ids {
        [2, 5] => children = value as i32,
        [2, END] => {
            while open.pop_if(|awaited| *awaited == 0).is_some() {}
            if let Some(awaited) = open.last_mut() {
                *awaited -= 1;
            }
            match std::mem::take(&mut children) {
                count @ 1.. => open.push(count),
                _ => leaves += 1,
            }
            levels = levels.max(open.len());
        }
        _ => {}
    });
    walked.map_err(|cause| damaged(path, cause))?;
    if levels > MAX_SCHEMA_LEVELS {
        return Err(Error::format(
            path,
            FormatKind::Limit.because(format!("its schema is nested past the limit of {MAX_SCHEMA_LEVELS} levels")),
        ));
    }
    check_width(path, leaves)
}

/// What the headers of a chunk's pages say.
pub(super) struct Survey {
    /// Whether all its values are places in its dictionary.
    pub(super) is_coded: bool,
    /// The most rows to decode at once.
    pub(super) step_rows: usize,
}

/// `chunk` lies in the `bytes` of `file`, and has `rows`.
pub(super) fn check_pages(
    file: &Mapped,
    bytes: Range<usize>,
    chunk: &ColumnChunkMetaData,
    rows: i64,
) -> Result<Survey> {
    let path = file.path();
    let refuse = |Reason { kind, text }: Reason| {
        Err(Error::format(path, kind.because(format!("column {} {text}", quoted(&chunk.column_path().parts()[0])))))
    };
    let codec = match chunk.compression() {
        Compression::BROTLI(_) => Some("Brotli"),
        Compression::LZO => Some("LZO"),
        _ => None,
    };
    if let Some(codec) = codec {
        return refuse(
            FormatKind::Unsupported
                .because(format!("is compressed with {codec}; save it with snappy, zstd, lz4 or gzip")),
        );
    }
    if chunk.num_values() > rows.saturating_mul(MAX_LIST_VALUES) {
        return refuse(FormatKind::Limit.because(format!("has lists past the limit of {MAX_LIST_VALUES} values")));
    }

    let mut rest = file.bytes().get(bytes.clone()).ok_or_else(|| damaged(path, "a column lies beyond its end"))?;
    let (mut largest, mut values, mut dictionary) = (0, 0u64, 0);
    let (mut has_dictionary, mut lacks_dictionary, mut is_coded) = (false, false, true);
    while !rest.is_empty() {
        let (start, [mut decoded, mut stored, mut entries, mut count]) = (bytes.end - rest.len(), [0; 4]);
        let walked = walk(&mut rest, &mut |ids, value| match ids {
            [2] => decoded = value as u32,
            [3] => stored = value as u32,
            [1] => has_dictionary |= value == DICTIONARY_PAGE,
            [5, 2] | [8, 4] if DICTIONARY_ENCODINGS.contains(&value) => lacks_dictionary |= !has_dictionary,
            [5, 2] | [8, 4] => is_coded = false,
            [7, 1] => entries = value as u32,
            [5 | 8, 1] => count = value as u32,
            _ => {}
        });
        walked.map_err(|cause| damaged(path, cause))?;
        if lacks_dictionary {
            return Err(damaged(path, "a page refers to a dictionary that is missing"));
        }
        if entries > decoded {
            return Err(damaged(path, "a dictionary has more entries than bytes"));
        }
        // Some writers give the stored size for both of a column's sizes, so a page may be somewhat larger.
        let plausible = i64::from(decoded) <= chunk.uncompressed_size().saturating_mul(16).max(64 << 20);
        if !plausible || rest.split_off(..stored as usize).is_none() {
            return Err(damaged(path, "a page's sizes do not fit its column"));
        }
        (largest, values) = (largest.max(decoded), values + u64::from(count));
        if entries > 0 {
            let is_bytes = matches!(chunk.column_type(), Type::BYTE_ARRAY | Type::FIXED_LEN_BYTE_ARRAY);
            dictionary = decoded as usize + if is_bytes { VALUE_BYTES * entries as usize } else { 0 };
        }
        release_behind(file, start..bytes.end - rest.len());
    }
    if values != chunk.num_values() as u64 {
        return Err(damaged(path, "a column's pages do not add up to its values"));
    }
    // The next page is decompressed while the last is held, and a row's values and levels are decoded whole.
    let row_values = (values / rows.max(1) as u64) as usize;
    let mut step_rows = (STEP_VALUES / row_values.max(1)).clamp(1, rows.max(1) as usize);
    let mut bytes = 2 * largest as usize + dictionary + VALUE_BYTES * row_values;
    if chunk.column_type() == Type::BYTE_ARRAY && !is_coded {
        // Text is written out for each row, and any of them may be as long as a page.
        step_rows = step_rows.min(STEP_TEXT_BYTES / largest.max(1) as usize).max(1);
        bytes += largest as usize;
    }
    memory::require(bytes, "a Parquet column's pages")
        .map_err(|error| error.advising("save the file in smaller pages"))?;
    Ok(Survey { is_coded, step_rows })
}
