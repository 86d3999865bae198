//! Telling a URL from a path, and showing one without its secrets. A build without `remote` needs both for its refusal.

use std::path::Path;

/// Whose protocol a URL speaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Service {
    S3,
    Google,
    Azure,
    Http,
}

impl Service {
    pub fn of(scheme: &str) -> Option<Self> {
        match &*scheme.to_ascii_lowercase() {
            "s3" | "s3a" | "s3n" => Some(Self::S3),
            "gs" | "gcs" => Some(Self::Google),
            "az" | "azure" | "abfs" | "abfss" => Some(Self::Azure),
            "http" | "https" => Some(Self::Http),
            _ => None,
        }
    }
}

/// The scheme, and what follows its slashes. One slash is enough after a scheme that we know, since Rust's `components`
/// and Python's `Path` drop the other.
pub(super) fn split(text: &str) -> Option<(&str, &str)> {
    let (scheme, rest) = text.split_once(":/")?;
    let is_scheme = scheme.len() > 1 && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'+');
    Some((scheme, rest.strip_prefix('/').or(Service::of(scheme).map(|_| rest)).filter(|_| is_scheme)?))
}

/// Whether a source or an output is taken for a URL, and not for a local path.
pub fn is_url(path: &Path) -> bool {
    split(&path.to_string_lossy()).is_some()
}

/// `text` with no user, password or query in any URL that it holds. It may cut too much, so it is only for showing.
pub(crate) fn without_secrets(text: &str) -> String {
    let Some((before, rest)) = text.split_once(":/") else { return text.into() };
    let (slash, rest) = rest.strip_prefix('/').map_or(("", rest), |rest| ("/", rest));
    // A password may hold a slash or a question mark that nobody escaped.
    let has_password = rest.split(['/', '?']).next().is_some_and(|host| host.contains(['@', ':']));
    let query = rest.find('?').filter(|&at| rest[..at].contains(['@', '/']) || !has_password).unwrap_or(rest.len());
    let host = rest[..query].rfind('@').filter(|_| has_password).map_or(0, |at| at + 1);
    format!("{before}:/{slash}{}", rest[host..].split('?').next().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_told_from_paths() {
        let urls = ["s3://b/k", "S3://b", "s3:/b/k", "ftp://h/x", "https://h/x?a=b"];
        let paths = ["x=s3://b/k", "./s3://b", "s3:", "c://x", "backup:/x", "x:f32[2]=http://h", "a/b"];
        assert_eq!(urls.map(|it| is_url(it.as_ref())), [true; 5]);
        assert_eq!(paths.map(|it| is_url(it.as_ref())), [false; 7]);
    }

    #[test]
    fn secrets_are_cut_however_they_are_spelled() {
        for text in ["s3://h/x?sig=a@b", "s3://me:pw@h/x", "s3://me:p/w@h/x?sig=1", "s3://me:p?w@h/x", "s3://t@h/x"] {
            assert_eq!(without_secrets(text), "s3://h/x", "{text}");
        }
        assert_eq!(without_secrets("x=http://h:80/a?mail=a@b"), "x=http://h:80/a");
        assert_eq!(without_secrets("a?.npy"), "a?.npy");
    }
}
