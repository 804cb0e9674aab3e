//! Compiles C++ kernel source to an image, through a cache. It needs no GPU and no driver.
//!
//! A [`Source`] becomes a self-contained [`Unit`], whose hash is the cache's key. The [`compiler`]
//! for a back end turns units into code.
//!
//! | Part | What it holds |
//! |---|---|
//! | `source`, `text`, `includes`, `limits` | What the user gave: decoded, gathered and checked |
//! | `macros`, `condition`, `expansion`, `hidden` | Enough of a preprocessor to apply the limits to what macros make, and to find the headers that they name |
//! | `dialect`, `unit` | The C++ that means the same everywhere, and the text that a compiler gets |
//! | [`nvrtc`], [`hiprtc`], [`host`] | One compiler each, with the prelude that it needs |
//! | `warp` | The headers for warps that two of those preludes share |
//! | [`rtc`], `installed` | What NVRTC and hiprtc have in common |
//! | `cache`, `key`, `fingerprint` | Outputs in memory and on disk, and the hashes that name them |
//! | `names`, `signatures`, `error`, `unportable` | What is read back from a compiler's output and log |
//!
//! Use this crate through `simt` or `simt-build`. What they do not re-export may change in any
//! release.

mod cache;
mod condition;
mod dialect;
mod error;
mod expansion;
mod fingerprint;
mod hidden;
pub mod hiprtc;
pub mod host;
mod includes;
mod installed;
mod key;
mod lexer;
mod limits;
mod macros;
mod names;
pub mod nvrtc;
pub mod outside;
mod own_names;
mod parallel;
pub mod rtc;
mod scratch;
mod signatures;
mod source;
mod text;
mod unit;
mod unportable;

use std::path::PathBuf;
use std::sync::Arc;

use simt_image::{KernelInfo, Target};
use simt_types::{CompileError, ComputeApi, Version};

pub use cache::{Cache, DiskCache, Usage, cache_root};
pub use fingerprint::{Fingerprint, fingerprint};
pub use includes::Inputs;
pub use installed::Installed;
pub use key::file_stamp;
pub use lexer::{Token, TokenKind, tokens};
pub use limits::MAX_BRACKET_DEPTH;
pub use names::plain_names;
pub use parallel::parallel;
pub use scratch::scratch_folder;
pub use source::{Source, followed_by};
pub use unit::{Header, Unit};

/// Stands for this module's own code in the cache's key.
const CODE_HASH: u64 = crate::key::hash_of_files![
    "lib.rs",
    "names.rs",
    "own_names.rs",
    "outside.rs",
    "rtc.rs",
    "signatures.rs",
    "lexer.rs",
    "cache/mod.rs",
    "cache/entry.rs",
];

/// One back end's C++ compiler.
pub trait Compiler: std::fmt::Debug + Send + Sync {
    /// Returns the back end that runs its output.
    fn api(&self) -> ComputeApi;

    /// C++ that comes first in every unit, and supplies the built-ins that the compiler lacks.
    fn prelude(&self) -> &'static str;

    /// Returns text that changes with anything, other than the unit and the goal, that changes the
    /// output. It is asked for on each cache hit, so it loads no library and runs no process.
    fn identity(&self) -> Result<String, CompileError>;

    /// Compiles the unit.
    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError>;

    /// Returns how the name of a file of its code for `target` ends.
    fn extension(&self, target: &Target) -> &'static str;

    /// Returns the kernels in [`Output::code`].
    fn kernels(&self, code: &[u8]) -> Vec<KernelInfo> {
        let images = simt_image::inspect(code).unwrap_or_default();
        images.into_iter().flat_map(|image| image.kernels).collect()
    }

    /// Returns where the vendor's own headers may be, for sources that step outside the dialect.
    fn toolkit_include_dirs(&self) -> Vec<PathBuf> {
        Vec::new()
    }
}

/// What to compile for.
#[derive(Clone, Copy, Debug)]
pub struct Goal<'a> {
    /// Such as `sm_90`, `compute_75`, `gfx90a:xnack-` or `cpu`.
    pub target: &'a str,
    /// The driver's version, when the code is for a device at hand. Any code that this device and
    /// driver can run will then do; without it, only `target` itself will.
    pub driver: Option<Version>,
}

/// What a [`Compiler`] made.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Output {
    /// A GPU image, or a shared library for the host.
    pub code: Vec<u8>,
    /// The target that the code is for.
    pub target: String,
    /// The compiler's warnings.
    pub log: String,
    /// Each of [`Unit::instantiations`], with its symbol. [`compile`] adds the names of the other
    /// kernels that are not `extern "C"`.
    pub lowered_names: Vec<(String, String)>,
    /// The files outside the unit that the compiler read or looked for. `None` if it cannot tell,
    /// and then the output is not cached.
    pub outside_files: Option<Vec<PathBuf>>,
    /// What [`Inputs::written_params`] says of the kernels. [`compile`] fills it in.
    pub written_params: Vec<(String, u64)>,
}

/// Every compiler: one for each family of [`Target`]s. Each is looked for on first use.
pub const COMPILERS: [&dyn Compiler; 3] = [&nvrtc::Nvrtc, &hiprtc::Hiprtc, &host::HostCompiler];

/// Returns the compiler for the targets of which [`Target::api`] gives `api`.
///
/// # Panics
///
/// If there is no such target.
pub fn compiler(api: ComputeApi) -> &'static dyn Compiler {
    COMPILERS
        .into_iter()
        .find(|compiler| compiler.api() == api)
        .expect("each target has a compiler")
}

/// Compiles `source`, through the process's [`Cache`].
pub fn compile(
    compiler: &dyn Compiler,
    source: &Source,
    goal: Goal<'_>,
) -> Result<Arc<Output>, CompileError> {
    Cache::global().compile(compiler, source, goal)
}

/// Returns the name of the file for the code of `stem` for `target`, such as `saxpy.sm_90.cubin`.
pub fn file_name(stem: &str, target: &Target) -> String {
    let extension = compiler(target.api()).extension(target);
    // Windows has no colons in names.
    format!("{stem}.{}.{extension}", target.to_string().replace(':', "_"))
}
