//! The seven algorithms, against plain loops, at sizes that fill no block evenly.

use simt::{GpuBuffer, LaunchParams, Result};
use simt_test_rust_kernels::conformance::*;

use crate::{assert_close, device, floats, scattered};

fn tiles(width: usize, height: usize) -> LaunchParams<'static> {
    let blocks = (width.div_ceil(TILE) as u32, height.div_ceil(TILE) as u32);
    LaunchParams::new(blocks, (TILE as u32, TILE as u32))
}

#[test]
fn a_tiled_product_matches_the_plain_one() -> Result<()> {
    let (_device, (height, depth, width)) = (device(), (37, 45, 21));
    let (a, b) = (floats(height * depth), floats(depth * width));
    let mut c = GpuBuffer::zeroed(height * width)?;
    let args = (&GpuBuffer::from_slice(&a)?, &GpuBuffer::from_slice(&b)?, depth, (&mut c, width));
    // SAFETY: the blocks are tiles.
    unsafe { matmul::load()?.launch(tiles(width, height), args)? };

    let dot =
        |i: usize| (0..depth).map(|k| a[i / width * depth + k] * b[k * width + i % width]).sum();
    assert_close(&c.to_vec()?, &Vec::from_iter((0..height * width).map(dot)), 1e-4);
    Ok(())
}

#[test]
fn a_reduction_matches_the_sum() -> Result<()> {
    let _device = device();
    let values = Vec::from_iter(scattered(100_003).map(|n| n as i32 - (1 << 22)));
    let (reduce, input) = (reduce::load()?, GpuBuffer::from_slice(&values)?);
    for threads in [1, 96, 100, 1024] {
        let mut total = GpuBuffer::zeroed(1)?;
        // SAFETY: it suits any block.
        unsafe { reduce.launch(LaunchParams::new(3, threads), (&input, &mut total))? };
        assert_eq!(total.to_vec()?, [values.iter().map(|&n| i64::from(n)).sum::<i64>()]);
    }
    Ok(())
}

#[test]
fn a_scan_matches_running_sums() -> Result<()> {
    let _device = device();
    let mut expected = Vec::from_iter(scattered(1000).map(|n| n % 1000));
    let mut values = GpuBuffer::from_slice(&expected)?;
    let params = LaunchParams::new(4, BLOCK as u32).with_shared_mem(4 * BLOCK as u32);
    // SAFETY: it suits any block.
    unsafe { scan::load()?.launch(params, (&mut values,))? };

    for run in expected.chunks_mut(BLOCK) {
        (1..run.len()).for_each(|i| run[i] += run[i - 1]);
    }
    assert_eq!(values.to_vec()?, expected);
    Ok(())
}

#[test]
fn a_histogram_matches_the_counts() -> Result<()> {
    let _device = device();
    let bytes = Vec::from_iter(scattered(50_001).map(|n| (n % 251).min(n % 199) as u8));
    let mut bins = GpuBuffer::zeroed(256)?;
    let args = (&GpuBuffer::from_slice(&bytes)?, &mut bins);
    // SAFETY: it suits any block.
    unsafe { histogram::load()?.launch(LaunchParams::new(5, 192), args)? };

    let mut expected = [0; 256];
    bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    assert_eq!(bins.to_vec()?, expected);
    Ok(())
}

#[test]
fn a_transpose_swaps_rows_and_columns() -> Result<()> {
    let (_device, (height, width)) = (device(), (35, 50));
    let input = floats(height * width);
    let mut output = GpuBuffer::zeroed(input.len())?;
    let args = (&GpuBuffer::from_slice(&input)?, (&mut output, height));
    // SAFETY: the blocks are tiles.
    unsafe { transpose::load()?.launch(tiles(height, width), args)? };

    let expected = (0..input.len()).map(|i| input[i % height * width + i / height]);
    assert_eq!(output.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

#[test]
fn a_softmax_matches_the_formula() -> Result<()> {
    let (_device, (height, width)) = (device(), (5, 333));
    let mut expected = Vec::from_iter(floats(height * width).iter().map(|x| 200.0 + 9.0 * x));
    let mut rows = GpuBuffer::from_slice(&expected)?;
    // SAFETY: each row has one block.
    unsafe { softmax::load()?.launch(LaunchParams::new((1, 5), 128), ((&mut rows, width),))? };

    for row in expected.chunks_mut(width) {
        let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        row.iter_mut().for_each(|x| *x = (f64::from(*x).exp() / total) as f32);
    }
    assert_close(&rows.to_vec()?, &expected, 1e-7);
    Ok(())
}

#[test]
fn a_stencil_matches_the_plain_one() -> Result<()> {
    let (_device, (height, width)) = (device(), (41, 29));
    let before = floats(height * width);
    let mut after = GpuBuffer::zeroed(before.len())?;
    let args = (&GpuBuffer::from_slice(&before)?, (&mut after, width));
    stencil::load()?.launch(tiles(width, height), args)?;

    let mut expected = before.clone();
    for i in (1..height - 1).flat_map(|y| (1..width - 1).map(move |x| y * width + x)) {
        expected[i] =
            0.25 * (before[i - 1] + before[i + 1] + before[i - width] + before[i + width]);
    }
    assert_eq!(after.to_vec()?, expected);
    Ok(())
}
