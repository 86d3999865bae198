//! From sources to a dataset.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::sync::Arc;

use unicode_normalization::UnicodeNormalization;

use super::locate::{self, DataFile, Located};
use super::{Column, Dataset};
use crate::dtype::DType;
use crate::error::{Error, Result, listing, quoted};
use crate::format::{self, Array, OpenOptions, Raw, csv};
use crate::watch;

/// A part of the data, for [`OpenOptions::join`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Input {
    /// What [`Dataset::open`] takes.
    Source(OsString),
    /// Columns that are open already.
    Data(Dataset),
}

impl OpenOptions {
    /// Opens one source, as [`Dataset::open`] describes.
    pub fn open(&self, source: impl AsRef<OsStr>) -> Result<Dataset> {
        self.open_all([source])
    }

    /// Opens several sources and joins them in the order given.
    pub fn open_all(&self, sources: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Dataset> {
        self.join(sources.into_iter().map(|source| Input::Source(source.as_ref().to_owned())))
    }

    /// As [`open_all`](Self::open_all), where some of the data is open already. A label may be a column of any part.
    pub fn join(&self, inputs: impl IntoIterator<Item = Input>) -> Result<Dataset> {
        if self.table.classes.is_some() && self.table.label.is_none() {
            return Err(Error::usage("classes belong to a label; name its column too"));
        }
        let options = self.begin();
        let open = |input| match input {
            Input::Source(source) => Ok((open_files(locate::locate(&source)?, &options)?, None)),
            Input::Data(data) => Ok((Vec::new(), Some(data))),
        };
        let inputs = Vec::from_iter(inputs);
        let count = inputs.len();
        let open = |(index, input)| watch::part("opening", index, count, || open(input));
        let parts = inputs.into_iter().enumerate().map(open).collect::<Result<Vec<_>>>()?;
        let surveys = parts.iter().flat_map(|(files, _)| files).filter_map(|file| file.survey.as_ref());
        let (types, mut all) = (csv::Types::of(surveys, &options)?, Vec::new());
        for (index, (files, open)) in parts.into_iter().enumerate() {
            let convert = || watch::part("converting", index, count, || unjoined(files, &types, &options));
            all.push(open.map_or_else(convert, Ok)?);
        }
        options.arrange(Dataset::join(all)?)
    }

    /// Applies the options that name columns.
    fn arrange(&self, mut data: Dataset) -> Result<Dataset> {
        let table = &self.table;
        for name in table.skip.iter().filter(|name| !table.has_left_out(name)).chain(&table.codes) {
            data.column(name)?;
        }
        if !table.skip.is_empty() {
            data.columns =
                data.columns.iter().filter(|it| !table.skip.iter().any(|name| name == it.name())).cloned().collect();
        }
        let Some(label) = &table.label else { return Ok(data) };
        if let Some(classes) = &table.classes {
            data = data.with_classes(label, classes)?;
        } else if let Some([one, other]) = data.column(label)?.classes().and_then(look_alike) {
            let (label, one, other) = (quoted(label), quoted(one), quoted(other));
            log::warn!("column {label}: {one} and {other} look alike, but are two classes; spell each one way");
        }
        data.with_label(label)
    }
}

/// Two names that differ only in case, spaces, a full stop or their Unicode form.
fn look_alike(names: &[String]) -> Option<[&String; 2]> {
    let mut seen = HashMap::new();
    // Single letters, as in handwriting, differ by their case.
    names.iter().filter(|name| name.len() > 1).find_map(|name| {
        let letters = name.trim_end_matches('.').nfkd().filter(|letter| !letter.is_whitespace());
        Some([seen.insert(letters.flat_map(char::to_lowercase).collect::<String>(), name)?, name])
    })
}

impl Dataset {
    /// Maps files of bare little-endian rows as one column. `path` is a file, a folder or a glob, and the rows of
    /// each file run from byte `offset` to its end. The header of an llm.c token shard is skipped.
    ///
    /// The source `NAME:DTYPE[SHAPE]+OFFSET=PATH` means the same.
    pub fn open_raw(
        name: impl Into<String>,
        path: impl AsRef<Path>,
        dtype: DType,
        row_shape: &[usize],
        offset: u64,
    ) -> Result<Self> {
        let raw = Raw::new(dtype, row_shape.iter().map(|&axis| axis as u64).collect(), offset)?;
        let files = open_files(locate::locate_raw(name.into(), path.as_ref(), raw)?, &Self::options())?;
        Self::join([unjoined(files, &csv::Types::default(), &Self::options())?])
    }
}

struct Opened {
    file: DataFile,
    /// The `NAME` of its source.
    name: Option<String>,
    arrays: Vec<Array>,
    /// In place of the arrays of a CSV file, whose types depend on the other shards.
    survey: Option<csv::Survey>,
}

fn open_files(located: Located, options: &OpenOptions) -> Result<Vec<Opened>> {
    let options = options.picking(located.name.as_deref());
    let open = |file: DataFile| {
        let arrays = match &located.raw {
            Some(raw) => vec![raw.open(&file.path)?],
            None => format::open(&file.path, &options)?,
        };
        Ok(Opened { file, name: located.name.clone(), arrays, survey: options.table.take_survey() })
    };
    let count = located.files.len();
    located
        .files
        .into_iter()
        .enumerate()
        .map(|(index, file)| watch::part("opening", index, count, || open(file)))
        .collect()
}

/// A column for each array of each file, for [`Dataset::join`] to make shards of.
fn unjoined(files: Vec<Opened>, types: &csv::Types, options: &OpenOptions) -> Result<Dataset> {
    let (mut columns, mut paths, count) = (Vec::new(), Vec::new(), files.len());
    for (index, Opened { file, name, mut arrays, survey }) in files.into_iter().enumerate() {
        if let Some(survey) = survey {
            arrays = watch::part("converting", index, count, || types.convert(&survey, options))?;
        }
        if let Some(name) = &name {
            arrays = vec![pick(arrays, name, &file.path)?];
        }
        let path: Arc<Path> = file.path.into();
        for mut array in arrays {
            let name = array.name.take().unwrap_or_else(|| file.stem.clone());
            columns.push(Column::new(name, array, Some(Arc::clone(&path))));
        }
        paths.push(path);
    }
    Ok(Dataset { columns: columns.into(), files: paths.into() })
}

/// The array that `NAME=PATH` means: the only one, renamed, or else the one of that name.
fn pick(mut arrays: Vec<Array>, name: &str, path: &Path) -> Result<Array> {
    match arrays.iter().position(|array| arrays.len() == 1 || array.name.as_deref() == Some(name)) {
        Some(index) => Ok(Array { name: Some(name.to_owned()), ..arrays.swap_remove(index) }),
        None => {
            let names = listing(arrays.iter().map(|array| quoted(array.name.as_deref().unwrap_or_default())));
            let reason =
                format!("NAME=PATH needs a file with one array or with one of that name; {path:?} has {names}");
            Err(Error::column(name, reason))
        }
    }
}
