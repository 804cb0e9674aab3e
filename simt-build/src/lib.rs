//! Compiles kernels from a build script, into a `Bundle` that the program embeds. It needs no GPU,
//! and the program then needs only the driver.
//!
//! ```no_run
//! // build.rs
//! simt_build::CppKernels::new("kernels/saxpy.cu").build();
//! ```
//!
//! ```text
//! mod kernels {
//!     include!(concat!(env!("OUT_DIR"), "/saxpy.rs"));
//! }
//!
//! let module = GpuModule::load(&kernels::BUNDLE)?;
//! let saxpy = kernels::saxpy(&module)?; // a Kernel<(u32, f32, *const f32, *mut f32)>
//! ```
//!
//! # Source layout
//!
//! `cpp` and `rust` each hold a builder, and turn its sources into `images`, which writes the Rust
//! that embeds them. `store` reads and writes committed images, `targets` has the default
//! architectures, `ptxas` runs NVIDIA's assembler, and `cargo` talks to the build that runs the
//! script.

#![forbid(unsafe_code)]

mod cargo;
mod cpp;
mod error;
mod images;
mod ptxas;
mod rust;
mod store;
mod targets;

pub use cpp::CppKernels;
pub use error::Error;
pub use rust::RustKernels;
pub use simt_compile::Source;
pub use targets::{AMD_TARGETS, NVIDIA_TARGETS};
