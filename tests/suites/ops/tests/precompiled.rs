//! Precompiled operations need no compiler, and AMD's real runtime takes every kind of launch.

mod shipped {
    include!(concat!(env!("OUT_DIR"), "/simt_ops.rs"));
}

mod twins {
    include!(concat!(env!("OUT_DIR"), "/twins.rs"));
}

use std::process::Command;
use std::time::Duration;

use simt::{ComputeApi, Error, Gpu, PhysicalGpu, Result, bf16};
use simt_ops::{Input, Layout, OpLauncher, ReduceOp};
use simt_suite_ops as operations;
use simt_test_support::{Rocm, is_child, run, this_test};

const LIMIT: Duration = Duration::from_secs(600);

fn without_compilers() -> Command {
    let mut command = this_test();
    command
        .envs(["SIMT_NVRTC_LIBRARY", "SIMT_HIPRTC_LIBRARY", "CXX"].map(|name| (name, "/missing")));
    command
}

fn run_shipped() -> Result<()> {
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    // SAFETY: the build script compiled the bundle from `simt_ops::source`.
    let (ops, stream) =
        (unsafe { OpLauncher::with_bundle(&gpu, &shipped::BUNDLE) }?, gpu.stream()?);
    let x = gpu.buffer_from_slice(&[0.0, 0.5, 1.0, 9.0].map(bf16::from_f32))?;
    let mut y = gpu.zeroed::<bf16>(4)?;
    ops.launch(
        &stream,
        operations::activation()?,
        &mut y,
        &[(&x).into(), 2.0.into(), (-1.0).into()],
    )?;
    assert_eq!(y.to_vec()?, [-0.158_655, 0.0, 0.841_345, 17.0].map(bf16::from_f32));
    assert!(matches!(&ops.cached_kernels()[..], [kernel] if kernel.is_precompiled));

    // The CPU interprets what the bundle lacks, and a GPU says what it would need.
    let unaligned = [x.slice(1..)?.into(), 0.into(), 17.into()];
    match ops.launch(&stream, operations::activation()?, y.slice_mut(..3)?, &unaligned) {
        Ok(()) if gpu.api() == ComputeApi::Cpu => {
            assert_eq!(y.to_vec()?, [bf16::from_f32(17.0); 4])
        }
        outcome => assert!(matches!(outcome, Err(Error::Compile(_))), "{outcome:?}"),
    }
    Ok(())
}

#[test]
fn a_bundle_needs_no_compiler() -> Result<()> {
    if !is_child() {
        run(&mut without_compilers(), LIMIT).success();
        return Ok(());
    }
    run_shipped()
}

#[test]
fn on_rocm_a_bundle_needs_no_compiler() -> Result<()> {
    if !is_child() {
        for (rocm, gpu) in [(Rocm::V5, "gfx1030"), (Rocm::V6, "gfx90a")] {
            rocm.command(without_compilers(), gpu)
                .map(|mut child| run(&mut child, LIMIT).success());
        }
        return Ok(());
    }
    run_shipped()
}

/// hiprtc compiles each kernel and AMD's runtime passes its arguments. The mock then runs its twin.
#[test]
fn on_rocm_strided_launches_and_graphs_work() -> Result<()> {
    if !is_child() {
        Rocm::V6.command(this_test(), "gfx90a").map(|mut child| run(&mut child, LIMIT).success());
        return Ok(());
    }
    std::hint::black_box(&twins::BUNDLE);
    let gpu = Gpu::new(PhysicalGpu::any_or_cpu()?)?;
    let (ops, [rows, columns]) = (OpLauncher::new(&gpu)?, [33, 1001]);
    let turned = Layout::contiguous(&[rows, columns])?.transpose(0, 1)?;
    let x = gpu.buffer_from_slice(&Vec::from_iter(0..turned.len() as i64))?;
    let (mut y, mut sum) = (gpu.zeroed::<i64>(turned.len())?, gpu.zeroed::<i64>(1)?);
    let (tall, mut sums) = (Layout::contiguous(&[columns, rows])?, gpu.zeroed::<i32>(rows)?);
    let graph = gpu.capture(|stream| {
        ops.launch_affine(stream, &mut y, Input::new(&x, &turned), 2, 1)?;
        ops.launch_reduce_all(stream, ReduceOp::Sum, &mut sum, &y)?;
        // Its blocks add into a tally, and those of the sum above leave partial results.
        ops.launch_reduce(stream, ReduceOp::Sum, &mut sums, Input::new(&x, &tall), &[0])
    })?;
    graph.replay()?;
    let expected = (0..turned.len()).map(|i| 2 * (i % rows * columns + i / rows) as i64 + 1);
    assert!(y.to_vec()?.into_iter().eq(expected));
    assert_eq!(sum.to_vec()?, [(turned.len() as i64).pow(2)]);
    let column_sum = |first| (first..tall.len() as i32).step_by(rows).sum::<i32>();
    assert_eq!(sums.to_vec()?, Vec::from_iter((0..rows as i32).map(column_sum)));
    let used = Vec::from_iter(ops.cached_kernels().iter().map(|kernel| kernel.operation));
    assert_eq!((gpu.api(), used), (ComputeApi::Hip, operations::strided()?.into()));
    Ok(())
}
