//! One encoded image to one row: decoded, cropped, resized and turned upright.

use std::panic::catch_unwind;
use std::path::Path;

use fast_image_resize::images::{TypedImage, TypedImageRef};
use fast_image_resize::pixels::U8x3;
use fast_image_resize::{FilterType, ResizeAlg, ResizeOptions, Resizer};

use super::codecs::{self, PIXELS, Picture, damaged};
use super::marks::Fault;
use super::options::Shape;
use crate::error::{Result, panic_text};
use crate::memory;

/// Fails in a build without the decoders.
pub(super) fn require(_path: &Path) -> Result<()> {
    Ok(())
}

pub(super) fn decode(bytes: &[u8], [height, width, channels]: Shape) -> Result<Vec<u8>, Fault> {
    let work = || {
        let picture = codecs::decode(bytes, [height, width])?;
        let size = picture.orientation.as_stored([height, width]);
        let rgb = resize(&picture, size)?;
        if channels == 3 && picture.orientation.is_upright() {
            return Ok(rgb);
        }
        let mut row = memory::filled(height * width * channels, 0, PIXELS)?;
        for (index, out) in row.chunks_exact_mut(channels).enumerate() {
            let pixel = rgb.as_chunks().0[picture.orientation.place([index / width, index % width], size)];
            match out {
                [out] => *out = grey(pixel),
                _ => out.copy_from_slice(&pixel),
            }
        }
        Ok(row)
    };
    catch_unwind(work).unwrap_or_else(|panic| Err(damaged(panic_text(&*panic))))
}

/// The largest part about the centre that has the proportions of the result, at that size.
fn resize(picture: &Picture, [height, width]: [usize; 2]) -> Result<Vec<u8>, Fault> {
    let [whole_height, whole_width] = picture.extent;
    let step = f64::min(whole_height / height as f64, whole_width / width as f64);
    let (kept_height, kept_width) = (whole_height.min(step * height as f64), whole_width.min(step * width as f64));
    let options = ResizeOptions::new().resize_alg(ResizeAlg::Convolution(FilterType::Bilinear)).crop(
        (whole_width - kept_width) / 2.0,
        (whole_height - kept_height) / 2.0,
        kept_width,
        kept_height,
    );
    let [rows, columns] = picture.size;
    // The resizer goes along one axis and then the other, and keeps what lies between.
    memory::require(3 * usize::max(rows * width, height * columns), PIXELS)?;
    let mut rgb = memory::filled(3 * height * width, 0, PIXELS)?;
    let from = TypedImageRef::<U8x3>::from_buffer(columns as u32, rows as u32, &picture.rgb).map_err(damaged)?;
    let mut to = TypedImage::<U8x3>::from_buffer(width as u32, height as u32, &mut rgb).map_err(damaged)?;
    Resizer::new().resize_typed(&from, &mut to, &options).map_err(damaged)?;
    Ok(rgb)
}

/// The luma of ITU-R BT.601, with weights in 65,536ths.
fn grey(pixel: [u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((19_595 * red + 38_470 * green + 7_471 * blue + (1 << 15)) >> 16) as u8
}
