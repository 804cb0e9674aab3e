//! The model's safe kernels against plain loops, at ragged sizes and in grids that are too small.

use simt::{GpuBuffer, LaunchParams, Result};
use simt_test_rust_kernels::model::*;

use crate::{assert_close, device, floats, scattered};

fn softmax_of(row: &[f32]) -> Vec<f32> {
    let total: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
    row.iter().map(|&x| (f64::from(x).exp() / total) as f32).collect()
}

#[test]
fn layer_norm_matches_the_formula() -> Result<()> {
    let (_device, width) = (device(), 333);
    let (x, weights) = (floats(3 * width), floats(5 * width));
    let (gain, bias) = weights[3 * width..].split_at(width);
    let mut expected = Vec::new();
    for row in x.chunks(width) {
        let mean = row.iter().sum::<f32>() / width as f32;
        let variance = row.iter().map(|x| (x - mean).powi(2)).sum::<f32>() / width as f32;
        let scaled = |c: usize| (row[c] - mean) / (variance + 1e-5).sqrt() * gain[c] + bias[c];
        expected.extend((0..width).map(scaled));
    }
    let [x, gain, bias] = [&x[..], gain, bias].map(|data| GpuBuffer::from_slice(data).unwrap());
    let kernel = layer_norm::load()?;
    for threads in [1, 70] {
        let mut y = GpuBuffer::zeroed(x.len())?;
        kernel.launch(LaunchParams::new(2, threads), (&x, &gain, &bias, (&mut y, width)))?;
        assert_close(&y.to_vec()?, &expected, 1e-5);
    }
    Ok(())
}

#[test]
fn softmax_matches_the_formula_in_a_short_last_row_too() -> Result<()> {
    let (_device, width) = (device(), 300);
    let x = Vec::from_iter(floats(7 * width + 5).iter().map(|x| 200.0 + 9.0 * x));
    let mut y = GpuBuffer::zeroed(x.len())?;
    let args = (&GpuBuffer::from_slice(&x)?, (&mut y, width));
    safe_softmax::load()?.launch(LaunchParams::new(2, 70), args)?;
    assert_close(&y.to_vec()?, &Vec::from_iter(x.chunks(width).flat_map(softmax_of)), 1e-6);
    Ok(())
}

#[test]
fn argmax_appends_the_first_of_the_best() -> Result<()> {
    let _device = device();
    let mut logits = floats(1500);
    (logits[777], logits[1290]) = (2.0, 2.0);
    let (logits, kernel) = (GpuBuffer::from_slice(&logits)?, argmax::load()?);
    let (mut pos, mut tokens) = (GpuBuffer::zeroed(1)?, GpuBuffer::zeroed(5)?);
    for (rows, threads) in [(3, 1024), (1, 7)] {
        kernel.launch(LaunchParams::new(1, threads), (rows, &logits, &mut pos, &mut tokens))?;
    }
    assert_eq!((pos.to_vec()?, tokens.to_vec()?), (vec![4], vec![0, 0, 0, 777, 777]));
    Ok(())
}

#[test]
fn keys_and_values_go_to_the_position_on_the_device() -> Result<()> {
    let _device = device();
    let (qkv, pos) = (floats(2 * 30), GpuBuffer::from_slice(&[3])?);
    let mut cache = GpuBuffer::zeroed(6 * 20)?;
    let args = (&pos, (&GpuBuffer::from_slice(&qkv)?, 30), &mut cache);
    append_kv::load()?.launch(LaunchParams::new(1, 32), args)?;
    assert_eq!(cache.to_vec()?, [&[0.0; 60], &qkv[10..30], &qkv[40..], &[0.0; 20]].concat());
    Ok(())
}

#[test]
fn a_transpose_swaps_rows_and_columns() -> Result<()> {
    let (_device, (height, width)) = (device(), (35, 70));
    let (x, mut y) = (floats(height * width), GpuBuffer::zeroed(height * width)?);
    let args = ((&GpuBuffer::from_slice(&x)?, width), (&mut y, height));
    safe_transpose::load()?.launch(LaunchParams::new(4, (10, 10)), args)?;
    let expected = (0..x.len()).map(|i| x[i % height * width + i / height]);
    assert_eq!(y.to_vec()?, Vec::from_iter(expected));
    Ok(())
}

/// The rows of `a` are aligned to 16 bytes in the first product, and those of `b` in the second.
#[test]
fn a_tiled_product_matches_the_plain_one() -> Result<()> {
    let (_device, kernel) = (device(), safe_matmul::load()?);
    for (height, depth, width) in [(19, 36, 21), (17, 21, 20)] {
        let numbers = floats((height + width) * depth);
        let (a, b) = numbers.split_at(height * depth);
        let mut c = GpuBuffer::zeroed(height * width)?;
        let (left, right) = (GpuBuffer::from_slice(a)?, GpuBuffer::from_slice(b)?);
        kernel.launch(
            LaunchParams::new(3, 256),
            ((&left, depth), (&right, width), (&mut c, width)),
        )?;
        let dot = |i| (0..depth).map(|k| a[i / width * depth + k] * b[k * width + i % width]).sum();
        assert_close(&c.to_vec()?, &Vec::from_iter((0..height * width).map(dot)), 1e-5);
    }
    Ok(())
}

#[test]
fn a_histogram_counts_each_byte() -> Result<()> {
    let _device = device();
    let bytes = Vec::from_iter(scattered(5_001).map(|n| (n % 256).min(n % 199) as u8));
    let (mut bins, mut expected) = (GpuBuffer::zeroed(256)?, [0; 256]);
    let args = (&GpuBuffer::from_slice(&bytes)?, &mut bins);
    safe_histogram::load()?.launch(LaunchParams::new(5, 100), args)?;
    bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    assert_eq!(bins.to_vec()?, expected);
    Ok(())
}

#[test]
fn attention_weighs_the_cache_up_to_the_position() -> Result<()> {
    let (_device, (head, width, len)) = (device(), (16, 48, 77));
    let numbers = floats(width + 80 * 2 * width);
    let (q, cache) = numbers.split_at(width);
    let rows = || cache.chunks(2 * width).take(len);
    let mut expected = Vec::new();
    for columns in (0..width).step_by(head).map(|start| start..start + head) {
        let score = |row: &[f32]| columns.clone().map(|c| q[c] * row[c]).sum::<f32>() / 4.0;
        let weights = softmax_of(&Vec::from_iter(rows().map(score)));
        let mix =
            |c| rows().zip(&weights).map(|(row, weight)| weight * row[width + c]).sum::<f32>();
        expected.extend(columns.clone().map(mix));
    }
    let (q, cache) = (GpuBuffer::from_slice(q)?, GpuBuffer::from_slice(cache)?);
    let (pos, mut y) = (GpuBuffer::from_slice(&[len as u32 - 1])?, GpuBuffer::zeroed(width)?);
    let params = LaunchParams::new(2, 70).with_shared_mem(80 * 4);
    attention::load()?.launch(params, (&pos, &q, (&cache, 2 * width), (&mut y, head)))?;
    assert_close(&y.to_vec()?, &expected, 1e-6);
    Ok(())
}
