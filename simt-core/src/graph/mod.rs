//! Captured work, ready to replay. A graph keeps its buffers and modules alive, and each replay is
//! one use of all of them.

mod handles;
mod update;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use simt_types::errors;

use crate::device::{Device, LoadedImage, capturing};
use crate::driver::GraphHandle;
use crate::enqueue::{
    Capture, CaptureGuard, HeldUse, Purpose, Recorded, Recorder, Replays, Step, Stream, Work,
};
use crate::order::{self, Access};
use crate::{Error, Result, panics};
use handles::{Capturing, Executable, walk};
use update::Labelled;

/// A recording of launches, copies and fills.
pub struct Graph {
    executable: Executable,
    /// Only a graph with labels can be updated, so only that keeps its steps.
    labelled: Option<Labelled>,
    /// Each allocation with its strongest access, and whether its first use replaces its contents.
    buffers: Vec<HeldUse>,
    _modules: Vec<Arc<LoadedImage>>,
    branches: usize,
    /// The sequence number of the last replay on its stream, or `u64::MAX`.
    last_replay: AtomicU64,
    /// Why the driver stopped in the middle of an update, if it has.
    damage: Option<Error>,
}

/// Shuts out all further work before the capture ends, however its body does.
struct Closing<'a>(&'a Recorder);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        drop(self.0.close());
    }
}

fn buffers_of(steps: &[Step]) -> Vec<HeldUse> {
    let (mut buffers, mut places) = (Vec::<HeldUse>::new(), HashMap::new());
    for used in steps.iter().flat_map(|step| &step.uses) {
        let place = *places.entry(used.allocation.as_ptr()).or_insert(buffers.len());
        match buffers.get_mut(place) {
            Some(first) => first.access = first.access.max(used.access),
            None => buffers.push(used.clone()),
        }
    }
    buffers
}

impl Graph {
    /// Records the work that `body` gives the device.
    pub fn capture<E: From<Error>>(
        device: &Arc<Device>,
        body: impl FnOnce(Arc<Stream>) -> Result<(), E>,
    ) -> Result<Self, E> {
        capturing::refuse_on_any_device("begin a capture")?;
        let purpose = Purpose::Record(Box::new(Recorder::new(device)?));
        let capture = Capture::new(purpose, Replays::default());
        let recorder = capture.recorder().expect("it was made with one");
        let _alone = device.streams.exclude_device_waits();
        let _guard = CaptureGuard::new(device, &capture)?;
        // SAFETY: the recorder's stream is new and private, and `Closing` goes first.
        let capturing = unsafe { Capturing::begin(&device.context, recorder.stream()) }?;
        let _closing = Closing(recorder);
        body(Stream::on(device, Arc::clone(&device.streams.default), Some(Arc::clone(&capture))))?;

        let Recorded { steps, schedule, labels, modules, temporaries } = recorder.close()?;
        let (recording, reports) = (capturing.end()?, std::mem::take(&mut *capture.replays.lock()));
        let executable = Executable::new(device, &recording, reports)?;
        let (buffers, branches) = (buffers_of(&steps), schedule.branches());
        let labelled = if labels.names().next().is_none() {
            recording.destroy_now(&device.context)?;
            None
        } else {
            let (_capture, reused) = (Arc::clone(&capture), temporaries.reused);
            Some(Labelled { recording, _capture, steps, schedule, labels, reused })
        };
        let (_modules, last_replay) = (modules.into_values().collect(), u64::MAX.into());
        Ok(Self { executable, labelled, buffers, _modules, branches, last_replay, damage: None })
    }

    /// Returns the device that the graph belongs to.
    pub fn device(&self) -> &Arc<Device> {
        &self.executable.device
    }

    /// Returns the driver's handle of the executable graph.
    pub fn raw(&self) -> GraphHandle {
        self.executable.handle
    }

    /// Returns how many branches the capture shared its work out among.
    pub fn branches(&self) -> usize {
        self.branches
    }

    fn check_undamaged(&self) -> Result<()> {
        self.damage.clone().map_or(Ok(()), Err)
    }

    /// Enqueues the recorded work.
    pub fn replay(&self, stream: Option<&Stream>) -> Result<()> {
        // A driver allocates its kernels' local memory at a graph's first launch.
        self.device().with_room(|| self.try_replay(stream))
    }

    fn try_replay(&self, stream: Option<&Stream>) -> Result<()> {
        const ACTION: &str = "replay a graph";
        let Executable { device, handle, replays, reports, nodes, .. } = &self.executable;
        let work = Work::new(&ACTION, stream);
        device.check_work(&work)?;
        work.refuse_in_capture(device, ACTION)?;
        self.check_undamaged()?;
        let uses = || self.buffers.iter().map(HeldUse::borrow);
        let records = uses().map(|used| used.tracked()).chain([(&replays.record, Access::Write)]);
        let timeline = device.timeline_of(stream);
        panics::trim_if_long();
        order::submit(timeline, records.chain(reports.records()), || {
            if uses().any(|used| used.allocation.host_borrows.conflict_with(used.access)) {
                let reason =
                    "while the host is reading or writing one of its buffers; drop that guard";
                return Err(errors::not_allowed(ACTION, reason));
            }
            let number = timeline.latest();
            let repeats = replays.record.was_fast_write(number)
                && self.last_replay.load(Ordering::Relaxed) == number - 1;
            self.last_replay.store(number, Ordering::Relaxed);
            reports.note(device, timeline, uses().map(|used| used.flow()), repeats)?;
            let stream = timeline.raw_stream().handle;
            // SAFETY: the graph keeps all that it uses alive, and this use has been noted in each.
            walk(device, *nodes, ACTION, |driver| unsafe { driver.launch_graph(*handle, stream) })
        })
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "graph over {} buffers on {}", self.buffers.len(), self.device())
    }
}
