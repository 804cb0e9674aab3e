//! Changing a graph's launches without capturing again.

use std::collections::HashSet;
use std::ffi::c_void;
use std::sync::Arc;

use parking_lot::Mutex;

use super::handles::{Executable, Recording};
use super::{Graph, buffers_of};
use crate::device::capturing;
use crate::driver::{Driver, DriverResult, Launch, NodeHandle};
use crate::enqueue::{
    Capture, CaptureGuard, HeldUse, Labels, LaunchKind, Purpose, Replacement, Reused, Step,
};
use crate::schedule::Schedule;
use crate::{Error, Result};

const ACTION: &str = "update a graph";

/// What it takes to update a graph.
pub(super) struct Labelled {
    pub recording: Recording,
    /// Keeps the capture's stream, which a driver may look at whenever it makes a graph of the recording.
    pub _capture: Arc<Capture>,
    pub steps: Vec<Step>,
    pub schedule: Schedule,
    pub labels: Labels,
    pub reused: Reused,
}

impl Graph {
    /// Puts the launches that `body` makes in the place of those with this label, one for one.
    pub fn update<E: From<Error>>(
        &mut self,
        label: &str,
        body: impl FnOnce() -> Result<(), E>,
    ) -> Result<(), E> {
        capturing::refuse_on_any_device(ACTION)?;
        self.check_undamaged()?;
        let indices = self.labelled.as_ref().and_then(|labelled| labelled.labels.steps_of(label));
        let (Some(labelled), Some(indices)) = (&mut self.labelled, indices) else {
            let known = Vec::from_iter(self.labelled.iter().flat_map(|l| l.labels.names()));
            return Err(refusal(label, format!("the graph's labels are {known:?}")).into());
        };
        let executable = &mut self.executable;
        let capture = Capture::new(Purpose::Update(Mutex::default()), executable.reports.clone());
        let guard = CaptureGuard::new(&executable.device, &capture)?;
        body()?;
        drop(guard);
        let Some(Capture { purpose: Purpose::Update(launches), replays }) =
            Arc::into_inner(capture)
        else {
            unreachable!("no stream holds the capture of an update")
        };
        let changes =
            labelled.pair_up(indices, launches.into_inner()).map_err(|why| refusal(label, why))?;

        executable.reports = replays.into_inner();
        for (index, new) in &changes {
            if let Some(site) =
                labelled.steps[*index].launch.replace(new.kind).and_then(|old| old.site)
            {
                executable.reports.remove(site);
                // The next replay cannot share the last one's word, which has other sites.
                *self.last_replay.get_mut() = u64::MAX;
            }
        }
        let has_moved = labelled.take_uses(&changes);
        if has_moved {
            self.buffers = buffers_of(&labelled.steps);
            labelled.reused.release_unused();
            *self.last_replay.get_mut() = u64::MAX;
        }
        let applied = labelled.apply(executable, &changes, has_moved);
        Ok(applied.inspect_err(|error| self.damage = Some(error.clone()))?)
    }
}

fn refusal(label: &str, reason: String) -> Error {
    Error::invalid_argument(format!("update the launches labelled {label:?}"), reason)
}

impl Labelled {
    /// Returns each launch with the index of the step that it replaces, if they all match.
    fn pair_up(
        &self,
        indices: Vec<Option<usize>>,
        launches: Vec<Option<Replacement>>,
    ) -> Result<Vec<(usize, Replacement)>, String> {
        let (had, made, mut pairs) = (indices.len(), launches.len(), Vec::new());
        for (number, pair) in (1..).zip(indices.into_iter().zip(launches)) {
            let (index, new) = match pair {
                (Some(index), Some(new)) => (index, new),
                (None, None) => continue,
                _ => {
                    return Err(format!(
                        "launch {number} has blocks in only one of the graph and the update"
                    ));
                }
            };
            if new.uses.iter().any(|used| self.reused.is_taken_at(index, used)) {
                return Err(format!(
                    "launch {number} is given a buffer that the capture made later, in memory that \
                     another has until then; make that buffer before the capture"
                ));
            }
            let old = self.steps[index].launch.expect("only launches have labels");
            let (was, is) = (old.name, new.kind.name);
            let reason = if was != is {
                format!("launch {number} was captured as `{was}`, and is now `{is}`")
            } else if old != (LaunchKind { site: old.site, ..new.kind }) {
                format!("launch {number} is of another handle of `{was}` than was captured")
            } else {
                pairs.push((index, new));
                continue;
            };
            return Err(format!("{reason}; capture again to change a kernel"));
        }
        if had == made {
            Ok(pairs)
        } else {
            Err(format!("the graph has {had}, and the update made {made}"))
        }
    }

    /// Gives the steps their new buffers, and returns whether any differs from before.
    fn take_uses(&mut self, changes: &[(usize, Replacement)]) -> bool {
        let identity = |used: &HeldUse| (used.allocation.as_ptr(), used.extent());
        let mut has_moved = false;
        for (index, Replacement { uses, .. }) in changes {
            let old = std::mem::replace(&mut self.steps[*index].uses, uses.clone());
            has_moved |= !old.iter().map(identity).eq(uses.iter().map(identity));
        }
        has_moved
    }

    /// Tells the driver. The graph is changed in place where it can be, and else is made again.
    fn apply(
        &mut self,
        executable: &mut Executable,
        changes: &[(usize, Replacement)],
        has_moved: bool,
    ) -> Result<()> {
        let Self { steps, schedule, .. } = self;
        let linked = if has_moved { schedule.reorder(|i| steps[i].extents()) } else { Vec::new() };
        let context = &executable.device.context;
        executable.updates = executable.updates.saturating_add(changes.len());
        let in_place =
            linked.is_empty() && executable.updates <= context.driver().graph_limits().updates;
        context.call(&ACTION, |driver| {
            let _alone = executable.recording_lock.lock();
            for (index, replacement) in changes {
                let node = self.steps[*index].tails[0];
                // SAFETY: the node is a launch of this kernel, and its maker vouched for the new one.
                with_launch(replacement, |launch| unsafe {
                    driver.set_launch(self.recording.handle, node, launch)?;
                    if in_place {
                        driver.update_launch(executable.handle, node, launch)
                    } else {
                        Ok(())
                    }
                })?;
            }
            // SAFETY: `call` makes the device current.
            unsafe { self.link(driver, &linked) }
        })?;
        if in_place { Ok(()) } else { executable.renew(&self.recording) }
    }

    /// Makes each of these steps wait for the one before it. Neither is a barrier, so each is one
    /// line of nodes.
    ///
    /// # Safety
    ///
    /// The device must be current.
    unsafe fn link(&self, driver: &dyn Driver, indices: &[usize]) -> DriverResult {
        if indices.is_empty() {
            return Ok(());
        }
        let recording = self.recording.handle;
        let tails: HashSet<&NodeHandle> = self.steps.iter().flat_map(|step| &step.tails).collect();
        for &index in indices {
            let (previous, step) = (&self.steps[index - 1], &self.steps[index]);
            let mut head = step.tails[0];
            while step.launch.is_none()
                // SAFETY: the node is a copy or a fill of the recording.
                && let Some(node) = unsafe { driver.only_dependency(recording, head) }?
                && !tails.contains(&node)
            {
                head = node;
            }
            // SAFETY: the schedule links only a step that does not follow the one before it yet.
            unsafe { driver.add_dependency(recording, previous.tails[0], head) }?;
        }
        Ok(())
    }
}

fn with_launch<T>(replacement: &Replacement, then: impl FnOnce(&Launch) -> T) -> T {
    let Replacement { function, blocks, threads, shared_bytes, ref args, .. } = *replacement;
    let mut args = Vec::from_iter(args.iter().map(|arg| arg.as_ptr().cast::<c_void>().cast_mut()));
    then(&Launch {
        function,
        blocks,
        threads,
        shared_bytes,
        args: args.as_mut_ptr(),
        bounds: replacement.bounds.as_deref().map(std::ptr::NonNull::from),
    })
}
