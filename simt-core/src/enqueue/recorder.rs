//! Records work on one private stream, each piece after only the work that it must follow.
//!
//! Between two calls the stream's tails follow all the work so far. So what another library enqueues
//! there keeps its place in program order. It shows as a change of the tails, and becomes a barrier.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use parking_lot::Mutex;
use simt_types::errors;

use super::step::{HeldUse, LaunchKind, Step};
use super::temporaries::Temporaries;
use crate::Result;
use crate::context::RawStream;
use crate::device::{Device, LoadedImage};
use crate::driver::{NodeHandle, StreamHandle};
use crate::memory::{Region, Use};
use crate::schedule::{Latest, Place, Schedule, StepId};

const ACTION: &str = "record a graph's dependencies";

pub(crate) struct Recorder {
    device: Arc<Device>,
    raw_stream: RawStream,
    /// An error once the capture has ended, or the driver has failed to keep up with the schedule.
    recorded: Mutex<Result<Recorded>>,
}

/// The launches that have each label.
#[derive(Default)]
pub(crate) struct Labels {
    /// The step of each launch, or `None` for one with no blocks.
    launches: Vec<Option<usize>>,
    /// Each label, with its places in `launches`.
    places: BTreeMap<String, BTreeSet<usize>>,
}

impl Labels {
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.places.keys()
    }

    /// Returns the steps of a label's launches, in order.
    pub fn steps_of(&self, label: &str) -> Option<Vec<Option<usize>>> {
        Some(self.places.get(label)?.iter().map(|&place| self.launches[place]).collect())
    }
}

/// The work so far.
pub(crate) struct Recorded {
    pub steps: Vec<Step>,
    pub schedule: Schedule,
    pub labels: Labels,
    /// The code of the launches, by address.
    pub modules: BTreeMap<usize, Arc<LoadedImage>>,
    pub temporaries: Temporaries,
}

impl Recorded {
    /// Returns the nodes that these steps end with, sorted.
    fn tails_of(&self, steps: &Latest) -> Vec<NodeHandle> {
        sorted(steps.iter().flat_map(|id| self.step(id).tails.iter().copied()).collect())
    }

    fn frontier(&self) -> Vec<NodeHandle> {
        self.tails_of(self.schedule.frontier())
    }

    fn step(&self, id: StepId) -> &Step {
        &self.steps[id.index as usize]
    }

    fn push(&mut self, place: Place, step: Step) {
        self.schedule.push(place, step.extents());
        self.labels.launches.extend(step.launch.map(|_| Some(self.steps.len())));
        self.temporaries.note(&step);
        self.steps.push(step);
    }

    /// Returns the launch whose end a step in this place gains the most from not waiting for.
    fn last_launch_before(&self, place: &Place) -> Option<NodeHandle> {
        let is_launch = |&id: &StepId| self.step(id).launch.is_some_and(|kind| !kind.cooperative);
        self.step(self.schedule.deepest(place.after.iter().filter(is_launch))?)
            .tails
            .first()
            .copied()
    }
}

fn sorted(mut nodes: Vec<NodeHandle>) -> Vec<NodeHandle> {
    nodes.sort_unstable_by_key(|node| node.0);
    nodes
}

impl Recorder {
    /// Makes a recorder whose stream is not capturing yet.
    pub fn new(device: &Arc<Device>) -> Result<Self> {
        // A failed capture can leave its stream unusable, so each has a new one.
        let raw_stream = device.with_room(|| RawStream::create(&device.context, 0))?;
        let schedule = Schedule::new(device.context.driver().graph_limits().branches);
        let (steps, labels, modules, temporaries) = Default::default();
        let recorded = Mutex::new(Ok(Recorded { steps, schedule, labels, modules, temporaries }));
        Ok(Self { device: Arc::clone(device), raw_stream, recorded })
    }

    pub fn stream(&self) -> StreamHandle {
        self.raw_stream.handle
    }

    /// Has `call` put a piece of work on the stream. The device is current.
    pub fn add(
        &self,
        uses: &[Use<'_>],
        launch: Option<LaunchKind>,
        module: Option<&Arc<LoadedImage>>,
        call: impl FnOnce(StreamHandle) -> Result<()>,
    ) -> Result<()> {
        let mut guard = self.recorded.lock();
        let recorded = guard.as_mut().map_err(|error| error.clone())?;
        recorded.modules.extend(module.map(|code| (Arc::as_ptr(code).addr(), Arc::clone(code))));
        let step = Step { uses: HeldUse::all(uses), launch, ..Step::default() };
        let added = self.prepare(recorded, &step).and_then(|place| {
            let called = call(self.stream());
            self.finish(recorded, place, step).map(|()| called)
        });
        added.inspect_err(|error| *guard = Err(error.clone()))?
    }

    /// Makes a step of any work that another library has enqueued, and returns the stream's tails.
    fn catch_up(&self, recorded: &mut Recorded) -> Result<Vec<NodeHandle>> {
        let tails = self.tails()?;
        if tails != recorded.frontier() {
            let foreign = Step { tails: tails[..].into(), ..Step::default() };
            recorded.push(recorded.schedule.place_barrier(), foreign);
        }
        Ok(tails)
    }

    /// Places a step, and makes the stream's next node wait as it must.
    fn prepare(&self, recorded: &mut Recorded, step: &Step) -> Result<Place> {
        let tails = self.catch_up(recorded)?;
        let limits = self.device.context.driver().graph_limits();
        let may_branch = recorded.steps.len() < limits.branching_steps
            && step.launch.is_none_or(|kind| kind.is_tracked && !kind.cooperative);
        let place = match may_branch {
            true => recorded.schedule.place(step.extents()),
            false => recorded.schedule.place_barrier(),
        };
        let after = recorded.tails_of(&place.after);
        let starts_early = step.launch.is_some_and(|kind| kind.starts_early);
        let programmatic = recorded.last_launch_before(&place).filter(|_| starts_early);
        if after != tails || programmatic.is_some() {
            self.set_tails(&after, programmatic)?;
        }
        Ok(place)
    }

    /// Notes the nodes that the step has made, and joins the branches again.
    fn finish(&self, recorded: &mut Recorded, place: Place, step: Step) -> Result<()> {
        let tails = self.tails()?;
        let made_no_node = tails == recorded.tails_of(&place.after);
        // Only a launch that failed can have left a tail programmatic.
        let must_reset = made_no_node && step.launch.is_some_and(|kind| kind.starts_early);
        if made_no_node {
            let step = Step { tails: recorded.frontier().into(), launch: None, ..step };
            recorded.push(recorded.schedule.place_barrier(), step);
        } else {
            recorded.push(place, Step { tails: tails[..].into(), ..step });
        }
        let frontier = recorded.frontier();
        if frontier != tails || must_reset { self.set_tails(&frontier, None) } else { Ok(()) }
    }

    fn tails(&self) -> Result<Vec<NodeHandle>> {
        let context = &self.device.context;
        // SAFETY: the device is current, and the stream captures until `close`.
        let tails = unsafe { context.driver().tails(self.stream()) };
        tails.map(sorted).map_err(|failure| context.error(&ACTION, failure))
    }

    fn set_tails(&self, tails: &[NodeHandle], programmatic: Option<NodeHandle>) -> Result<()> {
        let context = &self.device.context;
        // SAFETY: as in `tails`, which gave these nodes. Only a kernel that waits starts early.
        let set = unsafe { context.driver().set_tails(self.stream(), tails, programmatic) };
        set.map_err(|failure| context.error(&ACTION, failure))
    }

    /// Returns device memory that each replay starts afresh: a dropped buffer's, or else `allocate`'s.
    pub fn temporary(
        &self,
        bytes: usize,
        is_scratch: bool,
        allocate: &dyn Fn() -> Result<Region>,
    ) -> Result<Region> {
        if let Ok(recorded) = &mut *self.recorded.lock() {
            if !is_scratch {
                let _bound = self.device.context.bind()?;
                self.catch_up(recorded)?;
            }
            let step = recorded.steps.len();
            if let Some(region) = recorded.temporaries.reuse(bytes, is_scratch, step) {
                return Ok(region);
            }
        }
        let region = allocate()?;
        self.recorded.lock().iter_mut().for_each(|recorded| recorded.temporaries.add(&region));
        Ok(region)
    }

    pub fn add_empty_launch(&self) {
        self.recorded.lock().iter_mut().for_each(|recorded| recorded.labels.launches.push(None));
    }

    /// Runs `body`, and gives the launches that it adds this label.
    pub fn label<R>(&self, label: &str, body: impl FnOnce() -> R) -> R {
        let first = self.recorded.lock().as_ref().map_or(0, |so_far| so_far.labels.launches.len());
        let value = body();
        if let Ok(Recorded { labels, .. }) = &mut *self.recorded.lock() {
            labels.places.entry(label.to_owned()).or_default().extend(first..labels.launches.len());
        }
        value
    }

    /// Refuses all further work, and returns what was recorded.
    pub fn close(&self) -> Result<Recorded> {
        let reason = "after the capture has ended; use another stream";
        let ended = errors::not_allowed("use a capture's stream", reason);
        std::mem::replace(&mut *self.recorded.lock(), Err(ended))
    }
}
