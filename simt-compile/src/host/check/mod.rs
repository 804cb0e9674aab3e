//! Host code that tells the checker what it does.
//!
//! GCC's instrumentation for its sanitizers calls a hook before each access, and `runtime.cpp` has
//! those hooks. It leaves out a struct that a call takes or returns, as in `out[i] = make_float2(x, y)`,
//! so each kernel has its calls inlined. `assembly` labels the calls that remain with the user's lines,
//! and [`Layout`] reads the labels back.

mod assembly;
mod brackets;
mod inlined;
mod layout;
mod source;
mod subscripts;

use std::ffi::OsString;

use simt_image::{KernelInfo, Target};
use simt_types::{CompileError, ComputeApi};

use super::object::{self, Linkable};
use super::toolchain::Build;
use super::{HostCompiler, PRELUDE};
use crate::{Compiler, Goal, Output, Unit};

pub use layout::{ENTER, LOCATE, Layout, Variable};

const RUNTIME: &str = include_str!("runtime.cpp");

/// Stands for this module's own code in the cache's key.
const CODE_HASH: u64 = crate::key::hash_of_files![
    "mod.rs",
    "assembly.rs",
    "brackets.rs",
    "inlined.rs",
    "layout.rs",
    "source.rs",
    "subscripts.rs",
    "runtime.cpp"
];

/// `-Og` neither moves an access nor makes one up, as the higher levels do.
const FLAGS: &str = "-Og -gdwarf-4 -g1 -dA -fno-omit-frame-pointer \
    -fno-optimize-sibling-calls -fno-builtin-memcpy -fno-builtin-memmove -fno-builtin-memset \
    -fno-builtin-malloc -fno-builtin-free -fsanitize=thread,alignment,integer-divide-by-zero \
    --param=tsan-distinguish-volatile=1 --param=tsan-instrument-func-entry-exit=0 -Wno-tsan -U_FORTIFY_SOURCE";
const RUNTIME_FLAGS: &str = "-std=c++17 -O2 -fPIC -fno-plt -fno-exceptions -fno-rtti -fno-builtin \
    -fvisibility=hidden -fno-omit-frame-pointer -fno-optimize-sibling-calls -ffunction-sections \
    -Wl,--strip-debug,--wrap=memcpy,--wrap=memmove,--wrap=memset,--wrap=malloc,--wrap=free,--wrap=aligned_alloc \
    -Wl,--wrap=vdprintf,--wrap=frexp,--wrap=frexpf,--wrap=modf,--wrap=modff,--wrap=remquo,--wrap=remquof \
    -Wl,--wrap=sincos,--wrap=sincosf";

/// The host's compiler, for a checked device.
#[derive(Debug)]
pub struct CheckingCompiler;

impl Compiler for CheckingCompiler {
    fn api(&self) -> ComputeApi {
        ComputeApi::Cpu
    }

    fn extension(&self, target: &Target) -> &'static str {
        HostCompiler.extension(target)
    }

    fn prelude(&self) -> &'static str {
        static TEXT: std::sync::OnceLock<String> = std::sync::OnceLock::new();
        TEXT.get_or_init(|| [include_str!("prelude.h"), PRELUDE].concat())
    }

    fn identity(&self) -> Result<String, CompileError> {
        Ok(format!("checked {CODE_HASH} {}", HostCompiler.identity()?))
    }

    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError> {
        super::compile_library(unit, goal, true)
    }

    fn kernels(&self, code: &[u8]) -> Vec<KernelInfo> {
        HostCompiler.kernels(code)
    }
}

impl Build<'_> {
    /// Compiles plain C++ to an instrumented object.
    pub(super) fn instrument(
        &mut self,
        unit: &Unit,
        flags: &[OsString],
        text: &str,
        prefix: &str,
    ) -> Result<Linkable, CompileError> {
        let text = source::prepare(text);
        let file = self.write("plain.ii", text.as_bytes())?;
        let mut compile = self.command();
        let register =
            if text.contains("simt_check_on_x86_64") { "-ffixed-r15" } else { "-ffixed-x28" };
        compile.args(flags).args(FLAGS.split(' ')).args([register, "-S"]).arg(&file);
        let plain = String::from_utf8_lossy(&self.run(compile, "plain.s")?).into_owned();
        let labelled = assembly::label(&plain, &source::system_files(&text));
        let mut assemble = self.command();
        assemble.arg("-c").arg(self.write("labelled.s", labelled.as_bytes())?);
        let bytes = self.run(assemble, "labelled.o")?;
        if !assembly::has_constructors(&plain) {
            return object::prepare(unit, &bytes, prefix);
        }
        // Only an optimised build tells whether they do nothing, and may be left out as they now are.
        let mut optimise = self.command();
        optimise.args(flags).args(["-w", "-c"]).arg(file);
        object::prepare(unit, &self.run(optimise, "plain.o")?, prefix)?;
        object::prepare_vetted(unit, &bytes, prefix)
    }

    /// Returns what the compiler needs to link the hooks in.
    pub(super) fn runtime_args(&self) -> Result<Vec<OsString>, CompileError> {
        let file = self.write("runtime.cpp", RUNTIME.as_bytes())?;
        Ok(RUNTIME_FLAGS.split(' ').map(Into::into).chain([file.into()]).collect())
    }
}
