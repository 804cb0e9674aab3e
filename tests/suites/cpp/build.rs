//! Builds each source for the host, which gives the tests their typed handles, and precompiles
//! an operation as an application would.

use simt_build::{CppKernels, Source};
use simt_ops::Coverage;

#[path = "src/operations.rs"]
mod operations;
#[path = "src/sources.rs"]
mod sources;

fn main() -> simt::Result<()> {
    for source in [
        sources::conformance(),
        sources::dialect(),
        sources::halves(),
        sources::bare(),
        sources::warps(),
    ] {
        CppKernels::from_source(source).targets(["cpu"]).build();
    }
    CppKernels::new("kernels/check/checked.cu").targets(["cpu"]).with_checked_code().build();
    CppKernels::from_source(simt_ops::source(&[operations::activation()?], Coverage::Contiguous))
        .targets(["compute_75", "sm_90", "gfx90a", "gfx1030", "cpu"])
        .committed("images")
        .without_handles()
        .build();
    Ok(())
}
