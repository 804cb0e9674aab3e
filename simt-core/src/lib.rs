//! The driver contract, and the safe layer that is written once over it.
//!
//! Use this crate through `simt`. What `simt` does not re-export is **unstable**: it is public only
//! so that simt's other crates can reach it, and may change in any release.

mod api;
pub mod compile;
pub mod diagnostics;
pub mod driver;
mod error;
pub mod image;
pub mod library;
mod report;
mod wording;

pub use api::ComputeApi;
pub use error::{CallError, Error, Result};
pub use report::{DriverReport, PassedOver};
pub use simt_abi::KernelParam;
