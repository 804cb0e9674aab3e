//! The seven conformance kernels against host results, at sizes that leave partial blocks.

use simt::{GpuModule, LaunchParams, Result};
use simt_test_cpp::{conformance as kernels, sources};

use super::{GPU, assert_close, scattered, upload};

const ROWS: usize = 37;
const COLUMNS: usize = 53;
const SHAPE: (i32, i32) = (ROWS as i32, COLUMNS as i32);

fn modules() -> Vec<GpuModule> {
    super::modules(sources::conformance(), &kernels::BUNDLE)
}

/// Small whole numbers, whose sums are exact in any order.
fn numbers(len: usize) -> Vec<f32> {
    scattered(len).map(|bits| (bits % 19) as f32 - 9.0).collect()
}

fn tiles() -> LaunchParams<'static> {
    LaunchParams::new((COLUMNS.div_ceil(16) as u32, ROWS.div_ceil(16) as u32), (16, 16))
}

fn grid<T>(rows: usize, columns: usize, value: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..rows * columns).map(|i| value(i / columns, i % columns)).collect()
}

#[test]
fn tiled_matrix_product() -> Result<()> {
    const INNER: usize = 41;
    let (a, b) = (numbers(ROWS * INNER), numbers(INNER * COLUMNS));
    let expected: Vec<f32> =
        grid(ROWS, COLUMNS, |y, x| (0..INNER).map(|k| a[y * INNER + k] * b[k * COLUMNS + x]).sum());
    for module in modules() {
        let (a, b, mut c) = (upload(&a), upload(&b), GPU.zeroed(ROWS * COLUMNS)?);
        // SAFETY: the matrices have these shapes.
        unsafe {
            kernels::matmul(&module)?
                .launch(tiles(), (SHAPE.0, INNER as i32, SHAPE.1, &a, &b, &mut c))?
        };
        assert_eq!(c.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn reduction() -> Result<()> {
    let values: Vec<u32> = scattered(100_003).collect();
    for module in modules() {
        let (input, mut total) = (upload(&values), upload(&[0_u64]));
        // SAFETY: it reads that many values.
        unsafe {
            kernels::reduce(&module)?
                .launch(LaunchParams::new(13, 256), (values.len() as u64, &input, &mut total))?
        };
        assert_eq!(total.to_vec()?, [values.iter().copied().map(u64::from).sum::<u64>()]);
    }
    Ok(())
}

#[test]
fn scan() -> Result<()> {
    let values: Vec<i32> = numbers(5_001).into_iter().map(|value| value as i32).collect();
    let expected: Vec<i32> = (1..=values.len()).map(|len| values[..len].iter().sum()).collect();
    let (len, blocks) = (values.len() as u32, values.len().div_ceil(128) as u32);
    let params = |blocks| LaunchParams::new(blocks, 128).with_shared_mem(128 * 4);
    for module in modules() {
        let (scan, mut data, mut totals) =
            (kernels::scan(&module)?, upload(&values), GPU.zeroed(blocks as usize)?);
        // SAFETY: there is a total for each block, and shared memory for each thread.
        unsafe {
            scan.launch(params(blocks), (len, &mut data, &mut totals))?;
            scan.launch(params(1), (blocks, &mut totals, std::ptr::null_mut()))?;
            kernels::add_totals(&module)?.launch(params(blocks), (len, &mut data, &totals))?;
        }
        assert_eq!(data.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn histogram() -> Result<()> {
    let bytes: Vec<u8> = scattered(70_001).map(|bits| (bits & bits >> 8) as u8).collect();
    let mut expected = [0_u32; 256];
    bytes.iter().for_each(|&byte| expected[usize::from(byte)] += 1);
    for module in modules() {
        let (input, mut bins) = (upload(&bytes), GPU.zeroed(256)?);
        // SAFETY: it reads that many bytes, and has a bin for each value.
        unsafe {
            kernels::histogram(&module)?
                .launch(LaunchParams::new(9, 96), (bytes.len() as u32, &input, &mut bins))?
        };
        assert_eq!(bins.to_vec()?, expected);
    }
    Ok(())
}

#[test]
fn transpose() -> Result<()> {
    let values = grid(ROWS, COLUMNS, |y, x| (100 * y + x) as f32);
    for module in modules() {
        let (input, mut output) = (upload(&values), GPU.zeroed(values.len())?);
        // SAFETY: both matrices have that many elements.
        unsafe {
            kernels::transpose(&module)?.launch(tiles(), (SHAPE.0, SHAPE.1, &input, &mut output))?
        };
        assert_eq!(output.to_vec()?, grid(COLUMNS, ROWS, |x, y| (100 * y + x) as f32));
    }
    Ok(())
}

#[test]
fn softmax() -> Result<()> {
    // Their exponentials overflow unless the largest is taken off first.
    let values: Vec<f32> = numbers(5 * 333).iter().map(|value| value / 2.0 + 200.0).collect();
    let row = |row: &[f32]| {
        let sum: f64 = row.iter().map(|&x| f64::from(x).exp()).sum();
        Vec::from_iter(row.iter().map(|&x| f64::from(x).exp() / sum))
    };
    let expected: Vec<f64> = values.chunks(333).flat_map(row).collect();
    for module in modules() {
        let (input, mut output) = (upload(&values), GPU.zeroed::<f32>(values.len())?);
        // SAFETY: there is a row for each block.
        unsafe {
            kernels::softmax(&module)?
                .launch(LaunchParams::new(5, 128), (333, &input, &mut output))?
        };
        assert_close(output.to_vec()?, &expected, 1e-5);
    }
    Ok(())
}

#[test]
fn stencil() -> Result<()> {
    let values = numbers(ROWS * COLUMNS);
    let at = |y: usize, x: usize| values[y.min(ROWS - 1) * COLUMNS + x.min(COLUMNS - 1)];
    let around = |y: usize, x: usize| {
        at(y.saturating_sub(1), x) + at(y + 1, x) + at(y, x.saturating_sub(1)) + at(y, x + 1)
    };
    for module in modules() {
        let (input, mut output) = (upload(&values), GPU.zeroed(values.len())?);
        // SAFETY: both grids have this shape.
        unsafe {
            kernels::stencil(&module)?.launch(tiles(), (SHAPE.0, SHAPE.1, &input, &mut output))?
        };
        assert_eq!(output.to_vec()?, grid(ROWS, COLUMNS, |y, x| around(y, x) - 4.0 * at(y, x)));
    }
    Ok(())
}
