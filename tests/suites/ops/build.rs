//! Precompiles operations as an application would.

use simt_build::CppKernels;
use simt_ops::{Coverage, source};

#[path = "src/lib.rs"]
mod operations;

fn main() -> simt::Result<()> {
    CppKernels::from_source(source(&[operations::activation()?], Coverage::Contiguous))
        .targets(["compute_75", "sm_90", "gfx90a", "gfx1030", "cpu"])
        .committed("images")
        .without_handles()
        .build();
    Ok(())
}
