//! Each function of the device API does what its documentation says.

use simt::{GpuBuffer, LaunchParams, Result};
use simt_test_rust_kernels::device_api::*;

use crate::{assert_close, device, scattered};

#[test]
fn threads_are_numbered_block_by_block_with_x_fastest() -> Result<()> {
    let _device = device();
    let mut output = GpuBuffer::zeroed(24 * 105)?;
    positions::load()?.launch(LaunchParams::new((2, 3, 4), (7, 5, 3)), (&mut output,))?;
    for (found, i) in output.to_vec()?.into_iter().zip(0..) {
        let (thread, block) = (i % 105, i / 105);
        let [tx, ty, tz] = [thread % 7, thread / 7 % 5, thread / 35];
        let [bx, by, bz] = [block % 2, block / 2 % 3, block / 6];
        let [x, y, z] = [bx * 7 + tx, by * 5 + ty, bz * 3 + tz];
        assert_eq!(found, [x, y, z, 24 * 105, tx, ty, tz, bx, by, bz, 7, 5, 3, 2, 3, 4]);
    }
    Ok(())
}

#[test]
fn shuffles_and_votes_span_the_devices_warp() -> Result<()> {
    let device = device();
    let size = u64::from(device.gpu.properties().warp_size);
    let mut output = GpuBuffer::zeroed(256)?;
    warps::load()?.launch(LaunchParams::new(2, (16, 8)), (&mut output,))?;
    for (found, own) in output.to_vec()?.into_iter().zip(0..) {
        let (lane, first) = (own % size, own - own % size);
        let has_70 = (first..first + size).contains(&70);
        let expected = [
            size,
            lane,
            own % 128 / size,
            (first + 5) << 32 | (first + 5),
            own ^ 3,
            if lane < 2 { own } else { own - 2 },
            if lane + 3 < size { own + 3 } else { own },
            (0..size).filter(|lane| (first + lane) % 3 == 0).map(|lane| 1 << lane).sum(),
            has_70.into(),
            (!has_70).into(),
            (first..first + size).sum(),
        ];
        assert_eq!(found, expected, "thread {own}");
    }
    Ok(())
}

#[test]
fn a_warp_reduces_without_its_last_lanes() -> Result<()> {
    let _device = device();
    let ragged_sum = ragged_sum::load()?;
    for (len, threads) in [(1_u32, 64), (77, 64), (300, 50)] {
        let (values, mut total) = (Vec::from_iter(1..=len), GpuBuffer::zeroed(1)?);
        let params = LaunchParams::new(len.div_ceil(threads), threads);
        ragged_sum.launch(params, (&GpuBuffer::from_slice(&values)?, &mut total))?;
        assert_eq!(total.to_vec()?, [len * (len + 1) / 2]);
    }
    Ok(())
}

#[test]
fn a_warp_reduces_over_the_edge_of_an_image() -> Result<()> {
    let _device = device();
    let pixels = GpuBuffer::from_slice(&Vec::from_iter((0..10_000).map(|i| i * 7919 % 256)))?;
    let mut total = GpuBuffer::zeroed(1)?;
    sum_image::load()?.launch(LaunchParams::new((7, 7), (16, 16)), (&pixels, 100, &mut total))?;
    assert_eq!(total.to_vec()?, [1_274_760]);
    Ok(())
}

#[test]
fn warp_functions_are_right_for_any_set_of_live_lanes() -> Result<()> {
    let device = device();
    let size = device.gpu.properties().warp_size;
    let mut masks = vec![u64::MAX, !1, 1, 1 << 31, 1 << 63, 0xAAAA_AAAA_AAAA_AAAA, u64::MAX << 32];
    let random = |n: u32| u64::from(n).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    masks.extend(scattered(12).flat_map(|n| [random(n), random(n) & random(!n) & random(n / 3)]));
    let mut output = GpuBuffer::zeroed(masks.len() * size as usize)?;
    let params = LaunchParams::new(masks.len() as u32, size);
    sparse_warps::load()?.launch(params, (&GpuBuffer::from_slice(&masks)?, &mut output))?;

    for (warp, mask) in output.to_vec()?.chunks(size as usize).zip(masks) {
        let live = Vec::from_iter((0..size).filter(|lane| mask >> lane & 1 == 1));
        let sum = live.iter().map(|&lane| 1.0 / (100 + lane) as f32).sum::<f32>();
        for &lane in &live {
            let from =
                |other: u32| 100 + u64::from(if live.contains(&other) { other } else { lane });
            let float_bits = warp[live[0] as usize][8];
            let expected = [
                from(5) << 32 | from(5),
                from(lane ^ 3),
                from(lane.wrapping_sub(2)),
                from(lane + 3),
                live.iter().filter(|&lane| lane % 3 == 0).map(|lane| 1 << lane).sum(),
                live.contains(&7).into(),
                (!live.contains(&7)).into(),
                live.iter().map(|lane| 1 << lane).sum(),
                float_bits,
            ];
            assert_eq!(warp[lane as usize], expected, "lane {lane} of {mask:#x}");
            assert_close(&[f32::from_bits(float_bits as u32)], &[sum], 1e-6);
        }
    }
    Ok(())
}

#[test]
fn atomic_arithmetic_loses_no_update() -> Result<()> {
    let _device = device();
    macro_rules! check {
        ($($number:ty: $offset:expr),*) => {$({
            let values = Vec::from_iter(scattered(3000).map(|n| (n % 100) as $number + $offset));
            let (sum, start) = (values.iter().sum::<$number>(), 1_000_000 as $number);
            let mut cells = GpuBuffer::from_slice(&[0, 1_000_000, 9, 9, 0, 0].map(|n| n as $number))?;
            let args = (&GpuBuffer::from_slice(&values)?, &mut cells);
            atomic_arithmetic::<$number>::load()?.launch(LaunchParams::new(7, 96), args)?;
            let cells = cells.to_vec()?;
            assert_eq!(cells[..4], [sum, start - sum, $offset, 99 as $number + $offset]);
            assert_eq!(cells[4] + cells[5], sum);
        })*};
    }
    check!(u32: 1, i32: -50, u64: 1, i64: -50, f32: -50.0, f64: -50.5);
    Ok(())
}

#[test]
fn atomic_bits_lose_no_update() -> Result<()> {
    let _device = device();
    let mut narrow = GpuBuffer::from_slice(&[u32::MAX, 0, 0])?;
    let mut wide = GpuBuffer::from_slice(&[u64::MAX, 0, 0, 0])?;
    atomic_bits::load()?.launch(LaunchParams::new(5, 100), (&mut narrow, &mut wide))?;
    let flipped = |bits| (0..500).fold(0, |word, i| word ^ 1_u64 << (i % bits));
    assert_eq!(narrow.to_vec()?, [1 << 31, u32::MAX >> 1, flipped(31) as u32]);
    assert_eq!(wide.to_vec()?, [1 << 63, u64::MAX >> 1, flipped(63), 1500]);
    Ok(())
}

#[test]
fn fences_publish_to_other_blocks() -> Result<()> {
    let _device = device();
    let (mut partials, mut result) = (GpuBuffer::zeroed(500)?, GpuBuffer::zeroed(2)?);
    last_block_sums::load()?.launch(LaunchParams::new(500, 32), (&mut partials, &mut result))?;
    assert_eq!(result.to_vec()?, [500, 500 * 501 / 2]);
    Ok(())
}

#[test]
fn shared_arrays_lie_apart_and_the_slice_gets_what_was_asked() -> Result<()> {
    let device = device();
    let shared_layout = shared_layout::load()?;
    let most = device.gpu.properties().max_shared_bytes - 416;
    for bytes in [0, 43, most] {
        let (mut output, len) = (GpuBuffer::zeroed(6)?, u64::from(bytes / 8));
        // SAFETY: it suits any block.
        unsafe {
            shared_layout.launch(LaunchParams::new(3, 2).with_shared_mem(bytes), (&mut output,))?
        };
        assert_eq!(
            output.to_vec()?,
            [0, 0, 1, 1, 2, 2].map(|block| [3, 200, len * (block << 32), len])
        );
    }
    for bytes in [most + 1, u32::MAX] {
        let params = LaunchParams::new(1, 1).with_shared_mem(bytes);
        // SAFETY: as above.
        let error =
            unsafe { shared_layout.launch(params, (&mut GpuBuffer::zeroed(1)?,)) }.unwrap_err();
        assert!(error.to_string().contains("shared memory"), "{error}");
    }
    Ok(())
}

#[test]
fn all_threads_meet_at_a_barrier_between_branches() -> Result<()> {
    let _device = device();
    let mut output = GpuBuffer::zeroed(256)?;
    // SAFETY: it suits any block of one dimension.
    unsafe { barrier_between_branches::load()?.launch(LaunchParams::new(1, 256), (&mut output,))? };
    assert_eq!(output.to_vec()?, [&[1][..], &[7; 255]].concat());
    Ok(())
}

#[test]
fn exact_functions_give_the_hosts_bits() -> Result<()> {
    let _device = device();
    let inputs = Vec::from_iter((1..100).map(|i| f64::from(i) / 100.0));
    let count = EXACT_FUNCTIONS.len();
    let mut results = GpuBuffer::zeroed(inputs.len() * count)?;
    let args = (&GpuBuffer::from_slice(&inputs)?, (&mut results, count));
    exact_functions::load()?.launch(LaunchParams::new(1, 64), args)?;
    for (&x, found) in inputs.iter().zip(results.to_vec()?.chunks(count)) {
        for ((text, function), found) in EXACT_FUNCTIONS.iter().zip(found) {
            assert_eq!(found.to_bits(), function(x).to_bits(), "{text} at {x} is {found}");
        }
    }
    Ok(())
}

#[test]
fn other_functions_come_close_to_the_hosts() -> Result<()> {
    let _device = device();
    let inputs = Vec::from_iter((1..100_u8).map(|i| f32::from(i) / 100.0));
    let count = CLOSE_FUNCTIONS.len();
    let mut results = GpuBuffer::zeroed(inputs.len() * count)?;
    let args = (&GpuBuffer::from_slice(&inputs)?, (&mut results, count));
    close_functions::load()?.launch(LaunchParams::new(1, 64), args)?;
    for (&x, found) in inputs.iter().zip(results.to_vec()?.chunks(count)) {
        for ((text, function), found) in CLOSE_FUNCTIONS.iter().zip(found) {
            let (expected, slack) = (function(x), if text.contains("fast_") { 1e-6 } else { 0.0 });
            let tolerance = 8.0 * f32::EPSILON * expected.abs() + slack;
            assert!(
                (found - expected).abs() <= tolerance,
                "{text} at {x} is {found}, not {expected}"
            );
        }
    }
    Ok(())
}
