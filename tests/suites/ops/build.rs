//! Precompiles operations as an application would, and also for the host, which gives the mock of
//! AMD's kernel driver a twin to run for each kernel.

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
    CppKernels::from_source(source(&operations::strided()?, Coverage::AnyLayout))
        .name("twins")
        .targets(["cpu"])
        .option("-O0")
        .without_handles()
        .build();
    Ok(())
}
