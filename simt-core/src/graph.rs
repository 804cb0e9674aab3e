//! Captured work, ready to replay. A graph keeps its buffers and modules alive, and each replay is
//! one use of all of them.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use simt_types::errors;
use smallvec::SmallVec;

use crate::context::RawStream;
use crate::device::{Device, capturing};
use crate::driver::{Driver, GraphHandle};
use crate::enqueue::{Capture, CaptureGuard, Captured, Stream, Work};
use crate::memory::Use;
use crate::order::{self, Access};
use crate::pool::{Disposal, PoolEntry, WaitScope};
use crate::{Error, Result, panics};

/// A recording of launches, copies and fills.
pub struct Graph {
    device: Arc<Device>,
    handle: GraphHandle,
    captured: Captured,
    /// Each replay counts as a write of this, since a graph cannot run beside itself.
    replays: Arc<PoolEntry>,
    /// The sequence number of the last replay on its stream.
    last_replay: AtomicU64,
}

/// A stream that is capturing. However the closure ends, the driver's capture ends too.
struct Recording<'a> {
    device: &'a Arc<Device>,
    capture: &'a Capture,
}

impl Recording<'_> {
    fn finish(&self) -> Option<Result<Graph>> {
        let captured = self.capture.close()?;
        let (context, asked) = (&self.device.context, std::cell::Cell::new(false));
        let end = |driver: &dyn Driver| {
            asked.set(true);
            // SAFETY: the stream is capturing, and `close` has shut out all further work.
            unsafe { driver.end_capture(self.capture.stream()) }
        };
        let handle = context.call_even_if_faulted(&"end a capture", end);
        if !asked.get() {
            // A capture that is left open fails every later wait for the device.
            // SAFETY: the graph is new, and has no other owner.
            context.clean_up(|driver| unsafe { driver.destroy_graph(end(driver)?) });
        }
        let (device, replays) = (Arc::clone(self.device), Arc::default());
        Some(handle.map(|handle| Graph {
            device,
            handle,
            captured,
            replays,
            last_replay: 0.into(),
        }))
    }
}

impl Drop for Recording<'_> {
    fn drop(&mut self) {
        self.finish();
    }
}

impl Graph {
    /// Records the work that `body` gives the device.
    pub fn capture<E: From<Error>>(
        device: &Arc<Device>,
        body: impl FnOnce(Arc<Stream>) -> Result<(), E>,
    ) -> Result<Self, E> {
        capturing::refuse_on_any_device("begin a capture")?;
        // A failed capture can leave its stream unusable, so each has a new one.
        let capture = Capture::new(RawStream::create(&device.context, 0)?);
        let _alone = device.streams.exclude_device_waits();
        let _guard = CaptureGuard::new(device, &capture)?;
        // SAFETY: the stream is new and private.
        let begin = |driver: &dyn Driver| unsafe { driver.begin_capture(capture.stream()) };
        device.context.call(&"begin a capture", begin)?;
        let recording = Recording { device, capture: &capture };
        body(Stream::on(device, Arc::clone(&device.streams.default), Some(Arc::clone(&capture))))?;
        Ok(recording.finish().expect("only the recording closes its capture")?)
    }

    /// Returns the device that the graph belongs to.
    pub fn device(&self) -> &Arc<Device> {
        &self.device
    }

    /// Returns the driver's handle of the executable graph.
    pub fn raw(&self) -> GraphHandle {
        self.handle
    }

    /// Enqueues the recorded work.
    pub fn replay(&self, stream: Option<&Stream>) -> Result<()> {
        const ACTION: &str = "replay a graph";
        let (device, work) = (&*self.device, Work::new(&ACTION, stream));
        device.check_work(&work)?;
        work.refuse_in_capture(device, ACTION)?;
        let buffers = self.captured.buffers.iter();
        let uses: SmallVec<[_; 16]> = buffers
            .map(|&(ref allocation, access, replaces)| Use { allocation, access, replaces })
            .collect();
        let records =
            uses.iter().map(|used| used.tracked()).chain([(&self.replays.record, Access::Write)]);
        let (timeline, reports) = (device.timeline_of(stream), &self.captured.replays);
        panics::trim_if_long();
        order::submit(timeline, records.chain(reports.records()), || {
            if uses.iter().any(|used| used.allocation.host_borrows.conflict_with(used.access)) {
                let reason =
                    "while the host is reading or writing one of its buffers; drop that guard";
                return Err(errors::not_allowed(ACTION, reason));
            }
            let number = timeline.latest();
            let repeats = self.replays.record.was_fast_write(number)
                && self.last_replay.load(Ordering::Relaxed) + 1 == number;
            self.last_replay.store(number, Ordering::Relaxed);
            reports.note(device, timeline, uses.iter().map(|used| used.flow()), repeats)?;
            let stream = timeline.raw_stream().handle;
            // SAFETY: the graph keeps all that it uses alive, and this use has been noted in each.
            device.context.call(&ACTION, |d| unsafe { d.launch_graph(self.handle, stream) })
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let (handle, replays) = (self.handle, vec![Arc::clone(&self.replays)]);
        let reports = std::mem::take(&mut self.captured.replays);
        let destroy = move |driver: &dyn Driver| {
            drop(reports);
            // SAFETY: the graph has no owner any more, and the disposal has seen its last replay end.
            unsafe { driver.destroy_graph(handle) }
        };
        Disposal::new(&self.device.streams, replays, WaitScope::Nothing, Box::new(destroy))
            .defer(false);
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "graph over {} buffers on {}", self.captured.buffers.len(), self.device)
    }
}
