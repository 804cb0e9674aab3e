//! How work that does not block reaches a stream: checked, then tracked or captured. Events and
//! callbacks, by which the host learns that it is done, are here too.

mod capture;
mod completion;
mod event;
mod recorder;
mod reporter;
mod step;
mod stream;
mod temporaries;
mod watch;

use std::fmt::Display;
use std::sync::Arc;

use crate::context::{Bound, Timeline};
use crate::device::{Device, capturing};
use crate::driver::{Driver, DriverResult, StreamHandle};
use crate::memory::{Span, Use};
use crate::{Result, order, panics};

pub(crate) use capture::{Capture, CaptureGuard, Purpose, temporary};
pub use completion::Completion;
pub use event::Event;
pub(crate) use recorder::{Labels, Recorded, Recorder};
pub(crate) use reporter::{Replays, Reporter};
pub(crate) use step::{HeldUse, LaunchKind, Replacement, Step};
pub use stream::{Priority, Stream};
pub(crate) use temporaries::Reused;

/// A piece of work, apart from its buffers and its driver call.
pub(crate) struct Work<'a> {
    /// Completes "cannot …" if it fails.
    pub action: &'a dyn Display,
    /// The stream, or `None` for the default stream.
    pub stream: Option<&'a Stream>,
}

impl<'a> Work<'a> {
    #[inline]
    pub fn new(action: &'a dyn Display, stream: Option<&'a Stream>) -> Self {
        Self { action, stream }
    }

    /// Returns whether a capture takes this work in place of its stream.
    #[inline(always)]
    pub fn is_captured(&self, device: &Device) -> bool {
        self.stream.and_then(Stream::capture).is_some() || capturing::is_on_this_thread(device)
    }

    /// Returns the capture that takes this work, if any.
    #[cold]
    pub fn capture(&self, device: &Device) -> Option<Arc<Capture>> {
        self.stream.and_then(Stream::capture).cloned().or_else(|| capture::on_this_thread(device))
    }

    pub fn refuse_in_capture(&self, device: &Device, action: &'static str) -> Result<()> {
        if self.is_captured(device) { Err(capturing::refusal(action)) } else { Ok(()) }
    }
}

/// Kept apart, so that a program with no Rust kernel under way has the shortest path.
#[cold]
#[inline(never)]
fn call_and_note(
    call: impl FnOnce(StreamHandle) -> Result<()>,
    timeline: &Arc<Timeline>,
    uses: &[Use<'_>],
) -> Result<()> {
    call(timeline.raw_stream().handle)?;
    panics::note(timeline, timeline.latest(), uses.iter().copied().map(Use::flow));
    Ok(())
}

impl Device {
    /// Makes the checks of `enqueue`, for work that turns out to be empty.
    #[inline]
    pub(crate) fn check_work(&self, work: &Work<'_>) -> Result<()> {
        self.context.check()?;
        work.stream.map_or(Ok(()), |stream| self.check_owns("stream", stream.device()))
    }

    /// Makes `call` enqueue work, with this device current, after whatever conflicts with `uses`.
    /// Their memory stays allocated until that work has run.
    #[inline]
    pub(crate) fn enqueue(
        &self,
        work: &Work<'_>,
        uses: &[Use<'_>],
        call: impl FnOnce(&dyn Driver, StreamHandle) -> DriverResult,
    ) -> Result<()> {
        self.check_buffers(uses)?;
        self.enqueue_across(work, uses, call)
    }

    #[inline(always)]
    pub(crate) fn check_buffers(&self, uses: &[Use<'_>]) -> Result<()> {
        for used in uses {
            self.check_owns("buffer", &used.allocation.device)?;
        }
        Ok(())
    }

    /// Checks the stream, and makes the device current until the result is dropped.
    #[inline(always)]
    pub(crate) fn bind_for(&self, work: &Work<'_>) -> Result<Bound> {
        if let Some(stream) = work.stream {
            self.check_owns("stream", stream.device())?;
        }
        panics::trim_if_long();
        self.context.bind()
    }

    /// As `enqueue`, where a buffer may be on another device of the same driver.
    #[inline]
    pub(crate) fn enqueue_across(
        &self,
        work: &Work<'_>,
        uses: &[Use<'_>],
        call: impl FnOnce(&dyn Driver, StreamHandle) -> DriverResult,
    ) -> Result<()> {
        if work.is_captured(self)
            && let Some(capture) = work.capture(self)
        {
            let (context, _bound) = (&*self.context, self.bind_for(work)?);
            return capture.add(uses, |stream| {
                call(context.driver(), stream).map_err(|f| context.error(work.action, f))
            });
        }
        self.submit(work, uses, call)
    }

    /// As `enqueue_across`, for work that no capture takes.
    #[inline(always)]
    pub(crate) fn submit(
        &self,
        work: &Work<'_>,
        uses: &[Use<'_>],
        call: impl FnOnce(&dyn Driver, StreamHandle) -> DriverResult,
    ) -> Result<()> {
        let context = &*self.context;
        let _bound = self.bind_for(work)?;
        let call =
            move |stream| call(context.driver(), stream).map_err(|f| context.error(work.action, f));
        let timeline = self.timeline_of(work.stream);
        let records = uses.iter().map(|used| used.tracked());
        order::submit(
            timeline,
            records,
            #[inline(always)]
            move || match panics::is_active() {
                false => call(timeline.raw_stream().handle),
                true => call_and_note(call, timeline, uses),
            },
        )
    }

    #[inline]
    pub(crate) fn timeline_of<'a>(&'a self, stream: Option<&'a Stream>) -> &'a Arc<Timeline> {
        stream.map_or(&self.streams.default, Stream::timeline)
    }

    /// Runs `enqueue`. If the caller named no stream and a buffer's raw pointer has escaped, the
    /// caller cannot order the two uses, so this waits for the whole device before and after.
    pub(crate) fn around_untracked(
        &self,
        stream: Option<&Stream>,
        spans: &[Span<'_>],
        enqueue: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let escaped = spans.iter().any(|span| span.allocation.entry.has_escaped());
        if !escaped || stream.is_some() || capturing::is_on_this_thread(self) {
            return enqueue();
        }
        self.context.check()?;
        spans.iter().try_for_each(|span| span.allocation.wait_for_untracked())?;
        enqueue()?;
        self.streams.sync()
    }
}
