//! Programs that keep the rules. They can share a process.

use cudarc::driver::sys::{self, CUpointer_attribute::*, CUresult::*};

use super::*;
use crate::sim::POISON;

programs! {
    fn pipeline() {
        let gpu = Gpu::new();
        let (uploads, kernels) = (&gpu.one, &gpu.two);
        let (staging, slot, out) = (pinned(64), alloc(64), alloc(64 * 50));
        for round in 0..50 {
            staging.fill(round);
            upload(uploads, slot, staging);
            let uploaded = uploads.record_event(None).unwrap();
            kernels.wait(&uploaded).unwrap();
            gpu.copy(kernels, out + 64 * u64::from(round), slot, 4, 1);
            uploads.wait(&kernels.record_event(None).unwrap()).unwrap();
            uploaded.synchronize().unwrap();
        }
        let expected: Vec<u8> = (0..50).flat_map(|round| [round; 64]).collect();
        assert_eq!(download::<u8>(kernels, out, 64 * 50), expected);
        free_pinned(staging);
        free(slot);
        free(out);
    }

    fn frees_after_each_host_wait() {
        let gpu = Gpu::new();
        let waits: [&dyn Fn(); 4] = [
            &|| gpu.one.synchronize().unwrap(),
            &|| gpu.context.synchronize().unwrap(),
            &|| while unsafe { sys::cuStreamQuery(gpu.one.cu_stream()) } == CUDA_ERROR_NOT_READY {},
            &|| {
                let event = gpu.one.record_event(None).unwrap();
                while !event.try_is_complete().unwrap() {}
            },
        ];
        for wait in waits {
            let memory = alloc(16);
            memset(&gpu.one, memory, 1, 16);
            wait();
            free(memory);
        }
    }

    fn streams_share_an_allocation_but_no_written_byte() {
        let gpu = Gpu::new();
        let (from, to) = (alloc(1024), alloc(1024));
        let bytes: Vec<u8> = (0..1024).map(|i| (i % 251) as u8).collect();
        upload(&gpu.one, from, &bytes);
        gpu.one.synchronize().unwrap();
        gpu.copy(&gpu.one, to, from, 32, 2);
        gpu.copy(&gpu.two, to + 16, from + 16, 32, 2);
        assert_eq!(download::<u8>(&gpu.two, from, 1024), bytes);
        gpu.one.synchronize().unwrap();
        assert_eq!(download::<u8>(&gpu.two, to, 1024), bytes);
    }

    fn legacy_stream_orders_blocking_streams() {
        let gpu = Gpu::new();
        let (legacy, per_thread, memory) = (gpu.context.default_stream(), gpu.context.per_thread_stream(), alloc(3));
        memset(&per_thread, memory, 1, 3);
        assert_eq!(unsafe { sys::cuMemsetD8Async(memory, 2, 2, 1 as sys::CUstream) }, CUDA_SUCCESS);
        memset(&per_thread, memory, 3, 1);
        assert_eq!(download::<u8>(&legacy, memory, 3), [3, 2, 1]);
    }

    fn pinned_buffer_is_downloaded_into_and_uploaded_from() {
        let gpu = Gpu::new();
        let (buffer, first, second) = (pinned(8), alloc(8), alloc(8));
        memset(&gpu.one, first, 7, 8);
        unsafe { result::memcpy_dtoh_async(buffer, first, gpu.one.cu_stream()) }.unwrap();
        upload(&gpu.one, second, buffer);
        assert_eq!(download::<u8>(&gpu.one, second, 8), [7; 8]);
    }

    fn pageable_source_is_reused_at_once() {
        let gpu = Gpu::new();
        let (memory, mut bytes) = (alloc(8), [1u8; 4]);
        upload(&gpu.one, memory, &bytes);
        bytes.fill(2);
        upload(&gpu.one, memory + 4, &bytes[..2]);
        assert_eq!(download::<u8>(&gpu.one, memory, 8), [1, 1, 1, 1, 2, 2, POISON, POISON]);
    }

    fn barrier_matters() {
        let gpu = Gpu::new();
        let (from, to) = (alloc(512), alloc(512));
        upload(&gpu.one, from, &Vec::from_iter(0..128u32));
        gpu.reverse(to, from, 64, true);
        assert_eq!(download::<u32>(&gpu.one, to, 128), Vec::from_iter((0..64).rev().chain((64..128).rev())));
        gpu.reverse(to, from, 64, false);
        let words = download::<[u8; 4]>(&gpu.one, to, 128);
        assert_eq!(words.iter().filter(|word| **word == [POISON; 4]).count(), 64);
    }

    fn safe_interface_works_from_many_threads() {
        let work = |value: f32| {
            let context = CudaContext::new(0).unwrap();
            assert!(context.name().unwrap().contains("simulated"));
            let (stream, default) = (context.new_stream().unwrap(), context.default_stream());
            for _ in 0..50 {
                let mut first = stream.alloc_zeros::<f32>(3).unwrap();
                let mut second = default.alloc_zeros::<f32>(3).unwrap();
                stream.memcpy_htod(&[value; 2], &mut first).unwrap();
                default.memcpy_dtod(&first, &mut second).unwrap();
                let second = unsafe { default.upgrade_device_ptr::<f32>(second.leak(), 3) };
                assert_eq!(default.clone_dtoh(&second).unwrap(), [value, value, 0.0]);
            }
        };
        std::thread::scope(|scope| (0..4u8).for_each(|value| drop(scope.spawn(move || work(value.into())))));
    }

    fn pointers_are_described() {
        let _gpu = Gpu::new();
        let ask = |attribute, pointer| {
            let mut value = 0u64;
            unsafe { sys::cuPointerGetAttribute((&raw mut value).cast(), attribute, pointer) }.result().map(|()| value)
        };
        let memory = alloc(100);
        assert_eq!(memory % 512, 256);
        assert_eq!(ask(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, memory + 99), Ok(memory));
        assert_eq!(ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE, memory + 99), Ok(100));
        assert_eq!(ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory), Ok(2));
        assert_eq!(ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, pinned(1).as_ptr() as u64), Ok(1));
        assert_eq!(ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, memory + 100).unwrap_err().0, CUDA_ERROR_INVALID_VALUE);
    }

    fn misuse_gets_an_error() {
        let gpu = Gpu::new();
        let without_context = std::thread::spawn(|| unsafe { result::malloc_sync(1) });
        assert_eq!(without_context.join().unwrap().unwrap_err().0, CUDA_ERROR_INVALID_CONTEXT);
        assert_eq!(unsafe { result::malloc_sync(0) }.unwrap_err().0, CUDA_ERROR_INVALID_VALUE);
        let event = gpu.one.record_event(None).unwrap();
        assert_eq!(event.elapsed_ms(&event).unwrap_err().0, CUDA_ERROR_NOT_SUPPORTED);

        let module = gpu.context.load_module(Ptx::from_src(include_str!(concat!(env!("OUT_DIR"), "/general.ptx"))));
        assert_eq!(module.as_ref().unwrap().load_function("probe_copy").unwrap_err().0, CUDA_ERROR_NOT_FOUND);
        module.unwrap().load_function("general").unwrap();
        for grid_dim in [(0, 1, 1), (1, 65536, 1)] {
            let config = LaunchConfig { grid_dim, block_dim: (1, 1, 1), shared_mem_bytes: 0 };
            let probe = Probe { to: 0, from: 0, step: 0 };
            let launch = unsafe { gpu.one.launch_builder(&gpu.copy).arg(&probe).launch(config) };
            assert_eq!(launch.unwrap_err().0, CUDA_ERROR_INVALID_VALUE);
        }
    }
}
