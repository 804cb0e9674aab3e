//! The slow path: several records, locked for one operation.

use smallvec::SmallVec;

use super::record::{Locked, SyncPoint};
use super::timeline::TimelineGuard;
use super::{Access, Record, Timeline, TrackedStream};
use crate::sync::Arc;

/// While this lives, no other thread can add a use that conflicts with the ones held. A blocking
/// copy keeps it for as long as it runs, and keeps no stream locked meanwhile.
pub struct Held<'a, S: TrackedStream> {
    records: SmallVec<[Locked<'a, S>; 8]>,
}

impl<'a, S: TrackedStream> Held<'a, S> {
    /// Locks the records. One that is named more than once counts with its strongest access.
    pub fn new(uses: impl Iterator<Item = (&'a Record<S>, Access)>) -> Self {
        Self::lock(uses.collect())
    }

    /// Locks one record.
    pub fn one(record: &'a Record<S>, access: Access) -> Self {
        let mut records = SmallVec::new();
        records.push(record.lock(access));
        Self { records }
    }

    fn lock(mut uses: SmallVec<[(&'a Record<S>, Access); 8]>) -> Self {
        uses.sort_unstable_by_key(|&(record, access)| {
            (std::ptr::from_ref(record).addr(), std::cmp::Reverse(access))
        });
        uses.dedup_by_key(|(record, _)| std::ptr::from_ref(*record));
        Self { records: uses.into_iter().map(|(record, access)| record.lock(access)).collect() }
    }

    /// Blocks until every conflicting use has finished.
    pub fn wait(&self) -> Result<(), S::Error> {
        self.conflicts().try_for_each(SyncPoint::wait)
    }

    /// Unlocks the records, and returns the conflicting uses.
    pub fn release(self) -> Vec<SyncPoint<S>> {
        self.conflicts().map(SyncPoint::copy).collect()
    }

    /// As `wait`, but other threads may use the allocations meanwhile.
    pub fn release_and_wait(self) -> Result<(), S::Error> {
        self.release().iter().try_for_each(SyncPoint::wait)
    }

    /// Enqueues `work` after the conflicts, and notes it.
    pub fn enqueue(
        mut self,
        timeline: &Arc<Timeline<S>>,
        work: impl FnOnce() -> Result<(), S::Error>,
    ) -> Result<(), S::Error> {
        self.order(timeline)?;
        let (mut guard, wants_event) = self.note(timeline);
        // The records are unlocked, so other streams can read them while the driver works. A thread
        // that must follow this work needs the timeline's lock first, and so finds it enqueued.
        work()?;
        if wants_event { guard.mark() } else { Ok(()) }
    }

    /// Runs `work`, which enqueues on the timeline and may block, and then notes it.
    pub fn enqueue_blocking(
        mut self,
        timeline: &Arc<Timeline<S>>,
        work: impl FnOnce() -> Result<(), S::Error>,
    ) -> Result<(), S::Error> {
        self.order(timeline)?;
        let result = work();
        let (mut guard, wants_event) = self.note(timeline);
        if wants_event { result.and_then(|()| guard.mark()) } else { result }
    }

    /// Runs `work`, which enqueues on the timeline and waits for that, so it leaves nothing to note.
    pub fn run_to_end(
        &mut self,
        timeline: &Arc<Timeline<S>>,
        work: impl FnOnce() -> Result<(), S::Error>,
    ) -> Result<(), S::Error> {
        if self.conflicts().next().is_none() {
            return work();
        }
        self.order(timeline)?;
        // This also waits for a conflict that another thread has noted and not yet enqueued.
        let tail = timeline.tail();
        work()?;
        timeline.set_finished(tail);
        self.conflicts().for_each(|point| point.timeline.set_finished(point.number));
        Ok(())
    }

    fn conflicts(&self) -> impl Iterator<Item = &SyncPoint<S>> {
        self.records.iter().flat_map(Locked::conflicts)
    }

    /// Makes the timeline wait for the latest conflict on each other timeline.
    fn order(&mut self, timeline: &Arc<Timeline<S>>) -> Result<(), S::Error> {
        let mut waits = SmallVec::<[SyncPoint<S>; 4]>::new();
        for record in &mut self.records {
            record.prepare(timeline, |point| {
                match waits.iter_mut().find(|wait| wait.is_on(&point.timeline)) {
                    Some(wait) => wait.number = wait.number.max(point.number),
                    None => waits.push(point.copy()),
                }
            });
        }
        for point in waits.iter().filter(|point| !timeline.follows(&point.timeline, point.number)) {
            let mark = point.timeline.lock().mark_after(point.number)?;
            timeline.raw_stream().wait_for(mark.event)?;
            timeline.set_follows(&point.timeline, mark.number);
        }
        Ok(())
    }

    fn note(mut self, timeline: &Arc<Timeline<S>>) -> (TimelineGuard<'_, S>, bool) {
        let mut guard = timeline.lock();
        let number = guard.next_number();
        let mut wants_event = false;
        for record in &mut self.records {
            wants_event |= record.note(timeline, number);
        }
        (guard, wants_event)
    }
}
