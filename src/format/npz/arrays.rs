//! The members of an archive as arrays.

use std::sync::Arc;

use super::deflated;
use super::zip::{Entry, fault};
use crate::error::{FormatKind, Result};
use crate::format::members::Members;
use crate::format::npy::{Fault, Layout};
use crate::format::{Array, OpenOptions};
use crate::store::File;

pub(super) fn members(
    file: &Arc<File>,
    entries: &[&Entry],
    others: &[String],
    options: &OpenOptions,
) -> Result<Vec<Array>> {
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
                let reason = FormatKind::Damaged.because(format!(
                    "it has {} bytes, but its header describes {}",
                    entry.bytes,
                    layout.end()
                ));
                return Err(fault(file, entry, reason));
            }
            Err(Fault::NotNumbers(reason)) => members.leave_out(&entry.name, &reason),
            Err(Fault::Refused(reason)) => return Err(fault(file, entry, reason)),
            Err(Fault::Short(_)) => {
                return Err(fault(file, entry, FormatKind::Damaged.because("it ends within its header")));
            }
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
