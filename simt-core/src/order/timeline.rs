//! The numbered work of one stream, and the events that mark points in it.

use std::collections::VecDeque;

use crate::sync::{AtomicU64, Mutex, MutexGuard, Ordering};

/// The events that a timeline keeps. Beyond that the oldest is recorded anew, which can only make
/// a wait for it longer than it had to be.
const MAX_MARKS: usize = 64;
/// The other timelines for which a timeline can remember its latest wait.
const MAX_FOLLOWED: usize = 8;

/// What the tracker needs of a stream.
pub trait TrackedStream {
    /// An event. The stream that made it keeps it alive.
    type Event: Copy;
    /// Why a call failed.
    type Error;

    /// Makes an event.
    fn new_event(&self) -> Result<Self::Event, Self::Error>;
    /// Makes one of its own events stand for the work so far.
    fn record(&self, event: Self::Event) -> Result<(), Self::Error>;
    /// Makes later work wait for an event of any stream.
    fn wait_for(&self, event: Self::Event) -> Result<(), Self::Error>;
    /// Blocks until one of its own events has happened.
    fn sync_event(&self, event: Self::Event) -> Result<(), Self::Error>;
    /// Returns whether one of its own events has happened.
    fn query_event(&self, event: Self::Event) -> Result<bool, Self::Error>;
    /// Returns whether a call failed only for want of memory.
    fn lacked_memory(_error: &Self::Error) -> bool {
        false
    }
}

/// A stream whose pieces of work are numbered from 1.
pub struct Timeline<S: TrackedStream> {
    raw_stream: S,
    /// This lock is held from taking a number until that work is enqueued, so its holder knows that
    /// every number so far is really in the stream.
    marks: Mutex<VecDeque<Mark<S::Event>>>,
    /// The last number taken. It changes only under the lock.
    tail: AtomicU64,
    /// Returns the last number that the host has seen finish.
    finished: AtomicU64,
    /// Unlike an address, this is never used again.
    id: usize,
    /// The id of another timeline, and the number there that all further work here follows.
    followed: Mutex<[(usize, u64); MAX_FOLLOWED]>,
}

/// An event that happens once all work up to `number` has.
#[derive(Clone, Copy)]
pub(super) struct Mark<E> {
    pub number: u64,
    pub event: E,
}

impl<S: TrackedStream> Timeline<S> {
    /// Makes a timeline with no work yet.
    pub fn new(raw_stream: S) -> Self {
        static NEXT_ID: std::sync::atomic::AtomicUsize = std::sync::atomic::AtomicUsize::new(0);
        Self {
            raw_stream,
            marks: Mutex::new(VecDeque::new()),
            tail: AtomicU64::new(0),
            finished: AtomicU64::new(0),
            id: NEXT_ID.fetch_add(1, Ordering::Relaxed),
            followed: Mutex::new([(0, 0); MAX_FOLLOWED]),
        }
    }

    /// Returns the stream.
    #[inline]
    pub fn raw_stream(&self) -> &S {
        &self.raw_stream
    }

    /// Returns the number of the last work that is in the stream.
    pub fn tail(&self) -> u64 {
        let _guard = self.lock();
        self.tail.load(Ordering::Relaxed)
    }

    /// Returns the number of the work that is being enqueued, for that work's own closure.
    #[inline]
    pub fn latest(&self) -> u64 {
        self.tail.load(Ordering::Relaxed)
    }

    /// Returns the last number that the host has seen finish.
    pub fn finished(&self) -> u64 {
        self.finished.load(Ordering::Acquire)
    }

    /// Returns whether the work with this number is known to have finished.
    pub fn has_finished(&self, number: u64) -> bool {
        number <= self.finished()
    }

    /// Notes that the host has seen all work up to this number finish.
    pub fn set_finished(&self, number: u64) {
        self.finished.fetch_max(number, Ordering::Release);
    }

    /// Returns whether this stream is known to have waited for that work of the other's already.
    pub(super) fn follows(&self, other: &Self, number: u64) -> bool {
        let (id, followed) = self.followed.lock()[other.id % MAX_FOLLOWED];
        id == other.id && number <= followed
    }

    /// Notes that a wait for the other's work up to this number has been enqueued.
    pub(super) fn set_follows(&self, other: &Self, number: u64) {
        self.followed.lock()[other.id % MAX_FOLLOWED] = (other.id, number);
    }

    /// Blocks until the work with this number has finished.
    pub fn wait(&self, number: u64) -> Result<(), S::Error> {
        if !self.has_finished(number) {
            let mark = self.lock().mark_after(number)?;
            self.raw_stream.sync_event(mark.event)?;
            self.set_finished(mark.number);
        }
        Ok(())
    }

    /// Asks the driver whether the work with this number has finished.
    pub(super) fn poll(&self, number: u64) -> Result<(), S::Error> {
        let mark = self.lock().mark_after(number)?;
        self.query(mark)
    }

    /// As `poll`, for a caller that must not wait for this stream. It learns nothing while work is
    /// being enqueued, since that keeps the lock for as long as the driver's queue is full.
    pub fn try_poll(&self, number: u64) -> Result<(), S::Error> {
        if self.has_finished(number) {
            return Ok(());
        }
        let Some(marks) = self.marks.try_lock() else { return Ok(()) };
        let mark = TimelineGuard { timeline: self, marks }.mark_after(number)?;
        self.query(mark)
    }

    fn query(&self, mark: Mark<S::Event>) -> Result<(), S::Error> {
        if self.raw_stream.query_event(mark.event)? {
            self.set_finished(mark.number);
        }
        Ok(())
    }

    /// Returns an event that happens no sooner than the work with this number. Once there is one
    /// for the tail, the tracker touches the stream itself again only to enqueue more.
    pub fn event_after(&self, number: u64) -> Result<S::Event, S::Error> {
        Ok(self.lock().mark_after(number)?.event)
    }

    #[inline]
    pub(super) fn lock(&self) -> TimelineGuard<'_, S> {
        TimelineGuard { timeline: self, marks: self.marks.lock() }
    }
}

/// A timeline's lock, which gives the sole right to add work to it.
pub(super) struct TimelineGuard<'a, S: TrackedStream> {
    timeline: &'a Timeline<S>,
    marks: MutexGuard<'a, VecDeque<Mark<S::Event>>>,
}

impl<S: TrackedStream> TimelineGuard<'_, S> {
    #[inline]
    pub fn next_number(&mut self) -> u64 {
        let number = self.timeline.tail.load(Ordering::Relaxed) + 1;
        self.timeline.tail.store(number, Ordering::Relaxed);
        number
    }

    /// Records an event now, so that a wait for the latest work will not include what follows it.
    /// It does without if memory is short, since that error would have the work enqueued again.
    pub fn mark(&mut self) -> Result<(), S::Error> {
        match self.mark_after(self.timeline.tail.load(Ordering::Relaxed)) {
            Err(error) if !S::lacked_memory(&error) => Err(error),
            _ => Ok(()),
        }
    }

    pub fn mark_after(&mut self, number: u64) -> Result<Mark<S::Event>, S::Error> {
        if let Some(&mark) = self.marks.get(self.marks.partition_point(|m| m.number < number)) {
            return Ok(mark);
        }
        let timeline = self.timeline;
        let is_spare =
            |mark: &Mark<_>| self.marks.len() == MAX_MARKS || timeline.has_finished(mark.number);
        if !self.marks.front().is_some_and(is_spare) {
            // Number 0 counts as finished, so the event is used again if recording it fails.
            self.marks.push_front(Mark { number: 0, event: timeline.raw_stream.new_event()? });
        }
        let mark = Mark { number: timeline.tail.load(Ordering::Relaxed), ..self.marks[0] };
        timeline.raw_stream.record(mark.event)?;
        self.marks.pop_front();
        self.marks.push_back(mark);
        Ok(mark)
    }
}
