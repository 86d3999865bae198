//! What `scipy.sparse.save_npz` writes: one matrix, as several members.

use std::sync::Arc;

use super::arrays::members;
use super::deflated;
use super::zip::Entry;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::{Array, OpenOptions, csr, notes};
use crate::store::File;

const ARRAYS: [&str; 4] = ["data", "indices", "indptr", "shape"];
const LAYOUTS: [&str; 5] = ["csr", "csc", "coo", "bsr", "dia"];
/// Far more than a `.npy` of three letters takes.
const MAX_LAYOUT_BYTES: u64 = 1024;

/// The matrix, or none if this is another archive.
pub(super) fn open(file: &Arc<File>, entries: &[Entry], options: &OpenOptions) -> Result<Option<Array>> {
    let path = file.path().to_owned();
    let blame = move |reason: Reason| Error::format(&path, reason);
    match layout(file, entries)? {
        None => return Ok(None),
        Some("csr") => {}
        Some(other) => {
            let remedy = "save it by rows, with scipy.sparse.save_npz(path, matrix.tocsr())";
            return Err(blame(
                FormatKind::Unsupported
                    .because(format!("this is a SciPy matrix in {} layout; {remedy}", other.to_uppercase())),
            ));
        }
    }
    let (ours, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| ARRAYS.contains(&&*entry.name));
    if let Some(other) = others.iter().find(|entry| !["format", "_is_array"].contains(&&*entry.name)) {
        notes::warn(
            file.path(),
            format_args!("leaving out members beside its sparse matrix, such as {}", quoted(&other.name)),
        );
    }
    // `NAME=PATH` names the matrix, even if a member has that name.
    let mut arrays = members(file, &ours, &[], &options.picking(None))?;
    let [data, indices, indptr, shape] = ARRAYS.map(|name| {
        let place = arrays.iter().position(|array| array.name.as_deref() == Some(name) && array.shape.len() == 1);
        let reason = || {
            FormatKind::Unsupported
                .because(format!("its CSR matrix needs a member {name:?} of real numbers along one axis"))
        };
        place.map(|place| arrays.swap_remove(place)).ok_or_else(|| blame(reason()))
    });
    let (shape, mut axes) = (shape?, Vec::new());
    if shape.shape != [2] || !csr::is_index(shape.dtype) {
        return Err(blame(
            FormatKind::Unsupported
                .because("its CSR matrix must have two axes; save matrix.reshape(-1, 1).tocsr() for one"),
        ));
    }
    csr::each_index(&shape, |axis| {
        axes.push(
            u64::try_from(axis)
                .map_err(|_| blame(FormatKind::Damaged.because(format!("its shape has an axis of {axis}"))))?,
        );
        Ok(())
    })?;
    csr::sparse_matrix(axes, [data?, indices?, indptr?], Arc::new(blame)).map(Some)
}

/// The text of the member `format`, which is bytes or, from some releases, UTF-32.
fn layout(file: &File, entries: &[Entry]) -> Result<Option<&'static str>> {
    let find = |name| entries.iter().find(|entry| entry.name == name);
    let (Some(entry), Some(_), Some(_)) = (find("format"), find("shape"), find("data")) else { return Ok(None) };
    if entry.bytes.max(entry.stored.end - entry.stored.start) > MAX_LAYOUT_BYTES {
        return Ok(None);
    }
    let mut text =
        if entry.deflated { deflated::read(file, entry)? } else { file.bytes(entry.stored.clone())?.into_owned() };
    text.retain(|&byte| byte != 0);
    Ok(LAYOUTS.into_iter().find(|layout| text.ends_with(format!("\n{layout}").as_bytes())))
}
