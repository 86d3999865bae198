//! What lies at an address, from memory where it can be, and with few requests where not.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use super::address::Address;
use super::client::{Client, Target};
use super::fault::Fault;
use super::listing::{self, Listed};
use super::memory::{Entry, Listing, Memory};
use super::runtime::wait;
use super::versioned::{Description, describe};
use crate::error::{Error, Result};
use crate::fork::{PerProcess, lock};
use crate::store::StorageOptions;

/// What all the sources of one opening share.
pub(super) struct Lookup {
    options: StorageOptions,
    clients: PerProcess<Mutex<HashMap<String, Arc<Client>>>>,
    memory: PerProcess<Mutex<Memory>>,
    is_settled: AtomicBool,
}

impl Lookup {
    pub fn new(options: StorageOptions) -> Self {
        Self { options, clients: PerProcess::new(), memory: PerProcess::new(), is_settled: AtomicBool::new(false) }
    }

    pub fn client(&self, address: &Address) -> Result<Arc<Client>, Fault> {
        let mut clients = lock(self.clients.get());
        if !clients.contains_key(&address.root) {
            clients.insert(address.root.clone(), Arc::new(Client::new(address, &self.options)?));
        }
        Ok(clients[&address.root].clone())
    }

    /// Once the opening is over, the memory is always empty.
    pub fn remembering<T>(&self, work: impl FnOnce(&mut Memory) -> T) -> T {
        if self.is_settled.load(Relaxed) { work(&mut Memory::default()) } else { work(&mut lock(self.memory.get())) }
    }

    /// As [`Store::settle`](crate::store::Store::settle).
    pub fn settle(&self, failure: Option<&Error>) -> Result<()> {
        let memory = self.remembering(std::mem::take);
        self.is_settled.store(true, Relaxed);
        if matches!(failure, Some(Error::Stopped)) {
            return Ok(());
        }
        if let Some((address, fault)) = memory.failure {
            return Err(fault.at(address.path()));
        }
        // Without the right to list, S3 says 403 of a key that is not there, so this need not be a fault.
        let is_told = matches!(failure, Some(Error::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied);
        if let Some((address, fault)) = memory.refusal.filter(|_| !is_told) {
            log::warn!("going on as if there were no {:?}, though that is not known: {fault}", address.path());
        }
        Ok(())
    }

    /// Notes a fault that the asker may take for a no. After a failure the opening is lost, so nothing more is asked.
    pub fn noting<T>(&self, address: &Address, ask: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
        if let Some((_, fault)) = self.remembering(|memory| memory.failure.clone()) {
            return Err(fault);
        }
        ask().inspect_err(|fault| {
            self.remembering(|memory| {
                let first = match fault.kind {
                    ErrorKind::NotFound | ErrorKind::Unsupported | ErrorKind::Interrupted => return,
                    ErrorKind::PermissionDenied => &mut memory.refusal,
                    _ => &mut memory.failure,
                };
                first.get_or_insert_with(|| (address.clone(), fault.clone()));
            });
        })
    }

    /// Notes a read that failed for good. Whoever only looked into the file may take it for one of another kind.
    pub fn note_unread(&self, address: &Address, fault: &Fault) {
        self.remembering(|memory| _ = memory.failure.get_or_insert_with(|| (address.clone(), fault.clone())));
    }

    /// `path` tells whether it was spelled as a folder.
    pub fn entry(&self, target: &Target, path: &Path) -> Result<Entry, Fault> {
        let is_folder = target.address.key.is_empty() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if is_folder && target.url.is_some() {
            return Ok(Entry::Folder);
        }
        if let Some(known) = self.remembering(|memory| memory.entry(&target.address)) {
            return known;
        }
        let file = if is_folder { Err(Fault::missing()) } else { wait(describe(target.clone()))? };
        let answer = match file {
            Ok(file) if file.length != Some(0) => Ok(Entry::File(file)),
            Err(fault) if !fault.is_missing() && !fault.is_refusal() => Err(fault),
            file if target.url.is_some() => file.map(Entry::File),
            file => self.folder_or(target, file),
        };
        // That there is no such folder says nothing of a file of its name.
        if answer.as_ref().err().is_none_or(|fault| !is_folder && (fault.is_missing() || fault.is_refusal())) {
            self.remembering(|memory| memory.keep(target.address.clone(), answer.clone()));
        }
        answer
    }

    /// A key that is missing, refused or empty may be a prefix.
    fn folder_or(&self, target: &Target, file: Result<Description, Fault>) -> Result<Entry, Fault> {
        let listed = match wait(listing::list(target.clone(), String::new(), false))? {
            Ok(listed) => listed,
            Err(fault) if !fault.is_refusal() => return Err(fault),
            Err(refusal) => {
                let unlisted = match file {
                    Ok(empty) => return Ok(Entry::File(empty)),
                    Err(fault) if fault.is_refusal() => {
                        format!("{fault}; listing is refused too, so it may be missing")
                    }
                    Err(_) => format!("no object has this key, and as a prefix its {refusal}"),
                };
                return Err(Fault { text: unlisted, ..refusal });
            }
        };
        let Listed { entries, is_marked, is_whole } = listed;
        let is_folder = is_marked || !entries.is_empty() || target.address.key.is_empty();
        if is_whole {
            self.remembering(|memory| memory.keep_listing(target.address.clone(), Arc::new(entries)));
        }
        match (file, target.address.parent()) {
            _ if is_folder => Ok(Entry::Folder),
            // A right to list only some prefixes also makes S3 say 403 of a missing key.
            (Err(refusal), Some((address, name))) if refusal.is_refusal() => {
                let beside = wait(listing::list(Target { address, ..target.clone() }, name.into(), false))?;
                Err(if beside.is_ok_and(|it| !it.entries.contains_key(name)) { Fault::missing() } else { refusal })
            }
            (file, _) => file.map(Entry::File),
        }
    }

    /// An object's description, with at most one request.
    pub fn file(&self, target: &Target) -> Result<Description, Fault> {
        match self.remembering(|memory| memory.entry(&target.address)) {
            Some(Ok(Entry::File(file))) if file.tag.text().is_some() || !file.start.is_empty() => Ok(file),
            // A refusal may have been that of the listing alone.
            Some(Err(fault)) if fault.is_missing() => Err(fault),
            _ => {
                let file = wait(describe(target.clone()))??;
                // An empty one may only mark a folder.
                if file.length != Some(0) {
                    self.remembering(|memory| memory.keep(target.address.clone(), Ok(Entry::File(file.clone()))));
                }
                Ok(file)
            }
        }
    }

    /// A folder's entries, or at least those whose names begin with `start`.
    pub fn listing(&self, folder: &Target, start: &str) -> Result<Arc<Listing>, Fault> {
        if let Some(known) = self.remembering(|memory| memory.listing(&folder.address)).filter(|_| folder.url.is_none())
        {
            return Ok(known);
        }
        let entries = Arc::new(wait(listing::list(folder.clone(), start.into(), true))??.entries);
        self.remembering(|memory| match start {
            "" => memory.keep_listing(folder.address.clone(), entries.clone()),
            _ => entries.iter().for_each(|(name, entry)| memory.keep(folder.address.join(name), Ok(entry.clone()))),
        });
        Ok(entries)
    }
}
