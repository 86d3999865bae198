//! The list of formats, and telling which of them a file or a folder has.

use std::path::Path;

use super::kind::{Format, Opened, Sample, Told};
use super::options::OpenOptions;
use super::{
    arrow, burnpack, csv, folders, foreign, gzip, hdf5, idx, images, megatron, npy, npz, parquet, safetensors, tokens,
};
use crate::error::{Error, FormatKind, Reason, Result};
use crate::store::{File, Kind, Location};

/// The first that fits a file is taken. The length that starts a safetensors file can look like a short magic number.
const FORMATS: &[Format] = &[
    burnpack::FORMAT,
    npy::FORMAT,
    megatron::FORMAT,
    safetensors::FORMAT,
    npz::FORMAT,
    parquet::FORMAT,
    arrow::FORMAT,
    hdf5::FORMAT,
    csv::FORMAT,
    idx::FORMAT,
    tokens::FORMAT,
    GZIP,
    folders::ZARR,
    folders::TILEDB,
];

/// What it holds is told by this list in turn.
pub(super) const GZIP: Format = Format {
    name: "gzip",
    extensions: &["gz"],
    told: Told::Content(|bytes| gzip::is_gzip(bytes)),
    open: |location, options| gzip::open(location, options, tell),
};

/// Opens a file or a folder of any format.
pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    if let Some(format) = of_folder(location).or_else(|| of_images(location, options)) {
        return (format.open)(location, options);
    }
    let file = location.open()?;
    (of_file(location, &file)?.open)(&location.holding(file), options)
}

/// The format of `file`, which was opened at `location`.
pub(super) fn of_file(location: &Location, file: &File) -> Result<&'static Format> {
    // A far file's end is one more request, and the formats that lead the list are told by their starts alone.
    let mut leading = FORMATS.iter().take_while(|format| matches!(format.told, Told::Magic(_)));
    if let Some(format) = named(location.path()).filter(|named| leading.any(|it| it.name == named.name))
        && let Told::Magic(magic) = format.told
        && *file.bytes(0..magic.len() as u64)? == *magic
    {
        return Ok(format);
    }
    match told_by_content(&Sample::of(file, Sample::SHORT_BYTES)?) {
        Some(format) => Ok(format),
        None => tell(&Sample::of(file, Sample::LONG_BYTES)?, location.path())
            .map_err(|reason| Error::format(location, reason)),
    }
}

/// The format of a folder that is opened whole.
pub(super) fn of_folder(location: &Location) -> Option<&'static Format> {
    let fits = |format: &&Format| matches!(format.told, Told::Folder { whole, .. } if whole(location));
    location.is_folder().then(|| FORMATS.iter().find(fits))?
}

/// A folder that is opened as one file, and has no format of its own, was chosen for its images.
pub(super) fn of_images(location: &Location, options: &OpenOptions) -> Option<&'static Format> {
    (options.image_shape(images::IMAGES).is_some() && location.is_folder()).then_some(&images::FOLDER)
}

/// The format of a file that goes by `name`, or else what the file is.
pub(super) fn tell(bytes: &Sample, name: &Path) -> Result<&'static Format, Reason> {
    /// No format that is told by its contents fits in fewer, bar an empty IDX array.
    const MIN_BYTES: usize = 10;

    if let Some(format) = told_by_content(bytes) {
        return Ok(format);
    }
    if let Some(description) = foreign::describe(bytes) {
        return Err(FormatKind::Unsupported.because(description));
    }
    let starts_magic = |format: &Format| matches!(format.told, Told::Magic(magic) if magic.starts_with(bytes));
    let head = bytes[..bytes.len().min(16)].escape_ascii();
    match named(name) {
        Some(format) if matches!(format.told, Told::Extension) => Ok(format),
        None if csv::resembles(bytes) => Ok(&csv::FORMAT),
        named if FORMATS.iter().any(starts_magic) || (named.is_some() && bytes.len() < MIN_BYTES) => {
            Err(FormatKind::CutOff.because(format!(
                "the file is cut off: it has only {} bytes, \"{head}\"; copy or download it again",
                bytes.len()
            )))
        }
        Some(format) if bytes.len() <= 200 && bytes.trim_ascii().iter().all(|byte| matches!(byte, b' '..=b'~')) => {
            Err(FormatKind::Unsupported.because(format!(
                "this is no {} file but a line of text, probably a server's answer to a failed download: \"{}\"",
                format.name,
                bytes.trim_ascii().escape_ascii()
            )))
        }
        _ => Err(FormatKind::Unsupported.because(format!(
            "this is not in a format that can be read ({}): it starts with \"{head}\"; raw data opens as \
             NAME:DTYPE[SHAPE]=PATH",
            names()
        ))),
    }
}

/// How strongly an entry of a folder counts among its data.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Claim {
    None,
    /// HDF5 and Zarr also hold models and results, so they count only where nothing else does.
    Weak,
    Strong,
}

impl Claim {
    fn of(format: Option<&Format>) -> Self {
        let is_weak = |format: &Format| [hdf5::FORMAT.name, folders::ZARR.name].contains(&format.name);
        format.map_or(Self::None, |format| if is_weak(format) { Self::Weak } else { Self::Strong })
    }
}

/// That of a subfolder.
pub(super) fn folder_claim(location: &Location) -> Claim {
    Claim::of(FORMATS.iter().find(|format| matches!(format.told, Told::Folder { data, .. } if data(location))))
}

/// That of a file. Damaged data counts, so that a bad shard is reported and not left out.
pub(super) fn claim(location: &Location) -> Result<Claim> {
    let path = location.path();
    if burnpack::is_shard(path) {
        return Ok(Claim::None);
    }
    let named = named(path);
    let is_plain = Claim::of(named) == Claim::Strong && named.is_some_and(|format| format.name != GZIP.name);
    if is_plain || !matches!(location.kind(), Ok(Kind::File { bytes: 1.. })) {
        return Ok(Claim::of(named));
    }
    let file = location.open()?;
    Ok(match told_by_content(&Sample::of(&file, Sample::SHORT_BYTES)?) {
        Some(format) if format.name == GZIP.name => {
            let holds = |claim: &Claim| {
                let has = |format| Claim::of(format) == *claim;
                gzip::holds_data(&file, |name| has(self::named(name)), |head| has(told_by_content(head)))
            };
            [Claim::Strong, Claim::Weak].into_iter().find(holds).unwrap_or(Claim::None)
        }
        told => Claim::of(told.or(named)),
    })
}

/// The formats' names, for messages.
pub(super) fn names() -> String {
    FORMATS.iter().map(|format| format.name).collect::<Vec<_>>().join(", ")
}

pub(super) fn told_by_content(bytes: &Sample) -> Option<&'static Format> {
    FORMATS.iter().find(|format| match format.told {
        Told::Magic(magic) => bytes.starts_with(magic),
        Told::Content(test) => test(bytes),
        Told::Extension | Told::Folder { .. } => false,
    })
}

/// The format that a path's extension suggests.
pub(super) fn named(path: &Path) -> Option<&'static Format> {
    let extension = path.extension()?;
    FORMATS.iter().find(|format| format.extensions.iter().any(|known| extension.eq_ignore_ascii_case(known)))
}
