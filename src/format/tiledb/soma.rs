//! Groups of arrays. A SOMA experiment gives its X layer and its `obs` columns, and any other lists its arrays.

use super::array::Folder;
use super::commits::names;
use super::schema::Attribute;
use crate::error::{Error, FormatKind, Result, listing, quoted};
use crate::format::tiledb_marks::{is_array, is_group};
use crate::format::{Array, OpenOptions};
use crate::store::Location;

/// The column of an experiment's matrix.
const MATRIX: &str = "X";

/// The arrays in a group and in the groups below, down to an experiment's layers.
fn arrays(group: &Location, depth: usize) -> Result<Vec<Location>> {
    let mut found = Vec::new();
    for member in names(group)?.into_iter().map(|name| group.join(name)) {
        if is_array(&member) {
            found.push(member);
        } else if depth > 1 && is_group(&member) {
            found.extend(arrays(&member, depth - 1)?);
        }
    }
    Ok(found)
}

fn choices(group: &Location, arrays: &[Location]) -> String {
    listing(
        arrays.iter().map(|array| quoted(&array.path().strip_prefix(group).unwrap_or(array.path()).to_string_lossy())),
    )
}

pub(super) fn refuse_group(group: &Location) -> Result<Vec<Array>> {
    let choices = choices(group, &arrays(group, 4)?);
    Err(Error::format(
        group,
        FormatKind::Unsupported.because(format!("this is a TileDB group; open one of the arrays in it: {choices}")),
    ))
}

pub(super) fn open(experiment: &Location, options: &OpenOptions) -> Result<Vec<Array>> {
    let obs = Folder::open(&experiment.join("obs"))?;
    if !obs.is_frame() || obs.schema.dimensions[0].low < 0 {
        return Err(obs.fault(
            FormatKind::Unsupported
                .because("it is not indexed by soma_joinid alone; open the experiment's X layer by itself"),
        ));
    }
    // The cells are the rows of `obs`. A layer's shape may leave room for more.
    let rows = obs.written();
    let has = |name: &str| name != MATRIX && obs.schema.attributes.iter().any(|attribute| attribute.name == name);
    if options.picked().is_some_and(has) {
        return obs.columns(&rows, options, |_| true);
    }
    let mut columns = vec![layer(experiment, &obs, options)?];
    if options.picked().is_none() {
        let label = options.table.label.as_deref().filter(|&label| has(label));
        // Every experiment has text, such as its barcodes, which deserves no warning.
        let usable = |it: &Attribute| it.dtype().is_ok() && it.name != MATRIX;
        columns.extend(obs.columns(&rows, options, |it| label.map_or_else(|| usable(it), |label| it.name == label))?);
    }
    Ok(columns)
}

/// The only X layer, with the rows of `obs`.
fn layer(experiment: &Location, obs: &Folder, options: &OpenOptions) -> Result<Array> {
    let mut layers = arrays(&experiment.join("ms"), 3)?;
    layers.retain(|array| array.path().parent().is_some_and(|group| group.ends_with("X")));
    let [layer] = &layers[..] else {
        let (count, listed) = (layers.len(), if layers.is_empty() { arrays(experiment, 4)? } else { layers });
        let reason = FormatKind::Unsupported.because(format!(
            "this SOMA experiment has {count} X layers; open one of {} in it as X=PATH, and its labels from \"obs\"",
            choices(experiment, &listed)
        ));
        return Err(Error::format(experiment, reason));
    };
    let var = layer.at(layer.path().ancestors().nth(2).expect("it is in a measurement").join("var"));
    let layer = Folder::open(layer)?;
    if layer.schema.dimensions[0].low != obs.schema.dimensions[0].low {
        return Err(layer.fault(
            FormatKind::Unsupported
                .because("its rows are numbered differently from those of \"obs\"; open each by itself"),
        ));
    }
    let mut region = layer.region(Some(obs.written().remove(0)));
    // Older releases record no shape, and the last genes may have no counts. `var` is not otherwise needed.
    if let (Some(genes), Ok(var)) = (region.get_mut(1).filter(|_| layer.schema.sparse), Folder::open(&var))
        && var.is_frame()
        && var.schema.dimensions[0].low == layer.schema.dimensions[1].low
    {
        genes.end = var.written()[0].end.max(layer.written()[1].end);
    }
    let column = layer.columns(&region, &options.picking(None), |attribute| attribute.name == "soma_data")?.pop();
    let column = column.ok_or_else(|| {
        layer.fault(FormatKind::Unsupported.because("it has no attribute \"soma_data\"; open it by itself"))
    })?;
    Ok(Array { name: Some(MATRIX.into()), ..column })
}
