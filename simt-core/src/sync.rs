//! The locks and atomics of the use tracker. Its model check compiles the same source against
//! another module of this name.

pub use std::sync::Arc;
pub use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

pub use parking_lot::{Mutex, MutexGuard};
