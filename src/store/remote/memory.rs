//! What servers have said during one opening, so that formats may ask as freely as of a disk.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bytes::Bytes;

use super::address::Address;
use super::fault::Fault;
use super::versioned::Description;
use crate::store::File;

/// Past these, nothing more is remembered. An entry takes about 250 bytes.
const MOST_ENTRIES: usize = 2_000_000;
const MOST_START_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub(super) enum Entry {
    File(Description),
    Folder,
}

/// A folder's entries by name.
pub(super) type Listing = BTreeMap<String, Entry>;

#[derive(Default)]
pub(super) struct Memory {
    /// The listings that are whole.
    listings: HashMap<Address, Arc<Listing>>,
    /// A fault here says that it is missing or refused.
    answers: HashMap<Address, Result<Entry, Fault>>,
    /// Each would otherwise be downloaded whenever it is looked into.
    pub downloads: HashMap<Address, Arc<File>>,
    entries: usize,
    start_bytes: usize,
    /// The first question that a failing server left open. Its asker may have taken that for a no.
    pub failure: Option<(Address, Fault)>,
    /// The first question that a server refused.
    pub refusal: Option<(Address, Fault)>,
}

impl Memory {
    pub fn entry(&self, address: &Address) -> Option<Result<Entry, Fault>> {
        if let Some(answer) = self.answers.get(address) {
            return Some(answer.clone());
        }
        let (folder, name) = address.parent()?;
        if let Some(listing) = self.listings.get(&folder) {
            return Some(listing.get(name).cloned().ok_or_else(Fault::missing));
        }
        // A web server has files in folders that it knows nothing of.
        self.entry(&folder).filter(|it| !address.is_web() && it.as_ref().is_err_and(Fault::is_missing))
    }

    pub fn listing(&self, folder: &Address) -> Option<Arc<Listing>> {
        let is_missing = || self.entry(folder).is_some_and(|it| it.is_err_and(|fault| fault.is_missing()));
        self.listings.get(folder).cloned().or_else(|| is_missing().then(Arc::default))
    }

    pub fn keep(&mut self, address: Address, mut answer: Result<Entry, Fault>) {
        if !self.has_room(1) {
            return;
        }
        if let Ok(Entry::File(description)) = &mut answer {
            self.start_bytes += description.start.len();
            if self.start_bytes > MOST_START_BYTES {
                description.start = Bytes::new();
            }
        }
        // Where nothing can be listed, this is how a folder comes to be known.
        if let Some((folder, _)) = address.parent().filter(|_| answer.is_ok()) {
            match self.entry(&folder) {
                Some(Ok(Entry::Folder)) => {}
                // From a web server, that was a page which shows the folder.
                Some(Ok(Entry::File(_))) if !address.is_web() => {}
                _ => self.keep(folder, Ok(Entry::Folder)),
            }
        }
        self.answers.insert(address, answer);
    }

    pub fn keep_listing(&mut self, folder: Address, listing: Arc<Listing>) {
        if self.has_room(listing.len() + 1) {
            self.listings.insert(folder, listing);
        }
    }

    /// After a write.
    pub fn forget(&mut self) {
        *self = Self { failure: self.failure.take(), refusal: self.refusal.take(), ..Self::default() };
    }

    fn has_room(&mut self, entries: usize) -> bool {
        let has_room = self.entries + entries <= MOST_ENTRIES;
        self.entries += if has_room { entries } else { 0 };
        has_room
    }
}
