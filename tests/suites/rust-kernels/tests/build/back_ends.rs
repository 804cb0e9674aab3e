//! The `run` suite again, with warps of 64 and on an AMD host that has no PCIe atomics.

use std::process::Command;
use std::time::Duration;

use simt_test_support::{Rocm, run, test_binary};

fn suite() -> Command {
    Command::new(test_binary(env!("CARGO_PKG_NAME"), "run"))
}

fn passes(command: &mut Command) {
    let finished = run(command, Duration::from_secs(300)).success();
    assert!(finished.stdout.contains("a_tiled_product_matches_the_plain_one ... ok"), "{finished}");
}

#[test]
fn kernels_pass_with_warps_of_64() {
    passes(suite().env("SIMT_DEVICE", "cpu").env("SIMT_CPU_WARP_SIZE", "64"));
}

#[test]
fn kernels_launch_on_amd_without_pcie_atomics() {
    if let Some(mut command) = Rocm::V6.command(suite(), "gfx1100") {
        passes(command.env("SIMT_MOCK_PCIE_ATOMICS", "0").arg("conformance::"));
    }
}
