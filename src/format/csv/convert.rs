//! The type of each column over all shards, and the second pass, which writes the values.

use std::collections::HashMap;

use super::header::{HEADER, NO_HEADER};
use super::reading::Reading;
use super::row_names::{INDEX, is_index};
use super::survey::Survey;
use super::tally::{Needs, Tally};
use crate::dtype::DType;
use crate::error::{Error, Result, quoted};
use crate::format::table::{Heading, Output, Writer, encode, nothing_to_read};
use crate::format::{Array, OpenOptions, notes};
use crate::view::TimeUnit;

#[derive(Clone, Debug)]
enum Type {
    Numbers(DType),
    Text,
    Times(TimeUnit),
    /// With what it holds.
    LeftOut(String),
    Skipped,
}

/// The columns of some CSV files, by name.
#[derive(Default)]
pub(crate) struct Types(HashMap<String, Type>);

impl Types {
    pub(crate) fn of<'a>(surveys: impl IntoIterator<Item = &'a Survey>, options: &OpenOptions) -> Result<Self> {
        let surveys: Vec<_> = surveys.into_iter().collect();
        refuse_lost_headers(&surveys)?;
        let mut columns = HashMap::<_, Vec<_>>::new();
        for &survey in &surveys {
            survey.columns().for_each(|(index, name)| columns.entry(name).or_default().push((survey, index)));
        }
        for survey in surveys.iter().filter(|survey| survey.rows == 0 && survey.layout.width == 1) {
            let line = &survey.names[0];
            if columns[line].iter().all(|(shard, _)| shard.rows == 0) {
                let reason =
                    format!("it has no rows, only {}; it may be the answer to a failed download", quoted(line));
                return Err(Error::format(survey.file.path(), reason));
            }
        }
        Ok(Self(
            columns.into_iter().map(|(name, shards)| (name.clone(), Self::decide(name, &shards, options))).collect(),
        ))
    }

    fn decide(name: &str, shards: &[(&Survey, usize)], options: &OpenOptions) -> Type {
        let (table, mut all, mut needs) = (&options.table, Tally::default(), Needs::default());
        for &(survey, index) in shards {
            let tally = &survey.tallies[index];
            all.numbers += tally.numbers;
            all.flags += tally.flags;
            all.words += tally.words;
            all.unit = all.unit.max(tally.unit);
            let firsts = all.first_word.as_ref().zip(tally.first_word.as_ref());
            all.varied |= tally.varied || firsts.is_some_and(|((_, one), (_, other))| one != other);
            all.first_word = all.first_word.take().or_else(|| tally.first_word.clone());
            // An open mark is reported when the shard is converted.
            let shard = tally.needs[survey.likely_mark(index) as usize];
            needs.fractions |= shard.fractions;
            needs.sign |= shard.sign;
            needs.high_bit |= shard.high_bit;
        }
        let has_rows = shards.iter().any(|(survey, _)| survey.rows > 0);
        let wanted = table.wants(name) || shards.iter().any(|(survey, _)| survey.only.is_some());
        let is_coded = table.codes.iter().any(|wanted| wanted == name);
        // One word among numbers stands for a blank, however often it comes.
        let is_numeric = all.is_numeric() || (all.numbers > all.flags && !all.varied && !wanted);
        match &all.first_word {
            _ if table.skips(name) => Type::Skipped,
            _ if table.times.iter().any(|wanted| wanted == name) => Type::Times(all.unit.unwrap_or(TimeUnit::Days)),
            _ if table.is_text(name) => Type::Text,
            Some(_) if is_coded => Type::Text,
            _ if name == INDEX && !wanted && shards[0].0.layout.has_row_names => {
                Type::LeftOut("the names of the rows, for which the header has no cell".into())
            }
            _ if is_index(name) && !wanted => Type::LeftOut("the index of pandas".into()),
            _ if is_numeric && needs.fractions => Type::Numbers(DType::F64),
            _ if is_numeric && needs.high_bit && !needs.sign => Type::Numbers(DType::U64),
            _ if is_numeric || !has_rows => Type::Numbers(DType::I64),
            _ if all.flags > 0 && all.flags >= all.words => Type::Numbers(DType::Bool),
            // Only its fill says what a column of blanks holds.
            None if (wanted || table.fills.contains_key(name)) && !is_coded && !table.is_label(name) => {
                let is_whole = table.fill_for(name).is_some_and(|fill| encode(fill, DType::I64).is_some());
                Type::Numbers(if is_whole { DType::I64 } else { DType::F64 })
            }
            _ if wanted => Type::Text,
            Some((_, word)) => Type::LeftOut(format!("text, such as {word}")),
            None => Type::LeftOut("only blanks".into()),
        }
    }

    /// Converts one of the files that these types came from.
    pub(crate) fn convert(&self, survey: &Survey, options: &OpenOptions) -> Result<Vec<Array>> {
        let path = survey.file.path();
        let (mut headings, mut columns, mut left_out) = (Vec::new(), Vec::new(), Vec::new());
        for (index, name) in survey.columns() {
            match &self.0[name] {
                Type::Skipped => {}
                Type::LeftOut(holds) => left_out.push((name.clone(), holds.clone())),
                Type::Text => {
                    headings.push(Heading::text(name));
                    columns.push((index, Reading::Text));
                }
                Type::Times(unit) => {
                    headings.push(Heading::times(name, *unit));
                    columns.push((index, Reading::Times(*unit)));
                }
                Type::Numbers(dtype) => {
                    headings.push(Heading::numbers(name, *dtype));
                    let is_label = options.table.is_label(name);
                    columns.push((index, Reading::Numbers { dtype: *dtype, mark: survey.mark(index)?, is_label }));
                }
            }
        }
        if headings.is_empty() && !left_out.is_empty() {
            return Err(nothing_to_read(path, &left_out));
        }

        let output = Output::new(&survey.file, survey.rows, headings, options)?;
        let mut writers: Vec<_> = (0..columns.len()).map(|column| output.writer(column, 0..survey.rows)).collect();
        survey.layout.rows(&survey.file, |record| {
            columns.iter().zip(&mut writers).try_for_each(|((index, reading), writer)| {
                writer.line = Some(record.line);
                reading.write(record.cell(*index), writer)
            })
        })?;
        survey.file.check()?;
        writers.into_iter().try_for_each(Writer::finish)?;

        options.table.leave_out(path, &left_out);
        for &(index, _) in columns.iter().filter(|(_, reading)| matches!(reading, Reading::Numbers { .. })) {
            if let Tally { words, first_word: Some((line, word)), .. } = &survey.tallies[index] {
                let name = quoted(&survey.names[index]);
                notes::warn(
                    path,
                    format_args!("column {name}: words were filled, {words} in all, from {word} on line {line}"),
                );
            }
        }
        let mut arrays = output.finish()?;
        if let ([only], None, 1) = (&mut arrays[..], &survey.layout.header, survey.layout.width) {
            only.name = None;
        }
        Ok(arrays)
    }
}

/// A file that was split by lines has its header in the first shard alone, and the rest would be other columns.
fn refuse_lost_headers(surveys: &[&Survey]) -> Result<()> {
    let headed = surveys.iter().filter(|survey| survey.layout.header.is_some() && survey.layout.width > 1);
    let headed: HashMap<_, _> = headed.map(|survey| (survey.layout.width, survey.file.path())).collect();
    for survey in surveys.iter().filter(|survey| survey.layout.header.is_none()) {
        if let Some(other) = headed.get(&survey.layout.width) {
            let reason = format!(
                "it has no header, but {other:?}, with as many columns, has one; give each shard the \
 header, or use {HEADER} or {NO_HEADER}"
            );
            return Err(Error::format(survey.file.path(), reason));
        }
    }
    Ok(())
}
