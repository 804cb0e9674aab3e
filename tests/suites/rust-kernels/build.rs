//! Embeds the kernels' committed images.

fn main() {
    let targets = ["compute_70", "compute_80", "gfx90a", "gfx942", "gfx1030", "gfx1100", "gfx1201"];
    simt_build::RustKernels::package().targets(targets).committed("images").build();
}
