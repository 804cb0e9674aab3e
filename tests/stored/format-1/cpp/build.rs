fn main() {
    simt_build::CppKernels::new("kernels/scale.cu")
        .include_dir("kernels/include")
        .define("OFFSET", 1)
        .option_for("hip", "-DUNUSED")
        .option_for("gfx1101", "-DALSO_UNUSED")
        .instantiate("fill<float>")
        .committed("kernels/images")
        .build();
}
