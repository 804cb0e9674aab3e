//! Compiles C++ kernel source, through a cache.
//!
//! A [`Source`] becomes a self-contained [`Unit`], whose hash is the cache's key. Each back end's
//! [`Compiler`] turns units into code.

mod dialect;
mod error;
mod includes;
mod key;
mod lexer;
mod source;
mod text;
mod unit;

use std::path::PathBuf;

pub use error::{CompileError, CompileErrorKind};
pub use includes::Inputs;
pub use key::file_stamp;
pub use lexer::{Token, TokenKind, tokens};
pub use source::Source;
pub use unit::{Header, Unit, fingerprint};

use crate::ComputeApi;
use crate::driver::Version;

/// One back end's C++ compiler.
pub trait Compiler: std::fmt::Debug + Send + Sync {
    /// The back end that runs its output.
    fn api(&self) -> ComputeApi;

    /// C++ that comes first in every unit, and supplies the built-ins that the compiler lacks.
    fn prelude(&self) -> &'static str;

    /// Text that changes with anything, other than the unit and the goal, that changes the output.
    /// It is asked for on each cache hit, so it loads no library and runs no process.
    fn identity(&self) -> Result<String, CompileError>;

    /// Compiles the unit.
    fn compile(&self, unit: &Unit, goal: Goal<'_>) -> Result<Output, CompileError>;

    /// The symbols of the kernels in [`Output::code`].
    fn kernel_symbols(&self, _code: &[u8]) -> Vec<String> {
        Vec::new()
    }

    /// Where the vendor's own headers may be, for sources that step outside the dialect.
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
    /// Each of [`Unit::instantiations`], with its symbol.
    pub lowered_names: Vec<(String, String)>,
}

/// Compiles `source`.
pub fn compile(
    compiler: &dyn Compiler,
    source: &Source,
    goal: Goal<'_>,
) -> Result<Output, CompileError> {
    let about = |error: CompileError| error.about(source.name(), goal.target);
    let (unit, inputs) = Unit::new(source, compiler).map_err(about)?;
    unit.add_to(&mut key::Key::default());
    compiler.compile(&unit, goal).map_err(|error| about(error.with_context(&inputs)))
}
