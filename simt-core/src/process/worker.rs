//! Threads that take over what a `Drop` or a driver's callback must not do itself.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::process;

/// This thread frees dropped resources, once they are idle.
pub(crate) static REAPER: Worker = Worker::new("simt-reaper");

/// This thread wakes futures. An executor may poll from inside `wake`, which must not be on a
/// driver's thread, nor behind a free that blocks.
pub(crate) static WAKER: Worker = Worker::new("simt-waker");

/// This thread polls for faults that a driver hides from callbacks. It never waits for a device.
pub(crate) static WATCHER: Worker = Worker::new("simt-watcher");

/// How long a job that is not yet due is set aside.
const RETRY_AFTER: Duration = Duration::from_millis(10);
/// The same while a thread waits for such a job.
const RETRY_IN_A_HURRY: Duration = Duration::from_micros(200);

/// An attempt that takes this long is waiting for a device.
const STUCK_AFTER: Duration = Duration::from_millis(500);

/// Beyond this many queued jobs, the threads that create handles are slowed down.
const MAX_BACKLOG: u64 = 256;

/// Does a job and returns true, or returns false if it is not yet due. It may wait until it is due
/// only if it is passed true.
type Attempt = Box<dyn FnMut(bool) -> bool + Send>;

struct Job {
    attempt: Attempt,
    /// The owner whose [`Worker::flush`] waits for the job, or 0.
    owner: usize,
}

impl Job {
    fn attempt(&mut self, may_wait: bool) -> bool {
        // A waker is the user's code, and its panic must not strand every other future.
        catch_unwind(AssertUnwindSafe(|| (self.attempt)(may_wait))).unwrap_or(true)
    }
}

/// A thread that starts on first need. It sets aside a job that is not yet due, so that one busy
/// stream does not hold up the rest.
pub(crate) struct Worker {
    name: &'static str,
    state: Mutex<State>,
    job_added: Condvar,
    progressed: Condvar,
}

struct State {
    new: VecDeque<Job>,
    set_aside: Vec<Job>,
    /// How many threads have taken `set_aside` away to try it again.
    retrying: usize,
    /// How many such rounds have ended.
    rounds: usize,
    /// How many threads are in `hurry_while`.
    hurrying: usize,
    started: bool,
    added: u64,
    attempted: u64,
}

impl Worker {
    const fn new(name: &'static str) -> Self {
        let state = State {
            new: VecDeque::new(),
            set_aside: Vec::new(),
            retrying: 0,
            rounds: 0,
            hurrying: 0,
            started: false,
            added: 0,
            attempted: 0,
        };
        Self {
            name,
            state: Mutex::new(state),
            job_added: Condvar::new(),
            progressed: Condvar::new(),
        }
    }

    /// Hands a job over without waiting. After a fork and during exit it is leaked instead.
    pub fn defer(&'static self, job: impl FnOnce() + Send + 'static) {
        let mut job = Some(job);
        self.defer_until_due(0, Box::new(move |_| job.take().map(|job| job()).is_some()));
    }

    /// As `defer`, for a job that may not be due yet.
    pub fn defer_until_due(&'static self, owner: usize, attempt: Attempt) {
        if !process::is_running() {
            return std::mem::forget(attempt);
        }
        let mut state = self.state.lock();
        state.new.push_back(Job { attempt, owner });
        state.added += 1;
        if !state.started {
            // If there is no thread to be had, the job stays queued and the next one tries again.
            let thread = std::thread::Builder::new().name(self.name.to_owned());
            state.started = thread.spawn(|| self.run()).is_ok();
            process::watch_for_exit();
        }
        self.job_added.notify_one();
    }

    /// Gives the thread a moment if it has fallen behind. A drop cannot wait, so this is called where
    /// handles are made: several threads can make and drop them faster than one destroys them.
    pub fn let_catch_up(&self) {
        let behind =
            |state: &mut State| state.started && state.added - state.attempted > MAX_BACKLOG;
        self.progressed.wait_while_for(&mut self.state.lock(), behind, RETRY_AFTER);
    }

    /// Gives the thread time to finish every job so far that is due, but no more than `timeout`: it
    /// may be held up by work that has nothing to do with the caller.
    pub fn let_finish_due(&self, timeout: Duration) {
        let mut state = self.state.lock();
        self.stand_in(&mut state);
        // A round that is under way may have passed a job over just before it fell due.
        let (goal, round) = (state.added, state.rounds + state.retrying + 1);
        let busy = |state: &mut State| {
            let has_old_jobs = state.retrying + state.set_aside.len() > 0;
            state.started && (state.attempted < goal || has_old_jobs && state.rounds < round)
        };
        self.progressed.wait_while_for(&mut state, busy, timeout);
    }

    /// Waits while `is_behind`, which finished jobs must end. It waits for no job in particular, so
    /// one that is not due holds up nobody whom the others can satisfy. It gives up if the thread is
    /// stuck inside one, which may be waiting for work that waits for the caller.
    pub fn hurry_while(&self, is_behind: impl Fn() -> bool) {
        if !is_behind() {
            return;
        }
        let mut state = self.state.lock();
        state.hurrying += 1;
        self.job_added.notify_one();
        let mut has_progressed = true;
        while has_progressed && state.started && process::is_running() && is_behind() {
            has_progressed = !self.progressed.wait_for(&mut state, STUCK_AFTER).timed_out();
        }
        state.hurrying -= 1;
    }

    /// Finishes every job so far that is due, and waits for those of this owner that are not.
    pub fn flush(&self, owner: usize) {
        let mut state = self.state.lock();
        self.stand_in(&mut state);
        let goal = state.added;
        let busy =
            |state: &mut State| state.retrying > 0 || state.started && state.attempted < goal;
        self.progressed.wait_while(&mut state, busy);
        self.retry(&mut state, Some(owner));
    }

    /// Waits until there are no jobs at all, counting those that other jobs add, or for this long.
    pub fn drain(&self, timeout: Duration) {
        let busy = |state: &mut State| {
            let left = state.attempted < state.added || state.retrying + state.set_aside.len() > 0;
            state.started && left
        };
        self.progressed.wait_while_until(&mut self.state.lock(), busy, Instant::now() + timeout);
    }

    /// Attempts the jobs on this thread if the worker's could not start, as when memory is short.
    fn stand_in(&self, state: &mut MutexGuard<'_, State>) {
        if !state.started && !state.new.is_empty() {
            let new = std::mem::take(&mut state.new);
            state.attempted += new.len() as u64;
            state.set_aside.extend(new);
            self.retry(state, None);
        }
    }

    fn retry(&self, state: &mut MutexGuard<'_, State>, wait_for: Option<usize>) {
        let mut jobs = std::mem::take(&mut state.set_aside);
        state.retrying += 1;
        MutexGuard::unlocked(state, || {
            jobs.retain_mut(|job| !job.attempt(wait_for == Some(job.owner)))
        });
        state.retrying -= 1;
        state.rounds += 1;
        state.set_aside.append(&mut jobs);
        self.job_added.notify_one();
        self.progressed.notify_all();
    }

    fn run(&self) {
        let mut state = self.state.lock();
        let mut last_retry = Instant::now();
        while process::is_running() {
            let pause = if state.hurrying > 0 { RETRY_IN_A_HURRY } else { RETRY_AFTER };
            let next_retry = last_retry + pause;
            if !state.set_aside.is_empty() && Instant::now() >= next_retry {
                self.retry(&mut state, None);
                last_retry = Instant::now();
            } else if let Some(mut job) = state.new.pop_front() {
                // A finished job is dropped unlocked too, since what it owned may add another.
                let left =
                    MutexGuard::unlocked(&mut state, || (!job.attempt(false)).then_some(job));
                state.set_aside.extend(left);
                state.attempted += 1;
                self.progressed.notify_all();
            } else if state.set_aside.is_empty() {
                self.job_added.wait(&mut state);
            } else {
                self.job_added.wait_until(&mut state, next_retry);
            }
        }
    }
}

#[test]
fn nobody_hurries_a_worker_that_waits_for_them() {
    static WORKER: Worker = Worker::new("stuck");
    let (release, released) = std::sync::mpsc::channel();
    WORKER.defer(move || released.recv_timeout(Duration::from_secs(60)).unwrap());
    WORKER.hurry_while(|| true);
    assert_eq!(release.send(()), Ok(()), "the job gave up first");
}
