//! A capture in progress. While a thread captures, all the work that it gives the device goes to one
//! private stream, in program order, and the buffers are listed instead of tracked.

use std::cell::{Cell, RefCell};
use std::sync::Arc;

use parking_lot::Mutex;
use simt_types::errors;

use crate::device::{Device, Queue};
use crate::driver::StreamHandle;
use crate::kernel::Module;
use crate::memory::{Share, Use};
use crate::order::Access;
use crate::panics::Replays;
use crate::{Error, Result};

thread_local! {
    /// The device that this thread is capturing on. Every launch reads it, so it needs no drop.
    static CAPTURING_ON: Cell<*const Device> = const { Cell::new(std::ptr::null()) };
    static CAPTURE: RefCell<Option<Arc<Capture>>> = const { RefCell::new(None) };
}

pub(crate) struct Capture {
    queue: Queue,
    /// `None` once the capture has ended.
    captured: Mutex<Option<Captured>>,
}

/// What the captured work needs, each list sorted by address.
#[derive(Default)]
pub(super) struct Captured {
    /// Each buffer with its strongest access, and whether its first use replaces its contents.
    pub buffers: Vec<(Share, Access, bool)>,
    pub modules: Vec<Arc<Module>>,
    pub replays: Replays,
}

impl Capture {
    pub(super) fn new(queue: Queue) -> Arc<Self> {
        Arc::new(Self { queue, captured: Mutex::new(Some(Captured::default())) })
    }

    pub(super) fn stream(&self) -> StreamHandle {
        self.queue.handle
    }

    /// Lists what a piece of work needs, and has `call` put it on the capturing stream.
    #[cold]
    pub(super) fn add(
        &self,
        uses: &[Use<'_>],
        module: Option<&Arc<Module>>,
        call: impl FnOnce(StreamHandle) -> Result<()>,
    ) -> Result<()> {
        let mut captured = self.captured.lock();
        list(open(&mut captured)?, uses, module);
        call(self.stream())
    }

    /// Lets a Rust kernel that is about to be added say how it reports panics.
    pub(crate) fn with_replays<T>(&self, add: impl FnOnce(&mut Replays) -> Result<T>) -> Result<T> {
        add(&mut open(&mut self.captured.lock())?.replays)
    }

    /// Refuses all further work, and returns what was listed.
    pub(super) fn close(&self) -> Option<Captured> {
        self.captured.lock().take()
    }
}

fn open(captured: &mut Option<Captured>) -> Result<&mut Captured> {
    captured.as_mut().ok_or(errors::not_allowed(
        "use a capture's stream",
        "after the capture has ended; use another stream",
    ))
}

#[cold]
fn list(captured: &mut Captured, uses: &[Use<'_>], module: Option<&Arc<Module>>) {
    let Captured { buffers, modules, .. } = captured;
    for &Use { allocation, access, replaces } in uses {
        match buffers.binary_search_by_key(&allocation.id(), |(known, ..)| known.id()) {
            Ok(index) => buffers[index].1 = access.max(buffers[index].1),
            Err(index) => buffers.insert(index, (allocation.clone(), access, replaces)),
        }
    }
    if let Some(module) = module
        && let Err(index) = modules.binary_search_by_key(&Arc::as_ptr(module), Arc::as_ptr)
    {
        modules.insert(index, Arc::clone(module));
    }
}

/// Sends this thread's work on a device to a capture, until it is dropped.
pub(super) struct Diversion(());

impl Diversion {
    pub fn check_none() -> Result<()> {
        if CAPTURING_ON.get().is_null() { Ok(()) } else { Err(refusal("begin a capture")) }
    }

    pub fn new(device: &Device, capture: &Arc<Capture>) -> Result<Self> {
        let ending = errors::not_allowed("begin a capture", "while the thread ends");
        CAPTURE.try_with(|slot| slot.replace(Some(Arc::clone(capture)))).map_err(|_| ending)?;
        CAPTURING_ON.set(device);
        Ok(Self(()))
    }
}

impl Drop for Diversion {
    fn drop(&mut self) {
        CAPTURING_ON.set(std::ptr::null());
        CAPTURE.take();
    }
}

#[inline]
pub(crate) fn is_on_this_thread(device: &Device) -> bool {
    std::ptr::eq(CAPTURING_ON.get(), device)
}

#[inline]
pub(super) fn on_this_thread(device: &Device) -> Option<Arc<Capture>> {
    if is_on_this_thread(device) { CAPTURE.with_borrow(Clone::clone) } else { None }
}

/// Runs work of simt's own at once, even if this thread is capturing.
pub(crate) fn suspended(work: impl FnOnce() -> Result<()>) -> Result<()> {
    let device = CAPTURING_ON.replace(std::ptr::null());
    let result = work();
    CAPTURING_ON.set(device);
    result
}

#[inline]
pub(crate) fn refuse_on_this_thread(device: &Device, action: &'static str) -> Result<()> {
    if is_on_this_thread(device) { Err(refusal(action)) } else { Ok(()) }
}

#[cold]
pub(super) fn refusal(action: &'static str) -> Error {
    let reason = "in a capture, where work is recorded and not run; do it before or after";
    errors::not_allowed(action, reason)
}
