//! A capture in progress. While a thread captures, all the work that it gives the device goes to one
//! private stream, in program order, and the buffers are listed instead of tracked.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use simt_types::errors;

use super::reporter::Replays;
use crate::Result;
use crate::context::RawStream;
use crate::device::{Device, LoadedImage, capturing};
use crate::driver::StreamHandle;
use crate::memory::{Allocation, Use};
use crate::order::Access;

thread_local! {
    static CAPTURE: RefCell<Option<Arc<Capture>>> = const { RefCell::new(None) };
}

pub(crate) struct Capture {
    raw_stream: RawStream,
    /// `None` once the capture has ended.
    captured: Mutex<Option<Captured>>,
}

/// What the captured work needs, each list sorted by address.
#[derive(Default)]
pub(crate) struct Captured {
    /// Each buffer with its strongest access, and whether its first use replaces its contents.
    pub buffers: Vec<(triomphe::Arc<Allocation>, Access, bool)>,
    pub modules: Vec<Arc<LoadedImage>>,
    pub replays: Replays,
}

impl Capture {
    pub(crate) fn new(raw_stream: RawStream) -> Arc<Self> {
        Arc::new(Self { raw_stream, captured: Mutex::new(Some(Captured::default())) })
    }

    pub(crate) fn stream(&self) -> StreamHandle {
        self.raw_stream.handle
    }

    /// Lists what a piece of work needs, and has `call` put it on the capturing stream.
    #[cold]
    pub(crate) fn add(
        &self,
        uses: &[Use<'_>],
        module: Option<&Arc<LoadedImage>>,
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
    pub(crate) fn close(&self) -> Option<Captured> {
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
fn list(captured: &mut Captured, uses: &[Use<'_>], module: Option<&Arc<LoadedImage>>) {
    let Captured { buffers, modules, .. } = captured;
    for &Use { allocation, access, replaces } in uses {
        match buffers.binary_search_by_key(&allocation.as_ptr(), |(known, ..)| known.as_ptr()) {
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
pub(crate) struct CaptureGuard(());

impl CaptureGuard {
    pub fn new(device: &Device, capture: &Arc<Capture>) -> Result<Self> {
        let ending = errors::not_allowed("begin a capture", "while the thread ends");
        CAPTURE.try_with(|slot| slot.replace(Some(Arc::clone(capture)))).map_err(|_| ending)?;
        capturing::set(Some(device));
        Ok(Self(()))
    }
}

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        capturing::set(None);
        CAPTURE.take();
    }
}

#[inline]
pub(crate) fn on_this_thread(device: &Device) -> Option<Arc<Capture>> {
    if capturing::is_on_this_thread(device) { CAPTURE.with_borrow(Clone::clone) } else { None }
}
