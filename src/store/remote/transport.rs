//! What buckets and plain HTTP share: the connection, and the form of an answer.

use std::io::ErrorKind;
use std::ops::Range;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};

use super::fault::Fault;
use super::limits::Limits;

/// Makes clients that turn a bad status into a [`Fault`], since object_store keeps most statuses to itself.
#[derive(Debug)]
pub(super) struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        // Its limit for a whole request would end a large one that is going well.
        let options = options.clone().with_timeout_disabled();
        Ok(HttpClient::new(Checked(ReqwestConnector::default().connect(&options)?)))
    }
}

#[derive(Debug)]
struct Checked(HttpClient);

#[async_trait::async_trait]
impl HttpService for Checked {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        const READ_BYTES: usize = 4 << 10;

        let response = self.0.execute(request).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let (mut body, mut text) = (response.into_body().bytes_stream(), Vec::new());
        while let Some(Ok(part)) = body.next().await.filter(|_| text.len() < READ_BYTES) {
            text.extend(part);
        }
        Err(HttpError::new(HttpErrorKind::Unknown, Fault::of_status(status.as_u16(), &String::from_utf8_lossy(&text))))
    }
}

/// What a server gives by which to notice a change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Tag {
    /// An ETag, without the quotes that Azure's listings leave out.
    Strong(String),
    /// A weak ETag or a date, which `If-Match` never matches.
    Weak(String),
    None,
}

impl Tag {
    pub fn of(etag: Option<&str>, modified: Option<&str>) -> Self {
        match etag.filter(|etag| !etag.is_empty()) {
            Some(etag) if etag.starts_with("W/") => Self::Weak(etag.into()),
            Some(etag) if etag.bytes().all(|byte| byte.is_ascii_graphic()) => {
                Self::Strong(etag.trim_matches('"').into())
            }
            other => other.or(modified).map_or(Self::None, |text| Self::Weak(text.into())),
        }
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Strong(text) | Self::Weak(text) => Some(text),
            Self::None => None,
        }
    }

    pub fn if_match(&self) -> Option<String> {
        if let Self::Strong(etag) = self { Some(format!("\"{etag}\"")) } else { None }
    }
}

/// The start of the answer to a GET.
pub(super) struct Answer {
    /// Of the whole object. A server that ignores ranges may not say.
    pub length: Option<u64>,
    pub tag: Tag,
    /// What the body holds. None where that is the whole object, though less was asked for.
    pub range: Option<Range<u64>>,
    pub body: BoxStream<'static, Result<Bytes, Fault>>,
}

impl Answer {
    /// The body, which must have just so many `bytes`.
    pub async fn read(mut self, bytes: u64, limits: Limits) -> Result<Bytes, Fault> {
        let mut all = Vec::new();
        let no_room =
            |_| Fault::lasting(ErrorKind::OutOfMemory, format!("out of memory for an answer of {bytes} bytes"));
        all.try_reserve_exact(bytes as usize).map_err(no_room)?;
        while let Some(part) = limits.timed(self.body.next()).await?.transpose()? {
            if (all.len() + part.len()) as u64 > bytes {
                return Err(Fault::lasting(ErrorKind::InvalidData, format!("the server sent more than {bytes} bytes")));
            }
            all.extend_from_slice(&part);
        }
        if (all.len() as u64) < bytes {
            return Err(cut_off(all.len() as u64, bytes));
        }
        Ok(all.into())
    }
}

pub(super) fn cut_off(bytes: u64, of: u64) -> Fault {
    Fault::passing(ErrorKind::ConnectionAborted, format!("the answer was cut off after {bytes} of {of} bytes"))
}
