//! CUDA C++ for the host, through the system's C++ compiler.
//!
//! The source is preprocessed behind a prelude that supplies the built-ins, rewritten as plain C++
//! and compiled once. The object is then read, and either linked as a shared library or handed to a
//! build script.

mod elf;
mod library;
mod manifest;
mod object;
mod rewrite;
mod scratch;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod toolchain;

use std::path::{Path, PathBuf};
use std::process::Command;

use simt_core::ComputeApi;
use simt_core::compile::{CompileError, Compiler, Goal, Output, Unit};
use simt_core::image::KernelInfo;

pub(crate) use library::load;
use manifest::Manifest;
use scratch::ScratchFolder;
use toolchain::{Build, SystemCompiler};

const PRELUDE: &str = concat!(
    include_str!("prelude/vector.h"),
    include_str!("prelude/kernel.h"),
    include_str!("prelude/runtime.h"),
    include_str!("prelude/sync.h"),
    include_str!("prelude/math.h"),
    include_str!("prelude/intrinsics.h"),
);

/// Part of the cache's key. Raise it with any change to the flags, the rewriting or the manifest.
const RECIPE_VERSION: u32 = 6;

/// A linked kernel's static shared memory is thread-local storage, which glibc takes out of the
/// stack of every thread in the program. Rust gives a thread 2 MiB.
const MAX_LINKED_SHARED_BYTES: usize = 1 << 20;

/// The compiler for the target `cpu`. `Driver::load_image` takes its output.
pub fn compiler() -> &'static dyn Compiler {
    &HostCompiler
}

#[derive(Debug)]
struct HostCompiler;

impl Compiler for HostCompiler {
    fn api(&self) -> ComputeApi {
        ComputeApi::Cpu
    }

    fn prelude(&self) -> &'static str {
        PRELUDE
    }

    fn identity(&self) -> Result<String, CompileError> {
        let (machine, abi) = (std::env::consts::ARCH, simt_abi::host::ABI_VERSION);
        Ok(format!("{machine} {abi} {RECIPE_VERSION} {}", SystemCompiler::find()?.identity()))
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        let target = ComputeApi::Cpu.name();
        if goal.target != target {
            let why = format!("the host's compiler has only the target `{target}`");
            return Err(CompileError::unsupported_target(why));
        }
        let system = SystemCompiler::find()?;
        let folder = ScratchFolder::new().map_err(CompileError::unavailable)?;
        let (compiler, folder) = (&|| system.command(), folder.path());
        let mut build = Build { compiler, folder, log: String::new() };
        let object = build.compile(unit, library::PREFIX)?;
        let mut code = build.link(&unit.name, &object.bytes)?;
        object.manifest.append_to(&mut code);
        let (log, lowered_names) = (build.log, object.lowered_names);
        Ok(Output { code, target: target.to_owned(), log, lowered_names })
    }

    fn kernel_symbols(&self, code: &[u8]) -> Vec<String> {
        library_kernels(code).into_iter().map(|kernel| kernel.name).collect()
    }
}

/// The kernels in what [`compiler`] made, read without loading it. Other bytes have none.
pub fn library_kernels(code: &[u8]) -> Vec<KernelInfo> {
    let describe = |kernel: manifest::Kernel| {
        let mut info = KernelInfo::new(kernel.symbol, kernel.params);
        info.max_threads_per_block = Some(kernel.max_threads);
        info
    };
    Manifest::of_library(code).unwrap_or_default().kernels.into_iter().map(describe).collect()
}

/// Host code for a build script to link into a program.
#[derive(Debug)]
pub struct HostObject {
    /// The position-independent object file.
    pub object: PathBuf,
    /// Items that define `HOST_KERNELS: &[HostKernel]` and `HOST_GLOBALS: &[HostGlobal]`, for a
    /// module in which `abi` names `simt_abi`.
    pub rust: String,
    /// The kernels' symbols.
    pub kernels: Vec<String>,
    /// Each of the unit's instantiations, with its symbol.
    pub lowered_names: Vec<(String, String)>,
    /// The system's libraries that the object needs.
    pub link_libs: Vec<String>,
    /// The compiler's warnings.
    pub log: String,
}

/// Compiles `unit` in the folder `dir` with the compiler that `cxx` starts, which may be for another
/// machine. Every symbol that the object defines starts with `prefix`, a C identifier.
///
/// # Errors
///
/// If the compiler cannot be run or refuses the source, if the source has a dynamic initialiser, or
/// if its kernels have more than 1 MiB of static shared memory between them.
pub fn compile_object(
    unit: &Unit,
    cxx: &dyn Fn() -> Command,
    prefix: &str,
    dir: &Path,
) -> Result<HostObject, CompileError> {
    let folder = &dir.join(prefix);
    let mut build = Build { compiler: cxx, folder, log: String::new() };
    let object = build.compile(unit, prefix)?;
    if object.shared_bytes > MAX_LINKED_SHARED_BYTES {
        return Err(CompileError::rejected(format!(
            "{}: error: its kernels have {} bytes of static shared memory between them, and host \
             code that is linked in may have {MAX_LINKED_SHARED_BYTES}; use `extern __shared__`, \
             or compile it at run time",
            unit.name, object.shared_bytes
        )));
    }
    Ok(HostObject {
        object: build.write(&format!("{prefix}.o"), &object.bytes)?,
        rust: object.manifest.to_rust(prefix),
        kernels: object.manifest.kernels.into_iter().map(|kernel| kernel.symbol).collect(),
        lowered_names: object.lowered_names,
        link_libs: vec!["m".to_owned()],
        log: build.log,
    })
}
