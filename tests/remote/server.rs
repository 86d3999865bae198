//! A server on the loopback address that serves a folder, both as plain HTTP and as the one bucket of a minimal S3.
//! It checks no signature.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use bunchline::{Dataset, OpenOptions};
use percent_encoding::percent_decode_str;

pub const KEY_ID: &str = "made-up-id";
pub const SECRET: &str = "made-up-secret";

#[derive(Clone, Debug)]
pub struct Request {
    pub method: String,
    /// The path and the query as they were sent.
    pub target: String,
    /// The file's path within the folder.
    pub key: String,
    pub query: HashMap<String, String>,
    /// By their names in lower case.
    pub headers: HashMap<String, String>,
}

impl Request {
    pub fn is_listing(&self) -> bool {
        self.query.contains_key("list-type")
    }

    /// The first and the last byte that it asks for.
    pub fn range(&self) -> Option<(u64, u64)> {
        let (first, last) = self.headers.get("range")?.strip_prefix("bytes=")?.split_once('-')?;
        Some((first.parse().ok()?, last.parse().unwrap_or(u64::MAX)))
    }
}

/// A way to answer badly.
#[derive(Clone, Debug)]
pub enum Fault {
    /// With a body that quotes the whole request, as S3's can.
    Status(u16),
    /// Closes the connection with no answer.
    Hangup,
    /// Sends nothing until the client goes.
    Silence,
    /// Sends half of the body, and closes.
    CutOff,
    /// Sends half of the body, and then nothing until the client goes.
    Stall,
    Redirect(String),
    IgnoreRange,
    IgnoreIfMatch,
    WeakTag,
    NoTag,
    /// Sets a header of the answer.
    Header(&'static str, &'static str),
}

type Faults = Arc<dyn Fn(&Request) -> Option<Fault> + Send + Sync>;

#[derive(Default)]
struct State {
    folder: PathBuf,
    log: Mutex<Vec<Request>>,
    bytes: AtomicU64,
    latency: Mutex<Duration>,
    page_keys: AtomicUsize,
    faults: Mutex<Option<Faults>>,
    /// The parts of unfinished uploads, by key and number.
    parts: Mutex<HashMap<String, BTreeMap<u32, Vec<u8>>>>,
    is_closed: AtomicBool,
}

/// What any store's client needs to ask only `endpoint`. The proxy is never used, but displaces the environment's.
pub fn place(endpoint: &str) -> [(&'static str, &str); 4] {
    // Reading the system's certificates takes longer than most tests.
    let quick = ("disable_system_certificates", "true");
    [("endpoint", endpoint), ("proxy_url", endpoint), ("proxy_excludes", "127.0.0.1"), quick]
}

/// That, static keys, and retries that take no time.
pub fn storage_options(endpoint: &str) -> Vec<(&'static str, String)> {
    let fixed = [("access_key_id", KEY_ID), ("secret_access_key", SECRET), ("retry_delay", "1ms")];
    fixed.into_iter().chain(place(endpoint)).map(|(name, value)| (name, value.into())).collect()
}

pub struct Server {
    address: SocketAddr,
    state: Arc<State>,
}

impl Server {
    pub fn start(folder: impl AsRef<Path>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // The default queue is too short for many clients at once, and a dropped one waits a second.
        #[allow(unsafe_code)]
        // SAFETY: the descriptor is open, and the call takes no pointer.
        unsafe {
            libc::listen(std::os::fd::AsRawFd::as_raw_fd(&listener), 4096)
        };
        let state = Arc::new(State { folder: folder.as_ref().into(), page_keys: 1000.into(), ..State::default() });
        let server = Self { address: listener.local_addr().unwrap(), state: state.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.is_closed.load(SeqCst)) {
                let state = state.clone();
                thread::spawn(move || state.serve(stream));
            }
        });
        server
    }

    pub fn endpoint(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn http(&self, key: &str) -> String {
        format!("{}/bucket/{key}", self.endpoint())
    }

    /// It leads here only with [`options`](Self::options).
    pub fn s3(&self, key: &str) -> String {
        format!("s3://bucket/{key}")
    }

    pub fn storage_options(&self) -> Vec<(&'static str, String)> {
        storage_options(&self.endpoint())
    }

    pub fn options(&self) -> OpenOptions {
        Dataset::options().storage_options(self.storage_options())
    }

    pub fn set_latency(&self, latency: Duration) {
        *self.state.latency.lock().unwrap() = latency;
    }

    pub fn set_page_keys(&self, keys: usize) {
        self.state.page_keys.store(keys, SeqCst);
    }

    /// `faults` is asked about each request from now on.
    pub fn set_faults(&self, faults: impl Fn(&Request) -> Option<Fault> + Send + Sync + 'static) {
        *self.state.faults.lock().unwrap() = Some(Arc::new(faults));
    }

    /// The next `count` requests get `fault`, and later ones none.
    pub fn fail_next(&self, count: usize, fault: Fault) {
        let seen = AtomicUsize::new(0);
        self.set_faults(move |_| (seen.fetch_add(1, SeqCst) < count).then(|| fault.clone()));
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.state.log.lock().unwrap())
    }

    /// The bytes of files that were asked for since the last call.
    pub fn take_bytes(&self) -> u64 {
        self.state.bytes.swap(0, SeqCst)
    }

    pub fn unfinished_uploads(&self) -> usize {
        self.state.parts.lock().unwrap().len()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state.is_closed.store(true, SeqCst);
        drop(TcpStream::connect(self.address));
    }
}

struct Response {
    status: u16,
    headers: BTreeMap<&'static str, String>,
    body: Vec<u8>,
}

impl Response {
    fn new(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self { status, headers: BTreeMap::new(), body: body.into() }
    }

    fn with(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.insert(name, value.into());
        self
    }
}

const DATE: &str = "Wed, 01 Jan 2025 00:00:00 GMT";

fn etag(file: &fs::Metadata) -> String {
    format!("\"{:x}-{:x}-{:x}.{:x}\"", file.ino(), file.len(), file.mtime(), file.mtime_nsec())
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}

fn read_request(reader: &mut impl BufRead) -> Option<(Request, Vec<u8>)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let lines = Vec::from_iter(reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let (method, rest) = lines.first()?.split_once(' ')?;
    let target = rest.split(' ').next()?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs = query.split('&').map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let headers = lines[1..].iter().filter_map(|line| line.split_once(": "));
    let request = Request {
        method: method.into(),
        target: target.into(),
        key: decoded(path.strip_prefix("/bucket").unwrap_or("/no such bucket").trim_start_matches('/')),
        query: pairs.map(|(name, value)| (name.into(), decoded(&value.replace('+', " ")))).collect(),
        headers: headers.map(|(name, value)| (name.to_ascii_lowercase(), value.into())).collect(),
    };
    let mut body = vec![0; request.headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).ok()?;
    Some((request, body))
}

impl State {
    fn serve(&self, mut stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        let mut reader = BufReader::new(stream.try_clone()?);
        while let Some((request, body)) = read_request(&mut reader) {
            self.log.lock().unwrap().push(request.clone());
            let (latency, faults) = (*self.latency.lock().unwrap(), self.faults.lock().unwrap().clone());
            thread::sleep(latency);
            let fault = faults.and_then(|faults| faults(&request));
            let mut response = match &fault {
                Some(Fault::Hangup) => break,
                Some(Fault::Silence) => return reader.read(&mut [0]).map(drop),
                Some(Fault::Status(status)) => {
                    Response::new(*status, format!("<Error><Code>Made</Code><Message>{request:?}</Message></Error>"))
                }
                Some(Fault::Redirect(to)) => Response::new(302, "").with("location", to),
                _ => self.answer(&request, body, fault.as_ref())?,
            };
            match fault {
                Some(Fault::Header(name, value)) => response = response.with(name, value),
                Some(Fault::NoTag) => response.headers.retain(|name, _| !["etag", "last-modified"].contains(name)),
                _ => {}
            }
            let Response { status, headers, body } = response;
            let headers = String::from_iter(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
            let head = format!("HTTP/1.1 {status} -\r\ncontent-length: {}\r\n{headers}\r\n", body.len());
            stream.write_all(head.as_bytes())?;
            let is_partial = matches!(fault, Some(Fault::CutOff | Fault::Stall));
            stream.write_all(&body[..body.len() >> u8::from(is_partial)])?;
            match fault {
                Some(Fault::CutOff) => break,
                Some(Fault::Stall) => return reader.read(&mut [0]).map(drop),
                _ => {}
            }
        }
        Ok(())
    }

    fn answer(&self, request: &Request, body: Vec<u8>, fault: Option<&Fault>) -> io::Result<Response> {
        let (path, key) = (self.folder.join(&request.key), &request.key);
        let store = |bytes: Vec<u8>| -> io::Result<String> {
            fs::create_dir_all(path.parent().unwrap())?;
            fs::write(&path, bytes)?;
            Ok(etag(&fs::metadata(&path)?))
        };
        let parts = || self.parts.lock().unwrap();
        Ok(match (&*request.method, request.query.contains_key("uploadId")) {
            ("GET", _) if request.is_listing() => self.list(&request.query),
            ("GET", _) => self.get(&path, request, fault)?,
            ("PUT", false) => Response::new(200, "").with("etag", store(body)?),
            ("POST", false) => {
                parts().insert(key.clone(), BTreeMap::new());
                Response::new(200, "<Result><UploadId>1</UploadId></Result>")
            }
            ("PUT", true) => {
                parts().get_mut(key).map(|parts| parts.insert(request.query["partNumber"].parse().unwrap(), body));
                Response::new(200, "").with("etag", "\"part\"")
            }
            ("POST", true) => {
                let whole = Vec::from_iter(parts().remove(key).unwrap().into_values()).concat();
                Response::new(200, format!("<Result><ETag>{}</ETag></Result>", store(whole)?))
            }
            ("DELETE", true) => {
                parts().remove(key);
                Response::new(204, "")
            }
            ("DELETE", false) => {
                drop(fs::remove_file(path));
                Response::new(204, "")
            }
            // As a presigned URL answers a HEAD.
            _ => Response::new(403, ""),
        })
    }

    fn get(&self, path: &Path, request: &Request, fault: Option<&Fault>) -> io::Result<Response> {
        let Some(file) = fs::File::open(path).ok().filter(|_| path.is_file()) else {
            return Ok(Response::new(404, "<Error><Code>NoSuchKey</Code></Error>"));
        };
        let (metadata, is_weak) = (file.metadata()?, matches!(fault, Some(Fault::WeakTag)));
        let (length, tag) = (metadata.len(), if is_weak { "W/" } else { "" }.to_owned() + &etag(&metadata));
        let wanted = request.headers.get("if-match").filter(|_| !matches!(fault, Some(Fault::IgnoreIfMatch)));
        if wanted.is_some_and(|wanted| is_weak || *wanted != tag) {
            return Ok(Response::new(412, "<Error><Code>PreconditionFailed</Code></Error>"));
        }
        let range = request.range().filter(|_| !matches!(fault, Some(Fault::IgnoreRange)));
        let (start, end) = match range {
            Some((first, _)) if first >= length => return Ok(Response::new(416, "")),
            Some((first, last)) => (first, last.min(length - 1) + 1),
            None => (0, length),
        };
        let mut response = Response::new(200, vec![0; (end - start) as usize]);
        file.read_exact_at(&mut response.body, start)?;
        self.bytes.fetch_add(end - start, SeqCst);
        if range.is_some() {
            response = Response {
                status: 206,
                ..response.with("content-range", format!("bytes {start}-{}/{length}", end - 1))
            };
        }
        Ok(response.with("etag", tag).with("last-modified", DATE))
    }

    /// ListObjectsV2, with `/` as the delimiter. An empty folder has an object that marks it.
    fn list(&self, query: &HashMap<String, String>) -> Response {
        let prefix = query.get("prefix").map_or("", String::as_str);
        let folder = &prefix[..prefix.rfind('/').map_or(0, |at| at + 1)];
        let entries = fs::read_dir(self.folder.join(folder)).into_iter().flatten().flatten();
        let mut keys = Vec::from_iter(entries.map(|entry| {
            let slash = if entry.file_type().unwrap().is_dir() { "/" } else { "" };
            format!("{folder}{}{slash}", entry.file_name().to_str().unwrap())
        }));
        if keys.is_empty() && !folder.is_empty() && self.folder.join(folder).is_dir() {
            keys.push(folder.into());
        }
        keys.retain(|key| key.starts_with(prefix) && query.get("continuation-token").is_none_or(|after| key > after));
        keys.sort_unstable();
        let (page, rest) = keys.split_at(keys.len().min(self.page_keys.load(SeqCst)));
        let mut xml = String::from("<ListBucketResult>");
        for key in page {
            let (Ok(file), name) = (fs::metadata(self.folder.join(key)), escaped(key)) else { continue };
            xml += &if file.is_dir() && key != folder {
                format!("<CommonPrefixes><Prefix>{name}</Prefix></CommonPrefixes>")
            } else {
                let (size, tag) = (if file.is_dir() { 0 } else { file.len() }, etag(&file));
                let date = "<LastModified>2025-01-01T00:00:00.000Z</LastModified>";
                format!("<Contents><Key>{name}</Key><Size>{size}</Size>{date}<ETag>{tag}</ETag></Contents>")
            };
        }
        if !rest.is_empty() {
            xml += &format!("<NextContinuationToken>{}</NextContinuationToken>", escaped(&page[page.len() - 1]));
        }
        Response::new(200, xml + "</ListBucketResult>")
    }
}
