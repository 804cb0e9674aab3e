//! Why a build failed.

use std::path::Path;
use std::{fmt, io};

use simt_types::CompileError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// Why kernels could not be built. `Debug` prints the message too, so that `?` and `unwrap` in a
/// build script keep a compiler's output readable.
#[derive(Clone)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }

    pub(crate) fn io(action: &str, path: &Path, error: io::Error) -> Self {
        Self(format!("cannot {action} {}: {error}", path.display()))
    }

    /// Ends the build script, with no panic message around the error.
    pub(crate) fn exit(self) -> ! {
        eprintln!("error: {self}");
        std::process::exit(1)
    }
}

impl From<CompileError> for Error {
    fn from(error: CompileError) -> Self {
        Self(error.to_string())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}
