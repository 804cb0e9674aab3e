//! The driver contract, and the safe layer that is written once over it.
//!
//! Use this crate through `simt`. What `simt` does not re-export is **unstable**: it is public only
//! so that simt's other crates can reach it, and may change in any release.

mod api;
pub mod compile;
pub mod device;
pub mod diagnostics;
pub mod driver;
mod error;
pub mod image;
pub mod kernel;
pub mod library;
pub mod memory;
mod order;
mod panics;
mod payloads;
mod process;
mod report;
pub mod sorting;
pub mod status;
mod sync;
pub mod threads;
mod wording;
pub mod work;
mod worker;

pub use api::ComputeApi;
pub use error::{CallError, Error, Result};
pub use report::{DriverReport, PassedOver};
pub use simt_abi::KernelParam;
