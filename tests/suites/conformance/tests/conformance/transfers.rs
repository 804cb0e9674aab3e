//! Copies between host and device: staged, pinned and strided.

use simt::*;

use crate::fixture::{Fixture, Gate, SLOW, fixture, refused};

/// Runs `body` with copies from 100 kB on staged through chunks of 64 KiB.
fn with_staging(gpu: &Fixture, threads: usize, body: impl FnOnce()) {
    let usual = gpu.transfer_limits();
    let mut small = usual;
    (small.threads, small.staging_bytes, small.min_bytes) = (threads, threads << 17, 100_000);
    gpu.set_transfer_limits(small).unwrap();
    body();
    gpu.set_transfer_limits(usual).unwrap();
}

fn pattern(len: usize, seed: u32) -> Vec<u32> {
    (0..len as u32).map(|index| index.wrapping_mul(2_654_435_761) ^ seed).collect()
}

#[test]
fn copies_are_whole_at_every_size_around_a_chunk() {
    let gpu = fixture();
    for threads in [0, 1, 3] {
        with_staging(&gpu, threads, || {
            for len in [1, 24_999, 25_000, 32_767, 32_768, 32_769, 49_152, 300_001] {
                let (words, mut data) =
                    (pattern(len, threads as u32), gpu.zeroed(len + 2).unwrap());
                data.slice_mut(1..=len).unwrap().upload(&words).unwrap();
                let back = data.to_vec().unwrap();
                assert!(
                    back[1..=len] == words && back[0] == 0 && back[len + 1] == 0,
                    "{len} on {threads}"
                );
            }
        });
    }
}

#[test]
fn a_large_copy_is_whole_under_the_usual_limits() {
    let gpu = fixture();
    let words = pattern((7 << 20) + 3, 1);
    assert!(gpu.words(&words).to_vec().unwrap() == words);
}

#[test]
fn a_download_that_bypasses_the_caches_is_whole() {
    let gpu = fixture();
    let (usual, mut limits) = (gpu.transfer_limits(), gpu.transfer_limits());
    (limits.threads, limits.staging_bytes) = (2, 16 << 20);
    gpu.set_transfer_limits(limits).unwrap();
    // Just over 64 chunks of 4 MiB, into a slice that starts within a cache line.
    let words = pattern(100_003, 1).repeat(672);
    let mut back = vec![0; words.len() + 2];
    gpu.words(&words).download(&mut back[1..=words.len()]).unwrap();
    gpu.set_transfer_limits(usual).unwrap();
    assert!(back[1..=words.len()] == words && back[0] == 0 && back[words.len() + 1] == 0);
}

#[test]
fn a_staged_copy_keeps_its_place_among_kernels() {
    let gpu = fixture();
    let [stream] = gpu.streams();
    with_staging(&gpu, 2, || {
        let (mut data, seen) = (gpu.words(&[1; 50_000]), gpu.words(&[0; 64]));
        let head = data.owned_slice(..64).unwrap();
        gpu.add(&stream, SLOW, 0, &head, &seen);
        data.upload(&[2; 50_000]).unwrap();
        gpu.add(&stream, SLOW, 5, &head, &head);
        assert_eq!(data.to_vec().unwrap()[63..65], [7, 2]);
        assert_eq!(seen.to_vec().unwrap(), [1; 64]);
    });
}

#[test]
fn more_copies_than_pipelines_can_run_at_once() {
    let gpu = fixture();
    let copy = |seed| {
        let words = pattern(100_000, seed);
        assert!(gpu.buffer_from_slice(&words).unwrap().to_vec().unwrap() == words);
    };
    with_staging(&gpu, 2, || {
        std::thread::scope(|scope| (0..5).for_each(|seed| drop(scope.spawn(move || copy(seed)))));
    });
}

#[test]
fn transfer_limits_must_leave_each_thread_a_chunk() {
    let gpu = fixture();
    let (usual, mut tight) = (gpu.transfer_limits(), gpu.transfer_limits());
    (tight.threads, tight.staging_bytes) = (4, 256 << 10);
    refused!(gpu.set_transfer_limits(tight), InvalidArgument, "128 KiB");
    assert_eq!(gpu.transfer_limits(), usual);
}

#[test]
fn an_upload_has_read_its_slice_when_it_returns() {
    let gpu = fixture();
    let (mut data, mut words) = (gpu.words(&[0; 64]), [1; 64]);
    gpu.add(&gpu.default_stream(), SLOW, 9, &data, &data);
    data.upload(&words).unwrap();
    words.fill(2);
    assert_eq!(data.to_vec().unwrap(), std::hint::black_box(words).map(|word| word - 1));
}

#[test]
fn a_pinned_copy_does_not_wait_but_touching_its_buffer_does() {
    let gpu = fixture();
    let [stream] = gpu.streams();
    let (mut source, mut result) =
        (gpu.pinned_from_slice(&[1u32; 64]).unwrap(), gpu.pinned_zeroed(64).unwrap());
    let (mut data, delay) = (gpu.words(&[0; 64]), gpu.words(&[0]));
    let gate = Gate::close(&stream);
    gpu.add(&stream, SLOW, 0, &delay, &delay);
    stream.copy(&mut data, &source).unwrap();
    gpu.add(&stream, SLOW, 0, &delay, &delay);
    stream.copy(&mut result, &data).unwrap();
    assert_eq!(source.read().unwrap()[0], 1, "reading need not wait for a reader");
    gate.open();
    source.write().unwrap().fill(2);
    assert_eq!(*result.read().unwrap(), [1; 64]);
}

#[test]
fn a_pinned_buffer_in_flight_survives_its_drop_and_a_forgotten_guard() {
    let gpu = fixture();
    let [stream] = gpu.streams();
    let (mut source, mut data) = (gpu.pinned_from_slice(&[1u32; 64]).unwrap(), gpu.words(&[0; 64]));
    std::mem::forget(source.write().unwrap());
    gpu.add(&stream, SLOW, 0, &data, &data);
    stream.copy(&mut data, &source).unwrap();
    std::mem::forget(stream.completion().unwrap());
    drop(source);
    let next_owner = gpu.pinned_from_slice(&[2u32; 64]).unwrap();
    assert_eq!((data.to_vec().unwrap()[63], next_owner.to_vec().unwrap()[63]), (1, 2));
}

#[test]
fn a_kernel_reaches_pinned_memory() {
    let gpu = fixture();
    let (x, mut y) = (gpu.pinned_from_slice(&[1.0, 2.0]).unwrap(), gpu.pinned_zeroed(2).unwrap());
    unsafe { gpu.kernels.saxpy(LaunchParams::new(1, 2), 2, 3.0, &x, &mut y) }.unwrap();
    assert_eq!(*y.read().unwrap(), [3.0, 6.0]);
    y.copy_from_buffer(&x).unwrap();
    y.slice_mut(1..).unwrap().fill(9.0).unwrap();
    assert_eq!(y.to_vec().unwrap(), [1.0, 9.0]);
}

#[test]
fn a_strided_copy_moves_a_rectangle_in_every_direction() {
    let gpu = fixture();
    let [stream] = gpu.streams();
    let image = gpu.pinned_from_slice(&(0..20).collect::<Vec<u32>>()).unwrap();
    let (mut tile, mut wide) = (gpu.words(&[0; 6]), gpu.words(&[0; 12]));
    let mut back = gpu.pinned_zeroed::<u32>(8).unwrap();
    let shape = |dst_pitch, src_pitch| Copy2d { width: 2, height: 3, dst_pitch, src_pitch };

    stream.copy_2d(&mut tile, image.slice(6..).unwrap(), shape(2, 5)).unwrap();
    stream.copy_2d(wide.slice_mut(2..).unwrap(), &tile, shape(4, 2)).unwrap();
    stream.copy_2d(&mut back, wide.slice(2..).unwrap(), shape(3, 4)).unwrap();
    assert_eq!(wide.to_vec().unwrap(), [0, 0, 6, 7, 0, 0, 11, 12, 0, 0, 16, 17]);
    assert_eq!(*back.read().unwrap(), [6, 7, 0, 11, 12, 0, 16, 17]);

    refused!(
        stream.copy_2d(&mut tile, &wide, shape(3, 4)),
        InvalidArgument,
        "overrun the destination"
    );
    refused!(stream.copy_2d(&mut tile, &wide, shape(2, 1)), InvalidArgument, "source's rows");
    refused!(stream.copy_2d(&mut tile, &wide, shape(2, usize::MAX)), InvalidArgument, "overrun");
    let one_row = Copy2d { width: 2, height: 1, dst_pitch: usize::MAX, src_pitch: 2 };
    stream.copy_2d(&mut tile, &image, one_row).unwrap();
    assert_eq!(tile.to_vec().unwrap()[..3], [0, 1, 11]);
}

#[test]
fn a_copy_reaches_the_cpu_back_end_and_returns() {
    let gpu = fixture();
    let cpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0).unwrap()).unwrap();
    let (mut here, mut there) = (gpu.words(&[1, 2]), cpu.zeroed(2).unwrap());
    gpu.add(&gpu.stream().unwrap(), SLOW, 10, &here, &here);
    there.copy_from_buffer(&here).unwrap();
    here.fill(0).unwrap();
    here.copy_from_buffer(&there).unwrap();
    assert_eq!(here.to_vec().unwrap(), [11, 12]);
}
