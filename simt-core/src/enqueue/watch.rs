//! Completes the callbacks that a driver would never make after a fault. A thread polls the driver
//! for a fault every few milliseconds, for as long as a callback is outstanding.

use std::sync::Arc;

use parking_lot::Mutex;

use super::completion::Shared;
use crate::driver::{Driver, FailureKind};
use crate::process::{self, WATCHER};

/// The callbacks that had not completed at the last poll.
static WATCHED: Mutex<Vec<Arc<Shared>>> = Mutex::new(Vec::new());

/// Returns the status of the driver's fault, if it has had one that callbacks are not told of.
pub(super) fn hidden_fault(driver: &dyn Driver) -> Option<i32> {
    let can_ask = driver.quirks().hides_faults_from_callbacks && process::is_running();
    let failure = can_ask.then(|| driver.current())?.err()?;
    (failure.kind == FailureKind::Fault).then_some(failure.code)
}

/// Makes sure that a callback which has been enqueued ends.
pub(super) fn watch(callback: &Arc<Shared>) {
    if !callback.driver.quirks().hides_faults_from_callbacks {
        return;
    }
    let mut watched = WATCHED.lock();
    if watched.is_empty() {
        WATCHER.defer_until_due(0, Box::new(|_| look()));
    }
    watched.push(Arc::clone(callback));
}

/// Returns whether nothing is left to watch.
fn look() -> bool {
    let mut watched = WATCHED.lock();
    let ended: Vec<_> = watched.extract_if(.., |callback| callback.has_ended()).collect();
    // Only HIP is watched, and its faults are those of the whole process.
    let fault = watched.first().and_then(|callback| {
        let _delay = process::delay_exit();
        hidden_fault(callback.driver)
    });
    let stranded = fault.map(|status| (status, std::mem::take(&mut *watched)));
    let is_empty = watched.is_empty();
    // Dropping wakers and bodies runs the user's code.
    drop(watched);
    drop(ended);
    if let Some((status, callbacks)) = stranded {
        callbacks.iter().for_each(|callback| callback.end(status));
    }
    is_empty
}
