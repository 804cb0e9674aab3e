//! The examples, which check their own results, and `simt selftest`.

use std::env;
use std::process::Command;

use simt_test_support::{Rocm, binary, example, run, workspace_root};

use crate::{Machine, TARGETS};

fn examples(machine: Machine) {
    let folder = tempfile::tempdir().unwrap();
    let names = ["saxpy", "async", "graph", "pipeline"].map(|name| example("simt-examples", name));
    let programs = names.into_iter().chain([
        example("simt-example-edges", "edges"),
        example("simt-example-mandelbrot", "mandelbrot"),
        binary("nbody", "nbody"),
    ]);
    for (program, target) in programs.zip(TARGETS.iter().cycle()) {
        if *target == machine.gpus || env::var_os("SIMT_TEST_ALL_AMD").is_some() {
            let mut command = Command::new(program);
            command.current_dir(&folder);
            machine.passes(command, "");
        }
    }
}

fn saxpy(machine: Machine) {
    let saxpy = Command::new(example("simt-examples", "saxpy"));
    let Some(finished) = machine.passes(saxpy, "saxpy") else { return };
    assert!(finished.stdout.contains("elements are right"), "{finished}");
}

fn selftest(machine: Machine) {
    let mut simt = Command::new(binary("simt-cli", "simt"));
    simt.arg("selftest");
    let Some(finished) = machine.passes(simt, "") else { return };
    assert!(finished.stdout.contains(" image: ok"), "{finished}");
}

/// This runtime refuses generic targets, so simt must name the card's processor for it.
#[test]
fn generic_images_run_on_the_cards_that_have_no_other() {
    for (gpus, image) in [("gfx1031", "gfx10-3-generic"), ("gfx1151", "gfx11-generic")] {
        let mut simt = Command::new(binary("simt-cli", "simt"));
        simt.arg("selftest");
        let Some(finished) = Machine::newest(gpus).passes(simt, "") else { return };
        assert!(finished.stdout.contains(&format!("{image} image: ok")), "{finished}");
    }
}

on_each_target!(examples, selftest);
on_machines!(saxpy: rocm_5 V5 "gfx1030");

#[test]
fn selftest_on_rocm_5() {
    for gpus in ["gfx1030", "gfx90a"] {
        selftest(Machine { rocm: Rocm::V5, gpus });
    }
}

#[test]
fn on_amd_refuses_what_is_no_target() {
    let mut command = Command::new(workspace_root().join("scripts/on-amd"));
    let finished = run(command.args(["sm_90", "true"]), crate::LIMIT);
    assert_eq!(finished.status.code(), Some(2), "{finished}");
    assert!(finished.stderr.contains("`sm_90` is not an AMD target"), "{finished}");
}
