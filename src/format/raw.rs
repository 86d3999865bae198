//! Files of bare little-endian rows, whose type and shape the user states.

use super::kind::Sample;
use super::tell::{GZIP, named, told_by_content};
use super::{Array, Told, array_bytes, foreign, tokens};
use crate::dtype::DType;
use crate::error::{Error, FormatKind, Result, quoted};
use crate::store::{File, Location};

#[derive(Debug)]
pub(crate) struct Raw {
    dtype: DType,
    row_shape: Vec<u64>,
    row_bytes: u64,
    offset: u64,
}

impl Raw {
    pub(crate) fn new(dtype: DType, row_shape: Vec<u64>, offset: u64) -> Result<Self> {
        let row_bytes = array_bytes(dtype, &[&[1], &row_shape[..]].concat())
            .map_err(|reason| Error::usage(format!("the raw row is not possible: {}", reason.text)))?;
        if row_bytes == 0 || dtype == DType::QFloat {
            return Err(Error::usage(format!("a raw file cannot have rows of {dtype} {row_shape:?}")));
        }
        Ok(Self { dtype, row_shape, row_bytes, offset })
    }

    /// Splits `NAME:DTYPE[SHAPE]+OFFSET`, whose last two parts are optional. Other text is a name alone.
    pub(crate) fn parse(text: &str) -> Result<(&str, Option<Self>)> {
        let Some((name, layout)) = text.rsplit_once(':') else { return Ok((text, None)) };
        let (layout, offset) = layout.split_once('+').unwrap_or((layout, "0"));
        let (dtype, shape) = match layout.split_once('[') {
            Some(parts) => parts,
            None if layout.parse::<DType>().is_ok() => (layout, "]"),
            None => return Ok((text, None)),
        };
        let malformed = || {
            let form = "NAME:DTYPE[SHAPE]=PATH with the shape of one row, such as x:f32[28,28]=x.bin";
            Error::usage(format!("cannot read {}; a raw source is {form}", quoted(text)))
        };
        let number = |digits: &str| digits.trim().parse().map_err(|_| malformed());
        let axes = shape.strip_suffix(']').filter(|_| !name.is_empty()).ok_or_else(malformed)?;
        let row_shape = axes.trim().split_terminator(',').map(number).collect::<Result<_>>()?;
        Ok((name, Some(Self::new(dtype.parse()?, row_shape, number(offset)?)?)))
    }

    pub(crate) fn open(&self, path: &Location) -> Result<Array> {
        let Self { dtype, ref row_shape, row_bytes, .. } = *self;
        let file = path.open()?;
        let (start, length) = (self.start(&file)?, file.len());
        let Some(bytes) = length.checked_sub(start) else {
            return Err(Error::format(
                path,
                FormatKind::CutOff.because(format!("it has {length} bytes, fewer than the offset of {start}")),
            ));
        };
        let (rows, spare) = (bytes / row_bytes, bytes % row_bytes);
        if spare > 0 {
            let reason = format!(
                "its {bytes} bytes from offset {start} make {rows} rows of {dtype} {row_shape:?} and {spare} bytes \
                 more; the dtype, row shape or offset is wrong, or the file is cut off"
            );
            return Err(Error::format(path, reason));
        }
        let shape = [&[rows], &row_shape[..]].concat();
        Array::in_file(&file, start, dtype, shape)
    }

    /// Where the rows start, such that no header that we know is taken for rows.
    fn start(&self, file: &File) -> Result<u64> {
        let (bytes, fault) =
            (&Sample::of(file, Sample::SHORT_BYTES)?, |reason: String| Err(Error::format(file.path(), reason)));
        if let Some(stored) = tokens::dtype(bytes) {
            tokens::count(file, stored)?;
            let signed = if stored == DType::U16 { DType::I16 } else { DType::I32 };
            return match self.offset {
                _ if ![stored, signed].contains(&self.dtype) => {
                    fault(format!("this is an llm.c shard of {stored} tokens, not {}", self.dtype))
                }
                1..tokens::HEADER_BYTES => {
                    fault(format!("offset {} lies within its llm.c header of 1024 bytes; leave it out", self.offset))
                }
                offset => Ok(offset.max(tokens::HEADER_BYTES)),
            };
        }
        // Text that is read byte by byte may well be a web page.
        if let Some(description) = foreign::pointer(bytes).or(foreign::page(bytes).filter(|_| self.row_bytes > 1)) {
            return fault(description.into());
        }
        // Rows can pass a weak test by chance, so the extension must agree with one.
        let known = told_by_content(bytes).filter(|format| {
            matches!(format.told, Told::Magic(_)) || named(file.path()).is_some_and(|named| named.name == format.name)
        });
        match known {
            Some(format) if format.name == GZIP.name => fault("this is a gzip file; decompress it first".into()),
            Some(format) if self.offset == 0 => fault(format!(
                "this is a {} file, whose header would be read as rows; open it without a dtype",
                format.name
            )),
            _ => Ok(self.offset),
        }
    }
}
