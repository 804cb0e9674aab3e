//! How far a communicator's work has come.
//!
//! An operation only counts itself and notes its stream. Once a tick, a thread puts a host callback
//! behind all that, so operations cost no extra driver call. A full stream can block that thread,
//! so another one checks the timeout.

use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use simt::{Error, GpuStream};

use super::TICK;

#[derive(Debug, Default)]
pub(super) struct Progress(Mutex<State>);

/// Counts of operations, each at most the one before.
#[derive(Debug, Default)]
struct State {
    begun: u64,
    enqueued: u64,
    marked: u64,
    finished: u64,
    /// The streams of those that are enqueued and not marked.
    streams: Vec<GpuStream>,
    /// When work last began or was seen to finish; `None` while there is none.
    since: Option<Instant>,
    is_stopped: bool,
}

impl Progress {
    pub fn begin(&self) {
        let mut state = self.0.lock();
        state.begun += 1;
        state.since.get_or_insert_with(Instant::now);
    }

    pub fn enqueued(&self, stream: &GpuStream) {
        let mut state = self.0.lock();
        state.enqueued += 1;
        if state.streams.iter().all(|known| known.as_raw() != stream.as_raw()) {
            state.streams.push(stream.clone());
        }
    }

    /// Returns how long work has been pending with none seen to finish. It is up to two ticks too
    /// long.
    pub fn stalled_for(&self) -> Option<Duration> {
        self.0.lock().since.map(|since| since.elapsed())
    }

    /// Ends [`keep_marking`](Self::keep_marking).
    pub fn stop(&self) {
        self.0.lock().is_stopped = true;
    }

    pub fn keep_marking(self: &Arc<Self>, fail: impl Fn(Error)) {
        while !self.0.lock().is_stopped {
            if let Some((streams, mark)) = self.next_mark() {
                for stream in streams {
                    let mark = Arc::clone(&mark);
                    // Dropping the future leaves a kernel's panic for the program's own wait.
                    match stream.callback(|| drop(mark)) {
                        // The process is exiting. Destroying waits for the work, where an abort
                        // would lose what is still on its way to a peer.
                        Ok(_) | Err(Error::NotAllowed { .. }) => {}
                        Err(error) => fail(error),
                    }
                }
            }
            thread::sleep(TICK);
        }
    }

    /// Only one mark is outstanding at a time.
    fn next_mark(self: &Arc<Self>) -> Option<(Vec<GpuStream>, Arc<Mark>)> {
        let mut state = self.0.lock();
        (state.finished == state.marked && state.marked < state.enqueued).then(|| {
            state.marked = state.enqueued;
            (std::mem::take(&mut state.streams), Arc::new(Mark(Arc::clone(self))))
        })
    }
}

/// Each marked stream holds a share, which it drops when it gets there, or when its device faults.
struct Mark(Arc<Progress>);

impl Drop for Mark {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.finished = state.marked;
        state.since = (state.finished < state.begun).then(Instant::now);
    }
}
