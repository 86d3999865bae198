//! The cryptographic hashes that some formats use as checksums.

use sha2::Digest as _;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Digest {
    Md5,
    Sha256,
}

impl Digest {
    /// The length of a hash.
    pub(crate) fn bytes(self) -> u64 {
        match self {
            Self::Md5 => 16,
            Self::Sha256 => 32,
        }
    }

    pub(crate) fn matches(self, data: &[u8], hash: &[u8]) -> bool {
        match self {
            Self::Md5 => md5::Md5::digest(data)[..] == *hash,
            Self::Sha256 => sha2::Sha256::digest(data)[..] == *hash,
        }
    }
}
