//! Kernels in Rust beside the same algorithms in CUDA C++, and how long they take to build.

mod blocks;
mod build;
mod gpt;
mod gpt_kernels;
pub mod kernels;
mod together;

use simt::{GpuBuffer, Kernel, LaunchParams, Pod, Source};

use crate::harness::{Bench, BenchResult, Group, Needs, medians, time};

pub const GROUPS: &[Group] = &[
    Group { name: "rust_kernels", needs: Needs::Cuda, run },
    Group { name: "rust_blocks", needs: Needs::Cuda, run: together::run },
    Group { name: "rust_launch", needs: Needs::Cuda, run: launch },
    Group { name: "rust_gpt", needs: Needs::Cuda, run: gpt::run },
    Group { name: "rust_first_launches", needs: Needs::Cuda, run: gpt::first_launches },
    Group { name: "rust_build", needs: Needs::Cargo, run: build::run },
];

const LEN: usize = 1 << 28;
const SIDE: u32 = 4096;

fn run(bench: &Bench) -> BenchResult {
    let module = bench.gpu.compile(&Source::new("kernels.cu", include_str!("kernels.cu")))?;
    let (tile, side) = (kernels::TILE as u32, SIDE as usize);
    let (tiles, cells) = (LaunchParams::new((SIDE / tile, SIDE / tile), (tile, tile)), side * side);
    // Sums of these are exact in any order, so both kernels must give the same bits.
    let pattern = |len| Vec::from_iter((0..len).map(|i: usize| (i % 7) as f32 - 3.0));
    let x = GpuBuffer::from_slice(&pattern(LEN))?;

    let (rust, params) = (kernels::saxpy::load()?, LaunchParams::for_elements(LEN));
    let cpp = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    compare(
        bench,
        ("rust_saxpy", "GB/s", 12 * LEN),
        LEN,
        |y| rust.launch(params, (2.0, &x, y)),
        // SAFETY: both buffers have LEN elements.
        |y| unsafe { cpp.launch(params, (LEN as u32, 2.0, &x, y)) },
    )?;

    let (rust, blocks) = (kernels::reduce::load()?, bench.gpu.properties().multiprocessors * 32);
    let cpp = Kernel::<(u32, *const f32, *mut f32)>::new(&module, "reduce")?;
    let params = LaunchParams::new(blocks, 256);
    compare(
        bench,
        ("rust_reduce", "GB/s", 4 * LEN),
        1,
        // SAFETY: a block is whole warps.
        |total| unsafe { rust.launch(params, (&x, total)) },
        // SAFETY: the same, and x has LEN elements.
        |total| unsafe { cpp.launch(params, (LEN as u32, &x, total)) },
    )?;

    let (rust, a, b) = (kernels::matmul::load()?, x.slice(..cells)?, x.slice(cells..2 * cells)?);
    let cpp = Kernel::<(u32, *const f32, *const f32, *mut f32)>::new(&module, "matmul")?;
    compare(
        bench,
        ("rust_matmul", "GFLOP/s", 2 * cells * side),
        cells,
        // SAFETY: the blocks are tiles.
        |c| unsafe { rust.launch(tiles, (a, b, (c, side))) },
        // SAFETY: the same, and the grid covers each matrix exactly.
        |c| unsafe { cpp.launch(tiles, (SIDE, a, b, c)) },
    )?;

    let (rust, pixel_size) = (kernels::mandelbrot::load()?, 3.0 / SIDE as f32);
    let cpp = Kernel::<(u32, f32, u32, *mut u32)>::new(&module, "mandelbrot")?;
    compare(
        bench,
        ("rust_mandelbrot", "Gpixel/s", cells),
        cells,
        |image| rust.launch(tiles, (pixel_size, 1000, (image, side))),
        // SAFETY: the image is SIDE square.
        |image| unsafe { cpp.launch(tiles, (SIDE, pixel_size, 1000, image)) },
    )
}

/// The host's time for a launch, and for a replay of one, in batches that a stream's queue holds.
fn launch(bench: &Bench) -> BenchResult {
    const BATCH: u32 = 200;
    let (gpu, stream) = (&bench.gpu, bench.gpu.stream()?);
    let module = gpu.compile(&Source::new("kernels.cu", include_str!("kernels.cu")))?;
    let cpp = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    let (rust, params) = (kernels::saxpy::load()?, LaunchParams::new(1, 256).on(&stream));
    let (x, mut y, z) = (gpu.zeroed(256)?, gpu.zeroed(256)?, gpu.zeroed(256)?);
    let batch = |enqueue: &mut dyn FnMut() -> simt::Result<()>| -> BenchResult<f64> {
        let seconds = time(|| Ok((0..BATCH).try_for_each(|_| enqueue())?))?;
        stream.sync()?;
        Ok(seconds / f64::from(BATCH) * 1e9)
    };
    let mut in_rust = || rust.launch(params, (2.0, &x, &mut y));
    // SAFETY: both buffers have an element for each thread.
    let mut in_cpp = || unsafe { cpp.launch(params, (256, 2.0, &x, &z)) };
    let [ours, theirs] = medians(1000, [&mut || batch(&mut in_rust), &mut || batch(&mut in_cpp)])?;
    bench.report("rust_launch", "ns", ours, "CUDA C++", theirs);

    let (rust, cpp) = (gpu.capture(|_| in_rust())?, gpu.capture(|_| in_cpp())?);
    let replay = |graph: &simt::GpuGraph| batch(&mut || graph.replay_on(&stream));
    let [ours, theirs] = medians(500, [&mut || replay(&rust), &mut || replay(&cpp)])?;
    bench.report("rust_replay", "ns", ours, "CUDA C++", theirs);
    Ok(())
}

/// Times two kernels that each do `work` units into an output of `len`, and checks that they agree.
fn compare<T: Pod + PartialEq>(
    bench: &Bench,
    measure: (&str, &str, usize),
    len: usize,
    rust: impl Fn(&mut GpuBuffer<T>) -> simt::Result<()>,
    cpp: impl Fn(&mut GpuBuffer<T>) -> simt::Result<()>,
) -> BenchResult {
    compare_by(bench, measure, 5, (len, T::eq), rust, cpp)
}

/// As [`compare`], for results that need only `agree`, and with this many launches in each time.
fn compare_by<T: Pod>(
    bench: &Bench,
    (name, unit, work): (&str, &str, usize),
    repeats: usize,
    (len, agree): (usize, impl Fn(&T, &T) -> bool),
    rust: impl Fn(&mut GpuBuffer<T>) -> simt::Result<()>,
    cpp: impl Fn(&mut GpuBuffer<T>) -> simt::Result<()>,
) -> BenchResult {
    let (mut ours, mut theirs) = (GpuBuffer::zeroed(len)?, GpuBuffer::zeroed(len)?);
    let repeat = |launch: &dyn Fn(&mut GpuBuffer<T>) -> simt::Result<()>, output: &mut _| {
        time(|| {
            Ok((0..repeats).try_for_each(|_| launch(output)).and_then(|()| bench.gpu.sync())?)
        })
    };
    let [rust, cpp] =
        medians(9, [&mut || repeat(&rust, &mut ours), &mut || repeat(&cpp, &mut theirs)])?
            .map(|seconds| (work * repeats) as f64 / seconds / 1e9);
    if !ours.to_vec()?.iter().zip(&theirs.to_vec()?).all(|(a, b)| agree(a, b)) {
        return Err(format!("the results of {name} differ between Rust and C++").into());
    }
    bench.report(name, unit, rust, "CUDA C++", cpp);
    Ok(())
}
