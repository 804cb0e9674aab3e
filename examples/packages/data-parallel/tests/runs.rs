//! Runs the example, which checks its own result.

use std::process::Command;
use std::time::Duration;

use simt_test_support::{Rocm, mock_nccl, run};

fn example(ranks: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_data-parallel"));
    command.arg(ranks);
    command
}

fn output(command: &mut Command) -> String {
    run(command, Duration::from_secs(120)).success().stdout
}

#[test]
fn as_threads_on_the_cpu() {
    let output = output(example("4").env("SIMT_DEVICE", "cpu"));
    assert!(
        output.starts_with("4 ranks on cpu:0") && output.contains("all 32 weights"),
        "{output}"
    );
}

#[test]
#[cfg(target_os = "linux")]
fn as_processes_on_amds_runtime_with_a_mock_rccl() {
    let Some(mut command) = Rocm::V6.command(example("2"), "gfx90a,gfx90a") else { return };
    let folder = tempfile::tempdir().unwrap();
    command.env("SIMT_NCCL_LIBRARY", mock_nccl()).env("TMPDIR", folder.path());
    let output = output(&mut command);
    assert!(
        output.starts_with("2 ranks on hip:0") && output.contains("all 16 weights"),
        "{output}"
    );
}
