//! Columns that are only in the names of folders, as in `year=2024/`.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::shard::Shard;
use crate::dtype::DType;
use crate::error::{Error, Result, listing, quoted};
use crate::format::locate::Key;
use crate::format::table::{NULLS, TableOptions, Time};
use crate::format::{Array, notes};
use crate::view::{TimeUnit, View};
use crate::watch;

/// The files of one source.
pub(in crate::format) struct Partitioned<'a> {
    pub root: &'a Path,
    pub is_glob: bool,
    /// The keys of each file.
    pub keys: Vec<Vec<Key>>,
    pub shards: &'a mut [Shard],
}

/// What a key's values are, over all files.
enum Type {
    Numbers(DType),
    Times(TimeUnit),
    Text(Arc<[String]>),
    /// With what it holds.
    LeftOut(&'static str),
}

/// Gives each table the keys of its partition as columns.
pub(in crate::format) fn add_keys(sources: &mut [Partitioned], options: &TableOptions) -> Result<()> {
    sources.iter_mut().try_for_each(|source| source.choose(options))?;
    // For each key, its values and whether it must be text or is wanted.
    let mut all = HashMap::<&str, (BTreeSet<&str>, bool, bool)>::new();
    let mut types = HashMap::new();
    for (keys, shard) in sources.iter().flat_map(|source| source.keys.iter().zip(&*source.shards)) {
        for Key { name, value, is_text } in keys {
            let (values, text, wanted) = all.entry(name).or_default();
            values.extend(value.as_deref().filter(|_| shard.rows != Some(0)));
            (*text, *wanted) = (*text || *is_text, *wanted || shard.picked.is_some());
        }
    }
    for (name, (values, is_text, is_picked)) in all {
        types.insert(name.to_owned(), Type::of(name, &values, is_text, is_picked, options));
    }
    for (keys, shard) in sources.iter_mut().flat_map(|source| source.keys.drain(..).zip(&mut *source.shards)) {
        watch::check()?;
        for Key { name, value, .. } in keys {
            match types[&name].array(value.as_deref(), shard.rows.unwrap_or_default()) {
                Ok(array) => shard.arrays.push((name, array)),
                Err(holds) if holds != NULLS && options.times.contains(&name) => {
                    let reason = format!("the partition key {} holds {holds}, and no dates or times", quoted(&name));
                    return Err(Error::format(&shard.path, reason));
                }
                Err(holds) => shard.left_out.push((name, holds.into())),
            }
        }
    }
    Ok(())
}

impl Partitioned<'_> {
    /// Keeps the keys that are to be columns.
    fn choose(&mut self, options: &TableOptions) -> Result<()> {
        let (mut is_asked, mut names) = (!self.is_glob, BTreeSet::new());
        for (keys, shard) in self.keys.iter_mut().zip(&*self.shards) {
            watch::check()?;
            // The file's own column has the type that the writer meant.
            keys.retain(|key| shard.rows.is_some() && shard.names().all(|name| name != key.name));
            keys.retain(|key| shard.picked.as_ref().is_none_or(|picked| *picked == key.name));
            if let Some((_, key)) =
                keys.iter().enumerate().find(|(at, key)| keys[..*at].iter().any(|it| it.name == key.name))
            {
                let reason =
                    format!("two of its folders give the key {}; open the outer one's contents", quoted(&key.name));
                return Err(Error::format(&shard.path, reason));
            }
            is_asked |= shard.picked.is_some();
            for Key { name, .. } in &*keys {
                is_asked |= options.wants(name) || options.times.contains(name);
            }
            keys.retain(|key| !options.skips(&key.name));
            names.extend(keys.iter().map(|key| quoted(&key.name)));
        }
        // A new column would change the features, and the bunches, of programs that read such a glob without it.
        if !is_asked && !names.is_empty() {
            let names = listing(names.into_iter());
            let remedy = "to have them as columns, open this folder itself, or name one in label, codes or times";
            let root = if self.root == Path::new("") { Path::new(".") } else { self.root };
            notes::warn(root, format_args!("a glob is leaving out the keys in its folders' names, {names}; {remedy}"));
            self.keys.iter_mut().for_each(Vec::clear);
        }
        Ok(())
    }
}

impl Type {
    fn of(name: &str, values: &BTreeSet<&str>, is_text: bool, is_picked: bool, options: &TableOptions) -> Self {
        use DType::{Bool, F64, I64, U64};

        let fits = |it: &Self| values.iter().all(|value| it.element(value).is_some());
        // Words such as "nan" and "inf" are numbers only among numbers.
        let has_digits = values.iter().any(|value| value.contains(|letter: char| letter.is_ascii_digit()));
        let numbers = if has_digits { &[I64, U64, F64][..] } else { &[Bool] };
        let numbers = numbers.iter().map(|&dtype| Self::Numbers(dtype)).find(fits);
        let times =
            [TimeUnit::Days, TimeUnit::Microseconds, TimeUnit::Nanoseconds].map(Self::Times).into_iter().find(fits);
        let text = || {
            let classes = BTreeSet::from_iter(values.iter().copied().chain(options.unknown.as_deref()));
            Self::Text(classes.into_iter().map(str::to_owned).collect())
        };
        match (numbers, times) {
            _ if values.is_empty() => Self::LeftOut(NULLS),
            (_, Some(times)) if options.times.iter().any(|it| it == name) => times,
            (Some(_), _) if options.times.iter().any(|it| it == name) => Self::LeftOut("numbers"),
            _ if options.is_text(name) => text(),
            (Some(numbers), _) if !is_text => numbers,
            _ if is_picked || options.wants(name) => text(),
            (_, Some(_)) => Self::LeftOut("dates or times"),
            _ => Self::LeftOut("text"),
        }
    }

    /// A value as an element, in the low bytes, if it is exactly one.
    fn element(&self, value: &str) -> Option<[u8; 8]> {
        let whole = match self {
            Self::Numbers(DType::Bool) => value.to_ascii_lowercase().parse::<bool>().ok()?.into(),
            Self::Numbers(DType::U64) => return value.parse().ok().map(u64::to_le_bytes),
            Self::Numbers(DType::F64) => {
                // An id or a hash must not be rounded, or overflow as an exponent.
                let number = value.parse::<f64>().ok().filter(|it| it.is_finite() || !value.contains(['e', 'E']))?;
                let is_whole = value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
                return (!is_whole || value.parse() == Ok(number as i128)).then(|| number.to_le_bytes());
            }
            Self::Numbers(_) => value.parse().ok()?,
            Self::Times(unit) => Time::of(value).filter(|time| time.unit <= *unit)?.count(*unit)?,
            Self::Text(classes) => classes.binary_search_by(|class| class.as_str().cmp(value)).ok()? as i64,
            Self::LeftOut(_) => return None,
        };
        Some(i64::to_le_bytes(whole))
    }

    /// So many rows of one value, or else what the column holds.
    fn array(&self, value: Option<&str>, rows: u64) -> Result<Array, &'static str> {
        let (dtype, classes, unit) = match self {
            Self::Numbers(dtype) => (*dtype, None, None),
            Self::Times(unit) => (DType::I64, None, Some(*unit)),
            Self::Text(classes) => (DType::I64, Some(classes.clone()), None),
            Self::LeftOut(holds) => return Err(holds),
        };
        let element = value.and_then(|value| self.element(value)).ok_or(NULLS)?;
        let view = View { classes, unit, ..View::filled(rows, dtype.size() as u64, &element[..dtype.size()]) };
        Ok(Array { name: None, dtype, shape: vec![rows], view })
    }
}
