//! A folder of images as the columns `images` and `labels`.

use std::borrow::Cow;
use std::collections::HashSet;
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::canvas::{Canvas, coded, file_names};
use super::listing::{Listing, first_image};
use super::marks::{Codec, Fault};
use super::options::IMAGES;
use super::pixels;
use crate::error::{Error, FormatKind, Result, listing};
use crate::format::rehearsal::{fetch, rehearse};
use crate::format::shards::split_named;
use crate::format::{Format, OpenOptions, Opened, Told, notes};
use crate::store::{Kind, Location};
use crate::{memory, watch};

const LABELS: &str = "labels";
const MAX_FILE_BYTES: u64 = 1 << 30;
/// The far files that are on their way while one is decoded.
const AHEAD_FILES: u64 = 64;

/// Nothing marks such a folder, so it is not in the list of formats. It is taken for one where a size is given.
pub(in crate::format) const FOLDER: Format =
    Format { name: "images", extensions: &[], told: Told::Folder { whole: |_| false, data: |_| false }, open };

/// Fails if a folder without data files holds images. `otherwise` is what else its user could do.
pub(in crate::format) fn refuse_unsized(folder: &Location, otherwise: &str) -> Result<()> {
    // A subfolder that cannot be listed says nothing against the caller's own error.
    let Some(image) = first_image(folder).ok().flatten() else { return watch::check() };
    pixels::require(folder.path())?;
    Err(Error::format(
        folder,
        FormatKind::Missing.because(format!(
            "the folder holds no data files, but images such as {image:?}; give them a size, as in --image-size 64x64 \
             (image_size=(64, 64)). For other data, {otherwise}"
        )),
    ))
}

fn open(root: &Location, options: &OpenOptions) -> Result<Opened> {
    let shape = options.image_shape(IMAGES).expect("a folder is taken for images only where they have a size");
    options.ask_to_convert()?;
    let mut all = Listing::of(root)?;
    warn_of_misnamed(root, &all.others)?;
    let classes = keep_classes(root.path(), &mut all)?;
    // A test set's classes are checked against those of its training set.
    if let ([only], None) = (&classes[..], &options.table.like) {
        let text = "is the only class; if it is none, open it instead";
        notes::warn(root.path(), format_args!("its one subfolder {only:?} {text}"));
    }
    let labelled = (0..).zip(&all.folders).flat_map(|(label, (_, images))| images.iter().map(move |it| (it, label)));
    let mut files =
        memory::collect(labelled.chain(all.loose.iter().map(|it| (it, 0))), "the list of a folder's images")?;

    let at = |row: u64| root.join(files[row as usize].0);
    let mut canvas = Canvas::new(root.path(), files.len() as u64, shape, options)?;
    let (count, asked) = (files.len() as u64, AtomicU64::new(0));
    let read = |row: u64| {
        if root.is_far() {
            let ahead = count.min(row + AHEAD_FILES);
            // A fault is left for the file's own turn.
            (asked.fetch_max(ahead, Relaxed)..ahead).for_each(|next| drop(fetch(&at(next))));
        }
        read(&at(row))
    };
    canvas.paint(0..count, read, |row, reason| Error::format(at(row), reason))?;
    let left_out = Vec::from_iter(canvas.skipped());
    let mut arrays = vec![canvas.finish(root.path(), &left_out)?.named(IMAGES)];

    let mut rows = 0..;
    files.retain(|_| rows.next().is_some_and(|row| left_out.binary_search(&row).is_err()));
    if !classes.is_empty() {
        let mut labels = coded(LABELS, files.iter().map(|(_, label)| *label), classes)?;
        // A test set may then do without it.
        Arc::make_mut(&mut labels.view.recipe).label = Some(LABELS.into());
        arrays.push(labels);
    }
    if options.images.file_names {
        arrays.push(file_names(files.iter().map(|(path, _)| text_of(&root.path().join(path))))?);
    }
    Ok(Opened::Arrays(arrays))
}

fn read(location: &Location) -> Result<Cow<'static, [u8]>, Fault> {
    let file = location.open().map_err(|error| match (location.kind(), error) {
        (Ok(Kind::File { bytes: 0 }), _) => Fault::Image(FormatKind::CutOff.because("the file is empty")),
        (_, Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
            FormatKind::Missing.because("the file is gone, or is a broken link").into()
        }
        (_, error) => error.into(),
    })?;
    if file.len() > MAX_FILE_BYTES {
        return Err(FormatKind::Limit.because(format!("it has {} bytes, past the limit of 1 GiB", file.len())).into());
    }
    let mut bytes = memory::filled(file.len() as usize, 0, "an image's file")?;
    file.read_at(0, &mut bytes)?;
    Ok(bytes.into())
}

/// Leaves either the classes' folders or the loose images, and returns the names of the classes.
fn keep_classes(root: &Path, Listing { folders, loose, .. }: &mut Listing) -> Result<Vec<String>> {
    let is_hidden = |path: &Path| path.iter().any(|name| name.as_bytes().starts_with(b"."));
    if !loose.is_empty() && folders.iter().all(|(name, images)| images.is_empty() || is_hidden(name)) {
        folders.clear();
        return Ok(Vec::new());
    }
    folders.retain(|(name, images)| !(images.is_empty() && is_hidden(name)));
    refuse_splits(root, folders)?;
    if !loose.is_empty() {
        let (count, files) = (loose.len(), paths(loose.iter()));
        notes::warn(root, format_args!("leaving out {count} images that are in no class's subfolder: {files}"));
        loose.clear();
    }
    let empty = Vec::from_iter(folders.iter().filter(|(_, images)| images.is_empty()).map(|(name, _)| name));
    if !empty.is_empty() {
        notes::warn(root, format_args!("these classes have a number but no images: {}", paths(empty.into_iter())));
    }
    let mut images = folders.iter().flat_map(|(_, images)| images);
    if let Some(image) = images.find(|image| image.parent().is_some_and(is_hidden)) {
        let text = "are read, as torchvision reads them; remove the folder if they are copies";
        notes::warn(root, format_args!("images in hidden folders, such as {image:?}, {text}"));
    }
    Ok(folders.iter().map(|(name, _)| text_of(name)).collect())
}

/// A class may be called `bullet_train` or `test_tube`, so only a folder with nothing but splits is refused.
fn refuse_splits(root: &Path, folders: &[(PathBuf, Vec<PathBuf>)]) -> Result<()> {
    let filled = || folders.iter().filter(|(_, images)| !images.is_empty());
    let named = Vec::from_iter(filled().filter_map(|it| Some((split_named(&it.0.to_string_lossy())?, it))));
    let has_classes = named.iter().any(|(_, (_, images))| images.iter().all(|image| image.iter().count() > 2));
    if !has_classes && HashSet::<usize>::from_iter(named.iter().map(|(split, _)| *split)).len() < 2 {
        return Ok(());
    }
    let names = paths(named.iter().map(|(_, (name, _))| name));
    if named.len() < filled().count() {
        notes::warn(root, format_args!("taking {names} for classes; if they are splits, open each apart"));
        return Ok(());
    }
    let first = root.join(&named[0].1.0);
    Err(Error::format(
        root,
        format!("its subfolders {names} are splits, not classes; open each apart, as in {first:?}"),
    ))
}

fn warn_of_misnamed(root: &Location, others: &[PathBuf]) -> Result<()> {
    let is_image = |location: &Location| {
        let file = location.open().ok()?;
        Codec::of(&file.bytes(0..file.len().min(Codec::HEAD_BYTES)).ok()?)
    };
    rehearse(others.iter().map(|path| root.join(path)), |location| Ok(is_image(location)));
    let mut found = Vec::new();
    for path in others {
        watch::check()?;
        found.extend(is_image(&root.join(path)).map(|_| path));
    }
    if !found.is_empty() {
        let (count, files) = (found.len(), paths(found.into_iter()));
        let text = "images whose names do not end in .jpg, .jpeg, .png or .webp";
        notes::warn(root.path(), format_args!("leaving out {count} {text}: {files}"));
    }
    Ok(())
}

fn paths<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> String {
    listing(paths.map(|path| format!("{path:?}")))
}

/// Bytes that are not UTF-8 are escaped, so that two names stay two.
fn text_of(path: &Path) -> String {
    path.to_str().map_or_else(|| path.as_os_str().as_bytes().escape_ascii().to_string(), str::to_owned)
}
