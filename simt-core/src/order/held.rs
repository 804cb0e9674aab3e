//! Several records, locked for one operation: the path of every use that is not at home.

use smallvec::SmallVec;

use super::record::{Locked, Place};
use super::timeline::Turn;
use super::{Access, Queue, Record, Timeline};
use crate::sync::Arc;

/// While this lives, no other thread can add a use that conflicts with the ones held. A blocking
/// copy keeps it for as long as it runs, and keeps no stream locked meanwhile.
pub struct Held<'a, Q: Queue> {
    records: SmallVec<[Locked<'a, Q>; 8]>,
}

impl<'a, Q: Queue> Held<'a, Q> {
    /// Locks the records. One that is named more than once counts with its strongest access.
    pub fn new(uses: impl Iterator<Item = (&'a Record<Q>, Access)>) -> Self {
        Self::lock(uses.collect())
    }

    /// Locks one record.
    pub fn one(record: &'a Record<Q>, access: Access) -> Self {
        let mut records = SmallVec::new();
        records.push(record.lock(access));
        Self { records }
    }

    fn lock(mut uses: SmallVec<[(&'a Record<Q>, Access); 8]>) -> Self {
        uses.sort_unstable_by_key(|&(record, access)| {
            (std::ptr::from_ref(record).addr(), std::cmp::Reverse(access))
        });
        uses.dedup_by_key(|(record, _)| std::ptr::from_ref(*record));
        Self { records: uses.into_iter().map(|(record, access)| record.lock(access)).collect() }
    }

    /// Blocks until every conflicting use has finished.
    pub fn wait(&self) -> Result<(), Q::Error> {
        self.conflicts().try_for_each(Place::wait)
    }

    /// Unlocks the records, and returns the conflicting uses.
    pub fn release(self) -> Vec<Place<Q>> {
        self.conflicts().map(Place::copy).collect()
    }

    /// As `wait`, but other threads may use the allocations meanwhile.
    pub fn release_and_wait(self) -> Result<(), Q::Error> {
        self.release().iter().try_for_each(Place::wait)
    }

    /// Enqueues `work` after the conflicts, and notes it.
    pub fn enqueue(
        mut self,
        timeline: &Arc<Timeline<Q>>,
        work: impl FnOnce() -> Result<(), Q::Error>,
    ) -> Result<(), Q::Error> {
        self.order(timeline)?;
        let (mut turn, wants_event) = self.note(timeline);
        // The records are free again, so other streams can read them while the driver works.
        // Whoever must follow this work needs the turn first, and so finds it enqueued.
        work()?;
        if wants_event { turn.mark() } else { Ok(()) }
    }

    /// Runs `work`, which enqueues on the timeline and may block, and then notes it.
    pub fn enqueue_blocking(
        mut self,
        timeline: &Arc<Timeline<Q>>,
        work: impl FnOnce() -> Result<(), Q::Error>,
    ) -> Result<(), Q::Error> {
        self.order(timeline)?;
        let result = work();
        let (mut turn, wants_event) = self.note(timeline);
        if wants_event { result.and_then(|()| turn.mark()) } else { result }
    }

    /// Runs `work`, which enqueues on the timeline and waits for that, so it leaves nothing to note.
    pub fn run_to_end(
        &mut self,
        timeline: &Arc<Timeline<Q>>,
        work: impl FnOnce() -> Result<(), Q::Error>,
    ) -> Result<(), Q::Error> {
        if self.conflicts().next().is_none() {
            return work();
        }
        self.order(timeline)?;
        // This also waits for a conflict that another thread has noted and not yet enqueued.
        let tail = timeline.tail();
        work()?;
        timeline.set_finished(tail);
        self.conflicts().for_each(|place| place.timeline.set_finished(place.number));
        Ok(())
    }

    fn conflicts(&self) -> impl Iterator<Item = &Place<Q>> {
        self.records.iter().flat_map(Locked::conflicts)
    }

    /// Makes the timeline wait for the latest conflict on each other timeline.
    fn order(&mut self, timeline: &Arc<Timeline<Q>>) -> Result<(), Q::Error> {
        let mut waits = SmallVec::<[Place<Q>; 4]>::new();
        for record in &mut self.records {
            record.approach(timeline, |place| {
                match waits.iter_mut().find(|wait| wait.is_on(&place.timeline)) {
                    Some(wait) => wait.number = wait.number.max(place.number),
                    None => waits.push(place.copy()),
                }
            });
        }
        for place in &waits {
            timeline.queue().wait_for(place.timeline.event_after(place.number)?)?;
        }
        Ok(())
    }

    fn note(mut self, timeline: &Arc<Timeline<Q>>) -> (Turn<'_, Q>, bool) {
        let mut turn = timeline.turn();
        let number = turn.next_number();
        let mut wants_event = false;
        for record in &mut self.records {
            wants_event |= record.note(timeline, number);
        }
        (turn, wants_event)
    }
}
