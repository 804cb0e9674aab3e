//! A device that runs nothing until it must, and knows what each piece of work is sure to follow.
//!
//! Work that does not follow all earlier work that conflicts with it is a race, whichever way a
//! real device would have happened to run the two.

use std::cell::RefCell;
use std::rc::Rc;

use loom::sync::atomic::{AtomicUsize, Ordering};

use crate::order::{Access, TrackedStream};

/// A bit for each piece of work.
type Set = u128;

/// An allocation's number, and what is done with it.
pub type Use = (usize, Access);

/// The error of work that was enqueued all the same. No call of the tracker's own fails.
#[derive(Debug, PartialEq)]
pub struct Failed;

pub struct Device {
    /// Touched by each call on a stream, so that loom tries other threads' calls before and after
    /// it. They are relaxed, and so lend the tracker no ordering.
    calls: Vec<AtomicUsize>,
    /// loom runs its threads one at a time, on one real thread.
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    work: Vec<Vec<Use>>,
    /// What the next work on each stream will follow.
    streams: Vec<Set>,
    events: Vec<Set>,
    finished: Set,
    /// The first race. It is reported once the threads have ended, with no lock held.
    race: Option<String>,
}

impl State {
    fn start(&mut self, uses: &[Use], follows: Set) -> Set {
        for (index, earlier) in self.work.iter().enumerate() {
            let conflict = |&(a, first): &Use| {
                uses.iter().any(|&(b, second)| a == b && first.max(second) > Access::Read)
            };
            if (follows | self.finished) >> index & 1 == 0 && earlier.iter().any(conflict) {
                self.race.get_or_insert_with(|| format!("{uses:?} races with {earlier:?}"));
            }
        }
        self.work.push(uses.to_vec());
        1 << (self.work.len() - 1)
    }
}

impl Device {
    pub fn new(streams: usize) -> Rc<Self> {
        let state = State { streams: vec![0; streams], ..State::default() };
        let calls = (0..streams).map(|_| AtomicUsize::new(0)).collect();
        Rc::new(Self { calls, state: RefCell::new(state) })
    }

    pub fn race(&self) -> Option<String> {
        self.state.borrow().race.clone()
    }

    /// The host touches memory, and takes long enough for calls on every stream to come between.
    pub fn touch_from_host(&self, uses: &[Use]) {
        let work = self.state.borrow_mut().start(uses, 0);
        (0..self.calls.len()).for_each(|stream| self.call(stream, |_| ()));
        self.state.borrow_mut().finished |= work;
    }

    fn call<T>(&self, stream: usize, effect: impl FnOnce(&mut State) -> T) -> T {
        self.calls[stream].fetch_add(1, Ordering::Relaxed);
        effect(&mut self.state.borrow_mut())
    }
}

pub struct Stream {
    pub device: Rc<Device>,
    pub index: usize,
}

#[derive(Clone, Copy)]
pub struct Event {
    stream: usize,
    index: usize,
}

impl Stream {
    pub fn enqueue(&self, uses: &[Use]) {
        self.device.call(self.index, |state| {
            let work = state.start(uses, state.streams[self.index]);
            state.streams[self.index] |= work;
        });
    }

    pub fn sync(&self) {
        self.device.call(self.index, |state| state.finished |= state.streams[self.index]);
    }
}

impl TrackedStream for Stream {
    type Event = Event;
    type Error = Failed;

    fn new_event(&self) -> Result<Event, Failed> {
        let events = &mut self.device.state.borrow_mut().events;
        events.push(0);
        Ok(Event { stream: self.index, index: events.len() - 1 })
    }

    fn record(&self, event: Event) -> Result<(), Failed> {
        assert_eq!(event.stream, self.index);
        self.device.call(self.index, |state| state.events[event.index] = state.streams[self.index]);
        Ok(())
    }

    fn wait_for(&self, event: Event) -> Result<(), Failed> {
        let awaited = self.device.call(event.stream, |state| state.events[event.index]);
        self.device.call(self.index, |state| state.streams[self.index] |= awaited);
        Ok(())
    }

    fn sync_event(&self, event: Event) -> Result<(), Failed> {
        self.device.call(event.stream, |state| state.finished |= state.events[event.index]);
        Ok(())
    }

    /// Every other stream is quick, so that both answers occur.
    fn query_event(&self, event: Event) -> Result<bool, Failed> {
        if self.index.is_multiple_of(2) { self.sync_event(event).map(|()| true) } else { Ok(false) }
    }
}
