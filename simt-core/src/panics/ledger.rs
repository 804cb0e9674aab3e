//! The unfinished work that depends on a Rust kernel, and the resources that are poisoned.
//!
//! Entries name resources by key, and keep nothing alive. A resource whose contents are replaced
//! gives its key up, so what is poisoned under one key stays poisoned.

use std::collections::HashMap;
use std::num::NonZeroU64;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use simt_abi::report::ReadWord;
use simt_types::KernelPanic;
use smallvec::SmallVec;

use super::words::{FreeWords, Launch};
use super::{Flow, PoisonState, Progress};
use crate::driver::Address;

/// The driver is polled once in this many entries. Each poll costs a few microseconds.
const TRIM_EVERY: usize = 1024;

/// A slot's index in the low half, and its generation in the high half.
pub(super) type Key = NonZeroU64;

type WeakTimeline = Weak<dyn Progress>;

fn index_of(key: Key) -> usize {
    key.get() as u32 as usize
}

/// A panic whose report the host has read.
pub(crate) struct Panic {
    pub report: KernelPanic,
    /// Whether a wait has returned it.
    pub is_delivered: AtomicBool,
    /// The panic's device, and whether its launch may have written memory that is outside tracking.
    origin: (usize, bool),
}

/// What is known of one resource.
#[derive(Default)]
struct Slot {
    /// The resource's key, or in a free slot the next owner's.
    key: u64,
    /// The first panic that has poisoned it.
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
    last_poisoned: u64,
    /// The panic that new events get, until one of its events has returned it.
    for_events: Option<Arc<Panic>>,
}

/// One piece of work. It follows every entry that it conflicts with.
struct Entry {
    stream: Key,
    number: u64,
    /// Each resource, and whether the work writes it. Only an event reads its stream.
    resources: SmallVec<[(Key, bool); 3]>,
    launch: Option<Launch>,
}

impl Entry {
    fn keys(&self) -> impl Iterator<Item = Key> {
        self.resources.iter().map(|&(key, _)| key)
    }

    /// Returns the resources that a panic in the work, or in anything that it reads, poisons.
    fn outputs(&self) -> impl Iterator<Item = Key> {
        let is_event = self.keys().any(|key| key == self.stream);
        let written = self.resources.iter().filter_map(|&(key, written)| written.then_some(key));
        written.chain((!is_event).then_some(self.stream))
    }
}

pub(crate) struct Ledger {
    slots: Vec<Slot>,
    free_slots: Vec<usize>,
    /// How many slots have a panic.
    poisoned: usize,
    /// The list is empty, or begins with a launch.
    entries: Vec<Entry>,
    /// The streams that have entries.
    busy: Vec<Key>,
    trim_at: usize,
    /// The panics that no wait has returned, which a wait on their whole device will.
    undelivered: Vec<Arc<Panic>>,
    pub words: FreeWords,
}

impl Ledger {
    pub const fn new() -> Self {
        Self {
            slots: Vec::new(),
            free_slots: Vec::new(),
            poisoned: 0,
            entries: Vec::new(),
            busy: Vec::new(),
            trim_at: TRIM_EVERY,
            undelivered: Vec::new(),
            words: FreeWords::new(),
        }
    }

    #[inline]
    pub fn is_active(&self) -> bool {
        !self.entries.is_empty() || self.poisoned > 0 || !self.undelivered.is_empty()
    }

    #[inline]
    pub fn is_long(&self) -> bool {
        self.entries.len() >= self.trim_at
    }

    /// Delays the next trim. Behind a stalled stream, trims get rarer as they get longer.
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
    fn key_for(&mut self, poison_state: &PoisonState) -> Key {
        poison_state.key().unwrap_or_else(|| {
            let index = self.free_slots.pop().unwrap_or_else(|| {
                self.slots.push(Slot { key: 1 << 32 | self.slots.len() as u64, ..Slot::default() });
                self.slots.len() - 1
            });
            poison_state.0.store(self.slots[index].key, Relaxed);
            poison_state.key().expect("a key's high half is not 0")
        })
    }

    pub fn release(&mut self, poison_state: &PoisonState) {
        let Some(key) = poison_state.key() else { return };
        poison_state.0.store(0, Relaxed);
        let index = index_of(key);
        let next = key.get().checked_add(1 << 32).unwrap_or(1 << 32 | index as u64);
        let old = std::mem::replace(&mut self.slots[index], Slot { key: next, ..Slot::default() });
        self.poisoned -= usize::from(old.panic.is_some());
        self.free_slots.push(index);
    }

    /// Notes a piece of work, and poisons its outputs if one of its inputs is poisoned.
    #[inline]
    pub fn add<'a>(
        &mut self,
        timeline: &Arc<impl Progress>,
        number: u64,
        flows: impl Iterator<Item = (&'a PoisonState, Flow)> + Clone,
        launch: Option<Launch>,
    ) {
        for (poison_state, _) in flows.clone().filter(|&(_, flow)| flow == Flow::Replace) {
            self.release(poison_state);
        }
        if launch.is_none() && flows.clone().all(|(poison_state, _)| poison_state.key().is_none()) {
            return;
        }
        let stream = self.key_for(timeline.poison_state());
        let state = self.slots[index_of(stream)].stream.get_or_insert_with(|| {
            let timeline = Some(Arc::downgrade(timeline) as WeakTimeline);
            Box::new(StreamState { timeline, ..StreamState::default() })
        });
        state.last = state.last.max(number);
        let mut entry = Entry { stream, number, resources: SmallVec::new(), launch };
        for (poison_state, flow) in flows {
            match flow {
                Flow::Read => entry.resources.extend(poison_state.key().map(|key| (key, false))),
                _ => entry.resources.push((self.key_for(poison_state), true)),
            }
        }
        if let Some(panic) = self.panic_among(&entry) {
            entry.outputs().for_each(|key| self.poison(key, number, &panic));
        }
        self.push(entry);
    }

    /// Returns the panic of the first of its resources that is poisoned.
    #[inline]
    fn panic_among(&self, entry: &Entry) -> Option<Arc<Panic>> {
        (self.poisoned > 0).then(|| entry.keys().find_map(|key| self.peek(key)?.panic.clone()))?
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
    pub fn add_event(&mut self, stream: Key, event: &PoisonState) -> u64 {
        let Some(state) = self.stream(stream) else { return 0 };
        let (number, panic) = (state.last, state.for_events.clone());
        let event = self.key_for(event);
        if let Some(panic) = panic {
            self.poison(event, number, &panic);
        }
        let resources = SmallVec::from_slice(&[(stream, false), (event, true)]);
        self.push(Entry { stream, number, resources, launch: None });
        number
    }

    /// Lets the last entry stand for the next work on its stream too, which repeats it. Returns
    /// false if it is not the work before `number`, or has panicked.
    pub fn extend_last(&mut self, timeline: &Arc<impl Progress>, number: u64) -> bool {
        let Some(last) = self.entries.last() else { return false };
        let follows = timeline.poison_state().key() == Some(last.stream)
            && last.number + 1 == number
            && last.launch.as_ref().is_some_and(Launch::is_silent);
        // Work on poisoned inputs must poison its stream anew.
        if !follows || self.panic_among(last).is_some() {
            return false;
        }
        let (stream, index) = (last.stream, self.entries.len() - 1);
        self.entries[index].number = number;
        self.stream(stream).map(|state| state.last = number).is_some()
    }

    /// Lets the last entry stand for the next launch on its stream too, and returns its word, if the
    /// two read and write the same. A panic of either then poisons the same, and the first is kept.
    #[inline]
    pub fn share_last<'a>(
        &mut self,
        timeline: &Arc<impl Progress>,
        number: u64,
        flows: impl Iterator<Item = (&'a PoisonState, Flow)>,
        (read, is_untracked): (ReadWord, bool),
    ) -> Option<Address> {
        // Work on poisoned inputs must poison its stream anew.
        let last = self.entries.last_mut().filter(|_| self.poisoned == 0)?;
        let (launch, mut resources) = (last.launch.as_ref()?, last.resources.iter().copied());
        for (state, flow) in flows {
            let is_same = match (flow, state.key()) {
                (Flow::Read, None) => true,
                (Flow::Replace, _) | (_, None) => false,
                (_, Some(key)) => resources.next() == Some((key, flow == Flow::Update)),
            };
            is_same.then_some(())?;
        }
        let repeats = resources.next().is_none()
            && timeline.poison_state().key() == Some(last.stream)
            && last.number + 1 == number
            && launch.is_untracked == is_untracked
            && launch.read.is_some_and(|own| std::ptr::fn_addr_eq(own, read));
        let (word, stream) = repeats.then_some((launch.word, last.stream))?;
        last.number = number;
        self.stream(stream)?.last = number;
        Some(word)
    }

    fn poison(&mut self, key: Key, number: u64, panic: &Arc<Panic>) {
        let Some(slot) = self.slot(key) else { return };
        if let Some(stream) = &mut slot.stream {
            stream.last_poisoned = stream.last_poisoned.max(number);
            stream.for_events.get_or_insert_with(|| Arc::clone(panic));
        }
        if slot.panic.is_none() {
            slot.panic = Some(Arc::clone(panic));
            self.poisoned += 1;
        }
    }

    /// Returns each stream that has entries, with the number of its last.
    pub fn busy_streams(&self) -> SmallVec<[(Key, WeakTimeline, u64); 4]> {
        let describe = |&key: &Key| {
            let state = self.peek(key)?.stream.as_ref()?;
            Some((key, state.timeline.clone()?, state.last))
        };
        self.busy.iter().filter_map(describe).collect()
    }

    /// Reads the reports, and forgets the work up to these numbers.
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
        self.forget_delivered();
    }

    /// Poisons all that depends on the launches that have reported since the last call.
    fn follow_reports(&mut self, entries: &mut [Entry]) {
        // The slots cannot serve here, since a resource that has been dropped still passes a panic
        // on.
        let mut reached = HashMap::<Key, Arc<Panic>>::new();
        for entry in entries {
            let own = entry.launch.as_mut().and_then(|launch| {
                let origin = (launch.device, launch.is_untracked);
                Some(Arc::new(Panic {
                    report: launch.take_report()?,
                    is_delivered: false.into(),
                    origin,
                }))
            });
            if own.is_none() && reached.is_empty() {
                continue;
            }
            self.undelivered.extend(own.clone());
            let inherited = entry.keys().find_map(|key| reached.get(&key).cloned());
            let Some(panic) = inherited.or(own) else { continue };
            for key in entry.outputs() {
                self.poison(key, entry.number, &panic);
                reached.entry(key).or_insert_with(|| Arc::clone(&panic));
            }
        }
    }

    /// Forgets delivered panics. One that no resource holds stays undelivered, and hides later ones
    /// of the same origin.
    fn forget_delivered(&mut self) {
        let mut hidden = Vec::new();
        self.undelivered.retain(|panic| {
            let is_kept = !panic.is_delivered.load(Relaxed) && !hidden.contains(&panic.origin);
            if is_kept && Arc::strong_count(panic) == 1 {
                hidden.push(panic.origin);
            }
            is_kept
        });
    }

    /// Returns the resource's panic. One that is outside tracking on a device also takes an
    /// undelivered panic whose launch may have written it.
    pub fn panic_of(
        &mut self,
        poison_state: &PoisonState,
        untracked: Option<usize>,
    ) -> Option<Arc<Panic>> {
        let may_have_written =
            |panic: &&Arc<Panic>| Some(panic.origin) == untracked.zip(Some(true));
        if let Some(panic) = self.undelivered.iter().find(may_have_written).cloned() {
            let key = self.key_for(poison_state);
            self.poison(key, 0, &panic);
        }
        self.slot(poison_state.key()?)?.panic.clone()
    }

    /// Returns the stream's panic, which is forgotten unless work after `number` depends on one
    /// too.
    pub fn take_of_stream(&mut self, stream: Key, number: u64) -> Option<Arc<Panic>> {
        let slot = self.slot(stream)?;
        let (panic, state) = (slot.panic.clone()?, slot.stream.as_mut()?);
        if state.last_poisoned <= number {
            (slot.panic, state.for_events) = (None, None);
            self.poisoned -= 1;
        }
        Some(panic)
    }

    /// Records that an event has returned the panic of the stream's work up to `number`.
    pub fn spare_later_events(&mut self, stream: Key, number: u64) {
        if let Some(state) = self.stream(stream).filter(|state| state.last_poisoned <= number) {
            state.for_events = None;
        }
    }

    /// Returns the first of the device's undelivered panics. The others are forgotten.
    pub fn take_undelivered(&mut self, device: usize) -> Option<Arc<Panic>> {
        let first = self.undelivered.iter().find(|panic| panic.origin.0 == device).cloned();
        self.undelivered.retain(|panic| panic.origin.0 != device);
        first
    }

    /// Reads the last reports of a device whose work has ended, and never touches its words again.
    pub fn close(&mut self, device: usize) {
        self.settle(&[]);
        for entry in &mut self.entries {
            entry.launch.take_if(|launch| launch.device == device);
        }
        self.settle(&[]);
        self.take_undelivered(device);
        self.words.forget(device);
    }
}
