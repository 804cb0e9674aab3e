//! The unfinished work that depends on a Rust kernel, and the subjects that are spoiled.
//!
//! Entries name subjects by key, and keep nothing alive. A subject whose contents are replaced gives
//! its key up, so what is spoiled under one key stays spoiled.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use simt_types::KernelPanic;
use smallvec::SmallVec;

use super::words::{FreeWords, Launch};
use super::{Flow, Progress, Subject};

/// How many entries are added between two questions to the driver. Each costs a few microseconds.
const TRIM_EVERY: usize = 1024;

/// A slot's index in the low half, and in the high half how often that slot has been taken.
pub(super) type Key = NonZeroU64;

type WeakTimeline = Weak<dyn Progress>;

fn index_of(key: Key) -> usize {
    key.get() as u32 as usize
}

/// A panic that the host has heard of.
pub(crate) struct Panic {
    pub report: KernelPanic,
    /// Whether a wait has returned it.
    pub is_told: AtomicBool,
    /// Its device, and whether its launch may have written memory that is outside tracking.
    origin: (usize, bool),
}

/// What is known of one subject.
#[derive(Default)]
struct Slot {
    /// The subject's key, or in a free slot the next owner's.
    key: u64,
    /// The first panic that has spoiled it.
    panic: Option<Arc<Panic>>,
    stream: Option<Box<StreamState>>,
}

#[derive(Default)]
struct StreamState {
    timeline: Option<WeakTimeline>,
    /// The number of its last entry.
    last: u64,
    finished: u64,
    is_busy: bool,
    /// The number of its last work that depends on a panic.
    last_spoiled: u64,
    /// The panic that new events get, until one of its events has returned it.
    for_events: Option<Arc<Panic>>,
}

/// One piece of work. It follows every entry that it conflicts with.
struct Entry {
    stream: Key,
    number: u64,
    /// Each subject, and whether the work writes it. Only an event reads its stream.
    subjects: SmallVec<[(Key, bool); 3]>,
    launch: Option<Launch>,
}

impl Entry {
    fn keys(&self) -> impl Iterator<Item = Key> {
        self.subjects.iter().map(|&(key, _)| key)
    }

    /// What a panic in the work, or in anything that it reads, spoils.
    fn outputs(&self) -> impl Iterator<Item = Key> {
        let is_event = self.keys().any(|key| key == self.stream);
        let written = self.subjects.iter().filter_map(|&(key, written)| written.then_some(key));
        written.chain((!is_event).then_some(self.stream))
    }
}

pub(crate) struct Ledger {
    slots: Vec<Slot>,
    free_slots: Vec<usize>,
    /// How many slots have a panic.
    spoiled: usize,
    /// It is empty, or begins with a launch.
    entries: Vec<Entry>,
    /// The streams that have entries.
    busy: Vec<Key>,
    trim_at: usize,
    /// The panics that are left for a wait on their whole device.
    untold: Vec<Arc<Panic>>,
    pub words: FreeWords,
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            slots: Vec::new(),
            free_slots: Vec::new(),
            spoiled: 0,
            entries: Vec::new(),
            busy: Vec::new(),
            trim_at: TRIM_EVERY,
            untold: Vec::new(),
            words: FreeWords::new(),
        }
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        !self.entries.is_empty() || self.spoiled > 0 || !self.untold.is_empty()
    }

    #[inline]
    pub fn is_long(&self) -> bool {
        self.entries.len() >= self.trim_at
    }

    /// Behind a stream that stands still, the trims get rarer as they get longer.
    pub fn put_off_trimming(&mut self) {
        self.trim_at = self.entries.len() + TRIM_EVERY.max(self.entries.len() / 2);
    }

    fn peek(&self, key: Key) -> Option<&Slot> {
        Some(&self.slots[index_of(key)]).filter(|slot| slot.key == key.get())
    }

    #[inline]
    fn slot(&mut self, key: Key) -> Option<&mut Slot> {
        Some(&mut self.slots[index_of(key)]).filter(|slot| slot.key == key.get())
    }

    fn stream(&mut self, key: Key) -> Option<&mut StreamState> {
        self.slot(key)?.stream.as_deref_mut()
    }

    #[inline]
    fn key_for(&mut self, subject: &Subject) -> Key {
        subject.key().unwrap_or_else(|| {
            let index = self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(Slot { key: 1 << 32 | self.slots.len() as u64, ..Slot::default() });
                self.slots.len() - 1
            });
            subject.0.store(self.slots[index].key, Relaxed);
            subject.key().expect("a key's high half is not 0")
        })
    }

    pub fn release(&mut self, subject: &Subject) {
        let Some(key) = subject.key() else { return };
        subject.0.store(0, Relaxed);
        let index = index_of(key);
        let next = key.get().checked_add(1 << 32).unwrap_or(1 << 32 | index as u64);
        let old = std::mem::replace(&mut self.slots[index], Slot { key: next, ..Slot::default() });
        self.spoiled -= usize::from(old.panic.is_some());
        self.free_slots.push(index);
    }

    /// Notes a piece of work, and spoils its outputs if one of its inputs is spoiled.
    #[inline]
    pub fn add<'a>(
        &mut self,
        timeline: &Arc<impl Progress>,
        number: u64,
        flows: impl Iterator<Item = (&'a Subject, Flow)> + Clone,
        launch: Option<Launch>,
    ) {
        for (subject, _) in flows.clone().filter(|&(_, flow)| flow == Flow::Replace) {
            self.release(subject);
        }
        if launch.is_none() && flows.clone().all(|(subject, _)| subject.key().is_none()) {
            return;
        }
        let stream = self.key_for(timeline.subject());
        let state = self.slots[index_of(stream)].stream.get_or_insert_with(|| {
            let timeline = Some(Arc::downgrade(timeline) as WeakTimeline);
            Box::new(StreamState { timeline, ..StreamState::default() })
        });
        state.last = state.last.max(number);
        let mut entry = Entry { stream, number, subjects: SmallVec::new(), launch };
        for (subject, flow) in flows {
            match flow {
                Flow::Read => entry.subjects.extend(subject.key().map(|key| (key, false))),
                _ => entry.subjects.push((self.key_for(subject), true)),
            }
        }
        if let Some(panic) = self.panic_among(&entry) {
            entry.outputs().for_each(|key| self.spoil(key, number, &panic));
        }
        self.push(entry);
    }

    /// The panic of the first of its subjects that is spoiled.
    #[inline]
    fn panic_among(&self, entry: &Entry) -> Option<Arc<Panic>> {
        (self.spoiled > 0).then(|| entry.keys().find_map(|key| self.peek(key)?.panic.clone()))?
    }

    #[inline]
    fn push(&mut self, entry: Entry) {
        if entry.launch.is_none() && self.entries.is_empty() {
            return;
        }
        let state = self.stream(entry.stream);
        if state.is_some_and(|state| !std::mem::replace(&mut state.is_busy, true)) {
            self.busy.push(entry.stream);
        }
        self.entries.push(entry);
    }

    /// Notes an event that stands for the stream's work so far, and returns that work's number.
    pub fn add_event(&mut self, stream: Key, event: &Subject) -> u64 {
        let Some(state) = self.stream(stream) else { return 0 };
        let (number, panic) = (state.last, state.for_events.clone());
        let event = self.key_for(event);
        if let Some(panic) = panic {
            self.spoil(event, number, &panic);
        }
        let subjects = SmallVec::from_slice(&[(stream, false), (event, true)]);
        self.push(Entry { stream, number, subjects, launch: None });
        number
    }

    /// Lets the last entry stand for the next work on its stream too, which repeats it. Returns
    /// false if it is not the work before `number`, or has panicked.
    pub fn extend_last(&mut self, timeline: &Arc<impl Progress>, number: u64) -> bool {
        let Some(last) = self.entries.last() else { return false };
        let follows = timeline.subject().key() == Some(last.stream)
            && last.number + 1 == number
            && last.launch.as_ref().is_some_and(Launch::is_silent);
        // Work on spoiled inputs must spoil its stream anew.
        if !follows || self.panic_among(last).is_some() {
            return false;
        }
        let (stream, index) = (last.stream, self.entries.len() - 1);
        self.entries[index].number = number;
        self.stream(stream).map(|state| state.last = number).is_some()
    }

    fn spoil(&mut self, key: Key, number: u64, panic: &Arc<Panic>) {
        let Some(slot) = self.slot(key) else { return };
        if let Some(stream) = &mut slot.stream {
            stream.last_spoiled = stream.last_spoiled.max(number);
            stream.for_events.get_or_insert_with(|| Arc::clone(panic));
        }
        if slot.panic.is_none() {
            slot.panic = Some(Arc::clone(panic));
            self.spoiled += 1;
        }
    }

    /// Each stream that has entries, with the number of its last.
    pub fn busy_streams(&self) -> SmallVec<[(Key, WeakTimeline, u64); 4]> {
        let describe = |&key: &Key| {
            let state = self.peek(key)?.stream.as_ref()?;
            Some((key, state.timeline.clone()?, state.last))
        };
        self.busy.iter().filter_map(describe).collect()
    }

    /// Takes in the reports, and forgets the work up to these numbers.
    pub fn settle(&mut self, finished: &[(Key, u64)]) {
        for &(stream, number) in finished {
            if let Some(state) = self.stream(stream) {
                state.finished = state.finished.max(number);
            }
        }
        let mut entries = std::mem::take(&mut self.entries);
        self.follow_reports(&mut entries);
        // What finished work depends on has finished too, so no later report can reach it.
        let mut follows_a_launch = false;
        entries.retain(|entry| {
            let is_pending =
                self.stream(entry.stream).is_some_and(|state| state.finished < entry.number);
            match &entry.launch {
                Some(_) if is_pending => follows_a_launch = true,
                Some(launch) => self.words.give_back(launch.device, launch.word),
                None => {}
            }
            is_pending && follows_a_launch
        });
        self.trim_at = self.trim_at.min(entries.len() * 2 + TRIM_EVERY);
        self.entries = entries;

        let mut busy = std::mem::take(&mut self.busy);
        let has_entries = !self.entries.is_empty();
        busy.retain(|&stream| {
            self.stream(stream).is_some_and(|state| {
                state.is_busy = has_entries && state.finished < state.last;
                state.is_busy
            })
        });
        self.busy = busy;
        self.forget_told();
    }

    /// Spoils all that depends on the launches that have reported since the last call.
    fn follow_reports(&mut self, entries: &mut [Entry]) {
        // The slots will not do for this: a subject that has been dropped still passes a panic on.
        let mut reached = HashMap::<Key, Arc<Panic>>::new();
        for entry in entries {
            let own = entry.launch.as_mut().and_then(|launch| {
                let origin = (launch.device, launch.is_untracked);
                Some(Arc::new(Panic { report: launch.hear()?, is_told: false.into(), origin }))
            });
            if own.is_none() && reached.is_empty() {
                continue;
            }
            self.untold.extend(own.clone());
            let inherited = entry.keys().find_map(|key| reached.get(&key).cloned());
            let Some(panic) = inherited.or(own) else { continue };
            for key in entry.outputs() {
                self.spoil(key, entry.number, &panic);
                reached.entry(key).or_insert_with(|| Arc::clone(&panic));
            }
        }
    }

    /// A panic that no subject holds stays untold, and hides the later ones of the same origin.
    fn forget_told(&mut self) {
        let mut hidden = Vec::new();
        self.untold.retain(|panic| {
            let is_kept = !panic.is_told.load(Relaxed) && !hidden.contains(&panic.origin);
            if is_kept && Arc::strong_count(panic) == 1 {
                hidden.push(panic.origin);
            }
            is_kept
        });
    }

    /// The subject's panic. One that is outside tracking on a device also takes an untold panic
    /// whose launch may have written it.
    pub fn panic_of(&mut self, subject: &Subject, untracked: Option<usize>) -> Option<Arc<Panic>> {
        let may_have_written =
            |panic: &&Arc<Panic>| Some(panic.origin) == untracked.zip(Some(true));
        if let Some(panic) = self.untold.iter().find(may_have_written).cloned() {
            let key = self.key_for(subject);
            self.spoil(key, 0, &panic);
        }
        self.slot(subject.key()?)?.panic.clone()
    }

    /// The stream's panic, which is forgotten unless work after `number` depends on one too.
    pub fn take_of_stream(&mut self, stream: Key, number: u64) -> Option<Arc<Panic>> {
        let slot = self.slot(stream)?;
        let (panic, state) = (slot.panic.clone()?, slot.stream.as_mut()?);
        if state.last_spoiled <= number {
            (slot.panic, state.for_events) = (None, None);
            self.spoiled -= 1;
        }
        Some(panic)
    }

    /// Says that an event has returned the panic of the stream's work up to `number`.
    pub fn spare_later_events(&mut self, stream: Key, number: u64) {
        if let Some(state) = self.stream(stream).filter(|state| state.last_spoiled <= number) {
            state.for_events = None;
        }
    }

    /// The first of the device's untold panics. The others are forgotten.
    pub fn take_untold(&mut self, device: usize) -> Option<Arc<Panic>> {
        let first = self.untold.iter().find(|panic| panic.origin.0 == device).cloned();
        self.untold.retain(|panic| panic.origin.0 != device);
        first
    }

    /// Hears the last of a device whose work has ended, and never touches its words again.
    pub fn close(&mut self, device: usize) {
        self.settle(&[]);
        for entry in &mut self.entries {
            entry.launch.take_if(|launch| launch.device == device);
        }
        self.settle(&[]);
        self.take_untold(device);
        self.words.forget(device);
    }
}
