//! How the pool splits, merges and grows: by mapping on CUDA, and by plain segments on HIP.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use simt::{BufferUse, Gpu, GpuBuffer, GpuStream};

use crate::machine::*;
use crate::program::*;

fn taken_bytes(gpu: &Gpu) -> usize {
    let memory = gpu.memory_info().unwrap();
    memory.total_bytes - memory.free_bytes
}

fn held_bytes(gpu: &Gpu) -> usize {
    let stats = gpu.pool_stats();
    stats.used_bytes + stats.cached_bytes
}

#[test]
fn buffers_that_keep_growing_hold_little_more_than_the_last() {
    on_both(one_card, |vendor| {
        let (gpu, mut most) = (vendor.open(0), 0);
        for step in 1..=40 {
            let mut buffer = idle_buffer(&gpu, step * 24 * MIB);
            buffer.slice_mut(buffer.len() - 1..).unwrap().fill(1).unwrap();
            most = most.max(held_bytes(&gpu));
        }
        assert!(most <= 1200 * MIB && gpu.pool_stats().misses <= vendor.pick(40, 20), "{most}");
        // A mapping has 8 MiB at most on this card, and none is made twice.
        assert!(vendor.calls("cuMemCreate") <= 130 && vendor.calls("cuMemUnmap") == 0);
    });
}

#[test]
fn a_small_buffer_does_not_keep_a_large_one_from_the_driver() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        drop(idle_buffer(&gpu, 512 * MIB));
        let _small = [256, 2 * MIB].map(|bytes| idle_buffer(&gpu, bytes));
        gpu.trim().unwrap();
        assert_eq!(taken_bytes(&gpu), 256 + vendor.pick(8, 2) * MIB);
    });
}

#[test]
fn a_gap_is_mapped_again_between_the_idle_memory_beside_it() {
    check_cases(
        &[Cuda],
        |vendor| Machine::with(vendor, ""),
        |vendor| {
            let gpu = vendor.open(0);
            drop(idle_buffer(&gpu, 32 * MIB));
            let [first, middle, last] = [(); 3].map(|()| idle_buffer(&gpu, 8 * MIB));
            let (start, _end) = (BufferUse::read(&first).as_ptr(), idle_buffer(&gpu, 8 * MIB));
            drop(middle);
            gpu.trim().unwrap();
            drop((first, last));
            let whole = gpu.zeroed::<u8>(24 * MIB).unwrap();
            assert_eq!((BufferUse::read(&whole).as_ptr(), taken_bytes(&gpu)), (start, 32 * MIB));
        },
    );
}

#[test]
fn mapped_buffers_can_fill_a_card_to_its_last_byte() {
    let machine = |vendor| Machine::with(vendor, &format!("memory={}", 8 * MIB));
    check_cases(&[Cuda], machine, |vendor| {
        let gpu = vendor.open(0);
        let _buffers = [3, 5].map(|mib| gpu.zeroed::<u8>(mib * MIB).unwrap());
        assert_eq!((gpu.pool_stats().cached_bytes, taken_bytes(&gpu)), (0, 8 * MIB));
    });
}

#[test]
fn mapped_memory_is_open_to_peers_that_come_later() {
    let machine = |peers| Machine::with(Cuda, &format!("{} {peers}", Cuda.two_cards()));
    check_cases(&["", "peers=no"], machine, |_| {
        let mut near = Cuda.open(0).zeroed::<u8>(9 * MIB).unwrap();
        near.fill(7).unwrap();
        let mut far = Cuda.open(1).zeroed::<u8>(9 * MIB).unwrap();
        far.copy_from_buffer(&near).and_then(|()| near.copy_from_buffer(&far)).unwrap();
        assert_eq!(far.slice(9 * MIB - 1..).unwrap().to_vec().unwrap(), [7]);
        assert_eq!((Cuda.calls("cuMemMap"), Cuda.calls("cuMemAlloc")), (4, 0));
    });
}

#[test]
fn plain_segments_serve_where_mapping_fails_or_is_not_wanted() {
    let cases = [
        "fail=cuMemGetAllocationGranularity:801",
        "fail=cuMemAddressReserve:2",
        "fail=cuMemCreate:999",
        "fail=cuMemMap:999",
        "fail=cuMemRelease:999",
        "fail=cuMemSetAccess:999",
        "no symbol",
        "not wanted",
        "compute-sanitizer",
    ];
    let machine = |case| match case {
        "no symbol" => Machine::bare().install(Cuda, "", &["cuMemCreate"]),
        "not wanted" => Machine::with(Cuda, "").set("SIMT_PLAIN_MEMORY", "1"),
        "compute-sanitizer" => {
            Machine::with(Cuda, "").set("NV_SANITIZER_INJECTION_PORT_BASE", "49152")
        }
        failure => Machine::with(Cuda, failure),
    };
    check_cases(&cases, machine, |_| {
        let gpu = Cuda.open(0);
        let buffer = gpu.zeroed::<u8>(10 * MIB).unwrap();
        assert_eq!(buffer.slice(10 * MIB - 1..).unwrap().to_vec().unwrap(), [0]);
        assert_eq!((Cuda.calls("cuMemAlloc"), taken_bytes(&gpu)), (1, 10 * MIB));
    });
}

#[test]
fn memory_with_untracked_uses_is_not_split_during_a_capture() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let escaped = idle_buffer(&gpu, 8 * MIB).as_ptr();
        let mut others = Vec::new();
        let body = |_: &GpuStream| {
            others.extend([4, 12].map(|mib| idle_buffer(&gpu, mib * MIB)));
            Ok(())
        };
        gpu.capture(body).unwrap();
        assert!(
            others.iter().all(|other| BufferUse::read(other).as_ptr().addr() != escaped.addr())
        );

        let waits = || vendor.calls(vendor.pick("cuCtxSynchronize", "hipDeviceSynchronize"));
        let before = waits();
        assert_eq!((idle_buffer(&gpu, 8 * MIB).as_ptr(), waits()), (escaped, before + 1));
        // That escaped again, and one wait serves both halves.
        let _halves = [(); 2].map(|()| idle_buffer(&gpu, 4 * MIB));
        assert_eq!(waits(), before + 2);
    });
}

#[test]
fn a_loop_that_drops_managed_buffers_waits_for_them_as_it_allocates() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let (gate, made) = (close_gate(&gpu.default_stream()), || vendor.calls("Managed"));
        thread::scope(|scope| {
            scope.spawn(|| (0..5).for_each(|_| drop(gpu.managed_zeroed::<u8>(33 * MIB).unwrap())));
            while made() < 2 {
                thread::yield_now();
            }
            thread::sleep(Duration::from_millis(100));
            assert_eq!(made(), 2);
            drop(gate);
        });
        assert_eq!(made(), 5);
    });
}

#[test]
fn dropping_all_that_was_in_use_holds_up_no_allocation() {
    on_both(one_card, |vendor| {
        let gpu = vendor.open(0);
        let gate = close_gate(&gpu.default_stream());
        drop([(); 3].map(|()| gpu.managed_zeroed::<u8>(33 * MIB).unwrap()));
        gpu.managed_zeroed::<u8>(1).unwrap();
        drop(gate);
    });
}

/// Makes, writes, copies and drops buffers of many sizes on three streams. The model is the one value
/// that each holds throughout, and the mock aborts if any two pieces of work could race.
fn random_program(gpu: &Gpu, mut rng: Rng) {
    let streams = [gpu.default_stream(), gpu.stream().unwrap(), gpu.stream().unwrap()];
    let mut live: Vec<(GpuBuffer<u32>, u32)> = Vec::new();
    let check = |(buffer, value): &(GpuBuffer<u32>, u32)| {
        for at in [0, buffer.len() / 2, buffer.len() - 1] {
            assert_eq!(buffer.slice(at..=at).unwrap().to_vec().unwrap(), [*value]);
        }
    };
    for value in 1..200 {
        let stream = &streams[rng.usize(..3)];
        let len = [rng.usize(1..2000), rng.usize(MIB / 4..MIB)][rng.usize(..2)];
        match rng.u8(..32) {
            0 => gpu.trim().unwrap(),
            1 => gpu.set_pool_cap([0, 4, 64, 64][rng.usize(..4)] * MIB),
            2 => live.iter().for_each(check),
            3..6 => live.push((gpu.zeroed(len).unwrap(), 0)),
            6..12 if !live.is_empty() => {
                let (source, value) = &live[rng.usize(..live.len())];
                let mut copy = idle_buffer(gpu, 4 * source.len()).cast().unwrap();
                stream.copy(&mut copy, source).unwrap();
                live.push((copy, *value));
            }
            _ => {
                let mut buffer = idle_buffer(gpu, 4 * len).cast().unwrap();
                stream.fill(&mut buffer, value).unwrap();
                live.push((buffer, value));
            }
        }
        while live.len() > rng.usize(2..12) {
            live.swap_remove(rng.usize(..live.len()));
        }
    }
    live.iter().for_each(check);
}

#[test]
fn random_sizes_on_several_threads_and_streams_never_race_or_leak() {
    on_both(one_card, |vendor| {
        let gpu = &vendor.open(0);
        random_program(gpu, Rng::with_seed(0));
        thread::scope(|scope| {
            for seed in [1, 2] {
                scope.spawn(move || random_program(gpu, Rng::with_seed(seed)));
            }
        });
        gpu.trim().unwrap();
        assert_eq!((held_bytes(gpu), taken_bytes(gpu)), (0, 0));
    });
}
