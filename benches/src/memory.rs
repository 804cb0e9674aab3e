//! Allocation, and the speed of the device's own memory.

use std::hint::black_box;

use cudarc::driver::CudaContext;
use simt::{BufferUse, Kernel, LaunchParams};
use simt_examples::{KERNELS, SAXPY_ELEMENTS_PER_THREAD};

use crate::harness::{Bench, BenchResult, Group, Needs, gigabytes_per_second, medians, time};
use crate::raw::{Raw, check};

pub const GROUPS: &[Group] = &[
    Group { name: "alloc_free", needs: Needs::Cuda, run: alloc_free },
    Group { name: "saxpy_bandwidth", needs: Needs::Cuda, run: saxpy_bandwidth },
];

fn alloc_free(bench: &Bench) -> BenchResult {
    const LEN: usize = 1 << 18;
    const PAIRS: u32 = 1000;
    let gpu = &bench.gpu;
    let stream = CudaContext::new(gpu.physical().index() as usize)?.default_stream();
    let ours = || {
        for _ in 0..PAIRS {
            // SAFETY: no element is ever read.
            black_box(unsafe { gpu.uninit::<f32>(black_box(LEN)) }?);
        }
        Ok(())
    };
    let theirs = || {
        for _ in 0..PAIRS {
            // SAFETY: as above.
            black_box(unsafe { stream.alloc::<f32>(black_box(LEN)) }?);
        }
        Ok(())
    };
    let [simt, cudarc] = medians(200, [&mut || time(ours), &mut || time(theirs)])?
        .map(|seconds| seconds / f64::from(PAIRS) * 1e9);
    bench.report("alloc_free", "ns", simt, "cudarc", cudarc);
    Ok(())
}

fn saxpy_bandwidth(bench: &Bench) -> BenchResult {
    const BYTES: usize = 1 << 30;
    const LEN: usize = BYTES / size_of::<f32>();
    const REPEATS: usize = 10;
    let (gpu, stream, raw) = (&bench.gpu, bench.gpu.stream()?, Raw::load()?);
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&gpu.load(&KERNELS)?, "saxpy")?;
    // Constant data can move faster than real data does.
    let noise: Vec<f32> = (0..LEN as u32).map(|i| i.wrapping_mul(2_654_435_761) as f32).collect();
    let (x, mut y) = (gpu.buffer_from_slice(&noise)?, gpu.buffer_from_slice(&noise)?);
    let mut copy = gpu.zeroed::<f32>(LEN)?;
    gpu.sync()?;

    let params = LaunchParams::for_elements(LEN / SAXPY_ELEMENTS_PER_THREAD).on(&stream);
    let mut run_saxpy = || {
        for _ in 0..REPEATS {
            // SAFETY: saxpy touches the first LEN elements of x and y.
            unsafe { saxpy.launch(params, (LEN as u32, 2.0, &x, &mut y)) }?;
        }
        Ok(stream.sync()?)
    };
    let (from, to) = (BufferUse::read(&x).as_ptr(), BufferUse::write(&mut copy).as_ptr());
    let run_copy = || {
        for _ in 0..REPEATS {
            // SAFETY: both buffers have BYTES bytes, and outlive the wait.
            check(unsafe { (raw.cuMemcpyDtoDAsync_v2)(to, from, BYTES, stream.as_raw()) })?;
        }
        Ok(stream.sync()?)
    };
    let [simt, copy] = medians(21, [&mut || time(&mut run_saxpy), &mut || time(run_copy)])?;
    // Saxpy reads two buffers and writes one; a copy reads one and writes one.
    let rate = |buffers, seconds| gigabytes_per_second(buffers * BYTES * REPEATS, seconds);
    bench.report("saxpy_bandwidth", "GB/s", rate(3, simt), "cuMemcpyDtoD", rate(2, copy));
    Ok(())
}
