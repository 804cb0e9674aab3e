//! An open device, with its streams and its first fault. Each opening is a context of its own, so a
//! fault ends with the context that had it.

use std::cell::Cell;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use simt_core::driver::{ContextHandle, DriverResult, Failure};

use super::stream::Stream;
use crate::fault::Fault;

thread_local! {
    /// This has no destructor, so it can be read while the thread's other locals are dropped.
    pub static CURRENT: Cell<ContextHandle> = const { Cell::new(ContextHandle(0)) };
}

/// The first fault of every context that had one. A callback gets only a number for its status,
/// on a thread where no context is current, so status `n` stands for entry `n - 1` here.
static FAULTS: Mutex<Vec<Fault>> = Mutex::new(Vec::new());

/// Returns what a status other than 0 means.
pub fn failure(call: &'static str, status: i32) -> Box<Failure> {
    let faults = FAULTS.lock();
    match usize::try_from(status).ok().and_then(|status| faults.get(status.checked_sub(1)?)) {
        Some(fault) => fault.failure(call),
        None => super::refusal(call, &format!("the CPU back end has no status {status}")),
    }
}

/// Whether a context has had a fault.
#[derive(Debug, Default)]
pub struct FaultState(OnceLock<i32>);

impl FaultState {
    /// Returns the status of the first fault, or 0 if there has been none.
    pub fn status(&self) -> i32 {
        self.0.get().copied().unwrap_or(0)
    }

    pub fn report(&self, fault: Fault) {
        self.0.get_or_init(|| {
            let mut faults = FAULTS.lock();
            faults.push(fault);
            faults.len() as i32
        });
    }

    pub fn inherit(&self, other: &Self) {
        if let Some(&status) = other.0.get() {
            self.0.get_or_init(|| status);
        }
    }

    pub fn check(&self, call: &'static str) -> DriverResult {
        self.0.get().map_or(Ok(()), |&status| Err(failure(call, status)))
    }
}

#[derive(Debug)]
pub struct Context {
    pub fault_state: Arc<FaultState>,
    pub null_stream: Arc<Stream>,
    /// A destroyed stream stays alive, and so in here, until its work is done.
    streams: Mutex<Vec<Weak<Stream>>>,
}

impl Context {
    pub fn new() -> Self {
        let fault_state = Arc::<FaultState>::default();
        let null_stream = Stream::new(&fault_state);
        Self { streams: Mutex::new(vec![Arc::downgrade(&null_stream)]), fault_state, null_stream }
    }

    pub fn new_stream(&self) -> Arc<Stream> {
        let stream = Stream::new(&self.fault_state);
        let mut streams = self.streams.lock();
        if streams.len() == streams.capacity() {
            streams.retain(|stream| stream.strong_count() > 0);
            let survivors = streams.len();
            streams.reserve(survivors);
        }
        streams.push(Arc::downgrade(&stream));
        stream
    }

    /// Waits for the work that all streams have been given so far.
    pub fn drain(&self) {
        let streams: Vec<_> = self.streams.lock().iter().filter_map(Weak::upgrade).collect();
        let marks: Vec<_> = streams.iter().map(Stream::mark).collect();
        marks.iter().for_each(|mark| mark.wait());
    }

    /// After a fault every wait fails, which tells the caller nothing about other streams. So
    /// before memory or code goes, whatever was running then must have stopped.
    pub fn drain_if_faulted(&self) {
        if self.fault_state.status() != 0 {
            self.drain();
        }
    }
}
