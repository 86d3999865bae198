//! A column of `obs` under the rules of tables.
//!
//! One that needs decoding is decoded whole when it is first read. It is small beside the matrix, and one chunk of it
//! spans so many rows that blocks of them would leave nothing to shuffle.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use super::element::{Element, Fault};
use super::series::{PURPOSE, Series, category_names, each_missing, each_number};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::fork::Lazy;
use crate::format::table::{CLASS_BYTES, MAX_CLASSES, SKIP, TableOptions, encode};
use crate::format::{Array, array_bytes};
use crate::memory;
use crate::source::{Backing, Extent, Plain, Request, Source, read_each};
use crate::tile::Tile;
use crate::view::{Checksums, View};

const NO_CLASS: &str = "it is null, and each row needs a class; correct or remove the row, name a class for such cells \
                        with --unknown (unknown=), or leave the column out with --skip (skip=)";

/// A column, as messages name it.
#[derive(Clone)]
struct Place {
    file: Arc<Path>,
    column: String,
}

impl Place {
    fn fault(&self, row: usize, kind: FormatKind, text: &str) -> Error {
        let place = format!("row {row} (counted from 0), column {}", quoted(&self.column));
        Error::format(&self.file, kind.because(text).within(place))
    }
}

/// `element` is where `series` lies, and `name` what the options call it.
pub(super) fn column(name: &str, element: &Element, series: Series, options: &TableOptions) -> Result<Array, Fault> {
    let place = Place { file: element.tree.path().into(), column: name.into() };
    let unknown = options.unknown.as_deref();
    match series {
        Series::Categorical { codes, categories } => categorical(place, codes, category_names(&categories)?, unknown),
        Series::Numbers { mask: Some(_), .. } if unknown.is_some() && options.is_text(name) => {
            text(&place, series.texts()?, unknown)
        }
        Series::Numbers { values, mask: None } if values.view.block_rows == 1 => Ok(values),
        Series::Numbers { values, mask } => Ok(numbers(place, values, mask, options.fill_for(name))),
        Series::Text { .. } => text(&place, series.texts()?, unknown),
    }
}

fn numbers(place: Place, values: Array, mask: Option<Array>, fill: Option<f64>) -> Array {
    let (dtype, size) = (values.dtype, values.dtype.size());
    let blank = match fill {
        Some(fill) => encode(fill, dtype)
            .ok_or_else(|| format!("it is null, and the fill value {fill} does not fit {dtype}; give one that does")),
        None => Err(format!(
            "it is null, where a number should be; correct it, give a value for such cells with --fill (fill=), or {SKIP}"
        )),
    };
    let stored = [&values].into_iter().chain(&mask).map(|array| array.view.clone()).collect();
    Decoded::array(dtype, stored, move |out| {
        values.view.source().read_at(0, out)?;
        let Some(mask) = &mask else { return Ok(()) };
        each_missing(mask, |row| {
            let blank = blank.as_ref().map_err(|text| place.fault(row, FormatKind::BadCell, text))?;
            out[row * size..][..size].copy_from_slice(&blank[..size]);
            Ok(())
        })
    })
}

/// The classes keep the order of the categories, so the codes are those of pandas. The unknown one comes last.
fn categorical(place: Place, codes: Array, names: Vec<String>, unknown: Option<&str>) -> Result<Array, Fault> {
    check_classes(names.len())?;
    array_bytes(DType::I64, &codes.shape).map_err(|reason| Error::format(&place.file, reason))?;
    let (mut classes, mut places) = (Vec::new(), HashMap::new());
    let mut code_of = |name: &str| {
        *places.entry(name.to_owned()).or_insert_with(|| {
            classes.push(name.to_owned());
            classes.len() as i64 - 1
        })
    };
    let own = Vec::from_iter(names.iter().map(|name| (unknown.is_none() || !name.is_empty()).then(|| code_of(name))));
    let unknown = unknown.map(code_of);
    let mut array = Decoded::array(DType::I64, vec![codes.view.clone()], move |out| {
        each_number(&codes, |row, stored| {
            let code = match stored.whole().and_then(|code| usize::try_from(code + 1).ok()) {
                Some(0) => None,
                Some(next) if next <= own.len() => own[next - 1],
                _ => {
                    let text = format!("its code is {stored}, but there are {} categories", own.len());
                    return Err(place.fault(row, FormatKind::Damaged, &text));
                }
            };
            let code = code.or(unknown).ok_or_else(|| place.fault(row, FormatKind::BadCell, NO_CLASS))?;
            out[8 * row..][..8].copy_from_slice(&code.to_le_bytes());
            Ok(())
        })
    });
    array.view.classes = Some(classes.into());
    Ok(array)
}

/// The classes are sorted, as in any table.
fn text(place: &Place, texts: Vec<Option<String>>, unknown: Option<&str>) -> Result<Array, Fault> {
    let (mut classes, mut names) = (BTreeSet::from_iter(unknown), Vec::new());
    for (row, text) in texts.iter().enumerate() {
        let name = text.as_deref().filter(|text| unknown.is_none() || !text.is_empty()).or(unknown);
        let name = name.ok_or_else(|| place.fault(row, FormatKind::BadCell, NO_CLASS))?;
        if classes.insert(name) && classes.len() > MAX_CLASSES {
            break;
        }
        memory::push(&mut names, name, PURPOSE)?;
    }
    check_classes(classes.len())?;
    let (classes, rows) = (Vec::from_iter(classes), names.len() as u64);
    let codes = memory::collect(names.iter().map(|name| classes.partition_point(|it| it < name) as i64), PURPOSE)?;
    let mut array = Array::dense(DType::I64, vec![rows], Plain(Tile::from_vec(codes, rows, 1)?.into()));
    array.view.classes = Some(classes.into_iter().map(String::from).collect());
    Ok(array)
}

fn check_classes(count: usize) -> Result<(), Fault> {
    if count > MAX_CLASSES {
        return Err(Fault::Holds(format!("more classes than the limit of {MAX_CLASSES}")));
    }
    Ok(memory::require(count * CLASS_BYTES, "the classes of a column")?)
}

type Decode = Box<dyn Fn(&mut [u8]) -> Result<()> + Send + Sync>;

struct Decoded {
    /// Each with the length of what it is decoded from.
    stored: Vec<(Arc<dyn Source>, u64)>,
    bytes: usize,
    decode: Decode,
    decoded: Lazy<Vec<u8>>,
}

impl Decoded {
    /// `decode` writes an element of `dtype` for each row of the `stored` views.
    fn array(
        dtype: DType,
        stored: Vec<View>,
        decode: impl Fn(&mut [u8]) -> Result<()> + Send + Sync + 'static,
    ) -> Array {
        let (rows, checksums) = (stored[0].rows, Checksums::of(stored.iter().map(|view| view.checksums)));
        let calls_user = stored.iter().any(|view| view.calls_user);
        let stored = stored.iter().map(|view| (view.source(), view.bytes())).collect();
        let source =
            Self { stored, bytes: rows as usize * dtype.size(), decode: Box::new(decode), decoded: Lazy::default() };
        let mut array = Array::dense(dtype, vec![rows], source);
        (array.view.checksums, array.view.calls_user) = (checksums, calls_user);
        array
    }
}

impl Source for Decoded {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        let decoded = self.decoded.get_or_make(|| {
            let mut out = memory::filled(self.bytes, 0, PURPOSE)?;
            (self.decode)(&mut out)?;
            self.stored.iter().try_for_each(|(source, bytes)| source.check(0..*bytes)).map(|()| out)
        })?;
        read_each(requests, |offset, out| {
            out.copy_from_slice(&decoded[offset as usize..][..out.len()]);
            Ok(())
        })
    }

    /// A change to the first chunk's file stands for one to the column, which is not read again.
    fn backing<'a>(&'a self, _ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        if found.wants_ranges() {
            return Ok(());
        }
        self.stored
            .iter()
            .try_for_each(|(source, bytes)| source.backing(std::slice::from_ref(&(0..8.min(*bytes))), found))
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}

impl fmt::Debug for Decoded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decoded").field("bytes", &self.bytes).finish_non_exhaustive()
    }
}
