//! Embeds the kernels' committed images.

fn main() {
    let targets = ["compute_70", "gfx90a", "gfx1030", "gfx1100"];
    simt_build::RustKernels::package().targets(targets).committed("images").build();
}
