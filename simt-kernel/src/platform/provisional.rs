//! On AMD, lets the cause of a panic replace its effect in the report.
//!
//! Lanes that fail a check may make their report only once the rest of their warp has ended. If that
//! rest panics at a barrier for want of them, its report comes first, and so is provisional.

use core::panic::Location;
use core::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::amdgpu::{end_thread, launch_argument};
use super::gpu::{self, fence_device};

/// The launch whose report is provisional.
static LAUNCH: AtomicU64 = AtomicU64::new(0);
/// How many threads are making such a report now.
static WRITERS: AtomicU32 = AtomicU32::new(0);

#[inline]
#[track_caller]
pub(crate) fn panic_for_missing_threads(_message: &str) -> ! {
    gpu::report(Some(Location::caller()), launch_argument(), true);
    end_thread()
}

/// `write` returns whether it made the report, which it must not while a final one is being made.
#[inline]
pub(super) fn report(launch: u64, write: impl FnOnce() -> bool) {
    WRITERS.fetch_add(1, Relaxed);
    fence_device();
    if write() {
        LAUNCH.store(launch, Relaxed);
    }
    fence_device();
    WRITERS.fetch_sub(1, Relaxed);
}

/// Returns whether the launch's report is provisional, for a thread that is making the final one.
#[inline]
pub(super) fn take(launch: u64) -> bool {
    fence_device();
    // The writers are other warps, which soon finish. The limit is for a stream of other launches'.
    _ = (0..1 << 20).any(|_| WRITERS.load(Relaxed) == 0);
    fence_device();
    LAUNCH.compare_exchange(launch, 0, Relaxed, Relaxed).is_ok()
}
