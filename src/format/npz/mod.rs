//! NumPy's `.npz`: a zip archive of `.npy` files. Stored ones are mapped in place, and deflated ones converted.

#[cfg(feature = "deflate")]
mod deflated;
mod scipy;
mod zip;

use std::sync::Arc;

use super::members::Members;
use super::npy::{Fault, Layout};
use super::{Array, Format, OpenOptions, Opened, Told};
use crate::error::{Error, Result, quoted};
use crate::store::{File, Location};
use zip::Entry;

pub(super) const FORMAT: Format =
    Format { name: ".npz", extensions: &["npz"], told: Told::Content(zip::holds_arrays), open };

fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let file = &location.open()?;
    let (entries, others) =
        zip::list(file).map_err(|failure| failure.or(|reason| Error::format(file.path(), reason)))?;
    match scipy::open(file, &entries, options)? {
        Some(matrix) => Ok(matrix.into()),
        None => members(file, &Vec::from_iter(&entries), &others, options).map(Opened::Arrays),
    }
}

fn members(file: &Arc<File>, entries: &[&Entry], others: &[String], options: &OpenOptions) -> Result<Vec<Array>> {
    let names = entries.iter().map(|entry| &entry.name).chain(others);
    let mut members = Members::new(file.path(), options, names.map(String::as_str));
    for name in others {
        if members.wants(name) {
            members.leave_out(name, "it is not a .npy file");
        }
    }

    // Every header is checked before anything is inflated.
    let mut readable = Vec::new();
    for &entry in entries {
        if !members.wants(&entry.name) {
            continue;
        }
        let layout = if entry.deflated { deflated::layout(file, entry)? } else { stored_layout(file, entry)? };
        match layout {
            Ok(layout) if layout.end() == entry.bytes => readable.push((entry, layout)),
            Ok(layout) => {
                let reason = format!("it has {} bytes, but its header describes {}", entry.bytes, layout.end());
                return Err(fault(file, entry, &reason));
            }
            Err(Fault::NotNumbers(reason)) => members.leave_out(&entry.name, &reason),
            Err(Fault::Damaged(reason)) => return Err(fault(file, entry, &reason)),
            Err(Fault::Short(_)) => return Err(fault(file, entry, "it ends within its header")),
        }
    }

    let compressed: Vec<_> = readable.iter().map(|&(entry, _)| entry).filter(|entry| entry.deflated).collect();
    let mut copies = deflated::convert(file, &compressed, options)?.into_iter();
    for (entry, layout) in readable {
        let copy = if entry.deflated { copies.next() } else { None };
        let (holder, offset) = copy.unwrap_or_else(|| (Arc::clone(file), entry.stored.start));
        members.push(layout.array(&holder, offset)?.named(&entry.name));
    }
    members.finish()
}

fn stored_layout(file: &File, entry: &Entry) -> Result<Result<Layout, Fault>> {
    match entry.stored.end - entry.stored.start {
        stored if stored == entry.bytes => Layout::read(file, entry.stored.clone()),
        stored => Ok(Err(format!("it is listed with both {stored} and {} bytes", entry.bytes).into())),
    }
}

fn fault(file: &File, entry: &Entry, reason: &str) -> Error {
    Error::format(file.path(), format!("member {}: {reason}", quoted(&entry.name)))
}

#[cfg(not(feature = "deflate"))]
mod deflated {
    use super::{Arc, Entry, Fault, File, Layout, OpenOptions, Result};

    pub(super) fn layout(file: &File, _: &Entry) -> Result<Result<Layout, Fault>> {
        Err(left_out(file))
    }

    pub(super) fn read(file: &File, _: &Entry) -> Result<Vec<u8>> {
        Err(left_out(file))
    }

    fn left_out(file: &File) -> crate::Error {
        crate::format::left_out(file.path(), "a compressed .npz file", "deflate")
    }

    /// No deflated member gets past [`layout`].
    pub(super) fn convert(_: &File, _: &[&Entry], _: &OpenOptions) -> Result<Vec<(Arc<File>, u64)>> {
        Ok(Vec::new())
    }
}
