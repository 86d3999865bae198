//! How a dataset's bytes lie in the file, and the array that reads them.

use std::ops::Range;
use std::sync::Mutex;

use hdf5_reader::io::Cursor;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::dataspace::{DataspaceMessage, DataspaceType};
use hdf5_reader::messages::filter_pipeline::FilterDescription;
use hdf5_reader::messages::layout::{self, DataLayout};
use hdf5_reader::object_header::ObjectHeader;
use hdf5_reader::{Storage, StorageBuffer};

use super::element::Element;
use super::fault::{Fault, Parsed, damaged, unread};
use super::index::Index;
use super::places::Located;
use super::reader::{Addressing, Reader};
use crate::codec::Filter;
use crate::error::{Result, quoted};
use crate::fork::lock;
use crate::format::grid::Grid;
use crate::format::swapped::from_big_endian;
use crate::format::{Array, array_bytes};
use crate::source::{Backing, Extent, Plain, Request, Source};
use crate::tile::Tile;

pub(super) struct Stored {
    reader: Reader,
    path: String,
    /// Of its header.
    address: u64,
    space: DataspaceMessage,
    layout: DataLayout,
    filters: Vec<FilterDescription>,
    /// One element, as stored, for those that were never written. None means zeros.
    pub fill: Option<Vec<u8>>,
}

impl Stored {
    pub fn new(reader: Reader, path: &str, address: u64, header: &ObjectHeader) -> Parsed<Self> {
        let (mut space, mut layout, mut filters, mut fill) = (None, None, Vec::new(), None);
        for message in &header.messages {
            match message {
                HdfMessage::Dataspace(it) => space = Some(it.clone()),
                HdfMessage::DataLayout(it) => layout = Some(it.layout.clone()),
                HdfMessage::FilterPipeline(it) => filters = it.filters.clone(),
                HdfMessage::FillValue(it) => fill = fill.or_else(|| it.value.clone()),
                HdfMessage::ExternalFiles(_) => {
                    return Err(unread(
                        "its values are in external storage, which is not followed; open that file as raw rows, or \
                         copy them into this one",
                    ));
                }
                _ => {}
            }
        }
        let (space, layout) = space.zip(layout).ok_or_else(|| damaged("it has no shape or no layout"))?;
        if space.dataspace_type == DataspaceType::Null {
            return Err(unread("it has no shape and no values"));
        }
        if let Some(most) =
            space.max_dims.as_ref().filter(|it| it.iter().zip(&space.dims).any(|(most, now)| now > most))
        {
            return Err(damaged(format!("its shape {:?} is past its own maximum of {most:?}", space.dims)));
        }
        Ok(Self { reader, path: path.into(), address, space, layout, filters, fill })
    }

    /// Whether some of its elements may never have been given a place.
    pub fn may_have_gaps(&self) -> bool {
        match self.layout {
            DataLayout::Compact { .. } => false,
            DataLayout::Contiguous { address, .. } => self.reader.addressing.is_undefined(address),
            DataLayout::Chunked { .. } => true,
        }
    }

    pub fn array(&self, element: &Element) -> Parsed<Array> {
        let (dtype, shape) = (element.dtype, [&self.space.dims[..], &element.shape].concat());
        let bytes = array_bytes(dtype, &shape).map_err(Fault::Unread)?;
        let array = match &self.layout {
            _ if bytes == 0 => Array::dense(dtype, shape, Repeated(vec![0])),
            DataLayout::Chunked { .. } => return self.grid(element, shape)?.into_array().map_err(Fault::Unread),
            DataLayout::Contiguous { .. } if self.may_have_gaps() => {
                return Ok(Array::dense(dtype, shape, Repeated(self.fill_number(element)?)));
            }
            &DataLayout::Contiguous { address, size } if size == bytes => {
                if address.checked_add(size).is_none_or(|end| end > self.reader.len()) {
                    return Err(damaged(format!("its {size} bytes at address {address} lie past the file's end")));
                }
                Array::in_file(&self.reader.file, self.reader.addressing.base + address, dtype, shape)?
            }
            DataLayout::Compact { data } if data.len() as u64 == bytes => {
                Array::dense(dtype, shape, Plain(Tile::from_vec(data.clone(), bytes, 1)?.into()))
            }
            _ => return Err(damaged(format!("it does not have the {bytes} bytes of {dtype} {shape:?}"))),
        };
        Ok(if element.big_endian { from_big_endian(array) } else { array })
    }

    /// Little-endian.
    fn fill_number(&self, element: &Element) -> Parsed<Vec<u8>> {
        let size = element.dtype.size();
        let Some(fill) = &self.fill else { return Ok(vec![0; size]) };
        if fill.len() as u64 != element.bytes() {
            return Err(damaged(format!(
                "its fill value has {} bytes, and an element {}",
                fill.len(),
                element.bytes()
            )));
        }
        let mut number = fill[..size].to_vec();
        if fill.chunks(size).any(|it| it != number) {
            return Err(unread("its fill value is an array of different numbers; save it with a plain type"));
        }
        if element.big_endian {
            number.reverse();
        }
        Ok(number)
    }

    fn grid(&self, element: &Element, shape: Vec<u64>) -> Parsed<Grid> {
        let DataLayout::Chunked { address, dims, element_size, chunk_indexing } = &self.layout else {
            unreachable!("only chunks make a grid")
        };
        // The newer layouts give an element's size as a last axis.
        let (chunk, size) = match dims.split_last() {
            Some((&size, chunk)) if chunk_indexing.is_some() => (chunk, size),
            _ => (&dims[..], *element_size),
        };
        if chunk.len() != self.space.dims.len() || chunk.contains(&0) || u64::from(size) != element.bytes() {
            return Err(damaged(format!("chunks of {chunk:?} elements of {size} bytes do not fit {shape:?}")));
        }
        let chunk_shape = Vec::from_iter(chunk.iter().map(|&axis| axis.into()).chain(element.shape.iter().copied()));
        let filters = self.filters.iter().map(|it| filter(it, size)).collect::<Parsed<Vec<_>>>()?;
        let index = Index {
            kind: chunk_indexing.clone(),
            address: *address,
            shape: self.space.dims.clone(),
            max_shape: self.space.max_dims.clone().unwrap_or_else(|| self.space.dims.clone()),
            chunk_shape: chunk.into(),
            element_bytes: size,
            chunk_bytes: array_bytes(element.dtype, &chunk_shape).map_err(Fault::Unread)?,
            is_filtered: !filters.is_empty(),
            has_raw_edges: chunk_indexing.is_some() && !filters.is_empty() && self.has_raw_edges(*address)?,
        };
        Ok(Grid {
            name: self.path.clone(),
            dtype: element.dtype,
            axes: (0..shape.len()).collect(),
            shape,
            chunk_shape,
            big_endian: element.big_endian,
            fill: self.fill_number(element)?,
            filters,
            places: Box::new(Located::new(&self.reader, &self.path, index)),
        })
    }

    /// Whether chunks that reach past the edge skip the filters, as after `H5Pset_chunk_opts`. The crate drops that flag,
    /// so we look among the header's bytes for a layout message that has it and names the same index.
    fn has_raw_edges(&self, index: u64) -> Parsed<bool> {
        let Addressing { offset_size, length_size, .. } = self.reader.addressing;
        let header = Recorded { reader: &self.reader, parts: Mutex::default() };
        ObjectHeader::parse_at_storage(&header, self.address, offset_size, length_size)?;
        let is_flagged = |bytes: &[u8]| {
            let parsed = || layout::parse(&mut Cursor::new(bytes), offset_size, length_size, 0).map(|it| it.layout);
            matches!(bytes, [4 | 5, 2, 1 | 3, ..])
                && matches!(parsed(), Ok(DataLayout::Chunked { address, .. }) if address == index)
        };
        Ok(lock(&header.parts).iter().any(|part| (0..part.len()).any(|start| is_flagged(&part[start..]))))
    }
}

/// By the numbers that The HDF Group has registered.
fn filter(filter: &FilterDescription, element_bytes: u32) -> Parsed<Filter> {
    let name = match filter.id {
        1 => return Ok(Filter::Zlib),
        2 if filter.client_data.first().is_none_or(|&width| width > 0) => {
            return Ok(Filter::Shuffle(*filter.client_data.first().unwrap_or(&element_bytes) as usize));
        }
        3 => return Ok(Filter::Fletcher32),
        32000 => return Ok(Filter::Lzf),
        32001 => return Ok(Filter::Blosc),
        32004 => return Ok(Filter::Lz4Hdf5),
        32015 => return Ok(Filter::Zstd),
        2 => return Err(damaged("it is shuffled by elements of no bytes")),
        4 => "szip",
        5 => "nbit",
        6 => "scaleoffset",
        _ => filter.name.as_deref().and_then(|name| name.split(';').next()).unwrap_or("unnamed"),
    };
    Err(unread(format!(
        "it uses filter {}, {}, which is not read; save it with gzip, LZF, Blosc, zstd or lz4, as by `h5repack -f GZIP=4`",
        filter.id,
        quoted(name)
    )))
}

/// Keeps what is read through it.
struct Recorded<'a> {
    reader: &'a Reader,
    parts: Mutex<Vec<StorageBuffer>>,
}

impl Storage for Recorded<'_> {
    fn len(&self) -> u64 {
        self.reader.len()
    }

    fn read_range(&self, address: u64, bytes: usize) -> hdf5_reader::error::Result<StorageBuffer> {
        self.reader.read_range(address, bytes).inspect(|part| lock(&self.parts).push(part.clone()))
    }
}

/// One number over and over.
#[derive(Debug)]
struct Repeated(Vec<u8>);

impl Source for Repeated {
    fn read(&self, requests: &mut [Request]) -> Result<()> {
        for Request { offset, out } in requests {
            let bytes = self.0.iter().cycle().skip(*offset as usize % self.0.len());
            out.iter_mut().zip(bytes).for_each(|(out, &byte)| *out = byte);
        }
        Ok(())
    }

    fn backing<'a>(&'a self, _: &[Range<u64>], _: &mut Backing<'a>) -> Result<()> {
        Ok(())
    }

    fn extents(&self) -> Result<Option<Vec<Extent>>> {
        Ok(None)
    }
}
