//! The caching allocator.

use simt::*;

use crate::fixture::{Gate, SLOW, fixture, red_zone, refused};

#[test]
fn a_dropped_buffer_is_not_overwritten_by_its_next_owner() {
    let gpu = fixture();
    let ([first, second], [x, y]) = (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    let (address, gate) = (BufferUse::read(&x).as_ptr(), Gate::close(&first));
    gpu.add(&first, SLOW, 0, &x, &y);
    drop(x);
    let mut next = unsafe { gpu.uninit::<u32>(1) }.unwrap();
    assert_eq!(BufferUse::read(&next).as_ptr(), address, "the block is handed out again at once");
    second.fill(&mut next, 9).unwrap();
    gate.open();
    assert_eq!([y, next].map(|buffer| buffer.to_vec().unwrap()[0]), [1, 9]);
}

/// Sizes in words on either side of the size from which a card's memory is mapped.
const HALVES: [usize; 2] = [256, 1 << 19];

/// Returns the length of a buffer that takes this many words of the pool.
fn filling(gpu: &Gpu, words: usize) -> usize {
    words - red_zone(gpu) / size_of::<u32>()
}

#[test]
fn each_part_of_split_memory_follows_its_last_owners_work() {
    for half in HALVES {
        let gpu = fixture();
        let ([first, second], seen) = (gpu.streams(), [0, 0].map(|word| gpu.words(&[word])));
        let whole = gpu.words(&vec![1; filling(&gpu, 2 * half)]);
        let (misses, gate) = (gpu.pool_stats().misses, Gate::close(&first));
        for (at, seen) in [0, half].into_iter().zip(&seen) {
            gpu.add(&first, SLOW, 0, &whole.owned_slice(at..=at).unwrap(), seen);
        }
        drop(whole);
        let mut halves =
            [(); 2].map(|()| unsafe { gpu.uninit::<u32>(filling(&gpu, half)) }.unwrap());
        halves.iter_mut().for_each(|half| second.fill(half, 9).unwrap());
        gate.open();
        assert_eq!(gpu.pool_stats().misses, misses);
        assert_eq!(seen.map(|buffer| buffer.to_vec().unwrap()[0]), [1, 1]);
    }
}

#[test]
fn merged_memory_follows_the_work_of_all_its_last_owners() {
    for half in HALVES {
        let gpu = fixture();
        let (streams, seen) = (gpu.streams::<3>(), [0, 0].map(|word| gpu.words(&[word])));
        let (half, both) = (filling(&gpu, half), filling(&gpu, 2 * half));
        drop(gpu.zeroed::<u32>(both).unwrap());
        let misses = gpu.pool_stats().misses;
        for (index, half) in [1, 2].map(|word| gpu.words(&vec![word; half])).iter().enumerate() {
            gpu.add(&streams[index], SLOW, 0, &half.owned_slice(..1).unwrap(), &seen[index]);
        }
        let mut whole = unsafe { gpu.uninit::<u32>(both) }.unwrap();
        streams[2].fill(&mut whole, 9).unwrap();
        assert_eq!(gpu.pool_stats().misses, misses);
        assert_eq!(seen.map(|buffer| buffer.to_vec().unwrap()[0]), [1, 2]);
    }
}

#[test]
fn new_memory_does_not_wait_for_the_work_beside_it() {
    for half in HALVES {
        let gpu = fixture();
        let [held, free] = gpu.streams();
        let [part, half, both] = [half * 3 / 4, half, 2 * half].map(|words| filling(&gpu, words));
        drop(gpu.zeroed::<u32>(both).unwrap());
        let [idle, mut busy] = [(); 2].map(|()| gpu.zeroed::<u32>(half).unwrap());
        gpu.sync().unwrap();
        let gate = Gate::close(&held);
        held.fill(&mut busy, 1).unwrap();
        // The first must grow the pool, and the second is split from what `idle` had.
        let mut grown = unsafe { gpu.uninit::<u32>(3 * half) }.unwrap();
        drop((idle, busy));
        let mut split = unsafe { gpu.uninit::<u32>(part) }.unwrap();
        free.fill(&mut grown, 2).and(free.fill(&mut split, 3)).and(free.sync()).unwrap();
        gate.open();
    }
}

#[test]
fn zeroing_does_not_wait_for_a_stream_that_has_finished_with_the_memory() {
    let gpu = fixture();
    let ([held, free], mut old) = (gpu.streams(), gpu.words(&[0]));
    held.fill(&mut old, 7).and(held.sync()).unwrap();
    drop(old);
    let gate = Gate::close(&held);
    let new = gpu.zeroed(1).unwrap();
    gpu.add(&free, 0, 1, &new, &new);
    free.sync().unwrap();
    gate.open();
    assert_eq!(new.to_vec().unwrap(), [1]);
}

#[test]
fn memory_with_an_escaped_pointer_is_reused_only_when_the_device_is_idle() {
    let gpu = fixture();
    let ([stream], [x, y]) = (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    unsafe {
        gpu.kernels.slow_add(LaunchParams::new(1, 1).on(&stream), 1, SLOW, 0, x.as_ptr(), &y)
    }
    .unwrap();
    drop(x);
    let next = gpu.words(&[9]);
    assert_eq!([y, next].map(|buffer| buffer.to_vec().unwrap()[0]), [1, 9]);
}

#[test]
fn memory_over_the_cap_is_not_freed_under_a_kernel() {
    let gpu = fixture();
    let cap = gpu.pool_stats().cap_bytes;
    gpu.set_pool_cap(0);
    let ([stream], [x, y]) = (gpu.streams(), [1, 0].map(|word| gpu.words(&[word])));
    gpu.add(&stream, SLOW, 0, &x, &y);
    drop(x);
    assert_eq!(gpu.pool_stats().cached_bytes, 0);
    let _others: Vec<_> = (0..20).map(|_| gpu.words(&[9])).collect();
    assert_eq!(y.to_vec().unwrap(), [1]);
    gpu.set_pool_cap(cap);
}

#[test]
fn views_that_are_dropped_at_once_give_their_block_back_once() {
    const THREADS: usize = 3;
    let gpu = fixture();
    let buffers = Vec::from_iter((0..2000).map(|_| unsafe { gpu.uninit::<u32>(1) }.unwrap()));
    let views = [(); THREADS]
        .map(|()| Vec::from_iter(buffers.iter().map(|buffer| buffer.owned_slice(..).unwrap())));
    drop(buffers);
    let bytes = 2000 * (256 + red_zone(&gpu));
    assert_eq!(gpu.pool_stats().used_bytes, bytes);
    let together = std::sync::Barrier::new(THREADS);
    std::thread::scope(|scope| {
        for views in views {
            scope.spawn(|| views.into_iter().for_each(|_view| _ = together.wait()));
        }
    });
    let stats = gpu.pool_stats();
    assert_eq!((stats.used_bytes, stats.cached_bytes), (0, bytes));
}

#[test]
fn the_stats_follow_each_block() {
    let gpu = fixture();
    let before = gpu.pool_stats();
    let take = |bytes| gpu.zeroed::<u8>(bytes - red_zone(&gpu)).unwrap();
    let [large, small] = [1 << 20, 1000].map(take);
    assert_eq!(gpu.pool_stats().used_bytes, (1 << 20) + 1024);
    drop((large, small));
    let again = take(1010);
    let stats = gpu.pool_stats();
    assert_eq!((stats.used_bytes, stats.cached_bytes), (1024, 1 << 20));
    assert_eq!((stats.hits - before.hits, stats.misses - before.misses), (1, 2));
    assert!(stats.peak_used_bytes >= (1 << 20) + 1024);

    drop(again);
    gpu.set_pool_cap(4096);
    assert_eq!(gpu.pool_stats().cached_bytes, 1024);
    gpu.set_pool_cap(before.cap_bytes);
    gpu.trim().unwrap();
    assert_eq!(gpu.pool_stats().cached_bytes, 0);
}

#[test]
fn running_out_of_memory_names_the_sizes_and_leaves_the_device_usable() {
    let gpu = fixture();
    drop(gpu.words(&[0; 1000]));
    refused!(gpu.zeroed::<u8>(1 << 46), OutOfMemory, "64 TiB of device memory", "free");
    assert_eq!(gpu.pool_stats().cached_bytes, 0, "the pool is emptied before giving up");
    assert_eq!(gpu.words(&[4]).to_vec().unwrap(), [4]);
}

#[test]
#[ignore = "takes most of a real card's memory"]
fn the_cache_gives_way_to_a_larger_buffer() {
    let gpu = fixture();
    let free = gpu.memory_info().unwrap().free_bytes;
    drop(gpu.zeroed::<u8>(free / 5).unwrap());
    assert!(gpu.pool_stats().cached_bytes > 0);
    let mut most = gpu.zeroed::<u8>(free / 10 * 9).unwrap();
    most.fill(3).unwrap();
    assert_eq!(most.slice(most.len() - 1..).unwrap().to_vec().unwrap(), [3]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_million_allocations_leave_memory_flat() {
    fn resident_bytes() -> usize {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap();
        statm.split(' ').nth(1).unwrap().parse::<usize>().unwrap() * 4096
    }
    let gpu = fixture();
    let (streams, mut seed) = (gpu.streams::<2>(), 1u64);
    let mut live: Vec<Option<GpuBuffer>> = (0..16).map(|_| None).collect();
    let mut churn = |count: usize| {
        for step in 0..count {
            seed = seed
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1_442_695_040_888_963_407);
            let bytes = 1 + ((seed >> 46) as usize >> ((seed >> 32) % 16));
            let mut buffer = unsafe { gpu.uninit(bytes) }.unwrap();
            if step % 997 == 0 {
                streams[step % 2].fill(buffer.slice_mut(..1).unwrap(), 1).unwrap();
            }
            live[(seed >> 24) as usize % 16] = Some(buffer);
        }
        gpu.sync().unwrap();
        let stats = gpu.pool_stats();
        (resident_bytes(), stats.used_bytes + stats.cached_bytes)
    };
    let (host_before, device_before) = churn(200_000);
    let (host_after, device_after) = churn(800_000);
    // Even 16 bytes leaked for each allocation would show.
    assert!(host_after < host_before + (8 << 20), "host: {host_before} then {host_after}");
    assert!(device_after < device_before * 3 / 2, "device: {device_before} then {device_after}");
}
