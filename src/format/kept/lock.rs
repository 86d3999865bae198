//! The right to convert a file, which one thread of one process has at a time.
//!
//! It is a POSIX record lock: that ends with its process however it dies, works over NFS, and unlike `flock` does not
//! live on in a forked child. But it does not tell threads apart, and closing any descriptor of the file ends it. So a
//! thread first makes a claim within its process, and only the thread with the claim opens the file.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::ops::ControlFlow;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::io::Errno;

use super::places::name_of;
use crate::error::{Error, Result};
use crate::fork::{PerProcess, lock};
use crate::watch::{self, Progress};

const NAME: &str = "lock";

/// The names of the folders that threads of this process have claimed, each with the percent that is converted.
static CLAIMS: PerProcess<Mutex<HashMap<String, u8>>> = PerProcess::new();

struct Claim(String);

impl Claim {
    /// The error is how far its owner has come.
    fn new(name: &str) -> Result<Self, u8> {
        let mut claims = lock(CLAIMS.get());
        claims.get(name).map_or(Ok(()), |&percent| Err(percent))?;
        claims.insert(name.into(), 0);
        Ok(Self(name.into()))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(CLAIMS.get()).remove(&self.0);
    }
}

pub(super) struct Lock {
    path: PathBuf,
    /// Its one byte is the percent that is converted. It is closed before the claim goes.
    file: File,
    claim: Claim,
}

impl Lock {
    /// Locks the folder of a source's entries, which is made if need be. The wait shows the holder's progress.
    pub fn wait(folder: &Path) -> Result<Self> {
        loop {
            match Self::attempt(folder).map_err(|cause| Error::io(folder, cause))? {
                Ok(lock) => return Ok(lock),
                Err(percent) => watch::tick("converting", percent.into(), 100)?,
            }
            std::thread::sleep(watch::POLL);
        }
    }

    /// The lock, or else how far its holder has come.
    pub fn attempt(folder: &Path) -> io::Result<Result<Self, u8>> {
        let claim = match Claim::new(name_of(folder)) {
            Ok(claim) => claim,
            Err(percent) => return Ok(Err(percent)),
        };
        let path = folder.join(NAME);
        fs::create_dir_all(folder.parent().unwrap_or(folder))?;
        match fs::create_dir(folder) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists || folder.is_symlink() => return Err(cause),
            _ => {}
        }
        let file = match File::options()
            .read(true)
            .write(true)
            .create(true)
            .truncate(false)
            .custom_flags(libc::O_NOFOLLOW)
            .open(&path)
        {
            // The last holder has just removed the folder.
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Err(0)),
            other => other?,
        };
        // On a file system without locks every process converts, and each entry is still whole.
        if let Err(Errno::AGAIN | Errno::ACCESS | Errno::INTR) =
            fcntl_lock(&file, FlockOperation::NonBlockingLockExclusive)
        {
            let mut percent = [0];
            let _ = file.read_at(&mut percent, 0);
            return Ok(Err(percent[0]));
        }
        // The last holder may have removed the file since it was opened here.
        let is_current =
            matches!((fs::metadata(&path), file.metadata()), (Ok(now), Ok(ours)) if now.ino() == ours.ino());
        Ok(if is_current { Ok(Self { path, file, claim }) } else { Err(0) })
    }

    /// Runs `work`, and lets those who wait see how far it has come.
    pub fn sharing_progress<T>(&self, work: impl FnOnce() -> T) -> T {
        let mut told = None;
        let tell = |now: Progress| {
            let percent = (now.share * 100.0) as u8;
            if told.replace(percent) != Some(percent) {
                lock(CLAIMS.get()).insert(self.claim.0.clone(), percent);
                let _ = self.file.write_at(&[percent], 0);
            }
            ControlFlow::Continue(())
        };
        watch::watch(tell, work)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
        // This fails unless it is empty.
        let _ = self.path.parent().map(fs::remove_dir);
    }
}
