//! The messages of an Arrow file or stream, and the choice of its columns.

use std::path::Path;

use polars_arrow_format::ipc::planus::ReadAsRoot;
use polars_arrow_format::ipc::{Endianness, FooterRef, MessageHeaderRef, MessageRef, SchemaRef};

use super::batch::{Batch, Dictionary, Values};
use super::fault::{Fault, Parsed};
use super::in_place;
use super::marks::MAGIC;
use super::schema::{Node, Place};
use crate::error::Result;
use crate::format::table::{COLUMN_BYTES, Chooser, Heading, Output, check_width, in_parallel};
use crate::format::{OpenOptions, Opened, spill};
use crate::memory;
use crate::store::{Location, Mapped};

const MAX_MESSAGE_BYTES: usize = 100 << 20;

#[derive(Default)]
struct Contents<'a> {
    schema: Option<SchemaRef<'a>>,
    dictionaries: Vec<Dictionary<'a>>,
    /// Each with its first row, and the number of dictionaries that came before it.
    batches: Vec<(Batch<'a>, u64, usize)>,
    rows: u64,
}

pub(super) fn open(location: &Location, options: &OpenOptions) -> Result<Opened> {
    let file = &spill::mapped(location, options)?;
    let path = file.path();
    let contents = Contents::read(file).map_err(|fault| fault.at(path))?;
    let (nodes, mut headings) = contents.choose(path, options).map_err(|fault| fault.at(path))?;
    for (column, (node, heading)) in nodes.iter().zip(&mut headings).enumerate() {
        crate::watch::tick("opening", column as u64, nodes.len() as u64)?;
        let batches = contents.batches.iter().map(|(batch, ..)| batch);
        heading.in_place = in_place::source(file, node, heading, batches, contents.rows)?;
    }
    let converted = Vec::from_iter((0..nodes.len()).filter(|&column| headings[column].in_place.is_none()));
    let output = Output::new(file, contents.rows, headings.clone(), options)?;
    in_parallel(contents.batches.len() * converted.len(), |task| {
        let (batch, first_row, known) = &contents.batches[task / converted.len()];
        let column = converted[task % converted.len()];
        let mut writer = output.writer(column, *first_row..first_row + batch.rows as u64);
        Values::load(&nodes[column], batch, &contents.dictionaries[..*known])
            .and_then(|values| values.copy(0..batch.rows, &headings[column].row_shape, &mut writer))
            .map_err(|fault| fault.at(path))?;
        if Some(&column) == converted.last() {
            let start = batch.body.as_ptr().addr() - file.bytes().as_ptr().addr();
            file.release(start..start + batch.body.len());
        }
        writer.finish()
    })?;
    file.release(0..file.bytes().len());
    file.check()?;
    output.finish().map(Opened::Arrays)
}

impl<'a> Contents<'a> {
    fn read(file: &'a Mapped) -> Parsed<Self> {
        let (mut contents, mut bytes) = (Self::default(), file.bytes());
        if !bytes.starts_with(MAGIC) {
            while contents.message(&mut bytes)? {}
            if !bytes.is_empty() {
                return Err("more bytes follow the end of its stream".into());
            }
            return Ok(contents);
        }
        let (front, length) = bytes.strip_suffix(MAGIC).and_then(<[u8]>::split_last_chunk).ok_or(Fault::CutOff)?;
        let start = front.len().checked_sub(message_bytes(*length)?).ok_or("its footer is longer than it")?;
        let footer = FooterRef::read_as_root(&front[start..])?;
        contents.schema = footer.schema()?;
        for block in [footer.dictionaries()?, footer.record_batches()?].into_iter().flatten().flatten() {
            if !contents.message(&mut bytes.get(block.offset() as usize..).ok_or("a batch lies beyond its end")?)? {
                return Err("a batch is missing".into());
            }
        }
        Ok(contents)
    }

    /// Takes one message off the front of `bytes`. False at the mark that ends a stream.
    fn message(&mut self, bytes: &mut &'a [u8]) -> Parsed<bool> {
        crate::watch::check()?;
        *bytes = bytes.strip_prefix(&[0xFF; 4]).unwrap_or(bytes);
        let (length, rest) = bytes.split_first_chunk().ok_or(Fault::CutOff)?;
        *bytes = rest;
        let header = bytes.split_off(..message_bytes(*length)?).ok_or(Fault::CutOff)?;
        if header.is_empty() {
            return Ok(false);
        }
        let message = MessageRef::read_as_root(header)?;
        let body = bytes.split_off(..message.body_length()? as usize).ok_or(Fault::CutOff)?;
        match message.header()? {
            Some(MessageHeaderRef::Schema(schema)) if self.schema.is_none() => self.schema = Some(schema),
            Some(MessageHeaderRef::DictionaryBatch(header)) => {
                let batch = Batch::new(header.data()?.ok_or("a dictionary has no values")?, body)?;
                let dictionary = Dictionary { id: header.id()?, extends: header.is_delta()?, batch };
                memory::push(&mut self.dictionaries, dictionary, "the list of a table's dictionaries")?;
            }
            Some(MessageHeaderRef::RecordBatch(header)) => {
                let (batch, first_row) = (Batch::new(header, body)?, self.rows);
                self.rows = first_row.checked_add(batch.rows as u64).ok_or("its rows cannot be counted")?;
                memory::push(
                    &mut self.batches,
                    (batch, first_row, self.dictionaries.len()),
                    "the list of a table's batches",
                )?;
            }
            _ => return Err("a message is no part of a table".into()),
        }
        Ok(true)
    }

    fn choose(&self, path: &Path, options: &OpenOptions) -> Parsed<(Vec<Node>, Vec<Heading>)> {
        let schema = self.schema.ok_or("it has no schema")?;
        if schema.endianness()? == Endianness::Big {
            return Err(Fault::Unsupported("it is big-endian; save it again on this machine"));
        }
        let fields = schema.fields()?.ok_or("its schema has no columns")?;
        check_width(path, fields.len())?;
        memory::require(fields.len() * COLUMN_BYTES, "the description of a table's columns")?;
        let mut chooser = Chooser::new(path, options, |name| {
            fields.iter().flatten().any(|field| field.name().ok().flatten() == Some(name))
        });
        let (mut nodes, mut headings, mut next, mut name_bytes) = (Vec::new(), Vec::new(), Place::default(), 0);
        for field in fields {
            let field = field?;
            let (name, node) = (field.name()?.unwrap_or_default(), Node::parse(field, &mut next, 0)?);
            name_bytes += name.len();
            if name_bytes > MAX_MESSAGE_BYTES {
                return Err("its names are longer than its schema".into());
            }
            let Some(mut heading) = chooser.choose(name, node.heading(name))? else { continue };
            if chooser.shape(&mut heading, self.row_shape(&node)?, self.rows)? {
                nodes.push(node);
                headings.push(heading);
            }
        }
        chooser.finish(nodes.len())?;
        Ok((nodes, headings))
    }

    /// The shape of the first row that has one.
    fn row_shape(&self, node: &Node) -> Parsed<Option<Vec<u64>>> {
        if let Some(shape) = node.fixed_shape() {
            return Ok(Some(shape));
        }
        for (batch, _, known) in &self.batches {
            if let Some(shape) = Values::load(node, batch, &self.dictionaries[..*known])?.first_shape(0..batch.rows)? {
                return Ok(Some(shape));
            }
        }
        Ok(None)
    }
}

fn message_bytes(length: [u8; 4]) -> Parsed<usize> {
    match u32::from_le_bytes(length) as usize {
        length @ ..=MAX_MESSAGE_BYTES => Ok(length),
        length => Err(Fault::Limit(format!("a header claims {length} bytes, past the limit of 100 MiB"))),
    }
}
