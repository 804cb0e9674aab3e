//! Host callbacks, and the futures that they wake.

use std::any::Any;
use std::ffi::c_void;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{self, Poll, Waker};

use parking_lot::{Condvar, Mutex};
use simt_types::errors;

use super::{Stream, Work, watch};
use crate::Result;
use crate::context::Timeline;
use crate::device::{Device, capturing};
use crate::driver::{Driver, StreamHandle};
use crate::panics::PanicCheck;
use crate::process::{self, WAKER};

type Body = Box<dyn FnOnce() + Send>;

/// The end of some work on a device: a future for any executor, which a thread can also
/// [`wait`](Self::wait) for.
///
/// The driver wakes it as soon as the work ends. It owns nothing that the work needs: dropping or
/// forgetting it cancels nothing and frees nothing.
pub struct Completion {
    shared: Arc<Shared>,
    device: Arc<Device>,
    /// The work that the tracker can forget once this completes.
    after: (Arc<Timeline>, u64),
    panic_check: PanicCheck,
}

/// The state that the driver's thread touches. Dropping it calls no driver.
pub(super) struct Shared {
    pub driver: &'static dyn Driver,
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    /// Whether a thread has begun to set the outcome.
    is_ending: bool,
    body: Option<Body>,
    outcome: Option<Outcome>,
    waker: Option<Waker>,
}

#[derive(Clone)]
enum Outcome {
    Done,
    Failed(i32),
    Panicked(String),
}

impl Stream {
    /// Makes a future for the stream's work so far, and then for `body` if that work succeeds.
    pub fn completion(&self, body: Option<Body>) -> Result<Completion> {
        const ACTION: &str = "add a host callback";
        self.refuse_in_capture(ACTION)?;
        let state = Mutex::new(State { body, ..State::default() });
        let device = Arc::clone(self.device());
        let driver = device.context.driver();
        let shared = Arc::new(Shared { driver, state, ended: Condvar::new() });
        device.context.check()?;
        let panic_check = PanicCheck::of(self.timeline());
        let after = (Arc::clone(self.timeline()), self.timeline().tail());
        device.enqueue(&Work::new(&ACTION, Some(self)), &[], |driver, stream| {
            let data = Arc::into_raw(Arc::clone(&shared));
            // SAFETY: `on_driver_thread` takes the count over, unless the driver will never call it.
            unsafe {
                let added = driver.add_callback(stream, on_driver_thread, data.cast_mut().cast());
                added.inspect_err(|_| drop(Arc::from_raw(data)))
            }
        })?;
        watch::watch(&shared);
        Ok(Completion { shared, device, after, panic_check })
    }
}

impl Completion {
    /// Puts the thread to sleep until the work has ended. Unlike `sync`, which spins and so returns
    /// some tens of microseconds sooner, this leaves the core free.
    ///
    /// # Errors
    ///
    /// The work's failure, or the callback's panic. Awaiting gives the same.
    pub fn wait(self) -> Result<()> {
        process::check()?;
        capturing::refuse_on_this_thread(&self.device, "wait for a stream")?;
        let mut state = self.shared.state.lock();
        loop {
            if let Some(outcome) = state.outcome.clone() {
                drop(state);
                return self.report(outcome);
            }
            self.shared.ended.wait(&mut state);
        }
    }

    fn report(&self, outcome: Outcome) -> Result<()> {
        let context = &self.device.context;
        match outcome {
            Outcome::Done => {
                self.after.0.set_finished(self.after.1);
                self.device.status.check()?;
                self.panic_check.check()
            }
            Outcome::Panicked(message) => Err(errors::callback_panicked(message)),
            Outcome::Failed(status) => {
                // A driver call may give a better error than the bare status does.
                context.check()?;
                self.device.streams.sync_known()?;
                let failure = context.driver().failure("a stream's callback", status);
                Err(context.error(&"wait for a stream", failure))
            }
        }
    }
}

impl Future for Completion {
    type Output = Result<()>;

    fn poll(self: Pin<&mut Self>, context: &mut task::Context<'_>) -> Poll<Result<()>> {
        if !process::is_running() {
            return Poll::Ready(process::check());
        }
        let waker = context.waker().clone();
        let mut state = self.shared.state.lock();
        let (outcome, _stale) = (state.outcome.clone(), state.waker.replace(waker));
        drop(state);
        outcome.map_or(Poll::Pending, |outcome| Poll::Ready(self.report(outcome)))
    }
}

impl fmt::Debug for Completion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ended = self.shared.has_ended();
        f.debug_struct("Completion").field("device", &self.device).field("ended", &ended).finish()
    }
}

/// # Safety
///
/// `data` must come from `Arc::<Shared>::into_raw`, and be passed here once.
unsafe extern "C" fn on_driver_thread(_: StreamHandle, status: i32, data: *mut c_void) {
    // SAFETY: the caller's promise.
    let shared = unsafe { Arc::from_raw(data.cast_const().cast::<Shared>()) };
    shared.end(if status == 0 { watch::hidden_fault(shared.driver).unwrap_or(0) } else { status });
}

impl Shared {
    pub fn has_ended(&self) -> bool {
        self.state.lock().outcome.is_some()
    }

    /// Runs the body if the status is 0, and wakes whoever waits. Only the first call counts.
    pub fn end(&self, status: i32) {
        let mut state = self.state.lock();
        if std::mem::replace(&mut state.is_ending, true) {
            return;
        }
        let body = state.body.take();
        drop(state);
        // Even dropping the body unrun runs the user's code.
        let run = AssertUnwindSafe(|| body.filter(|_| status == 0).map_or((), |body| body()));
        let outcome = match process::as_callback(|| catch_unwind(run).map_err(panic_message)) {
            Err(message) => Outcome::Panicked(message),
            Ok(()) if status == 0 => Outcome::Done,
            Ok(()) => Outcome::Failed(status),
        };
        let mut state = self.state.lock();
        state.outcome = Some(outcome);
        if let Some(waker) = state.waker.take() {
            WAKER.defer(|| waker.wake());
        }
        self.ended.notify_all();
    }
}

fn panic_message(payload: Box<dyn Any + Send>) -> String {
    let payload = match payload.downcast::<String>() {
        Ok(message) => return *message,
        Err(other) => other,
    };
    match payload.downcast::<&str>() {
        Ok(message) => (*message).to_owned(),
        Err(other) => {
            // The payload's drop could panic again, and unwind into the driver.
            std::mem::forget(other);
            "(no message)".to_owned()
        }
    }
}
