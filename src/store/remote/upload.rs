//! Writing to a bucket. An object appears whole or not at all.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use object_store::path::Path as Key;
use object_store::{ObjectStoreExt, PutPayload};

use super::bucket::{Api, key_path};
use super::client::Target;
use super::fault::Fault;
use super::limits::Limits;
use super::runtime;
use crate::error::{Error, Result};
use crate::{memory, parallel, watch};

/// S3 takes up to 10,000 parts, of at least 5 MiB.
const PART_BYTES: u64 = 8 << 20;
const MOST_PARTS: u64 = 10_000;
const PARTS_AT_ONCE: usize = 8;
/// Nothing shows how a body is getting on, so the timeout grows by what it takes at this rate.
const SLOWEST_BYTES_A_SECOND: u64 = 64 << 10;
/// A stop waits no longer for the server to drop the parts.
const ABORT_WAIT: Duration = Duration::from_secs(1);

pub(super) fn upload(local: &Path, target: &Target) -> Result<()> {
    let unread = |cause| Error::io(local, cause);
    let file = fs::File::open(local).map_err(unread)?;
    let length = file.metadata().map_err(unread)?.len();
    let part_bytes = PART_BYTES.max(length.div_ceil(MOST_PARTS));
    let read = |index: usize| -> Result<PutPayload> {
        let start = index as u64 * part_bytes;
        let mut bytes = memory::filled(part_bytes.min(length - start) as usize, 0, "a part of an upload")?;
        file.read_exact_at(&mut bytes, start).map_err(unread)?;
        Ok(bytes.into())
    };
    let limits = target.client.limits();
    let timeout = limits.timeout + Duration::from_secs(part_bytes.min(length) / SLOWEST_BYTES_A_SECOND);
    let sending = Limits { timeout, ..limits };
    if length <= part_bytes {
        return write(target, sending, read(0)?, |api, key, all| async move { api.put(&key, all).await.map(drop) });
    }

    let id = write(target, limits, (), |api, key, ()| async move { api.create_multipart(&key).await })?;
    let count = length.div_ceil(part_bytes) as usize;
    let parts = parallel::map(count, PARTS_AT_ONCE, |index| {
        watch::tick("uploading", index as u64, count as u64)?;
        write(target, sending, (id.clone(), read(index)?), move |api, key, (id, part)| async move {
            api.put_part(&key, &id, index, part).await
        })
    });
    let outcome = parts.and_then(|parts| {
        write(target, sending, (id.clone(), parts), |api, key, (id, parts)| async move {
            api.complete_multipart(&key, &id, parts).await.map(drop)
        })
    });
    if outcome.is_err() {
        // Parts that are left cost money, and no listing shows them.
        let once = Limits { max_retries: 0, timeout: ABORT_WAIT, ..limits };
        let abort = || write(target, once, id, |api, key, id| async move { api.abort_multipart(&key, &id).await });
        if let Err(error) = watch::unstoppable(abort) {
            log::warn!("the parts of an unfinished upload may be left in the bucket: {error}");
        }
    }
    outcome
}

/// An object that is not there counts as deleted.
pub(super) fn delete(target: &Target) -> Result<()> {
    match write(target, target.client.limits(), (), |api, key, ()| async move { api.delete(&key).await }) {
        Err(Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

/// Waits for `request`, of which each try gets a copy of `input`.
fn write<I, T, F>(
    target: &Target,
    limits: Limits,
    input: I,
    request: impl Fn(Arc<dyn Api>, Key, I) -> F + Send + Sync + 'static,
) -> Result<T>
where
    I: Clone + Send + Sync + 'static,
    T: Send + 'static,
    F: Future<Output = object_store::Result<T>> + Send,
{
    let (path, target) = (target.address.path(), target.clone());
    if target.url.is_some() {
        return Err(Fault::invalid("plain HTTP is only read; write to an s3://, gs:// or az:// URL").at(path));
    }
    let work = async move {
        let (bucket, key) = (target.client.bucket().await?, key_path(&target.address.key)?);
        let ask = || bucket.ask(|api| request(api, key.clone(), input.clone()));
        limits.retrying(|| async { limits.timed(ask()).await? }).await
    };
    runtime::wait(work)?.map_err(|fault| fault.at(path))
}
