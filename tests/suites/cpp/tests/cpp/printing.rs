//! AMD's runtime prints for a kernel through C's `stdout`, which here is a file.

use std::process::Command;

use simt_test_support::{Rocm, run};

use crate::support::{LIMIT, with_compilers};

#[test]
fn on_amd_printf_is_out_after_a_wait_and_outlives_a_fault() {
    let dir = tempfile::tempdir().unwrap();
    let mut test = Command::new(std::env::current_exe().unwrap());
    test.args(["device::dialect::printf_and_assert", "--exact"]);
    let on_amd = with_compilers(test, dir.path()).and_then(|test| Rocm::V6.command(test, "gfx942"));
    let Some(mut on_amd) = on_amd else { return };
    let finished = run(&mut on_amd, LIMIT).success();
    assert!(finished.stdout.contains("1 passed"), "{finished}");
}
