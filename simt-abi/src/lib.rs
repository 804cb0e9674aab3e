//! The types that simt's host and device code share. Use them through `simt` or `simt-kernel`.

#![no_std]

mod bundle;
mod dim;
pub mod host;
mod param;
pub mod report;

pub use bundle::{Bundle, BundleImage, reporting, written_params};
pub use bytemuck::{Pod, Zeroable};
pub use dim::Dim3;
pub use half::{bf16, f16};
pub use host::{HostGlobal, HostKernel, HostThread};
pub use param::{KernelParam, ParamLayout};
