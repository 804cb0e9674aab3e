//! The programs that run on every other device, unchanged, as `SIMT_DEVICE=hip`.

use std::process::Command;

use simt_test_support::{Finished, Rocm, binary, example, test_binary};

use crate::Machine;

/// Runs a program that must succeed, and checks that it launched `kernel` on the card, so
/// that it cannot have passed on another device.
fn passes(machine: Machine, mut command: Command, kernel: &str) -> Option<Finished> {
    command.env("SIMT_MOCK_TRACE", kernel);
    let finished = machine.run(command)?.success();
    let card = machine.gpus.split(',').next().unwrap();
    let mut launches = finished.stderr.lines().filter(|line| line.contains("mock kfd: "));
    assert!(launches.any(|line| line.ends_with(card)), "{kernel} never ran: {finished}");
    Some(finished)
}

fn conformance(machine: Machine) {
    let suite = Command::new(test_binary("simt-tests", "conformance"));
    let Some(finished) = passes(machine, suite, "saxpy") else { return };
    // The suite says so when a test does not apply. Only these may not.
    let mut excused = vec!["faults::", "limits::clusters_", "modules::ptx_"];
    if !machine.gpus.contains(',') {
        excused.push("peers::two_cards_");
    }
    if machine.rocm == Rocm::V5 {
        excused.extend(["graphs::", "limits::cooperative_"]);
    }
    for (_, test) in finished.stderr.lines().filter_map(|line| line.split_once("NOT APPLICABLE: "))
    {
        assert!(excused.iter().any(|prefix| test.starts_with(prefix)), "not run: {test}");
    }
}

fn random_programs(machine: Machine) {
    let mut programs = Command::new(test_binary("simt-random-tests", "simt_random_tests"));
    programs.env("SIMT_RANDOM_SECONDS", "3");
    passes(machine, programs, "slow_add");
}

fn saxpy(machine: Machine) {
    let saxpy = Command::new(example("simt-examples", "saxpy"));
    let Some(finished) = passes(machine, saxpy, "saxpy") else { return };
    assert!(finished.stdout.contains(machine.gpus), "{finished}");
}

fn selftest(machine: Machine) {
    let mut simt = Command::new(binary("simt-cli", "simt"));
    simt.arg("selftest");
    let Some(finished) = passes(machine, simt, "") else { return };
    assert!(finished.stdout.contains(&format!("{} image: ok", machine.gpus)), "{finished}");
}

/// This runtime refuses generic targets, so simt must name the card's processor for it.
#[test]
fn generic_images_run_on_the_cards_that_have_no_other() {
    for (gpus, image) in [("gfx1031", "gfx10-3-generic"), ("gfx1151", "gfx11-generic")] {
        let mut simt = Command::new(binary("simt-cli", "simt"));
        simt.arg("selftest");
        let Some(finished) = passes(Machine { rocm: Rocm::V6, gpus }, simt, "") else { return };
        assert!(finished.stdout.contains(&format!("{image} image: ok")), "{finished}");
    }
}

/// With a second card, the test of copies between cards applies too.
#[test]
fn conformance_on_two_cards() {
    conformance(Machine { rocm: Rocm::V6, gpus: "gfx90a,gfx1100" });
}

#[test]
fn other_examples() {
    for name in ["async", "graph", "pipeline"] {
        let machine = Machine { rocm: Rocm::V6, gpus: "gfx1100" };
        passes(machine, Command::new(example("simt-examples", name)), "");
    }
}

on_each_machine!(conformance);
on_each_machine!(random_programs: rocm_5 V5 "gfx1030", rocm_6 V6 "gfx90a");
on_each_machine!(saxpy);
on_each_machine!(selftest);
