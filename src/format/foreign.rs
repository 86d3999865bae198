//! Says what a file is when it is none of our formats.

use super::images::Codec;

const HEAD_BYTES: usize = 512;

/// What the file that holds `bytes` is, and what to do about it.
pub(super) fn describe(bytes: &[u8]) -> Option<&'static str> {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    Some(match head {
        // The old protocols have no mark, so these are how a dict, a list, a tuple and an object open.
        [0x80, 2..=5, ..] | [b'(', b'd' | b'l', b'p', b'0' | b'1', b'\n', ..] | [b'}' | b']', b'q', 0 | 1, ..] => {
            PICKLE
        }
        _ if opens_with(head, &["cnumpy.", "ccopy_reg\n", "(cnumpy.", "((cnumpy."]) => PICKLE,
        [b'P', b'K', 3, 4, ..] if head.windows(8).any(|name| name == b"data.pkl") => {
            "this is a PyTorch file, which holds a pickle; save its tensors with safetensors or numpy.savez"
        }
        [b'P', b'K', 3, 4, ..] if is_workbook(bytes) => "this is a spreadsheet; save its table as CSV",
        [b'P', b'K', 3, 4, ..] if is_zipped_zarr(bytes) => "this is a zipped Zarr store; unzip it and open its folder",
        [b'P', b'K', 3, 4, ..] => {
            "this is a zip archive that holds no .npy files, or is cut off; unzip it and open the files inside"
        }
        [b'P', b'K', 5, 6, ..] => "this is an empty zip archive",
        [0x28, 0xB5, 0x2F, 0xFD, ..] => "this is a zstd file; decompress it first",
        [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => "this is an xz file; decompress it first",
        [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..] => "this is a bzip2 file; decompress it first",
        [b'C', b'D', b'F', 1 | 2 | 5, ..] => {
            "this is a classic NetCDF file, and only NetCDF-4 is read; convert it with `nccopy -k nc4 OLD NEW`"
        }
        [0x0E, 0x03, 0x13, 0x01, ..] => "this is an HDF4 file; convert it to HDF5 with `h4toh5`",
        _ if head.starts_with(b"MATLAB 5.0 MAT-file") => "this is a MATLAB file before version 7.3; save it with -v7.3",
        [b'P', b'A', b'R', b'E', _, _, _, _, ..] if bytes.ends_with(b"PARE") => {
            "this Parquet file is encrypted; decrypt it first"
        }
        [b'F', b'E', b'A', b'1', ..] if bytes.ends_with(b"FEA1") => {
            "this is a Feather file of version 1; save it as version 2"
        }
        [0xD0, 0xCF, 0x11, 0xE0, ..] => "this is an Excel workbook or another Office file; save its table as CSV",
        [b'O', b'R', b'C', ..] if bytes[..bytes.len() - 1].ends_with(b"\x03ORC") => {
            "this is an ORC file; save its table as Parquet"
        }
        _ if matches!(Codec::of(head), Some(Codec::Jpeg | Codec::Png | Codec::WebP)) => {
            "this is an image; open its folder, with --image-size (image_size=)"
        }
        _ if head.starts_with(b"SQLite format 3\0") => "this is an SQLite database; save its table as Parquet or CSV",
        _ if is_json(head) && ends_have(bytes, &["\"zarr_format\""]) => "this is Zarr's metadata; open its folder",
        _ if is_json(head) => {
            "this is JSON, which may be a server's answer to a failed download; save a table as Parquet or CSV"
        }
        _ if head.get(257..262) == Some(b"ustar") => "this is a tar archive; unpack it and open the files inside",
        _ if head.starts_with(&20240522u32.to_le_bytes()) => "this is an llm.c evaluation file, not a token shard",
        _ if head.len() >= 64 && head.iter().all(|&byte| byte == 0) => {
            "it starts with zeros where a header should be: it is a download that never finished, or raw data, which \
             opens as NAME:DTYPE[SHAPE]=PATH"
        }
        _ => return pointer(head).or_else(|| page(head)),
    })
}

/// A CSV file's first name may be in brackets too.
fn is_json(head: &[u8]) -> bool {
    let marks: Vec<_> = head.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect();
    opens_with(&marks, &["{\"", "[{", "[["])
}

/// The names of a zip archive's members are listed at its end.
fn is_workbook(bytes: &[u8]) -> bool {
    let tail = &bytes[bytes.len().saturating_sub(64 << 10)..];
    [&b"xl/workbook."[..], b"META-INF/manifest.xml"].iter().any(|name| tail.windows(name.len()).any(|it| it == *name))
}

fn is_zipped_zarr(bytes: &[u8]) -> bool {
    ends_have(bytes, &["zarr.json", ".zarray", ".zgroup", ".zattrs"])
}

/// Whether any of `words` is near the start or the end.
fn ends_have(bytes: &[u8], words: &[&str]) -> bool {
    let ends = [&bytes[..bytes.len().min(HEAD_BYTES)], &bytes[bytes.len().saturating_sub(64 << 10)..]];
    words.iter().any(|word| ends.iter().any(|end| end.windows(word.len()).any(|it| it == word.as_bytes())))
}

const PICKLE: &str =
    "this is a Python pickle, which is never read because it can run code; save the array with numpy.save";

pub(super) fn pointer(bytes: &[u8]) -> Option<&'static str> {
    opens_with(bytes, &["version https://git-lfs"])
        .then_some("this is a Git LFS pointer, not the data itself; fetch that with `git lfs pull`")
}

pub(super) fn page(bytes: &[u8]) -> Option<&'static str> {
    opens_with(bytes, &["<!doctype html", "<html", "<head", "<body", "<!--", "<?xml"])
        .then_some("this is an HTML or XML page, probably a server's answer to a failed download; check the address")
}

fn opens_with(bytes: &[u8], starts: &[&str]) -> bool {
    let head = &bytes[..bytes.len().min(HEAD_BYTES)];
    let text = head.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(head).trim_ascii_start().to_ascii_lowercase();
    starts.iter().any(|start| text.starts_with(start.as_bytes()))
}
