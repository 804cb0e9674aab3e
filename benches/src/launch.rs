//! What a launch costs the host: alone, on many threads, and over an idle driver.

use std::hint::black_box;
use std::process::Command;
use std::ptr::null_mut;
use std::sync::Barrier;
use std::time::Instant;

use cudarc::driver::{CudaContext, LaunchConfig, PushKernelArg};
use cudarc::nvrtc::Ptx;
use simt::{BufferUse, Gpu, GpuBuffer, GpuStream, Kernel, LaunchParams};
use simt_examples::KERNELS;

use crate::harness::{Bench, BenchResult, Group, Needs, enqueue_time, medians, report, time};
use crate::raw::{Handle, Raw, check};

pub const GROUPS: &[Group] = &[
    Group { name: "launch_overhead", needs: Needs::Nothing, run: overhead },
    Group { name: "launch_single", needs: Needs::Cuda, run: single },
    Group { name: "launch_threads", needs: Needs::Cuda, run: threads },
];

pub const LEN: u32 = 256;
/// Fewer launches than a stream's queue holds, so the host never waits for the card.
const BATCH: u32 = 200;

/// A small saxpy, launched through simt or the raw driver.
pub struct Saxpy {
    pub raw: Raw,
    kernel: Kernel<(u32, f32, *const f32, *mut f32)>,
    x: GpuBuffer<f32>,
    y: GpuBuffer<f32>,
    /// The function and the two buffers, as the raw driver takes them.
    handles: [usize; 3],
}

impl Saxpy {
    /// Its buffers come from `from_slice`, and have been used once on another stream.
    pub fn new(gpu: &Gpu) -> BenchResult<Self> {
        let kernel = Kernel::new(&gpu.load(&KERNELS)?, "saxpy")?;
        let ones = [1.0; LEN as usize];
        let (x, y) = (gpu.buffer_from_slice(&ones)?, gpu.buffer_from_slice(&ones)?);
        let handles = [kernel.as_raw(), BufferUse::read(&x).as_ptr(), BufferUse::read(&y).as_ptr()];
        let handles = handles.map(|handle| handle.expose_provenance());
        let saxpy = Self { raw: Raw::load()?, kernel, x, y, handles };
        saxpy.launch(1, Some(&gpu.stream()?))?;
        Ok(saxpy)
    }

    pub fn launch(&self, count: u32, stream: Option<&GpuStream>) -> BenchResult {
        for _ in 0..count {
            let params = black_box(LaunchParams { stream, ..LaunchParams::new(1, LEN) });
            // SAFETY: saxpy touches the first LEN elements of x and y.
            unsafe { self.kernel.launch(params, (LEN, 1.0, &self.x, &self.y)) }?;
        }
        Ok(())
    }

    pub fn launch_raw(&self, count: u32, stream: Handle) -> BenchResult {
        for _ in 0..count {
            let ([function, mut x, mut y], mut n, mut a) = (self.handles, LEN, 1f32);
            let mut args = [
                (&raw mut n).cast(),
                (&raw mut a).cast(),
                (&raw mut x).cast(),
                (&raw mut y).cast(),
            ];
            let (function, args) = (function as Handle, args.as_mut_ptr());
            // SAFETY: as in `launch`; every caller waits for the stream before the buffers go.
            check(unsafe {
                (self.raw.cuLaunchKernel)(function, 1, 1, 1, LEN, 1, 1, 0, stream, args, null_mut())
            })?;
        }
        Ok(())
    }
}

fn single(bench: &Bench) -> BenchResult {
    let gpu = &bench.gpu;
    let context = CudaContext::new(gpu.physical().index() as usize)?;
    let target = gpu.load(&KERNELS)?.target().to_owned();
    let image = KERNELS.images().iter().find(|image| image.target() == target).ok_or("no image")?;
    let function = context
        .load_module(Ptx::from_binary([image.bytes(), &[0]].concat()))?
        .load_function("saxpy")?;
    let config = LaunchConfig { grid_dim: (1, 1, 1), block_dim: (LEN, 1, 1), shared_mem_bytes: 0 };

    for (name, own_stream) in [("launch_default", false), ("launch_stream", true)] {
        let stream = own_stream.then(|| gpu.stream()).transpose()?;
        let raw_stream = stream.as_ref().map_or(null_mut(), GpuStream::as_raw);
        let saxpy = Saxpy::new(gpu)?;
        let theirs = if own_stream { context.new_stream()? } else { context.default_stream() };
        let ones = [1f32; LEN as usize];
        let (x, mut y) = (theirs.clone_htod(&ones)?, theirs.clone_htod(&ones)?);
        let mut with_cudarc = || {
            for _ in 0..BATCH {
                // SAFETY: saxpy touches the first LEN elements of x and y.
                unsafe {
                    theirs
                        .launch_builder(&function)
                        .arg(&LEN)
                        .arg(&1f32)
                        .arg(&x)
                        .arg(&mut y)
                        .launch(config)
                }?;
            }
            Ok(())
        };
        let [simt, raw, cudarc] = medians(
            1500,
            [
                &mut || enqueue_time(gpu, || saxpy.launch(BATCH, stream.as_ref())),
                &mut || enqueue_time(gpu, || saxpy.launch_raw(BATCH, raw_stream)),
                &mut || enqueue_time(gpu, &mut with_cudarc),
            ],
        )?
        .map(|seconds| seconds / f64::from(BATCH) * 1e9);
        bench.report(name, "ns", simt, "cuLaunchKernel", raw);
        bench.report(&format!("{name}_vs_cudarc"), "ns", simt, "cudarc", cudarc);
    }
    Ok(())
}

/// A process has one CUDA driver, so this runs again in a child that has the idle one.
fn overhead(bench: &Bench) -> BenchResult {
    const LAUNCHES: u32 = 20_000;
    if std::env::var_os("SIMT_MOCK_CUDA").is_none() {
        let this = std::env::current_exe()?;
        let mock = this.with_file_name(libloading::library_filename("simt_test_mock_driver"));
        if !mock.exists() {
            return Err(
                "the idle driver is missing; run `cargo build --release -p simt-test-mock-driver`"
                    .into(),
            );
        }
        let mut child = Command::new(this);
        child.arg("launch_overhead").env("SIMT_CUDA_LIBRARY", mock);
        let status = child.env("SIMT_MOCK_CUDA", "idle").env("SIMT_DEVICE", "cuda").status()?;
        return if status.success() {
            Ok(())
        } else {
            Err(format!("the child ended with {status}").into())
        };
    }
    let (gpu, stream) = (&bench.gpu, bench.gpu.stream()?);
    let saxpy = Saxpy::new(gpu)?;
    let [simt, raw] = medians(
        200,
        [&mut || time(|| saxpy.launch(LAUNCHES, Some(&stream))), &mut || {
            time(|| saxpy.launch_raw(LAUNCHES, stream.as_raw()))
        }],
    )?
    .map(|seconds| seconds / f64::from(LAUNCHES) * 1e9);
    report("a driver that does nothing", "launch_overhead", "ns", simt, "cuLaunchKernel", raw);
    Ok(())
}

fn threads(bench: &Bench) -> BenchResult {
    const THREADS: u32 = 8;
    const LAUNCHES: u32 = 500;
    let gpu = &bench.gpu;
    let workers = (0..THREADS).map(|_| Ok((Saxpy::new(gpu)?, gpu.stream()?)));
    let workers = workers.collect::<BenchResult<Vec<_>>>()?;
    let run = |launch: fn(&Saxpy, &GpuStream) -> BenchResult| {
        let start = Barrier::new(THREADS as usize);
        let work = |(saxpy, stream): &(Saxpy, GpuStream)| -> BenchResult<(Instant, Instant)> {
            let scope = gpu.lock();
            start.wait();
            let (_scope, began) = (scope?, Instant::now());
            launch(saxpy, stream)?;
            stream.sync()?;
            Ok((began, Instant::now()))
        };
        let spans = std::thread::scope(|scope| {
            let threads: Vec<_> = workers.iter().map(|own| scope.spawn(|| work(own))).collect();
            threads
                .into_iter()
                .map(|thread| thread.join().expect("a thread panicked"))
                .collect::<BenchResult<Vec<_>>>()
        })?;
        let (began, ended) =
            spans.iter().fold(spans[0], |all, span| (all.0.min(span.0), all.1.max(span.1)));
        Ok((ended - began).as_secs_f64())
    };
    let [simt, raw] = medians(
        100,
        [&mut || run(|saxpy, stream| saxpy.launch(LAUNCHES, Some(stream))), &mut || {
            run(|saxpy, stream| saxpy.launch_raw(LAUNCHES, stream.as_raw()))
        }],
    )?
    .map(|seconds| f64::from(THREADS * LAUNCHES) / seconds);
    bench.report("launch_threads", "launches/s", simt, "cuLaunchKernel", raw);
    Ok(())
}
