//! Streams as users hold them.

use std::fmt;
use std::sync::Arc;

use super::capture::Capture;
use super::{Event, Recorder, Work};
use crate::context::{Ownership, RawStream, Timeline};
use crate::device::Device;
use crate::driver::StreamHandle;
use crate::memory::Use;
use crate::process::REAPER;
use crate::{Result, panics};

/// How urgent a stream's kernels are when several are ready. A device that lacks a level uses its
/// nearest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// The least urgent level.
    Low,
    /// The level of the default stream.
    #[default]
    Normal,
    /// The most urgent level.
    High,
}

/// A queue of work on a device.
pub struct Stream {
    device: Arc<Device>,
    timeline: Arc<Timeline>,
    /// Set for a capture's own stream, whose work never reaches `timeline`.
    capture: Option<Arc<Capture>>,
}

impl Stream {
    /// Makes a stream that runs beside all others.
    pub fn new(device: &Arc<Device>, priority: Priority) -> Result<Arc<Self>> {
        // SAFETY: `call` makes the device current.
        let range = || device.context.call(&"create a stream", |d| unsafe { d.priority_range() });
        let priority = match priority {
            Priority::Low => range()?.0,
            Priority::Normal => 0,
            Priority::High => range()?.1,
        };
        let raw_stream = device.with_room(|| RawStream::create(&device.context, priority))?;
        Ok(Self::on(device, device.streams.add(raw_stream), None))
    }

    /// Returns the stream that work goes to when none is named.
    pub fn default_of(device: &Arc<Device>) -> Arc<Self> {
        Self::on(device, Arc::clone(&device.streams.default), None)
    }

    /// Wraps a stream that another library made.
    ///
    /// # Safety
    ///
    /// It must be null, or a stream of this device that is not a per-thread one. A borrowed one must
    /// outlive the result, which must not be dropped inside a host callback.
    pub unsafe fn from_raw(
        device: &Arc<Device>,
        handle: StreamHandle,
        ownership: Ownership,
    ) -> Arc<Self> {
        if handle == StreamHandle::default() {
            return Self::default_of(device);
        }
        Self::on(
            device,
            device.streams.add(RawStream::new(&device.context, handle, ownership)),
            None,
        )
    }

    pub(crate) fn on(
        device: &Arc<Device>,
        timeline: Arc<Timeline>,
        capture: Option<Arc<Capture>>,
    ) -> Arc<Self> {
        Arc::new(Self { device: Arc::clone(device), timeline, capture })
    }

    /// Returns the device that the stream belongs to.
    #[inline]
    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// Returns the driver's handle.
    pub fn raw(&self) -> StreamHandle {
        let recorder = self.capture.as_ref().and_then(|capture| capture.recorder());
        recorder.map_or(self.timeline.raw_stream().handle, Recorder::stream)
    }

    /// Runs `body`. If a capture takes this stream's work, the launches that it gets meanwhile have
    /// this label.
    pub fn label<R>(&self, label: &str, body: impl FnOnce() -> R) -> R {
        let capture = Work::new(&label, Some(self)).capture(&self.device);
        match capture.as_deref().and_then(Capture::recorder) {
            Some(recorder) => recorder.label(label, body),
            None => body(),
        }
    }

    #[inline]
    pub(crate) fn timeline(&self) -> &Arc<Timeline> {
        &self.timeline
    }

    #[inline]
    pub(crate) fn capture(&self) -> Option<&Arc<Capture>> {
        self.capture.as_ref()
    }

    pub(super) fn refuse_in_capture(&self, action: &'static str) -> Result<()> {
        Work::new(&action, Some(self)).refuse_in_capture(&self.device, action)
    }

    /// Waits for the stream's work.
    pub fn sync(&self) -> Result<()> {
        const ACTION: &str = "wait for a stream";
        self.refuse_in_capture(ACTION)?;
        self.device.wait(ACTION, || {
            let tail = self.timeline.tail();
            self.timeline.raw_stream().sync()?;
            self.timeline.set_finished(tail);
            panics::check_stream(&self.timeline, tail)
        })
    }

    /// Returns whether the stream's work is done.
    pub fn is_done(&self) -> Result<bool> {
        const ACTION: &str = "ask whether a stream is done";
        self.refuse_in_capture(ACTION)?;
        self.device.wait(ACTION, || {
            let tail = self.timeline.tail();
            let done = self.timeline.raw_stream().is_done()?;
            if done {
                self.timeline.set_finished(tail);
                panics::check_stream(&self.timeline, tail)?;
            }
            Ok(done)
        })
    }

    /// Makes the stream's later work wait for an event of any device of the same vendor.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        const ACTION: &str = "wait for an event";
        self.refuse_in_capture(ACTION)?;
        if event.device().api() != self.device.api() {
            self.device.check_owns("event", event.device())?;
        }
        self.device.enqueue(&Work::new(&ACTION, Some(self)), &[], |driver, stream| {
            // SAFETY: the event is this driver's, and alive during the call.
            unsafe { driver.wait_event(stream, event.awaitable()) }
        })?;
        event.panic_check.pass_to(&self.timeline);
        Ok(())
    }

    /// As `with_uses`, but every other use of the buffers waits until `enqueue` has returned. So it
    /// must not use them through simt itself.
    pub fn with_uses_held(
        &self,
        uses: &[Use<'_>],
        action: &'static str,
        enqueue: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        self.refuse_in_capture(action)?;
        self.device.check_buffers(uses)?;
        let _bound = self.device.bind_for(&Work::new(&action, Some(self)))?;
        let held = crate::context::Held::new(uses.iter().map(|used| used.tracked()));
        held.enqueue_blocking(&self.timeline, || {
            // Whatever takes the next number follows the waits that have just been enqueued.
            let flows = uses.iter().map(|used| used.flow());
            panics::note(&self.timeline, self.timeline.tail() + 1, flows);
            enqueue()
        })
    }

    /// Runs `enqueue`, which puts another library's work on this stream, as a use of these buffers.
    /// No lock is held meanwhile, so it may call simt too.
    pub fn with_uses<R>(&self, uses: &[Use<'_>], enqueue: impl FnOnce() -> R) -> Result<R> {
        /// Notes the uses even if `enqueue` panics, since it may have enqueued something first.
        struct NoteOnUnwind<'a>(&'a dyn Fn() -> Result<()>);
        impl Drop for NoteOnUnwind<'_> {
            fn drop(&mut self) {
                drop(self.0());
            }
        }

        const ACTION: &str = "lend buffers to another stream than the capture's own";
        if self.capture.is_none() {
            self.refuse_in_capture(ACTION)?;
        }
        let work = Work::new(&"lend buffers", Some(self));
        let note = || self.device.enqueue(&work, uses, |_, _| Ok(()));
        let _bound = self.device.context.bind()?;
        // The first note makes the stream wait. The second stands after the other library's work.
        note()?;
        let guard = NoteOnUnwind(&note);
        let value = enqueue();
        std::mem::forget(guard);
        note().map(|()| value)
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let streams = &self.device.streams;
        if Arc::ptr_eq(&self.timeline, &streams.default) || !crate::process::is_running() {
            return;
        }
        if self.timeline.raw_stream().ownership == Ownership::Borrowed {
            // The owner may destroy the stream next, so later waits must find an event, or no work.
            let tail = self.timeline.tail();
            if self.timeline.event_after(tail).is_err() && self.timeline.raw_stream().sync().is_ok()
            {
                self.timeline.set_finished(tail);
            }
        }
        let (streams, timeline) = (Arc::clone(streams), Arc::clone(&self.timeline));
        REAPER.defer_until_due(0, Box::new(move |_| streams.retire(&timeline)));
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "stream {:#x} on {}", self.raw().0, self.device)
    }
}
