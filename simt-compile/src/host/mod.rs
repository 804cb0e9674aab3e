//! CUDA C++ for the host, through the system's C++ compiler.
//!
//! The source is preprocessed behind a prelude that supplies the built-ins, rewritten as plain C++
//! and compiled once. The object is then read, and either linked as a shared library or handed to a
//! build script.

mod check;
mod code;
mod elf;
mod linked;
mod loops;
mod object;
mod progress;
mod rewrite;
#[cfg(all(test, target_os = "linux"))]
mod tests;
mod toolchain;

use std::path::{Path, PathBuf};
use std::process::Command;

use simt_image::host::{Kernel, PREFIX, SOURCE, library_kernels};
use simt_image::{KernelInfo, Target};
use simt_types::{CompileError, ComputeApi, compile_error};

use crate::{Compiler, Goal, Output, Unit, scratch_folder};
use toolchain::Build;

pub use check::{CheckingCompiler, ENTER, LOCATE, Layout, Variable};
pub use toolchain::SystemCompiler;

const PRELUDE: &str = concat!(
    include_str!("../dialect/built_in/vector.h"),
    include_str!("prelude/kernel.h"),
    include_str!("prelude/progress.h"),
    include_str!("prelude/runtime.h"),
    include_str!("prelude/sync.h"),
    include_str!("../warp/lanes.h"),
    include_str!("prelude/warp.h"),
    include_str!("prelude/math.h"),
    include_str!("prelude/intrinsics.h"),
);

/// Stands for this module's own code in the cache's key.
const CODE_HASH: u64 = crate::key::hash_of_files![
    "mod.rs",
    "code.rs",
    "elf.rs",
    "linked.rs",
    "loops.rs",
    "object.rs",
    "progress/mod.rs",
    "progress/callers.rs",
    "progress/expressions.rs",
    "progress/names.rs",
    "progress/refusals.rs",
    "progress/statements.rs",
    "progress/syntax.rs",
    "rewrite.rs",
    "toolchain.rs"
] ^ crate::key::code_hash(&[SOURCE]);

/// A linked kernel's static shared memory is thread-local storage, which glibc takes out of the
/// stack of every thread in the program. Rust gives a thread 2 MiB.
const MAX_LINKED_SHARED_BYTES: usize = 1 << 20;

#[derive(Debug)]
pub(crate) struct HostCompiler;

impl Compiler for HostCompiler {
    fn api(&self) -> ComputeApi {
        ComputeApi::Cpu
    }

    fn extension(&self, _: &Target) -> &'static str {
        std::env::consts::DLL_EXTENSION
    }

    fn prelude(&self) -> &'static str {
        PRELUDE
    }

    fn identity(&self) -> Result<String, CompileError> {
        let (machine, abi) = (std::env::consts::ARCH, simt_abi::host::ABI_VERSION);
        Ok(format!("{machine} {abi} {CODE_HASH} {}", SystemCompiler::find()?.identity()))
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        compile_library(unit, goal, false)
    }

    fn kernels(&self, code: &[u8]) -> Vec<KernelInfo> {
        library_kernels(code)
    }
}

fn compile_library(unit: &Unit, goal: Goal<'_>, is_checked: bool) -> Result<Output, CompileError> {
    let target = ComputeApi::Cpu.name();
    if goal.target != target {
        let why = format!("the host's compiler has only the target `{target}`");
        return Err(compile_error::unsupported_target(why));
    }
    let system = SystemCompiler::find()?;
    let folder = scratch_folder().map_err(compile_error::unavailable)?;
    let (compiler, folder) = (&|| system.command(), folder.path());
    let mut build = Build::new(compiler, folder);
    build.is_checked = is_checked;
    let object = build.compile(unit, PREFIX)?;
    let mut code = build.link(&unit.name, &object.bytes)?;
    object.manifest.append_to(&mut code);
    Ok(Output {
        code,
        target: target.to_owned(),
        log: build.log,
        lowered_names: object.lowered_names,
        outside_files: build.outside_files,
        ..Output::default()
    })
}

/// Host code for a build script to link into a program.
#[derive(Debug)]
pub struct HostObject {
    /// The position-independent object file.
    pub object: PathBuf,
    /// Items that define `HOST_KERNELS: &[HostKernel]` and `HOST_GLOBALS: &[HostGlobal]`, for a
    /// module in which `abi` names `simt_abi`.
    pub rust: String,
    /// The object's kernels.
    pub kernels: Vec<KernelInfo>,
    /// The files that the compiler read or looked for by itself.
    pub outside_files: Vec<PathBuf>,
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
    let mut build = Build::new(cxx, folder);
    let object = build.compile(unit, prefix)?;
    if object.shared_bytes > MAX_LINKED_SHARED_BYTES {
        return Err(compile_error::rejected(format!(
            "{}: error: its kernels have {} bytes of static shared memory between them, and host \
             code that is linked in may have {MAX_LINKED_SHARED_BYTES}; use `extern __shared__`, \
             or compile it at run time",
            unit.name, object.shared_bytes
        )));
    }
    Ok(HostObject {
        object: build.write(&format!("{prefix}.o"), &object.bytes)?,
        rust: linked::to_rust(&object.manifest, prefix),
        kernels: object.manifest.kernels.into_iter().map(Kernel::into_info).collect(),
        outside_files: build.outside_files.unwrap_or_default(),
        lowered_names: object.lowered_names,
        link_libs: vec!["m".to_owned()],
        log: build.log,
    })
}

/// Compiles `unit`, which was made for [`CheckingCompiler`], to the library that a checked device loads.
/// `cxx` and `dir` are as for [`compile_object`].
///
/// # Errors
///
/// If the compiler cannot be run, is not GCC, or refuses the source.
pub fn compile_checked(
    unit: &Unit,
    cxx: &dyn Fn() -> Command,
    dir: &Path,
) -> Result<Vec<u8>, CompileError> {
    let mut build = Build::new(cxx, dir);
    build.is_checked = true;
    let object = build.compile(unit, PREFIX)?;
    let mut code = build.link(&unit.name, &object.bytes)?;
    object.manifest.append_to(&mut code);
    Ok(code)
}
