//! The settings of image steps.

/// A height and a width: `32` for a square, or `[24, 32]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub(super) [usize; 2]);

impl From<usize> for Size {
    fn from(side: usize) -> Self {
        Self([side; 2])
    }
}

impl From<[usize; 2]> for Size {
    fn from(sides: [usize; 2]) -> Self {
        Self(sides)
    }
}

/// The settings of [`Col::random_crop`](crate::Col::random_crop). A size alone is a crop without padding.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Crop {
    pub(super) size: Size,
    pub(super) pad: Size,
    pub(super) reflect: bool,
    pub(super) fill: f32,
}

impl Crop {
    /// A crop of this size.
    pub fn to(size: impl Into<Size>) -> Self {
        Self { size: size.into(), pad: 0.into(), reflect: false, fill: 0.0 }
    }

    /// Adds this many pixels on each side first.
    pub fn pad(self, pad: impl Into<Size>) -> Self {
        Self { pad: pad.into(), ..self }
    }

    /// Pads with the image's mirror, without repeating its edge. The padding must be shorter than the image.
    pub fn reflect(self) -> Self {
        Self { reflect: true, ..self }
    }

    /// Pads with this in place of 0. Later steps work on it as on any pixel.
    pub fn fill(self, fill: f32) -> Self {
        Self { fill, ..self }
    }
}

impl<S: Into<Size>> From<S> for Crop {
    fn from(size: S) -> Self {
        Self::to(size)
    }
}

/// The settings of [`Col::random_resized_crop`](crate::Col::random_resized_crop). A size alone has torchvision's.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct ResizedCrop {
    pub(super) size: Size,
    pub(super) scale: [f32; 2],
    pub(super) ratio: [f32; 2],
    pub(super) nearest: bool,
}

impl ResizedCrop {
    /// A window that is resized to this.
    pub fn to(size: impl Into<Size>) -> Self {
        Self { size: size.into(), scale: [0.08, 1.0], ratio: [0.75, 4.0 / 3.0], nearest: false }
    }

    /// The window's share of the image's area, by default from 0.08 to 1.
    pub fn scale(self, least: f32, most: f32) -> Self {
        Self { scale: [least, most], ..self }
    }

    /// The window's width over its height, by default from 3/4 to 4/3.
    pub fn ratio(self, least: f32, most: f32) -> Self {
        Self { ratio: [least, most], ..self }
    }

    /// Takes the pixel under each new pixel's centre, and keeps the type. This is for masks.
    pub fn nearest(self) -> Self {
        Self { nearest: true, ..self }
    }
}

impl<S: Into<Size>> From<S> for ResizedCrop {
    fn from(size: S) -> Self {
        Self::to(size)
    }
}

/// The settings of [`Col::random_flip`](crate::Col::random_flip).
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
pub struct Flip {
    pub(super) vertical: bool,
    pub(super) chance: f32,
    pub(super) alternating: bool,
}

impl Flip {
    /// Left for right, half of the time.
    pub fn horizontal() -> Self {
        Self { vertical: false, chance: 0.5, alternating: false }
    }

    /// Top for bottom, half of the time.
    pub fn vertical() -> Self {
        Self { vertical: true, ..Self::horizontal() }
    }

    /// Flips with this probability.
    pub fn chance(self, chance: f32) -> Self {
        Self { chance, ..self }
    }

    /// Tosses one coin for each row and turns it over with every epoch, so any two epochs in a row show both sides.
    pub fn alternate(self) -> Self {
        Self { alternating: true, ..self }
    }
}
