//! The host threads that streams and launches borrow. A task never waits for another task's thread:
//! if none is idle, one is started. Idle threads end by themselves.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

const IDLE_LIFE: Duration = Duration::from_secs(2);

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

fn next_task() -> Option<Task> {
    // A failed launch has left a fiber in the middle of a panic, which this thread can never end.
    if std::thread::panicking() {
        return None;
    }
    let mut idle = IDLE.lock();
    idle.threads += 1;
    WAKE.wait_while_for(&mut idle, |idle| idle.tasks.is_empty(), IDLE_LIFE);
    idle.threads -= 1;
    idle.tasks.pop_front()
}
