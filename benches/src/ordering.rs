//! What keeping program order costs where buffers are new, or shared among streams.

use std::ffi::c_void;
use std::ptr::null_mut;

use simt::{BufferUse, Gpu, GpuBuffer, GpuStream, Kernel, LaunchParams};
use simt_examples::KERNELS;

use crate::harness::{Bench, BenchResult, Group, Needs, enqueue_time, medians};
use crate::raw::{Handle, Raw, check};

pub const GROUPS: &[Group] = &[
    Group { name: "eager_zeroed", needs: Needs::Cuda, run: eager_zeroed },
    Group { name: "shared_weights", needs: Needs::Cuda, run: shared_weights },
];

const LEN: usize = 256;

/// `y += x`, launched through simt or the raw driver.
struct Add {
    raw: Raw,
    kernel: Kernel<(u32, f32, *const f32, *mut f32)>,
}

impl Add {
    fn new(gpu: &Gpu) -> BenchResult<Self> {
        Ok(Self { raw: Raw::load()?, kernel: Kernel::new(&gpu.load(&KERNELS)?, "saxpy")? })
    }

    fn launch(
        &self,
        stream: Option<&GpuStream>,
        x: &GpuBuffer<f32>,
        y: &mut GpuBuffer<f32>,
    ) -> BenchResult {
        let params = LaunchParams { stream, ..LaunchParams::new(1, LEN) };
        // SAFETY: saxpy touches the first LEN elements of x and y.
        Ok(unsafe { self.kernel.launch(params, (LEN as u32, 1.0, x, y)) }?)
    }

    /// Its buffers must outlive a wait for the stream.
    fn launch_raw(&self, stream: Handle, mut x: Handle, mut y: Handle) -> BenchResult {
        let (mut n, mut a) = (LEN as u32, 1f32);
        let mut args: [*mut c_void; 4] =
            [(&raw mut n).cast(), (&raw mut a).cast(), (&raw mut x).cast(), (&raw mut y).cast()];
        let (function, args) = (self.kernel.as_raw(), args.as_mut_ptr());
        // SAFETY: as in `launch`.
        check(unsafe {
            (self.raw.cuLaunchKernel)(function, 1, 1, 1, n, 1, 1, 0, stream, args, null_mut())
        })
    }
}

fn buffers(gpu: &Gpu, count: usize) -> BenchResult<Vec<GpuBuffer<f32>>> {
    (0..count).map(|_| Ok(gpu.buffer_from_slice(&[1.0; LEN])?)).collect()
}

fn addresses(buffers: &[GpuBuffer<f32>]) -> Vec<Handle> {
    buffers.iter().map(|buffer| BufferUse::read(buffer).as_ptr()).collect()
}

/// The raw calls allocate nothing: they zero two buffers in turn.
fn eager_zeroed(bench: &Bench) -> BenchResult {
    const STEPS: usize = 200;
    let (gpu, add) = (&bench.gpu, Add::new(&bench.gpu)?);
    let pair = buffers(gpu, 2)?;
    let pair = addresses(&pair);
    for (name, stream) in [("eager_zeroed", None), ("eager_zeroed_stream", Some(gpu.stream()?))] {
        let handle = stream.as_ref().map_or(null_mut(), GpuStream::as_raw);
        let mut x = gpu.zeroed(LEN)?;
        let mut ours = || {
            for _ in 0..STEPS {
                let mut y = gpu.zeroed(LEN)?;
                add.launch(stream.as_ref(), &x, &mut y)?;
                x = y;
            }
            Ok(())
        };
        let theirs = || {
            (0..STEPS).try_for_each(|step| {
                let (x, y) = (pair[step % 2], pair[1 - step % 2]);
                // SAFETY: the buffer has LEN words, and outlives the wait.
                check(unsafe { (add.raw.cuMemsetD32Async)(y, 0, LEN, handle) })?;
                add.launch_raw(handle, x, y)
            })
        };
        let [simt, raw] = medians(
            300,
            [&mut || enqueue_time(gpu, &mut ours), &mut || enqueue_time(gpu, theirs)],
        )?
        .map(|seconds| seconds / STEPS as f64 * 1e9);
        bench.report(name, "ns", simt, "cuMemsetD32Async and cuLaunchKernel", raw);
    }
    Ok(())
}

/// Each stream in turn reads every weight, into an output of its own.
fn shared_weights(bench: &Bench) -> BenchResult {
    const STREAMS: usize = 4;
    const WEIGHTS: usize = 600;
    let (gpu, add) = (&bench.gpu, Add::new(&bench.gpu)?);
    let streams = (0..STREAMS).map(|_| gpu.stream()).collect::<Result<Vec<_>, _>>()?;
    let (weights, mut outputs) = (buffers(gpu, WEIGHTS)?, buffers(gpu, STREAMS)?);
    let (raw_weights, raw_outputs) = (addresses(&weights), addresses(&outputs));
    let mut ours = || {
        streams.iter().zip(&mut outputs).try_for_each(|(stream, output)| {
            weights.iter().try_for_each(|weight| add.launch(Some(stream), weight, output))
        })
    };
    let theirs = || {
        streams.iter().map(GpuStream::as_raw).zip(&raw_outputs).try_for_each(|(stream, &output)| {
            raw_weights.iter().try_for_each(|&weight| add.launch_raw(stream, weight, output))
        })
    };
    gpu.sync()?;
    let [simt, raw] =
        medians(100, [&mut || enqueue_time(gpu, &mut ours), &mut || enqueue_time(gpu, theirs)])?
            .map(|seconds| seconds / (STREAMS * WEIGHTS) as f64 * 1e9);
    bench.report("shared_weights", "ns", simt, "cuLaunchKernel", raw);
    Ok(())
}
