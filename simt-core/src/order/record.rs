//! The record of the pending work that uses an allocation.

use smallvec::SmallVec;

use super::{Timeline, TrackedStream};
use crate::sync::{Arc, AtomicU64, AtomicUsize, Mutex, MutexGuard, Ordering};

/// After an allocation crosses streams, this many uses each get an event at once, that one
/// included.
const EAGER_EVENTS: u8 = 4;
/// From this many readers on, the driver is polled now and then for those that have finished.
const READERS_TO_POLL: usize = 16;
/// The bit of [`Record::affinity`] that allows writes. A timeline's alignment leaves it free.
const WRITABLE: usize = 1;

/// What a piece of work does with an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The work only reads.
    Read,
    /// The work may write.
    Write,
    /// The work gives a new allocation its first contents. Waiting for it does not count as
    /// crossing streams.
    Initialize,
}

/// The pending uses of one allocation.
pub struct Record<S: TrackedStream> {
    /// The address of the timeline that has the affinity, with [`WRITABLE`], or 0. It changes only
    /// under the locks of both the history and that timeline, so either lock makes relaxed access
    /// enough.
    affinity: AtomicUsize,
    /// The last read and write on the fast path, or 0. The lock of the timeline with the affinity
    /// guards them.
    fast_read: AtomicU64,
    fast_write: AtomicU64,
    /// One more than the last use on the fast path when the memory changed owners, or 0 once the
    /// history knows of that.
    handed_over: AtomicU64,
    history: Mutex<History<S>>,
}

/// A point in a stream, which is reached when the work with this number has finished.
pub struct SyncPoint<S: TrackedStream> {
    pub timeline: Arc<Timeline<S>>,
    pub number: u64,
}

impl<S: TrackedStream> SyncPoint<S> {
    /// Returns the point after all work so far on a timeline.
    pub fn tail_of(timeline: Arc<Timeline<S>>) -> Self {
        Self { number: timeline.tail(), timeline }
    }

    /// Blocks until the point is reached.
    pub fn wait(&self) -> Result<(), S::Error> {
        self.timeline.wait(self.number)
    }

    /// Returns whether the point is reached, and asks the driver unless that is known.
    pub fn poll(&self) -> Result<bool, S::Error> {
        if self.is_pending() {
            self.timeline.poll(self.number)?;
        }
        Ok(!self.is_pending())
    }

    pub(super) fn copy(&self) -> Self {
        Self { timeline: Arc::clone(&self.timeline), number: self.number }
    }

    pub(super) fn is_on(&self, timeline: &Arc<Timeline<S>>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    fn is_pending(&self) -> bool {
        !self.timeline.has_finished(self.number)
    }
}

struct History<S: TrackedStream> {
    writer: Option<SyncPoint<S>>,
    writer_initialized: bool,
    /// There is at most one reader for each timeline, and each comes after the writer.
    readers: SmallVec<[SyncPoint<S>; 4]>,
    /// This keeps the address in [`Record::affinity`] from being reused.
    affinity: Option<Arc<Timeline<S>>>,
    /// How many more uses get an event straight after them.
    eager_events: u8,
    /// Whether the uses are all those of earlier owners. Some that are listed as readers may be
    /// writes then, so the next use follows all of them. That does not count as crossing streams.
    is_inherited: bool,
}

impl<S: TrackedStream> Default for Record<S> {
    fn default() -> Self {
        Self {
            affinity: AtomicUsize::new(0),
            fast_read: AtomicU64::new(0),
            fast_write: AtomicU64::new(0),
            handed_over: AtomicU64::new(0),
            history: Mutex::new(History {
                writer: None,
                writer_initialized: false,
                readers: SmallVec::new(),
                affinity: None,
                eager_events: 0,
                is_inherited: false,
            }),
        }
    }
}

#[inline]
fn address_of<S: TrackedStream>(timeline: &Arc<Timeline<S>>) -> usize {
    Arc::as_ptr(timeline).addr()
}

impl<S: TrackedStream> Record<S> {
    /// Returns whether such a use needs no wait and no event. The caller holds the timeline's lock.
    #[inline]
    pub(super) fn has_affinity(&self, timeline: &Arc<Timeline<S>>, access: Access) -> bool {
        let (affinity, here) = (self.affinity.load(Ordering::Relaxed), address_of(timeline));
        match access {
            Access::Read => affinity & !WRITABLE == here,
            Access::Write => affinity == here | WRITABLE,
            Access::Initialize => false,
        }
    }

    /// Notes a use on the fast path. The caller holds the timeline's lock.
    #[inline]
    pub(super) fn note_fast_use(&self, access: Access, number: u64) {
        let last = if access == Access::Read { &self.fast_read } else { &self.fast_write };
        last.store(number, Ordering::Relaxed);
    }

    /// Notes a read beside the stream that has the affinity, if this stream has read since the last
    /// write and the history is free. The caller holds the timeline's lock, and so must not wait for
    /// the history's.
    #[inline]
    pub(super) fn try_note_shared_read(&self, timeline: &Arc<Timeline<S>>, number: u64) -> bool {
        let Some(mut history) = self.history.try_lock() else { return false };
        // With no affinity, the slow path would give it to this stream.
        if history.affinity.is_none() || history.eager_events > 0 {
            return false;
        }
        let reader = history.readers.iter_mut().find(|reader| reader.is_on(timeline));
        reader.map(|reader| reader.number = number).is_some()
    }

    /// Returns whether the work with this number, which is being enqueued and writes the record,
    /// took the fast path. If so, no other stream and no host thread has written its records since
    /// their last use on this stream.
    pub fn was_fast_write(&self, number: u64) -> bool {
        self.fast_write.load(Ordering::Relaxed) == number
    }

    /// Locks the record, and brings its history up to date for such a use.
    pub(super) fn lock(&self, access: Access) -> Locked<'_, S> {
        let mut locked = Locked { record: self, history: self.history.lock(), access };
        let handed_over = self.handed_over.load(Ordering::Relaxed);
        let is_writable = self.affinity.load(Ordering::Relaxed) & WRITABLE != 0;
        // Reads do not conflict, so a reader leaves a read-only affinity in place.
        if access != Access::Read || is_writable || handed_over != 0 {
            let last_fast_use = locked.end_affinity();
            if handed_over != 0 {
                self.handed_over.store(0, Ordering::Relaxed);
                locked.history.is_inherited = handed_over == last_fast_use + 1;
            }
        }
        // Finished readers stay beside an affinity, which keeps their next reads off the slow path.
        match locked.history.affinity {
            Some(_) => drop(locked.history.writer.take_if(|writer| !writer.is_pending())),
            None => locked.history.forget_finished(),
        }
        if locked.history.is_inherited {
            locked.access = access.max(Access::Write);
        }
        locked
    }
}

/// What the pool does with a record. No thread can add a use meanwhile, so the fast path's numbers are
/// read without a timeline's lock.
impl<S: TrackedStream> Record<S> {
    /// Notes that the memory has a new owner.
    #[inline]
    pub fn hand_over(&self) {
        self.handed_over.store(self.last_fast_use() + 1, Ordering::Relaxed);
    }

    /// Returns the record for memory that is made of parts of these. Its first use follows all of
    /// theirs. If those are on one stream, it has affinity for that.
    pub fn succeeding<'a>(earlier: impl Iterator<Item = &'a Self>) -> Self
    where
        S: 'a,
    {
        let new = Self::default();
        let mut history = new.history.lock();
        for record in earlier {
            for (timeline, number) in record.uses(&record.history.lock()) {
                if !timeline.has_finished(number) {
                    history.note(timeline, number, Access::Read);
                }
            }
        }
        if history.readers.len() == 1 {
            let SyncPoint { timeline, number } = history.readers.remove(0);
            new.affinity.store(address_of(&timeline) | WRITABLE, Ordering::Relaxed);
            new.fast_write.store(number, Ordering::Relaxed);
            history.affinity = Some(timeline);
        }
        drop(history);
        new.hand_over();
        new
    }

    /// Enqueues a write on the stream where it takes the fast path. Returns `None` if there is no such
    /// stream, or if `suits` refuses it, given a way to ask whether it has finished with the memory.
    /// The `usual` stream always suits, and takes one lock less.
    #[inline]
    pub fn write_with_affinity<T>(
        &self,
        usual: &Arc<Timeline<S>>,
        suits: impl FnOnce(&Arc<Timeline<S>>, &dyn Fn() -> bool) -> bool,
        work: impl FnOnce(&S) -> T,
    ) -> Option<T> {
        // Without a lock the affinity is only a hint, so it is tested again below.
        let history;
        let timeline = if self.has_affinity(usual, Access::Write) {
            usual
        } else {
            history = self.history.lock();
            let has_finished = || self.uses(&history).all(|(on, number)| on.has_finished(number));
            history.affinity.as_ref().filter(|timeline| suits(timeline, &has_finished))?
        };
        let mut guard = timeline.lock();
        self.has_affinity(timeline, Access::Write).then(|| {
            self.note_fast_use(Access::Write, guard.next_number());
            work(timeline.raw_stream())
        })
    }

    /// Asks whether the uses have finished, which also gives each an event now. It never waits.
    #[cold]
    pub fn try_poll(&self) {
        if let Some(history) = self.history.try_lock() {
            self.uses(&history).for_each(|(timeline, number)| drop(timeline.try_poll(number)));
        }
    }

    #[inline]
    fn last_fast_use(&self) -> u64 {
        self.fast_read.load(Ordering::Relaxed).max(self.fast_write.load(Ordering::Relaxed))
    }

    fn uses<'a>(
        &self,
        history: &'a History<S>,
    ) -> impl Iterator<Item = (&'a Arc<Timeline<S>>, u64)> + use<'a, S> {
        let fast = history.affinity.as_ref().map(|timeline| (timeline, self.last_fast_use()));
        let slow = history.writer.iter().chain(&history.readers);
        slow.map(|point| (&point.timeline, point.number)).chain(fast)
    }
}

impl<S: TrackedStream> History<S> {
    fn forget_finished(&mut self) {
        self.writer.take_if(|writer| !writer.is_pending());
        self.readers.retain(|reader| reader.is_pending());
        self.is_inherited &= self.writer.is_some() || !self.readers.is_empty();
    }

    fn note(&mut self, timeline: &Arc<Timeline<S>>, number: u64, access: Access) {
        let point = || SyncPoint { timeline: Arc::clone(timeline), number };
        self.is_inherited = false;
        if access != Access::Read {
            self.writer = Some(point());
            self.writer_initialized = access == Access::Initialize;
            self.readers.clear();
        } else if let Some(reader) = self.readers.iter_mut().find(|r| r.is_on(timeline)) {
            reader.number = reader.number.max(number);
        } else {
            self.readers.push(point());
        }
    }
}

/// A record that is locked for one use.
pub(super) struct Locked<'a, S: TrackedStream> {
    record: &'a Record<S>,
    history: MutexGuard<'a, History<S>>,
    access: Access,
}

impl<S: TrackedStream> Locked<'_, S> {
    /// Ends the affinity, and moves the fast path's uses into the history. Returns the number of the
    /// last, or 0.
    fn end_affinity(&mut self) -> u64 {
        let Some(affinity) = self.history.affinity.take() else { return 0 };
        let _guard = affinity.lock();
        self.record.affinity.store(0, Ordering::Relaxed);
        let [written, read] = [&self.record.fast_write, &self.record.fast_read].map(|last| {
            let number = last.load(Ordering::Relaxed);
            last.store(0, Ordering::Relaxed);
            number
        });
        if written > 0 {
            self.history.note(&affinity, written, Access::Write);
        }
        if read > written {
            self.history.note(&affinity, read, Access::Read);
        }
        read.max(written)
    }

    /// Returns the pending work that this use must follow.
    pub fn conflicts(&self) -> impl Iterator<Item = &SyncPoint<S>> {
        let readers = if self.access == Access::Read { &[][..] } else { &self.history.readers };
        self.history.writer.iter().chain(readers)
    }

    /// Prepares for the use to go on this timeline, and passes `wait_for` each conflict that the
    /// timeline does not follow already.
    pub fn prepare(
        &mut self,
        timeline: &Arc<Timeline<S>>,
        mut wait_for: impl FnMut(&SyncPoint<S>),
    ) {
        let history = &mut *self.history;
        let has_read = history.readers.iter().any(|reader| reader.is_on(timeline));
        let readers = history.readers.len();
        if !has_read && readers >= READERS_TO_POLL && readers.is_power_of_two() {
            // A reader that cannot be asked stays in the list, which is safe.
            history.readers.iter().for_each(|read| drop(read.timeline.try_poll(read.number)));
            history.forget_finished();
        }

        let mut crossed = false;
        if let Some(writer) = history.writer.as_ref().filter(|w| !has_read && !w.is_on(timeline)) {
            crossed = !history.writer_initialized;
            wait_for(writer);
        }
        if self.access != Access::Read {
            for reader in history.readers.iter().filter(|reader| !reader.is_on(timeline)) {
                crossed = true;
                wait_for(reader);
            }
        }
        if self.access == Access::Initialize || history.is_inherited {
            history.eager_events = 0;
        } else if crossed {
            history.eager_events = EAGER_EVENTS;
        }
    }

    /// Notes the use, and returns whether an event should follow it. The caller holds the
    /// timeline's lock, and has enqueued the waits that `prepare` asked for.
    pub fn note(&mut self, timeline: &Arc<Timeline<S>>, number: u64) -> bool {
        let history = &mut *self.history;
        history.note(timeline, number, self.access);
        if self.access == Access::Initialize {
            return true;
        }
        if history.eager_events > 0 {
            history.eager_events -= 1;
            return true;
        }
        if history.affinity.is_none() {
            let alone = history.readers.iter().all(|reader| reader.is_on(timeline));
            let affinity = address_of(timeline) | if alone { WRITABLE } else { 0 };
            self.record.affinity.store(affinity, Ordering::Relaxed);
            history.affinity = Some(Arc::clone(timeline));
        }
        false
    }
}
