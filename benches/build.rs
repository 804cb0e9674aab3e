//! Embeds the committed images of the Rust kernels, and of the twins that are loaded as they are.

fn main() {
    let kernels = simt_build::RustKernels::module("src/rust/kernels.rs");
    kernels.targets(["compute_70", "compute_90"]).committed("src/rust/images").build();
    let blocks = simt_build::RustKernels::module("src/rust/blocks.rs");
    blocks.targets(["compute_80"]).committed("src/rust/images").build();

    let (targets, images) = (["compute_75", "sm_90"], "src/rust/images");
    let gpt = simt_build::RustKernels::module("src/rust/gpt_kernels.rs");
    gpt.targets(targets).committed(images).build();
    simt_build::CppKernels::new("src/rust/gpt.cu").targets(targets).committed(images).build();
}
