//! The kernels that the CPU back end runs: the source compiled for the host, or hand-written ones.

use std::collections::BTreeSet;
use std::env;

use simt_compile::host::{CheckingCompiler, HostObject};
use simt_compile::{Goal, Source, Unit, compile, plain_names};
use simt_image::{KernelInfo, Target, checksum};
use simt_types::{CompileError, ComputeApi, compile_error};

use super::{CppKernels, lacks_compiler, signature};
use crate::cargo::{self, Cargo};
use crate::error::Result;
use crate::images::Images;

/// Rust for the host's part of a bundle.
pub(super) struct Host {
    /// The items that the two expressions need.
    pub items: String,
    pub kernels: String,
    pub globals: String,
    /// The call that adds the code for a checked device, or nothing.
    pub checked: String,
    pub is_empty: bool,
    /// The kernels that were compiled from the source.
    pub compiled: Vec<KernelInfo>,
}

/// Adds the host's names to `images`, and the signatures of kernels that no GPU target has.
pub(super) fn build(
    kernels: &CppKernels,
    cargo: &Cargo,
    is_target: bool,
    images: &mut Images,
) -> Result<Host> {
    let target = &crate::targets::parse(&["cpu"])?[0];
    let source = kernels.source_for(target)?;
    let or_empty =
        |expression: &Option<String>| expression.clone().unwrap_or_else(|| "&[]".to_owned());
    let hand_written = Host {
        items: String::new(),
        kernels: or_empty(&kernels.host_kernels),
        globals: or_empty(&kernels.host_globals),
        checked: String::new(),
        is_empty: kernels.host_kernels.is_none(),
        compiled: Vec::new(),
    };
    if cargo.docs_host || !is_target || kernels.host_kernels.is_some() {
        if images.images.is_empty() && kernels.has_handles {
            match signatures(&source, target) {
                Ok(signatures) => images.signatures = signatures,
                Err(error) => {
                    cargo::warn(&format!("`{}` gets no typed handles: {error}", kernels.name))
                }
            }
        }
        return Ok(hand_written);
    }

    // Two versions of one package may be linked into a program.
    let package =
        ["CARGO_PKG_NAME", "CARGO_PKG_VERSION"].map(|name| env::var(name).unwrap_or_default());
    let origin = format!("{} {}", package.join(" "), kernels.name);
    let prefix = format!("simt_{:016x}", checksum(origin.as_bytes()));
    let object = match link(cargo, &source, &prefix)
        .map_err(|error| compile_error::about(error, source.name(), "cpu"))
    {
        Err(error) if kernels.targets.is_none() && lacks_compiler(&error) => {
            cargo::warn(&format!("`{}` is not built for cpu: {}", kernels.name, error.log()));
            return Ok(hand_written);
        }
        object => object?,
    };
    cargo::warn(&object.log);
    object.outside_files.iter().filter(|file| file.is_file()).for_each(|file| cargo::watch(file));
    let symbols = symbols_of(&object.kernels);
    let names = [object.lowered_names, plain_names(&symbols)].concat();
    if kernels.has_handles {
        let on_gpus = gpu_kernels(images);
        let mut own = names_of(&symbols, &names);
        own.retain(|name| !on_gpus.contains(name));
        images.add_signatures(probe(&source, target, &own)?);
    }
    images.add_aliases(&names);

    // Unlike a directive to Cargo, the attribute reaches whichever target includes the bundle.
    let libs =
        String::from_iter(object.link_libs.iter().map(|lib| format!("#[link(name = {lib:?})]\n")));
    let items = format!(
        "#[allow(unsafe_code, unused)]\nmod simt_host {{\nuse ::simt::__abi as abi;\n\
         #[link(name = {prefix:?}, kind = \"static\")]\n{libs}unsafe extern \"C\" {{}}\n{}\
         pub(super) const KERNELS: &[abi::HostKernel] = HOST_KERNELS;\n\
         pub(super) const GLOBALS: &[abi::HostGlobal] = HOST_GLOBALS;\n}}\n",
        object.rust
    );
    Ok(Host {
        items,
        kernels: "simt_host::KERNELS".into(),
        globals: "simt_host::GLOBALS".into(),
        checked: checked_code(kernels, cargo, &source, &prefix)?,
        is_empty: false,
        compiled: object.kernels,
    })
}

/// Compiles the source for Cargo's target, into the static library `prefix`.
fn link(cargo: &Cargo, source: &Source, prefix: &str) -> Result<HostObject, CompileError> {
    let triple = env::var("TARGET").unwrap_or_default();
    if ["windows", "apple", "wasm"].iter().any(|system| triple.contains(system)) {
        return Err(compile_error::unsupported_target(format!(
            "C++ kernels run on the CPU only on systems that use ELF, such as Linux, and not on {triple}"
        )));
    }
    for name in ["CXX", "CXXFLAGS", "TARGET_CXX", &format!("CXX_{}", triple.replace('-', "_"))] {
        cargo::variable(name);
    }
    let (mut build, compiler) = tools(cargo)?;

    let (unit, inputs) = Unit::new(source, simt_compile::compiler(ComputeApi::Cpu))?;
    let object = simt_compile::host::compile_object(
        &unit,
        &|| compiler.to_command(),
        prefix,
        &cargo.out_dir,
    );
    let object = object.map_err(|error| inputs.explain(error, ComputeApi::Cpu))?;
    build.object(&object.object).try_compile(prefix).map_err(broken)?;
    println!("cargo::rustc-link-search=native={}", cargo.out_dir.display());
    Ok(object)
}

fn broken(error: cc::Error) -> CompileError {
    compile_error::unavailable(format!("{error}; install g++ or clang, or name one in CXX"))
}

/// Returns a build for Cargo's target, and its C++ compiler.
fn tools(cargo: &Cargo) -> Result<(cc::Build, cc::Tool), CompileError> {
    let mut build = cc::Build::new();
    build.out_dir(&cargo.out_dir).cargo_metadata(false).cargo_warnings(false);
    build.opt_level(3).debug(false).warnings(false).inherit_rustflags(false);
    let compiler = build.clone().cpp(true).try_get_compiler().map_err(broken)?;
    Ok((build, compiler))
}

/// Compiles the library for a checked device if one is wanted, and returns the call that adds it.
fn checked_code(
    kernels: &CppKernels,
    cargo: &Cargo,
    source: &Source,
    prefix: &str,
) -> Result<String> {
    cargo::variable("SIMT_CHECK");
    if !kernels.has_checked_code && !simt_types::diagnostics::wants_checks() {
        return Ok(String::new());
    }
    let compile = || {
        let ((_, compiler), (unit, inputs)) =
            (tools(cargo)?, Unit::new(source, &CheckingCompiler)?);
        let dir = cargo.out_dir.join(format!("{prefix}_checked"));
        simt_compile::host::compile_checked(&unit, &|| compiler.to_command(), &dir)
            .map_err(|error| inputs.explain(error, ComputeApi::Cpu))
    };
    let library = compile().map_err(|error| compile_error::about(error, source.name(), "cpu"))?;
    let file = format!("/{}.checked.so", kernels.name);
    cargo::write_if_changed(&cargo.out_dir.join(&file[1..]), &library)?;
    Ok(format!(".with_checked_library(include_bytes!(concat!(env!(\"OUT_DIR\"), {file:?})))"))
}

/// Returns the signatures, when nothing else has compiled the source.
fn signatures(source: &Source, target: &Target) -> Result<Vec<(String, String)>> {
    let compiler = simt_compile::compiler(ComputeApi::Cpu);
    let output =
        compile(compiler, &source.clone().option("-O0"), Goal { target: "cpu", driver: None })?;
    probe(
        source,
        target,
        &names_of(&symbols_of(&compiler.kernels(&output.code)), &output.lowered_names),
    )
}

fn probe(source: &Source, target: &Target, names: &[String]) -> Result<Vec<(String, String)>> {
    signature::probe(
        simt_compile::compiler(ComputeApi::Cpu),
        &source.clone().option("-O0"),
        target,
        names,
    )
}

/// Returns the kernels of the GPU images, including those that could be given no signature.
fn gpu_kernels(images: &Images) -> Vec<String> {
    names_of(&symbols_of(&images.kernels()), &images.aliases)
}

fn symbols_of(kernels: &[KernelInfo]) -> Vec<String> {
    kernels.iter().map(|kernel| kernel.name.clone()).collect()
}

fn names_of(symbols: &[String], lowered_names: &[(String, String)]) -> Vec<String> {
    let names = symbols.iter().flat_map(|symbol| signature::names_of(symbol, lowered_names));
    Vec::from_iter(BTreeSet::from_iter(names))
}
