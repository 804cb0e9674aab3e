fn main() {
    let kernels = simt_build::RustKernels::module("src/kernels.rs").dependency("step");
    kernels.committed("images").build();
}
