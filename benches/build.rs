//! Embeds the committed images of the Rust kernels.

fn main() {
    let kernels = simt_build::RustKernels::module("src/rust/kernels.rs");
    kernels.targets(["compute_70", "compute_90"]).committed("src/rust/images").build();
}
