//! An Arrow file or stream as a table, whose parts are its record batches.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use arrow_array::{ArrayRef, new_empty_array};
use arrow_buffer::Buffer;
use arrow_schema::{DataType, Field, FieldRef, Fields};
use arrow_select::concat::concat;
use bytes::Bytes;

use super::column::{Place, decode};
use super::messages::{Batch, Dictionary, Messages};
use crate::error::Result;
use crate::fork::lock;
use crate::format::batches::{
    Arrays, HUB_KEY, Names, Table, is_worth_placing, leaf_of, read_table, rows_of, stored_rows,
};
use crate::format::guard::guard;
use crate::format::table::{Heading, InPlace, damaged};
use crate::format::{OpenOptions, Opened, spill};
use crate::source::Runs;
use crate::store::{Location, Mapped};
use crate::{memory, watch};

struct Reader<'a> {
    file: &'a Mapped,
    /// All of the file.
    buffer: Buffer,
    fields: Fields,
    /// What Hugging Face says of them.
    hub: Option<String>,
    places: Vec<Place>,
    batches: Vec<Batch<'a>>,
    parts: Vec<Range<u64>>,
    dictionaries: HashMap<i64, Versions<'a>>,
}

/// The dictionaries of one id.
#[derive(Default)]
struct Versions<'a> {
    /// Each is one that replaced the last, with those that then added to it.
    all: Vec<Vec<Dictionary<'a>>>,
    /// The one that was decoded last, with its place.
    latest: Mutex<Option<(usize, ArrayRef)>>,
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let file = &spill::mapped(location, options)?;
    let reader = guard(file.path(), || Reader::new(file))?;
    let arrays = read_table(&reader, Names::new(), reader.hub.as_deref(), options)?;
    file.release(0..file.bytes().len());
    file.check()?;
    Ok(Opened::Arrays(arrays))
}

impl<'a> Reader<'a> {
    fn new(file: &'a Mapped) -> Result<Self> {
        let Messages { schema, dictionaries: listed, batches, .. } = Messages::read(file)?;
        let schema = schema.ok_or_else(|| damaged(file.path(), "it has no schema"))?;
        let (hub, fields) = (schema.metadata.get(HUB_KEY).cloned(), schema.fields);
        let step = |next: &mut Place, field: &FieldRef| Some(std::mem::replace(next, next.after(field.data_type())));
        let places = fields.iter().scan(Place::default(), step).collect();
        let parts = rows_of(file.path(), batches.iter().map(|batch| batch.header.length()))?;
        let mut dictionaries = HashMap::<_, Versions>::new();
        for dictionary in listed {
            let all = &mut dictionaries.entry(dictionary.id).or_default().all;
            match all.last_mut() {
                Some(last) if dictionary.extends => last.push(dictionary),
                _ => all.push(vec![dictionary]),
            }
        }
        let buffer = Bytes::from_owner(file.clone()).into();
        Ok(Self { file, buffer, fields, hub, places, batches, parts, dictionaries })
    }

    fn array(&self, part: usize, column: usize) -> Result<ArrayRef> {
        let (field, leaf) = (&self.fields[column], leaf_of(&self.fields[column]));
        #[expect(deprecated, reason = "the decoder finds a field's dictionary by it")]
        let dictionary = match (leaf.dict_id(), leaf.data_type()) {
            (Some(id), DataType::Dictionary(_, values)) => Some((id, self.dictionary(id, values, part)?)),
            _ => None,
        };
        let batch = (&self.batches[part], self.parts[part].start);
        decode(self.path(), &self.buffer, batch, (field, self.places[column]), dictionary)
    }

    /// The entries that a batch may refer to. Later additions change none of them, so all are joined once.
    fn dictionary(&self, id: i64, values: &DataType, part: usize) -> Result<ArrayRef> {
        let found = self.dictionaries.get(&id).and_then(|versions| {
            Some((versions, versions.all.partition_point(|version| version[0].after <= part).checked_sub(1)?))
        });
        // A batch of nulls needs none.
        let Some((versions, index)) = found else { return Ok(new_empty_array(values)) };
        let mut latest = lock(&versions.latest);
        if let Some((_, entries)) = latest.as_ref().filter(|(at, it)| *at == index && it.data_type() == values) {
            return Ok(Arc::clone(entries));
        }
        let field = Field::new("", values.clone(), true);
        let piece = |it: &Dictionary| {
            watch::check()?;
            decode(self.path(), &self.buffer, (&it.batch, 0), (&field, Place::default()), None)
        };
        let pieces = versions.all[index].iter().map(piece).collect::<Result<Vec<_>>>()?;
        if pieces.len() > 1 {
            let bytes = pieces.iter().map(|piece| piece.to_data().get_slice_memory_size().unwrap_or(0));
            memory::require(bytes.sum(), "an Arrow dictionary")?;
        }
        let entries =
            concat(&Vec::from_iter(pieces.iter().map(AsRef::as_ref))).map_err(|it| damaged(self.path(), it))?;
        Ok(Arc::clone(&latest.insert((index, entries)).1))
    }
}

impl Table for Reader<'_> {
    fn path(&self) -> &Path {
        self.file.path()
    }

    fn bytes(&self) -> u64 {
        self.file.len()
    }

    fn fields(&self) -> &[FieldRef] {
        &self.fields
    }

    fn parts(&self) -> &[Range<u64>] {
        &self.parts
    }

    fn arrays(&self, part: usize, column: usize, _step_rows: usize) -> Result<Arrays<'_>> {
        Ok(Box::new(std::iter::once(self.array(part, column))))
    }

    fn in_place(&self, column: usize, heading: &Heading) -> Result<Option<InPlace>> {
        let rows = self.parts.last().map_or(0, |rows| rows.end);
        let is_worth = |units| is_worth_placing(heading, units, self.parts.len());
        if !(heading.ragged || is_worth(rows)) || self.batches.iter().any(|it| it.codec.is_some()) {
            return Ok(None);
        }
        let (mut runs, mut starts) = (Runs::new(self.file), vec![0]);
        for part in (0..self.parts.len()).filter(|&part| !self.parts[part].is_empty()) {
            watch::check()?;
            let Some(run) = stored_rows(&self.array(part, column)?, heading, &mut starts)? else { return Ok(None) };
            if run.is_empty() {
                continue;
            }
            // The decoder copies a buffer that is not aligned.
            if !self.buffer.as_ptr_range().contains(&run.as_ptr()) {
                return Ok(None);
            }
            runs.push((run.as_ptr().addr() - self.buffer.as_ptr().addr()) as u64, run.len() as u64)?;
        }
        if heading.ragged && !is_worth(starts[starts.len() - 1]) {
            return Ok(None);
        }
        Ok(Some(InPlace { source: Arc::new(runs), starts: heading.ragged.then(|| starts.into()) }))
    }

    fn release(&self, part: usize) {
        self.file.release(self.batches[part].body.clone());
    }
}
