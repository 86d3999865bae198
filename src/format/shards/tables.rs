//! Tells which files are shards of one table, and which are tables that stand side by side.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use super::shard::{Shard, is_among, words};
use crate::error::{Result, quoted};
use crate::format::locate::stem;
use crate::format::{Array, notes};
use crate::view::View;
use crate::watch;

/// The last word in the name of a column that tables share so as to refer to each other's rows.
const IDS: [&str; 5] = ["id", "idx", "index", "key", "uid"];
/// What writers call the numbered pieces of one table.
const PIECES: [&str; 8] = ["part", "p", "shard", "chunk", "batch", "data", "train", "test"];

/// Files that are known to be of one table, in their order.
struct Group<'a> {
    files: Vec<usize>,
    names: BTreeSet<&'a str>,
}

impl Group<'_> {
    fn rows(&self, shards: &[Shard]) -> u64 {
        self.files.iter().filter_map(|&file| shards[file].rows).fold(0, u64::saturating_add)
    }

    fn path<'s>(&self, shards: &'s [Shard]) -> &'s Path {
        &shards[self.files[0]].path
    }
}

/// How a column compares among the groups that have it.
#[derive(Clone, Copy, PartialEq)]
enum Likeness {
    Same,
    /// As many rows, of which this is the first that differs between the first group and the one at that place.
    Differs {
        row: u64,
        group: usize,
    },
    /// Other numbers of rows, or values that were not read.
    Unrelated,
}

pub(super) struct Tables {
    /// The files of each table that has rows, in their order.
    pub files: Vec<Vec<usize>>,
    /// The columns that only repeat those of an earlier table, each with the files that repeat it.
    copies: Vec<(String, Vec<usize>)>,
}

impl Tables {
    /// Otherwise such a column would be joined to itself, and have more rows than any other.
    pub fn drop_copies(&self, shards: &mut [Shard]) {
        let mut names = HashMap::<usize, HashSet<&String>>::new();
        for (name, files) in &self.copies {
            files.iter().for_each(|&file| _ = names.entry(file).or_default().insert(name));
        }
        names.into_iter().for_each(|(file, names)| shards[file].arrays.retain(|(name, _)| !names.contains(name)));
    }
}

pub(super) fn group(shards: &[Shard]) -> Result<Tables> {
    let tables = || shards.iter().enumerate().filter(|(_, shard)| shard.rows.is_some_and(|rows| rows > 0));
    // A column that no file gives says nothing, such as the text by which two tables name their rows.
    let read = HashSet::<&str>::from_iter(tables().flat_map(|(_, shard)| &shard.arrays).map(|(name, _)| name.as_str()));
    let (mut layouts, mut picks) = (BTreeMap::<BTreeSet<&str>, Vec<usize>>::new(), BTreeMap::<&str, Vec<usize>>::new());
    for (index, shard) in tables() {
        watch::check()?;
        match &shard.picked {
            Some(name) => picks.entry(name).or_default().push(index),
            None => layouts.entry(shard.names().filter(|name| read.contains(name)).collect()).or_default().push(index),
        }
    }
    let mut groups = Vec::from_iter(layouts.into_iter().map(|(names, files)| Group { files, names }));
    groups.sort_by_key(|group| group.files[0]);
    if groups.len() > 1 {
        // A column that all have may be the key of two tables, which shows only once each has its shards together.
        let count = groups.len();
        groups = by_columns(groups, shards, count - 1)?;
        groups = by_ids(by_columns(groups, shards, count)?, shards)?;
    }
    let mut copies = Vec::new();
    for (name, holders) in Shared::among(&groups).columns {
        if compare(name, &holders, &groups, shards)? == Likeness::Same {
            copies.push((name.into(), holders[1..].iter().flat_map(|&group| &groups[group].files).copied().collect()));
        }
    }
    Ok(Tables { files: groups.into_iter().map(|group| group.files).chain(picks.into_values()).collect(), copies })
}

/// A column in common makes shards, unless each has the same values in it and other columns to add. Only those
/// columns count that at `most` so many groups have.
fn by_columns<'a>(groups: Vec<Group<'a>>, shards: &[Shard], most: usize) -> Result<Vec<Group<'a>>> {
    let (shared, mut links) = (Shared::among(&groups), Links::new(groups.len()));
    for (name, holders) in shared.columns.iter().filter(|(name, holders)| holders.len() <= most && !is_id(name)) {
        if links.are_joined(holders) {
            continue;
        }
        if !shared.all_add(holders) || compare(name, holders, &groups, shards)? != Likeness::Same {
            links.join(holders);
        }
    }
    Ok(links.merge(groups))
}

/// Groups that have at most ids in common are different tables, unless one has nothing else or their files are named
/// as shards are. With the same ids they always are.
fn by_ids<'a>(groups: Vec<Group<'a>>, shards: &[Shard]) -> Result<Vec<Group<'a>>> {
    let (shared, mut links) = (Shared::among(&groups), Links::new(groups.len()));
    let (mut beside, mut doubts) = (HashSet::<usize>::new(), Vec::new());
    for (name, holders) in &shared.columns {
        match compare(name, holders, &groups, shards)? {
            Likeness::Same => beside.extend(holders),
            _ if !shared.all_add(holders) => links.join(holders),
            Likeness::Differs { row, group } => {
                let doubt =
                    format!("their {} differs in row {row}; rows go by their place, so sort both alike", quoted(name));
                doubts.push(([holders[0], group], doubt));
            }
            Likeness::Unrelated => {}
        }
    }
    let sharing = HashSet::<&usize>::from_iter(shared.columns.values().flatten());
    let (rows, mut firsts) = (Vec::from_iter(groups.iter().map(|group| group.rows(shards))), HashMap::new());
    for (index, group) in groups.iter().enumerate().filter(|(index, _)| !beside.contains(index)) {
        for series in BTreeSet::from_iter(group.files.iter().filter_map(|&file| series(&shards[file].path))) {
            let first = *firsts.entry(series).or_insert(index);
            if first != index && rows[first] == rows[index] && !sharing.contains(&index) {
                let doubt = "they are named as shards are; shards must have a column in common";
                doubts.push(([first, index], doubt.into()));
            } else {
                links.join(&[first, index]);
            }
        }
    }
    if let Some((pair, doubt)) = doubts.iter().find(|(pair, _)| !links.are_joined(pair) && !beside.contains(&pair[1])) {
        let [one, other] = pair.map(|group| groups[group].path(shards));
        notes::warn(other, format_args!("its columns stand beside those of {one:?}, though {doubt}"));
    }
    Ok(links.merge(groups))
}

fn is_id(name: &str) -> bool {
    words(name).last().is_some_and(|word| is_among(word, &IDS))
}

/// What the names of a writer's shards have in common, as `part-0.parquet` and `k=1/part-7.parquet` do.
fn series(path: &Path) -> Option<(PathBuf, String)> {
    let (name, is_digit) = (stem(path), |letter: char| letter.is_ascii_digit());
    let word = name[..name.find(is_digit)?].trim_end_matches(['-', '_', '.']);
    let folder = path.parent()?.iter().filter(|part| !part.as_encoded_bytes().contains(&b'='));
    (word.is_empty() || is_among(word, &PIECES)).then(|| (folder.collect(), name.replace(is_digit, "")))
}

struct Shared<'a> {
    /// The columns that several groups have, each with those groups.
    columns: BTreeMap<&'a str, Vec<usize>>,
    /// The groups that have a column to themselves.
    adding: HashSet<usize>,
}

impl<'a> Shared<'a> {
    fn among(groups: &[Group<'a>]) -> Self {
        let mut columns = BTreeMap::<_, Vec<_>>::new();
        for (index, group) in groups.iter().enumerate() {
            group.names.iter().for_each(|&name| columns.entry(name).or_default().push(index));
        }
        let adding = columns.values().filter(|holders| holders.len() == 1).map(|holders| holders[0]).collect();
        columns.retain(|_, holders| holders.len() > 1);
        Self { columns, adding }
    }

    fn all_add(&self, groups: &[usize]) -> bool {
        groups.iter().all(|group| self.adding.contains(group))
    }
}

/// `holders` are at least two. Shards have been widened, so equal values have equal bytes.
fn compare(name: &str, holders: &[usize], groups: &[Group], shards: &[Shard]) -> Result<Likeness> {
    const STEP_BYTES: u64 = 64 << 10;

    let rows = groups[holders[0]].rows(shards);
    if holders.iter().any(|&group| groups[group].rows(shards) != rows) {
        return Ok(Likeness::Unrelated);
    }
    let Some(first) = column(name, &groups[holders[0]], shards)? else { return Ok(Likeness::Unrelated) };
    for &group in &holders[1..] {
        let other = column(name, &groups[group], shards)?;
        let Some(other) = other.filter(|it| it.row_bytes == first.row_bytes && it.classes == first.classes) else {
            return Ok(Likeness::Unrelated);
        };
        if let Some((one, other)) = first.ragged().zip(other.ragged()) {
            let mut ends = one.opened()?.starts[1..].iter().zip(&other.opened()?.starts[1..]);
            if let Some(row) = ends.position(|(one, other)| one != other) {
                return Ok(Likeness::Differs { row: row as u64, group });
            }
        }
        let length = first.element_bytes()?;
        if other.element_bytes()? != length {
            return Ok(Likeness::Unrelated);
        }
        for start in (0..length).step_by(STEP_BYTES as usize) {
            watch::tick("checking", start, length)?;
            let read = |view: &View| {
                let mut bytes = vec![0; STEP_BYTES.min(length - start) as usize];
                view.elements().read_at(start, &mut bytes).map(|()| bytes)
            };
            if let Some(at) = read(&first)?.into_iter().zip(read(&other)?).position(|(one, other)| one != other) {
                return Ok(Likeness::Differs { row: first.row_holding(start + at as u64)?, group });
            }
        }
    }
    Ok(Likeness::Same)
}

/// A column over all of a group's files, if each has it in one form.
fn column(name: &str, group: &Group, shards: &[Shard]) -> Result<Option<View>> {
    let Some(arrays) = group.files.iter().map(|&file| shards[file].array(name)).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let form = |it: &Array| (it.view.row_bytes, it.view.ragged().map(|_| (it.dtype, it.shape[2..].to_vec())));
    if arrays.iter().any(|array| form(array) != form(arrays[0])) {
        return Ok(None);
    }
    let classes = BTreeSet::from_iter(arrays.iter().filter_map(|array| array.view.classes.as_deref()).flatten());
    let classes = classes.into_iter().cloned().collect();
    let coded = |Array { view, .. }: &Array| match &view.classes {
        Some(own) => view.recode(name, (0..).zip(&own[..]), &classes),
        None => Ok(view.clone()),
    };
    let views = arrays.into_iter().map(coded).collect::<Result<Vec<_>>>()?;
    Ok(Some(View::join(&Vec::from_iter(&views))))
}

/// Sets of groups. Each points to an earlier one of its set, and the first to itself.
struct Links(Vec<usize>);

impl Links {
    fn new(count: usize) -> Self {
        Self((0..count).collect())
    }

    fn root(&mut self, mut group: usize) -> usize {
        while self.0[group] != group {
            self.0[group] = self.0[self.0[group]];
            group = self.0[group];
        }
        group
    }

    fn are_joined(&mut self, groups: &[usize]) -> bool {
        groups.windows(2).all(|pair| self.root(pair[0]) == self.root(pair[1]))
    }

    fn join(&mut self, groups: &[usize]) {
        for pair in groups.windows(2) {
            let (one, other) = (self.root(pair[0]), self.root(pair[1]));
            self.0[one.max(other)] = one.min(other);
        }
    }

    fn merge<'a>(mut self, groups: Vec<Group<'a>>) -> Vec<Group<'a>> {
        let mut merged = BTreeMap::new();
        for (index, group) in groups.into_iter().enumerate() {
            let all = merged.entry(self.root(index)).or_insert(Group { files: Vec::new(), names: BTreeSet::new() });
            all.files.extend(group.files);
            all.names.extend(group.names);
        }
        merged.values_mut().for_each(|group| group.files.sort_unstable());
        merged.into_values().collect()
    }
}
