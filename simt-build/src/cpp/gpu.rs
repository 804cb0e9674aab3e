//! Compiles a source for GPU targets, and checks that they all hold the same kernels.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use simt_compile::{Goal, Output, compile as compile_one, compiler, parallel};
use simt_image::{Target, inspect};
use simt_types::CompileError;

use super::{CppKernels, lacks_compiler, signature};
use crate::cargo::{self, Cargo};
use crate::error::{Error, Result};
use crate::images::{Image, Images};
use crate::ptxas::{self, Ptxas};
use crate::targets;

/// The variables that say where the compilers are.
const VARIABLES: [&str; 7] = [
    "SIMT_NVRTC_LIBRARY",
    "SIMT_HIPRTC_LIBRARY",
    "CUDA_PATH",
    "CUDA_HOME",
    "ROCM_PATH",
    "HIP_PATH",
    "CONDA_PREFIX",
];

/// With `lenient`, a target that this machine has no compiler for is left out with a warning.
/// An optional one always is, also if the source does not compile for it.
pub(super) fn compile(
    kernels: &CppKernels,
    cargo: &Cargo,
    targets: &[Target],
    lenient: bool,
) -> Result<Images> {
    VARIABLES.iter().for_each(|name| drop(cargo::variable(name)));
    let jobs = targets.iter().map(|target| Ok((target, kernels.source_for(target)?)));
    let jobs = jobs.collect::<Result<Vec<_>>>()?;
    let is_optional = |target: &Target| targets::is_optional(target, targets);
    let is_tolerated = |target: &Target, error: &CompileError| {
        is_optional(target) || lenient && lacks_compiler(error)
    };
    let failure = OnceLock::new();
    simt_compile::hiprtc::allow_copies();
    let results = parallel(cargo.jobs(), &jobs, |(target, source)| {
        // Only the first error is shown, so there is no need to wait for the others.
        failure.get().cloned().map_or(Ok(()), Err)?;
        let output = compile_one(
            compiler(target.api()),
            source,
            Goal { target: &target.to_string(), driver: None },
        );
        if let Some(error) = output.as_ref().err().filter(|error| !is_tolerated(target, error)) {
            failure.get_or_init(|| error.clone());
        }
        output.map(|output| {
            let older =
                target.is_ptx().then(|| for_older_drivers(cargo, target, &output.code)).flatten();
            (older.unwrap_or_else(|| output.code.clone()), output)
        })
    });

    let mut images = Images::default();
    let mut left_out: BTreeMap<String, Vec<&Target>> = BTreeMap::new();
    let mut warned = Vec::new();
    let mut tables: Vec<(&Target, KernelTable)> = Vec::new();
    for ((target, source), result) in jobs.iter().zip(results) {
        let (bytes, output) = match result {
            Err(error) if is_tolerated(target, &error) => {
                left_out.entry(error.log().to_owned()).or_default().push(target);
                continue;
            }
            result => result?,
        };
        // A vendor's targets all give much the same warnings.
        if !output.log.is_empty() && !is_optional(target) && !warned.contains(&target.api()) {
            warned.push(target.api());
            cargo::warn(&output.log);
        }
        let outside_files = output.outside_files.iter().flatten();
        outside_files.filter(|file| file.is_file()).for_each(|file| cargo::watch(file));
        let table = kernel_table(&output)?;
        if kernels.has_handles {
            let is_new = |name: &&String| !tables.iter().any(|(_, seen)| seen.contains_key(*name));
            let names = Vec::from_iter(table.keys().filter(is_new).cloned());
            images.add_signatures(signature::probe(
                compiler(target.api()),
                source,
                target,
                &names,
            )?);
        }
        tables.push((*target, table));
        images.add_aliases(&output.lowered_names);
        images.images.push(Image { target: (*target).clone(), bytes });
    }
    for (reason, targets) in left_out {
        cargo::warn(&format!(
            "`{}` is not built for {}: {reason}",
            kernels.name,
            targets::join(targets)
        ));
    }
    check_agreement(&tables)?;
    Ok(images)
}

/// The sizes of each kernel's parameters, by the name that the source calls it.
type KernelTable = BTreeMap<String, Vec<usize>>;

fn kernel_table(output: &Output) -> Result<KernelTable> {
    let images = inspect(&output.code)
        .map_err(|error| Error::new(format!("for {}: {error}", output.target)))?;
    let mut table = KernelTable::new();
    for kernel in images.into_iter().flat_map(|image| image.kernels) {
        for name in signature::names_of(&kernel.name, &output.lowered_names) {
            table.insert(name, kernel.params.iter().map(|param| param.size).collect());
        }
    }
    Ok(table)
}

/// One handle launches a kernel on every target, so `#if` must not change its parameters.
fn check_agreement(tables: &[(&Target, KernelTable)]) -> Result<()> {
    let mut first_seen = BTreeMap::new();
    for (target, table) in tables {
        for (name, sizes) in table {
            let (other, other_sizes) = *first_seen.entry(name).or_insert((target, sizes));
            if other_sizes != sizes {
                return Err(Error::new(format!(
                    "the parameters of `{name}` have {other_sizes:?} bytes for {other} and {sizes:?} \
                     for {target}; a kernel must have the same parameters on every target"
                )));
            }
        }
    }
    Ok(())
}

/// NVRTC marks PTX with its own version, which older drivers refuse whatever it holds. This marks
/// it with the oldest that `ptxas` agrees to, if the toolkit has that program.
fn for_older_drivers(cargo: &Cargo, target: &Target, ptx: &[u8]) -> Option<Vec<u8>> {
    let (ptxas, (own, marked)) = (Ptxas::find()?, ptxas::version_of(str::from_utf8(ptx).ok()?)?);
    let trial = cargo.out_dir.join(format!("trial.{target}.ptx"));
    let mut older = ptxas::VERSIONS.into_iter().filter(|&version| version < own).map(marked);
    older.find(|older| ptxas.check(older, target, &trial).is_ok()).map(String::into_bytes)
}
