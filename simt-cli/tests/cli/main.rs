//! Tests of the `simt` command, run as a user runs it.

mod info;
mod inspect;
mod selftest;

use std::process::Command;
use std::time::Duration;

use simt_test_support::{Finished, cdylib, run};

/// The command on a machine with no GPU driver, whatever this one has.
fn simt(args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_simt"));
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR"));
    for variable in ["SIMT_DEVICE", "SIMT_LOG", "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"] {
        command.env_remove(variable);
    }
    command.env("SIMT_CUDA_LIBRARY", "/nowhere/libcuda.so.1");
    command.env("SIMT_HIP_LIBRARY", "/nowhere/libamdhip64.so");
    command
}

/// The command on a mock of NVIDIA's driver, with the machine that `settings` describes.
fn simt_on_mock(args: &[&str], settings: &str) -> Command {
    let mut command = simt(args);
    command
        .env("SIMT_CUDA_LIBRARY", cdylib("simt-test-mock-driver"))
        .env("SIMT_MOCK_CUDA", settings);
    command
}

fn finish(command: &mut Command) -> Finished {
    run(command, Duration::from_secs(120))
}

fn json(command: &mut Command) -> serde_json::Value {
    serde_json::from_str(&finish(command).success().stdout).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[test]
fn misuse_exits_with_2_and_the_usage() {
    let cache = tempfile::tempdir().unwrap();
    for args in [&[][..], &["inspect"], &["info", "--yaml"], &["cache", "--clear"], &["frobnicate"]]
    {
        let finished = finish(simt(args).env("SIMT_CACHE_DIR", cache.path()));
        assert_eq!(finished.status.code(), Some(2), "{finished}");
        assert_has(&finished.stderr, &["Usage: simt"]);
    }
}

#[test]
fn a_reader_that_has_gone_changes_no_exit_status() {
    let status = |mut command: Command| {
        let (_, writer) = std::io::pipe().unwrap();
        command.stdout(writer).output().unwrap().status.code()
    };
    assert_eq!(status(simt(&["info"])), Some(0));
    assert_eq!(status(simt_on_mock(&["selftest"], "")), Some(1));
}

#[test]
fn compile_writes_its_images_though_nobody_reads_the_warnings() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(
        folder.path().join("k.cu"),
        "#warning look out\nextern \"C\" __global__ void k() {}",
    )
    .unwrap();
    let (_, writer) = std::io::pipe().unwrap();
    let mut compile = simt(&["compile", "k.cu", "--target", "cpu"]);
    compile.current_dir(&folder).env("SIMT_CACHE_DIR", folder.path()).stderr(writer);
    let output = compile.output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(0), &b"./k.cpu.so\n"[..]));
}
