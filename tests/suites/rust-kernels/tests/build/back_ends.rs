//! The `run` suite again, with warps of 64.

use std::process::Command;
use std::time::Duration;

use simt_test_support::{run, test_binary};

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
