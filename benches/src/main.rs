//! Measures simt beside its baselines, interleaved in one process, and prints a JSON line for each
//! measure. Details go to standard error.
//!
//! `simt-bench` runs every group that this machine can; `simt-bench launch copy` runs those whose
//! names start so, and fails if one of them cannot run here.

mod build;
mod collectives;
mod compile;
mod cpu;
mod graph;
mod harness;
mod launch;
mod llm;
mod matmul;
mod memory;
mod ops;
mod ordering;
mod pool;
mod primitives;
mod raw;
mod rows;
mod rust;
mod transfer;

use std::process::ExitCode;

use harness::{Bench, BenchResult, Group};

const GROUPS: &[&[Group]] = &[
    launch::GROUPS,
    ordering::GROUPS,
    graph::GROUPS,
    memory::GROUPS,
    pool::GROUPS,
    transfer::GROUPS,
    compile::GROUPS,
    cpu::GROUPS,
    rust::GROUPS,
    collectives::GROUPS,
    ops::GROUPS,
    rows::GROUPS,
    primitives::GROUPS,
    matmul::GROUPS,
    llm::GROUPS,
    build::GROUPS,
];

fn main() -> ExitCode {
    match run(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("simt-bench: {error}");
            ExitCode::FAILURE
        }
    }
}

/// Whether every group that was asked for ran.
fn run(filters: &[String]) -> BenchResult<bool> {
    let groups = || GROUPS.iter().copied().flatten();
    if let Some(unknown) =
        filters.iter().find(|filter| !groups().any(|group| group.name.starts_with(*filter)))
    {
        let names: Vec<_> = groups().map(|group| group.name).collect();
        return Err(
            format!("no group starts with {unknown:?}; there are {}", names.join(", ")).into()
        );
    }
    let bench = Bench::new()?;
    let _scope = bench.gpu.lock()?;
    let mut all_ran = true;
    for group in
        groups().filter(|g| filters.is_empty() || filters.iter().any(|f| g.name.starts_with(f)))
    {
        if let Some(lack) = group.needs.lack(&bench) {
            eprintln!("skipped {}: it needs {lack}", group.name);
            all_ran &= filters.is_empty();
        } else if let Err(error) = (group.run)(&bench) {
            eprintln!("{} failed: {error}", group.name);
            all_ran = false;
        }
    }
    Ok(all_ran)
}
