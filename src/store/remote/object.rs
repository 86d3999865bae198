//! What the disk cache asks of a server.

use std::future::Future;
use std::ops::Range;
use std::path::Path;
use std::pin::Pin;

use bytes::Bytes;

use crate::error::Result;

pub(super) type Pending<T> = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

/// One version of an object. It stays usable in a forked child.
pub(super) trait Object: Send + Sync {
    /// Its URL for messages, with no secret in it.
    fn url(&self) -> &Path;

    fn len(&self) -> u64;

    /// What tells these contents from all others, in any process: the server, the key and the ETag, with no secret.
    /// None if the server gives nothing by which to notice a change.
    fn identity(&self) -> Option<&str>;

    /// Just these bytes, of this version or else [`Error::Changed`](crate::Error::Changed), after as many retries as it
    /// takes. It runs on [`runtime`](Self::runtime), and dropping it ends the request.
    fn get(&self, bytes: Range<u64>) -> Pending<Bytes>;

    /// This process's private runtime, which starts now if need be.
    fn runtime(&self) -> Result<&'static tokio::runtime::Handle>;
}
