//! Embeds the committed images of the model's operations and kernels. `SIMT_REBUILD_KERNELS=1`
//! compiles them afresh.

use simt_build::{AMD_TARGETS, CppKernels, NVIDIA_TARGETS, RustKernels};
use simt_ops::DType::{BF16, U32};
use simt_ops::{Coverage, Operation, UnaryOp};

fn main() -> simt::Result<()> {
    let operations = [
        Operation::unary(UnaryOp::Copy, U32)?,
        Operation::gather(),
        Operation::rms_norm(BF16)?,
        Operation::matmul(BF16)?,
        Operation::attention(BF16)?,
        Operation::argmax(BF16)?,
    ];
    // Only `sm_90a` has Hopper's fastest matrix instructions.
    let nvidia =
        NVIDIA_TARGETS.iter().map(|&target| if target == "sm_90" { "sm_90a" } else { target });
    CppKernels::from_source(simt_ops::source(&operations, Coverage::Contiguous))
        .targets(nvidia.chain(AMD_TARGETS.iter().copied()))
        .without_handles()
        .without_host_code()
        .committed("images")
        .build();
    RustKernels::module("src/kernels.rs").committed("images").build();
    Ok(())
}
