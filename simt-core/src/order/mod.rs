//! The use tracker: program order for each allocation, on whatever streams and threads it is used.
//!
//! A [`Timeline`] gives each piece of a stream's work a sequence number. A [`Record`] holds the
//! numbers of an allocation's last write and of the reads since. New work first makes its stream
//! wait for the uses that it conflicts with on other streams.
//!
//! An allocation that stays on one stream gains *affinity* for it. That stream's lock then guards
//! its numbers, so a launch takes one lock however many buffers it has, and makes no extra driver
//! call. That is the fast path. Any other use first ends the affinity, under that same lock.
//!
//! **Lock order:** records by address, then one timeline at a time.
//!
//! This module knows nothing of drivers, so that it can be model-checked as it stands.

mod held;
mod record;
mod timeline;

pub use held::Held;
pub use record::{Access, Record, SyncPoint};
pub use timeline::{Timeline, TrackedStream};

use crate::sync::Arc;

/// Enqueues `work` on the timeline, after every earlier use that conflicts with `uses`, and notes
/// it in their records. To other threads this is one step. A record may be named more than once.
#[inline]
pub fn submit<'a, S: TrackedStream + 'a>(
    timeline: &Arc<Timeline<S>>,
    uses: impl Iterator<Item = (&'a Record<S>, Access)> + Clone,
    work: impl FnOnce() -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    let mut guard = timeline.lock();
    for (record, access) in uses.clone() {
        if !record.has_affinity(timeline, access) {
            drop(guard);
            return submit_slow(timeline, uses, work);
        }
    }
    let number = guard.next_number();
    for (record, access) in uses {
        record.note_fast_use(access, number);
    }
    work()
}

/// The slow path is a function of its own, so that the fast path stays short.
#[cold]
#[inline(never)]
fn submit_slow<'a, S: TrackedStream + 'a>(
    timeline: &Arc<Timeline<S>>,
    uses: impl Iterator<Item = (&'a Record<S>, Access)>,
    work: impl FnOnce() -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    Held::new(uses).enqueue(timeline, work)
}
