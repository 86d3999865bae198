//! A Zarr group of AnnData, which means its members as a folder means its files.

use super::file::DataFile;
use super::natural::sort_naturally;
use crate::error::Result;
use crate::format::rehearsal::rehearse;
use crate::format::{folders, zarr};
use crate::store::Location;
use crate::watch;

/// Puts the members of each such group in its place.
pub(super) fn spread(files: &mut Vec<DataFile>) -> Result<()> {
    let members = |it: &Location| Ok((it.is_folder() && folders::is_zarr(it)).then(|| zarr::shards(it).ok()).flatten());
    rehearse(files.iter().map(|file| file.location.clone()), members);
    for file in std::mem::take(files) {
        watch::check()?;
        let folder = &file.location;
        // Opening it reports any fault, unless that lies beside the array that is picked.
        let names = members(folder)?;
        let mut paths = Vec::from_iter(names.into_iter().flatten().map(|name| folder.path().join(name)));
        sort_naturally(&mut paths)?;
        files.extend(paths.iter().map(|path| DataFile { keys: file.keys.clone(), ..DataFile::new(folder.at(path)) }));
        files.extend(paths.is_empty().then_some(file));
    }
    Ok(())
}
