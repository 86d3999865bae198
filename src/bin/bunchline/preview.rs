//! `feed --preview`: a picture of one bunch.

use std::path::Path;

use bunchline::{DType, Dataset, Element, Error, Loader, Tensor, bf16, f16};

use crate::{Result, save};

const MAX_IMAGES: usize = 256;
/// A grid has fewer images where they would have more pixels than this.
const MAX_PIXELS: usize = 1 << 24;
/// The pixels between two images, and around them all.
const GAP: usize = 2;
const GAP_SHADE: u8 = 128;

/// Draws the bunch that comes next, with a grid for each of its columns of images. The loader stays where it is.
pub fn draw(path: &Path, loader: &Loader, data: &Dataset) -> Result {
    save::refuse_inputs(path, data)?;
    let bunch = loader.peek()?;
    let grids = Vec::from_iter(bunch.tensors().iter().filter_map(|tensor| Some((tensor, Grid::of(tensor)?))));
    let Some(width) = grids.iter().map(|(_, grid)| grid.size()[1]).max() else {
        let shapes = bunch.tensors().iter().map(|it| format!("{:?} {:?}", it.field().name(), it.field().row_shape()));
        let (wanted, shapes) = ("[H, W], or [H, W, C] or [C, H, W] with 1, 3 or 4 channels", Vec::from_iter(shapes));
        return Err(Error::Usage(format!("--preview needs rows of {wanted}, but has {}", shapes.join(", "))).into());
    };
    let mut pixels = Vec::new();
    for (tensor, grid) in grids {
        let top = pixels.len();
        pixels.resize(top + grid.size()[0] * width, [GAP_SHADE; 3]);
        grid.paint(tensor, &mut pixels[top..], width)?;
    }
    write(path, &pixels, width)
}

/// How the rows of one column lie in memory, and in the picture.
struct Grid {
    images: usize,
    across: usize,
    height: usize,
    width: usize,
    channels: usize,
    /// From one pixel of a row to the next, and from one channel to the next.
    steps: [usize; 2],
}

impl Grid {
    fn of(tensor: &Tensor) -> Option<Self> {
        let (height, width, channels, steps) = match tensor.shape()[1..] {
            _ if tensor.field().varies() => return None,
            [height, width] => (height, width, 1, [1, 0]),
            [height, width, channels @ (1 | 3 | 4)] => (height, width, channels, [channels, 1]),
            [channels @ (1 | 3 | 4), height, width] => (height, width, channels, [1, height * width]),
            _ => return None,
        };
        let images = tensor.rows().min(MAX_PIXELS.checked_div(height * width)?.clamp(1, MAX_IMAGES));
        let across = images.checked_sub(1)?.isqrt() + 1;
        Some(Self { images, across, height, width, channels, steps })
    }

    /// Its height and width.
    fn size(&self) -> [usize; 2] {
        [self.images.div_ceil(self.across) * (self.height + GAP) + GAP, self.across * (self.width + GAP) + GAP]
    }

    /// `pixels` are lines of `width`. A fourth channel is not drawn.
    fn paint(&self, tensor: &Tensor, pixels: &mut [[u8; 3]], width: usize) -> Result {
        let values = values(&tensor.split(self.images).next().expect("there is at least one part"))?;
        let area = self.height * self.width;
        for (colour, first) in [0, 1, 2].map(|it| it.min(self.channels - 1) * self.steps[1]).into_iter().enumerate() {
            let image = |row: &[f32]| Vec::from_iter((0..area).map(|pixel| row[first + pixel * self.steps[0]]));
            let channel = Vec::from_iter(values.chunks(area * self.channels).flat_map(image));
            let (black, white) = range(tensor.dtype(), &channel);
            for (index, value) in channel.into_iter().enumerate() {
                let (image, pixel) = (index / area, index % area);
                let line = GAP + image / self.across * (self.height + GAP) + pixel / self.width;
                let place = GAP + image % self.across * (self.width + GAP) + pixel % self.width;
                pixels[line * width + place][colour] = (255.0 * (value - black) / (white - black)).round() as u8;
            }
        }
        Ok(())
    }
}

/// The values of black and white. Stretching each channel on its own undoes a normalisation.
fn range(dtype: DType, channel: &[f32]) -> (f32, f32) {
    let finite = channel.iter().filter(|value| value.is_finite());
    let (least, most) = finite.fold((f32::MAX, f32::MIN), |(least, most), &it| (least.min(it), most.max(it)));
    match dtype {
        DType::U8 => (0.0, 255.0),
        _ if least >= 0.0 && most <= 1.0 => (0.0, 1.0),
        _ => (least, most),
    }
}

fn values(tensor: &Tensor) -> Result<Vec<f32>> {
    fn widened<T: Element>(tensor: &Tensor, widen: fn(T) -> f32) -> Result<Vec<f32>> {
        Ok(tensor.to_vec()?.into_iter().map(widen).collect())
    }

    match tensor.dtype() {
        DType::Bool | DType::U8 => {
            let mut bytes = vec![0; tensor.byte_len()];
            tensor.copy_to_host(&mut bytes)?;
            Ok(bytes.into_iter().map(f32::from).collect())
        }
        DType::I8 => widened::<i8>(tensor, f32::from),
        DType::U16 => widened::<u16>(tensor, f32::from),
        DType::I16 => widened::<i16>(tensor, f32::from),
        DType::U32 => widened(tensor, |it: u32| it as f32),
        DType::I32 => widened(tensor, |it: i32| it as f32),
        DType::U64 => widened(tensor, |it: u64| it as f32),
        DType::I64 => widened(tensor, |it: i64| it as f32),
        DType::F16 => widened(tensor, f16::to_f32),
        DType::BF16 => widened(tensor, bf16::to_f32),
        DType::F64 => widened(tensor, |it: f64| it as f32),
        _ => Ok(tensor.to_vec()?),
    }
}

#[cfg(feature = "image")]
fn write(path: &Path, pixels: &[[u8; 3]], width: usize) -> Result {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width as u32, (pixels.len() / width) as u32);
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(pixels.as_flattened())?;
    writer.finish()?;
    Ok(std::fs::write(path, bytes).map_err(|cause| format!("{path:?}: {cause}"))?)
}

#[cfg(not(feature = "image"))]
fn write(_path: &Path, _pixels: &[[u8; 3]], _width: usize) -> Result {
    Err("--preview writes a PNG file, and bunchline was built without its cargo feature `image`".into())
}
