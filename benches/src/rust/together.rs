//! Safe Rust kernels whose threads work together, beside well-written CUDA C++.

use simt::{GpuBuffer, Kernel, LaunchParams, Source, f16};

use super::{blocks, compare_by};
use crate::harness::{Bench, BenchResult};

type Quad = [f32; 4];

/// The kernels are short, so it takes many to hide the wait after them.
const REPEATS: usize = 20;
const ROWS: usize = 16384;
/// A row has 4,096 numbers.
const ROW_LEN: usize = 1024;
const SIDE: usize = 4096;
/// Two of the twin's `Tiles`.
const STAGES_BYTES: u32 = 2 * 2 * (128 * 72 + 64 * 136);

pub fn run(bench: &Bench) -> BenchResult {
    let module = bench.gpu.compile(&Source::new("blocks.cu", include_str!("blocks.cu")))?;
    let (len, ours, theirs) =
        (ROWS * ROW_LEN, LaunchParams::new(ROWS, 128), LaunchParams::new(ROWS, 256));
    let number = |i: usize| (i * 7919 % 1009) as f32 / 250.0 - 2.0;
    let quads = (0..len).map(|i| [0, 1, 2, 3].map(|part| number(4 * i + part)));
    let x = GpuBuffer::from_slice(&Vec::from_iter(quads))?;
    let (gain, bias) = (x.slice(..ROW_LEN)?, x.slice(ROW_LEN..2 * ROW_LEN)?);
    let within = |floor: f32| {
        move |a: &Quad, b: &Quad| (0..4).all(|i| (a[i] - b[i]).abs() <= 1e-5 * (b[i].abs() + floor))
    };

    let rust = blocks::layer_norm::load()?;
    let cpp =
        Kernel::<(*const Quad, *const Quad, *const Quad, *mut Quad)>::new(&module, "layer_norm")?;
    compare_by(
        bench,
        ("rust_layer_norm", "GB/s", 32 * len),
        REPEATS,
        (len, within(4.0)),
        |y| rust.launch(ours, (&x, gain, bias, (y, ROW_LEN))),
        // SAFETY: each row has a block, and the length that the kernel was written for.
        |y| unsafe { cpp.launch(theirs, (&x, gain, bias, y)) },
    )?;

    let rust = blocks::softmax::load()?;
    let cpp = Kernel::<(*const Quad, *mut Quad)>::new(&module, "softmax")?;
    compare_by(
        bench,
        ("rust_softmax", "GB/s", 32 * len),
        REPEATS,
        (len, within(0.0)),
        |y| rust.launch(ours, (&x, (y, ROW_LEN))),
        // SAFETY: the same.
        |y| unsafe { cpp.launch(theirs, (&x, y)) },
    )?;

    // Sums of whole numbers are exact in any order.
    let (cells, tiles) =
        (SIDE * SIDE, LaunchParams::new((SIDE as u32 / 128, SIDE as u32 / 128), 256));
    let halves = (0..2 * cells).map(|i| f16::from_f32((2.0 * number(i)).round()));
    let halves = GpuBuffer::from_slice(&Vec::from_iter(halves))?;
    let (rust, a, b) =
        (blocks::tensor_matmul::load()?, halves.slice(..cells)?, halves.slice(cells..)?);
    let cpp = Kernel::<(u32, *const f16, *const f16, *mut f32)>::new(&module, "tensor_matmul")?;
    compare_by(
        bench,
        ("rust_tensor_matmul", "GFLOP/s", 2 * cells * SIDE),
        REPEATS,
        (cells, f32::eq),
        |c| rust.launch(tiles, ((a, SIDE), (b, SIDE), (c, SIDE))),
        // SAFETY: the grid covers each matrix exactly, and the tiles have room.
        |c| unsafe { cpp.launch(tiles.with_shared_mem(STAGES_BYTES), (SIDE as u32, a, b, c)) },
    )
}
