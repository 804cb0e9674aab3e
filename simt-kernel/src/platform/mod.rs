//! What differs between NVIDIA, AMD and the host. Each of them has the same functions.

#[cfg(target_arch = "amdgpu")]
mod amdgpu;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod builtins;
#[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
mod gpu;
#[cfg(any(unix, windows))]
mod host;
#[cfg(target_arch = "nvptx64")]
mod nvptx;

#[cfg(any(unix, windows))]
pub use host::*;
#[cfg(target_arch = "amdgpu")]
pub(crate) use {amdgpu::*, gpu::*};
#[cfg(target_arch = "nvptx64")]
pub(crate) use {gpu::*, nvptx::*};
