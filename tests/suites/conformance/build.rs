//! Embeds the committed images of the suite's kernels. `scripts/kernels` makes them afresh.

fn main() {
    simt_build::CppKernels::new("kernels/conformance.cu")
        .targets([
            "compute_75",
            "sm_80",
            "sm_90",
            "gfx90a",
            "gfx942",
            "gfx1030",
            "gfx1100",
            "gfx1201",
            "cpu",
        ])
        .committed("kernels/images")
        .host_kernels("&crate::twins::KERNELS")
        .host_globals("&crate::twins::GLOBALS")
        .build();
}
