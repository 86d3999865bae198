//! Telling an image by its name or by its first bytes. A build without the decoders does that too.

use std::path::Path;

use crate::error::{Error, Reason};

/// Those that torchvision's `ImageFolder` takes. A file in a format that is not decoded is then reported, and not lost.
const EXTENSIONS: [&str; 9] = ["jpg", "jpeg", "png", "webp", "ppm", "bmp", "pgm", "tif", "tiff"];

pub(in crate::format) fn has_image_name(path: &Path) -> bool {
    path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}

#[derive(Clone, Copy, PartialEq)]
pub(in crate::format) enum Codec {
    Jpeg,
    Png,
    WebP,
    /// One that is not decoded, by its name.
    Other(&'static str),
}

impl Codec {
    /// Enough of a file's start for [`of`](Self::of).
    pub const HEAD_BYTES: u64 = 12;

    pub fn of(bytes: &[u8]) -> Option<Self> {
        Some(match bytes {
            [0xFF, 0xD8, 0xFF, ..] => Self::Jpeg,
            [0x89, b'P', b'N', b'G', ..] => Self::Png,
            [b'R', b'I', b'F', b'F', _, _, _, _, b'W', b'E', b'B', b'P', ..] => Self::WebP,
            [b'G', b'I', b'F', b'8', b'7' | b'9', b'a', ..] => Self::Other("GIF"),
            [b'B', b'M', _, _, _, _, 0, 0, 0, 0, ..] => Self::Other("BMP"),
            [b'I', b'I', 42, 0, ..] | [b'M', b'M', 0, 42, ..] => Self::Other("TIFF"),
            [b'P', b'5' | b'6', b'\n', ..] => Self::Other("Netpbm"),
            _ => match bytes.get(4..12)? {
                b"ftypavif" => Self::Other("AVIF"),
                b"ftypheic" | b"ftypmif1" => Self::Other("HEIF"),
                _ => return None,
            },
        })
    }
}

/// Why an image gave no pixels.
pub(in crate::format) enum Fault {
    /// It is the image's own, so the others can be read without it.
    Image(Reason),
    Other(Error),
}

impl From<Reason> for Fault {
    fn from(reason: Reason) -> Self {
        Self::Image(reason)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}
