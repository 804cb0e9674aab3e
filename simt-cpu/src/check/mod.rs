//! The checker, which finds a kernel's memory bugs and races.
//!
//! Blocks run one at a time and in order, so a report is the same on every run. Each access is stamped
//! with a time and a thread, and compared with the stamps that earlier ones left on the same bytes.
//! A large launch first has a trial on all cores, and needs none of that if it passes.
//!
//! | Module | What it holds |
//! |---|---|
//! | `watch` | What the hooks in a checked library share with this module |
//! | `memory`, `unwritten`, `heap` | What a launch may touch, what nothing has written, and what kernels allocate |
//! | `order` | Which accesses come before which: barriers, warps, fences and atomics |
//! | `worker`, `events`, `waits` | One host thread's blocks, and what it does when a hook or a wait calls |
//! | `turns` | Lets one block run at a time, although blocks may wait for each other |
//! | `trial`, `snapshot` | Runs blocks on all cores, and undoes that unless they keep apart |
//! | `zeroed` | Large tables, which may not fit |
//! | `report` | The words of a report |
//! | `guards` | What can be found in a Rust kernel, which has no hooks |

mod events;
mod guards;
mod heap;
mod memory;
mod order;
mod report;
mod snapshot;
mod trial;
mod turns;
pub mod unwritten;
mod waits;
mod watch;
mod worker;
mod zeroed;

use std::sync::Arc;

use simt_core::driver::{Bounds, EscapedBuffers};

use crate::exec::{Call, CheckedCode};
use crate::fault::Fault;

/// A launch on a checked device.
#[derive(Clone, Debug)]
pub struct CheckedCall {
    pub call: Arc<Call>,
    pub bounds: Bounds,
    /// As they were when the launch, or its graph, was enqueued.
    pub escaped: EscapedBuffers,
    pub is_cooperative: bool,
}

impl CheckedCall {
    /// # Safety
    ///
    /// The kernel must still be loaded, and the memory of its bounds allocated.
    pub unsafe fn run(self: &Arc<Self>) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe {
            match &self.call.function().checked {
                Some(code) if trial::passes(self, code) => Ok(()),
                Some(code) => turns::run(self, code, None),
                None => guards::run(self),
            }
        }
    }
}
