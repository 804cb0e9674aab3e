//! Tracks which buffers, streams and events a Rust kernel's panic has poisoned.
//!
//! A panic poisons what its launch writes, and whatever later work computes from that. The host
//! learns of it late, when much of that work may be enqueued already. So while a launch could still
//! panic, the [`ledger`] lists the work that depends on it, and a report is propagated down that
//! list.
//!
//! There is one ledger for the process, since data flows between devices. While it has no such
//! launch and nothing poisoned, other work pays one load of a flag.
//!
//! **Lock order:** the ledger comes after the tracker's locks. Nothing calls a driver under it.

mod ledger;
mod sites;
mod words;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use simt_types::KernelPanic;

use crate::sync::Mutex;
use crate::{Error, Result, printing, process};
use ledger::{Key, Panic};

pub(crate) use ledger::Ledger;
pub(crate) use sites::{Site, Sites};
pub(crate) use words::Launch;

static LEDGER: Mutex<Ledger> = Mutex::new(Ledger::new());
/// Whether a launch could still panic, or something is poisoned. Work that depends on a launch is
/// ordered after it by the tracker's locks, and so sees this set.
static IS_ACTIVE: AtomicBool = AtomicBool::new(false);
/// Whether the ledger has grown so long that the driver should be asked what has finished.
static IS_LONG: AtomicBool = AtomicBool::new(false);

#[inline]
pub(crate) fn with_ledger<T>(work: impl FnOnce(&mut Ledger) -> T) -> T {
    let mut ledger = LEDGER.lock();
    let value = work(&mut ledger);
    // Storing only on a change keeps the cache line shared among the threads that read the flags.
    for (flag, now) in [(&IS_ACTIVE, ledger.is_active()), (&IS_LONG, ledger.is_long())] {
        if flag.load(Relaxed) != now {
            flag.store(now, Relaxed);
        }
    }
    value
}

#[inline]
pub(crate) fn is_active() -> bool {
    IS_ACTIVE.load(Relaxed)
}

/// A stream's timeline, as far as the ledger needs to know it.
pub(crate) trait Progress: Send + Sync + 'static {
    /// Returns the stream's poison state.
    fn poison_state(&self) -> &PoisonState;
    /// Returns the number of the stream's last work.
    fn tail(&self) -> u64;
    /// Returns the last number that is known to have finished.
    fn finished(&self) -> u64;
    /// Returns the last number up to `last` that the driver says has finished. It never waits for a
    /// launch to be enqueued, since that may itself be waiting for the caller's next work.
    fn poll_up_to(&self, last: u64) -> u64;
}

/// What a piece of work does with a resource's contents.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Flow {
    Read,
    /// It may read them, and may write any part.
    Update,
    /// It writes all of them, and reads none.
    Replace,
}

/// The poison state of a resource: an allocation, a stream or an event. It gets a key in the ledger
/// once the resource depends on a Rust kernel.
#[derive(Default)]
pub(crate) struct PoisonState(AtomicU64);

impl PoisonState {
    #[inline]
    fn key(&self) -> Option<Key> {
        Key::new(self.0.load(Relaxed))
    }

    /// Records that the resource's contents are gone, and with them any panic.
    #[inline]
    pub fn reset(&self) {
        // In a forked child the lock may belong to a thread that no longer exists.
        if self.key().is_some() && process::is_running() {
            self.leave_ledger();
        }
    }

    #[inline(never)]
    fn leave_ledger(&self) {
        with_ledger(|ledger| ledger.release(self));
    }

    /// Fails if the resource is poisoned. The caller has waited for its last write. `untracked_on`
    /// is its device's id, if a kernel there may have written it without declaring that.
    #[inline]
    pub fn check(&self, untracked_on: Option<usize>) -> Result<()> {
        if !is_active() || (self.key().is_none() && untracked_on.is_none()) {
            return Ok(());
        }
        tell(settle(false, |ledger| ledger.panic_of(self, untracked_on)))
    }
}

impl Drop for PoisonState {
    fn drop(&mut self) {
        self.reset();
    }
}

/// Notes work that cannot panic itself. It has finished by the time `number` has, and the caller
/// still keeps conflicting work from being enqueued.
#[inline(never)]
pub(crate) fn note<'a>(
    timeline: &Arc<impl Progress>,
    number: u64,
    flows: impl Iterator<Item = (&'a PoisonState, Flow)> + Clone,
) {
    if flows.clone().any(|(poison_state, _)| poison_state.key().is_some()) {
        with_ledger(|ledger| ledger.add(timeline, number, flows, None));
    }
}

/// Keeps the ledger short in a program that never waits. The caller holds no lock of the tracker's.
#[inline]
pub(crate) fn trim_if_long() {
    #[cold]
    #[inline(never)]
    fn trim() {
        if process::check().is_ok() {
            settle(true, Ledger::put_off_trimming);
        }
    }
    if IS_LONG.load(Relaxed) {
        trim();
    }
}

/// Reads the reports and what was printed, forgets the work that has finished, and then runs `then`.
fn settle<T>(ask_driver: bool, then: impl FnOnce(&mut Ledger) -> T) -> T {
    // Progress is read before the words, so work that counts as finished has made its report.
    let busy = LEDGER.lock().busy_streams();
    let progress = busy.into_iter().map(|(stream, timeline, last)| {
        let finished = timeline.upgrade().map_or(u64::MAX, |timeline| {
            if ask_driver { timeline.poll_up_to(last) } else { timeline.finished() }
        });
        (stream, finished)
    });
    let progress = smallvec::SmallVec::<[_; 4]>::from_iter(progress);
    printing::flush();
    with_ledger(|ledger| {
        ledger.settle(&progress);
        then(ledger)
    })
}

fn tell(panic: Option<Arc<Panic>>) -> Result<()> {
    let Some(panic) = panic else { return Ok(()) };
    panic.is_delivered.store(true, Relaxed);
    Err(Error::KernelPanic(Box::new(KernelPanic::clone(&panic.report))))
}

/// Returns a panic that the stream's work depends on, once. That work has finished up to `number`.
#[inline]
pub(crate) fn check_stream(timeline: &Arc<impl Progress>, number: u64) -> Result<()> {
    match timeline.poison_state().key().filter(|_| is_active()) {
        Some(stream) => tell(settle(false, |ledger| ledger.take_of_stream(stream, number))),
        None => Ok(()),
    }
}

/// Returns a panic on the device that no wait has returned yet. The device's work has finished.
#[inline]
pub(crate) fn check_device(device: usize) -> Result<()> {
    if !is_active() {
        return Ok(());
    }
    tell(settle(false, |ledger| ledger.take_undelivered(device)))
}

/// Tells an event or a future whether the work that it stands for depends on a panic.
#[derive(Default)]
pub(crate) struct PanicCheck {
    poison_state: PoisonState,
    /// The event's stream, and the last work there that could be poisoned.
    after: Option<(Key, u64)>,
}

impl PanicCheck {
    /// Makes a check for the stream's work so far.
    pub fn of(timeline: &Arc<impl Progress>) -> Self {
        let mut panic_check = Self::default();
        if let Some(stream) = timeline.poison_state().key().filter(|_| is_active()) {
            let number = with_ledger(|ledger| ledger.add_event(stream, &panic_check.poison_state));
            panic_check.after = Some((stream, number));
        }
        panic_check
    }

    /// Fails if that work, which has finished, depends on a panic.
    pub fn check(&self) -> Result<()> {
        let Some((stream, number)) = self.after.filter(|_| is_active()) else { return Ok(()) };
        tell(settle(false, |ledger| {
            let panic = ledger.panic_of(&self.poison_state, None)?;
            ledger.spare_later_events(stream, number);
            Some(panic)
        }))
    }

    /// Notes that this stream has been made to wait for that work.
    pub fn pass_to(&self, timeline: &Arc<impl Progress>) {
        if self.after.is_some() {
            note(timeline, timeline.tail(), [(&self.poison_state, Flow::Read)].into_iter());
        }
    }
}
