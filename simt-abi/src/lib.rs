//! The types that simt's host and device code share. Use them through `simt` or `simt-kernel`.
//!
//! | Part | What it holds |
//! |---|---|
//! | [`KernelParam`], [`Dim3`] | What a launch passes to a kernel |
//! | [`Bundle`] | The images that a program embeds |
//! | [`host`] | How the CPU back end calls a kernel |
//! | [`report`] | How a Rust kernel reports a panic |

#![no_std]

mod bundle;
mod dim;
pub mod host;
mod param;
pub mod print;
pub mod report;

pub use bundle::{Bundle, BundleImage, checked_library, reporting, written_params};
pub use bytemuck::{Pod, Zeroable};
pub use dim::Dim3;
pub use half::{bf16, f16};
pub use host::{HostGlobal, HostKernel, HostThread};
pub use param::{KernelParam, ParamLayout};
