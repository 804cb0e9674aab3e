//! The errors and plain values that all of simt's crates share.
//!
//! Use this crate through `simt`. What `simt` does not re-export may change in any release.
//!
//! | Part | What it holds |
//! |---|---|
//! | [`Error`], [`errors`] | Everything that can go wrong, and the functions that make each error |
//! | [`mod@compile_error`], [`kernel_bug`], [`kernel_panic`], [`report`] | The details that an error can carry |
//! | [`ComputeApi`] | The names of the back ends |
//! | [`StreamHandle`] and its kin, [`Version`], [`Failure`] | What a driver hands back |
//! | [`diagnostics`] | The notes that `SIMT_LOG` prints |

mod api;
pub mod compile_error;
pub mod diagnostics;
mod error;
pub mod errors;
mod failure;
mod handles;
pub mod kernel_bug;
pub mod kernel_panic;
pub mod report;
mod version;
mod wording;

pub use api::ComputeApi;
pub use compile_error::{CompileError, CompileErrorKind};
pub use error::{CallError, Error, ParseTargetError, Result};
pub use failure::{DriverResult, Failure, FailureKind};
pub use handles::*;
pub use kernel_bug::{BugKind, BugSite, KernelBug};
pub use kernel_panic::KernelPanic;
pub use report::{DriverReport, PassedOver};
pub use version::Version;
