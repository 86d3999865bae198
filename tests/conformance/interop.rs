//! Bunches and pushes in order with the caller's CUDA streams.
//!
//! Each test makes its loader or cache before its own stream, since `simulated` names streams by that order.
#![allow(unsafe_code, reason = "raw pointers and streams are the interface under test")]

use bunchline::cudarc_0_19::View;
use bunchline::cudarc_0_19::cudarc::driver::result;
use bunchline::{Cache, DType, Device, Loader, Reuse, Rows, Tensor};

use crate::gpu::{Caller, context, needs_gpu};
use crate::sim;
use crate::support::{Plain, alone, assert_fails, assert_same, cache, ids, loader, needs, noise, order, sized};

const MODES: [Reuse; 2] = [Reuse::AfterDevice, Reuse::AfterStreams];
const EPOCHS: usize = 3;

/// Queues a read of the tensor to an address.
type Read = fn(&Caller, &Tensor, u64);

fn by_pointer(caller: &Caller, tensor: &Tensor, to: u64) {
    tensor.ready_on(caller.handle).unwrap();
    caller.copy(to, tensor.device_ptr(), tensor.byte_len());
}

fn by_copy(caller: &Caller, tensor: &Tensor, to: u64) {
    // SAFETY: the tests leave room for the tensor at this address.
    unsafe { tensor.copy_to_device(to, caller.handle) }.unwrap();
}

fn by_view(caller: &Caller, tensor: &Tensor, to: u64) {
    let view = View::<u8>::new(tensor, &caller.stream).unwrap();
    // SAFETY: the tests leave room for the tensor at this address, and the slice is leaked rather than freed.
    let mut target = unsafe { caller.stream.upgrade_device_ptr::<u8>(to, tensor.byte_len()) };
    caller.stream.memcpy_dtod(&view.as_view(), &mut target).unwrap();
    target.leak();
}

/// A loader with many more slabs in an epoch than it has memory for.
fn small_slabs(reuse: Reuse) -> (Plain, Loader) {
    let bunch_size = sized(8, 512);
    let x = Plain::noise("x", DType::U8, 24 * bunch_size, &[sized(20, 500)]);
    let builder = loader(&x.dataset()).columns(["x", "@row"]).bunch_size(bunch_size).slab_bunches(2);
    (x, builder.reuse(reuse).build().unwrap())
}

/// Drops each bunch as soon as its read is queued, and waits for nothing until the end.
fn check_queued_reads(x: &Plain, loader: &mut Loader, caller: &Caller, read: Read) {
    let out = caller.zeros(EPOCHS * x.bytes.len());
    let mut address = caller.address(&out);
    for (step, bunch) in (0..EPOCHS).flat_map(|_| loader.epoch()).map(Result::unwrap).enumerate() {
        if step % 16 == 1 {
            caller.stall();
        }
        read(caller, &bunch["x"], address);
        address += bunch["x"].byte_len() as u64;
    }
    let got = caller.read(&out);
    loader.set_epoch(0);
    let rows: Vec<_> = (0..EPOCHS).flat_map(|_| order(loader.epoch(), "@row")).collect();
    assert_same(&got, &x.pick(&rows), 1, "the queued reads");
}

fn check_both_modes(caller: impl Fn() -> Caller, read: Read) {
    if needs_gpu() {
        for reuse in MODES {
            let (x, mut loader) = small_slabs(reuse);
            check_queued_reads(&x, &mut loader, &caller(), read);
        }
    }
}

#[test]
fn ready_on_orders_the_callers_stream() {
    check_both_modes(Caller::new, by_pointer);
}

#[test]
fn copy_to_device_is_in_order() {
    check_both_modes(Caller::new, by_copy);
}

#[test]
fn cudarc_reads_a_view() {
    check_both_modes(Caller::new, by_view);
}

#[test]
fn the_default_streams_work() {
    check_both_modes(|| Caller::on(context().default_stream()), by_pointer);
    check_both_modes(|| Caller::on(context().per_thread_stream()), by_pointer);
}

#[test]
fn a_view_checks_its_type_and_outlives_its_bunch() {
    if needs_gpu() {
        let loader = loader(&ids(4)).bunch_size(4).shuffle(false).build().unwrap();
        let (bunch, stream) = (loader.epoch().next().unwrap().unwrap(), context().new_stream().unwrap());
        assert_fails(View::<f32>::new(&bunch[0], &stream).map(drop), &["\"id\"", "i64", "f32"]);
        let view = View::<i64>::new(&bunch[0], &stream).unwrap();
        drop((bunch, loader));
        let values = stream.clone_dtoh(&view.as_view()).unwrap();
        stream.synchronize().unwrap();
        assert_eq!(values, [0, 1, 2, 3]);
    }
}

#[test]
fn a_read_may_be_queued_when_everything_is_dropped() {
    if needs_gpu() {
        for reuse in MODES {
            let loader = loader(&ids(4)).bunch_size(4).shuffle(false).reuse(reuse).build().unwrap();
            let (bunch, caller) = (loader.epoch().next().unwrap().unwrap(), Caller::new());
            let out = caller.zeros(32);
            caller.stall();
            by_pointer(&caller, &bunch[0], caller.address(&out));
            drop((bunch, loader));
            assert_eq!(caller.read(&out), bytemuck::cast_slice::<i64, u8>(&[0, 1, 2, 3]));
        }
    }
}

/// Reads a fill of many slabs, whose upload is over, so that nothing but the rule of reuse orders their gathers.
fn check_reuse(reuse: Reuse, read: Read) {
    let rows = noise(5, 20 << 10);
    let mut cache = cache(rows.len(), 1).column("x", DType::U8, &[]).shuffle(false).reuse(reuse).build().unwrap();
    let caller = Caller::new();
    let out = caller.zeros(rows.len());
    cache.push(&[Rows::host(&rows)]).unwrap();
    caller.stream.context().synchronize().unwrap();
    let mut addresses = Vec::new();
    for row in 0..rows.len() as u64 {
        if let (slab, 0) = cache.take().unwrap().unwrap()[0].slab() {
            caller.stall();
            read(&caller, &slab, caller.address(&out) + row);
            addresses.push(slab.device_ptr());
        }
    }
    assert!(addresses[1..].contains(&addresses[0]), "no slab was reused");
    assert_same(&caller.read(&out), &rows, 1, "the queued reads");
}

#[test]
fn reuse_waits_for_the_device() {
    if needs_gpu() {
        // The crate never hears of this stream.
        for reuse in MODES {
            check_reuse(reuse, |caller, tensor, to| {
                tensor.synchronize().unwrap();
                caller.copy(to, tensor.device_ptr(), tensor.byte_len());
            });
        }
    }
}

#[test]
fn reuse_waits_for_the_streams() {
    if needs_gpu() {
        check_reuse(Reuse::AfterStreams, by_pointer);
    }
}

#[test]
fn after_streams_never_waits_for_the_device() {
    if needs("the simulated driver's counters", sim::active()) {
        alone(&[], || {
            let [after_device, after_streams] = MODES.map(|reuse| {
                let ((x, mut loader), caller) = (small_slabs(reuse), Caller::new());
                let before = sim::counters().context_syncs;
                check_queued_reads(&x, &mut loader, &caller, by_pointer);
                sim::counters().context_syncs - before
            });
            assert!(after_device > 0 && after_streams == 0, "{after_device} and {after_streams} waits");
        });
    }
}

#[test]
fn growing_pushes_after_streams_never_wait_for_the_device() {
    if needs("the simulated driver's counters", sim::active()) {
        alone(&[], || {
            let builder = cache(4, 4).column("id", DType::I64, &[]).shuffle(false);
            let mut cache = builder.reuse(Reuse::AfterStreams).build().unwrap();
            let (before, mut delivered, mut pushed) = (sim::counters(), Vec::new(), 0);
            for rows in 1..=40 {
                cache.push(&[Rows::host(&Vec::from_iter(pushed..pushed + rows))]).unwrap();
                pushed += rows;
                while let Some(bunch) = cache.take().unwrap() {
                    delivered.extend(bunch[0].to_vec::<i64>().unwrap());
                }
            }
            assert_eq!(delivered, Vec::from_iter(0..pushed));
            let after = sim::counters();
            assert_eq!(after.context_syncs, before.context_syncs);
            assert!(after.device_bytes - before.device_bytes <= 4 * 40 * 8);
        });
    }
}

#[test]
fn resident_data_is_uploaded_once_and_all_is_freed() {
    if needs("the simulated driver's counters", sim::active()) {
        alone(&[], || {
            let (x, loader) = small_slabs(Reuse::AfterDevice);
            assert_eq!((0..EPOCHS).flat_map(|_| loader.epoch()).map(Result::unwrap).count(), EPOCHS * 24);
            let held = loader.epoch().next().unwrap().unwrap().into_tensors().remove(1);
            drop(loader);
            assert_eq!(sim::counters().device_bytes, held.slab().0.byte_len() as u64);
            drop(held);
            let left = sim::counters();
            assert_eq!(left.uploaded_bytes, x.bytes.len() as u64);
            assert_eq!([left.device_bytes, left.pinned_bytes, left.streams, left.events], [0; 4]);
        });
    }
}

#[test]
fn the_callers_context_is_left_alone() {
    let work = || {
        let current = || result::ctx::get_current().unwrap();
        let before = current();
        let loader = loader(&ids(8)).bunch_size(4).shuffle(false).build().unwrap();
        assert_eq!(order(loader.epoch(), "id"), Vec::from_iter(0..8));
        let mut cache = cache(1, 1).column("x", DType::U8, &[]).build().unwrap();
        cache.push(&[Rows::host(&[7u8])]).unwrap();
        assert_eq!(cache.take().unwrap().unwrap()[0].to_vec::<u8>().unwrap(), [7]);
        assert_eq!(current(), before);
        drop((loader, cache));
        assert_eq!(current(), before);
        before.is_some()
    };
    if needs_gpu() {
        let _context = context();
        assert!(work(), "cudarc makes its context current");
        assert!(!std::thread::spawn(work).join().unwrap(), "a new thread has no context");
    }
}

#[test]
fn a_second_gpu_keeps_apart_from_the_first() {
    if needs("the simulated driver's second GPU", sim::active()) {
        alone(&[("BUNCHLINE_SIM_DEVICES", "2")], || {
            let first = Caller::new();
            let loader = loader(&ids(4)).device(Device::Cuda(1)).bunch_size(4).shuffle(false).build().unwrap();
            let bunch = loader.epoch().next().unwrap().unwrap();
            assert_eq!((bunch[0].device(), bunch[0].to_vec::<i64>().unwrap()), (Device::Cuda(1), vec![0, 1, 2, 3]));
            assert_fails(View::<i64>::new(&bunch[0], &first.stream).map(drop), &["cuda:1", "cuda:0"]);
            drop((bunch, loader));
            assert_eq!(result::ctx::get_current().unwrap(), Some(first.stream.context().cu_ctx()));
        });
    }
}

#[test]
fn a_slab_waits_for_every_stream_wherever_it_is_dropped() {
    if needs_gpu() {
        let (x, mut loader) = small_slabs(Reuse::AfterStreams);
        let callers = [Caller::new(), Caller::on(context().per_thread_stream())];
        let outs = callers.each_ref().map(|caller| caller.zeros(x.bytes.len()));
        for (step, bunch) in loader.epoch().map(Result::unwrap).enumerate() {
            callers[step / 2 % 2].stall();
            for (caller, out) in callers.iter().zip(&outs) {
                by_pointer(caller, &bunch["x"], caller.address(out) + (step * bunch["x"].byte_len()) as u64);
            }
            std::thread::spawn(move || drop(bunch)).join().unwrap();
        }
        loader.set_epoch(0);
        let expected = x.pick(&order(loader.epoch(), "@row"));
        callers.iter().zip(&outs).for_each(|(caller, out)| assert_same(&caller.read(out), &expected, 1, "the reads"));
    }
}

/// Queues a copy of all that is ready to `address`, and moves that on.
fn drain_to(cache: &mut Cache, caller: &Caller, address: &mut u64) {
    while let Some(bunch) = cache.take().unwrap() {
        by_copy(caller, &bunch[0], *address);
        *address += bunch[0].byte_len() as u64;
    }
}

#[test]
fn a_device_source_can_be_overwritten_at_once() {
    if needs_gpu() {
        let width = sized(6, 100_000);
        let builder = cache(8, 4).column("x", DType::U8, &[width]).column("host", DType::I64, &[]);
        let mut cache = builder.shuffle(false).reuse(Reuse::AfterStreams).build().unwrap();
        let (producer, consumer) = (Caller::new(), Caller::new());
        let pushes = [5, 5, 19, 1, 8, 3];
        let expected: Vec<_> = (1..=41).map(|byte| vec![byte; width]).collect();
        let (source, out) = (producer.zeros(19 * width), consumer.zeros(41 * width));
        let (from, mut to, mut bytes) = (producer.address(&source), consumer.address(&out), 1..);
        for rows in pushes {
            producer.stall();
            (0..rows).for_each(|row| producer.set(from + (row * width) as u64, bytes.next().unwrap(), width));
            // SAFETY: the source outlives the work on its stream.
            let x = unsafe { Rows::device(DType::U8, from, rows * width, producer.handle) };
            cache.push(&[x, Rows::host(&vec![0i64; rows])]).unwrap();
            producer.set(from, 0xFF, source.len());
            drain_to(&mut cache, &consumer, &mut to);
        }
        cache.finish().unwrap();
        drain_to(&mut cache, &consumer, &mut to);
        assert_same(&consumer.read(&out), &expected.concat(), 1, "the pushed rows");
    }
}

#[test]
fn a_host_source_can_be_overwritten_at_once() {
    if needs_gpu() {
        // Many more pushes than the ring has pinned buffers, and no wait for the GPU in between.
        let x = Plain::noise("x", DType::U8, 40, &[sized(16, 1 << 20)]);
        let mut cache = cache(40, 40).column("x", DType::U8, &x.row_shape).shuffle(false).build().unwrap();
        let caller = Caller::new();
        let (out, mut source) = (caller.zeros(x.bytes.len()), vec![0; x.row_bytes()]);
        for row in x.bytes.chunks(x.row_bytes()) {
            source.copy_from_slice(row);
            cache.push(&[Rows::host(&source)]).unwrap();
        }
        // The first gather has waits of its own, which must not be the first to be missed.
        context().synchronize().unwrap();
        drain_to(&mut cache, &caller, &mut caller.address(&out));
        assert_same(&caller.read(&out), &x.bytes, 1, "the pushed rows");
    }
}
