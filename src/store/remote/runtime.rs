//! The private runtime, and waiting for it from ordinary threads.

use std::sync::mpsc;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use crate::error::{Error, Result};
use crate::fork::{Lazy, PerProcess};
use crate::{parallel, watch};

/// This process's runtime. It is never dropped, so nothing waits for it at the exit, and a forked child starts its own.
pub(super) fn handle() -> Result<&'static Handle> {
    static RUNTIME: PerProcess<Lazy<Runtime>> = PerProcess::new();

    let start = || {
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(parallel::threads(8)).thread_name("bunchline-net").enable_io().enable_time();
        // It panics where it cannot start a thread.
        let started = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| builder.build()));
        let started = started.unwrap_or_else(|_| Err(std::io::Error::other("a thread was refused")));
        started.map_err(|cause| Error::Worker(format!("the network's threads could not start: {cause}")))
    };
    RUNTIME.get().get_or_make(start).map(Runtime::handle)
}

/// Runs `work` on the runtime, and ends it if the call is stopped first. The caller may be in a runtime of its own.
pub(super) fn wait<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Result<T> {
    struct Ending(AbortHandle);

    impl Drop for Ending {
        fn drop(&mut self) {
            self.0.abort();
        }
    }

    watch::check()?;
    let (sender, receiver) = mpsc::channel();
    let _ending = Ending(handle()?.spawn(async move { drop(sender.send(work.await)) }).abort_handle());
    watch::receive(&receiver)?.ok_or_else(|| Error::Worker("a request to a server panicked".into()))
}
