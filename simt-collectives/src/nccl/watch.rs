//! The thread that ends a communicator: in good order once it is dropped and idle, or by force.
//!
//! An aborted kernel stops waiting, and then ends *successfully* with whatever it has, which it also
//! passes to its peers. So a failure takes three steps, each after a pause: every rank hears of it
//! and refuses new work; every rank whose work is still pending makes its device's waits fail; and
//! only then does any rank abort.

use std::thread;
use std::time::{Duration, Instant};

use simt::{Error, Result};

use super::{Link, TICK, exit};
use crate::CollectiveError;
use crate::CollectiveErrorKind::{RankLost, TimedOut};

/// Work may still end well until then: a peer may have done its part before it exited.
const REPORT_AFTER: Duration = Duration::from_millis(800);
/// The gap is the time that a failure has to reach every rank.
const ABORT_AFTER: Duration = Duration::from_millis(1400);
/// How long the report of a dead rank may take to come by way of rank 0.
const STATUS_DELAY: Duration = Duration::from_millis(500);

pub(super) fn run(link: &Link) {
    let ended = match wait_for_end(link) {
        Some((error, learned)) => abort(link, error, *learned),
        // SAFETY: the rank has dropped the communicator, and all its work has finished.
        None => free(link, || unsafe { link.library.destroy(link.comm) }),
    };
    if let Err(error) = ended {
        simt_types::note!("freeing rank {}'s communicator: {error}", link.member.rank);
    }
    link.progress.stop();
    link.closing.lock().take();
}

/// Returns the failure, unless the communicator is closed and idle first.
fn wait_for_end(link: &Link) -> Option<&(Error, Instant)> {
    let (member, world) = (&link.member, &link.member.world);
    loop {
        // SAFETY: only this thread frees the communicator.
        let health = unsafe { link.library.health(link.comm) };
        link.exchange_status();
        health.unwrap_or_else(|error| fail_for_best_reason(link, error));

        let (is_closing, timeout) = (link.closing.lock().is_some(), *member.timeout.lock());
        match link.progress.stalled_for() {
            None if is_closing && world.check().is_ok() => return None,
            Some(stalled) if stalled.saturating_sub(3 * TICK) > timeout => {
                let message = format!(
                    "an operation of rank {} did not end within {timeout:?}: another rank is \
                     dead or stuck, or makes different calls",
                    member.rank
                );
                world.fail(TimedOut.error(&[], message));
            }
            _ => {}
        }
        if let Some(failure) = world.failure() {
            link.exchange_status();
            return Some(failure);
        }
        thread::sleep(TICK);
    }
}

fn abort(link: &Link, error: &Error, learned: Instant) -> Result<()> {
    // Their peers, too, must have heard before this rank aborts.
    if link.progress.stalled_for().is_some() {
        link.member.fail_neighbours(error);
    }
    thread::sleep(REPORT_AFTER.saturating_sub(learned.elapsed()));
    if link.progress.stalled_for().is_some() {
        link.report(error);
    }
    thread::sleep(ABORT_AFTER.saturating_sub(learned.elapsed()));
    // SAFETY: the world has failed, so whoever takes the enqueue lock from now on makes no call.
    free(link, || unsafe {
        link.library.abort(link.comm, || drop(link.member.enqueue_lock.lock()))
    })
}

fn free(link: &Link, call: impl FnOnce() -> Result<()>) -> Result<()> {
    let Some(_delay) = exit::Delay::unless_exiting() else { return Ok(()) };
    // The library finds its device by itself, so one that has faulted is no reason to skip this.
    let _scope = link.member.gpu.lock();
    call()
}

/// The library can see a broken connection before the control channel says which rank died.
fn fail_for_best_reason(link: &Link, error: Error) {
    let is_remote = CollectiveError::of(&error).is_some_and(|cause| cause.kind() == RankLost);
    let (world, started) = (&link.member.world, Instant::now());
    link.exchange_status();
    while is_remote && world.check().is_ok() && started.elapsed() < STATUS_DELAY {
        if link.control.lock().is_closed() {
            break;
        }
        thread::sleep(TICK / 10);
        link.exchange_status();
    }
    world.fail(error);
    link.exchange_status();
}

/// Fails the world over a call that the library refused, and returns the best reason that is known.
/// The library may have aborted earlier work by itself, so the device is told at once.
pub(super) fn blame(link: &Link, error: Error) -> Error {
    let best = || link.member.world.check().err().unwrap_or_else(|| error.clone());
    link.exchange_status();
    link.report(&best());
    fail_for_best_reason(link, error.clone());
    best()
}
