//! A column of a data frame, as it is stored.

use super::element::{Element, Encoding, Result};
use crate::error::Error;
use crate::format::Array;
use crate::memory;
use crate::view::Number;

pub(super) const PURPOSE: &str = "a column of a data frame";

/// A mask is true where a value is missing, and has as many rows.
pub(super) enum Series<'a> {
    Numbers { values: Array, mask: Option<Array> },
    Categorical { codes: Array, categories: Element<'a> },
    Text { values: Element<'a>, mask: Option<Array> },
}

impl<'a> Series<'a> {
    pub fn open(element: &Element<'a>) -> Result<Self> {
        let (values, mask) = (element.child("values"), || element.child("mask").vector());
        Ok(match element.encoding()? {
            // Without a mark, only trying tells numbers from text.
            Encoding::Array
                if element.text("encoding-type")?.is_none() && element.tree.array(&element.path)?.is_err() =>
            {
                Self::Text { values: element.clone(), mask: None }
            }
            Encoding::Array => Self::Numbers { values: element.vector()?, mask: None },
            Encoding::Text => Self::Text { values: element.clone(), mask: None },
            Encoding::Categorical => Self::categorical(&element.child("codes"), &element.child("categories"))?,
            Encoding::NullableText => Self::Text { values, mask: Some(mask()?) },
            Encoding::NullableNumbers => {
                let (values, mask) = (values.vector()?, mask()?);
                check_mask(element, values.view.rows, &mask)?;
                Self::Numbers { values, mask: Some(mask) }
            }
            Encoding::Csr | Encoding::Csc | Encoding::Frame { .. } | Encoding::Group { .. } => {
                return Err(element.damaged("it is no column of a data frame".into()));
            }
        })
    }

    pub fn categorical(codes: &Element<'a>, categories: &Element<'a>) -> Result<Self> {
        match codes.vector()? {
            array if array.dtype.is_float() => Err(codes.damaged(format!("its codes are {}", array.dtype))),
            codes => Ok(Self::Categorical { codes, categories: categories.clone() }),
        }
    }

    /// Reads every row as text, or as None if it is missing.
    pub fn texts(&self) -> Result<Vec<Option<String>>> {
        let mut texts = Vec::new();
        let mask = match self {
            Self::Numbers { values, mask } => {
                each_number(values, |_, value| memory::push(&mut texts, Some(value.to_string()), PURPOSE))?;
                mask
            }
            Self::Text { values, mask } => {
                texts = memory::collect(values.strings()?.into_iter().map(Some), PURPOSE)?;
                mask.iter().try_for_each(|mask| check_mask(values, texts.len() as u64, mask))?;
                mask
            }
            Self::Categorical { codes, categories } => {
                let names = category_names(categories)?;
                let name = |code: Number| names.get(usize::try_from(code.whole()?).ok()?).cloned();
                each_number(codes, |_, code| memory::push(&mut texts, name(code), PURPOSE))?;
                &None
            }
        };
        if let Some(mask) = mask {
            each_missing(mask, |row| {
                texts[row] = None;
                Ok(())
            })?;
        }
        Ok(texts)
    }
}

pub(super) fn category_names(categories: &Element) -> Result<Vec<String>> {
    // Categories that had categories could go on without end.
    if categories.encoding()? == Encoding::Categorical {
        return Err(categories.damaged("they are categorical themselves".into()));
    }
    let names = Series::open(categories)?.texts()?.into_iter().collect::<Option<_>>();
    names.ok_or_else(|| categories.damaged("one of them is null".into()))
}

fn check_mask(element: &Element, rows: u64, mask: &Array) -> Result<()> {
    match mask.view.rows {
        own if own == rows => Ok(()),
        own => Err(element.damaged(format!("it has {rows} values, but a mask of {own}"))),
    }
}

/// Calls `visit` with each row and its number.
pub(super) fn each_number(
    array: &Array,
    mut visit: impl FnMut(usize, Number) -> Result<(), Error>,
) -> Result<(), Error> {
    const STEP_BYTES: u64 = 1 << 20;

    let (source, size) = (array.view.source(), array.dtype.size());
    source.scan("decoding", 0..array.view.bytes(), STEP_BYTES, |start, step| {
        let mut elements = (start as usize / size..).zip(step.chunks_exact(size));
        elements.try_for_each(|(row, element)| visit(row, Number::of(array.dtype, element)))
    })?;
    source.check(0..array.view.bytes())
}

pub(super) fn each_missing(mask: &Array, mut visit: impl FnMut(usize) -> Result<(), Error>) -> Result<(), Error> {
    each_number(mask, |row, flag| if flag == Number::Whole(0) { Ok(()) } else { visit(row) })
}
