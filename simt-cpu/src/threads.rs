//! The host threads that streams and launches borrow. A task never waits for another task's thread:
//! if none is idle, one is started. Idle threads end by themselves.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use parking_lot::Mutex;

use crate::machine;

const IDLE_LIFE: Duration = Duration::from_secs(2);
/// Waking a thread can take a virtual machine a fifth of this.
const POLL_TIME: Duration = Duration::from_micros(500);

type Task = Box<dyn FnOnce() + Send>;
/// Each thread has its own, so that those that poll keep out of each other's way.
type Inbox = Arc<mpsc::SyncSender<Task>>;

/// The last has been idle for the shortest time, so it is the likeliest to be awake. Whoever removes
/// another thread's inbox sends it a task.
static IDLE: Mutex<Vec<Inbox>> = Mutex::new(Vec::new());

/// Starts `task` on a thread of its own.
pub fn spawn(task: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (task, idle): (Task, _) = (Box::new(task), IDLE.lock().pop());
    if let Some(inbox) = idle {
        inbox.send(task).expect("an idle thread waits for its task");
        return Ok(());
    }
    let work = move || {
        let (inbox, tasks) = mpsc::sync_channel(1);
        let inbox = Arc::new(inbox);
        iter::once(task).chain(iter::from_fn(|| next_task(&inbox, &tasks))).for_each(|task| task());
    };
    thread::Builder::new().name("simt-cpu".into()).spawn(work).map(drop)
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
pub fn poll_briefly<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match poll() {
            None if start.elapsed() < POLL_TIME => thread::yield_now(),
            outcome => return outcome,
        }
    }
}

fn next_task(inbox: &Inbox, tasks: &mpsc::Receiver<Task>) -> Option<Task> {
    // A failed launch has left a fiber in the middle of a panic, which this thread can never end.
    if thread::panicking() {
        return None;
    }
    IDLE.lock().push(Arc::clone(inbox));
    let task = poll_briefly(|| tasks.try_recv().ok());
    task.or_else(|| tasks.recv_timeout(IDLE_LIFE).ok()).or_else(|| {
        let is_taken = IDLE.lock().extract_if(.., |idle| Arc::ptr_eq(idle, inbox)).count() == 0;
        is_taken.then(|| tasks.recv().ok())?
    })
}
