//! What the common paths must not do: allocate on the heap, or call the driver more than needed.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use crate::machine::*;
use crate::program::*;

/// Counts each thread's allocations. The mock has an allocator of its own.
struct Counting;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_launch_on_one_stream_allocates_nothing_and_only_asks_what_is_current() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let _scope = gpu.lock().unwrap();
        let (saxpy, first, second) =
            (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap(), gpu.stream().unwrap());
        let (x, mut y) = (gpu.buffer_from_slice(&[1.0]).unwrap(), gpu.zeroed(1).unwrap());
        // Each stream but the first takes the buffers over from another.
        for stream in [Some(&first), None, Some(&second)] {
            let mut launch =
                |times| (0..times).for_each(|_| add(&saxpy, stream, &x, &mut y).unwrap());
            launch(100);
            let counts = || {
                ["", "LaunchKernel", vendor.pick("GetCurrent", "GetDevice")]
                    .map(|part| vendor.calls(part))
            };
            let (before, allocations) = (counts(), ALLOCATIONS.get());
            launch(500);
            assert_eq!(ALLOCATIONS.get(), allocations);
            assert_eq!(counts(), [before[0] + 1000, before[1] + 500, before[2] + 500]);
        }
        assert_eq!(y.to_vec().unwrap(), [1800.0]);
    });
}

#[test]
fn a_warm_allocation_and_its_drop_make_no_driver_call() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        // SAFETY: nothing reads it.
        let cycle = || drop(unsafe { gpu.uninit::<u8>(1000) }.unwrap());
        cycle();
        let before = vendor.calls("");
        (0..100).for_each(|_| cycle());
        assert_eq!(vendor.calls(""), before);
    });
}

#[test]
fn a_chain_of_launches_into_zeroed_buffers_needs_no_event() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, own) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        for stream in [None, Some(&own)] {
            let mut x = gpu.buffer_from_slice(&[1.0]).unwrap();
            let mut chain = || {
                for _ in 0..20 {
                    let mut y = gpu.zeroed(1).unwrap();
                    add(&saxpy, stream, &x, &mut y).unwrap();
                    x = y;
                }
                vendor.calls("Event")
            };
            assert_eq!(chain(), chain());
            assert_eq!(x.to_vec().unwrap(), [1.0]);
        }
    });
}

#[test]
fn memory_that_passes_to_another_stream_costs_one_wait_for_all_of_it() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let use_on = |stream: simt::GpuStream| {
            let mut buffers = [(); 10].map(|()| idle_buffer(&gpu, 256));
            buffers.iter_mut().for_each(|buffer| stream.fill(buffer, 1).unwrap());
            stream
        };
        let _streams = [gpu.stream().unwrap(), gpu.stream().unwrap()].map(use_on);
        assert_eq!(["EventRecord", "WaitEvent"].map(|part| vendor.calls(part)), [1, 1]);
    });
}

#[test]
fn streams_that_share_weights_allocate_nothing_and_need_no_event() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, x) = (saxpy_on(&gpu).unwrap(), gpu.buffer_from_slice(&[1.0]).unwrap());
        let mut sides = [(); 4].map(|()| (gpu.stream().unwrap(), gpu.zeroed(1).unwrap()));
        let mut round = || {
            sides.iter_mut().for_each(|(stream, y)| add(&saxpy, Some(stream), &x, y).unwrap());
        };
        (0..3).for_each(|_| round());
        let (events, allocations) = (vendor.calls("Event"), ALLOCATIONS.get());
        (0..100).for_each(|_| round());
        assert_eq!((ALLOCATIONS.get(), vendor.calls("Event")), (allocations, events));
    });
}

#[test]
fn a_small_upload_that_waits_on_hip_does_not_hold_up_other_threads() {
    let machine = |vendor| Machine::with(vendor, one_card(vendor));
    check_cases(&[Hip], machine, |vendor| {
        let gpu = vendor.open(0);
        let (stream, mut other) = (gpu.default_stream(), gpu.zeroed::<u32>(1).unwrap());
        let (open, gate) = mpsc::channel();
        let wait = move || gate.recv_timeout(Duration::from_secs(10)).unwrap();
        let gate = stream.callback(wait).unwrap();
        let copies = vendor.calls("Memcpy");
        thread::scope(|scope| {
            scope.spawn(|| gpu.buffer_from_slice(&[1_u32]).unwrap());
            while vendor.calls("Memcpy") == copies {
                thread::yield_now();
            }
            stream.fill(&mut other, 1).unwrap();
            open.send(()).unwrap();
        });
        gate.wait().unwrap();
    });
}

#[test]
fn a_range_with_no_profiler_allocates_and_formats_nothing() {
    check_cases(
        &[()],
        |()| Machine::bare(),
        |()| {
            drop(simt::ProfilerRange::new("the first looks for profilers"));
            let before = ALLOCATIONS.get();
            drop(simt::ProfilerRange::new(std::fmt::from_fn(|_| panic!("formatted"))));
            assert_eq!(ALLOCATIONS.get(), before);
        },
    );
}
