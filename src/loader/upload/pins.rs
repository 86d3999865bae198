//! The parts of files that GPUs may read by themselves, shared by all the columns and loaders of a process.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};

use crate::device::{Device, DirectUploads, Memory, Registered};
use crate::error::{Error, Result};
use crate::fork::{Lazy, PerProcess, lock};
use crate::store::{File, Window};

/// Files are cut at multiples of this, which takes about a millisecond to register.
pub(super) const PIN_BYTES: u64 = 32 << 20;
/// Each is a mapping of its own, of which Linux allows a process 65,530.
pub(super) const MOST_PINS: usize = 1 << 14;

/// By the GPU, the file's address, and the part's number. A pin holds its file, so that address is not used again.
type Table = HashMap<(Device, usize, u64), Weak<Pin>>;

static PINS: PerProcess<Mutex<Table>> = PerProcess::new();

/// A part of a file. It is registered once a fill needs it, and until no loader has it any more.
pub(super) struct Pin {
    file: Arc<File>,
    pub bytes: Range<u64>,
    registered: Lazy<Registered>,
}

impl Pin {
    /// The one that holds the byte at `offset`.
    pub fn holding(device: Device, file: &Arc<File>, offset: u64) -> Arc<Self> {
        let (mut pins, number) = (lock(PINS.get()), offset / PIN_BYTES);
        let known = pins.entry((device, Arc::as_ptr(file).addr(), number)).or_default();
        known.upgrade().unwrap_or_else(|| {
            let bytes = number * PIN_BYTES..file.len().min((number + 1) * PIN_BYTES);
            let pin = Arc::new(Self { file: file.clone(), bytes, registered: Lazy::default() });
            *known = Arc::downgrade(&pin);
            pin
        })
    }

    /// How many the process has, and the bytes that they hold once they are all registered.
    pub fn totals() -> (usize, u64) {
        let mut alive = Vec::new();
        lock(PINS.get()).retain(|_, pin| pin.upgrade().map(|pin| alive.push(pin)).is_some());
        (alive.len(), alive.iter().map(|pin| pin.len()).sum())
    }

    pub fn len(&self) -> u64 {
        self.bytes.end - self.bytes.start
    }

    pub fn registered(&self) -> Option<&Registered> {
        self.registered.get()
    }

    pub fn register(&self, device: &dyn DirectUploads) -> Result<&Registered> {
        self.registered.get_or_make(|| {
            let window = self.file.window(self.bytes.clone()).map_err(|cause| Error::io(self.file.path(), cause))?;
            // The driver would fault cold pages in a few at a time.
            self.file.fetch(vec![self.bytes.clone()]);
            device.register(Memory::lent(window, Window::bytes))
        })
    }
}
