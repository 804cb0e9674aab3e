//! The states of a process or a thread in which no driver may be called: after a fork, during
//! exit, and inside a host callback.

mod worker;

use std::cell::Cell;
use std::sync::Once;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use simt_types::errors;

use crate::{Error, Result};

pub(crate) use worker::{REAPER, WAKER, WATCHER};

const RUNNING: u8 = 0;
const FORKED: u8 = 1;
const EXITING: u8 = 2;

/// How long exit waits for pending frees, which may be behind a kernel that never ends.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static STATE: AtomicU8 = AtomicU8::new(RUNNING);

thread_local! {
    static IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// Returns whether drivers may still be called in this process. If not, drops leak.
#[inline]
pub(crate) fn is_running() -> bool {
    STATE.load(Ordering::Relaxed) == RUNNING
}

/// Fails if this thread must not call a driver.
#[inline]
pub(crate) fn check() -> Result<()> {
    if is_running() && !IN_CALLBACK.get() { Ok(()) } else { Err(refusal()) }
}

#[cold]
fn refusal() -> Error {
    let reason = match STATE.load(Ordering::Relaxed) {
        FORKED => return Error::Forked,
        EXITING => "while the process exits, since the driver may be gone already",
        _ => "inside a host callback; send the work to another thread",
    };
    errors::not_allowed("use a device", reason)
}

/// Runs user code on a driver's own thread, where a call to the driver could deadlock.
pub(crate) fn as_callback<R>(body: impl FnOnce() -> R) -> R {
    let outer = IN_CALLBACK.replace(true);
    let result = body();
    IN_CALLBACK.set(outer);
    result
}

/// Makes forks from now on refuse to use drivers. Call it once a driver has started.
pub(crate) fn watch_for_fork() {
    static WATCH: Once = Once::new();
    WATCH.call_once(|| {
        #[cfg(unix)]
        {
            extern "C" fn in_child() {
                STATE.store(FORKED, Ordering::Relaxed);
            }
            // SAFETY: the handler only stores to an atomic, which is async-signal-safe.
            unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        }
    });
}

/// Makes exit finish the reaper's work, and then stop it. Exit handlers run last in, first out, so
/// this must be called again after a vendor may have added one that tears its driver down.
pub(crate) fn watch_for_exit() {
    /// Handlers cannot be removed, so a program that opens devices for ever must not add for ever.
    static REGISTRATIONS_LEFT: AtomicU8 = AtomicU8::new(24);

    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn at_exit() {
        if is_running() {
            REAPER.drain(EXIT_TIMEOUT);
            STATE.store(EXITING, Ordering::Relaxed);
            drop(delay_exit());
        }
    }
    let take_one = |left: u8| left.checked_sub(1);
    if REGISTRATIONS_LEFT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_one).is_ok() {
        atexit(at_exit);
    }
}

/// Keeps exit from going on to the vendors' handlers, for a thread of simt's own that is about to
/// call a driver. It must ask [`is_running`] after taking this.
pub(crate) fn delay_exit() -> MutexGuard<'static, ()> {
    static DELAY: Mutex<()> = Mutex::new(());
    DELAY.lock()
}
