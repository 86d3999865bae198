//! Learning an object's version, and reading only that one.

use std::io::ErrorKind;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tokio::runtime::Handle;

use super::client::Target;
use super::fault::Fault;
use super::object::{Object, Pending};
use super::runtime;
use super::transport::Tag;
use crate::error::{Error, Result};

/// What comes with a description. It holds most headers, and takes about as long as one byte would.
const FIRST_BYTES: u64 = 64 << 10;

/// What a listing or a first request says of an object.
#[derive(Clone, Debug)]
pub(super) struct Description {
    /// A server that ignores ranges may not say.
    pub length: Option<u64>,
    pub tag: Tag,
    /// Its first bytes, or none.
    pub start: Bytes,
    /// False where the rest can only be had by a whole download.
    pub has_ranges: bool,
}

pub(super) async fn describe(target: Target) -> Result<Description, Fault> {
    let limits = target.client.limits();
    let attempt = || async {
        let answer = match target.get(0..FIRST_BYTES, &Tag::None).await {
            // Only an empty object has no first byte.
            Err(fault) if fault.status == Some(416) => {
                return Ok(Description { length: Some(0), tag: Tag::None, start: Bytes::new(), has_ranges: true });
            }
            answer => answer?,
        };
        let (length, tag) = (answer.length, answer.tag.clone());
        let bytes = answer.range.as_ref().map(|range| range.end).or(length.filter(|&length| length <= FIRST_BYTES));
        let start = match bytes {
            Some(bytes) => answer.read(bytes, limits).await?,
            None => Bytes::new(),
        };
        Ok(Description { length, tag, start, has_ranges: bytes.is_some() })
    };
    limits.retrying(attempt).await
}

#[derive(Clone)]
pub(super) struct Versioned(Arc<Inner>);

struct Inner {
    /// Hears of each read that fails for good.
    note: Box<dyn Fn(&Fault) + Send + Sync>,
    target: Target,
    path: PathBuf,
    length: u64,
    tag: Tag,
    identity: Option<String>,
}

impl Versioned {
    pub fn new(target: Target, path: &Path, length: u64, tag: Tag, note: Box<dyn Fn(&Fault) + Send + Sync>) -> Self {
        Self(Arc::new(Inner { identity: target.identity(length, &tag), note, target, path: path.into(), length, tag }))
    }
}

impl Inner {
    /// The bytes, or else how the object has changed.
    async fn attempt(&self, bytes: Range<u64>) -> Result<Result<Bytes, String>, Fault> {
        let answer = match self.target.get(bytes.clone(), &self.tag).await {
            Err(Fault { status: Some(412), .. }) => return Ok(Err("its ETag is another".into())),
            Err(Fault { status: Some(416), .. }) => return Ok(Err("it is shorter".into())),
            Err(fault) if fault.is_missing() => return Ok(Err("the server answers 404, so it was deleted".into())),
            answer => answer?,
        };
        // Not every server heeds If-Match.
        if let Some(length) = answer.length.filter(|&length| length != self.length) {
            return Ok(Err(format!("it had {} bytes, and has {length}", self.length)));
        }
        if self.tag != Tag::None && answer.tag != self.tag {
            return Ok(Err("its ETag or its date is another".into()));
        }
        let limits = self.target.client.limits();
        match answer.range {
            Some(_) => answer.read(bytes.end - bytes.start, limits).await.map(Ok),
            None if self.length <= FIRST_BYTES.max(bytes.end - bytes.start) => {
                Ok(Ok(answer.read(self.length, limits).await?.slice(bytes.start as usize..bytes.end as usize)))
            }
            // A proxy may do so while it fills its own cache.
            None => Err(Fault::passing(ErrorKind::InvalidData, "the server has begun to ignore ranges")),
        }
    }
}

impl Object for Versioned {
    fn url(&self) -> &Path {
        &self.0.path
    }

    fn len(&self) -> u64 {
        self.0.length
    }

    fn identity(&self) -> Option<&str> {
        self.0.identity.as_deref()
    }

    fn get(&self, bytes: Range<u64>) -> Pending<Bytes> {
        let object = self.0.clone();
        Box::pin(async move {
            if bytes.is_empty() {
                return Ok(Bytes::new());
            }
            let outcome = object.target.client.limits().retrying(|| object.attempt(bytes.clone())).await;
            let outcome = outcome.inspect_err(&object.note);
            let changed = |change| Error::Changed { path: object.path.clone(), change };
            outcome.map_err(|fault| fault.at(&object.path))?.map_err(changed)
        })
    }

    fn runtime(&self) -> Result<&'static Handle> {
        runtime::handle()
    }
}
