//! Owners of the driver's recordings and graphs.

use std::sync::Arc;
use std::thread;

use parking_lot::Mutex;

use crate::Result;
use crate::context::Context;
use crate::device::Device;
use crate::driver::{Driver, DriverResult, GraphHandle, RecordingHandle, StreamHandle};
use crate::enqueue::Replays;
use crate::pool::{Disposal, PoolEntry, WaitScope};

/// The stack that a driver may take from its caller to walk a graph, beside its usual needs.
const SPARE_STACK_BYTES: usize = 1 << 20;

/// Makes a call that walks a graph of this many nodes, on a thread of its own if it needs the stack.
pub(super) fn walk<T: Send>(
    device: &Device,
    nodes: usize,
    action: &'static str,
    call: impl FnOnce(&dyn Driver) -> DriverResult<T> + Send,
) -> Result<T> {
    let bytes = nodes * device.context.driver().graph_limits().stack_bytes_per_node;
    let call = || device.context.call(&action, call);
    if bytes <= SPARE_STACK_BYTES {
        return call();
    }
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(bytes + SPARE_STACK_BYTES);
        let spawned = builder.spawn_scoped(scope, call);
        spawned.map_err(|_| device.out_of_memory("host", bytes))?.join().expect("no driver unwinds")
    })
}

/// A stream that is capturing. However it goes, the driver's capture ends.
pub(super) struct Capturing<'a> {
    context: &'a Arc<Context>,
    /// `None` once the driver has been asked to end the capture.
    stream: Option<StreamHandle>,
}

impl<'a> Capturing<'a> {
    /// # Safety
    ///
    /// The stream must be new and private. It must outlive the result, and get no work as that goes.
    pub unsafe fn begin(context: &'a Arc<Context>, stream: StreamHandle) -> Result<Self> {
        // SAFETY: the caller's promise.
        context.call(&"begin a capture", |driver| unsafe { driver.begin_capture(stream) })?;
        Ok(Self { context, stream: Some(stream) })
    }

    pub fn end(mut self) -> Result<Recording> {
        let handle = self.context.call(&"end a capture", |driver| {
            // SAFETY: the stream is capturing, and gets no more work.
            unsafe { driver.end_capture(self.stream.take().expect("a capture ends once")) }
        })?;
        Ok(Recording { context: Some(Arc::clone(self.context)), handle })
    }
}

impl Drop for Capturing<'_> {
    /// A capture that is left open fails every later wait for the device.
    fn drop(&mut self) {
        if let Some(stream) = self.stream {
            // SAFETY: as in `end`, and the recording has no other owner.
            self.context.clean_up(|d| unsafe { d.destroy_recording(d.end_capture(stream)?) });
        }
    }
}

pub(super) struct Recording {
    /// `None` once the recording has been destroyed.
    context: Option<Arc<Context>>,
    pub handle: RecordingHandle,
}

impl Recording {
    /// Destroys the recording on this thread, so that this cannot overlap a launch of its graph.
    pub fn destroy_now(mut self, context: &Context) -> Result<()> {
        context.call(&"make a graph", |driver| {
            self.context = None;
            // SAFETY: the recording has no other owner, and no work runs from it.
            unsafe { driver.destroy_recording(self.handle) }
        })
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let (Some(context), handle) = (&self.context, self.handle) {
            // SAFETY: as in `destroy_now`.
            context.clean_up_later(move |driver| unsafe { driver.destroy_recording(handle) });
        }
    }
}

/// A graph of the driver's, which is destroyed after its last replay.
pub(super) struct Executable {
    pub device: Arc<Device>,
    pub handle: GraphHandle,
    /// Each replay counts as a write of this, since a graph cannot run beside itself.
    pub replays: Arc<PoolEntry>,
    /// Drivers do not guard a recording against threads, so no graph of it is destroyed while it is
    /// being changed or copied.
    pub recording_lock: Arc<Mutex<()>>,
    pub nodes: usize,
    /// How many of its launches have been updated.
    pub updates: usize,
    /// How its Rust kernels report panics.
    pub reports: Replays,
}

impl Executable {
    pub fn new(device: &Arc<Device>, recording: &Recording, reports: Replays) -> Result<Self> {
        // SAFETY: the recording is alive.
        let count = |driver: &dyn Driver| unsafe { driver.node_count(recording.handle) };
        let nodes = device.with_room(|| device.context.call(&"make a graph", count))?;
        let (replays, recording_lock) = Default::default();
        let handle = instantiate(device, recording, nodes, &recording_lock)?;
        Ok(Self {
            device: Arc::clone(device),
            handle,
            replays,
            recording_lock,
            nodes,
            updates: 0,
            reports,
        })
    }

    /// Makes the graph again, from its recording as that is now.
    pub fn renew(&mut self, recording: &Recording) -> Result<()> {
        *self = Self {
            handle: instantiate(&self.device, recording, self.nodes, &self.recording_lock)?,
            device: Arc::clone(&self.device),
            replays: Arc::clone(&self.replays),
            recording_lock: Arc::clone(&self.recording_lock),
            nodes: self.nodes,
            updates: 0,
            reports: self.reports.clone(),
        };
        Ok(())
    }
}

fn instantiate(
    device: &Device,
    recording: &Recording,
    nodes: usize,
    lock: &Arc<Mutex<()>>,
) -> Result<GraphHandle> {
    // Making room waits for the reaper, so the lock is held only for the call.
    let call = |driver: &dyn Driver| {
        let _alone = lock.lock();
        // SAFETY: the recording is alive.
        unsafe { driver.instantiate(recording.handle) }
    };
    device.with_room(|| walk(device, nodes, "make a graph", call))
}

impl Drop for Executable {
    fn drop(&mut self) {
        let (handle, replays) = (self.handle, vec![Arc::clone(&self.replays)]);
        let (reports, lock) = (std::mem::take(&mut self.reports), Arc::clone(&self.recording_lock));
        let destroy = move |driver: &dyn Driver| {
            drop(reports);
            let _alone = lock.lock();
            // SAFETY: the graph has no owner any more, and the disposal has seen its last replay end.
            unsafe { driver.destroy_graph(handle) }
        };
        Disposal::new(&self.device.streams, replays, WaitScope::Nothing, Box::new(destroy))
            .defer(false);
    }
}
