//! Keeps the process's exit from tearing the driver down under a communicator that is being freed.

use std::sync::Once;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Freeing can wait for the other ranks of the machine, which exit must not do for ever.
const EXIT_TIMEOUT: Duration = Duration::from_secs(5);

struct State {
    delays: usize,
    is_exiting: bool,
}

static STATE: Mutex<State> = Mutex::new(State { delays: 0, is_exiting: false });
static RELEASED: Condvar = Condvar::new();

/// A guard that delays exit, for a limited time.
#[derive(Debug)]
pub(super) struct Delay(());

impl Delay {
    /// Returns `None` once exit has begun, when the library must be left alone.
    pub fn unless_exiting() -> Option<Self> {
        let mut state = STATE.lock();
        (!state.is_exiting).then(|| {
            state.delays += 1;
            Self(())
        })
    }
}

impl Drop for Delay {
    fn drop(&mut self) {
        STATE.lock().delays -= 1;
        RELEASED.notify_all();
    }
}

/// Call it after the library has started, so that this handler runs before the library's own.
pub(super) fn watch() {
    static WATCH: Once = Once::new();

    unsafe extern "C" {
        safe fn atexit(handler: extern "C" fn()) -> std::ffi::c_int;
    }
    extern "C" fn at_exit() {
        let mut state = STATE.lock();
        RELEASED.wait_while_for(&mut state, |state| state.delays > 0, EXIT_TIMEOUT);
        state.is_exiting = true;
    }
    WATCH.call_once(|| _ = atexit(at_exit));
}
