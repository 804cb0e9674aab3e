//! What a driver answers when a call fails.

use std::fmt;

use super::{KernelBug, Version};

/// The result of a call to a driver.
pub type DriverResult<T = ()> = Result<T, Box<Failure>>;

/// A failed call, in the driver's own terms.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The vendor's name for the call.
    pub call: &'static str,
    /// The status that it returned.
    pub code: i32,
    /// The vendor's name for that status, such as `CUDA_ERROR_OUT_OF_MEMORY`.
    pub name: String,
    /// What the status means to the safe layer.
    pub kind: FailureKind,
    /// Anything more that the driver said, such as a compiler's log. Often empty.
    pub detail: String,
    /// What the checker found, if that is the fault.
    pub bug: Option<Box<KernelBug>>,
}

/// The differences between failures that the safe layer acts on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    /// Freeing memory may help.
    OutOfMemory,
    /// A kernel faulted, and the device can do no more work in this process.
    Fault,
    /// A module has no symbol of that name.
    NotFound,
    /// The driver lacks the call, which came with this version if that is known.
    MissingSymbol(Option<Version>),
    /// The back end or the device cannot do this at all.
    Unsupported,
    /// Anything else.
    Other,
}

impl Failure {
    /// Makes a call that the back end has no counterpart for; `why` is a whole clause.
    pub fn unsupported(call: &'static str, why: &str) -> Box<Self> {
        Self::without_status(call, FailureKind::Unsupported, why)
    }

    /// Makes a call to a symbol that the loaded library does not have.
    pub fn missing_symbol(call: &'static str, since: Option<Version>) -> Box<Self> {
        Self::without_status(call, FailureKind::MissingSymbol(since), "")
    }

    /// Makes a failure that no status of a vendor's stands for.
    pub fn without_status(call: &'static str, kind: FailureKind, detail: &str) -> Box<Self> {
        Box::new(Self {
            call,
            code: 0,
            name: String::new(),
            kind,
            detail: detail.to_owned(),
            bug: None,
        })
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { call, code, name, kind, detail, .. } = self;
        match kind {
            FailureKind::MissingSymbol(Some(since)) => {
                write!(f, "the driver lacks {call}, which needs version {since} or later")
            }
            FailureKind::MissingSymbol(None) => write!(f, "the driver lacks {call}"),
            _ if name.is_empty() => f.write_str(detail),
            _ if detail.is_empty() => write!(f, "{call} returned {name} ({code})"),
            _ => write!(f, "{call} returned {name} ({code}): {detail}"),
        }
    }
}
