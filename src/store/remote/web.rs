//! Plain HTTP. object_store's own store for it spells paths anew, which spoils a signature, and lists by WebDAV.

use std::io::ErrorKind;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::{StreamExt, TryStreamExt};
use object_store::ClientOptions;
use object_store::client::{HttpClient, HttpConnector, HttpRequest, HttpRequestBody};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use twox_hash::XxHash3_64;
use url::{Position, Url};

use super::address::{Address, name_of};
use super::config::Config;
use super::fault::Fault;
use super::transport::{Answer, Connector, Tag};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub(super) fn client_options(config: &Config) -> ClientOptions {
    let pairs = config.pairs.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value)));
    pairs.fold(ClientOptions::new(), |options, (key, value)| options.with_config(key, value))
}

pub(super) fn connect(root: &str, config: &Config) -> Result<HttpClient, Fault> {
    // So a redirect cannot lead from https to http.
    Connector.connect(&client_options(config).with_allow_http(root.starts_with("http:"))).map_err(Fault::of)
}

/// The URL to ask for. What the user `typed` keeps its spelling, and lends its user and query to the files around it.
pub(super) fn url_of(address: &Address, typed: Option<&Url>) -> Result<Url, Fault> {
    let mut url = match typed {
        Some(typed) => typed.clone(),
        None => Url::parse(&address.root).map_err(Fault::of)?,
    };
    let (mut names, mut path) = (address.key.split('/').peekable(), String::new());
    let mut parts = url.path().split('/').skip(1).peekable();
    while let Some(part) = parts.next_if(|part| part.is_empty() || names.next_if_eq(&&*name_of(part)).is_some()) {
        path.extend(["/", part]);
    }
    for name in names {
        path.extend((!path.ends_with('/')).then_some("/").into_iter().chain(utf8_percent_encode(name, ESCAPED)));
    }
    url.set_path(&path);
    Ok(url)
}

/// A hash of the parts of `url` that may choose the contents, though its path leaves them out. The signatures of S3,
/// CloudFront, Google and Azure do not count, so that a URL which is signed anew finds what was cached.
pub(super) fn choice(url: &Url) -> u64 {
    const SIGNING: &str = "signature expires policy key-pair-id awsaccesskeyid googleaccessid \
        sig se st sp sv sr spr sip si ss srt skoid sktid skt ske sks skv";

    let chooses = |name: &str| {
        !name.starts_with("x-amz-") && !name.starts_with("x-goog-") && !SIGNING.split(' ').any(|it| it == name)
    };
    let pairs = url.query_pairs().filter(|(name, _)| chooses(&name.to_ascii_lowercase()));
    XxHash3_64::oneshot(format!("{:?}", (url.username(), url.path(), Vec::from_iter(pairs))).as_bytes())
}

/// Always a GET, since a presigned URL allows no other method.
pub(super) async fn get(
    client: &HttpClient,
    url: &Url,
    bytes: Option<Range<u64>>,
    if_match: Option<String>,
) -> Result<Answer, Fault> {
    let mut request = HttpRequest::new(HttpRequestBody::empty());
    let target = format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterQuery]);
    *request.uri_mut() = target.parse().map_err(Fault::of)?;
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let basic = || format!("Basic {}", BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login))));
    let headers = [
        ("accept-encoding", Some("identity".into())),
        ("authorization", (login != ":").then(basic)),
        ("if-match", if_match),
        ("range", bytes.as_ref().map(|bytes| format!("bytes={}-{}", bytes.start, bytes.end - 1))),
    ];
    for (name, value) in headers.into_iter().filter_map(|(name, value)| Some((name, value?))) {
        request.headers_mut().insert(name, value.parse().map_err(Fault::of)?);
    }

    let (head, body) = client.execute(request).await.map_err(Fault::of)?.into_parts();
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let refused = |text: &str| Fault::lasting(ErrorKind::InvalidData, text);
    // Some servers say this of a stored gzip file, and send it as it is.
    if header("content-encoding").is_some_and(|it| !["", "identity"].contains(&it)) && !url.path().ends_with(".gz") {
        return Err(refused(
            "the server compresses its answers though asked not to; turn that off, or download the file",
        ));
    }
    let (length, range) = match head.status.as_u16() {
        200 => (header("content-length").and_then(|length| length.parse().ok()), None),
        206 => {
            let is_asked = |(length, range): &(u64, Range<u64>)| {
                bytes.as_ref().is_some_and(|bytes| *range == (bytes.start..bytes.end.min(*length)))
            };
            let told = header("content-range").and_then(content_range).filter(is_asked);
            let (length, range) =
                told.ok_or_else(|| refused("the server's Content-Range is not the range asked for"))?;
            (Some(length), Some(range))
        }
        status => return Err(Fault::of_status(status, "")),
    };
    let tag = Tag::of(header("etag"), header("last-modified"));
    Ok(Answer { length, tag, range, body: body.bytes_stream().map_err(Fault::of).boxed() })
}

/// The length and the range in `bytes 0-9/100`.
fn content_range(text: &str) -> Option<(u64, Range<u64>)> {
    let (range, length) = text.strip_prefix("bytes ")?.split_once('/')?;
    let (first, last) = range.split_once('-')?;
    Some((length.parse().ok()?, first.parse().ok()?..last.parse::<u64>().ok()?.checked_add(1)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_typed_spelling_is_kept_and_other_names_are_escaped() {
        let typed = Url::parse("https://h/a%2Fb//c+d%3D/x.bpk?sig=a%2Bb").unwrap();
        let url = |path: &str| url_of(&Address::parse(path.as_ref()).unwrap(), Some(&typed)).unwrap().to_string();
        assert_eq!(url("https://h/a%2Fb//c+d=/x.bpk"), typed.as_str());
        assert_eq!(url("https://h/a%2Fb/c+d=/y #?%.bpk"), "https://h/a%2Fb//c+d%3D/y%20%23%3F%25.bpk?sig=a%2Bb");
    }

    #[test]
    fn a_new_signature_chooses_the_same_contents() {
        let [old, new, other] = ["id=1&X-Amz-Signature=a&se=1", "id=1&X-Amz-Signature=b&se=2", "id=2"]
            .map(|query| choice(&Url::parse(&format!("https://h/x?{query}")).unwrap()));
        assert!(old == new && old != other);
    }
}
