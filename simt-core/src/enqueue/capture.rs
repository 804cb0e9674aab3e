//! A capture in progress. While a thread captures, all the work that it gives the device goes here,
//! and the buffers are held instead of tracked.

use std::cell::RefCell;
use std::sync::Arc;

use parking_lot::Mutex;
use simt_types::errors;

use super::recorder::Recorder;
use super::reporter::Replays;
use super::step::Replacement;
use crate::Result;
use crate::device::{Device, capturing};
use crate::driver::StreamHandle;
use crate::memory::{Region, Use};

thread_local! {
    static CAPTURE: RefCell<Option<Arc<Capture>>> = const { RefCell::new(None) };
}

pub(crate) struct Capture {
    pub purpose: Purpose,
    /// How the graph's Rust kernels report panics.
    pub replays: Mutex<Replays>,
}

pub(crate) enum Purpose {
    /// The work makes a new graph.
    Record(Box<Recorder>),
    /// The work is launches, which are to take the place of some in a graph. One with no blocks is
    /// `None`.
    Update(Mutex<Vec<Option<Replacement>>>),
}

impl Capture {
    pub fn new(purpose: Purpose, replays: Replays) -> Arc<Self> {
        Arc::new(Self { purpose, replays: Mutex::new(replays) })
    }

    pub fn recorder(&self) -> Option<&Recorder> {
        match &self.purpose {
            Purpose::Record(recorder) => Some(recorder),
            Purpose::Update(_) => None,
        }
    }

    /// Notes a launch with no blocks, so that an update pairs the others rightly.
    pub fn add_empty_launch(&self) {
        match &self.purpose {
            Purpose::Record(recorder) => recorder.add_empty_launch(),
            Purpose::Update(replacements) => replacements.lock().push(None),
        }
    }

    /// Has `call` put work that is no launch, and touches only `uses`, on the capturing stream.
    #[cold]
    pub fn add(
        &self,
        uses: &[Use<'_>],
        call: impl FnOnce(StreamHandle) -> Result<()>,
    ) -> Result<()> {
        let reason = "in an update, which can change only launches; do it before or after";
        let refusal = errors::not_allowed("fill, copy or lend a buffer", reason);
        self.recorder().ok_or(refusal)?.add(uses, None, None, call)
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

/// Allocates device memory that each replay starts afresh, and that a new graph may therefore reuse.
pub(crate) fn temporary(
    device: &Device,
    bytes: usize,
    is_scratch: bool,
    allocate: &dyn Fn() -> Result<Region>,
) -> Result<Region> {
    match on_this_thread(device).as_deref().and_then(Capture::recorder) {
        Some(recorder) => recorder.temporary(bytes, is_scratch, allocate),
        None => allocate(),
    }
}
