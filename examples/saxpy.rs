//! Runs `y += a * x` on the best device that this machine has, and checks every element.

use std::error::Error;
use std::process::ExitCode;

use simt::{ComputeApi, Gpu, GpuBuffer, GpuModule, Kernel, LaunchParams, PhysicalGpu};
use simt_examples::{KERNELS, SAXPY_ELEMENTS_PER_THREAD};

/// Enough to time, and not a whole number of blocks.
const N: u32 = 16_000_003;
const A: f32 = 2.0;
const TIMED_LAUNCHES: u32 = 3;

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("saxpy: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn run() -> Result<(), Box<dyn Error>> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    if gpu.api() == ComputeApi::Cpu {
        for api in [ComputeApi::Cuda, ComputeApi::Hip] {
            println!("{api}: {}", PhysicalGpu::driver_report(api));
        }
    }
    let _scope = gpu.lock()?;

    let module = GpuModule::load(&KERNELS)?;
    let saxpy = Kernel::<(u32, f32, *const f32, *mut f32)>::new(&module, "saxpy")?;
    println!("device: {gpu}\nimage: {}", module.target());

    // Small whole numbers, so that the answer is exact whether or not the device fuses the two steps.
    let xs: Vec<f32> = (0..N).map(|i| (i % 1021) as f32).collect();
    let ys: Vec<f32> = (0..N).map(|i| (i % 509) as f32).collect();
    let x = GpuBuffer::from_slice(&xs)?;
    let mut y = GpuBuffer::from_slice(&ys)?;

    let params = LaunchParams::for_elements(xs.len().div_ceil(SAXPY_ELEMENTS_PER_THREAD));
    // SAFETY: saxpy touches the first N elements of x and y.
    let mut launch = || unsafe { saxpy.launch(params, (N, A, &x, &mut y)) };
    launch()?;
    let start = gpu.default_stream().record()?;
    (0..TIMED_LAUNCHES).try_for_each(|_| launch())?;
    let elapsed = gpu.default_stream().record()?.elapsed_since(&start)?;

    let launches = (1 + TIMED_LAUNCHES) as f32;
    for (i, got) in y.to_vec()?.into_iter().enumerate() {
        let expected = ys[i] + launches * A * xs[i];
        if got != expected {
            return Err(format!("y[{i}] is {got}, and should be {expected}").into());
        }
    }
    // Each launch reads x and y, and writes y.
    let bytes = 3.0 * size_of_val(&xs[..]) as f64 * f64::from(TIMED_LAUNCHES);
    println!("bandwidth: {:.1} GB/s", bytes / elapsed.as_secs_f64() / 1e9);
    println!("all {N} elements are right");
    Ok(())
}
