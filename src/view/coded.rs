//! Text as i64 codes.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use crate::error::{ColumnKind, Error, Result, quoted};
use crate::source::{Backing, Extent, Request, Source};

/// A source of i64 whose stored codes are turned into places among other classes.
#[derive(Debug)]
pub(super) struct Recoded {
    column: String,
    source: Arc<dyn Source>,
    /// Stored and delivered codes, sorted.
    changes: Vec<(i64, i64)>,
}

impl Recoded {
    /// `source` itself, where every code stays as it is.
    pub fn source<'a>(
        column: &str,
        source: Arc<dyn Source>,
        stored: impl IntoIterator<Item = (i64, &'a String)>,
        classes: &[String],
    ) -> Result<Arc<dyn Source>> {
        let places: HashMap<_, _> = classes.iter().zip(0..).collect();
        let change = |(code, name): (i64, &String)| match places.get(name) {
            Some(&place) => Ok((code, place)),
            None => {
                let (name, count) = (quoted(name), classes.len());
                Err(Error::column(
                    column,
                    ColumnKind::BadValue
                        .because(format!("it holds {name}, which is not among the {count} classes given")),
                ))
            }
        };
        let mut changes = stored.into_iter().map(change).collect::<Result<Vec<_>>>()?;
        changes.sort_unstable();
        Ok(if changes.iter().all(|(from, to)| from == to) {
            source
        } else {
            Arc::new(Self { column: column.into(), source, changes })
        })
    }
}

impl Source for Recoded {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        self.source.read(requests)?;
        for cell in requests.iter_mut().flat_map(|request| request.out.as_chunks_mut().0) {
            let code = i64::from_le_bytes(*cell);
            // The codes of text count from 0, so most are found without a search.
            let in_place = self.changes.get(code as usize).filter(|change| change.0 == code).map(|_| code as usize);
            let Some(index) = in_place.or_else(|| self.changes.binary_search_by_key(&code, |change| change.0).ok())
            else {
                return Err(Error::column(
                    &self.column,
                    ColumnKind::BadValue.because(format!("it holds the code {code}, which has no class")),
                ));
            };
            *cell = self.changes[index].1.to_le_bytes();
        }
        Ok(())
    }

    fn backing<'a>(&'a self, ranges: &[Range<u64>], found: &mut Backing<'a>) -> Result<()> {
        self.source.backing(ranges, found)
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
