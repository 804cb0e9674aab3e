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

    pub struct Mutex<T> {
        inner: loom::sync::Mutex<T>,
        /// Touched by each holder and each try, so that loom puts them in either order.
        turns: AtomicUsize,
    }

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self { inner: loom::sync::Mutex::new(value), turns: AtomicUsize::new(0) }
        }

        pub fn lock(&self) -> MutexGuard<'_, T> {
            let guard = self.inner.lock().unwrap();
            self.turns.fetch_add(1, Ordering::Relaxed);
            guard
        }

        /// loom blocks a thread that it has preempted in `try_lock`, so it preempts just before.
        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.turns.fetch_add(1, Ordering::Relaxed);
            loom::stop_exploring();
            let guard = self.inner.try_lock().ok();
            loom::explore();
            guard
        }
    }
}
