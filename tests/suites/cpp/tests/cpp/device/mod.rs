//! Compiles at run time for the device at hand, and checks what the kernels compute.

mod classics;
mod compiling;
mod dialect;
mod fast_math;
mod halves;
mod libraries;
mod real_code;
pub mod sweep;
mod warps;

use std::sync::LazyLock;

use simt::{
    Bundle, ComputeApi, Gpu, GpuBuffer, GpuModule, Kernel, LaunchParams, PhysicalGpu, Pod, Result,
    Source,
};

static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new(PhysicalGpu::any_or_cpu().unwrap()).unwrap());

/// The source compiled at run time; on the CPU, also as the build script linked it.
fn modules(source: Source, bundle: &'static Bundle) -> Vec<GpuModule> {
    let compiled = GPU.compile(&source).unwrap_or_else(|error| panic!("{error}"));
    let linked = (GPU.api() == ComputeApi::Cpu).then(|| GPU.load(bundle).unwrap());
    [compiled].into_iter().chain(linked).collect()
}

fn upload<T: Pod>(values: &[T]) -> GpuBuffer<T> {
    GPU.buffer_from_slice(values).unwrap()
}

/// Launches a kernel that checks itself, and has it make at least `checks` checks in each thread.
#[track_caller]
fn self_check(
    kernel: Kernel<(*mut i32, i32)>,
    threads: u32,
    argument: i32,
    checks: i32,
) -> Result<()> {
    let mut report = upload(&[0, 0]);
    let params = LaunchParams::new(2, threads).with_shared_mem(1024);
    // SAFETY: such kernels write only the report, and at most this much shared memory.
    unsafe { kernel.launch(params, (&mut report, argument))? };
    assert_report(&report.to_vec()?, 2 * threads as i32 * checks);
    Ok(())
}

#[track_caller]
fn assert_report(report: &[i32], checks: i32) {
    assert_eq!(report[1], 0, "the check on this line of the source failed");
    assert!(report[0] >= checks, "only {} of {checks} checks were made", report[0]);
}

/// The same scattered numbers on every run.
fn scattered(len: usize) -> impl Iterator<Item = u32> {
    (1..=len as u64).map(|i| {
        (i.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29).wrapping_mul(0xBF58_476D_1CE4_E5B9)
            >> 32) as u32
    })
}

#[track_caller]
fn assert_close(got: impl IntoIterator<Item = impl Into<f64>>, expected: &[f64], tolerance: f64) {
    let got: Vec<f64> = got.into_iter().map(Into::into).collect();
    assert_eq!(got.len(), expected.len());
    for (index, (got, expected)) in got.iter().zip(expected).enumerate() {
        assert!(
            (got - expected).abs() <= tolerance * expected.abs(),
            "at {index}: {got}, not {expected}"
        );
    }
}
