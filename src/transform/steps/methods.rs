//! The methods that add a step to a column.

use std::sync::Arc;

use super::options::{Crop, Flip, ResizedCrop, Size};
use super::place::Place;
use super::written::Step;
use crate::transform::Col;

/// Steps on images of `[H, W, C]` or `[H, W]`, or with [`channels_first`](Self::channels_first) of `[C, H, W]`.
///
/// What a row draws follows from the seed, the epoch and its number, and with weights from the draw too. Columns with
/// the same steps draw the same, so a mask follows its image, unless they have another [`view`](Self::view).
///
/// ```
/// use bunchline::{Crop, Flip, col};
/// let moved = col("images").random_crop(Crop::to(32).pad(4).reflect()).random_flip(Flip::horizontal());
/// let images = moved.normalize([125.3, 123.0, 113.9], [63.0, 62.1, 66.7]).cutout(8).permute([2, 0, 1]);
/// ```
impl Col {
    /// Pads the image, and takes a window from a random place: a size, or a [`Crop`].
    pub fn random_crop(self, crop: impl Into<Crop>) -> Self {
        self.then(Step::RandomCrop(crop.into()))
    }

    /// Takes the window in the middle, as torchvision places it.
    pub fn center_crop(self, size: impl Into<Size>) -> Self {
        self.then(Step::CenterCrop(size.into()))
    }

    /// Resizes a window of random area, shape and place: a size, or a [`ResizedCrop`].
    ///
    /// The filter is bilinear with antialiasing, and the result is f32 unless cast. It must come before the other
    /// random steps, and before `log1p` and `clip`.
    pub fn random_resized_crop(self, crop: impl Into<ResizedCrop>) -> Self {
        self.then(Step::ResizedCrop(crop.into()))
    }

    /// Mirrors some of the images.
    pub fn random_flip(self, flip: Flip) -> Self {
        self.then(Step::Flip(flip))
    }

    /// Sets a window to 0, at a random place wholly inside the image. After `normalize`, that is the mean colour.
    pub fn cutout(self, size: impl Into<Size>) -> Self {
        self.then(Step::Cutout(size.into()))
    }

    /// Puts a row's axes in this order. Later image steps follow the height and the width to their new places.
    pub fn permute(self, axes: impl IntoIterator<Item = usize>) -> Self {
        self.then(Step::Permute(axes.into_iter().collect()))
    }

    /// Says that the stored rows are `[C, H, W]`.
    pub fn channels_first(self) -> Self {
        self.then(Step::ChannelsFirst(true))
    }

    /// Says that the stored rows are `[H, W, C]`. Only rows that look like `[C, H, W]` need it.
    pub fn channels_last(self) -> Self {
        self.then(Step::ChannelsFirst(false))
    }

    /// Gives all its random steps other draws than those of any other view. The default is view 0.
    pub fn view(self, view: u32) -> Self {
        self.then(Step::View(view))
    }
}

/// Arithmetic on dense or sparse rows. It is done in f32, which is also the result unless cast.
///
/// ```
/// use bunchline::{DType, col};
/// let cells = col("X").normalize_total(1e4).log1p().select([7, 2, 40]).clip(0.0, 5.0).cast(DType::BF16);
/// ```
impl Col {
    /// Scales each row to add up to `target_sum`, and leaves one whose total is zero alone. It comes before other arithmetic.
    pub fn normalize_total(self, target_sum: f32) -> Self {
        self.then(Step::NormalizeTotal(target_sum))
    }

    /// Delivers `ln(1 + x)`.
    pub fn log1p(self) -> Self {
        self.then(Step::Log1p)
    }

    /// Raises values to `min` and lowers them to `max`. Either may be infinite, and a NaN stays.
    pub fn clip(self, min: f32, max: f32) -> Self {
        self.then(Step::Clip(min, max))
    }

    /// Keeps these places along the row's first axis, in this order, and the type. A negative one counts from the end.
    /// A column that has [`names`](crate::Column::names) takes those too, as in `select(["CD4", "CD8A"])`.
    pub fn select(self, places: impl IntoIterator<Item = impl Into<Place>>) -> Self {
        self.then(Step::Select(Arc::new(places.into_iter().map(Into::into).collect()), None))
    }

    /// As [`select`](Self::select), with a bool for each place.
    pub fn select_where(self, mask: &[bool]) -> Self {
        let places = (0..).zip(mask).filter_map(|(place, &kept)| kept.then_some(Place::Number(place)));
        self.then(Step::Select(Arc::new(places.collect()), Some(mask.len())))
    }
}
