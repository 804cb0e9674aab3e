//! What the pool gives back to the driver, and when. The mock aborts on a free that comes too soon.

use std::thread;

use simt::{Gpu, GpuBuffer, GpuStream, LaunchParams};

use crate::machine::*;
use crate::program::*;

fn frees(vendor: Vendor) -> usize {
    vendor.calls(vendor.pick("cuMemFree_v2", "hipFree"))
}

/// Returns once the reaper has looked at all that was dropped so far. The pool's cap must be 0,
/// and `idle` larger than the rest.
fn let_the_reaper_run(gpu: &Gpu, idle: GpuBuffer<u8>) {
    let free_bytes = || gpu.memory_info().unwrap().free_bytes;
    let goal = free_bytes() + idle.len();
    drop(idle);
    while free_bytes() < goal {
        thread::yield_now();
    }
}

/// Returns a buffer that pending work uses through a raw pointer alone.
fn used_untracked(saxpy: &Saxpy, stream: &GpuStream) -> GpuBuffer<f32> {
    let mut data = stream.gpu().zeroed::<f32>(1).unwrap();
    let (params, pointer) = (LaunchParams::for_elements(1).on(stream), data.as_mut_ptr());
    // SAFETY: saxpy touches one element.
    unsafe { saxpy.launch(params, (1, 1.0, pointer.cast_const(), pointer)) }.unwrap();
    data
}

#[test]
fn all_that_leaves_the_cache_goes_back_to_the_driver() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let free_bytes = || gpu.memory_info().unwrap().free_bytes;
        let before = free_bytes();
        gpu.set_pool_cap(4096);
        drop([8192, 2048, 2048, 2048].map(|bytes| gpu.zeroed::<u8>(bytes).unwrap()));
        assert_eq!(gpu.pool_stats().cached_bytes, 4096);
        gpu.set_pool_cap(2048);
        drop(gpu.pinned_zeroed::<u8>(1).unwrap());
        gpu.trim().unwrap();
        assert_eq!(free_bytes(), before);
        assert_eq!(vendor.calls(vendor.pick("cuMemFreeHost", "hipHostFree")), 1);
    });
}

#[test]
fn a_large_buffer_gets_no_smaller_entry_and_finds_one_that_fits() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let [smaller, larger] = [34, 35].map(|mib| idle_buffer(&gpu, mib * MIB));
        let before = gpu.pool_stats();
        assert_eq!(before.used_bytes, (34 + 36) * MIB);

        // The entry that fits is now behind one that does not.
        drop((larger, smaller));
        let _again = idle_buffer(&gpu, 35 * MIB);
        let stats = gpu.pool_stats();
        assert_eq!((stats.misses, stats.used_bytes), (before.misses, 36 * MIB));
        assert_eq!(stats.cached_bytes, before.cached_bytes + 34 * MIB);
    });
}

#[test]
fn memory_is_freed_only_after_its_readers_and_its_untracked_uses() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (saxpy, stream) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        let (x, mut y) = (gpu.zeroed(1).unwrap(), gpu.zeroed(1).unwrap());
        add(&saxpy, Some(&stream), &x, &mut y).unwrap();
        drop(x);
        gpu.trim().unwrap();
        drop(used_untracked(&saxpy, &stream));
        gpu.trim().unwrap();
        assert_eq!(frees(vendor), 2);
    });
}

#[test]
fn memory_with_untracked_uses_is_not_freed_during_a_capture() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        gpu.set_pool_cap(0);
        let (saxpy, stream) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        let (data, idle) = (used_untracked(&saxpy, &stream), idle_buffer(&gpu, 4096));
        // Only work that simt does not know of could still use it now.
        gpu.sync().unwrap();
        let body = |_: &GpuStream| {
            drop(data);
            let_the_reaper_run(&gpu, idle);
            assert_eq!(frees(vendor), 1);
            Ok(())
        };
        gpu.capture(body).unwrap();
        gpu.trim().unwrap();
        assert_eq!(frees(vendor), 2);
    });
}

#[test]
fn memory_that_cannot_be_waited_for_is_neither_reused_nor_freed() {
    let program = |vendor: Vendor| {
        let gpu = vendor.open(0);
        let (saxpy, stream) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        let failure = vendor.pick("fail=cuCtxSynchronize:999", "fail=hipDeviceSynchronize:999");
        drop(used_untracked(&saxpy, &stream));
        vendor.apply(failure);
        assert_says(gpu.zeroed::<f32>(1).unwrap_err(), &["wait for the device", "(999)"]);
        vendor.apply(&[failure; 2].join(" "));
        gpu.trim().unwrap();
        assert_eq!((gpu.pool_stats().cached_bytes, frees(vendor)), (0, 0));
    };
    for (_, child) in run_cases(&BOTH, |vendor| Machine::with(vendor, ""), program) {
        assert_says(child.success().stderr, &["leaked: 256 bytes"]);
    }
}

#[test]
fn a_module_is_not_unloaded_before_its_launches_have_run() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        gpu.set_pool_cap(0);
        let (saxpy, stream) = (saxpy_on(&gpu).unwrap(), gpu.stream().unwrap());
        let (x, mut y) = (gpu.buffer_from_slice(&[1.0]).unwrap(), gpu.zeroed(1).unwrap());
        let (idle, gate) = (idle_buffer(&gpu, 4096), close_gate(&stream));
        add(&saxpy, Some(&stream), &x, &mut y).unwrap();
        drop(saxpy);
        let_the_reaper_run(&gpu, idle);
        assert_eq!(vendor.calls("ModuleUnload"), 0);
        drop(gate);
        assert_eq!(y.to_vec().unwrap(), [1.0]);
    });
}

#[test]
fn staging_memory_is_not_kept_past_a_change_of_its_limit() {
    const BYTES: usize = 128 << 10;
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let limit_to = |staging_bytes| {
            let mut limits = gpu.transfer_limits();
            (limits.threads, limits.staging_bytes, limits.min_bytes) = (1, staging_bytes, 1);
            gpu.set_transfer_limits(limits).unwrap();
        };
        limit_to(1 << 20);
        let (mut data, gate) = (idle_buffer(&gpu, BYTES), close_gate(&gpu.default_stream()));
        thread::scope(|scope| {
            scope.spawn(|| data.upload(&[7; BYTES]).unwrap());
            while vendor.calls("Memcpy") == 0 {
                thread::yield_now();
            }
            limit_to(128 << 10);
            drop(gate);
        });
        assert!(data.to_vec().unwrap() == [7; BYTES]);
        assert_eq!(vendor.calls(vendor.pick("cuMemHostAlloc", "hipHostMalloc")), 2);
    });
}
