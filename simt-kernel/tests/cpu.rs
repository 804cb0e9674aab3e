//! Kernels without images, launched on the CPU back end.

use simt::{ComputeApi, Gpu, LaunchParams, PhysicalGpu, Result};
use simt_kernel::prelude::*;

fn cpu() -> Result<Gpu> {
    Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)
}

/// Numbers the threads from last to first, the opposite of the order in which they start.
#[kernel]
fn take_turns(turn: &[Atomic<u32>], mut places: Out<u32>) {
    let mut spins = 0;
    while turn[0].load() as usize != block_threads() - 1 - thread_rank() {
        spins += 1;
        assert!(spins < 10_000, "no other thread runs");
        pause();
    }
    places[global_index()] = turn[0].fetch_add(1);
}

#[test]
fn a_thread_that_pauses_lets_the_rest_of_its_block_run() -> Result<()> {
    let gpu = cpu()?;
    let (mut turn, mut places) = (gpu.zeroed(1)?, gpu.zeroed(70)?);
    take_turns::load_on(&gpu)?.launch(LaunchParams::new(1, 70), (&mut turn, &mut places))?;
    assert_eq!(places.to_vec()?, Vec::from_iter((0..70).rev()));
    Ok(())
}

/// Thread 0 spins in one of several ways until thread 64, which starts after it, sets the flag.
#[kernel]
fn spin(how: u32, flag: &[Atomic<u32>]) {
    let is_set = || match how {
        0 => flag[0].load() == 1,
        1 => flag[0].fetch_add(0) == 1,
        2 => flag[0].compare_exchange(1, 1).is_ok(),
        3 => flag[0].compare_exchange(0, 0).is_err(),
        _ => flag[0].swap(0) == 1,
    };
    match thread_rank() {
        0 => assert!((0..1_000_000).any(|_| is_set()), "no other thread runs"),
        64 => flag[0].store(1),
        _ => {}
    }
    flag[1].fetch_add(1);
}

#[test]
fn a_thread_that_spins_on_an_atomic_lets_the_rest_of_its_block_run() -> Result<()> {
    let gpu = cpu()?;
    for how in 0..5 {
        let mut flag = gpu.zeroed(2)?;
        spin::load_on(&gpu)?.launch(LaunchParams::new(1, 70), (how, &mut flag))?;
        assert_eq!(flag.to_vec()?[1], 70);
    }
    Ok(())
}

/// The same with `core`'s atomics and with volatile reads.
#[kernel]
fn spin_unseen(how: u32, flag: *mut u32) {
    use core::sync::atomic::{AtomicU32, Ordering};
    // SAFETY: the launch passes a word, which only the one host thread of this block uses.
    let atomic = unsafe { AtomicU32::from_ptr(flag) };
    let mut spins = 0..1_000_000;
    let mut count = || assert!(spins.next().is_some(), "no other thread runs");
    match (thread_rank(), how) {
        (0, 0) => {
            while atomic.load(Ordering::Acquire) == 0 {
                count()
            }
        }
        (0, 1) => {
            // SAFETY: as above.
            while unsafe { flag.read_volatile() } == 0 {
                count()
            }
        }
        (0, _) => loop {
            count();
            if atomic.compare_exchange(1, 1, Ordering::SeqCst, Ordering::SeqCst).is_ok() {
                break;
            }
        },
        (64, _) => atomic.store(1, Ordering::Release),
        _ => {}
    }
}

#[test]
fn a_thread_may_spin_on_cores_atomics_and_on_a_volatile_read() -> Result<()> {
    let gpu = cpu()?;
    for how in 0..3 {
        let mut flag = gpu.zeroed(1)?;
        // SAFETY: the kernel uses the one word.
        unsafe { spin_unseen::load_on(&gpu)?.launch(LaunchParams::new(1, 70), (how, &mut flag))? };
        assert_eq!(flag.to_vec()?, [1]);
    }
    Ok(())
}

#[test]
fn a_pause_outside_a_launch_returns_at_once() {
    pause();
}

#[kernel(instances(<3>, <40_000>))]
fn tiles<const N: usize>(_first: Shared<[u32; N]>, _rest: Shared<[u8]>, _last: Shared<[u64; 2]>) {}

#[test]
fn a_handle_tells_the_room_of_its_shared_arrays() -> Result<()> {
    assert_eq!((take_turns::shared_array_bytes(), tiles::<3>::shared_array_bytes()), (0, 32));
    let (large, bytes) =
        (tiles::<40_000>::load_on(&cpu()?)?, tiles::<40_000>::shared_array_bytes());
    assert_eq!((bytes, large.kernel().attributes()?.static_shared_bytes), (160_016, 0));
    assert_eq!(large.kernel().occupancy(32, bytes)?, 1);
    Ok(())
}

/// Thread 0 is in the middle of a panic, which it then catches, while the second warp shuffles.
#[kernel]
fn shuffle_beside_a_panic(mut out: Out<u32>) {
    struct Pauses;
    impl Drop for Pauses {
        fn drop(&mut self) {
            pause();
        }
    }
    if thread_rank() == 0 {
        let _ = std::panic::catch_unwind(|| {
            let _pauses = Pauses;
            std::panic::resume_unwind(Box::new(()));
        });
    } else if thread_rank() >= 64 {
        out[global_index()] = warp::shuffle(thread_rank() as u32, 0);
    }
}

#[test]
fn a_panic_on_the_same_host_thread_does_not_change_a_shuffle() -> Result<()> {
    let gpu = cpu()?;
    let mut out = gpu.zeroed(96)?;
    shuffle_beside_a_panic::load_on(&gpu)?.launch(LaunchParams::new(1, 96), (&mut out,))?;
    assert_eq!(out.to_vec()?[64..], [64; 32]);
    Ok(())
}
