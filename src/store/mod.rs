//! Bytes by location. No other module reads from the file system.
//!
//! A [`Store`] lists folders and opens files, and a [`Location`] is a path in one. A [`File`] reads many ranges in one
//! call, fetches ahead, and notices a change. A local file also has a mapping, which nothing but speed depends on.

mod fetched;
mod file;
mod held;
mod lent;
mod local;
mod location;
mod mapped;
mod ranges;
#[cfg(feature = "remote")]
mod remote;
mod routed;
mod settings;
#[cfg(test)]
pub(crate) mod slow;
mod url;
mod window;

pub(crate) use fetched::{FETCHED_SUBFOLDER, Fetched, private_folder};
pub(crate) use file::{Contents, File, Mapping, Version};
pub(crate) use held::{Held, has_opened_remote};
#[cfg(test)]
pub(crate) use local::Local;
pub(crate) use local::read_uncached;
pub(crate) use location::{Kind, Location, Store};
pub(crate) use mapped::Mapped;
pub(crate) use ranges::{Request, copy_all, merge, read_merged};
pub(crate) use settings::{RemoteSettings, StorageOptions};
pub use url::is_url;
pub(crate) use url::without_secrets;
pub(crate) use window::Window;
