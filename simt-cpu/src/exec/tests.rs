//! What a kernel's threads see of each other.
#![expect(clippy::undocumented_unsafe_blocks, reason = "each kernel gets a word for each thread")]

use std::collections::HashSet;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use simt_abi::host::{BlockThread, exchange, sync_threads_voting};
use simt_abi::{KernelParam, host_kernel};

use super::*;

/// Runs `kernel` over `grid` and waits for it. `args` must be what the kernel expects.
unsafe fn run_kernel(kernel: &HostKernel, grid: &Grid, args: &[u8]) -> Result<(), String> {
    let function = Arc::new(HostFunction::new(kernel)?);
    let args = args[..function.args_bytes()].iter().copied().map(MaybeUninit::new).collect();
    unsafe { Arc::new(Call::new(function, *grid, args)?).run() }
}

fn grid(blocks: impl Into<Dim3>, threads: impl Into<Dim3>) -> Grid {
    Grid { blocks: blocks.into(), threads: threads.into(), shared_bytes: 4096, warp_size: 32 }
}

/// A kernel that adds what the closure returns to the thread's own word.
macro_rules! each_thread {
    (|$thread:ident| $body:expr) => {
        host_kernel!("test", |$thread, out: *mut u64| {
            let value: u64 = $body;
            unsafe { *out.add(slot($thread)) += value };
        })
    };
}

fn slot(thread: &BlockThread<'_>) -> usize {
    let (Dim3 { x, y, z }, grid) = (thread.block_idx, thread.grid_dim);
    let block = ((z * grid.y + y) * grid.x + x) as usize;
    block * volume(thread.block_dim) as usize + thread.rank() as usize
}

fn run(kernel: HostKernel, grid: Grid) -> Result<Vec<u64>, String> {
    let mut out = vec![0; (volume(grid.blocks) * volume(grid.threads)) as usize];
    let args = out.as_mut_ptr().expose_provenance().to_ne_bytes();
    unsafe { run_kernel(&kernel, &grid, &args) }.map(|()| out)
}

fn expect(kernel: HostKernel, grid: Grid, value: impl Fn(u64) -> u64) {
    let out = run(kernel, grid).unwrap();
    assert_eq!(out, (0..out.len() as u64).map(value).collect::<Vec<_>>());
}

#[test]
fn every_thread_runs_once_whichever_of_them_wait() {
    let plain = each_thread!(|thread| slot(thread) as u64 + 1);
    let some_wait = each_thread!(|thread| {
        if thread.block_idx.x % 3 == 1 && thread.rank() % 7 > 3 {
            thread.sync_threads();
        }
        slot(thread) as u64 + 1
    });
    for kernel in [plain, some_wait] {
        for shape in [grid(1, 1), grid(100, 33), grid((5, 4, 3), (3, 5, 7)), grid(2, 1024)] {
            expect(kernel, shape, |slot| slot + 1);
        }
    }
}

#[test]
fn a_barrier_orders_static_and_dynamic_shared_memory() {
    let kernel = each_thread!(|thread| unsafe {
        let (rank, sums) = (thread.rank() as usize, &raw mut *thread.dynamic_shared::<u64>());
        let (first, second) = (thread.static_shared::<u64>(1), thread.static_shared::<u64>(2));
        assert_eq!(sums.len(), 512);
        (*sums)[rank] = slot(thread) as u64;
        (*first, *second) = (1, 2);
        for step in (0..8).rev().map(|power| 1 << power) {
            thread.sync_threads();
            if rank < step {
                (*sums)[rank] += (*sums)[rank + step];
            }
        }
        thread.sync_threads();
        (*sums)[0] + *first + *second
    });
    expect(kernel, grid(9, 256), |slot| (0..256).map(|i| slot / 256 * 256 + i).sum::<u64>() + 3);
}

#[test]
fn a_barrier_counts_the_votes_of_live_threads() {
    let kernel = each_thread!(|thread| match thread.rank() {
        0..10 | 90.. => 0,
        rank => {
            let votes = sync_threads_voting(thread, rank < 40);
            u64::from(votes.yes * 100 + votes.no)
        }
    });
    expect(kernel, grid(1, 100), |rank| if (10..90).contains(&rank) { 3050 } else { 0 });
}

#[test]
fn shuffles_and_votes_span_a_warp_of_either_size() {
    let rotate = each_thread!(|thread| thread.shuffle(thread.rank(), thread.lane() + 1).into());
    let ballot = each_thread!(|thread| thread.ballot(thread.lane() & 1 == 0));
    for size in [32, 64] {
        let shape = Grid { warp_size: size as u32, ..grid(1, 136) };
        expect(rotate, shape, |rank| rank + u64::from((rank + 1) % size != 0 && rank != 135));
        let even = |lanes: u64| 0x5555_5555_5555_5555 >> (64 - lanes);
        expect(ballot, shape, |rank| even(if rank < 128 { size } else { 8 }));
    }
}

#[test]
fn lanes_with_different_masks_exchange_apart() {
    let kernel = each_thread!(|thread| {
        let (mask, turns) = if thread.lane() < 8 { (0xff, 3) } else { (0xffff_ff00, 1) };
        let own = (0..turns).fold(0, |_, _| exchange(thread, mask, 1).ballot);
        own + (thread.ballot(true) << 32)
    });
    expect(kernel, grid(1, 32), |lane| !0 << 32 | if lane < 8 { 0xff } else { 0xffff_ff00 });
}

#[test]
fn lanes_that_spin_on_votes_let_other_lanes_and_warps_run() {
    static FLAGS: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
    let kernel = each_thread!(|thread| {
        let mask = if thread.lane() < 16 { 0xffff } else { 0xffff_0000 };
        match thread.rank() / 16 {
            0 => while exchange(thread, mask, FLAGS[0].load(SeqCst)).ballot != mask {},
            1 => {
                while exchange(thread, mask, FLAGS[1].load(SeqCst)).ballot != mask {}
                FLAGS[0].store(1, SeqCst);
            }
            _ => FLAGS[1].store(thread.ballot(true), SeqCst),
        }
        1
    });
    expect(kernel, grid(1, 64), |_| 1);
}

#[test]
fn a_thread_that_pauses_lets_a_later_one_act() {
    static TURN: AtomicU64 = AtomicU64::new(63);
    let kernel = each_thread!(|thread| {
        while TURN.load(SeqCst) != u64::from(thread.rank()) {
            thread.pause();
        }
        TURN.fetch_sub(1, SeqCst)
    });
    expect(kernel, grid(1, 64), |rank| rank);
}

#[test]
fn stacks_do_not_grow_with_the_grid() {
    let kernel = each_thread!(|thread| {
        thread.sync_threads();
        let local = std::hint::black_box(0u8);
        (&raw const local).addr() as u64
    });
    let stacks: HashSet<_> =
        run(kernel, grid(64 * machine::cores() as u32, 32)).unwrap().drain(..).collect();
    assert!((32..=32 * 2 * machine::cores()).contains(&stacks.len()), "{}", stacks.len());
}

#[test]
fn threads_at_different_barriers_are_reported() {
    const LINE: u32 = line!();
    let kernel = each_thread!(|thread| {
        if thread.rank() == 5 {
            thread.sync_threads();
        }
        thread.sync_threads();
        0
    });
    let fault = run(kernel, grid(1, 64)).unwrap_err();
    // Within a macro's argument, the caller's location is the argument's own.
    let expected = format!(
        "kernel `test` failed in block (0, 0, 0): a barrier or shuffle is never reached by some \
         live threads: thread 0 and 62 more wait at the barrier at {0}:{1}; thread 5 waits at the \
         barrier at {0}:{2}",
        file!(),
        LINE + 5,
        LINE + 3
    );
    assert_eq!(fault, expected);
}

#[test]
fn a_shuffle_that_part_of_the_warp_skips_is_reported() {
    let kernel = each_thread!(|thread| {
        let ballot = if thread.lane() < 16 { thread.ballot(true) } else { 0 };
        thread.sync_threads();
        ballot
    });
    let fault = run(kernel, grid(1, 32)).unwrap_err();
    assert!(fault.contains("for the lanes 0xffffffffffffffff; thread 16 and 15 more"), "{fault}");
}

#[test]
fn a_shuffle_in_a_branch_does_not_meet_the_one_after_it() {
    const LINE: u32 = line!();
    let kernel = each_thread!(|thread| {
        let inside = if thread.lane() < 16 { thread.shuffle(1, 0) } else { 0 };
        thread.shuffle(inside, 0)
    });
    let fault = run(kernel, grid(1, 32)).unwrap_err();
    for (first, line) in [(0, LINE + 2), (16, LINE + 3)] {
        let place = format!("thread {first} and 15 more wait at {}:{line} ", file!());
        assert!(fault.contains(&place), "{fault}");
    }
}

#[test]
fn a_failure_names_its_thread_and_leaves_the_executor_usable() {
    let fails = each_thread!(|thread| {
        thread.sync_threads();
        if thread.block_idx.y == 2 && thread.rank() == 9 {
            thread.fail("nine");
        }
        thread.sync_threads();
        0
    });
    let fault = run(fails, grid((1, 4), (4, 4))).unwrap_err();
    assert!(fault.starts_with("kernel `test` failed in block (0, 2, 0), thread (1, 2, 0): "));
    assert!(fault.contains(file!()) && fault.ends_with(": nine"), "{fault}");
    expect(each_thread!(|thread| thread.ballot(true)), grid(4, 16), |_| 0xffff);
}

#[test]
fn a_fault_unwinds_the_threads_that_are_waiting() {
    static ALIVE: AtomicU64 = AtomicU64::new(0);
    struct Counted<'a>(&'a BlockThread<'a>);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            // A destructor may wait too.
            if self.0.rank() == 1 {
                self.0.sync_threads();
            }
            ALIVE.fetch_sub(1, SeqCst);
        }
    }
    let kernel = host_kernel!("test", |thread, how: u8| {
        ALIVE.fetch_add(1, SeqCst);
        let _counted = Counted(thread);
        match (thread.rank(), how) {
            (40, 0) => panic!("forty"),
            (40, 1) => thread.fail("forty"),
            (40, _) => thread.sync_threads(),
            _ => thread.sync_threads(),
        }
    });
    for (how, cause) in [(0, "it panicked: forty"), (1, ": forty"), (2, "never reached")] {
        let fault = unsafe { run_kernel(&kernel, &grid(5, 64), &[how]) }.unwrap_err();
        assert!(fault.contains(cause), "{fault}");
        assert_eq!(ALIVE.load(SeqCst), 0, "{fault}");
        expect(each_thread!(|thread| thread.ballot(true)), grid(4, 16), |_| 0xffff);
    }
}

#[test]
fn threads_unwind_from_every_kind_of_wait() {
    static ALIVE: AtomicU64 = AtomicU64::new(0);
    fn wait(thread: &BlockThread<'_>, kind: u32) {
        match kind % 3 {
            0 => thread.sync_threads(),
            1 => _ = thread.ballot(true),
            _ => thread.pause(),
        }
    }
    struct Counted<'a>(&'a BlockThread<'a>);
    impl Drop for Counted<'_> {
        fn drop(&mut self) {
            // It is aligned only if the stack is.
            let local = 0_u128;
            assert_eq!(std::hint::black_box(&raw const local).addr() % align_of::<u128>(), 0);
            wait(self.0, self.0.rank());
            ALIVE.fetch_sub(1, SeqCst);
        }
    }
    let kernel = host_kernel!("test", |thread, rank: u8, step: u8| {
        ALIVE.fetch_add(1, SeqCst);
        let _counted = Counted(thread);
        for now in 0..6 {
            if (thread.rank(), now) == (rank.into(), step) {
                thread.fail("here");
            }
            wait(thread, now.into());
        }
        thread.sync_threads();
    });
    for rank in [0, 1, 31, 32, 69] {
        for step in 0..6 {
            let fault = unsafe { run_kernel(&kernel, &grid(3, 70), &[rank, step]) }.unwrap_err();
            assert!(fault.ends_with(": here"), "{fault}");
            assert_eq!(ALIVE.load(SeqCst), 0, "{fault}");
        }
    }
}

#[test]
fn a_panic_stops_a_huge_grid() {
    let kernel = host_kernel!("boom", |thread| assert!(thread.block_idx.x != 3, "block {}", 3));
    let fault = unsafe { run_kernel(&kernel, &grid((i32::MAX as u32, 65535), 64), &[]) };
    assert!(fault.unwrap_err().ends_with("it panicked: block 3"));
}

#[test]
fn too_much_static_shared_memory_is_a_fault() {
    let kernel = each_thread!(|thread| thread.static_shared::<[u8; 224 << 10]>(0).addr() as u64);
    assert!(run(kernel, grid(1, 1)).unwrap_err().contains("past its 232448 bytes"));
}

#[test]
fn padded_and_many_arguments_arrive() {
    #[derive(Clone, Copy)]
    #[repr(C)]
    struct Padded(u8, u64, u16);
    unsafe impl KernelParam for Padded {}
    static SUM: AtomicU64 = AtomicU64::new(0);
    #[rustfmt::skip]
    let kernel = host_kernel!("many", |_, a: u8, padded: Padded, b: u16,
        _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8,
        _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, _: u8, last: u32| {
        let small = u32::from(a + padded.0) + u32::from(padded.2 + b) + last;
        SUM.store(padded.1 + u64::from(small), SeqCst);
    });
    let mut args = [0; 60];
    for (offset, value) in [(0, 1), (8, 2), (16, 4), (24, 8), (32, 16), (56, 32)] {
        args[offset] = value;
    }
    unsafe { run_kernel(&kernel, &grid(1, 1), &args) }.unwrap();
    assert_eq!(SUM.load(SeqCst), 63);
}

#[test]
fn a_launch_beyond_the_limits_is_refused() {
    let kernel = each_thread!(|_thread| 0);
    for (kernel, shape, problem) in [
        (kernel, grid(1, 1025), "from 1 to 1024 threads"),
        (kernel.with_max_threads_per_block(64), grid(1, 65), "from 1 to 64 threads"),
        (kernel.with_shared_bytes(224 << 10), grid(1, 1), "233472 bytes of shared memory"),
        (kernel, Grid { warp_size: 16, ..grid(1, 1) }, "32 or 64"),
        (kernel.with_abi_version(0), grid(1, 1), "version 0 of the host-kernel ABI"),
    ] {
        let refusal = run(kernel, shape).unwrap_err();
        assert!(refusal.contains(problem), "{refusal}");
    }
}
