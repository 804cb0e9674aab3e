//! The CPU's pool shares the host's memory with the rest of the program, and gives way to it.

#![cfg(target_os = "linux")]

use std::time::Duration;

use simt::*;
use simt_test_conformance::KERNELS;
use simt_test_support::{is_child, run, this_test};

use crate::fixture::{fixture, not_applicable, red_zone};

const MIB: usize = 1 << 20;

/// Returns a buffer that takes addresses, and only one page of memory.
fn barely_used(cpu: &Gpu, bytes: usize) -> GpuBuffer<u8> {
    let mut buffer = unsafe { cpu.uninit(bytes) }.unwrap();
    buffer.slice_mut(..1).unwrap().fill(1).unwrap();
    buffer
}

/// Lets the process have only 16 MiB more than it has now, and returns whether that holds.
fn limit_memory() -> bool {
    let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
    let pages: usize = statm.split(' ').next().unwrap().parse().unwrap();
    let bytes = pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize + 16 * MIB;
    let limit = libc::rlimit { rlim_cur: bytes as _, rlim_max: bytes as _ };
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
    std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(80 * MIB).is_err()
}

/// Runs the calling test in a child. `body` calls its second argument to leave the process little
/// but the idle memory of a pool.
fn with_little_room(body: impl FnOnce(&Gpu, fn(&Gpu) -> bool)) {
    if !is_child() {
        // Otherwise glibc reserves 64 MiB for each new thread, which may come after the measuring.
        let child = run(this_test().env("MALLOC_ARENA_MAX", "1"), Duration::from_secs(60));
        return drop(child.success());
    }
    body(&Gpu::isolated_cpu().unwrap(), |cpu| {
        cpu.set_pool_cap(usize::MAX);
        drop(barely_used(cpu, 512 * MIB));
        if red_zone(cpu) > 0 {
            // The checker marks the buffer as unwritten on its stream, and needs memory for that.
            cpu.sync().unwrap();
        }
        let is_limited = limit_memory();
        if !is_limited {
            not_applicable("an emulator ignores the limit on memory");
        }
        is_limited
    });
}

#[test]
fn the_cpus_pool_keeps_little() {
    let (_turn, cpu) = (fixture(), Gpu::isolated_cpu().unwrap());
    for step in 1..=12 {
        drop(barely_used(&cpu, step * 24 * MIB));
        assert!(cpu.pool_stats().cached_bytes <= 64 * MIB);
    }
}

#[test]
fn a_download_gets_the_idle_memory_of_another_device() {
    with_little_room(|cpu, crowd| {
        let (data, other) = (cpu.zeroed::<u8>(80 * MIB).unwrap(), Gpu::isolated_cpu().unwrap());
        if crowd(&other) {
            assert_eq!(data.to_vec().unwrap().len(), 80 * MIB);
            assert_eq!(other.pool_stats().cached_bytes, 0);
        }
    });
}

#[test]
fn a_kernels_stacks_get_idle_memory_that_nothing_has_waited_for() {
    with_little_room(|cpu, crowd| {
        let module = cpu.load(&KERNELS).unwrap();
        let reverse = Kernel::<(u32, *mut u32)>::new(&module, "reverse").unwrap();
        let mut data = cpu.buffer_from_slice(&Vec::from_iter(0..256)).unwrap();
        if crowd(cpu) {
            unsafe { launch!(reverse, 1, 256, 1024, None, 256, &mut data) }.unwrap();
            assert!(data.to_vec().unwrap().into_iter().eq((0..256).rev()));
        }
    });
}
