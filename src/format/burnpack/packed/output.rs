//! Where a packed set's files go once each is whole: a folder, or a bucket.

use std::io;
use std::path::{Path, PathBuf};

use super::publish::{identity, publish};
use super::set::is_shard;
use super::upload::Upload;
use crate::error::{Error, Result};
use crate::format::burnpack::aside::{Aside, destination};
use crate::format::{OpenOptions, megatron};
use crate::store::{Location, is_url};
use crate::watch;

/// Finished shards that wait without a name, which takes a descriptor for each.
const MAX_OPEN_SHARDS: usize = 16;

#[derive(Debug)]
pub(super) struct Output {
    /// Of the head.
    pub path: PathBuf,
    /// The local path beside which files are written.
    pub staged: PathBuf,
    /// The files that the rows come from.
    inputs: Vec<PathBuf>,
    place: Place,
}

#[derive(Debug)]
enum Place {
    /// The finished shards, with the paths that they will get.
    Folder(Vec<(Aside, PathBuf)>),
    Bucket(Upload),
}

impl Output {
    /// No file of `inputs` is replaced or removed. `options` say how a URL is reached.
    pub fn new(path: &Path, inputs: Vec<PathBuf>, options: &OpenOptions) -> Result<Self> {
        let (path, staged, place) = if is_url(path) {
            let (upload, folder) = (Upload::new(path, options)?, options.temp_folder());
            let staged = std::path::absolute(folder.join("staged")).map_err(|cause| Error::io(folder, cause))?;
            (upload.head.path().to_owned(), staged, Place::Bucket(upload))
        } else {
            let path = destination(path)?;
            (path.clone(), path, Place::Folder(Vec::new()))
        };
        let output = Self { path, staged, inputs, place };
        let path = &output.path;
        if let Some(input) = replaced_input(path, output.inputs.iter().map(PathBuf::as_path)) {
            return Err(Error::usage(format!(
                "packing to {path:?} would replace an input, {input:?}; name another file"
            )));
        }
        if is_shard(path) {
            return Err(Error::usage(format!("{path:?} is named as a shard of a packed set is; name another file")));
        }
        Ok(output)
    }

    fn is_bucket(&self) -> bool {
        matches!(self.place, Place::Bucket(_))
    }

    /// Takes a whole shard, which is to lie beside the head as `name`.
    pub fn add_shard(&mut self, mut shard: Aside, name: &str) -> Result<()> {
        let waiting = match &mut self.place {
            Place::Folder(waiting) => waiting,
            Place::Bucket(upload) => return upload.add_shard(shard, name),
        };
        let settled = watch::sync(shard.file()).and_then(|()| match waiting.len() {
            ..MAX_OPEN_SHARDS => Ok(()),
            _ => shard.close(),
        });
        settled.map_err(|cause| Error::io(&self.path, cause))?;
        waiting.push((shard, self.path.with_file_name(name)));
        Ok(())
    }

    /// Makes the set appear, with `head` last.
    pub fn publish(&mut self, head: Aside) -> Result<()> {
        match &mut self.place {
            Place::Folder(waiting) => watch::sync(head.file())
                .and_then(|()| publish(head, &self.path, waiting.drain(..), &self.inputs))
                .map_err(|cause| Error::io(&self.path, cause)),
            Place::Bucket(upload) => upload.publish(head, &self.inputs),
        }
    }

    /// For a fault in writing a local file.
    pub fn fault(&self, cause: io::Error) -> Error {
        let Some(folder) = self.staged.parent().filter(|_| self.is_bucket()) else {
            return Error::io(&self.path, cause);
        };
        let reason = format!(
            "cannot stage a shard in {folder:?}: {cause}; choose smaller shards, or another folder with --temp-dir, \
             temp_dir or BUNCHLINE_TMPDIR"
        );
        Error::io(&self.path, io::Error::new(cause.kind(), reason))
    }
}

/// The input that a file at `path`, a URL or a local path, would replace or spoil.
pub(crate) fn replaced_input<'a>(path: &Path, mut inputs: impl Iterator<Item = &'a Path>) -> Option<&'a Path> {
    // Megatron's tokens are among the inputs by their index, and images by their folder.
    let may_be_image = |path: &Path| path.extension().is_none_or(|extension| extension != "bpk");
    if is_url(path) {
        let index = path.extension().filter(|it| *it == "bin").map(|_| path.with_extension("idx"));
        // Several schemes may name one store.
        let key = |path: &Path| PathBuf::from_iter(path.iter().skip(1));
        let replaces = |input: &Path| {
            let holds = may_be_image(path) && key(path).starts_with(key(input));
            key(input) == key(path) || holds || index.as_ref().is_some_and(|index| key(index) == key(input))
        };
        return inputs.find(|input| is_url(input) && replaces(input));
    }
    let path = &destination(path).ok()?;
    let index = megatron::index_of(&Location::local(path));
    let mut replaced = vec![identity(path), index.and_then(|index| identity(index.path()))];
    if replaced[0].is_some() && may_be_image(path) {
        replaced.extend(path.ancestors().skip(1).map(identity));
    }
    inputs.find(|input| identity(input).is_some_and(|it| replaced.contains(&Some(it))))
}
