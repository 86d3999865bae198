//! Which elements become columns.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::element::{Element, Encoding, Fault};
use super::frame::Frame;
use super::series::Series;
use super::{cells, matrix};
use crate::error::{Error, FormatKind, Result, listing, quoted};
use crate::format::notes::{self, Note};
use crate::format::table::{SKIP, check_width};
use crate::format::tree::Tree;
use crate::format::{Array, OpenOptions};

const MATRIX: &str = "X";

/// What a column can be made from.
struct Candidate<'a> {
    name: String,
    element: Element<'a>,
    kind: Kind,
}

enum Kind {
    /// With the path of the frame that names its genes, if it has one.
    Matrix(Option<&'static str>),
    /// With its name in `obs`.
    Obs(String),
    /// The names of the cells, which all files have, and which deserve no warning.
    Index(String),
}

pub(in crate::format) fn open(tree: &dyn Tree, options: &OpenOptions) -> Result<Vec<Array>> {
    let (root, table) = (Element::root(tree), &options.table);
    root.encoding().map_err(|fault| refusal(tree, "its root", fault, ""))?;
    let obs = Frame::open(root.child("obs")).map_err(|fault| refusal(tree, "\"obs\"", fault, ""))?;
    let all = candidates(&root, &obs)?;
    let has = |name: &str| all.iter().any(|it| it.name == name);
    let names = || listing(all.iter().filter(|it| !matches!(it.kind, Kind::Index(_))).map(|it| quoted(&it.name)));
    let picked = options.picked().filter(|name| has(name));
    // `NAME=PATH` renames a file's only array, but X holds other values than the layer or the raw counts that were meant.
    let is_matrix = |name: &&str| ["layers/", "obsm/", "raw/"].iter().any(|group| name.starts_with(group));
    if let Some(name) = options.picked().filter(is_matrix).filter(|name| !has(name)) {
        let text = format!("it has no {}, but {}", quoted(name), names());
        return Err(Error::format(tree.path(), FormatKind::Missing.because(text)));
    }
    // The features of a label are X alone. The other matrices hold the same counts again, and `obs` gives the label away.
    let label = table.label.as_deref().filter(|_| options.picked().is_none() && table.like.is_none());
    if let Some(label) = label {
        if !has(MATRIX) || table.skip.iter().any(|name| name == MATRIX) {
            let text = format!("the features of a label are X; to use another of {}, name both as NAME=PATH", names());
            return Err(Error::format(tree.path(), FormatKind::Missing.because(text)));
        }
        if !has(label) {
            notes::warn(tree.path(), format_args!("it has no column {}, but {}", quoted(label), names()));
        }
    }

    let (mut opener, mut arrays) = (Opener { obs, options, genes: HashMap::new() }, Vec::<Array>::new());
    let mut left_out = Vec::new();
    for candidate @ Candidate { name, element, kind } in &all {
        crate::watch::check()?;
        let is_wanted = picked.is_some() || table.wants(name);
        let is_due = is_wanted || name == MATRIX;
        let is_beside = label.is_some() || matches!(kind, Kind::Index(_));
        if table.skips(name) || picked.is_some_and(|picked| picked != name) || (is_beside && !is_due) {
            continue;
        }
        match opener.open(candidate, is_wanted) {
            Ok(array) => {
                if let Some(first) = arrays.first().filter(|first| first.view.rows != array.view.rows) {
                    let (own, due, first) =
                        (array.view.rows, first.view.rows, first.name.as_deref().unwrap_or_default());
                    let fault = element.damaged(format!("it has {own} rows, but {} has {due}", quoted(first)));
                    return Err(refusal(tree, name, fault, ""));
                }
                arrays.push(array.named(name));
            }
            Err(Fault::Holds(holds)) if !is_due => left_out.push((name.clone(), holds)),
            Err(fault) => return Err(refusal(tree, &quoted(name), fault, &format!("; correct it, or {SKIP}"))),
        }
    }
    table.leave_out(tree.path(), &left_out);
    if let Some(first) = arrays.first() {
        notes::hold(|| Note::Table(first.view.rows));
    }
    Ok(arrays)
}

/// The error for an element that is needed.
fn refusal(tree: &dyn Tree, what: &str, fault: Fault, remedy: &str) -> Error {
    match fault {
        Fault::Fatal(error) => error,
        Fault::Holds(holds) => {
            Error::format(tree.path(), FormatKind::Unsupported.because(format!("{what} holds {holds}{remedy}")))
        }
    }
}

fn candidates<'a>(root: &Element<'a>, obs: &Frame<'a>) -> Result<Vec<Candidate<'a>>> {
    let mut all = Vec::new();
    let matrix = |name: String, element, genes| Candidate { name, element, kind: Kind::Matrix(genes) };
    if root.child(MATRIX).exists()? {
        all.push(matrix(MATRIX.into(), root.child(MATRIX), Some("var")));
    }
    for (group, genes) in [("layers", Some("var")), ("obsm", None)] {
        if root.child(group).exists()? {
            let mut items = root.child(group).items().map_err(|fault| refusal(root.tree, &quoted(group), fault, ""))?;
            items.sort_by(|one, other| one.0.cmp(&other.0));
            all.extend(items.into_iter().map(|(name, element)| matrix(format!("{group}/{name}"), element, genes)));
        }
    }
    if root.child("raw").exists()? && root.child("raw/X").exists()? {
        all.push(matrix("raw/X".into(), root.child("raw/X"), Some("raw/var")));
    }
    check_width(root.tree.path(), all.len() + obs.columns.len())?;
    let matrices = HashSet::<String>::from_iter(all.iter().map(|it| it.name.clone()));
    let column = |(own, element): &(String, Element<'a>), kind: fn(String) -> Kind| {
        // Spatial data often has coordinates called X and Y.
        let name = if own == MATRIX || matrices.contains(own) { format!("obs/{own}") } else { own.clone() };
        Candidate { name, element: element.clone(), kind: kind(own.clone()) }
    };
    all.extend(obs.columns.iter().map(|it| column(it, Kind::Obs)));
    // The index may be one of the columns too.
    let index = obs.index.iter().filter(|index| obs.columns.iter().all(|(name, _)| *name != index.0));
    all.extend(index.map(|it| column(it, Kind::Index)));
    Ok(all)
}

struct Opener<'a> {
    obs: Frame<'a>,
    options: &'a OpenOptions,
    /// The names in each frame of genes that has been read.
    genes: HashMap<&'static str, Option<Arc<[String]>>>,
}

impl<'a> Opener<'a> {
    /// Text that has no categories is read only if it `is_wanted`.
    fn open(&mut self, Candidate { name, element, kind }: &Candidate<'a>, is_wanted: bool) -> Result<Array, Fault> {
        let var = match kind {
            Kind::Matrix(var) => *var,
            Kind::Obs(own) | Kind::Index(own) => {
                return match self.obs.series(own, element)? {
                    Series::Text { .. } if !is_wanted => Err(Fault::Holds("text".into())),
                    series => cells::column(name, element, series, &self.options.table),
                };
            }
        };
        // A cache folder keeps a whole file's columns, which is not worth it for a layer that may never be read.
        if (is_wanted || name == MATRIX) && element.encoding()? == Encoding::Csc {
            self.options.ask_to_convert()?;
        }
        let array = matrix::open(name, element, self.options)?;
        let Some(var) = var else { return Ok(array) };
        if !self.genes.contains_key(var) {
            self.genes.insert(var, Frame::open(Element::root(element.tree).child(var))?.names()?);
        }
        let names = self.genes[var].clone();
        match names.as_deref().map(<[_]>::len) {
            Some(genes) if array.shape.get(1) != Some(&(genes as u64)) => {
                Err(element.damaged(format!("its shape is {:?}, but {var:?} has {genes} genes", array.shape)))
            }
            _ => Ok(Array { view: array.view.with_names(names.filter(|_| array.shape.len() == 2)), ..array }),
        }
    }
}
