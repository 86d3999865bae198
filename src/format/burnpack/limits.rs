//! The fixed numbers of the container, and the limits that Burn sets.

pub(super) const MAGIC: &[u8] = b"NRUB";
pub(super) const VERSION: u16 = 1;
/// The magic number, the version and the length of the CBOR map.
pub(super) const PREFIX_BYTES: usize = 10;
pub(super) const ALIGNMENT: u64 = 256;
pub(super) const MAX_HEADER_BYTES: usize = 100 << 20;
pub(super) const MAX_TENSORS: usize = 100_000;
pub(super) const MAX_TENSOR_BYTES: u64 = 10 << 30;
pub(super) const MAX_FILE_BYTES: u64 = 100 << 30;
