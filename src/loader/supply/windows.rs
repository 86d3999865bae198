//! Overlapping rows in the cache: each run's frames once, with a margin, and a table of every row's [`Place`].

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::portion::{FillBounds, Portion, rows_per_read};
use crate::dataset::Column;
use crate::device::Place;
use crate::error::{ColumnKind, Error, Result};
use crate::source::Source;
use crate::transform::Splice;
use crate::view::{Checksums, Picks, Windows};
use crate::{memory, watch};

/// A column's rows among all those that it was taken from.
#[derive(Debug)]
struct Whole {
    source: Arc<dyn Source>,
    rows: u64,
    picks: Picks,
    seams: Arc<[u64]>,
    row_bytes: u64,
    checksums: Checksums,
    /// Each length that a run of the picks has within a series, with the count of such runs, once they are measured.
    run_lengths: Option<BTreeMap<u64, u64>>,
}

impl Whole {
    fn of(column: &Column) -> Result<Self> {
        let (source, rows) = (column.whole().source(), column.whole().rows);
        let picks = column.picks().cloned().unwrap_or_else(|| Picks::range(0..rows));
        let (seams, row_bytes) = (column.seams().clone(), column.field()?.row_bytes() as u64);
        Ok(Self { source, rows, picks, seams, row_bytes, checksums: column.whole().checksums, run_lengths: None })
    }

    /// The most gaps between picks that the blocks of a fill hold.
    fn gaps(&self, fill: FillBounds) -> u64 {
        let all = self.picks.run_count().saturating_sub(1);
        if !fill.repeats || all == 0 { all } else { self.measured_gaps(fill, all) }
    }

    /// As [`gaps`](Self::gaps), where the border of a series counts as one.
    fn gaps_and_borders(&self, fill: FillBounds) -> u64 {
        self.measured_gaps(fill, self.run_lengths().values().sum::<u64>().saturating_sub(1))
    }

    /// The most of `all` the gaps between the measured runs that the blocks of a fill hold.
    fn measured_gaps(&self, fill: FillBounds, all: u64) -> u64 {
        // A block has one gap more than whole runs. At worst, the blocks hold the shortest runs as often as they can.
        let (mut left, times) = (fill.rows, if fill.repeats { fill.blocks } else { 1 });
        let take = |(&length, &count): (&u64, &u64)| {
            let taken = count.saturating_mul(times).min(left / length);
            left -= taken * length;
            taken
        };
        (fill.blocks + self.run_lengths().iter().map(take).sum::<u64>()).min(all.saturating_mul(times))
    }

    fn run_lengths(&self) -> &BTreeMap<u64, u64> {
        self.run_lengths.as_ref().expect("the runs were measured, since rows repeat or lie in series")
    }

    fn runs(&self, portion: &Portion) -> impl Iterator<Item = Range<u64>> {
        portion.runs().flat_map(|rows| self.picks.runs(rows))
    }
}

#[derive(Debug)]
pub(in crate::loader) struct Frames {
    whole: Whole,
    /// A spliced row is a window of one frame.
    windows: Windows,
    before: u64,
    after: u64,
    groups: Option<Whole>,
}

impl Frames {
    /// For a column made by `Dataset::windows`.
    pub fn of_windows(column: &Column, windows: &Windows, picks: &Picks) -> Result<Self> {
        let whole = Whole { picks: picks.clone(), ..Whole::of(column)? };
        let mut frames = Self { whole, windows: windows.clone(), before: 0, after: 0, groups: None }.checked(column)?;
        if windows.series.is_some() {
            frames.measure_runs()?;
        }
        Ok(frames)
    }

    pub fn spliced(column: &Column, splice: &Splice, groups: Option<&Column>) -> Result<Self> {
        let whole = Whole::of(column)?;
        let Whole { rows: frame_count, row_bytes: frame_bytes, .. } = whole;
        let windows =
            Windows { frames: whole.source.clone(), frame_count, frame_bytes, length: 1, stride: 1, series: None };
        let (before, after) = (splice.before as u64, splice.after as u64);
        Self { whole, windows, before, after, groups: groups.map(Whole::of).transpose()? }.checked(column)
    }

    fn checked(self, column: &Column) -> Result<Self> {
        match self.windows.frame_count {
            ..Place::MAX_FRAMES => Ok(self),
            rows => Err(Error::column(
                column.name(),
                ColumnKind::Limit.because(format!("windows over {rows} rows are past the limit of 2^40")),
            )),
        }
    }

    /// Readies it for fills in which rows repeat. This takes a pass over a subset's rows.
    pub fn measure_runs(&mut self) -> Result<()> {
        if self.whole.run_lengths.is_some() {
            return Ok(());
        }
        let (picks, mut lengths, mut done) = (&self.whole.picks, BTreeMap::new(), 0);
        for (turn, run) in picks.runs(0..picks.rows()).flat_map(|rows| self.windows.by_series(rows)).enumerate() {
            if turn % 4096 == 0 {
                watch::tick("indexing", done, picks.rows())?;
            }
            *lengths.entry(run.end - run.start).or_insert(0) += 1;
            done += run.end - run.start;
        }
        self.whole.run_lengths = Some(lengths);
        Ok(())
    }

    pub fn checksums(&self) -> Checksums {
        self.whole.checksums
    }

    pub fn frame_bytes(&self) -> usize {
        self.windows.frame_bytes as usize
    }

    /// The frames that each further row of a run adds.
    fn step(&self) -> u64 {
        self.windows.stride.min(self.windows.length)
    }

    fn rows_per_read(&self) -> u64 {
        rows_per_read((self.step() * self.windows.frame_bytes).max(8))
    }

    /// The runs of the whole's rows that are loaded in one portion, each with its frames.
    fn runs(&self, portion: &Portion) -> impl Iterator<Item = (Range<u64>, Range<u64>)> {
        let Windows { frame_count, length, stride, .. } = self.windows;
        // The frames between windows that do not touch are left out.
        let longest = if stride > length { 1 } else { u64::MAX / 2 };
        self.whole.runs(portion).flat_map(|rows| self.windows.by_series(rows)).flat_map(move |rows| {
            rows.clone().step_by(longest as usize).map(move |start| {
                let (end, first) = (rows.end.min(start + longest), self.windows.first_frame(start));
                let frames_end = (first + (end - 1 - start) * stride + length + self.after).min(frame_count);
                (start..end, first.saturating_sub(self.before)..frames_end)
            })
        })
    }

    /// The runs of the whole's rows that the splices of `portion` deliver, each with one of the column's rows and that
    /// row's place in the whole.
    pub fn reach(&self, portion: &Portion) -> Result<Vec<(Range<u64>, u64, u64)>> {
        const PURPOSE: &str = "the neighbours of spliced labels";

        let mut places = memory::filled(portion.len() as usize, 0, PURPOSE)?;
        let mut runs = Vec::<(Range<u64>, u64, u64)>::new();
        self.table(portion, None, &mut places)?;
        for (row, Place { frame, before, after }) in portion.runs().flatten().zip(places.into_iter().map(Place::unpack))
        {
            match runs.last_mut() {
                Some((run, ..)) if (run.start..run.end).contains(&(frame - before)) => {
                    run.end = run.end.max(frame + after + 1);
                }
                _ => memory::push(&mut runs, (frame - before..frame + after + 1, row, frame), PURPOSE)?,
            }
        }
        Ok(runs)
    }

    /// Shortens each place's reach to the edges of its group.
    fn confine(&self, groups: &Whole, portion: &Portion, mut places: &mut [u64]) -> Result<()> {
        let (size, mut values, mut all) = (groups.row_bytes, Vec::new(), 0..0);
        for rows in groups.runs(portion) {
            let seen = rows.start.saturating_sub(self.before)..(rows.end + self.after).min(groups.rows);
            memory::resize(&mut values, ((seen.end - seen.start) * size) as usize, 0, "the groups of spliced rows")?;
            groups.source.read_at(seen.start * size, &mut values)?;
            all = if all.is_empty() { seen.clone() } else { all.start.min(seen.start)..all.end.max(seen.end) };
            let value = |row: u64| &values[((row - seen.start) * size) as usize..][..size as usize];
            let mut group = seen.start..seen.start;
            let ours = places.split_off_mut(..(rows.end - rows.start) as usize).expect("a place for each row");
            for (row, packed) in rows.zip(ours) {
                while group.end <= row {
                    let start = group.end;
                    group = start..(start..seen.end).find(|&next| value(next) != value(start)).unwrap_or(seen.end);
                }
                let Place { frame, before, after } = Place::unpack(*packed);
                let (before, after) = (before.min(row - group.start), after.min(group.end - 1 - row));
                *packed = Place { frame, before, after }.pack();
            }
        }
        groups.source.check(all.start * size..all.end * size)
    }

    pub fn source(&self) -> &dyn Source {
        &*self.windows.frames
    }

    pub fn byte_runs(&self, portion: &Portion) -> impl Iterator<Item = Range<u64>> {
        let size = self.windows.frame_bytes;
        self.runs(portion).map(move |(_, frames)| frames.start * size..frames.end * size)
    }

    /// A run starts with each block, with each read, with each series, and at each gap in a subset.
    pub fn capacity(&self, fill: FillBounds) -> u64 {
        let gaps =
            if self.windows.series.is_some() { self.whole.gaps_and_borders(fill) } else { self.whole.gaps(fill) };
        let runs = gaps.saturating_add(fill.blocks + fill.rows / self.rows_per_read()).min(fill.rows);
        let margin = self.windows.length - self.step() + self.before + self.after;
        let frames = fill.rows.saturating_mul(self.step()).saturating_add(runs.saturating_mul(margin));
        frames.saturating_mul(self.windows.frame_bytes)
    }

    pub fn cut(&self, rest: &Portion) -> (Portion, u64) {
        let portion = rest.head(self.rows_per_read());
        let bytes = self.byte_runs(&portion).map(|bytes| bytes.end - bytes.start).sum();
        (portion, bytes)
    }

    pub fn table(&self, portion: &Portion, offset: Option<u64>, out: &mut [u64]) -> Result<()> {
        let Windows { frame_count, frame_bytes, length, stride, .. } = self.windows;
        // Only a splice reaches beyond its own window.
        let seams = if self.before + self.after > 0 { &self.whole.seams[..] } else { &[] };
        let (mut next, mut places) = (offset.map(|offset| offset / frame_bytes), out.iter_mut());
        for (rows, frames) in self.runs(portion) {
            let first = next.unwrap_or(frames.start);
            next = next.map(|next| next + (frames.end - frames.start));
            let first_frame = self.windows.first_frame(rows.start);
            for (start, out) in (0..rows.end - rows.start).map(|row| first_frame + row * stride).zip(&mut places) {
                let (earlier, later) = seams.split_at(seams.partition_point(|&seam| seam <= start));
                let (low, high) = (earlier.last().unwrap_or(&0), later.first().unwrap_or(&frame_count));
                let (before, after) = (self.before.min(start - low), self.after.min(high - start - length));
                *out = Place { frame: first + (start - frames.start), before, after }.pack();
            }
        }
        self.groups.as_ref().map_or(Ok(()), |groups| self.confine(groups, portion, out))
    }
}
