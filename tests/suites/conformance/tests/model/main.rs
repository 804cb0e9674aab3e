//! Model-checks the use tracker: its own source, compiled over loom's locks and atomics.
//!
//! loom runs each program in every order that has at most three preemptions, with the values that a
//! relaxed load may see, and reports deadlocks. The `device` says whether the result is in order.

mod device;
#[path = "../../../../../simt-core/src/order/mod.rs"]
#[allow(dead_code, unused_imports, reason = "the safe layer uses more of it than the model does")]
mod order;
mod programs;

/// What the tracker imports in place of `simt_core::sync`.
mod sync {
    pub use std::sync::Arc;

    pub use loom::sync::MutexGuard;
    pub use loom::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }
}
