//! Compiles both kinds of kernel from source, for one card of each vendor and the CPU.

fn main() {
    simt_build::CppKernels::new("kernels/saxpy.cu").targets(["sm_90", "gfx90a", "cpu"]).build();
    simt_build::RustKernels::module("src/kernels.rs").targets(["compute_90", "gfx90a"]).build();
}
