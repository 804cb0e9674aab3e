//! Embeds the committed images of `regression.cu`, and compiles it for the CPU.

fn main() {
    simt_build::CppKernels::new("kernels/regression.cu").committed("kernels/images").build();
}
