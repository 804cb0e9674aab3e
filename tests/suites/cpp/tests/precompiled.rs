//! Precompiled operations need no compiler.

mod shipped {
    include!(concat!(env!("OUT_DIR"), "/simt_ops.rs"));
}

use std::process::Command;
use std::time::Duration;

use simt::{Bundle, ComputeApi, Error, Gpu, PhysicalGpu, Result, bf16};
use simt_ops::{Coverage, Input, OpLauncher, UnaryOp};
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

    // SAFETY: these are the same images.
    let without_host_code = unsafe { Bundle::new(shipped::BUNDLE.images(), &[]) };
    [&shipped::BUNDLE, &without_host_code].into_iter().try_for_each(|bundle| run_only(&gpu, bundle))
}

fn run_only(gpu: &Gpu, bundle: &Bundle) -> Result<()> {
    // SAFETY: the build script compiled the bundle from `simt_ops::source`.
    let (ops, stream) = (unsafe { OpLauncher::with_bundle_only(gpu, bundle) }?, gpu.stream()?);
    let (activation, mut y) = (operations::activation()?, gpu.zeroed::<bf16>(4)?);
    let inputs = [Input::IN_PLACE, 0.into(), 17.into()];
    ops.warm(&[activation], Coverage::Contiguous)?;
    ops.launch(&stream, activation, &mut y, &inputs)?;

    let refusal = |outcome: Result<()>| outcome.unwrap_err().to_string();
    let unaligned = refusal(ops.launch(&stream, activation, y.slice_mut(1..)?, &inputs));
    assert!(unaligned.contains(&format!("{activation}")), "{unaligned}");
    assert!(unaligned.contains("pass `Coverage::AnyLayout`"), "{unaligned}");
    assert_eq!(refusal(ops.warm(&[activation], Coverage::AnyLayout)), unaligned);
    assert_eq!(
        refusal(ops.launch_unary(&stream, UnaryOp::Neg, &mut y, Input::IN_PLACE)),
        "cannot run neg_bf16 with no compiler: the bundle lacks it; add it to the operations that \
         you pass to `simt_ops::source` in the build script"
    );
    let by_hand = refusal(ops.launch_softmax(&stream, &mut y, Input::IN_PLACE));
    assert!(by_hand.starts_with("cannot run softmax_bf16 with no compiler"), "{by_hand}");
    assert_eq!(y.to_vec()?, [bf16::from_f32(17.0); 4]);
    Ok(())
}

#[test]
fn host_code_alone_does_not_pass_for_a_whole_bundle() -> Result<()> {
    // SAFETY: the kernels are the build script's.
    let made = unsafe {
        let bundle = Bundle::new(&[], shipped::BUNDLE.host_kernels());
        OpLauncher::with_bundle_only(&Gpu::isolated_cpu()?, &bundle)
    };
    assert!(made.unwrap_err().to_string().contains("no image for a GPU"));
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
