//! The use tracker: program order for each allocation, on whatever streams and threads it is used.
//!
//! A [`Timeline`] numbers the work of one stream. A [`Record`] holds the numbers of an allocation's
//! last write and of the reads since. New work first makes its stream wait for the ones that it
//! conflicts with on other streams.
//!
//! An allocation that stays on one stream makes its *home* there. That stream's lock then guards
//! its numbers, so a launch takes one lock however many buffers it has, and makes no driver call
//! of ours. Any other use first evicts it, under that same lock.
//!
//! **Lock order:** records by address, then one timeline at a time.
//!
//! This module knows nothing of drivers, so that it can be model-checked as it stands.

mod held;
mod record;
mod timeline;

pub use held::Held;
pub use record::{Access, Place, Record};
pub use timeline::{Queue, Timeline};

use crate::sync::Arc;

/// Enqueues `work` on the timeline, after every earlier use that conflicts with `uses`, and notes
/// it in their records. To other threads this is one step. A record may be named more than once.
#[inline]
pub fn submit<'a, Q: Queue + 'a>(
    timeline: &Arc<Timeline<Q>>,
    uses: impl Iterator<Item = (&'a Record<Q>, Access)> + Clone,
    work: impl FnOnce() -> Result<(), Q::Error>,
) -> Result<(), Q::Error> {
    let mut turn = timeline.turn();
    for (record, access) in uses.clone() {
        if !record.is_at_home(timeline, access) {
            drop(turn);
            return submit_away(timeline, uses, work);
        }
    }
    let number = turn.next_number();
    for (record, access) in uses {
        record.note_at_home(access, number);
    }
    work()
}

/// Kept apart, so that the path above stays short.
#[cold]
#[inline(never)]
fn submit_away<'a, Q: Queue + 'a>(
    timeline: &Arc<Timeline<Q>>,
    uses: impl Iterator<Item = (&'a Record<Q>, Access)>,
    work: impl FnOnce() -> Result<(), Q::Error>,
) -> Result<(), Q::Error> {
    Held::new(uses).enqueue(timeline, work)
}
