//! Starts threads through one copy of the standard library's code, which is slow to compile.

use std::io;
use std::thread::{Builder, Thread};

/// Starts a thread that nobody will join.
pub fn spawn(thread: Builder, work: Box<dyn FnOnce() + Send>) -> io::Result<Thread> {
    Ok(thread.spawn(work)?.thread().clone())
}

/// Runs `work` on a new thread, and waits for it. A panic there goes on here.
pub fn run_on<R: Send>(thread: Builder, work: impl FnOnce() -> R + Send) -> io::Result<R> {
    let mut result = None;
    run_boxed(thread, Box::new(|| result = Some(work())))?;
    Ok(result.expect("the thread has ended without a panic"))
}

fn run_boxed(thread: Builder, work: Box<dyn FnOnce() + Send + '_>) -> io::Result<()> {
    std::thread::scope(|scope| {
        let outcome = thread.spawn_scoped(scope, work)?.join();
        outcome.or_else(|panic| std::panic::resume_unwind(panic))
    })
}
