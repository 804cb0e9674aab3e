//! Buffers, views, fills and copies on the device.

use std::fmt::Debug;
use std::ops::Bound;

use simt::*;

use crate::fixture::{fixture, not_applicable, refused};

#[test]
fn a_new_buffer_is_zeroed_even_where_another_was() {
    let gpu = fixture();
    drop(gpu.words(&[u32::MAX; 1000]));
    drop(gpu.pinned_from_slice(&[u32::MAX; 1000]).unwrap());
    assert_eq!(gpu.zeroed::<u32>(1000).unwrap().to_vec().unwrap(), [0; 1000]);
    assert_eq!(*gpu.pinned_zeroed::<u32>(1000).unwrap().read().unwrap(), [0; 1000]);
}

#[test]
fn a_byte_buffer_takes_slices_of_any_type() {
    let gpu = fixture();
    let _scope = gpu.lock().unwrap();
    let mut bytes = GpuBuffer::new(8).unwrap();
    bytes.copy_from_slice(&[1.5f32, -2.0]).unwrap();
    let mut floats = [0f32; 2];
    bytes.copy_to_slice(&mut floats).unwrap();
    assert_eq!(floats, [1.5, -2.0]);
    refused!(bytes.copy_from_slice(&[0u16; 3]), LengthMismatch, "6 bytes into 8");
    refused!(bytes.copy_to_slice(&mut [0u64; 2]), LengthMismatch, "8 bytes into 16");

    unsafe { bytes.copy_from([4f32].as_ptr().cast(), 4) }.unwrap();
    unsafe { bytes.copy_to(floats.as_mut_ptr().cast(), 8) }.unwrap();
    assert_eq!(floats, [4.0, -2.0]);
    refused!(unsafe { bytes.copy_from([0u8; 9].as_ptr().cast(), 9) }, LengthMismatch);
    refused!(unsafe { bytes.copy_to([0u8; 9].as_mut_ptr().cast(), 9) }, LengthMismatch);
}

#[test]
fn a_refused_copy_changes_nothing() {
    let gpu = fixture();
    let mut data = gpu.words(&[1, 2, 3]);
    refused!(data.upload(&[9; 4]), LengthMismatch);
    refused!(data.download(&mut [9; 2]), LengthMismatch);
    refused!(data.copy_from_buffer(&gpu.words(&[9])), LengthMismatch);
    let tail = data.owned_slice(1..).unwrap();
    refused!(data.slice_mut(..2).unwrap().copy_from_buffer(&tail), InvalidArgument, "overlap");
    assert_eq!(data.to_vec().unwrap(), [1, 2, 3]);
}

#[test]
fn impossible_sizes_are_errors() {
    let gpu = fixture();
    refused!(gpu.zeroed::<u32>(usize::MAX / 2), SizeOverflow, "of 4 bytes");
    refused!(gpu.zeroed::<u8>(usize::MAX), SizeOverflow);
    refused!(gpu.pinned_zeroed::<u64>(1 << 61), SizeOverflow);
    refused!(gpu.zeroed::<()>(4), InvalidArgument, "must not be empty");
    refused!(gpu.buffer_from_slice::<[u8; 0]>(&[[]]), InvalidArgument);
}

#[test]
#[expect(clippy::reversed_empty_ranges, reason = "that is the bad input")]
fn a_view_stays_within_its_buffer() {
    let gpu = fixture();
    let mut data = gpu.words(&[0, 1, 2, 3, 4, 5]);
    assert_eq!(data.slice(1..=4).unwrap().slice(2..).unwrap().to_vec().unwrap(), [3, 4]);
    assert!(data.slice(6..).unwrap().is_empty());
    refused!(data.slice(4..7), OutOfBounds, "4..7", "6 elements");
    refused!(data.slice(4..2), OutOfBounds);
    refused!(data.slice(..=usize::MAX), OutOfBounds);
    refused!(data.slice((Bound::Excluded(usize::MAX), Bound::Unbounded)), OutOfBounds);
    refused!(data.split_at_mut(7), OutOfBounds);

    let (mut head, mut tail) = data.split_at_mut(2).unwrap();
    head.upload(&[10, 11]).unwrap();
    tail.slice_mut(1..3).unwrap().copy_from_buffer(&head).unwrap();
    assert_eq!(data.to_vec().unwrap(), [10, 11, 2, 10, 11, 5]);
}

#[test]
fn an_owned_view_shares_the_memory_and_outlives_the_buffer() {
    let gpu = fixture();
    let data = gpu.words(&[1, 2, 3, 4]);
    let mut middle = data.owned_slice(1..3).unwrap();
    middle.fill(0).unwrap();
    assert_eq!(data.to_vec().unwrap(), [1, 0, 0, 4]);
    assert!(data.slice(2..).unwrap().overlaps(middle.as_slice()));
    assert!(!data.slice(3..).unwrap().overlaps(middle.as_slice()));
    drop(data);
    let _next = gpu.words(&[9; 4]);
    assert_eq!(middle.to_vec().unwrap(), [0, 0]);
}

#[test]
fn a_cast_checks_length_and_alignment() {
    let gpu = fixture();
    let bytes = gpu.buffer_from_slice(&[1u8, 0, 0, 0, 2, 0, 0, 0]).unwrap();
    refused!(bytes.slice(..6).unwrap().cast::<u32>(), InvalidArgument, "6 bytes");
    refused!(bytes.slice(1..5).unwrap().cast::<u32>(), InvalidArgument, "multiple of 4");
    refused!(bytes.as_slice().cast::<()>(), InvalidArgument);
    assert_eq!(bytes.cast::<u32>().unwrap().to_vec().unwrap(), [1, 2]);
}

#[test]
fn a_fill_takes_any_value_at_any_offset() {
    fn check<T: Pod + PartialEq + Debug>(gpu: &Gpu, value: T) {
        for (start, len) in [(0, 1), (1, 2), (3, 1000), (4, 64)] {
            let mut data = gpu.zeroed::<T>(start + len + 1).unwrap();
            data.slice_mut(start..start + len).unwrap().fill(value).unwrap();
            let mut expected = vec![T::zeroed(); data.len()];
            expected[start..start + len].fill(value);
            assert_eq!(data.to_vec().unwrap(), expected);
        }
    }
    let gpu = fixture();
    check(&gpu, 0xa5u8);
    check(&gpu, f16::from_f32(1.5));
    check(&gpu, -1.25f32);
    check(&gpu, std::f64::consts::PI);
    check(&gpu, u64::MAX);
    check(&gpu, [1u8, 2, 3]);
    check(&gpu, [1u16, 2, 3, 4, 5]);
}

#[test]
fn empty_buffers_work_everywhere() {
    let gpu = fixture();
    let stream = gpu.stream().unwrap();
    let (mut empty, other) =
        (gpu.zeroed::<f32>(0).unwrap(), gpu.buffer_from_slice::<f32>(&[]).unwrap());
    let mut pinned = gpu.pinned_zeroed::<f32>(0).unwrap();
    empty.upload(&[]).unwrap();
    empty.fill(1.0).unwrap();
    empty.copy_from_buffer(&other).unwrap();
    stream.copy(&mut pinned, &empty).unwrap();
    stream
        .copy_2d(&mut empty, &pinned, Copy2d { width: 0, height: 9, dst_pitch: 0, src_pitch: 0 })
        .unwrap();
    for params in [LaunchParams::for_elements(0), LaunchParams::new(1, 32)] {
        unsafe { gpu.kernels.saxpy(params, 0, 1.0, &other, &mut empty) }.unwrap();
    }
    assert!(empty.to_vec().unwrap().is_empty() && pinned.write().unwrap().is_empty());
    assert!(empty.as_ptr().is_null() && empty.cast::<u64>().unwrap().is_empty());
    assert_eq!(gpu.pool_stats().used_bytes, 0);
}

#[test]
fn managed_memory_is_shared_with_kernels() {
    let gpu = fixture();
    if !gpu.properties().managed_memory {
        refused!(gpu.managed_zeroed::<u32>(1), Unsupported, "managed");
        return not_applicable("the device has no managed memory");
    }
    let mut data = gpu.managed_from_slice(&[1u32, 2, 3]).unwrap();
    data.write().unwrap()[0] = 10;
    let (stream, slow) = (gpu.stream().unwrap(), crate::fixture::SLOW);
    unsafe { gpu.kernels.slow_add(LaunchParams::new(1, 3).on(&stream), 3, slow, 5, &data, &data) }
        .unwrap();
    assert_eq!(*data.read().unwrap(), [15, 7, 8]);
    assert_eq!(*gpu.managed_zeroed::<u32>(3).unwrap().read().unwrap(), [0; 3]);
}

#[test]
#[ignore = "needs a real card with 14 GiB"]
fn a_buffer_of_more_than_four_billion_elements_fills_and_copies() {
    const LEN: usize = (1 << 32) + 4099;
    let gpu = fixture();
    let (mut first, mut second) = (gpu.zeroed::<u8>(LEN).unwrap(), gpu.zeroed::<u8>(LEN).unwrap());
    first.slice_mut(1..).unwrap().fill(7).unwrap();
    first.slice_mut(LEN - 2..).unwrap().upload(&[8, 9]).unwrap();
    second.copy_from_buffer(&first).unwrap();
    let mut host = second.to_vec().unwrap();
    assert_eq!((host[0], &host[LEN - 2..]), (0, &[8, 9][..]));
    assert!(host[1..LEN - 2].chunks(1 << 16).all(|chunk| *chunk == [7; 1 << 16][..chunk.len()]));

    host[1 << 32] = 1;
    first.upload(&host).unwrap();
    assert_eq!(first.slice((1 << 32) - 1..(1 << 32) + 2).unwrap().to_vec().unwrap(), [7, 1, 7]);
    let mut triples = second.slice_mut(..LEN / 3 * 3).unwrap().cast::<[u8; 3]>().unwrap();
    triples.fill([1, 2, 3]).unwrap();
    assert_eq!(triples.slice(LEN / 3 - 2..).unwrap().to_vec().unwrap(), [[1, 2, 3]; 2]);
}
