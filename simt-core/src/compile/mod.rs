//! Compiles C++ kernel source, through a cache.

/// Why a source did not compile.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct CompileError {
    /// The whole story.
    pub message: String,
}
