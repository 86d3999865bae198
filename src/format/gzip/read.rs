//! Inflates a gzip file, once its first bytes have shown what is inside and how large it may be.

use std::io::{self, BufRead, Read};
use std::path::Path;

use flate2::bufread::GzDecoder;

use super::marks::{is_gzip, unzipped_name};
use crate::error::{Error, FormatKind, Reason, Result};
use crate::format::inflate::{self, Compressed, MAX_INFLATED_BYTES};
use crate::format::kind::{Format, Sample};
use crate::format::{OpenOptions, Opened, idx, npy};
use crate::memory;
use crate::store::{File, Location};

const HEAD_BYTES: u64 = 4096;
/// Contents that do not state their length may inflate this many times over, once they are past `FREE_BYTES`.
const MAX_RATIO: u64 = 200;
const FREE_BYTES: u64 = 64 << 20;

/// `tell` gives the format of what is inside, from its first bytes and its name.
pub(in crate::format) fn open(
    location: &Location,
    options: &OpenOptions,
    tell: impl Fn(&Sample, &Path) -> Result<&'static Format, Reason>,
) -> Result<Opened> {
    let file = &*location.open()?;
    let fault = |reason: Reason| Error::format(file.path(), reason);
    let inside = |Reason { kind, text }: Reason| fault(kind.because(format!("once decompressed, {text}")));
    memory::require_margin("inflating a file")?;
    let head = head(file).map_err(|cause| inflate::explain(cause, fault))?;
    if is_gzip(&head) {
        return Err(fault(FormatKind::Unsupported.because("it is gzipped twice; decompress it first")));
    }
    let name = unzipped_name(file.path());
    let format = tell(&Sample::head(&head), &name).map_err(inside)?;
    let stated = idx::stated_length(&head).or_else(|| npy::Layout::parse(&head).ok().map(|layout| layout.end()));

    let mut spill = inflate::spill_for(file, stated.unwrap_or(0), options)?;
    inflate::copy(&mut Streams::new(file), &mut spill, fault, |streams, bytes| match stated {
        Some(stated) => inflate::within_stated(bytes, stated),
        None if bytes > (MAX_RATIO * streams.position()).clamp(FREE_BYTES, MAX_INFLATED_BYTES) => {
            Err(FormatKind::Limit.because(format!(
                "it inflates past the limit of 64 GiB or {MAX_RATIO} times its size; decompress it first"
            )))
        }
        None => Ok(()),
    })?;
    (format.open)(&location.holding(spill.finish()?), options).map_err(|error| match error {
        Error::Format { kind, reason, .. } => inside(kind.because(reason)),
        other => other,
    })
}

/// Whether a gzip file in a folder is data, as a damaged one may be.
pub(in crate::format) fn holds_data(
    file: &File,
    by_name: impl Fn(&Path) -> bool,
    by_content: impl Fn(&Sample) -> bool,
) -> bool {
    by_name(&unzipped_name(file.path())) || head(file).ok().is_none_or(|head| by_content(&Sample::head(&head)))
}

/// The format that [`open`] would find inside, if any.
pub(in crate::format) fn inner_format(
    file: &File,
    tell: impl Fn(&Sample, &Path) -> Result<&'static Format, Reason>,
) -> Result<Option<&'static Format>> {
    match head(file) {
        Ok(head) => Ok(tell(&Sample::head(&head), &unzipped_name(file.path())).ok()),
        Err(cause) => Err(inflate::explain(cause, |reason| Error::format(file.path(), reason))),
    }
}

fn head(file: &File) -> io::Result<Vec<u8>> {
    let mut head = Vec::new();
    Streams::new(file).take(HEAD_BYTES).read_to_end(&mut head)?;
    Ok(head)
}

/// The gzip streams of a file, end to end, each checked by its CRC-32. Zeros may follow them, as `gzip` allows.
struct Streams<'a>(Option<GzDecoder<Compressed<'a>>>);

impl<'a> Streams<'a> {
    fn new(file: &'a File) -> Self {
        Self(Some(GzDecoder::new(Compressed::new(file, 0..file.len()))))
    }

    fn position(&self) -> u64 {
        self.0.as_ref().map_or(0, |decoder| decoder.get_ref().position())
    }
}

/// Whether anything else follows them.
fn skip_zeros(rest: &mut Compressed) -> io::Result<bool> {
    loop {
        let held = rest.fill_buf()?;
        let (zeros, more) = (held.iter().take_while(|&&byte| byte == 0).count(), !held.is_empty());
        if zeros == 0 {
            return Ok(more);
        }
        rest.consume(zeros);
    }
}

impl Read for Streams<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.0 {
            let count = decoder.read(out)?;
            if count > 0 || out.is_empty() {
                return Ok(count);
            }
            let more = skip_zeros(decoder.get_mut())?;
            self.0 = self.0.take().filter(|_| more).map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
