//! Embeds the committed images of `saxpy.cu`. `scripts/kernels` makes them afresh.

fn main() {
    simt_build::CppKernels::new("kernels/saxpy.cu")
        .committed("kernels/images")
        .host_kernels("&crate::HOST_KERNELS")
        .build();
}
