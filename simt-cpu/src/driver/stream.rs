//! Streams and events. A stream is a queue that holds a host thread only while it has something to
//! run: not while it is idle, nor while it waits for another stream.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use parking_lot::{Condvar, MappedMutexGuard, Mutex, MutexGuard};
use simt_core::driver::{Address, Callback, DriverResult, StreamHandle};

use super::context::FaultState;
use super::recording::Recording;
use super::refusal;
use super::work::Work;
use crate::threads;

/// The queue is bounded, as a GPU's is, so a loop that never waits takes bounded memory.
pub const MAX_QUEUED: u64 = 1 << 16;

const NO_CAPTURE: &str = "the stream is not being captured";

#[derive(Debug)]
enum Step {
    Work(Work),
    Wait(Mark),
    /// Takes on the fault of another context that was waited for, since its work was skipped.
    Inherit(Arc<FaultState>),
    Stamp(Arc<OnceLock<Instant>>),
    Call(Callback, StreamHandle, Address),
}

#[derive(Debug)]
pub struct Stream {
    fault_state: Arc<FaultState>,
    queue: Mutex<Queue>,
    progressed: Condvar,
}

/// While `finished < submitted`, exactly one thread is running the stream, or else exactly one
/// other stream has it among its `parked`.
#[derive(Debug, Default)]
struct Queue {
    steps: VecDeque<Step>,
    submitted: u64,
    finished: u64,
    /// The lowest value of `finished` that a sleeping thread waits for.
    wake_at: Option<u64>,
    /// The streams that wait for this one, each with the step count that it waits for, in ascending
    /// order.
    parked: VecDeque<(u64, Arc<Stream>)>,
    capture: Option<Recording>,
}

/// A point in a stream: all the steps that it had been given at some time.
#[derive(Clone, Debug)]
pub struct Mark {
    stream: Arc<Stream>,
    steps: u64,
}

impl Mark {
    pub fn is_reached(&self) -> bool {
        self.stream.queue.lock().finished >= self.steps
    }

    pub fn wait(&self) {
        self.stream.wait_for(&mut self.stream.queue.lock(), self.steps);
    }

    /// Waits, and returns the device's fault if it has one.
    pub fn sync(&self, call: &'static str) -> DriverResult {
        self.wait();
        self.stream.fault_state.check(call)
    }

    /// A fault is returned only once the mark is reached, when its memory is no longer in use.
    pub fn query(&self, call: &'static str) -> DriverResult<bool> {
        if self.is_reached() {
            self.stream.fault_state.check(call).map(|()| true)
        } else {
            Ok(false)
        }
    }

    /// Parks `waiter` until this mark is reached, unless it has been already.
    fn park(&self, waiter: &Arc<Stream>) -> bool {
        let mut queue = self.stream.queue.lock();
        let must_wait = queue.finished < self.steps;
        if must_wait {
            let place = queue.parked.partition_point(|&(steps, _)| steps <= self.steps);
            queue.parked.insert(place, (self.steps, Arc::clone(waiter)));
        }
        must_wait
    }
}

impl Stream {
    pub fn new(fault_state: &Arc<FaultState>) -> Arc<Self> {
        let (queue, progressed) = Default::default();
        Arc::new(Self { fault_state: Arc::clone(fault_state), queue, progressed })
    }

    pub fn mark(self: &Arc<Self>) -> Mark {
        Mark { stream: Arc::clone(self), steps: self.queue.lock().submitted }
    }

    /// Returns the steps that have not finished.
    pub fn backlog(&self) -> u64 {
        let queue = self.queue.lock();
        queue.submitted - queue.finished
    }

    /// Enqueues or captures `work`.
    ///
    /// # Safety
    ///
    /// It must be safe to run whenever the stream gets to it.
    pub unsafe fn submit(self: &Arc<Self>, work: Work) {
        let mut queue = self.queue.lock();
        if let Some(captured) = &mut queue.capture {
            return captured.push(work);
        }
        if queue.submitted - queue.finished >= MAX_QUEUED {
            let half = queue.submitted - MAX_QUEUED / 2;
            self.wait_for(&mut queue, half);
        }
        self.push(queue, Step::Work(work));
    }

    /// Runs `work` in stream order, and waits for it. On an idle stream it runs on the calling
    /// thread.
    ///
    /// # Safety
    ///
    /// It must be safe to run until this returns.
    pub unsafe fn submit_and_wait(
        self: &Arc<Self>,
        call: &'static str,
        work: Work,
    ) -> DriverResult {
        let mut queue = self.queue.lock();
        if queue.finished < queue.submitted {
            return self.push(queue, Step::Work(work)).sync(call);
        }
        queue.submitted += 1;
        drop(queue);
        self.perform(Step::Work(work));
        if self.finish_step() {
            self.start();
        }
        self.fault_state.check(call)
    }

    pub fn wait_for_mark(self: &Arc<Self>, call: &'static str, mark: Mark) -> DriverResult {
        let fault_state = Arc::clone(&mark.stream.fault_state);
        if !mark.is_reached() {
            self.push(self.uncaptured(call)?, Step::Wait(mark));
        }
        if !Arc::ptr_eq(&fault_state, &self.fault_state) {
            self.push(self.uncaptured(call)?, Step::Inherit(fault_state));
        }
        Ok(())
    }

    /// # Safety
    ///
    /// `callback` must be safe to call with `data` on any thread.
    pub unsafe fn add_callback(
        self: &Arc<Self>,
        callback: Callback,
        handle: StreamHandle,
        data: Address,
    ) -> DriverResult {
        self.push(self.uncaptured("add_callback")?, Step::Call(callback, handle, data));
        Ok(())
    }

    pub fn begin_capture(&self) -> DriverResult {
        self.uncaptured("begin_capture")?.capture = Some(Recording::default());
        Ok(())
    }

    pub fn recording(&self, call: &'static str) -> DriverResult<MappedMutexGuard<'_, Recording>> {
        MutexGuard::try_map(self.queue.lock(), |queue| queue.capture.as_mut())
            .map_err(|_| refusal(call, NO_CAPTURE))
    }

    pub fn end_capture(&self) -> DriverResult<Recording> {
        self.queue.lock().capture.take().ok_or_else(|| refusal("end_capture", NO_CAPTURE))
    }

    fn uncaptured(&self, call: &'static str) -> DriverResult<MutexGuard<'_, Queue>> {
        Some(self.queue.lock())
            .filter(|queue| queue.capture.is_none())
            .ok_or_else(|| refusal(call, "a graph can capture only copies, fills and launches"))
    }

    fn wait_for(&self, queue: &mut MutexGuard<'_, Queue>, steps: u64) {
        while queue.finished < steps {
            queue.wake_at = Some(queue.wake_at.map_or(steps, |other| other.min(steps)));
            self.progressed.wait(queue);
        }
    }

    fn push(self: &Arc<Self>, mut queue: MutexGuard<'_, Queue>, step: Step) -> Mark {
        let was_idle = queue.finished == queue.submitted;
        queue.steps.push_back(step);
        queue.submitted += 1;
        let mark = Mark { stream: Arc::clone(self), steps: queue.submitted };
        drop(queue);
        if was_idle {
            self.start();
        }
        mark
    }

    /// Starts a thread for the stream. If the system has none left, the calling thread runs it.
    fn start(self: &Arc<Self>) {
        let stream = Arc::clone(self);
        if threads::spawn(move || stream.run()).is_err() {
            self.run();
        }
    }

    fn run(self: &Arc<Self>) {
        loop {
            // The step is missing when the stream comes back from being parked on it.
            let mut queue = self.queue.lock();
            let is_resuming = queue.submitted - queue.finished > queue.steps.len() as u64;
            let step = if is_resuming { None } else { queue.steps.pop_front() };
            drop(queue);
            if step.is_some_and(|step| !self.perform(step)) || !self.finish_step() {
                return;
            }
        }
    }

    /// Does one step, unless it parks the stream. After a fault, work is skipped.
    fn perform(self: &Arc<Self>, step: Step) -> bool {
        match step {
            Step::Work(_) if self.fault_state.status() != 0 => {}
            Step::Work(work) => {
                // SAFETY: whoever submitted the work vouched for it.
                unsafe { work.run() }.unwrap_or_else(|f| self.fault_state.report(f))
            }
            Step::Wait(mark) => return !mark.park(self),
            Step::Inherit(fault_state) => self.fault_state.inherit(&fault_state),
            Step::Stamp(time) => drop(time.set(Instant::now())),
            // SAFETY: whoever added the callback vouched for it.
            Step::Call(callback, handle, data) => unsafe {
                callback(handle, self.fault_state.status(), data.as_ptr());
            },
        }
        true
    }

    /// Wakes whatever waited for the step, and tells whether there are more.
    fn finish_step(&self) -> bool {
        let mut queue = self.queue.lock();
        queue.finished += 1;
        let (finished, has_more) = (queue.finished, queue.finished < queue.submitted);
        let must_wake = queue.wake_at.take_if(|steps| *steps <= finished).is_some();
        let due = queue.parked.partition_point(|&(steps, _)| steps <= finished);
        let due: Vec<_> = queue.parked.drain(..due).collect();
        drop(queue);
        if must_wake {
            self.progressed.notify_all();
        }
        due.iter().for_each(|(_, stream)| stream.start());
        has_more
    }
}

#[derive(Debug)]
pub struct Event {
    is_timed: bool,
    latest: Mutex<Option<Record>>,
}

#[derive(Debug)]
struct Record {
    mark: Mark,
    time: Option<Arc<OnceLock<Instant>>>,
}

impl Event {
    pub fn new(is_timed: bool) -> Self {
        Self { is_timed, latest: Mutex::new(None) }
    }

    pub fn record(&self, stream: &Arc<Stream>) -> DriverResult {
        let queue = stream.uncaptured("record_event")?;
        let time = self.is_timed.then(Arc::<OnceLock<Instant>>::default);
        let mark = match &time {
            Some(time) => stream.push(queue, Step::Stamp(Arc::clone(time))),
            None => Mark { stream: Arc::clone(stream), steps: { queue }.submitted },
        };
        *self.latest.lock() = Some(Record { mark, time });
        Ok(())
    }

    /// Returns where the event was last recorded. An event that was never recorded counts as
    /// complete.
    pub fn mark(&self) -> Option<Mark> {
        self.latest.lock().as_ref().map(|record| record.mark.clone())
    }

    /// Returns when the event completed, if it is timed and has completed.
    pub fn time(&self) -> Option<Instant> {
        self.latest.lock().as_ref()?.time.as_ref()?.get().copied()
    }
}
