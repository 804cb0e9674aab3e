//! The names of the back ends.

use std::fmt;

/// A way to run kernels. It prints as it is spelled in `SIMT_DEVICE`: `cuda`, `hip` or `cpu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum ComputeApi {
    /// NVIDIA's driver.
    Cuda,
    /// AMD's runtime.
    Hip,
    /// Threads of the host.
    Cpu,
}

impl ComputeApi {
    /// Every back end, in order of preference.
    pub const ALL: &'static [Self] = &[Self::Cuda, Self::Hip, Self::Cpu];

    /// Returns the name in `SIMT_DEVICE`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Hip => "hip",
            Self::Cpu => "cpu",
        }
    }
}

impl fmt::Display for ComputeApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
