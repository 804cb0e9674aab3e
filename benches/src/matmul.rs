//! Matrix products beside cuBLAS on a card, and beside numpy on the CPU.
//!
//! On the card calls follow one another, and short ones are replayed from a graph. They take
//! turns among enough weights that none stays in the L2 cache.

use std::ffi::c_void;
use std::process::Command;
use std::ptr::null_mut;

use libloading::Library;
use simt::{BufferUse, Gpu, GpuBuffer, GpuStream};
use simt_ops::DType::{self, BF16, F16, F32};
use simt_ops::{Input, Layout, Matmul, OpLauncher, Output};

use crate::harness::{Bench, BenchResult, Group, Needs, Peer, medians, report, time};

pub const GROUPS: &[Group] = &[
    Group { name: "matmul", needs: Needs::Cuda, run: on_the_card },
    Group { name: "cpu_matmul", needs: Needs::Numpy, run: on_the_cpu },
];

const ROUNDS: usize = 9;
/// The weights of one measure are at least this many bytes, which is several times any L2 cache.
const WEIGHT_BYTES: usize = 256 << 20;
/// With more multiplications than this, a product hides its launch. It then goes without a graph,
/// where packing its operands could overlap the product before it.
const LONG_PRODUCT: usize = 1 << 35;
/// What NVIDIA advises for Hopper.
const WORKSPACE_BYTES: usize = 32 << 20;

/// m, n and k of layers of GPT-2, BERT-large, SmolLM2 and Llama 3 8B.
#[rustfmt::skip]
const TRANSFORMER_SHAPES: [[usize; 3]; 12] = [
    [512, 3072, 768], [1024, 2304, 768], [1024, 768, 3072], [1024, 50304, 768],
    [4096, 4096, 1024], [4096, 1024, 4096], [1024, 3072, 576], [1024, 576, 1536],
    [2048, 6144, 4096], [2048, 14336, 4096], [2048, 4096, 14336], [128, 14336, 4096],
];

#[derive(Clone, Copy, Debug)]
struct Case {
    dtype: DType,
    sizes: [usize; 3],
    /// Whether `b` is stored as a linear layer's weights are, with a row for each column.
    is_transposed: bool,
}

type Handle = *mut c_void;
#[rustfmt::skip]
type GemmEx = unsafe extern "C" fn(
    Handle, i32, i32, i32, i32, i32, *const f32, *mut c_void, i32, i32, *mut c_void, i32, i32,
    *const f32, *mut c_void, i32, i32, i32, i32,
) -> i32;

struct Cublas {
    library: Library,
    handle: Handle,
    workspace: GpuBuffer<u8>,
}

fn check(status: i32) -> BenchResult {
    if status == 0 { Ok(()) } else { Err(format!("cuBLAS returned status {status}").into()) }
}

impl Cublas {
    fn new(gpu: &Gpu) -> BenchResult<Self> {
        let names = ["libcublas.so.13", "libcublas.so.12", "/usr/local/cuda/lib64/libcublas.so"];
        // SAFETY: loading cuBLAS does nothing else, and `cublasCreate_v2` has this signature.
        unsafe {
            let library = names
                .iter()
                .find_map(|name| Library::new(name).ok())
                .ok_or("cuBLAS is not installed")?;
            let mut handle = null_mut();
            check(library.get::<unsafe extern "C" fn(*mut Handle) -> i32>(b"cublasCreate_v2")?(
                &mut handle,
            ))?;
            Ok(Self { library, handle, workspace: gpu.zeroed(WORKSPACE_BYTES)? })
        }
    }

    /// cuBLAS is column-major, so it computes the transpose, `bᵀ · aᵀ`. Its sums are in f32.
    fn multiply(
        &self,
        stream: &GpuStream,
        case: Case,
        c: &mut GpuBuffer<u8>,
        [a, b]: [&GpuBuffer<u8>; 2],
    ) -> BenchResult {
        const COMPUTE_32F: i32 = 68;
        const DEFAULT_ALGORITHM: i32 = -1;
        let [m, n, k] = case.sizes.map(|size| size as i32);
        let dtype = match case.dtype {
            F16 => 2,
            BF16 => 14,
            _ => 0,
        };
        let (transpose, pitch) = if case.is_transposed { (1, k) } else { (0, n) };
        let mut workspace = self.workspace.owned_slice(..)?;
        let uses = [
            BufferUse::read(a),
            BufferUse::read(b),
            BufferUse::write(c),
            BufferUse::write(&mut workspace),
        ];
        let [a, b, c, workspace] = uses.map(|used| used.as_ptr());
        // SAFETY: the signatures are those of `cublas_api.h`, and the buffers hold the matrices.
        stream.with_uses(&uses, || unsafe {
            let set_stream = self
                .library
                .get::<unsafe extern "C" fn(Handle, *mut c_void) -> i32>(b"cublasSetStream_v2")?;
            let set_workspace =
                self.library.get::<unsafe extern "C" fn(Handle, *mut c_void, usize) -> i32>(
                    b"cublasSetWorkspace_v2",
                )?;
            check(set_stream(self.handle, stream.as_raw()))?;
            check(set_workspace(self.handle, workspace, WORKSPACE_BYTES))?;
            #[rustfmt::skip]
            let status = self.library.get::<GemmEx>(b"cublasGemmEx")?(
                self.handle, transpose, 0, n, m, k, &1.0, b, dtype, pitch, a, dtype, k,
                &0.0, c, dtype, n, COMPUTE_32F, DEFAULT_ALGORITHM,
            );
            check(status)
        })?
    }
}

type Batch<'a> = &'a mut dyn FnMut(&GpuStream) -> BenchResult;

struct Rig {
    ops: OpLauncher,
    stream: GpuStream,
    cublas: Cublas,
    /// Numbers from -1 to 1. Zeros would draw less power, and let the card run faster.
    noise: GpuBuffer<f32>,
}

impl Rig {
    fn random(&self, dtype: DType, len: usize) -> BenchResult<GpuBuffer<u8>> {
        let mut buffer = self.ops.gpu().zeroed(len * dtype.size())?;
        for start in (0..len).step_by(self.noise.len()) {
            let part =
                Layout::contiguous(&[len])?.narrow(0, start..len.min(start + self.noise.len()))?;
            let output = Output::from_bytes(&mut buffer, dtype, &part)?;
            self.ops.launch_cast(&self.stream, output, self.noise.slice(..part.len())?)?;
        }
        Ok(buffer)
    }

    /// Fails unless the two agree, but for their rounding.
    fn compare(&self, case: Case, results: [&GpuBuffer<u8>; 2]) -> BenchResult {
        let [m, n, k] = case.sizes;
        let (layout, mut wide) =
            (Layout::contiguous(&[m * n])?, self.ops.gpu().zeroed::<f32>(m * n)?);
        let mut widen = |result| {
            self.ops.launch_cast(
                &self.stream,
                &mut wide,
                Input::from_bytes(result, case.dtype, &layout)?,
            )?;
            wide.to_vec()
        };
        let (ours, theirs) = (widen(results[0])?, widen(results[1])?);
        let [relative, noise] =
            if case.dtype == F32 { [1e-5; 2] } else { [1.0 / 128.0, 1.0 / 256.0] };
        let is_close =
            |(a, b): (&f32, &f32)| (a - b).abs() <= relative * b.abs() + noise * (k as f32).sqrt();
        match ours.iter().zip(&theirs).position(|pair| !is_close(pair)) {
            Some(at) => Err(format!(
                "in {case:?}, element {at} is {}, and cuBLAS has {}",
                ours[at], theirs[at]
            )
            .into()),
            None => Ok(()),
        }
    }

    /// Returns the seconds of each batch. An untimed one keeps the card busy while it is enqueued.
    fn time(&self, [simt, cublas]: [Batch<'_>; 2]) -> BenchResult<[f64; 2]> {
        let seconds = |batch: Batch<'_>| {
            batch(&self.stream)?;
            let start = self.stream.record()?;
            batch(&self.stream)?;
            let end = self.stream.record()?;
            end.sync()?;
            Ok(end.elapsed_since(&start)?.as_secs_f64())
        };
        medians(ROUNDS, [&mut || seconds(simt), &mut || seconds(cublas)])
    }

    /// Returns the TFLOP/s of simt and of cuBLAS.
    fn measure(&self, case: Case, matmul: Matmul<'static>) -> BenchResult<[f64; 2]> {
        let (Case { dtype, sizes: [m, n, k], .. }, gpu) = (case, self.ops.gpu());
        let sets = WEIGHT_BYTES.div_ceil(n * k * dtype.size());
        let (a, weights) =
            (self.random(dtype, m * k)?, (0..sets).map(|_| self.random(dtype, n * k)));
        let weights = weights.collect::<BenchResult<Vec<_>>>()?;
        let (mut ours, mut theirs) =
            (self.random(dtype, m * n)?, gpu.zeroed(m * n * dtype.size())?);
        let (left, product) = (Layout::contiguous(&[m, k])?, Layout::contiguous(&[m, n])?);
        let right = Layout::new(
            &[k, n],
            &if case.is_transposed { [1, k as isize] } else { [n as isize, 1] },
            0,
        )?;

        // cuBLAS loads a kernel in its first call, which it may not do in a capture.
        self.cublas.multiply(&self.stream, case, &mut theirs, [&a, &weights[0]])?;
        let turns = || weights.iter().cycle().take(sets.max(8));
        let mut simt = |stream: &GpuStream| {
            turns().try_for_each(|b| {
                let (a, b) =
                    (Input::from_bytes(&a, dtype, &left)?, Input::from_bytes(b, dtype, &right)?);
                Ok(self.ops.launch_matmul_with(
                    stream,
                    matmul,
                    Output::from_bytes(&mut ours, dtype, &product)?,
                    a,
                    b,
                )?)
            })
        };
        let mut cublas = |stream: &GpuStream| {
            turns().try_for_each(|b| self.cublas.multiply(stream, case, &mut theirs, [&a, b]))
        };
        let times = if m * n * k > LONG_PRODUCT {
            self.time([&mut simt, &mut cublas])?
        } else {
            let (simt, cublas) = (gpu.try_capture(simt)?, gpu.try_capture(cublas)?);
            self.time([&mut |stream| Ok(simt.replay_on(stream)?), &mut |stream| {
                Ok(cublas.replay_on(stream)?)
            }])?
        };
        self.compare(case, [&ours, &theirs])?;
        let rates @ [simt, cublas] =
            times.map(|seconds| 2e-12 * (turns().count() * m * n * k) as f64 / seconds);
        eprintln!(
            "matmul {case:?}: simt {simt:.1}, cuBLAS {cublas:.1} TFLOP/s ({:.2})",
            simt / cublas
        );
        Ok(rates)
    }
}

fn on_the_card(bench: &Bench) -> BenchResult {
    // The length is odd, so that no two rows are alike.
    let noise = (0..(1 << 22) + 1)
        .map(|i: u32| i.wrapping_mul(i).wrapping_mul(0x9e37_79b9) as f32 / 2_f32.powi(31) - 1.0);
    let gpu = &bench.gpu;
    let noise = gpu.buffer_from_slice(&Vec::from_iter(noise))?;
    let rig =
        Rig { ops: OpLauncher::new(gpu)?, stream: gpu.stream()?, cublas: Cublas::new(gpu)?, noise };
    let linear = |dtype, sizes| Case { dtype, sizes, is_transposed: true };
    let both_ways =
        |dtype, sizes| [true, false].map(|is_transposed| Case { dtype, sizes, is_transposed });
    let measure = |cases: &[Case], matmul| {
        cases.iter().map(|&case| rig.measure(case, matmul)).collect::<BenchResult<Vec<_>>>()
    };

    let large = [(BF16, 4096), (BF16, 8192), (F16, 4096), (F16, 8192)]
        .map(|(dtype, side)| both_ways(dtype, [side; 3]));
    for (name, cases, matmul) in [
        ("matmul_large", large.as_flattened(), Matmul::new()),
        ("matmul_skinny", &[1, 16].map(|m| linear(BF16, [m, 14336, 4096])), Matmul::new()),
        ("matmul_odd", &both_ways(BF16, [4095, 4097, 4093]), Matmul::new()),
        ("matmul_f32", &both_ways(F32, [4096; 3]), Matmul::new()),
        ("matmul_mma", &large[0], Matmul::new().without_wgmma()),
    ] {
        let worst = measure(cases, matmul)?
            .into_iter()
            .min_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1])));
        let [simt, cublas] = worst.ok_or("no cases")?;
        bench.report(name, "TFLOP/s", simt, "cuBLAS", cublas);
    }
    let rates = measure(&TRANSFORMER_SHAPES.map(|sizes| linear(BF16, sizes)), Matmul::new())?;
    let mean = |side: usize| {
        (rates.iter().map(|pair| pair[side].ln()).sum::<f64>() / rates.len() as f64).exp()
    };
    bench.report("matmul_shapes", "TFLOP/s", mean(0), "cuBLAS", mean(1));
    Ok(())
}

/// Each side has all the cores, while the other waits.
fn on_the_cpu(_: &Bench) -> BenchResult {
    const SIDE: usize = 1024;
    let cpu = Gpu::isolated_cpu()?;
    let (ops, stream) = (OpLauncher::new(&cpu)?, cpu.stream()?);
    let numpy = Peer::start(Command::new("python3").args(["-c", include_str!("matmul_numpy.py")]))?;

    let values = Vec::from_iter((0..SIDE * SIDE).map(|i| (i % 5) as f32));
    let (a, b) = (cpu.buffer_from_slice(&values)?, cpu.buffer_from_slice(&values)?);
    for (name, rows, calls) in [("cpu_matmul", SIDE, 4), ("cpu_matmul_row", 1, 200)] {
        let mut worst = [1.0, 0.0];
        for is_transposed in [false, true] {
            let (left, square) =
                (Layout::contiguous(&[rows, SIDE])?, Layout::contiguous(&[SIDE; 2])?);
            let right = if is_transposed { square.transpose(0, 1)? } else { square };
            let mut c = cpu.zeroed::<f32>(rows * SIDE)?;
            let mut simt = || {
                time(|| {
                    (0..calls).try_for_each(|_| {
                        ops.launch_matmul(
                            &stream,
                            &mut c,
                            Input::new(&a, &left),
                            Input::new(&b, &right),
                        )
                    })?;
                    Ok(stream.sync()?)
                })
            };
            let mut numpy =
                || numpy.seconds(&format!("{rows} {SIDE} {} {calls}", u8::from(is_transposed)));
            let rates = medians(ROUNDS, [&mut simt, &mut numpy])?
                .map(|seconds| 2e-9 * (calls * rows * SIDE * SIDE) as f64 / seconds);
            let first: f32 = (0..SIDE)
                .map(|k| values[k] * values[if is_transposed { k } else { k * SIDE }])
                .sum();
            if c.to_vec()?[0] != first {
                return Err(format!("{name} has a wrong result").into());
            }
            eprintln!(
                "{name}, transposed {is_transposed}: simt {:.1}, numpy {:.1} GFLOP/s",
                rates[0], rates[1]
            );
            if rates[0] * worst[1] < worst[0] * rates[1] {
                worst = rates;
            }
        }
        report(&cpu.properties().name, name, "GFLOP/s", worst[0], "numpy", worst[1]);
    }
    Ok(())
}
