//! The host threads that streams and launches borrow. A task never waits for another task's thread:
//! if none is idle, one is started. Idle threads end by themselves.

use std::collections::VecDeque;
use std::io;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::machine;

const IDLE_LIFE: Duration = Duration::from_secs(2);
/// About what it costs to put a thread to sleep and wake it.
const POLL_TIME: Duration = Duration::from_micros(50);

type Task = Box<dyn FnOnce() + Send>;

/// There are never more tasks than idle threads.
struct Idle {
    threads: usize,
    tasks: VecDeque<Task>,
}

static IDLE: Mutex<Idle> = Mutex::new(Idle { threads: 0, tasks: VecDeque::new() });
static WAKE: Condvar = Condvar::new();

/// Starts `task` on a thread of its own.
pub fn spawn(task: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let task: Task = Box::new(task);
    let mut idle = IDLE.lock();
    if idle.tasks.len() < idle.threads {
        idle.tasks.push_back(task);
        drop(idle);
        WAKE.notify_one();
        return Ok(());
    }
    drop(idle);
    let work = move || std::iter::once(task).chain(std::iter::from_fn(next_task)).for_each(|t| t());
    std::thread::Builder::new().name("simt-cpu".into()).spawn(work).map(drop)
}

/// A core that is lent to some stream's own thread, to help with a launch.
pub struct FreeCore(());

static LENT_CORES: AtomicUsize = AtomicUsize::new(0);

impl FreeCore {
    pub fn take() -> Option<Self> {
        let one_more = |lent| (lent + 1 < machine::cores()).then_some(lent + 1);
        LENT_CORES.fetch_update(Relaxed, Relaxed, one_more).ok().map(|_| Self(()))
    }
}

impl Drop for FreeCore {
    fn drop(&mut self) {
        LENT_CORES.fetch_sub(1, Relaxed);
    }
}

/// Runs `task` on this thread and on each free core, with an index for each, and waits for them all.
pub fn on_free_cores(task: impl Fn(usize) + Send + Sync + 'static) {
    let (task, (ended, ends)) = (Arc::new(task), mpsc::channel());
    let helpers = (1..machine::cores()).map_while(|index| {
        let (core, task, ended) = (FreeCore::take()?, Arc::clone(&task), ended.clone());
        spawn(move || {
            task(index);
            drop((core, task));
            _ = ended.send(());
        })
        .ok()
    });
    let helpers = helpers.count();
    drop(ended);
    task(0);
    assert_eq!(ends.iter().take(helpers).count(), helpers, "a helping thread has panicked");
}

/// Puts off a sleep, since in a row of short launches what it waits for is about to happen.
pub fn poll_briefly(has_happened: impl Fn() -> bool) {
    let start = Instant::now();
    while !has_happened() && start.elapsed() < POLL_TIME {
        std::thread::yield_now();
    }
}

fn next_task() -> Option<Task> {
    // A failed launch has left a fiber in the middle of a panic, which this thread can never end.
    if std::thread::panicking() {
        return None;
    }
    IDLE.lock().threads += 1;
    poll_briefly(|| IDLE.try_lock().is_some_and(|idle| !idle.tasks.is_empty()));
    let mut idle = IDLE.lock();
    WAKE.wait_while_for(&mut idle, |idle| idle.tasks.is_empty(), IDLE_LIFE);
    idle.threads -= 1;
    idle.tasks.pop_front()
}
