//! The images in a folder and their classes, in the order of torchvision's `ImageFolder`.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::ops::ControlFlow::{self, Break, Continue};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::marks::has_image_name;
use crate::error::Result;
use crate::format::rehearsal::rehearse;
use crate::store::Location;
use crate::{memory, watch};

const PURPOSE: &str = "the list of a folder's images";

/// All that lies in a folder, by paths within it.
#[derive(Default)]
pub(super) struct Listing {
    /// Its subfolders in order, each with the images at any depth in it.
    pub folders: Vec<(PathBuf, Vec<PathBuf>)>,
    /// The images beside those.
    pub loose: Vec<PathBuf>,
    /// The files that are not named as images are.
    pub others: Vec<PathBuf>,
}

enum Entry {
    Folder,
    Image,
    Other,
}

impl Listing {
    pub fn of(root: &Location) -> Result<Self> {
        let mut all = Self::default();
        if root.is_far() {
            list_ahead(root)?;
        }
        _ = walk(root, &mut |path, entry| {
            let is_top = path.iter().count() == 1;
            match (entry, all.folders.last_mut()) {
                (Entry::Folder, _) if is_top => all.folders.push((path, Vec::new())),
                (Entry::Folder, _) => {}
                (Entry::Image, Some((_, images))) if !is_top => memory::push(images, path, PURPOSE)?,
                (Entry::Image, _) => memory::push(&mut all.loose, path, PURPOSE)?,
                (Entry::Other, _) => memory::push(&mut all.others, path, PURPOSE)?,
            }
            Ok(Continue(()))
        })?;
        // torchvision sorts the folders by their whole paths as text, which puts `a-b` between `a` and `a/b`.
        fn folder_of(path: &Path) -> Option<&[u8]> {
            path.parent().map(|folder| folder.as_os_str().as_bytes())
        }
        all.folders
            .iter_mut()
            .for_each(|(_, images)| images.sort_by(|one, other| folder_of(one).cmp(&folder_of(other))));
        Ok(all)
    }
}

/// Lists the folders within `root` together.
fn list_ahead(root: &Location) -> Result<()> {
    rehearse(root.names()?.into_iter().map(|name| root.join(name)).filter(Location::is_folder), list_ahead);
    Ok(())
}

/// Some image at any depth in a folder, by its path within that.
pub(in crate::format) fn first_image(root: &Location) -> Result<Option<PathBuf>> {
    let visit = &mut |path, entry| Ok(if matches!(entry, Entry::Image) { Break(path) } else { Continue(()) });
    walk(root, visit).map(ControlFlow::break_value)
}

/// Visits each entry in the order of its name's bytes, and a folder before what is in it. Links are followed, but not
/// back into a folder that they are in.
fn walk(
    root: &Location,
    visit: &mut dyn FnMut(PathBuf, Entry) -> Result<ControlFlow<PathBuf>>,
) -> Result<ControlFlow<PathBuf>> {
    let resolved = |folder: &Location| folder.resolved().as_ref().unwrap_or(folder).path().to_owned();
    let names = |folder: &Location| {
        let mut names = folder.names()?;
        names.retain(|name| !is_resource_fork(name));
        names.sort_unstable();
        Ok::<_, crate::Error>(names.into_iter())
    };
    let mut inside = HashSet::from([resolved(root)]);
    let mut open = vec![(PathBuf::new(), resolved(root), names(root)?)];
    while let Some((folder, real, rest)) = open.last_mut() {
        watch::tick("listing files", 0, 1)?;
        let Some(name) = rest.next() else {
            inside.remove(real);
            open.pop();
            continue;
        };
        let path = folder.join(name);
        let location = root.join(&path);
        let entry = if location.is_folder() {
            let real = resolved(&location);
            if inside.insert(real.clone()) {
                open.push((path.clone(), real, names(&location)?));
            }
            Entry::Folder
        } else if has_image_name(&path) {
            Entry::Image
        } else {
            Entry::Other
        };
        if let Break(found) = visit(path, entry)? {
            return Ok(Break(found));
        }
    }
    Ok(Continue(()))
}

/// What macOS leaves beside a file on other systems' disks, and in its zip archives.
fn is_resource_fork(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b"._") || name == "__MACOSX"
}
