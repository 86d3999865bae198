//! Temporary files, for data that must be converted before it can be mapped.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::OpenOptions;
use crate::error::{Error, Result};
use crate::memory;
use crate::source::{Extent, Plain, Source};
use crate::store::{self, Location, Mapped};
use crate::temporary;

const BUFFER_BYTES: usize = 64 << 10;
/// The most that is written between two chances to stop.
const STEP_BYTES: usize = 4 << 20;

/// A buffered writer to a file that has no name, so that even a killed process leaves nothing behind.
#[derive(Debug)]
pub(crate) struct Spill {
    writer: BufWriter<File>,
    bytes: u64,
    /// The file that is being converted, which messages name.
    origin: PathBuf,
    options: OpenOptions,
}

impl Spill {
    pub(crate) fn new(origin: &Path, options: &OpenOptions) -> Result<Self> {
        options.ask_to_convert()?;
        memory::require_margin("converting a file")?;
        let file = temporary::scratch(&options.temp_folder()).map_err(|cause| fault(origin, options, cause))?;
        let writer = BufWriter::with_capacity(BUFFER_BYTES, file);
        Ok(Self { writer, bytes: 0, origin: origin.to_owned(), options: options.clone() })
    }

    /// A file of `bytes` zeros, for [`write_at`](Self::write_at).
    pub(crate) fn with_length(origin: &Path, options: &OpenOptions, bytes: u64) -> Result<Self> {
        let spill = Self { bytes, ..Self::new(origin, options)? };
        spill.require_room(bytes)?;
        spill.writer.get_ref().set_len(bytes).map_err(|cause| fault(origin, options, cause))?;
        Ok(spill)
    }

    /// Writes without a buffer. Many threads may call this at once.
    pub(crate) fn write_at(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        bytes.chunks(STEP_BYTES).zip((offset..).step_by(STEP_BYTES)).try_for_each(|(step, at)| {
            crate::watch::check()?;
            self.writer.get_ref().write_all_at(step, at).map_err(|cause| fault(&self.origin, &self.options, cause))
        })
    }

    /// Fails if the folder has no room for `bytes` more, before they fill it.
    pub(crate) fn require_room(&self, bytes: u64) -> Result<()> {
        require_room(self.writer.get_ref(), bytes).map_err(|cause| fault(&self.origin, &self.options, cause))
    }

    #[cfg_attr(not(feature = "deflate"), allow(dead_code))]
    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.bytes += bytes.len() as u64;
        self.writer.write_all(bytes).map_err(|cause| fault(&self.origin, &self.options, cause))
    }

    /// How many bytes have been written.
    #[cfg_attr(not(feature = "deflate"), allow(dead_code))]
    pub(crate) fn position(&self) -> u64 {
        self.bytes
    }

    /// What was written, as a file. Its path is that of the file that was converted.
    pub(crate) fn finish(self) -> Result<Arc<store::File>> {
        let Self { writer, origin, options, .. } = self;
        let file = writer.into_inner().map_err(|error| fault(&origin, &options, error.into_error()))?;
        options.hint_to_pack(&origin);
        store::File::nameless(file, &origin)
    }
}

/// The file at `location` in our address space, for a parser that takes it as one slice. One that has no mapping is
/// copied to a temporary file.
#[cfg_attr(not(feature = "arrow"), allow(dead_code))]
pub(super) fn mapped(location: &Location, options: &OpenOptions) -> Result<Mapped> {
    let file = location.open()?;
    if let Some(mapped) = Mapped::new(&file) {
        return Ok(mapped);
    }
    let (spill, whole) =
        (Spill::with_length(file.path(), options, file.len())?, Plain(Extent::new(&file, 0, file.len())?));
    <dyn Source>::scan(&whole, "fetching", 0..file.len(), STEP_BYTES as u64, |offset, step| {
        spill.write_at(offset, step)
    })?;
    file.check()?;
    Ok(Mapped::new(&spill.finish()?).expect("a temporary file is local"))
}

/// Fails if the file system of `file` has no room for `bytes` more.
pub(super) fn require_room(file: &File, bytes: u64) -> io::Result<()> {
    // Some file systems give no figures.
    let space = rustix::fs::fstatvfs(file).ok().filter(|space| space.f_blocks > 0);
    let free = space.map_or(u64::MAX, |space| space.f_bavail.saturating_mul(space.f_frsize));
    if bytes <= free {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::StorageFull, format!("it needs {bytes} bytes, and {free} are free")))
}

fn fault(origin: &Path, options: &OpenOptions, cause: io::Error) -> Error {
    let reason = format!(
        "cannot write its converted copy in {:?}: {cause}; choose another folder with --temp-dir, temp_dir or \
         BUNCHLINE_TMPDIR",
        options.temp_folder()
    );
    Error::io(origin, io::Error::new(cause.kind(), reason))
}
