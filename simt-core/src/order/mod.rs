//! The use tracker: program order for each allocation, on whatever streams and threads it is used.
//!
//! A [`Timeline`] gives each piece of a stream's work a sequence number. A [`Record`] holds the
//! numbers of an allocation's last write and of the reads since. New work first makes its stream
//! wait for the uses that it conflicts with on other streams.
//!
//! An allocation that stays on one stream gains *affinity* for it. That stream's lock then guards
//! its numbers, so a launch takes one lock however many buffers it has, and makes no extra driver
//! call. That is the fast path. Other streams may read beside it, at the price of the allocation's
//! own lock. Any other use first ends the affinity, under the lock of the stream that has it.
//!
//! **Lock order:** records by address, then one timeline at a time. Under a timeline's lock, a
//! record's is only ever tried.
//!
//! This module knows nothing of drivers, so that it can be model-checked as it stands.

mod held;
mod record;
mod timeline;

pub use held::Held;
pub use record::{Access, Record, SyncPoint};
pub use timeline::{Timeline, TrackedStream};

use crate::sync::Arc;
use timeline::TimelineGuard;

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
            if access == Access::Read {
                return submit_shared(timeline, guard, uses, work);
            }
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

/// Enqueues work that lacks an affinity only where it reads beside other streams, or else leaves it
/// to the slow path. It is a function of its own, so that the fast path stays short.
#[inline(never)]
fn submit_shared<'a, S: TrackedStream + 'a>(
    timeline: &Arc<Timeline<S>>,
    mut guard: TimelineGuard<'_, S>,
    uses: impl Iterator<Item = (&'a Record<S>, Access)> + Clone,
    work: impl FnOnce() -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    // If a use is refused, those before it keep a number with no work, which does no harm.
    let number = guard.next_number();
    for (record, access) in uses.clone() {
        if record.has_affinity(timeline, access) {
            record.note_fast_use(access, number);
        } else if access != Access::Read || !record.try_note_shared_read(timeline, number) {
            drop(guard);
            return submit_slow(timeline, uses, work);
        }
    }
    work()
}

#[cold]
#[inline(never)]
fn submit_slow<'a, S: TrackedStream + 'a>(
    timeline: &Arc<Timeline<S>>,
    uses: impl Iterator<Item = (&'a Record<S>, Access)>,
    work: impl FnOnce() -> Result<(), S::Error>,
) -> Result<(), S::Error> {
    Held::new(uses).enqueue(timeline, work)
}
