//! Packed files: burnpack with checksums, filters and shards. `docs/packed.md` is the specification.

mod batch;
mod column;
mod contents;
mod description;
mod encode;
mod far_set;
mod grid;
mod index;
mod layout;
mod lengths;
mod output;
mod pipeline;
mod publish;
mod set;
mod shard;
mod sparse;
mod upload;
mod writer;

use std::sync::Arc;

use super::container::Container;
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::format::Array;
pub(crate) use batch::Portion;
use contents::{columns, describe, fault};
use description::ColumnEntry;
pub(super) use description::check_seal;
pub(crate) use layout::{Declared, Settings};
pub(crate) use output::replaced_input;
pub(crate) use set::is_shard;
pub use writer::{PackWriter, Packed};

/// The columns of a packed file or set, or none for ordinary burnpack.
pub(super) fn open(container: &Container) -> Result<Option<Vec<Array>>> {
    let (mut opened, mut seal) = (open_as_read(container), container.seal);
    // Another writer may have replaced the head since it was read, and removed its shards.
    while opened.is_err() && seal.is_some() {
        let newer = set::read(&container.location).ok().filter(|it| it.seal.is_some() && it.seal != seal);
        let Some(newer) = newer else { break };
        (opened, seal) = (open_as_read(&newer), newer.seal);
    }
    opened
}

fn open_as_read(container: &Container) -> Result<Option<Vec<Array>>> {
    let Some(description) = describe(container)? else { return Ok(None) };
    if description.set.is_some() || description.first_row.is_some() {
        let reason = FormatKind::Unsupported
            .because("this is one shard of a packed set; open the set's .bpk file, and leave shards out of globs");
        return Err(Error::format(container.file.path(), reason));
    }
    let open = match &description.shards[..] {
        [] => columns,
        shards if container.file.is_far() && shards.iter().all(|shard| shard.rows.is_some()) => far_set::open,
        _ => set::open,
    };
    let named = |(mut array, entry): (Array, ColumnEntry)| {
        if array.dtype != DType::I64 && (entry.classes.is_some() || entry.unit.is_some()) {
            let (name, what) = (quoted(&entry.name), if entry.classes.is_some() { "classes" } else { "a unit" });
            let reason = FormatKind::Damaged.because(format!("column {name} has {what}, but is not i64"));
            return Err(fault(&container.file, reason));
        }
        (array.view.unit, array.view.recipe) = (entry.unit, entry.recipe);
        let Some(classes) = entry.classes.map(Arc::<[String]>::from) else { return Ok(array) };
        array.view = array.view.recode(&entry.name, (0..).zip(&*classes), &classes)?;
        Ok(array)
    };
    open(container, &description)?.into_iter().zip(description.columns).map(named).collect::<Result<_>>().map(Some)
}
