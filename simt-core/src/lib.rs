//! The driver contract, and the safe layer that is written once over it.
//!
//! Use this crate through `simt`. What `simt` does not re-export is **unstable**: it is public only
//! so that simt's other crates can reach it, and may change in any release.

pub mod device;
pub mod driver;
pub mod kernel;
pub mod memory;
mod order;
mod panics;
mod payloads;
mod process;
pub mod status;
mod sync;
pub mod vendor;
pub mod work;
mod worker;

pub use simt_abi::KernelParam;
use simt_types::{ComputeApi, DriverReport, Error, Result, note};
