//! The suite runs on the CPU back end, and in processes over a mock of NCCL and of each driver.
//!
//! With `SIMT_DEVICE=cuda`, the tests in `processes` use the real card and NCCL instead, with all
//! ranks on the one card.

mod cpu;
#[cfg(target_os = "linux")]
mod job;
#[cfg(target_os = "linux")]
mod mock;
mod operations;
#[cfg(target_os = "linux")]
mod processes;
mod rccl;
mod rendezvous;

use std::fmt::Debug;
use std::time::Duration;

use simt_collectives::{CollectiveError, CollectiveErrorKind};

/// A timeout that a busy machine does not reach.
const PATIENT: Duration = Duration::from_secs(60);

/// Checks a failure's kind and ranks, and returns its message.
#[track_caller]
fn failure<T: Debug>(
    result: simt::Result<T>,
    kind: CollectiveErrorKind,
    ranks: &[usize],
) -> String {
    let error = result.unwrap_err();
    let cause = CollectiveError::of(&error).unwrap_or_else(|| panic!("{error:?}"));
    assert_eq!((cause.kind(), cause.ranks()), (kind, ranks), "{error}");
    error.to_string()
}

#[track_caller]
fn assert_says(message: impl ToString, part: &str) {
    let message = message.to_string();
    assert!(message.contains(part), "{part:?} is not in: {message}");
}

#[track_caller]
fn assert_fails<T: Debug>(result: simt::Result<T>, part: &str) {
    assert_says(result.unwrap_err(), part);
}
