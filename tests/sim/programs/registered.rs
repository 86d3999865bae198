//! Programs that register a file's mapping. All but the first have one bug each.

use std::io::Write;

use cudarc::driver::sys::{self, CUresult, CUresult::*};
use memmap2::{Mmap, MmapOptions};

use super::*;

const FLAGS: u32 = sys::CU_MEMHOSTREGISTER_READ_ONLY | sys::CU_MEMHOSTREGISTER_DEVICEMAP;

fn map(shared: bool) -> Mmap {
    let (mut file, options) = (tempfile::tempfile().unwrap(), MmapOptions::new());
    file.write_all(&[7; 8192]).unwrap();
    unsafe { if shared { options.map(&file) } else { options.map_copy_read_only(&file) } }.unwrap()
}

fn register(pages: &[u8], flags: u32) -> CUresult {
    unsafe { sys::cuMemHostRegister_v2(pages.as_ptr().cast_mut().cast(), pages.len(), flags) }
}

fn unregister(pages: &[u8]) -> CUresult {
    unsafe { sys::cuMemHostUnregister(pages.as_ptr().cast_mut().cast()) }
}

/// Runs a program that is given a registered mapping, its address on the device, and 256 bytes there.
fn run(program: impl FnOnce(&Gpu, &[u8], u64, u64)) {
    let (gpu, pages, mut address) = (Gpu::new(), map(true), 0);
    assert_eq!(register(&pages, FLAGS), CUDA_SUCCESS);
    unsafe { sys::cuMemHostGetDevicePointer_v2(&mut address, pages.as_ptr().cast_mut().cast(), 0) }.result().unwrap();
    program(&gpu, &pages, address, alloc(256));
    gpu.context.synchronize().unwrap();
}

programs! {
    fn copies_and_kernels_read_it() {
        run(|gpu, pages, address, to| {
            upload(&gpu.one, to, &pages[1..129]);
            gpu.copy(&gpu.one, to + 128, address, 8, 1);
            assert_eq!(download::<u8>(&gpu.one, to, 256), [7; 256]);
            assert_eq!(register(&pages[4096..], FLAGS), CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
            assert_eq!([unregister(pages), unregister(pages)], [CUDA_SUCCESS, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED]);
            assert_eq!(register(pages, 0), CUDA_ERROR_INVALID_VALUE);
        })
    }

    fn a_private_mapping_is_registered() {
        run(|_, _, _, _| assert_eq!(register(&map(false), FLAGS), CUDA_SUCCESS))
    }

    fn a_copy_follows_the_release() {
        run(|gpu, pages, _, to| {
            unregister(pages);
            upload(&gpu.one, to, &pages[..256]);
        })
    }

    fn a_kernel_follows_the_release() {
        run(|gpu, pages, address, to| {
            unregister(pages);
            gpu.copy(&gpu.one, to, address, 1, 1);
        })
    }

    fn a_copy_is_in_flight_at_the_release() {
        run(|gpu, pages, _, to| {
            upload(&gpu.one, to, &pages[..256]);
            unregister(pages);
        })
    }

    fn a_kernel_is_in_flight_at_the_release() {
        run(|gpu, pages, address, to| {
            gpu.copy(&gpu.one, to, address, 1, 1);
            unregister(pages);
        })
    }
}
