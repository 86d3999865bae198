//! The options that concern encoded images.

use std::collections::BTreeSet;

use crate::dtype::DType;
use crate::error::{Error, Result, quoted};
use crate::format::options::ImageOptions;
use crate::format::{Array, OpenOptions};
use crate::view::Form;

/// The column that a folder's images are in.
pub(in crate::format) const IMAGES: &str = "images";
/// The column that says where each image came from.
pub(crate) const FILE: &str = "@file";
/// A row of this size is within the limit of 1 GiB.
const MAX_SIDE: usize = 16_384;

/// Height, width and channels.
pub(super) type Shape = [usize; 3];

impl OpenOptions {
    /// Decodes a folder of JPEG, PNG and WebP files, or a table's columns of them, to u8 `[height, width, 3]`. Each image
    /// is scaled with a bilinear filter until it covers that size, and its centre is kept. This takes the cargo feature
    /// `image`.
    ///
    /// A folder gives `images`, and `labels` from its subfolders, numbered as torchvision's `ImageFolder` numbers them.
    pub fn image_size(mut self, height: usize, width: usize) -> Self {
        self.images.size = Some([height, width]);
        self
    }

    /// The channels of decoded images: 3 for RGB, which is the default, or 1 for grey.
    pub fn image_channels(mut self, channels: usize) -> Self {
        self.images.channels = Some(channels);
        self
    }

    /// Whether the row of an image that cannot be decoded is left out, with a warning that counts such rows. By default
    /// it is an error.
    pub fn skip_damaged(mut self, skip: bool) -> Self {
        self.images.skip_damaged = skip;
        self
    }

    /// Whether decoded images come with the column `@file`, whose classes are the paths of their files.
    pub fn file_names(mut self, keep: bool) -> Self {
        self.images.file_names = keep;
        self
    }

    /// What the images of a column are decoded to, if the user or the training set says.
    pub(in crate::format) fn image_shape(&self, column: &str) -> Option<Shape> {
        let like = self.table.form(column).and_then(shape_of);
        let [height, width] = self.images.size.or(like.map(|[height, width, _]| [height, width]))?;
        Some([height, width, self.images.channels.or(like.map(|shape| shape[2])).unwrap_or(3)])
    }

    pub(crate) fn check_image_options(&self) -> Result<()> {
        let ImageOptions { size, channels, .. } = self.images;
        if let Some([height, width]) = size.filter(|size| size.iter().any(|side| !(1..=MAX_SIDE).contains(side))) {
            return Err(Error::usage(format!("the image size is {height}x{width}; give sides from 1 to {MAX_SIDE}")));
        }
        match channels {
            None | Some(1 | 3) => Ok(()),
            Some(other) => Err(Error::usage(format!("images cannot have {other} channels; give 1 or 3"))),
        }
    }

    /// Fails if a size was given, and no column among `shapes` has it.
    pub(crate) fn require_images<'a>(&self, mut shapes: impl Iterator<Item = &'a [u64]>) -> Result<()> {
        let Some([height, width]) = self.images.size else { return Ok(()) };
        if shapes.any(|shape| shape.get(1..3) == Some(&[height as u64, width as u64])) {
            return Ok(());
        }
        Err(Error::usage(format!(
            "the image size is {height}x{width}, but the data has no encoded images, and only those are resized; leave \
             out --image-size (image_size=)"
        )))
    }

    /// Fails if `files` have different columns of images, from which damaged ones are left out. Each would lose its own
    /// rows, and where they lost as many, nothing would show that the rest no longer belong together.
    pub(in crate::format) fn refuse_skipping_apart<'a>(
        &self,
        files: impl Iterator<Item = &'a [(String, Array)]>,
    ) -> Result<()> {
        if !self.images.skip_damaged {
            return Ok(());
        }
        let is_images = |(name, array): &&(String, Array)| {
            let shape = self.image_shape(name).map(|shape| shape.map(|axis| axis as u64));
            array.dtype == DType::U8 && shape.is_some_and(|shape| array.shape.get(1..) == Some(&shape[..]))
        };
        let columns = files.map(|arrays| BTreeSet::from_iter(arrays.iter().filter(is_images).map(|(name, _)| name)));
        let mut columns = columns.filter(|names| !names.is_empty());
        let Some(first) = columns.next() else { return Ok(()) };
        let Some(name) = columns.find_map(|names| names.symmetric_difference(&first).next().copied()) else {
            return Ok(());
        };
        Err(Error::usage(format!(
            "the images of column {} lie apart from the others, so leaving out damaged ones could pair the wrong rows; \
             leave out --skip-damaged (skip_damaged=True), and remove such rows from every source",
            quoted(name)
        )))
    }

    /// All that can change what images are converted to, for the key of a kept conversion.
    pub(in crate::format) fn affecting_images(&self) -> String {
        let sources = self.table.like.iter().flat_map(|like| &like.sources);
        let shapes = Vec::from_iter(sources.filter_map(|(name, form)| Some((name, shape_of(form)?))));
        format!("{:?}", (self.images, shapes))
    }
}

fn shape_of(form: &Form) -> Option<Shape> {
    const MAX: u64 = MAX_SIDE as u64;

    match (form.dtype, &form.row_shape[..]) {
        (DType::U8, &[height @ 1..=MAX, width @ 1..=MAX, channels @ (1 | 3)]) => {
            Some([height, width, channels].map(|axis| axis as usize))
        }
        _ => None,
    }
}
