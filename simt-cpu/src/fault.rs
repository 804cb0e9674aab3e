//! What ends all work on the device.

use simt_core::driver::{Failure, FailureKind};
use simt_types::KernelBug;

#[derive(Clone, Debug)]
pub enum Fault {
    /// The checker found it.
    Bug(Box<KernelBug>),
    Other(String),
}

impl Fault {
    /// Returns what `call` fails with after it.
    pub fn failure(&self, call: &'static str) -> Box<Failure> {
        let (detail, bug) = match self {
            Self::Bug(bug) => (&bug.to_string(), Some(bug.clone())),
            Self::Other(message) => (message, None),
        };
        Box::new(Failure { bug, ..*Failure::without_status(call, FailureKind::Fault, detail) })
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self::Other(message)
    }
}
