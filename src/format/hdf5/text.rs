//! Datasets of text. Their elements are read as bytes, through our own filters, and those of varying length point into heaps.

use std::collections::hash_map::{Entry, HashMap};

use hdf5_reader::global_heap::GlobalHeapCollection;
use hdf5_reader::io::Cursor;
use hdf5_reader::{Datatype, StringPadding, StringSize, VarLenKind};

use super::element::Element;
use super::fault::{Fault, Parsed, damaged, unread};
use super::reader::{Addressing, Reader};
use super::stored::Stored;
use crate::dtype::DType;
use crate::error::FormatKind;
use crate::source::Request;
use crate::{memory, watch};

/// Twice what gzip can reach. It stops a damaged shape, whose chunks would all pass for unwritten ones.
const MAX_RATIO: u64 = 2048;
const PURPOSE: &str = "an array of text";

pub(super) fn read(reader: &Reader, datatype: &Datatype, mut stored: Stored) -> Parsed<Vec<String>> {
    let (width, padding) = match *datatype {
        Datatype::String { size: StringSize::Fixed(width @ 1..), padding, .. } => (width as usize, Some(padding)),
        Datatype::VarLen { kind: VarLenKind::String, .. } => (8 + usize::from(reader.addressing.offset_size), None),
        _ => return Err(unread("it does not hold text")),
    };
    let fill = stored.fill.take();
    let view = stored.array(&Element { dtype: DType::U8, big_endian: false, shape: vec![width as u64] })?.view;
    if view.bytes() / MAX_RATIO > reader.file.len() {
        let text =
            format!("its text takes {} bytes, past the limit of {MAX_RATIO} times the file's size", view.bytes());
        return Err(Fault::Unread(FormatKind::Limit.because(text)));
    }
    let mut bytes = memory::filled(view.bytes() as usize, 0, PURPOSE)?;
    view.source().read(&mut [Request { offset: 0, out: &mut bytes }])?;

    let mut heaps = Heaps { reader, read: HashMap::new(), left_bytes: reader.file.len() };
    if padding.is_none() {
        heaps.fetch(bytes.chunks_exact(width));
    }
    let mut text = |element: &[u8]| -> Parsed<String> {
        let bytes = match padding {
            Some(padding) => unpadded(element, padding),
            None => unpadded(heaps.get(element)?, StringPadding::NullTerminate),
        };
        String::from_utf8(memory::concat(&[bytes], PURPOSE)?).map_err(|_| unread("its text is not UTF-8; save it so"))
    };
    let has_gaps = || stored.may_have_gaps() && bytes.chunks_exact(width).any(|it| it.iter().all(|&byte| byte == 0));
    if fill.is_some_and(|fill| has_gaps() && !text(&fill).is_ok_and(|it| it.is_empty())) {
        return Err(unread("it is text with a fill value, and not all of it was written; write every element"));
    }
    let mut all = Vec::new();
    memory::reserve(&mut all, bytes.len() / width, PURPOSE)?;
    for element in bytes.chunks_exact(width) {
        watch::check_turn(all.len() as u64)?;
        all.push(text(element)?);
    }
    Ok(all)
}

fn unpadded(bytes: &[u8], padding: StringPadding) -> &[u8] {
    let before = |pad: &[u8]| bytes.iter().rposition(|byte| !pad.contains(byte)).map_or(0, |last| last + 1);
    &bytes[..match padding {
        StringPadding::NullTerminate => bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()),
        StringPadding::NullPad => before(b"\0"),
        StringPadding::SpacePad => before(b" \0"),
    }]
}

struct Heaps<'a> {
    reader: &'a Reader,
    read: HashMap<u64, GlobalHeapCollection>,
    /// Each element has its own text, so all of it fits in the file.
    left_bytes: u64,
}

impl Heaps<'_> {
    /// An element's length, its heap's address and its number there.
    fn parts(&self, element: &[u8]) -> Parsed<(u32, u64, u32)> {
        let mut cursor = Cursor::new(element);
        Ok((cursor.read_u32_le()?, cursor.read_offset(self.reader.addressing.offset_size)?, cursor.read_u32_le()?))
    }

    fn fetch<'e>(&self, elements: impl Iterator<Item = &'e [u8]>) {
        const AHEAD: usize = 1024;
        let mut last = 0;
        let addresses = elements.filter_map(|element| Some(self.parts(element).ok()?.1));
        self.reader.fetch(addresses.filter(|&address| std::mem::replace(&mut last, address) != address).take(AHEAD));
    }

    fn get(&mut self, element: &[u8]) -> Parsed<&[u8]> {
        let (bytes @ 1.., address, number) = self.parts(element)? else { return Ok(&[]) };
        self.left_bytes =
            self.left_bytes.checked_sub(bytes.into()).ok_or_else(|| damaged("its text is longer than the file"))?;
        let Addressing { offset_size, length_size, .. } = self.reader.addressing;
        let heap = match self.read.entry(address) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                new.insert(GlobalHeapCollection::parse_at_storage(self.reader, address, offset_size, length_size)?)
            }
        };
        let text = u16::try_from(number).ok().and_then(|number| heap.get_object(number)?.data.get(..bytes as usize));
        text.ok_or_else(|| damaged(format!("the heap at address {address} lacks text {number}, of {bytes} bytes")))
    }
}
