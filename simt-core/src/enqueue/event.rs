//! Events as users hold them. One is recorded as it is made and never again, so it always stands
//! for the same work.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Completion, Priority, Stream, Work};
use crate::context::{Ownership, Timeline};
use crate::device::Device;
use crate::driver::{EventHandle, EventKind};
use crate::order::TrackedStream as _;
use crate::panics::PanicCheck;
use crate::{Error, Result};

/// A point in a stream.
pub struct Event {
    device: Arc<Device>,
    handle: EventHandle,
    /// The same point on a borrowed stream's relay. If this is set, `handle` is only used for
    /// timing.
    relayed: Option<EventHandle>,
    ownership: Ownership,
    /// The work that the tracker can forget once the event has happened. The timeline also keeps
    /// the stream alive, since HIP reads an event's stream whenever it is asked about the event.
    after: Option<(Arc<Timeline>, u64)>,
    pub(super) panic_check: PanicCheck,
}

impl Event {
    /// Marks the stream's work so far.
    pub fn record(stream: &Stream) -> Result<Self> {
        const ACTION: &str = "record an event";
        stream.refuse_in_capture(ACTION)?;
        let (device, timeline) = (stream.device(), stream.timeline());
        // SAFETY: `call` makes the device current.
        let attempt = |kind| device.context.create(&ACTION, |d| unsafe { d.create_event(kind) });
        let create = |kind| device.with_room(|| attempt(kind));
        let handle = create(EventKind::Timed)?;
        let mut event = Self {
            device: Arc::clone(device),
            handle,
            relayed: None,
            ownership: Ownership::Owned,
            panic_check: PanicCheck::of(timeline),
            after: Some((Arc::clone(timeline), timeline.tail())),
        };
        device.enqueue(&Work::new(&ACTION, Some(stream)), &[], |driver, stream| {
            // SAFETY: the event was just made on this device.
            unsafe { driver.record_event(handle, stream) }
        })?;
        if timeline.raw_stream().is_relayed() {
            let relayed = *event.relayed.insert(create(EventKind::Untimed)?);
            timeline.raw_stream().record(relayed)?;
        }
        Ok(event)
    }

    /// Wraps an event that another library made.
    ///
    /// # Safety
    ///
    /// It must be an event of this device. A borrowed one must outlive the result, and on HIP so
    /// must the stream that it is recorded on.
    pub unsafe fn from_raw(
        device: &Arc<Device>,
        handle: EventHandle,
        ownership: Ownership,
    ) -> Self {
        let (device, panic_check) = (Arc::clone(device), PanicCheck::default());
        Self { device, handle, relayed: None, ownership, after: None, panic_check }
    }

    /// Returns the device that the event belongs to.
    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// Returns the driver's handle.
    pub fn raw(&self) -> EventHandle {
        self.handle
    }

    /// Returns the handle to wait for or to query.
    pub(super) fn awaitable(&self) -> EventHandle {
        self.relayed.unwrap_or(self.handle)
    }

    /// Waits for the event.
    pub fn sync(&self) -> Result<()> {
        const ACTION: &str = "wait for an event";
        self.device.wait(ACTION, || {
            // SAFETY: `self` keeps the event alive.
            self.device.context.call(&ACTION, |d| unsafe { d.sync_event(self.awaitable()) })?;
            self.has_happened()
        })
    }

    /// Returns whether the event has completed.
    pub fn is_done(&self) -> Result<bool> {
        const ACTION: &str = "ask whether an event has happened";
        self.device.wait(ACTION, || {
            // SAFETY: `self` keeps the event alive.
            let done = self
                .device
                .context
                .call(&ACTION, |d| unsafe { d.query_event(self.awaitable()) })?;
            if done {
                self.has_happened()?;
            }
            Ok(done)
        })
    }

    /// Tells the tracker, and returns any panic that the work depends on.
    fn has_happened(&self) -> Result<()> {
        if let Some((timeline, number)) = &self.after {
            timeline.set_finished(*number);
        }
        self.panic_check.check()
    }

    /// Returns a future that completes with the event.
    pub fn completion(&self) -> Result<Completion> {
        // A callback on the event's own stream would wait for whatever followed the event too.
        let watcher = Stream::new(&self.device, Priority::Normal)?;
        watcher.wait_for(self)?;
        watcher.completion(None)
    }

    /// Waits for both events, and returns the device's time from `start` to this one.
    pub fn elapsed_since(&self, start: &Self) -> Result<Duration> {
        const ACTION: &str = "measure the time between events";
        self.device.check_owns("event", &start.device)?;
        start.sync()?;
        self.sync()?;
        // SAFETY: both events are alive, on this device, and have happened.
        let ms = self
            .device
            .context
            .call(&ACTION, |d| unsafe { d.elapsed_ms(start.handle, self.handle) })?;
        Duration::try_from_secs_f64(f64::from(ms) / 1e3).map_err(|_| {
            Error::invalid_argument(ACTION, format!("the start came {} ms after the end", -ms))
        })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let owned = (self.ownership == Ownership::Owned).then_some(self.handle);
        for handle in owned.into_iter().chain(self.relayed) {
            // SAFETY: this was the event's one owner.
            self.device.context.clean_up_later(move |d| unsafe { d.destroy_event(handle) });
        }
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "event {:#x} on {}", self.handle.0, self.device)
    }
}
