//! A table that is being converted: its columns' places in temporary files, and the arrays that they become.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use super::growing::{self, Growing, Run};
use super::heading::{Change, Heading, InPlace};
use super::{CLASS_BYTES, COLUMN_BYTES};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Reason, Result, quoted};
use crate::format::notes::{self, Note};
use crate::format::{Array, OpenOptions, Spill, array_bytes};
use crate::memory;
use crate::store::File;
use crate::view::{Layout, Lists, RaggedRows};

/// A file may decode to this many times its size, or to `FREE_BYTES` if that is more.
const MAX_RATIO: u64 = 200;
const FREE_BYTES: u64 = 64 << 30;
/// A file system lets one thread write to a file at a time, so a large table's columns are dealt out to several.
const MAX_SPILLS: u64 = 8;
const MIN_SPILL_BYTES: u64 = 16 << 20;

/// A column's place in a temporary file.
pub(super) struct Region {
    /// As it is stored.
    pub(super) heading: Heading,
    pub(super) change: Option<Change>,
    pub(super) spill: usize,
    pub(super) start: u64,
    /// Of an entry, if it is ragged.
    pub(super) row_bytes: u64,
    /// What has been written of it, if it is ragged.
    pub(super) runs: Mutex<Vec<Run>>,
    pub(super) fill: Option<f64>,
    pub(super) is_filled: AtomicBool,
    /// Whether it has a NaN that its user may expect the fill to replace.
    pub(super) keeps_nan: AtomicBool,
    pub(super) names: Mutex<Names>,
}

/// A text column's names so far, each with its code in the temporary file. In a column of numbers that is read from text,
/// the word that stands for a blank.
#[derive(Default)]
pub(super) struct Names {
    pub(super) codes: HashMap<String, i64>,
    pub(super) bytes: usize,
}

/// A table that is being converted. Threads may write different rows and columns at once.
pub(in crate::format) struct Output {
    pub(super) path: PathBuf,
    pub(super) spills: Vec<Spill>,
    /// For the ragged columns that are written.
    pub(super) growing: Option<Growing>,
    pub(super) rows: u64,
    pub(super) regions: Vec<Region>,
    /// The class of blank text.
    pub(super) unknown: Option<String>,
}

impl Output {
    pub(in crate::format) fn new(
        file: &File,
        rows: u64,
        headings: Vec<Heading>,
        options: &OpenOptions,
    ) -> Result<Self> {
        Self::at(file.path(), file.len(), rows, headings, options)
    }

    /// As [`new`](Self::new), for a table of `stored` bytes that need not be a file.
    pub(in crate::format) fn at(
        path: &Path,
        stored: u64,
        rows: u64,
        headings: Vec<Heading>,
        options: &OpenOptions,
    ) -> Result<Self> {
        memory::require(headings.len() * COLUMN_BYTES, "the description of a table's columns")?;
        let (mut regions, mut end, mut seen) = (Vec::new(), 0u64, HashSet::new());
        let mut to_code = Vec::new();
        for mut heading in headings {
            let change = Change::of(&mut heading, &options.table);
            if let Some(Change::ToText(dtype)) = change {
                to_code.extend(heading.in_place.take().map(|source| (regions.len(), source, dtype)));
            }
            let fault =
                |reason: Reason| Error::format(path, reason.within(format!("column {}", quoted(&heading.name))));
            if !seen.insert(heading.name.clone()) {
                return Err(fault("two columns have this name; rename one".into()));
            }
            let bytes = array_bytes(heading.dtype, &[&[rows], &heading.row_shape[..]].concat()).map_err(fault)?;
            let row_bytes = array_bytes(heading.dtype, &heading.row_shape).map_err(fault)?;
            let fill = options.table.fill_for(&heading.name);
            let (spill, start, is_filled, keeps_nan, names, runs) = Default::default();
            let bytes = if heading.ragged { 0 } else { bytes };
            regions.push(Region { heading, change, spill, start, row_bytes, runs, fill, is_filled, keeps_nan, names });
            end = end.saturating_add(bytes.next_multiple_of(64));
        }
        let most = FREE_BYTES.max(MAX_RATIO.saturating_mul(stored));
        if end > most {
            let limit = format!("past the limit of 64 GiB or {MAX_RATIO} times its size; save it in smaller shards");
            return Err(Error::format(
                path,
                FormatKind::Limit.because(format!("its {rows} rows would take {end} bytes, {limit}")),
            ));
        }
        let written = regions.iter_mut().filter(|region| region.heading.in_place.is_none());
        let (ragged, written): (Vec<_>, Vec<_>) = written.partition(|region| region.heading.ragged);
        let growing = ragged.first().map(|_| Spill::new(path, options)).transpose()?.map(|it| Growing::new(it, most));
        let end: u64 = written.iter().map(|region| (rows * region.row_bytes).next_multiple_of(64)).sum();
        let mut ends = vec![0; written.len().min((end / MIN_SPILL_BYTES).clamp(1, MAX_SPILLS) as usize)];
        for (region, spill) in written.into_iter().zip((0..ends.len()).cycle()) {
            (region.spill, region.start) = (spill, ends[spill]);
            ends[spill] += (rows * region.row_bytes).next_multiple_of(64);
        }
        let spills = ends.into_iter().map(|end| Spill::with_length(path, options, end)).collect::<Result<Vec<_>>>()?;
        spills.first().map_or(Ok(()), |spill| spill.require_room(end))?;
        let output =
            Self { path: path.to_owned(), spills, growing, rows, regions, unknown: options.table.unknown.clone() };
        to_code.into_iter().try_for_each(|(column, source, dtype)| output.copy(column, &source, dtype))?;
        Ok(output)
    }

    /// Writes a column that its reader left in place.
    fn copy(&self, column: usize, InPlace { source, starts }: &InPlace, dtype: DType) -> Result<()> {
        let units = starts.as_ref().map_or(self.rows, |starts| starts[starts.len() - 1]);
        let bytes = units * self.regions[column].heading.row_shape.iter().product::<u64>() * dtype.size() as u64;
        let mut writer = self.writer(column, 0..self.rows);
        starts.iter().flat_map(|it| it.windows(2)).try_for_each(|pair| writer.list(pair[1] - pair[0]))?;
        source.scan("converting", 0..bytes, 256 << 10, |_, step| writer.bytes(step))?;
        writer.finish()
    }

    /// The columns, once every row of each has been written.
    pub(in crate::format) fn finish(self) -> Result<Vec<Array>> {
        let (files, rows) = (self.spills.into_iter().map(Spill::finish).collect::<Result<Vec<_>>>()?, self.rows);
        let grown = self.growing.map(|it| it.spill.finish()).transpose()?;
        notes::hold(|| Note::Table(rows));
        let with_nans = self.regions.iter().filter(|region| region.keeps_nan.load(Ordering::Relaxed));
        notes::hold(|| Note::Nans(with_nans.map(|region| region.heading.name.clone()).collect()));
        memory::require(self.regions.len() * COLUMN_BYTES, "the description of a table's columns")?;
        let array = |Region { heading, spill, start, row_bytes, runs, fill, is_filled, names, .. }| {
            let shape = [&[rows, 0][..1 + usize::from(heading.ragged)], &heading.row_shape[..]].concat();
            let ragged = |(starts, entries)| {
                let lists = Lists { starts, entries, entry_bytes: row_bytes };
                Layout::Ragged(RaggedRows::new(move || Ok(lists.clone())))
            };
            let mut array = match (heading.in_place, grown.as_ref().filter(|_| heading.ragged)) {
                (Some(InPlace { source, starts: None }), _) => Array::new(heading.dtype, shape, Layout::Dense(source)),
                (Some(InPlace { source, starts: Some(it) }), _) => {
                    Array::new(heading.dtype, shape, ragged((it, source)))
                }
                (None, Some(file)) => {
                    let runs = runs.into_inner().unwrap_or_else(PoisonError::into_inner);
                    Array::new(heading.dtype, shape, ragged(growing::join(runs, file)?))
                }
                (None, None) => Array::in_file(&files[spill], start, heading.dtype, shape)?,
            };
            array.view.unit = heading.unit;
            if let (Some(fill), Some(_), true) = (fill, heading.unit, is_filled.into_inner()) {
                notes::hold(|| Note::FilledTimes(heading.name.clone(), fill as i64));
            }
            let Names { codes, bytes } = names.into_inner().unwrap_or_else(PoisonError::into_inner);
            if heading.text {
                memory::require(bytes + codes.len() * CLASS_BYTES, "the classes of a column")?;
                let mut classes: Vec<_> = codes.keys().chain(&self.unknown).cloned().collect();
                classes.sort_unstable();
                classes.dedup();
                let stored = codes.iter().map(|(name, &code)| (code, name));
                array.view = array.view.recode(&heading.name, stored, &classes.into())?;
            } else if let Some(word) = codes.keys().next() {
                let (name, word) = (quoted(&heading.name), quoted(word));
                notes::warn(&self.path, format_args!("column {name}: cells that hold {word} were filled"));
            }
            Ok(array.named(heading.name))
        };
        self.regions.into_iter().map(array).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::Arc;

    use super::*;
    use crate::format::table::Like;
    use crate::view::{Form, TimeUnit};

    #[test]
    fn a_fill_is_not_scaled_with_the_times_around_it() {
        let mut origin = tempfile::NamedTempFile::new().unwrap();
        origin.write_all(b"x").unwrap();
        let (name, unit, mut options) = ("t".into(), Some(TimeUnit::Milliseconds), OpenOptions::default().fill(-1.0));
        let form = Form {
            name,
            dtype: DType::I64,
            row_shape: vec![],
            ragged: false,
            classes: None,
            unit,
            recipe: Arc::default(),
        };
        options.table.like = Some(Arc::new(Like::new(vec![form])));
        let file = crate::store::Location::local(origin.path()).open().unwrap();
        let output = Output::new(&file, 2, vec![Heading::times("t", TimeUnit::Seconds)], &options).unwrap();
        let mut writer = output.writer(0, 0..2);
        writer.bytes(&7i64.to_le_bytes()).and_then(|()| writer.missing(1, String::new)).unwrap();
        writer.finish().unwrap();
        let (view, mut values) = (output.finish().unwrap().remove(0).view, [0i64; 2]);
        view.source().read_at(0, bytemuck::cast_slice_mut(&mut values)).unwrap();
        assert_eq!((values, view.unit), ([7000, -1], unit));
    }

    #[test]
    fn columns_keep_their_values_over_several_files() {
        let mut origin = tempfile::NamedTempFile::new().unwrap();
        origin.write_all(b"x").unwrap();
        let (file, rows) = (crate::store::Location::local(origin.path()).open().unwrap(), MIN_SPILL_BYTES * 2 / 3 + 1);
        let headings = ["a", "b", "c"].map(|name| Heading::numbers(name, DType::U8));
        let output = Output::new(&file, rows, headings.into(), &OpenOptions::default()).unwrap();
        assert_eq!(output.spills.len(), 2);
        let values = |column: usize| vec![column as u8 + 1; rows as usize];
        for column in 0..3 {
            let mut writer = output.writer(column, 0..rows);
            writer.bytes(&values(column)).and_then(|()| writer.finish()).unwrap();
        }
        for (column, array) in output.finish().unwrap().into_iter().enumerate() {
            let mut bytes = vec![0; rows as usize];
            array.view.source().read_at(0, &mut bytes).unwrap();
            assert!(bytes == values(column), "column {column}");
        }
    }
}
