//! The names in a group. The crate's own list drops links that it cannot follow, and fails whole on one virtual dataset.

use std::collections::BTreeMap;

use hdf5_reader::Storage;
use hdf5_reader::btree_v1::collect_btree_v1_leaves_storage;
use hdf5_reader::btree_v2::{BTreeV2Header, BTreeV2Record, collect_btree_v2_records_storage};
use hdf5_reader::fractal_heap::{FractalHeap, FractalHeapDirectBlockCache};
use hdf5_reader::io::Cursor;
use hdf5_reader::local_heap::LocalHeap;
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::link::{self, LinkTarget};
use hdf5_reader::messages::link_info::LinkInfoMessage;
use hdf5_reader::messages::symbol_table_msg::SymbolTableMessage;
use hdf5_reader::object_header::ObjectHeader;
use hdf5_reader::symbol_table::SymbolTableNode;

use super::fault::{Parsed, damaged};
use super::reader::{Addressing, Reader};
use crate::error::quoted;

pub(super) type Links = BTreeMap<String, LinkTarget>;

pub(super) fn of_group(reader: &Reader, header: &ObjectHeader) -> Parsed<Links> {
    let mut links = Links::new();
    for message in &header.messages {
        match message {
            HdfMessage::Link(link) => add(&mut links, link.name.clone(), link.target.clone())?,
            HdfMessage::SymbolTable(table) => in_symbol_table(reader, table, &mut links)?,
            HdfMessage::LinkInfo(info) if !reader.addressing.is_undefined(info.fractal_heap_address) => {
                in_heap(reader, info, &mut links)?;
            }
            _ => {}
        }
    }
    Ok(links)
}

fn add(links: &mut Links, name: String, target: LinkTarget) -> Parsed<()> {
    if name.is_empty() || name.contains('/') || links.contains_key(&name) {
        return Err(damaged(format!("the name {} is empty, has a slash or comes twice", quoted(&name))));
    }
    links.insert(name, target);
    Ok(())
}

/// Those of a group in the oldest format.
fn in_symbol_table(reader: &Reader, table: &SymbolTableMessage, links: &mut Links) -> Parsed<()> {
    const HEAD_BYTES: usize = 8;
    const SOFT_LINK: u32 = 2;
    let Addressing { offset_size, length_size, .. } = reader.addressing;
    let heap = LocalHeap::parse_at_storage(reader, table.heap_address, offset_size, length_size)?;
    let names = reader.read_range(heap.data_segment_address, heap.data_segment_size as usize)?;
    let mut left_bytes = names.len();
    let mut text_at = |offset| -> Parsed<String> {
        let mut cursor = Cursor::new(&names);
        cursor.set_position(offset);
        let text = cursor.read_null_terminated_string()?;
        left_bytes = left_bytes.checked_sub(text.len()).ok_or_else(|| damaged("its names overlap"))?;
        Ok(text)
    };
    let nodes =
        collect_btree_v1_leaves_storage(reader, table.btree_address, offset_size, length_size, None, &[], None)?;
    reader.fetch(nodes.iter().map(|&(_, address)| address));
    for (_, address) in nodes {
        let head = reader.read_range(address, HEAD_BYTES)?;
        let entries = usize::from(u16::from_le_bytes([head[6], head[7]]));
        let node = reader.read_range(address, HEAD_BYTES + entries * (2 * usize::from(offset_size) + 24))?;
        for entry in SymbolTableNode::parse(&mut Cursor::new(&node), offset_size, length_size)?.entries {
            let target = match entry.cache_type {
                SOFT_LINK => LinkTarget::Soft { path: text_at(Cursor::new(&entry.scratch).read_u32_le()?.into())? },
                _ => LinkTarget::Hard { address: entry.object_header_address },
            };
            add(links, text_at(entry.link_name_offset)?, target)?;
        }
    }
    Ok(())
}

/// Those of a newer group that has many.
fn in_heap(reader: &Reader, info: &LinkInfoMessage, links: &mut Links) -> Parsed<()> {
    let Addressing { offset_size, length_size, .. } = reader.addressing;
    let heap = FractalHeap::parse_at_storage(reader, info.fractal_heap_address, offset_size, length_size)?;
    let tree = BTreeV2Header::parse_at_storage(reader, info.btree_name_index_address, offset_size, length_size)?;
    let mut blocks = FractalHeapDirectBlockCache::default();
    for record in collect_btree_v2_records_storage(reader, &tree, offset_size, length_size, None, &[], None)? {
        let BTreeV2Record::LinkNameHash { heap_id, .. } = record else {
            return Err(damaged("its index of names holds something else"));
        };
        // Each lookup reads the heap's upper levels again.
        let pass = reader.pass(reader.addressing);
        let bytes = heap.get_object_storage_cached(&heap_id, &pass, offset_size, length_size, &mut blocks)?;
        let link = link::parse(&mut Cursor::new(&bytes), offset_size, length_size, bytes.len())?;
        add(links, link.name, link.target)?;
    }
    Ok(())
}
