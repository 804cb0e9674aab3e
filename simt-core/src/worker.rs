//! Threads that take over what a `Drop` or a driver's callback must not do itself.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use crate::process;

/// Waits for dropped resources to fall idle, and frees them.
pub(crate) static REAPER: Worker = Worker::new("simt-reaper");

/// Wakes futures. An executor may poll from inside `wake`, which must not be on a driver's thread,
/// nor behind a free that blocks.
pub(crate) static WAKER: Worker = Worker::new("simt-waker");

type Job = Box<dyn FnOnce() + Send>;

/// A thread that starts on first need, and runs jobs in order.
pub(crate) struct Worker {
    name: &'static str,
    state: Mutex<State>,
    job_added: Condvar,
    job_done: Condvar,
}

struct State {
    jobs: VecDeque<Job>,
    started: bool,
    added: u64,
    done: u64,
}

impl Worker {
    const fn new(name: &'static str) -> Self {
        let state = Mutex::new(State { jobs: VecDeque::new(), started: false, added: 0, done: 0 });
        Self { name, state, job_added: Condvar::new(), job_done: Condvar::new() }
    }

    /// Hands a job over without waiting. After a fork and during exit it is leaked instead.
    pub fn defer(&'static self, job: impl FnOnce() + Send + 'static) {
        self.push(Box::new(job));
    }

    fn push(&'static self, job: Job) {
        if !process::is_running() {
            return std::mem::forget(job);
        }
        let mut state = self.state.lock();
        state.jobs.push_back(job);
        state.added += 1;
        if !state.started {
            // If there is no thread to be had, the job stays queued and the next one tries again.
            let thread = std::thread::Builder::new().name(self.name.to_owned());
            state.started = thread.spawn(|| self.run()).is_ok();
            process::watch_for_exit();
        }
        self.job_added.notify_one();
    }

    /// Waits for the jobs that are queued now.
    pub fn flush(&self) {
        let mut state = self.state.lock();
        let goal = state.added;
        self.job_done.wait_while(&mut state, |state| state.started && state.done < goal);
    }

    /// Waits until there are no jobs at all, counting those that other jobs add, or for this long.
    pub fn drain(&self, patience: Duration) {
        let busy = |state: &mut State| state.started && state.done < state.added;
        self.job_done.wait_while_until(&mut self.state.lock(), busy, Instant::now() + patience);
    }

    fn run(&self) {
        let mut state = self.state.lock();
        while process::is_running() {
            let Some(job) = state.jobs.pop_front() else {
                self.job_added.wait(&mut state);
                continue;
            };
            // A waker is the user's code, and its panic must not strand every other future.
            MutexGuard::unlocked(&mut state, || drop(catch_unwind(AssertUnwindSafe(job))));
            state.done += 1;
            self.job_done.notify_all();
        }
    }
}
