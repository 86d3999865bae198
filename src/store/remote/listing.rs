//! A bucket's keys as folders, a page at a time.

use std::io::ErrorKind;

use bytes::Bytes;
use object_store::list::PaginatedListOptions;

use super::client::Target;
use super::fault::Fault;
use super::memory::{Entry, Listing};
use super::transport::Tag;
use super::versioned::Description;

/// Entries of one folder.
#[derive(Default)]
pub(super) struct Listed {
    pub entries: Listing,
    /// Whether the folder has an empty object that marks it, as consoles make them.
    pub is_marked: bool,
    pub is_whole: bool,
}

/// The entries of a folder whose names begin with `start`. Unless it `wants_all`, it ends at the first page that has any.
pub(super) async fn list(folder: Target, start: String, wants_all: bool) -> Result<Listed, Fault> {
    if folder.url.is_some() {
        let remedy = "name each file, or the head of a packed set";
        return Err(Fault::lasting(ErrorKind::Unsupported, format!("plain HTTP has no listings; {remedy}")));
    }
    let (limits, bucket, inside) = (folder.client.limits(), folder.client.bucket().await?, folder.address.prefix());
    let prefix = format!("{inside}{start}");
    let prefix = Some(&*prefix).filter(|prefix| !prefix.is_empty());
    let (mut listed, mut page_token) = (Listed::default(), None);
    loop {
        let options = &PaginatedListOptions { delimiter: Some("/".into()), page_token, ..Default::default() };
        let ask = || bucket.ask(move |api| async move { api.list_paginated(prefix, options.clone()).await });
        let page = limits.retrying(|| async { limits.timed(ask()).await? }).await;
        let page = page.map_err(|fault| Fault { text: format!("listing failed: {fault}"), ..fault })?;
        for object in page.result.objects {
            let Some(name) = object.location.as_ref().strip_prefix(&inside) else {
                listed.is_marked = true;
                continue;
            };
            let tag = Tag::of(object.e_tag.as_deref(), None);
            let file = Description { length: Some(object.size), tag, start: Bytes::new(), has_ranges: true };
            listed.add(name, Entry::File(file));
        }
        for prefix in page.result.common_prefixes {
            prefix.as_ref().strip_prefix(&inside).into_iter().for_each(|name| listed.add(name, Entry::Folder));
        }
        page_token = page.page_token.filter(|token| !token.is_empty());
        listed.is_whole = page_token.is_none();
        if listed.is_whole || !(wants_all || listed.entries.is_empty()) {
            return Ok(listed);
        }
        if page_token == options.page_token {
            return Err(Fault::lasting(ErrorKind::InvalidData, "the server's listing gives the same page again"));
        }
    }
}

impl Listed {
    /// A name may be both an object and a prefix. It is then a file, unless that is empty and only marks the folder.
    fn add(&mut self, name: &str, entry: Entry) {
        let rank = |entry: &Entry| match entry {
            Entry::File(file) if file.length == Some(0) => 0,
            Entry::Folder => 1,
            Entry::File(_) => 2,
        };
        if self.entries.get(name).is_none_or(|known| rank(known) < rank(&entry)) {
            self.entries.insert(name.into(), entry);
        }
    }
}
