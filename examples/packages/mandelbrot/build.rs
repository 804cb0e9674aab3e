//! Embeds the kernel's committed images. `SIMT_REBUILD_KERNELS=1` compiles them afresh.

fn main() {
    simt_build::RustKernels::module("kernel.rs").committed("images").build();
}
