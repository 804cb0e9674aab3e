//! The suites that run on a card, unchanged, as `SIMT_DEVICE=hip`.
//!
//! The slow ones are dealt out among the four targets, test by test. With `SIMT_TEST_ALL_AMD=1`,
//! every test runs on every target.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs};

use simt_test_support::{Finished, Rocm, Tool, run, test_binary};

use crate::{LIMIT, Machine, TARGETS};

fn suite(package: &str, name: &str, args: &[&str]) -> Command {
    let mut command = Command::new(test_binary(package, name));
    command.args(args);
    command
}

fn conformance_suite() -> Command {
    suite("simt-test-conformance", "conformance", &[])
}

fn dialect_suite(filter: &str) -> Command {
    suite("simt-test-cpp", "cpp", &[filter])
}

fn rust_suite() -> Command {
    suite("simt-test-rust-kernels", "run", &[])
}

/// This machine's share of a suite, in which each test runs on one target, unless its name starts
/// with `on_each_card_`.
fn share_of(suite: Command, machine: Machine) -> Command {
    share_among(&TARGETS, suite, machine)
}

/// The same, where each test runs once with waves of 32 and once with waves of 64.
fn share_by_wave(suite: Command, machine: Machine) -> Command {
    let pair = TARGETS.chunks(2).find(|pair| pair.contains(&machine.gpus)).unwrap();
    share_among(pair, suite, machine)
}

fn share_among(targets: &[&str], mut suite: Command, machine: Machine) -> Command {
    if env::var_os("SIMT_TEST_ALL_AMD").is_some() {
        return suite;
    }
    let mut share = Command::new(suite.get_program());
    let listing = run(suite.arg("--list"), LIMIT).success().stdout;
    let tests = listing.lines().filter_map(|line| line.strip_suffix(": test"));
    let is_own =
        |(test, target): &(&str, &&str)| **target == machine.gpus || test.contains("on_each_card_");
    share
        .arg("--exact")
        .args(tests.zip(targets.iter().cycle()).filter(is_own).map(|(test, _)| test));
    share
}

fn passes_conformance(machine: Machine, suite: Command) {
    let Some(finished) = machine.passes(suite, "") else { return };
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

fn conformance(machine: Machine) {
    passes_conformance(machine, share_of(conformance_suite(), machine));
}

fn whole_conformance(machine: Machine) {
    passes_conformance(machine, conformance_suite());
}

fn dialect(machine: Machine) {
    machine.passes(share_by_wave(dialect_suite("device::"), machine), "");
}

fn rust_kernels(machine: Machine) {
    let mut suite = rust_suite();
    if machine.rocm == Rocm::V5 {
        // It cannot record a launch.
        suite.args(["--skip", "graph"]);
    } else {
        suite = share_by_wave(suite, machine);
        // Many virtual machines have none, and Rust kernels must not need them.
        suite.env("SIMT_MOCK_PCIE_ATOMICS", "0");
    }
    machine.passes(suite, "");
}

fn ops(machine: Machine) {
    machine.passes(share_of(suite("simt-ops", "ops", &["--skip=offline::"]), machine), "");
}

fn language_model(machine: Machine) {
    machine.passes(share_of(suite("simt-example-llm", "llm", &[]), machine), "");
}

fn random_programs(machine: Machine) {
    let mut programs = suite("simt-test-conformance", "random", &[]);
    programs.env("SIMT_RANDOM_SECONDS", "3");
    machine.passes(programs, "slow_add");
}

on_each_target!(conformance, dialect, rust_kernels, ops, language_model);
on_machines!(whole_conformance: rocm_5 V5 "gfx1030", rocm_5_gfx90a V5 "gfx90a");
on_machines!(random_programs: rocm_5 V5 "gfx1030", rocm_6 V6 "gfx90a");

#[test]
fn rust_kernels_on_rocm_5() {
    rust_kernels(Machine { rocm: Rocm::V5, gpus: "gfx1030" });
}

#[test]
fn conformance_between_two_cards() {
    let mut suite = conformance_suite();
    suite.args(["peers::", "devices::"]);
    passes_conformance(Machine::newest("gfx90a,gfx1100"), suite);
}

#[test]
fn the_soak() {
    let soak = suite("simt-test-conformance", "soak", &[]);
    Machine::newest("gfx1201").passes(soak, "slow_add");
}

/// Runs tests of the dialect with one `sed` command applied to the disassembly of every kernel.
fn with_planted_fault(target: &'static str, edit: &str, filter: &str) -> Option<Finished> {
    let folder = tempfile::tempdir().unwrap();
    let (real, planted) =
        (Tool::Llvm22.find()?.join("bin/llvm-objdump"), folder.path().join("objdump"));
    fs::write(&planted, format!("#!/bin/sh\n{real:?} \"$@\" | /bin/sed -E '{edit}'\n")).unwrap();
    fs::set_permissions(&planted, fs::Permissions::from_mode(0o755)).unwrap();
    let (suite, mut command) = (dialect_suite(filter), Command::new("env"));
    command.arg(format!("SIMT_MOCK_OBJDUMP={}", planted.display()));
    command.arg(suite.get_program()).args(suite.get_args());
    Machine::newest(target).run(command)
}

#[test]
fn a_wrong_lane_in_one_shuffle_fails_the_run() {
    let edit =
        r"/<warps>:/,/ds_bpermute/ s/(ds_bpermute_b32 [^/]*v[0-9]+)( offset:[0-9]+)?/\1 offset:68/";
    let Some(child) = with_planted_fault("gfx1100", edit, "shuffles_and_votes") else { return };
    assert!(child.stdout.contains("shuffles_and_votes ... FAILED"), "{child}");
    assert!(child.stdout.contains("the check on this line of the source failed"), "{child}");
}

#[test]
fn a_dropped_barrier_fails_the_run() {
    // This is the barrier between the store of each warp's result and the loads of them.
    let edit = "/<softmax>:/,/s_endpgm/ { /ds_write/,/s_barrier/ s/s_barrier/s_nop 0/ }";
    let Some(child) = with_planted_fault("gfx942", edit, "classics::softmax") else { return };
    assert!(child.stdout.contains("classics::softmax ... FAILED"), "{child}");
}
