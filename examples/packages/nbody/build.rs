//! Takes the GPU images from `kernels/images`, and compiles the same source for the CPU.

fn main() {
    simt_build::CppKernels::new("kernels/nbody.cu").committed("kernels/images").build();
}
