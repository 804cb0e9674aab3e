//! The `run` suite again, with warps of 64 and on AMD's real runtime.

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

/// The runtime loads each code object and packs the arguments by its metadata. The mock below it
/// then runs the host's code on them, which cannot report a panic as a card would.
#[test]
fn rocm_loads_the_code_objects_and_passes_their_arguments() {
    for (rocm, gpu) in [(Rocm::V6, "gfx1100"), (Rocm::V6, "gfx90a"), (Rocm::V5, "gfx1030")] {
        if let Some(mut command) = rocm.command(suite(), gpu) {
            // ROCm 5.2 cannot record a launch.
            command.args(matches!(rocm, Rocm::V5).then_some("--skip=recorded_in_a_graph"));
            passes(command.arg("--skip=panics::"));
        }
    }
}
