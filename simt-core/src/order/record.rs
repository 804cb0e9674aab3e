//! What an allocation remembers of the work that uses it.

use smallvec::SmallVec;

use super::{Queue, Timeline};
use crate::sync::{Arc, AtomicU64, AtomicUsize, Mutex, MutexGuard, Ordering};

/// How many uses are each followed by an event, counting the one that crossed streams.
const USES_TO_COOL: u8 = 4;
/// How many reads in a row win a home from another reader. Taking it stalls that reader's thread.
const READS_TO_TAKE_HOME: u32 = 64;
/// From this many readers on, the driver is asked now and then which of them have finished.
const READERS_TO_POLL: usize = 16;
/// The bit of [`Record::home`] that allows writes. A timeline's address leaves it free.
const WRITABLE: usize = 1;

/// What a piece of work does with an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// It only reads.
    Read,
    /// It may write.
    Write,
    /// It gives a new allocation its first contents. Waiting for that is not a crossing.
    Initialize,
}

/// The pending uses of one allocation.
pub struct Record<Q: Queue> {
    /// The address of the home timeline, with [`WRITABLE`], or 0. It changes only under the locks
    /// of both the history and that timeline, so either lock makes relaxed access enough.
    home: AtomicUsize,
    /// The last read and write at home, or 0. The home's lock guards them.
    read_at_home: AtomicU64,
    written_at_home: AtomicU64,
    history: Mutex<History<Q>>,
}

/// One piece of work.
pub struct Place<Q: Queue> {
    pub timeline: Arc<Timeline<Q>>,
    pub number: u64,
}

impl<Q: Queue> Place<Q> {
    /// The work so far on a timeline.
    pub fn tail_of(timeline: Arc<Timeline<Q>>) -> Self {
        Self { number: timeline.tail(), timeline }
    }

    /// Blocks until it has finished.
    pub fn wait(&self) -> Result<(), Q::Error> {
        self.timeline.wait(self.number)
    }

    /// Asks the driver whether it has finished, unless that is known.
    pub fn poll(&self) -> Result<bool, Q::Error> {
        if self.is_pending() {
            self.timeline.poll(self.number)?;
        }
        Ok(!self.is_pending())
    }

    pub(super) fn copy(&self) -> Self {
        Self { timeline: Arc::clone(&self.timeline), number: self.number }
    }

    pub(super) fn is_on(&self, timeline: &Arc<Timeline<Q>>) -> bool {
        Arc::ptr_eq(&self.timeline, timeline)
    }

    fn is_pending(&self) -> bool {
        !self.timeline.has_finished(self.number)
    }
}

struct History<Q: Queue> {
    writer: Option<Place<Q>>,
    writer_initialized: bool,
    /// At most one for each timeline. Each comes after the writer.
    readers: SmallVec<[Place<Q>; 2]>,
    /// Keeps the address in [`Record::home`] from being used again.
    home: Option<Arc<Timeline<Q>>>,
    /// How many more uses are followed by an event.
    heat: u8,
    /// The timeline of the latest uses away from home, and how many there were in a row.
    streak: (usize, u32),
}

impl<Q: Queue> Default for Record<Q> {
    fn default() -> Self {
        Self {
            home: AtomicUsize::new(0),
            read_at_home: AtomicU64::new(0),
            written_at_home: AtomicU64::new(0),
            history: Mutex::new(History {
                writer: None,
                writer_initialized: false,
                readers: SmallVec::new(),
                home: None,
                heat: 0,
                streak: (0, 0),
            }),
        }
    }
}

#[inline]
fn address_of<Q: Queue>(timeline: &Arc<Timeline<Q>>) -> usize {
    Arc::as_ptr(timeline).addr()
}

impl<Q: Queue> Record<Q> {
    /// Whether such a use needs no wait and no event. The caller holds the timeline's lock.
    #[inline]
    pub(super) fn is_at_home(&self, timeline: &Arc<Timeline<Q>>, access: Access) -> bool {
        let (home, here) = (self.home.load(Ordering::Relaxed), address_of(timeline));
        match access {
            Access::Read => home & !WRITABLE == here,
            Access::Write => home == here | WRITABLE,
            Access::Initialize => false,
        }
    }

    /// The caller holds the home's lock.
    #[inline]
    pub(super) fn note_at_home(&self, access: Access, number: u64) {
        let last = if access == Access::Read { &self.read_at_home } else { &self.written_at_home };
        last.store(number, Ordering::Relaxed);
    }

    /// Whether the work with this number, which is being enqueued and writes the record, found all
    /// of its records at home. If so, no other stream and no host thread has written them since.
    pub fn was_written_at_home(&self, number: u64) -> bool {
        self.written_at_home.load(Ordering::Relaxed) == number
    }

    /// Locks the record, and brings its history up to date for such a use.
    pub(super) fn lock(&self, access: Access) -> Locked<'_, Q> {
        let mut locked = Locked { record: self, history: self.history.lock(), access };
        // Readers need not know of each other, so they leave a home that only reads alone.
        if access != Access::Read || self.home.load(Ordering::Relaxed) & WRITABLE != 0 {
            locked.evict();
        }
        locked.history.forget_finished();
        locked
    }
}

impl<Q: Queue> History<Q> {
    fn forget_finished(&mut self) {
        self.writer.take_if(|writer| !writer.is_pending());
        self.readers.retain(|reader| reader.is_pending());
    }

    fn note(&mut self, timeline: &Arc<Timeline<Q>>, number: u64, access: Access) {
        let place = || Place { timeline: Arc::clone(timeline), number };
        if access != Access::Read {
            self.writer = Some(place());
            self.writer_initialized = access == Access::Initialize;
            self.readers.clear();
        } else if let Some(reader) = self.readers.iter_mut().find(|r| r.is_on(timeline)) {
            reader.number = reader.number.max(number);
        } else {
            self.readers.push(place());
        }
    }
}

/// A record that is locked for one use.
pub(super) struct Locked<'a, Q: Queue> {
    record: &'a Record<Q>,
    history: MutexGuard<'a, History<Q>>,
    access: Access,
}

impl<Q: Queue> Locked<'_, Q> {
    /// Ends the home, and moves what happened there into the history.
    fn evict(&mut self) {
        let Some(home) = self.history.home.take() else { return };
        let _turn = home.turn();
        self.record.home.store(0, Ordering::Relaxed);
        let [written, read] =
            [&self.record.written_at_home, &self.record.read_at_home].map(|last| {
                let number = last.load(Ordering::Relaxed);
                last.store(0, Ordering::Relaxed);
                number
            });
        if written > 0 {
            self.history.note(&home, written, Access::Write);
        }
        if read > written {
            self.history.note(&home, read, Access::Read);
        }
    }

    /// The pending work that this use must follow.
    pub fn conflicts(&self) -> impl Iterator<Item = &Place<Q>> {
        let readers = if self.access == Access::Read { &[][..] } else { &self.history.readers };
        self.history.writer.iter().chain(readers)
    }

    /// Gets ready for the use to go on this timeline, and passes on each conflict that the
    /// timeline does not follow already.
    pub fn approach(&mut self, timeline: &Arc<Timeline<Q>>, mut wait_for: impl FnMut(&Place<Q>)) {
        let here = address_of(timeline);
        let (last, count) = self.history.streak;
        self.history.streak = (here, if last == here { count.saturating_add(1) } else { 1 });
        if self.history.streak.1 >= READS_TO_TAKE_HOME {
            self.evict();
        }
        let history = &mut *self.history;
        let has_read = history.readers.iter().any(|reader| reader.is_on(timeline));
        let readers = history.readers.len();
        if !has_read && readers >= READERS_TO_POLL && readers.is_power_of_two() {
            // A reader that cannot be asked stays in the list, which is safe.
            history.readers.iter().for_each(|reader| drop(reader.poll()));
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
        if self.access == Access::Initialize {
            history.heat = 0;
        } else if crossed {
            history.heat = USES_TO_COOL;
        }
    }

    /// Notes the use, and says whether an event should follow it. The caller holds the timeline's
    /// lock, and has enqueued the waits that `approach` asked for.
    pub fn note(&mut self, timeline: &Arc<Timeline<Q>>, number: u64) -> bool {
        let history = &mut *self.history;
        history.note(timeline, number, self.access);
        if self.access == Access::Initialize {
            return true;
        }
        if history.heat > 0 {
            history.heat -= 1;
            return true;
        }
        if history.home.is_none() {
            let alone = history.readers.iter().all(|reader| reader.is_on(timeline));
            let home = address_of(timeline) | if alone { WRITABLE } else { 0 };
            self.record.home.store(home, Ordering::Relaxed);
            history.home = Some(Arc::clone(timeline));
            history.streak.1 = 0;
        }
        false
    }
}
