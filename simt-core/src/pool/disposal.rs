//! Deferred destruction of what work may still use. It is never early, and no drop has to wait.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::PoolEntry;
use crate::Result;
use crate::context::{Held, Streams, SyncPoint};
use crate::driver::{Driver, DriverResult};
use crate::order::Access;
use crate::process::REAPER;

/// The work that must end first, besides the recorded uses of the entries.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum WaitScope {
    Nothing,
    /// All that simt has enqueued on the device.
    KnownWork,
    /// Other libraries' work too.
    AllWork,
}

type Destroy = Box<dyn FnOnce(&dyn Driver) -> DriverResult + Send>;

/// The bytes that a pool has let go of, and that are not freed yet.
#[derive(Default)]
pub(super) struct Backlog(AtomicUsize);

impl Backlog {
    pub fn bytes(&self) -> usize {
        self.0.load(Relaxed)
    }

    pub fn add(self: &Arc<Self>, bytes: usize) -> BacklogShare {
        self.0.fetch_add(bytes, Relaxed);
        BacklogShare { backlog: Arc::clone(self), bytes }
    }
}

/// Bytes that are in a backlog until this is dropped.
pub(super) struct BacklogShare {
    backlog: Arc<Backlog>,
    bytes: usize,
}

impl Drop for BacklogShare {
    fn drop(&mut self) {
        self.backlog.0.fetch_sub(self.bytes, Relaxed);
    }
}

/// A driver call that is to be made once some work has ended.
pub(crate) struct Disposal {
    streams: Arc<Streams>,
    entries: Vec<Arc<PoolEntry>>,
    wait_scope: WaitScope,
    /// The work to wait for, which the first attempt collects.
    pending: Option<Vec<SyncPoint>>,
    destroy: Option<Destroy>,
    share: Option<BacklogShare>,
}

impl Disposal {
    pub fn new(
        streams: &Arc<Streams>,
        entries: Vec<Arc<PoolEntry>>,
        wait_scope: WaitScope,
        destroy: Destroy,
    ) -> Self {
        Self {
            streams: Arc::clone(streams),
            entries,
            wait_scope,
            pending: None,
            destroy: Some(destroy),
            share: None,
        }
    }

    /// Frees memory whose last owners these were, once nothing uses it.
    pub(super) fn of_memory(
        streams: &Arc<Streams>,
        owners: Vec<Arc<PoolEntry>>,
        free: Destroy,
    ) -> Self {
        let has_escaped = owners.iter().any(|owner| owner.has_escaped());
        let wait_scope = if has_escaped { WaitScope::AllWork } else { WaitScope::Nothing };
        Self::new(streams, owners, wait_scope, free)
    }

    /// Keeps a share of a backlog for as long as the disposal lasts.
    pub(super) fn counted_as(mut self, share: BacklogShare) -> Self {
        self.share = Some(share);
        self
    }

    /// Hands the disposal to the reaper. With `is_memory`, the device's next trim waits for it.
    pub fn defer(mut self, is_memory: bool) {
        let owner = if is_memory { self.streams.id() } else { 0 };
        REAPER.defer_until_due(owner, Box::new(move |may_wait| self.attempt(may_wait)));
    }

    /// Makes the call and returns true, unless it is too soon.
    fn attempt(&mut self, may_wait: bool) -> bool {
        let pending = self.pending.get_or_insert_with(|| {
            let mut points = if self.wait_scope == WaitScope::Nothing {
                Vec::new()
            } else {
                self.streams.tails()
            };
            for entry in &self.entries {
                points.extend(Held::one(&entry.record, Access::Write).release());
            }
            points
        });
        // A point whose query fails is left to the wait.
        if !may_wait && pending.iter().any(|point| point.poll().is_ok_and(|done| !done)) {
            return false;
        }
        // Each is waited for even if another has failed, since it may be on a healthy device.
        let mut is_idle = pending.iter().filter(|point| !has_ended(|| point.wait())).count() == 0;
        if self.wait_scope == WaitScope::AllWork {
            let mut was_whole = true;
            is_idle &= has_ended(|| self.streams.sync_whole().map(|whole| was_whole = whole));
            if !was_whole {
                return false;
            }
        }
        match self.destroy.take() {
            Some(destroy) if is_idle => self.streams.context.clean_up(destroy),
            leaked => std::mem::forget(leaked),
        }
        true
    }
}

/// Returns whether a wait saw its work end, as one that reports a fault has. It gets a second try.
fn has_ended(mut wait: impl FnMut() -> Result<()>) -> bool {
    (0..2).any(|_| wait().map_or_else(|error| error.is_fault(), |()| true))
}
