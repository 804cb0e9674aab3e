//! How a pool gets memory from the driver, and gives it back.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;

use simt_types::errors;

use super::cache::{Owners, Released};
use super::heap::Backing;
use super::space::{AddressSpace, Growth};
use super::{Disposal, Pool, PoolStats, capacity_for};
use crate::Result;
use crate::driver::{Address, Driver, FailureKind};
use crate::process::REAPER;

/// This much may wait to be freed without holding up an allocation.
const FREE_BACKLOG_BYTES: usize = 64 << 20;
/// While no more than this is idle, a segment that has been outgrown is not worth a free.
const FREE_IDLE_BYTES: usize = 32 << 20;
/// So that a pool grows in few steps, it may be left with one part in this many of the new buffer idle,
const SPARE_PARTS_OF_BUFFER: usize = 6;
/// or with one part in this many of all that is in use, if that is more.
const SPARE_PARTS_OF_POOL: usize = 10;

/// Whether new memory may be joined to idle memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Placement {
    Joined,
    Alone,
}

impl Pool {
    /// Gets memory for a buffer from the driver, or returns `None` if that has too little.
    #[cold]
    pub(super) fn grow(
        &self,
        capacity: usize,
        placement: Placement,
    ) -> Result<Option<(Range<usize>, Owners)>> {
        self.wait_for_backlog();
        if self.may_map(capacity) {
            let mut mapped = self.map(capacity, placement, self.spare_bytes(capacity));
            if let Ok(None) = mapped {
                mapped = self.map(capacity, placement, 0);
            }
            match mapped {
                Ok(None) => {}
                Err(error) if errors::is_refusal(&error, FailureKind::OutOfMemory) => {}
                Err(error) if !error.is_fault() => {
                    crate::note!("using plain allocations from now on: {error}");
                    self.can_map.store(false, Relaxed);
                }
                mapped_or_faulted => return mapped_or_faulted,
            }
        }
        self.allocate(capacity)
    }

    /// Keeps a loop that never waits from dropping memory faster than its work lets that be freed.
    fn wait_for_backlog(&self) {
        let allowed = self.cache.lock().working_bytes(self.backlog.bytes()).max(FREE_BACKLOG_BYTES);
        // What has left tracking cannot be freed until a capture ends, which may be this thread's.
        REAPER.hurry_while(|| self.backlog.bytes() > allowed && !self.streams.is_capturing());
    }

    fn spare_bytes(&self, capacity: usize) -> usize {
        let PoolStats { used_bytes, cap_bytes, .. } = self.stats();
        let of_pool = (used_bytes + capacity) / SPARE_PARTS_OF_POOL;
        (capacity / SPARE_PARTS_OF_BUFFER).max(of_pool).min(cap_bytes)
    }

    /// Maps what a buffer lacks, and more until `spare` bytes of the pool would be left idle.
    fn map(
        &self,
        capacity: usize,
        placement: Placement,
        spare: usize,
    ) -> Result<Option<(Range<usize>, Owners)>> {
        if self.space.get().is_none() {
            match AddressSpace::new(&self.streams.context, self.memory_bytes)? {
                Some(space) => drop(self.space.set(space)),
                None => self.can_map.store(false, Relaxed),
            }
        }
        let Some(space) = self.space.get() else { return Ok(None) };
        let Growth { buffer, mapping } = loop {
            let mut cache = self.cache.lock();
            let step = (capacity + spare).saturating_sub(cache.stats.cached_bytes);
            let heap = cache.heap();
            let growth = space.claim(capacity, step, |gap| match placement {
                Placement::Joined => heap.idle_around(gap),
                Placement::Alone => [0; 2],
            });
            drop(cache);
            match growth {
                Some(growth) => break growth,
                None => space.reserve()?,
            }
        };
        let Some(segments) = space.map(mapping)? else { return Ok(None) };
        let owners = self.cache.lock().take_grown(buffer.clone(), segments, Backing::Mapped);
        match owners {
            Some(owners) => Ok(Some((buffer, owners))),
            None => self.map(capacity, Placement::Alone, 0),
        }
    }

    /// Allocates a plain segment. One that replaces a smaller one has room for the next to be larger
    /// again.
    fn allocate(&self, capacity: usize) -> Result<Option<(Range<usize>, Owners)>> {
        let mut cache = self.cache.lock();
        let is_worth_it = cache.stats.cached_bytes > FREE_IDLE_BYTES;
        let outgrown = is_worth_it.then(|| cache.release_outgrown(capacity)).flatten();
        drop(cache);
        let bytes =
            if outgrown.is_some() { capacity_for(capacity + capacity / 8) } else { capacity };
        self.free_later(outgrown);
        let address = self.streams.context.call(&"allocate memory", |driver| {
            // SAFETY: `call` makes the device current, and no capacity is zero.
            match unsafe { driver.allocate(self.kind, bytes) } {
                Err(failure) if failure.kind == FailureKind::OutOfMemory => Ok(None),
                other => other.map(Some),
            }
        })?;
        Ok(address.and_then(|Address(start)| {
            let (buffer, segment) = (start..start + capacity, start..start + bytes);
            let owners = self.cache.lock().take_grown(buffer.clone(), [segment], Backing::Plain)?;
            Some((buffer, owners))
        }))
    }

    /// Has the reaper free segments, once their last owners' work has ended.
    #[cold]
    pub(super) fn free_later(&self, all: impl IntoIterator<Item = Released>) {
        for released in all {
            let share = self.backlog.add(released.bytes());
            let Released { backing, segments, owners } = released;
            let space = self.space.get().filter(|_| backing == Backing::Mapped).cloned();
            let kind = self.kind;
            // SAFETY: the segments have left the pool, and the disposal has seen their work end.
            let free = move |driver: &dyn Driver| unsafe {
                match space {
                    Some(space) => space.unmap(driver, &segments),
                    None => segments.iter().try_for_each(|it| driver.free(kind, Address(it.start))),
                }
            };
            Disposal::of_memory(&self.streams, owners.into_vec(), Box::new(free))
                .counted_as(share)
                .defer(true);
        }
    }
}
