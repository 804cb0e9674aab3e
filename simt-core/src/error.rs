//! Everything that can go wrong, and how it is worded.

use std::fmt;

use crate::DriverReport;

/// The result of a call into simt.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The device stays usable after every error but a fault
/// ([`CallError::is_fault`]).
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// NVIDIA's driver is missing or broken, or has no device.
    #[error("CUDA is not available: {0}")]
    InitializeCuda(Box<DriverReport>),

    /// AMD's runtime is missing or broken, or has no device.
    #[error("HIP is not available: {0}")]
    InitializeHip(Box<DriverReport>),

    /// NVIDIA's driver refused a call.
    #[error("{0}")]
    Cuda(Box<CallError>),

    /// AMD's runtime refused a call.
    #[error("{0}")]
    Hip(Box<CallError>),

    /// The CPU back end refused a call, or a host kernel failed.
    #[error("{0}")]
    Cpu(Box<CallError>),

    /// An image is damaged, or of a kind that the call does not take.
    #[error("cannot use the image: {reason}")]
    #[non_exhaustive]
    InvalidImage {
        /// What is wrong, and where.
        reason: String,
    },

    /// Text that had to be UTF-8 was not.
    #[error("{what} is not valid UTF-8")]
    #[non_exhaustive]
    InvalidUtf8 {
        /// What the text was meant to be.
        what: String,
    },

    /// Compiling a source failed, or could not begin.
    #[error("{0}")]
    Compile(Box<crate::compile::CompileError>),
}

/// A failed call to a driver.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallError {
    /// What simt was doing.
    pub action: String,
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.action)
    }
}
