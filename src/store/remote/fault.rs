//! Why a request failed, in our own words. Those of libraries and servers may quote URLs, keys and signatures.

use std::error::Error as AnyError;
use std::io::{self, ErrorKind};
use std::path::Path;

use object_store::client::HttpError;

use crate::error::Error;
use crate::store::url::without_secrets;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{text}")]
pub(super) struct Fault {
    pub kind: ErrorKind,
    pub status: Option<u16>,
    /// Whether another try may succeed.
    pub may_pass: bool,
    pub text: String,
}

impl Fault {
    pub fn lasting(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self { kind, status: None, may_pass: false, text: text.into() }
    }

    pub fn passing(kind: ErrorKind, text: impl Into<String>) -> Self {
        Self { may_pass: true, ..Self::lasting(kind, text) }
    }

    pub fn invalid(text: impl Into<String>) -> Self {
        Self::lasting(ErrorKind::InvalidInput, text)
    }

    pub fn missing() -> Self {
        Self::lasting(ErrorKind::NotFound, "there is no such object or prefix; check the URL, in which case matters")
    }

    pub fn is_missing(&self) -> bool {
        self.kind == ErrorKind::NotFound
    }

    pub fn is_refusal(&self) -> bool {
        self.kind == ErrorKind::PermissionDenied
    }

    /// Of `body`, only the code that all three stores put in their XML is kept.
    pub fn of_status(status: u16, body: &str) -> Self {
        let code = body.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>")).map(|(code, _)| code);
        let code = code.filter(|code| code.len() < 64 && code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let (refused, other) = (ErrorKind::PermissionDenied, ErrorKind::Other);
        let (kind, cause) = match (status, code.unwrap_or_default()) {
            (404, "NoSuchBucket" | "ContainerNotFound") => {
                (ErrorKind::NotFound, "; there is no such bucket, so check its name and the endpoint")
            }
            (404 | 410, _) => (ErrorKind::NotFound, "; there is no such object, so check the URL"),
            (_, "ExpiredToken" | "TokenRefreshRequired") => (refused, "; the credentials have expired"),
            (_, "InvalidAccessKeyId" | "SignatureDoesNotMatch" | "InvalidToken" | "AuthenticationFailed") => {
                (refused, "; the key or the signature is wrong, or is meant for another endpoint")
            }
            (_, "RequestTimeTooSkewed") => (refused, "; this machine's clock is wrong"),
            (_, "InvalidObjectState" | "BlobArchived") => (other, "; the object is archived, so restore it first"),
            (_, "PermanentRedirect" | "AuthorizationHeaderMalformed" | "IllegalLocationConstraintException") => {
                (other, "; the bucket is probably in another region, so give `region` in storage_options")
            }
            (401 | 403, _) | (_, "PublicAccessNotPermitted") => {
                (refused, "; the credentials or the signature may be missing, expired or without this permission")
            }
            _ => (other, ""),
        };
        let may_pass = matches!(status, 408 | 429 | 500 | 502..=504 | 506..) || code == Some("RequestTimeout");
        let code = code.map(|code| format!(" ({code})")).unwrap_or_default();
        Self { kind, status: Some(status), may_pass, text: format!("the server answered {status}{code}{cause}") }
    }

    /// From an error of object_store, which has one of ours as its cause if the server answered.
    pub fn of(error: impl AnyError + 'static) -> Self {
        let chain = Vec::from_iter(std::iter::successors(Some(&error as &dyn AnyError), |&it| it.source()));
        if let Some(fault) = chain.iter().find_map(|it| it.downcast_ref::<Self>()) {
            return fault.clone();
        }
        let root = chain[chain.len() - 1].to_string().replace(char::is_control, " ");
        let text = Vec::from_iter(root.split(' ').map(without_secrets)).join(" ");
        if !chain.iter().any(|it| it.is::<HttpError>()) {
            return Self::lasting(ErrorKind::Other, text);
        }
        let may_pass = !["certificate", "redirect", "scheme"].iter().any(|lasting| text.contains(lasting));
        Self { may_pass, ..Self::lasting(ErrorKind::ConnectionAborted, format!("the connection failed: {text}")) }
    }

    pub fn at(self, path: impl AsRef<Path>) -> Error {
        Error::io(path, self.into())
    }
}

impl From<Fault> for io::Error {
    fn from(fault: Fault) -> Self {
        match fault.kind {
            ErrorKind::Interrupted => Self::other(Error::Stopped),
            kind => Self::new(kind, fault.text),
        }
    }
}

/// For the errors of a wait.
impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let kind = if matches!(error, Error::Stopped) { ErrorKind::Interrupted } else { ErrorKind::Other };
        Self::lasting(kind, error.to_string())
    }
}
