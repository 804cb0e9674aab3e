//! Embeds the kernels of `simt selftest`.

fn main() {
    simt_build::CppKernels::new("kernels/selftest.cu")
        .committed("kernels/images")
        .host_kernels("crate::selftest::host::KERNELS")
        .build();
}
