//! Precompiled operations need no compiler.

mod shipped {
    include!(concat!(env!("OUT_DIR"), "/simt_ops.rs"));
}

use std::process::Command;
use std::time::Duration;

use simt::{ComputeApi, Error, Gpu, PhysicalGpu, Result, bf16};
use simt_ops::OpLauncher;
use simt_test_cpp::operations;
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
