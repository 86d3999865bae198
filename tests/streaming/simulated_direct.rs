//! Uploads from the files' pages on the simulated driver. The tests in `child` need its controls, and a process each.

use crate::sim;

fn passes(child: &str, variable: &str, values: &[&str]) {
    for value in values {
        sim::assert_passes(&format!("--exact simulated_direct::child::{child}"), &[(variable, value)]);
    }
}

#[test]
fn pages_are_registered_as_needed_shared_and_released() {
    passes("sharing", "BUNCHLINE_SIM_ORDER", &sim::ORDERS);
    passes("long_blocks", "BUNCHLINE_SIM_ORDER", &["late"]);
}

#[test]
fn everything_else_takes_the_ring() {
    passes("unsuited_data", "BUNCHLINE_SIM_ORDER", &["late"]);
    passes("refusals", "BUNCHLINE_SIM_ORDER", &["late"]);
    passes("unable_device", "BUNCHLINE_SIM_READ_ONLY", &["no", "unknown"]);
    passes("wrong_bytes", "BUNCHLINE_SIM_READ_ONLY", &["wrong"]);
    passes("unwritten_bytes", "BUNCHLINE_SIM_ORDER", &["late"]);
    passes("many_ranks", "LOCAL_WORLD_SIZE", &["1000000000"]);
}

#[test]
fn damage_and_changes_are_errors() {
    passes("faults", "BUNCHLINE_SIM_ORDER", &sim::ORDERS);
}

#[test]
fn a_forked_child_reads_the_data_and_leaves_the_pages_registered() {
    passes("fork", "BUNCHLINE_SIM_ORDER", &["late"]);
}

mod child {
    use std::fs::{self, File};
    use std::os::unix::fs::FileExt;

    use bunchline::{Compression, Dataset, Error, Packer};
    use tempfile::TempDir;

    use crate::direct::{assert_copied, checked, shards, streamed};
    use crate::{next, sim};

    fn data(rows: u64, row_bytes: u64) -> (TempDir, Dataset, Vec<u8>) {
        let folder = tempfile::tempdir().unwrap();
        let (data, bytes) = shards(folder.path(), &[rows], row_bytes);
        (folder, data, bytes)
    }

    #[track_caller]
    fn assert_takes_the_ring(settings: bunchline::LoaderBuilder, bytes: &[u8], words: &str) {
        let loader = settings.build().unwrap();
        assert_eq!(checked(loader.epoch(), bytes).unwrap().len() as u64, loader.rows());
        assert_copied(&loader, words);
        drop(loader);
        assert_eq!(sim::registered().bytes, 0);
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn sharing() {
        let (_folder, data, bytes) = data(40, 4100);
        let [first, second] = [1, 2].map(|seed| streamed(&data, 4).seed(seed).build().unwrap());
        assert_eq!((sim::registered().calls, first.route().is_direct()), (0, true));
        checked(first.epoch(), &bytes).unwrap();
        // Its copies for the next epoch may still be queued.
        drop(first);
        let copied = sim::counters().uploaded_bytes;
        checked(second.epoch(), &bytes).unwrap();
        assert_eq!(sim::registered().calls, 1);
        assert!(sim::counters().uploaded_bytes - copied < 4100, "a row took the ring");
        assert!(sim::launches("upload") >= 18 && second.route().is_direct());
        drop(second);
        assert_eq!((sim::registered().bytes, sim::counters().pinned_bytes), (0, 0));
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn long_blocks() {
        const ROW_BYTES: u64 = 4_000_000;
        let (_folder, data, bytes) = data(10, ROW_BYTES);
        // Only a rank's own rows are fetched, and one of these crosses from one registration into the next.
        let loader = streamed(&data, 10).bunch_size(1).slab_bunches(1).shuffle(false).direct(true).rank(8, 10);
        let loader = loader.build().unwrap();
        assert_eq!(checked(loader.epoch(), &bytes).unwrap(), [8]);
        let sim::Registered { calls, copied_bytes, .. } = sim::registered();
        assert_eq!((calls, copied_bytes, sim::launches("upload")), (2, 10 * ROW_BYTES, 0));
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn unsuited_data() {
        let (folder, data, bytes) = data(20, 4096);
        assert_takes_the_ring(streamed(&data, 4).direct(false), &bytes, "direct is off");
        assert_takes_the_ring(streamed(&data, 20), &bytes, "only once");
        let lent = Dataset::from_vec("x", bytes[..20 * 4096].to_vec(), &[20, 4096]).unwrap();
        assert_takes_the_ring(streamed(&lent, 4).direct(true), &bytes, "not in a local file");
        let picked = data.take(Vec::from_iter((0..20u64).step_by(2))).unwrap();
        assert_takes_the_ring(streamed(&picked, 4).direct(true), &bytes, "decoded or picked");
        let (narrow, bytes) = shards(folder.path(), &[20], 100);
        assert_takes_the_ring(streamed(&narrow, 4).direct(true), &bytes, "under 2 KiB");
        assert_eq!(sim::registered().calls, 0);
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn refusals() {
        let folder = tempfile::tempdir().unwrap();
        let (data, bytes) = shards(folder.path(), &[10, 10], 4096);
        for (call, nth) in [("cuMemHostRegister", 1), ("cuMemHostRegister", 2), ("cuMemHostGetDevicePointer", 1)] {
            sim::fail(call, nth, 801);
            assert_takes_the_ring(streamed(&data, 4), &bytes, "CUDA_ERROR_NOT_SUPPORTED");
        }
        sim::fail("cuLaunchKernel", 1, 801);
        assert_takes_the_ring(streamed(&data, 20).direct(true), &bytes, "a direct upload was refused");
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn unable_device() {
        let (_folder, data, bytes) = data(20, 4096);
        assert_takes_the_ring(streamed(&data, 4).direct(true), &bytes, "cannot read a file's pages");
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn wrong_bytes() {
        let (_folder, data, bytes) = data(20, 4096);
        assert_takes_the_ring(streamed(&data, 4), &bytes, "wrong bytes");
        assert!(sim::launches("upload") == 1 && sim::registered().copied_bytes == 0);
        assert_takes_the_ring(streamed(&data, 4).shuffle(false), &bytes, "wrong bytes");
        assert!(sim::launches("upload") == 1 && sim::registered().copied_bytes > 0);
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn unwritten_bytes() {
        sim::break_kernel("upload");
        // Only the last of several thread blocks is missing, far from the first bytes.
        let (folder, data, bytes) = data(400, 4096);
        assert_takes_the_ring(streamed(&data, 100).bunch_size(100), &bytes, "wrong bytes");
        // Nothing is written, but the cache holds these bytes anyway.
        let (path, bytes) = (folder.path().join("x.npy"), vec![sim::POISON; 20 * 4096]);
        crate::data::npy(&path, "|u1", &[20, 4096], &bytes);
        assert_takes_the_ring(streamed(&Dataset::open(path).unwrap(), 4), &bytes, "wrong bytes");
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn many_ranks() {
        let (_folder, data, bytes) = data(20, 4096);
        assert_takes_the_ring(streamed(&data, 4), &bytes, "this rank's share");
        assert!(streamed(&data, 4).direct(true).build().unwrap().route().is_direct());
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    fn faults() {
        let changes: [fn(&File); 2] =
            [|file| file.set_len(200).unwrap(), |file| file.write_all_at(&[0; 9], 200).unwrap()];
        for (change, is_registered) in changes.into_iter().flat_map(|change| [(change, true), (change, false)]) {
            let (folder, data, bytes) = data(40, 4096);
            let loader = streamed(&data, 4).build().unwrap();
            if is_registered {
                checked(loader.epoch(), &bytes).unwrap();
            }
            change(&File::options().write(true).open(folder.path().join("x-0.npy")).unwrap());
            assert!(matches!(checked(loader.epoch(), &bytes), Err(Error::Changed { .. })));
        }

        let (folder, data, bytes) = data(256, 4096);
        let path = folder.path().join("packed.bpk");
        Packer::new().compress(Compression::None).tile_rows(1).pack(&data, &path).unwrap();
        let epoch = || {
            let loader = streamed(&Dataset::open(&path).unwrap(), 32).bunch_size(32).shuffle(false).build().unwrap();
            checked(loader.epoch(), &bytes).map(|_| loader.route())
        };
        let before = sim::registered().copied_bytes;
        assert!(epoch().unwrap().is_direct() && sim::registered().copied_bytes > before);
        let mut stored = fs::read(&path).unwrap();
        stored[900 << 10] ^= 1;
        fs::write(&path, stored).unwrap();
        assert!(matches!(epoch(), Err(Error::Damaged { .. })));
    }

    #[test]
    #[ignore = "needs the simulated driver"]
    #[allow(unsafe_code, reason = "it forks")]
    fn fork() {
        let (_folder, data, bytes) = data(20, 4096);
        let loader = streamed(&data, 4).build().unwrap();
        checked(loader.epoch(), &bytes).unwrap();
        // SAFETY: the child uses only what a fork leaves sound, and ends without returning.
        let child = unsafe { libc::fork() };
        if child == 0 {
            let refused = next(&mut loader.epoch()).is_some_and(|bunch| bunch.is_err()) && loader.route().is_direct();
            drop(loader);
            let read = data.columns()[0].read_bytes().is_ok_and(|found| bytes.starts_with(&found));
            // SAFETY: it has no preconditions.
            unsafe { libc::_exit(i32::from(!(refused && read))) };
        }
        let mut status = -1;
        // SAFETY: the pointer is valid.
        unsafe { libc::waitpid(child, &mut status, 0) };
        assert_eq!((status, checked(loader.epoch(), &bytes).unwrap().len()), (0, 20));
    }
}
