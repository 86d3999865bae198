//! From a path to a server and a key. The paths that the rest of the crate sees hold no secret.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use url::Url;

use super::fault::Fault;
use crate::store::url::{Service, split};

/// An object or a prefix.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Address {
    /// The scheme, and the bucket or the host: `s3://bucket`.
    pub root: String,
    /// As the server has it, with no escapes and no slash at either end.
    pub key: String,
    /// Tells apart the URLs that differ only in what their paths leave out.
    pub source: u64,
}

impl Address {
    pub fn parse(path: &Path) -> Result<Self, Fault> {
        let (scheme, rest) = path.to_str().and_then(split).ok_or_else(|| Fault::invalid("a URL must be UTF-8"))?;
        let (host, key) = rest.split_once('/').unwrap_or((rest, ""));
        let root = format!("{scheme}://{host}");
        if Service::of(scheme).is_none() {
            return Err(Fault::invalid("only s3://, gs://, az://, http:// and https:// URLs are read"));
        }
        let names = Vec::from_iter(key.split('/').filter(|name| !["", "."].contains(name)));
        if names.iter().any(|name| *name == ".." || name.contains(|c: char| c.is_ascii_control())) {
            return Err(Fault::invalid("a key with `..` or a control character in it cannot be read"));
        }
        Ok(Self { root, key: names.join("/"), source: 0 })
    }

    pub fn service(&self) -> Service {
        split(&self.root).and_then(|(scheme, _)| Service::of(scheme)).expect("its scheme was checked")
    }

    pub fn is_web(&self) -> bool {
        self.service() == Service::Http
    }

    pub fn path(&self) -> PathBuf {
        if self.key.is_empty() { self.root.clone() } else { format!("{}/{}", self.root, self.key) }.into()
    }

    /// What the keys inside it start with.
    pub fn prefix(&self) -> String {
        if self.key.is_empty() { String::new() } else { format!("{}/", self.key) }
    }

    pub fn join(&self, name: &str) -> Self {
        Self { key: self.prefix() + name, root: self.root.clone(), source: self.source }
    }

    /// Its folder, and its name there.
    pub fn parent(&self) -> Option<(Self, &str)> {
        let (key, name) = self.key.rsplit_once('/').unwrap_or(("", &self.key));
        (!name.is_empty()).then(|| (Self { key: key.into(), root: self.root.clone(), source: self.source }, name))
    }
}

/// The path for a URL that a user typed, and for HTTP the whole URL, which requests need.
pub(super) fn admit(typed: &Path) -> Result<(PathBuf, Option<Url>), String> {
    let (scheme, rest) = typed.to_str().and_then(split).ok_or("a URL must be UTF-8")?;
    let scheme = scheme.to_ascii_lowercase();
    let (path, url) = match Service::of(&scheme) {
        Some(Service::Http) => {
            let url = Url::parse(&format!("{scheme}://{rest}")).map_err(|error| format!("this is no URL: {error}"))?;
            let names = url.path_segments().into_iter().flatten().map(name_of);
            (format!("{}/{}", url.origin().ascii_serialization(), Vec::from_iter(names).join("/")), Some(url))
        }
        Some(service) => check_bucket_url(service, rest).map(|()| (format!("{scheme}://{rest}"), None))?,
        None => (format!("{scheme}://"), None),
    };
    Address::parse(path.as_ref()).map_err(|fault| fault.text)?;
    Ok((path.into(), url))
}

/// What a part of an HTTP URL's path is called. One that cannot be a file's name keeps its escapes.
pub(super) fn name_of(part: &str) -> String {
    let decoded = percent_decode_str(part).decode_utf8().ok();
    decoded.filter(|name| !name.contains(|c: char| c == '/' || c.is_control())).map_or(part.into(), Into::into)
}

/// A key is taken as it is typed, as the stores' own tools take it, so `?` is a wildcard and `%20` is three characters.
fn check_bucket_url(service: Service, rest: &str) -> Result<(), &'static str> {
    let is_word = |text: &str| text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    let is_parameter = |text: &str| text.split_once('=').is_some_and(|(name, _)| !name.is_empty() && is_word(name));
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    // Azure has `container@account.dfs.core.windows.net`.
    let has_user = bucket.contains(':') || (bucket.contains('@') && service != Service::Azure);
    if has_user || rest.split('?').skip(1).any(is_parameter) {
        return Err("a bucket's URL takes no keys and no query; give them in storage_options");
    }
    if !bucket.split(['.', '@']).all(|part| !part.is_empty() && is_word(part)) {
        return Err("the URL must start with a bucket's name, which has no wildcards");
    }
    // Such a key is another than the one without that part, and object_store cannot ask for it.
    if key.split_terminator('/').any(|name| ["", "."].contains(&name)) {
        return Err("a key with `//` or `/./` in it cannot be read; check how the URL was joined");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(typed: &str) -> Result<String, String> {
        admit(typed.as_ref()).map(|(path, _)| path.to_str().unwrap().into())
    }

    #[test]
    fn keys_are_literal_and_web_paths_are_decoded() {
        for typed in ["s3://b/a%20b#c", "gs://b.c/y=202?/m=1/x-?.npy", "abfss://c@a.dfs.core.windows.net/x/"] {
            assert_eq!(admitted(typed).unwrap(), typed);
        }
        assert_eq!(admitted("S3:/b/k").unwrap(), "s3://b/k");
        assert_eq!(admitted("https://me:pw@H:443/a%2Fb/c%20d.npy?s=1#f").unwrap(), "https://h/a%2Fb/c d.npy");
    }

    #[test]
    fn what_would_name_another_key_or_leak_is_refused() {
        let all =
            ["s3://b//k", "s3://b/a/../k", "s3://id:pw@b/k", "az://c/k?sv=1&sig=2", "s3://", "s3://*/k", "hf://a"];
        all.into_iter().for_each(|typed| assert!(admitted(typed).is_err(), "{typed}"));
    }
}
