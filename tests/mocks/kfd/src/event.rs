//! The driver's events, on which the runtime sleeps until a signal changes.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use crate::ioctl::Answer;

/// The slots in the runtime's page of event mailboxes.
const SLOTS: u32 = 4096;

static EVENTS: Mutex<BTreeMap<u32, Event>> = Mutex::new(BTreeMap::new());
static INTERRUPTS: AtomicU64 = AtomicU64::new(0);
static CHANGED: Condvar = Condvar::new();

struct Event {
    auto_reset: bool,
    is_set: bool,
    /// Lets every thread that was waiting see a `set`, though the first to wake resets it.
    times_set: u64,
}

pub(crate) fn create(auto_reset: bool) -> Answer<u32> {
    let mut events = EVENTS.lock();
    let after_last = events.last_key_value().map_or(1, |(id, _)| id + 1);
    let free = (after_last..SLOTS).chain(1..SLOTS).find(|id| !events.contains_key(id));
    let id = free.ok_or(libc::ENOSPC)?;
    events.insert(id, Event { auto_reset, is_set: false, times_set: 0 });
    Ok(id)
}

pub(crate) fn destroy(id: u32) -> Answer {
    EVENTS.lock().remove(&id).ok_or(libc::EINVAL)?;
    CHANGED.notify_all();
    Ok(())
}

pub(crate) fn set(id: u32) -> Answer {
    let mut events = EVENTS.lock();
    let event = events.get_mut(&id).ok_or(libc::EINVAL)?;
    event.is_set = true;
    event.times_set += 1;
    CHANGED.notify_all();
    Ok(())
}

/// Ends every wait early, so that the runtime looks at its signals again.
pub(crate) fn interrupt() {
    let _events = EVENTS.lock();
    INTERRUPTS.fetch_add(1, Relaxed);
    CHANGED.notify_all();
}

/// Whether one of the events, or all of them, were set before the time ran out.
pub(crate) fn wait(ids: &[u32], for_all: bool, timeout: Duration) -> Answer<bool> {
    let deadline = Instant::now() + timeout;
    let mut events = EVENTS.lock();
    let interrupts = INTERRUPTS.load(Relaxed);
    let mut wanted = Vec::new();
    for id in ids {
        let event = events.get(id).ok_or(libc::EINVAL)?;
        wanted.push(event.times_set + u64::from(!event.is_set));
    }
    loop {
        let mut seen = 0;
        for (id, wanted) in ids.iter().zip(&wanted) {
            let event = events.get_mut(id).ok_or(libc::EIO)?;
            seen += usize::from(event.times_set >= *wanted);
            event.is_set &= !event.auto_reset;
        }
        if seen >= if for_all { ids.len() } else { 1 } {
            return Ok(true);
        }
        if Instant::now() >= deadline || INTERRUPTS.load(Relaxed) != interrupts {
            return Ok(false);
        }
        CHANGED.wait_until(&mut events, deadline);
    }
}
