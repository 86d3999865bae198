//! Encoded images, in a folder or in a table's column. They are decoded and resized once, into a temporary file.

mod canvas;
#[cfg(feature = "image")]
mod codecs;
mod folder;
mod listing;
mod marks;
mod options;
#[cfg_attr(not(feature = "image"), path = "no_pixels.rs")]
mod pixels;
mod stand_in;

#[cfg(feature = "arrow")]
pub(super) use canvas::{Canvas, file_names};
pub(super) use folder::{FOLDER, refuse_unsized};
pub(super) use listing::first_image;
#[cfg(feature = "arrow")]
pub(super) use marks::Fault;
pub(super) use marks::{Codec, has_image_name};
pub(crate) use options::FILE;
pub(super) use options::IMAGES;
pub(super) use stand_in::stand_in;
