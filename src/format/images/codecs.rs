//! JPEG, PNG and WebP to RGB, as they are stored.

use std::fmt::Display;
use std::io::Cursor;

use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::options::DecoderOptions;
use zune_jpeg::{JpegDecoder, JpegScale};

use super::marks::{Codec, Fault};
use crate::error::{FormatKind, quoted};
use crate::memory;

pub(super) const PIXELS: &str = "an image's pixels";
/// About where Pillow refuses an image.
const MAX_PIXELS: usize = 180_000_000;
/// The most that a decoder keeps for a pixel beside its output: a progressive JPEG has 16 bits for each of four channels.
const DECODER_BYTES: usize = 8;
const MAX_EXIF_BYTES: usize = 16 << 20;
/// A JPEG is shrunk as it is decoded, but to no less than this many times the size wanted, so that the filter has the
/// last word.
const MIN_EXCESS: f64 = 1.4;

pub(super) struct Picture {
    pub rgb: Vec<u8>,
    /// Height and width.
    pub size: [usize; 2],
    /// How much of `size` the image covers. The last row and column of one that was shrunk may be partly beyond it.
    pub extent: [f64; 2],
    pub orientation: Orientation,
}

/// The EXIF tag, in which 1 is upright.
#[derive(Clone, Copy)]
pub(super) struct Orientation(u32);

impl Orientation {
    /// Cameras write many faults into EXIF, and none of them harms the pixels.
    fn of(exif: Option<&[u8]>) -> Self {
        let read = |exif: &[u8]| {
            let tiff = exif.strip_prefix(b"Exif\0\0").unwrap_or(exif).to_vec();
            let parsed = exif::Reader::new().continue_on_error(true).read_raw(tiff);
            let fields = parsed.or_else(|error| error.distill_partial_result(drop)).ok()?;
            fields.get_field(exif::Tag::Orientation, exif::In::PRIMARY)?.value.get_uint(0)
        };
        Self(exif.and_then(read).filter(|tag| (1..=8).contains(tag)).unwrap_or(1))
    }

    pub fn is_upright(self) -> bool {
        self.0 == 1
    }

    /// A pair for the rows and the columns of the upright image, in the order of the stored one.
    pub fn as_stored(self, [down, across]: [usize; 2]) -> [usize; 2] {
        if self.0 >= 5 { [across, down] } else { [down, across] }
    }

    /// Which pixel of a stored image of this size is at a place in the upright one.
    pub fn place(self, upright: [usize; 2], [height, width]: [usize; 2]) -> usize {
        let [row, column] = self.as_stored(upright);
        let row = if matches!(self.0, 3 | 4 | 6 | 7) { height - 1 - row } else { row };
        row * width + if matches!(self.0, 2 | 3 | 7 | 8) { width - 1 - column } else { column }
    }
}

/// The picture may be smaller than the image, but only if it still covers the upright size that is `wanted`.
pub(super) fn decode(bytes: &[u8], wanted: [usize; 2]) -> Result<Picture, Fault> {
    let unsupported = |text| Err(FormatKind::Unsupported.because(text).into());
    match Codec::of(bytes) {
        Some(Codec::Jpeg) => jpeg(bytes, wanted),
        Some(Codec::Png) => png(bytes),
        Some(Codec::WebP) => webp(bytes),
        Some(Codec::Other(name)) => unsupported(format!("this image is {name}, and not JPEG, PNG or WebP")),
        None => {
            unsupported(format!("this is no image: it starts with \"{}\"", bytes[..bytes.len().min(16)].escape_ascii()))
        }
    }
}

pub(super) fn damaged(cause: impl Display) -> Fault {
    FormatKind::Damaged.because(format!("the image is damaged or cut off: {}", quoted(cause.to_string().trim()))).into()
}

/// Fails unless an image of this size may be decoded.
fn admit([height, width]: [usize; 2]) -> Result<(), Fault> {
    match height.saturating_mul(width) {
        0 => Err(damaged("it has no pixels")),
        pixels @ ..=MAX_PIXELS => Ok(memory::require(pixels * DECODER_BYTES, PIXELS)?),
        _ => {
            let text =
                format!("the image is {width} pixels wide and {height} high, past the limit of {MAX_PIXELS} pixels");
            Err(FormatKind::Limit.because(text).into())
        }
    }
}

fn jpeg(bytes: &[u8], wanted: [usize; 2]) -> Result<Picture, Fault> {
    // Stray bytes between the headers do no harm, but a fault in the scans would give grey pixels without a word.
    let lenient = DecoderOptions::default().set_max_width(usize::MAX).set_max_height(usize::MAX).set_strict_mode(false);
    let mut decoder = JpegDecoder::new_with_options(ZCursor::new(bytes), lenient);
    decoder.decode_headers().map_err(damaged)?;
    let sized = |size: Option<(usize, usize)>| size.map_or([0, 0], |(width, height)| [height, width]);
    let whole = sized(decoder.dimensions());
    admit(whole)?;

    let orientation = Orientation::of(decoder.exif().map(Vec::as_slice));
    let wanted = orientation.as_stored(wanted);
    let shrunk =
        |scale: Option<JpegScale>| whole.map(|side| side as f64 / scale.map_or(1, JpegScale::denominator) as f64);
    let suffices = |&scale: &JpegScale| {
        let covers = shrunk(Some(scale)).iter().zip(wanted).all(|(&side, least)| side >= MIN_EXCESS * least as f64);
        covers && decoder.scaled_dimensions(scale).is_some()
    };
    let scale = [JpegScale::Eighth, JpegScale::Quarter, JpegScale::Half].into_iter().find(suffices);
    decoder.set_options(lenient.set_strict_mode(true).jpeg_set_scale(scale));

    let size = sized(decoder.output_dimensions());
    let mut rgb = memory::filled(3 * size[0] * size[1], 0, PIXELS)?;
    decoder.decode_into(&mut rgb).map_err(damaged)?;
    Ok(Picture { rgb, size, extent: shrunk(scale), orientation })
}

fn png(bytes: &[u8]) -> Result<Picture, Fault> {
    let mut decoder = png::Decoder::new(Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::normalize_to_color8());
    decoder.set_ignore_text_chunk(true);
    decoder.set_ignore_iccp_chunk(true);
    let (width, height) = decoder.read_header_info().map_err(damaged)?.size();
    admit([height as usize, width as usize])?;
    let mut reader = decoder.read_info().map_err(damaged)?;
    let mut samples = memory::filled(reader.output_buffer_size().unwrap_or(0), 0, PIXELS)?;
    let frame = reader.next_frame(&mut samples).map_err(damaged)?;
    // The EXIF may follow the pixels.
    reader.finish().map_err(damaged)?;
    let size = [frame.height as usize, frame.width as usize];
    Picture::of(samples, frame.color_type.samples(), size, reader.info().exif_metadata.as_deref())
}

fn webp(bytes: &[u8]) -> Result<Picture, Fault> {
    // The decoder makes up the end of a lossy image that lacks only a little.
    let stated = u32::from_le_bytes([bytes[4], bytes[5], bytes[6], bytes[7]]) as usize + 8;
    if bytes.len() < stated {
        return Err(damaged(format_args!("it has {} of its {stated} bytes", bytes.len())));
    }
    let mut decoder = image_webp::WebPDecoder::new(Cursor::new(bytes)).map_err(damaged)?;
    decoder.set_memory_limit(MAX_EXIF_BYTES);
    let (width, height) = decoder.dimensions();
    let (size, channels) = ([height as usize, width as usize], 3 + usize::from(decoder.has_alpha()));
    admit(size)?;
    let mut samples = memory::filled(channels * size[0] * size[1], 0, PIXELS)?;
    decoder.read_image(&mut samples).map_err(damaged)?;
    Picture::of(samples, channels, size, decoder.exif_metadata().ok().flatten().as_deref())
}

impl Picture {
    /// From grey or RGB `samples`, either of which may have alpha. That is dropped.
    fn of(samples: Vec<u8>, channels: usize, size: [usize; 2], exif: Option<&[u8]>) -> Result<Self, Fault> {
        let mut rgb = samples;
        if channels != 3 {
            let samples = std::mem::replace(&mut rgb, memory::filled(3 * size[0] * size[1], 0, PIXELS)?);
            for (out, pixel) in rgb.as_chunks_mut().0.iter_mut().zip(samples.chunks_exact(channels)) {
                *out = if let [red, green, blue, _] = *pixel { [red, green, blue] } else { [pixel[0]; 3] };
            }
        }
        Ok(Self { rgb, size, extent: size.map(|side| side as f64), orientation: Orientation::of(exif) })
    }
}
