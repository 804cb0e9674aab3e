//! Runs a launch's blocks one at a time, in an order that is the same on every run.
//!
//! A block's threads and shared memory belong to a host thread. So when a block spins, perhaps for a
//! later one, it passes its turn to a new worker on another host thread, and waits for it to come round.

use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use parking_lot::{Condvar, Mutex};

use super::trial::Share;
use super::worker::{Progress, Worker};
use super::{CheckedCall, CheckedCode};
use crate::fault::Fault;
use crate::threads;

/// As many blocks as this may wait for each other in a launch that is not cooperative.
const MAX_WORKERS: usize = 256;

/// One run of a checked launch, or of one core's share of its trial.
pub struct Run {
    pub launch: Arc<CheckedCall>,
    pub code: Arc<CheckedCode>,
    pub share: Option<Share>,
    /// What the blocks of a cooperative launch meet through.
    pub grid_word: AtomicU32,
    /// It belongs to the worker whose turn it is.
    pub progress: UnsafeCell<Progress>,
    /// What each worker waits on. It is the first one's turn.
    queue: Mutex<VecDeque<Arc<Condvar>>>,
    ended: Condvar,
}

// SAFETY: only the worker whose turn it is touches the progress or any clone of what it counts, and the
// turn passes under a lock.
unsafe impl Sync for Run {}
// SAFETY: as for `Sync`, and the run is dropped only after every worker's last turn.
unsafe impl Send for Run {}

/// # Safety
///
/// As for [`CheckedCall::run`].
pub unsafe fn run(
    launch: &Arc<CheckedCall>,
    code: &Arc<CheckedCode>,
    share: Option<Share>,
) -> Result<(), Fault> {
    let run = Arc::new(Run {
        progress: Progress::new(launch, code, share.as_ref().map(|share| &*share.trial)).into(),
        share,
        launch: Arc::clone(launch),
        code: Arc::clone(code),
        grid_word: AtomicU32::new(0),
        queue: Mutex::new(VecDeque::from([Arc::default()])),
        ended: Condvar::new(),
    });
    // SAFETY: the caller's promise, and it is the only worker's turn.
    unsafe { run.work() };
    run.ended.wait_while(&mut run.queue.lock(), |queue| !queue.is_empty());
    // SAFETY: all workers have ended.
    unsafe { &mut *run.progress.get() }.fault.take().map_or(Ok(()), Err)
}

impl Run {
    /// Runs blocks until none is left to start.
    ///
    /// # Safety
    ///
    /// As for [`run`], and the first in the queue must be this worker.
    unsafe fn work(self: &Arc<Self>) {
        // SAFETY: the caller's promise.
        unsafe { Worker::run_blocks(self) };
        let mut queue = self.queue.lock();
        queue.pop_front();
        queue.front().map_or(&self.ended, |next| next).notify_one();
    }

    /// Lets each other worker have a turn, and a new one too if there are blocks to start.
    ///
    /// # Safety
    ///
    /// It must be the caller's turn, and the caller must hold no reference to the progress.
    pub unsafe fn pass_turn(self: &Arc<Self>, has_more_blocks: bool) -> Result<(), String> {
        let mut queue = self.queue.lock();
        if has_more_blocks && (self.launch.is_cooperative || queue.len() < MAX_WORKERS) {
            let (run, new) = (Arc::clone(self), Arc::<Condvar>::default());
            let own = Arc::clone(&new);
            let work = move || {
                own.wait_while(&mut run.queue.lock(), |queue| !Arc::ptr_eq(&queue[0], &own));
                // SAFETY: it is this worker's turn, and the launch waits for it.
                unsafe { run.work() }
            };
            threads::spawn(work)
                .map_err(|error| format!("no thread for another block: {error}"))?;
            queue.push_back(new);
        }
        let own = Arc::clone(&queue[0]);
        queue.rotate_left(1);
        queue[0].notify_one();
        own.wait_while(&mut queue, |queue| !Arc::ptr_eq(&queue[0], &own));
        Ok(())
    }
}
