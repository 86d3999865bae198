//! Views that are made from others. None reads or copies a row.

use std::sync::Arc;

use super::coded::Recoded;
use super::computed::{Constant, Numbers};
use super::converted::{Conversion, Converted};
use super::kind::{Checksums, Layout, View};
use super::lists::Lists;
use super::picked::picked;
use super::picks::Picks;
use super::ragged::RaggedRows;
use super::repeated::Repeated;
use super::sparse::Sparse;
use super::stack::{Member, Stack};
use super::windows::{Series, Windows};
use crate::dtype::DType;
use crate::error::Result;
use crate::parallel;
use crate::source::Joined;
use crate::tile::Tile;

impl View {
    /// Rows of one f64 each, all the same.
    pub fn constant(rows: u64, value: f64) -> Self {
        Self::filled(rows, 8, &value.to_le_bytes())
    }

    /// Rows in which every element has these bytes.
    pub fn filled(rows: u64, row_bytes: u64, element: &[u8]) -> Self {
        let word = std::array::from_fn(|index| element[index % element.len()]);
        Self::plain(rows, row_bytes, Layout::Dense(Arc::new(Constant(word))))
    }

    /// Rows of one i64 each: the numbers of the rows that are picked.
    pub fn numbers(picks: &Picks) -> Self {
        Self::plain(picks.rows(), 8, Layout::Dense(Arc::new(Numbers(picks.clone()))))
    }

    /// The rows that `picks` names, which lie within it.
    pub fn pick(&self, picks: &Picks) -> Self {
        let Self { rows, row_bytes, block_rows, checksums, classes, unit, recipe, calls_user, layout } = self.clone();
        let layout = match layout {
            Layout::Dense(source) => Layout::Dense(picked(source, rows, row_bytes, picks)),
            Layout::Sparse(whole) => {
                let picks = picks.clone();
                Layout::Sparse(whole.derive(move |whole| whole.pick(&picks)))
            }
            Layout::Ragged(whole) => {
                let picks = picks.clone();
                Layout::Ragged(whole.derive(move |whole| whole.pick(&picks)))
            }
            Layout::Windows(windows, earlier) => Layout::Windows(windows, earlier.take(picks)),
        };
        Self { rows: picks.rows(), row_bytes, block_rows, checksums, classes, unit, recipe, calls_user, layout }
    }

    /// Shards end to end. There is at least one, they agree in their rows' form, classes and unit, and their bytes fit a `u64`.
    pub fn join(shards: &[&Self]) -> Self {
        let sparse = shards.iter().map(|shard| match &shard.layout {
            Layout::Sparse(rows) => Some(rows.clone()),
            // Which windows are cached by their frames is frozen, because a budget's cache rows follow from it.
            Layout::Dense(_) | Layout::Ragged(_) | Layout::Windows(..) => None,
        });
        let ragged = shards.iter().map(|shard| shard.ragged().cloned()).collect::<Option<Vec<_>>>();
        let layout = match (sparse.collect::<Option<Vec<_>>>(), ragged) {
            (_, Some(all)) => Layout::Ragged(RaggedRows::at(all[0].is_far, move || {
                index_together(all.iter().filter(|it| it.is_far), |shard| shard.opened().map(drop))?;
                Lists::join(&all.iter().map(|shard| shard.opened()).collect::<Result<Vec<_>>>()?)
            })),
            (Some(all), _) => Layout::Sparse(all[0].with_entries({
                let all = all.clone();
                move || {
                    index_together(all.iter().filter(|it| it.is_far), |shard| shard.opened().map(drop))?;
                    Sparse::join(&all.iter().map(|shard| shard.opened()).collect::<Result<Vec<_>>>()?)
                }
            })),
            (None, None) => {
                Layout::Dense(Arc::new(Joined::new(shards.iter().map(|shard| (shard.source(), shard.bytes())))))
            }
        };
        Self {
            rows: shards.iter().fold(0, |rows, shard| rows.saturating_add(shard.rows)),
            row_bytes: shards[0].row_bytes,
            block_rows: shards.iter().map(|shard| shard.block_rows).fold(1, u64::max),
            checksums: Checksums::of(shards.iter().map(|shard| shard.checksums)),
            classes: shards[0].classes.clone(),
            unit: shards.iter().find_map(|shard| shard.unit),
            recipe: shards[0].recipe.clone(),
            calls_user: shards.iter().any(|shard| shard.calls_user),
            layout,
        }
    }

    /// Columns side by side, each with its name and dtype. There is at least one, they have the same rows, and none has
    /// empty ones. `dtype` is f32, f64, i64 for integers only, or else that of every member.
    pub fn stack(members: &[(&str, DType, &Self)], dtype: DType) -> Self {
        if let [(name, from, view)] = *members
            && let Some(names) = view.names()
        {
            let conversion = Conversion::new((from, None), (dtype, None));
            let only = conversion.map_or_else(|| view.clone(), |conversion| view.convert_checking(name, conversion));
            return Self { recipe: Arc::default(), ..only }.with_names(Some(names.clone()));
        }
        let views = || members.iter().map(|&(_, _, view)| view);
        let elements = |dtype: DType, view: &Self| view.row_bytes as usize / dtype.size();
        let member = |&(name, dtype, view): &(&str, DType, &Self)| {
            Member::new(name, view.source(), dtype, elements(dtype, view))
        };
        Self {
            rows: members[0].2.rows,
            row_bytes: members.iter().map(|&(_, from, view)| (elements(from, view) * dtype.size()) as u64).sum(),
            block_rows: views().map(|view| view.block_rows).fold(1, u64::max),
            checksums: Checksums::of(views().map(|view| view.checksums)),
            classes: None,
            unit: None,
            recipe: Arc::default(),
            calls_user: views().any(|view| view.calls_user),
            layout: match members {
                [(_, only, view)] if *only == dtype => view.layout.clone(),
                _ => Layout::Dense(Arc::new(Stack::new(members.iter().map(member).collect(), dtype))),
            },
        }
    }

    /// Its i64 codes as places among `classes`. `stored` gives each code that it holds with its name, and a name that
    /// `classes` lacks is a fault of `column`.
    pub fn recode<'a>(
        &self,
        column: &str,
        stored: impl IntoIterator<Item = (i64, &'a String)>,
        classes: &Arc<[String]>,
    ) -> Result<Self> {
        let Self { rows, row_bytes, block_rows, checksums, classes: _, unit, recipe, calls_user, layout: _ } =
            self.clone();
        let layout = self.over(Recoded::source(column, self.elements(), stored, classes)?, [8, 8]);
        Ok(Self {
            rows,
            row_bytes,
            block_rows,
            checksums,
            classes: Some(classes.clone()),
            unit,
            recipe,
            calls_user,
            layout,
        })
    }

    /// Its elements as plain numbers of another dtype or unit. [`first_lost`](Self::first_lost) has found none.
    pub fn convert(&self, column: &str, conversion: Conversion) -> Self {
        if self.names().is_some() && self.ragged().is_none() {
            return self.convert_checking(column, conversion);
        }
        // A stack of one member converts to floats with vector instructions.
        if matches!(conversion.to, DType::F32 | DType::F64) && self.row_bytes > 0 {
            return Self::stack(&[(column, conversion.from, self)], conversion.to);
        }
        let Self { rows, row_bytes, block_rows, checksums, classes: _, unit: _, recipe, calls_user, layout: _ } =
            self.clone();
        let row_bytes = row_bytes / conversion.from.size() as u64 * conversion.to.size() as u64;
        let converted = Converted { column: column.into(), source: self.elements(), conversion };
        let layout = self.over(Arc::new(converted), [conversion.from.size(), conversion.to.size()]);
        Self { rows, row_bytes, block_rows, checksums, classes: None, unit: None, recipe, calls_user, layout }
    }

    /// The same bytes, with each row cut into `times` rows of `row_bytes`.
    pub fn cut(&self, times: u64, row_bytes: u64) -> Self {
        let Self { rows, row_bytes: _, block_rows, checksums, classes, unit, recipe, calls_user, layout: _ } =
            self.clone().with_names(None);
        let block_rows = match (block_rows, checksums) {
            (1, Checksums::None) => 1,
            // A long row has several chunks, and each is read whole.
            (1, _) => times.min(Tile::MAX_CHUNK_BYTES as u64 / row_bytes.max(1)),
            (rows, _) => rows.saturating_mul(times),
        };
        let layout = Layout::Dense(self.source());
        Self {
            rows: rows * times,
            row_bytes,
            block_rows: block_rows.max(1),
            checksums,
            classes,
            unit,
            recipe,
            calls_user,
            layout,
        }
    }

    /// Each row `times` times in a row.
    pub fn repeat(&self, times: u64) -> Self {
        let Self { rows, row_bytes, block_rows: _, checksums, classes, unit, recipe, calls_user, layout } =
            self.clone();
        let layout = match layout {
            Layout::Sparse(once) => Layout::Sparse(once.derive(move |once| once.repeat(times))),
            Layout::Ragged(once) => Layout::Ragged(once.derive(move |once| once.repeat(times))),
            Layout::Dense(_) | Layout::Windows(..) => {
                Layout::Dense(Arc::new(Repeated { source: self.source(), times, row_bytes }))
            }
        };
        // A chunk of labels spans so many rows that blocks of them would leave nothing to shuffle.
        Self { rows: rows * times, row_bytes, block_rows: 1, checksums, classes, unit, recipe, calls_user, layout }
    }

    /// Runs of `length` of its rows, one every `stride`. Both are from 1 to its rows.
    pub fn windows(&self, length: u64, stride: u64) -> Self {
        let Self { rows, row_bytes, block_rows, checksums, classes, unit, recipe, calls_user, layout: _ } =
            self.clone().with_names(None);
        let (frames, frame_count, frame_bytes) = (self.source(), rows, row_bytes);
        let windows = Windows { frames, frame_count, frame_bytes, length, stride, series: None };
        let (rows, row_bytes, block_rows) = (windows.count(), length * frame_bytes, block_rows.div_ceil(stride));
        let layout = Layout::Windows(windows, Picks::range(0..rows));
        Self { rows, row_bytes, block_rows, checksums, classes, unit, recipe, calls_user, layout }
    }

    /// As [`windows`](Self::windows), but they start anew in each of `series`.
    pub fn windows_within(&self, length: u64, stride: u64, series: &Arc<Series>) -> Self {
        let (frames, frame_count, frame_bytes) = (self.source(), self.rows, self.row_bytes);
        let windows = Windows { frames, frame_count, frame_bytes, length, stride, series: Some(series.clone()) };
        let layout = Layout::Windows(windows, Picks::range(0..series.windows()));
        Self { rows: series.windows(), layout, ..self.windows(length, stride) }
    }
}

/// Indexes `shards` that lie in a far store, with many requests in flight.
fn index_together<T: Sync>(shards: impl Iterator<Item = T>, index: impl Fn(&T) -> Result<()> + Sync) -> Result<()> {
    let shards = Vec::from_iter(shards);
    parallel::requests("indexing", true, shards.len(), |nth| index(&shards[nth])).map(drop)
}
