//! The [`Driver`](driver::Driver) contract, and the safe runtime that is written once over it.
//!
//! The runtime works in bytes, and calls a `dyn Driver`. Each module uses only those above it.
//!
//! | Module | What it owns |
//! |---|---|
//! | [`driver`] | The contract: one trait, its plain values, and the quirks that a driver declares |
//! | `process` | Forks, exit and callbacks; and the threads that free, wake and watch |
//! | [`vendor`] | The `Driver` that CUDA and HIP share |
//! | `order` | The use tracker, which keeps each buffer's uses in program order |
//! | `schedule` | Which steps of a graph must wait for which |
//! | `printing` | What Rust kernels print on a GPU |
//! | `panics` | Which buffers, streams and events depend on a Rust kernel's panic |
//! | [`context`] | A device's context, its first fault, and its streams as the tracker sees them |
//! | [`pool`] | The driver's memory: caching it, freeing it late, and staging large copies |
//! | [`device`] | An open device, its loaded images, and each thread's scopes |
//! | [`memory`] | Memory that is in use, and ranges of it |
//! | [`enqueue`] | How work reaches a stream or a capture; events and callbacks |
//! | [`copy`] | Fills and copies |
//! | [`kernel`], [`graph`] | Modules and launches; and recorded work |
//!
//! Use this crate through `simt`. What `simt` does not re-export may change in any release.

pub mod context;
pub mod copy;
pub mod device;
pub mod driver;
pub mod enqueue;
pub mod graph;
pub mod kernel;
pub mod memory;
mod order;
mod panics;
mod payloads;
pub mod pool;
mod printing;
mod process;
mod schedule;
mod sync;
pub mod vendor;

pub use simt_abi::KernelParam;
use simt_types::{ComputeApi, DriverReport, Error, Result, note};
