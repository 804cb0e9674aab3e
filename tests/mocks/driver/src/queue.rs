//! Runs a machine's work in the order of the calls, which is an order that every wait allows. Work
//! runs inside its call, unless a callback is ahead of it; callbacks have a thread of their own.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};

type Task = Box<dyn FnOnce() + Send>;

pub struct WorkQueue {
    state: Mutex<State>,
    progress: Condvar,
}

struct State {
    jobs: VecDeque<Task>,
    queued: u64,
    done: u64,
}

thread_local!(static RUNS_CALLBACKS: Cell<bool> = const { Cell::new(false) });

pub fn is_this_thread() -> bool {
    RUNS_CALLBACKS.get()
}

impl WorkQueue {
    pub const fn new() -> Self {
        let state = State { jobs: VecDeque::new(), queued: 0, done: 0 };
        Self { state: Mutex::new(state), progress: Condvar::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("a panic in the mock aborts")
    }

    pub fn is_empty(&self) -> bool {
        let state = self.state();
        state.done == state.queued
    }

    /// The caller holds the machine's lock, so nothing is queued meanwhile.
    pub fn run(&'static self, job: impl FnOnce() + Send + 'static) {
        if self.is_empty() { job() } else { self.run_on_thread(job) }
    }

    pub fn run_on_thread(&'static self, job: impl FnOnce() + Send + 'static) {
        let mut state = self.state();
        if state.done == state.queued {
            let thread = std::thread::Builder::new().name("mock-callbacks".to_owned());
            thread.spawn(|| self.drain()).expect("a thread for callbacks");
        }
        state.jobs.push_back(Box::new(job));
        state.queued += 1;
    }

    fn drain(&self) {
        RUNS_CALLBACKS.set(true);
        let mut state = self.state();
        while let Some(job) = state.jobs.pop_front() {
            drop(state);
            job();
            state = self.state();
            state.done += 1;
            self.progress.notify_all();
        }
    }

    /// Waits for what has been queued so far.
    pub fn wait(&self) {
        let state = self.state();
        let queued = state.queued;
        drop(self.progress.wait_while(state, |state| state.done < queued));
    }
}
