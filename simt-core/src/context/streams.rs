//! The streams of one device as the tracker sees them, and waiting for all of them.

use std::sync::{Arc, LazyLock};

use parking_lot::{Mutex, RwLock, RwLockWriteGuard};
use simt_types::errors;

use super::relay::{Relay, Relays};
use super::{Context, Ownership};
use crate::driver::{EventHandle, EventKind, FailureKind, StreamHandle};
use crate::panics::{PoisonState, Progress};
use crate::{Error, Result, order};

pub(crate) type Timeline = order::Timeline<RawStream>;
pub(crate) type Record = order::Record<RawStream>;
pub(crate) type SyncPoint = order::SyncPoint<RawStream>;
pub(crate) type Held<'a> = order::Held<'a, RawStream>;

/// A driver's stream, with the events that the tracker has made for it.
pub(crate) struct RawStream {
    pub context: Arc<Context>,
    pub handle: StreamHandle,
    pub ownership: Ownership,
    /// Whether the stream's work depends on a panic.
    pub poison_state: PoisonState,
    events: Mutex<Vec<EventHandle>>,
    /// Where the events are recorded, if they must not depend on the stream itself.
    relay: Option<Arc<Relay>>,
}

impl RawStream {
    pub fn new(context: &Arc<Context>, handle: StreamHandle, ownership: Ownership) -> Self {
        let (context, events) = (Arc::clone(context), Mutex::default());
        Self {
            context,
            handle,
            ownership,
            poison_state: PoisonState::default(),
            events,
            relay: None,
        }
    }

    /// Returns whether an event that is recorded on the stream itself could not be waited for
    /// later.
    pub fn is_relayed(&self) -> bool {
        self.relay.is_some()
    }

    /// Makes a stream that is destroyed when this is dropped.
    pub fn create(context: &Arc<Context>, priority: i32) -> Result<Self> {
        // SAFETY: `call` makes the device current.
        let handle =
            context.create(&"create a stream", |d| unsafe { d.create_stream(priority) })?;
        Ok(Self::new(context, handle, Ownership::Owned))
    }

    /// Waits for the stream's work, other libraries' included.
    pub fn sync(&self) -> Result<()> {
        // SAFETY: `self` keeps the stream alive.
        let sync = |d: &dyn crate::driver::Driver| unsafe { d.sync_stream(self.handle) };
        self.context.call_even_if_faulted(&"wait for a stream", sync)
    }

    /// Returns whether the stream's work, other libraries' included, is done.
    pub fn is_done(&self) -> Result<bool> {
        // SAFETY: `self` keeps the stream alive.
        self.context
            .call(&"ask whether a stream is done", |d| unsafe { d.query_stream(self.handle) })
    }
}

const ORDER: &str = "order work across streams";

impl order::TrackedStream for RawStream {
    type Event = EventHandle;
    type Error = Error;

    fn new_event(&self) -> Result<EventHandle> {
        let kind = EventKind::Untimed;
        // SAFETY: the call makes the device current.
        let event =
            self.context.call_even_if_faulted(&ORDER, |d| unsafe { d.create_event(kind) })?;
        self.events.lock().push(event);
        Ok(event)
    }

    fn record(&self, event: EventHandle) -> Result<()> {
        if let Some(relay) = &self.relay {
            return relay.record(&self.context, self.handle, event);
        }
        // SAFETY: `self` keeps its stream and its events alive.
        self.context.call_even_if_faulted(&ORDER, |d| unsafe { d.record_event(event, self.handle) })
    }

    fn wait_for(&self, event: EventHandle) -> Result<()> {
        // SAFETY: the tracker holds the timeline that owns the event.
        self.context.call(&ORDER, |d| unsafe { d.wait_event(self.handle, event) })
    }

    fn sync_event(&self, event: EventHandle) -> Result<()> {
        // SAFETY: `self` keeps its events alive.
        self.context.call_even_if_faulted(&"wait for a buffer", |d| unsafe { d.sync_event(event) })
    }

    fn query_event(&self, event: EventHandle) -> Result<bool> {
        // SAFETY: `self` keeps its events alive.
        self.context.call(&ORDER, |d| unsafe { d.query_event(event) })
    }

    fn lacked_memory(error: &Error) -> bool {
        errors::is_refusal(error, FailureKind::OutOfMemory)
    }
}

impl Drop for RawStream {
    fn drop(&mut self) {
        for event in self.events.get_mut().drain(..) {
            // SAFETY: the `RawStream` owned the event, and is gone.
            self.context.clean_up_later(move |d| unsafe { d.destroy_event(event) });
        }
        if self.ownership == Ownership::Owned {
            let handle = self.handle;
            // SAFETY: the `RawStream` owned the stream, and is gone.
            self.context.clean_up_later(move |d| unsafe { d.destroy_stream(handle) });
        }
    }
}

/// Every stream of a device that may have work pending.
pub(crate) struct Streams {
    pub context: Arc<Context>,
    /// The driver's null stream.
    pub default: Arc<Timeline>,
    all: Mutex<Vec<Arc<Timeline>>>,
    relays: Relays,
    /// A device-wide wait invalidates a capture on any thread, so the two exclude each other.
    capture_gate: Arc<RwLock<()>>,
}

impl Streams {
    pub fn new(context: &Arc<Context>) -> Arc<Self> {
        let null = RawStream::new(context, StreamHandle::default(), Ownership::Borrowed);
        let default = Arc::new(Timeline::new(null));
        let all = Mutex::new(vec![Arc::clone(&default)]);
        static SHARED_GATE: LazyLock<Arc<RwLock<()>>> = LazyLock::new(Arc::default);
        let is_shared = context.driver().quirks().device_waits_ruin_every_capture;
        let capture_gate = if is_shared { Arc::clone(&SHARED_GATE) } else { Arc::default() };
        let (context, relays) = (Arc::clone(context), Relays::default());
        Arc::new(Self { context, default, all, relays, capture_gate })
    }

    pub fn add(&self, mut raw_stream: RawStream) -> Arc<Timeline> {
        let is_borrowed = raw_stream.ownership == Ownership::Borrowed;
        if is_borrowed && self.context.driver().quirks().events_need_their_stream {
            raw_stream.relay = Some(self.relays.following(raw_stream.handle));
        }
        let timeline = Arc::new(Timeline::new(raw_stream));
        self.all.lock().push(Arc::clone(&timeline));
        timeline
    }

    /// Returns an id that tells this device's jobs from others' on the reaper.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Forgets a stream that will get no more work and returns true, unless it is still busy.
    pub fn retire(&self, timeline: &Arc<Timeline>) -> bool {
        let (raw_stream, tail) = (timeline.raw_stream(), SyncPoint::tail_of(Arc::clone(timeline)));
        let done = match raw_stream.ownership {
            Ownership::Owned => raw_stream.is_done(),
            Ownership::Borrowed => tail.poll(),
        };
        if let Ok(true) = done {
            timeline.set_finished(tail.number);
            self.all.lock().retain(|other| !Arc::ptr_eq(other, timeline));
        }
        // A stream whose query fails stays in the list, and is dropped with the device.
        !matches!(done, Ok(false))
    }

    /// Returns the work that simt has enqueued so far.
    pub fn tails(&self) -> Vec<SyncPoint> {
        let all = self.all.lock().clone();
        all.into_iter().map(SyncPoint::tail_of).collect()
    }

    /// Waits for the streams that simt knows, with other libraries' work on those that it made.
    pub fn sync_known(&self) -> Result<()> {
        self.tails().iter().try_for_each(|tail| {
            let raw_stream = tail.timeline.raw_stream();
            // The owner of a borrowed stream may have destroyed it since.
            if raw_stream.ownership == Ownership::Borrowed
                && !Arc::ptr_eq(&tail.timeline, &self.default)
            {
                return tail.wait();
            }
            raw_stream.sync().map(|()| tail.timeline.set_finished(tail.number))
        })
    }

    /// Waits for the whole device and returns true, unless a capture forbids that.
    pub fn sync_whole(&self) -> Result<bool> {
        let Some(_no_capture) = self.capture_gate.try_read() else { return Ok(false) };
        let tails = self.tails();
        // SAFETY: the call makes the device current.
        let sync = |d: &dyn crate::driver::Driver| unsafe { d.sync_device() };
        self.context.call_even_if_faulted(&"wait for the device", sync)?;
        tails.iter().for_each(|tail| tail.timeline.set_finished(tail.number));
        Ok(true)
    }

    /// Waits for the whole device; or during a capture, for the streams that simt knows.
    pub fn sync(&self) -> Result<()> {
        if self.sync_whole()? { Ok(()) } else { self.sync_known() }
    }

    /// Returns whether a capture, on any thread, forbids waiting for the whole device.
    pub fn is_capturing(&self) -> bool {
        self.capture_gate.is_locked_exclusive()
    }

    /// Blocks device-wide waits and other captures until the guard is dropped.
    pub fn exclude_device_waits(&self) -> RwLockWriteGuard<'_, ()> {
        self.capture_gate.write()
    }
}

impl Progress for Timeline {
    #[inline]
    fn poison_state(&self) -> &PoisonState {
        &self.raw_stream().poison_state
    }

    fn tail(&self) -> u64 {
        Timeline::tail(self)
    }

    fn finished(&self) -> u64 {
        Timeline::finished(self)
    }

    fn poll_up_to(&self, last: u64) -> u64 {
        loop {
            let finished = self.finished();
            if finished >= last {
                return finished;
            }
            match self.try_poll(finished + 1) {
                Ok(()) if self.has_finished(finished + 1) => {}
                // Every wait for this work returns the fault.
                Err(error) if error.is_fault() => return last,
                Ok(()) | Err(_) => return finished,
            }
        }
    }
}
