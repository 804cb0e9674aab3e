//! The locks and atomics of the hot paths. The tracker's model check compiles the same source
//! against another module of this name.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use std::sync::Arc;
pub use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use parking_lot::lock_api::{self, GuardNoSend};

pub type Mutex<T> = lock_api::Mutex<RawLock, T>;
pub type MutexGuard<'a, T> = lock_api::MutexGuard<'a, RawLock, T>;

/// A waiter spins this often, which is longer than the few microseconds that a launch holds a lock.
const SPINS: u32 = 256;
const YIELDS: u32 = 64;
const NAP: Duration = Duration::from_micros(100);

/// A lock whose release is a plain store. An ordinary mutex needs an atomic exchange there, to learn
/// whom to wake, which shows in the cost of every launch and allocation.
///
/// Nobody is woken, so the first waiter polls. The others sleep in line behind it, and newcomers
/// join that line, so a thread that locks in a loop starves nobody.
pub struct RawLock {
    locked: AtomicBool,
    has_waiter: AtomicBool,
    line: parking_lot::Mutex<()>,
}

// SAFETY: only the thread that turns `locked` from false to true has the lock, with acquire and
// release ordering. The other fields only decide whose turn it is to try.
unsafe impl lock_api::RawMutex for RawLock {
    const INIT: Self = Self {
        locked: AtomicBool::new(false),
        has_waiter: AtomicBool::new(false),
        line: parking_lot::Mutex::new(()),
    };

    type GuardMarker = GuardNoSend;

    #[inline]
    fn lock(&self) {
        if self.has_waiter.load(Ordering::Relaxed) || !self.try_lock() {
            self.wait_in_line();
        }
    }

    #[inline]
    fn try_lock(&self) -> bool {
        !self.locked.swap(true, Ordering::Acquire)
    }

    #[inline]
    unsafe fn unlock(&self) {
        self.locked.store(false, Ordering::Release);
    }
}

impl RawLock {
    #[cold]
    fn wait_in_line(&self) {
        let _first = self.line.lock();
        self.has_waiter.store(true, Ordering::Relaxed);
        let mut tries = 0u32;
        while self.locked.load(Ordering::Relaxed) || !lock_api::RawMutex::try_lock(self) {
            tries = tries.saturating_add(1);
            match tries.checked_sub(SPINS) {
                None => std::hint::spin_loop(),
                Some(..YIELDS) => std::thread::yield_now(),
                Some(_) => std::thread::sleep(NAP),
            }
        }
        self.has_waiter.store(false, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lock_admits_one_thread_at_a_time() {
        let count = Mutex::new(0);
        let add = || {
            for step in 0..2000 {
                let mut count = count.lock();
                let seen = *count;
                if step % 500 == 0 {
                    std::thread::sleep(10 * NAP);
                }
                *count = std::hint::black_box(seen) + 1;
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(add))));
        assert_eq!(count.into_inner(), 8000);
    }
}
