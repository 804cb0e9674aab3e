//! The caching allocator. Dropped memory is ready for its next owner at once: it carries its record
//! of pending uses, so the new owner's work queues behind them.
//!
//! An allocation tries, in turn, a recent entry of its size (`cache`); the best fit among all idle
//! memory, split and merged (`heap`); and the driver (`grow`), which maps into a reserved range
//! (`space`) if it can, and else allocates a plain segment.

mod cache;
mod disposal;
mod entry;
mod globals;
mod grow;
mod heap;
mod pages;
mod space;
mod staging;
mod uncached;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use simt_types::diagnostics;

use crate::Result;
use crate::context::{Properties, Streams};
use crate::driver::MemoryKind;
use crate::process;
use crate::sync::Mutex;
use cache::{Cache, Owners};
use disposal::Backlog;
use grow::Placement;
use heap::Backing;
use space::AddressSpace;

pub use cache::PoolStats;
pub(crate) use disposal::{Disposal, WaitScope};
pub(crate) use entry::PoolEntry;
pub(crate) use pages::Pages;
pub use staging::TransferLimits;
pub(crate) use staging::{Staging, Transfer};

/// Every capacity is a multiple of the drivers' alignment.
const ALIGN: usize = 256;
/// Each doubling of size has 2³ capacities, so rounding up wastes at most an eighth.
const CAPACITY_BITS: u32 = 3;
/// No entry is rounded up by more than this, the drivers' own granule for large ones.
const MAX_ROUNDING: usize = 2 << 20;
/// Drivers pack allocations up to this size into their own granules, so these are never mapped.
const MAX_SMALL_BYTES: usize = 1 << 20;
/// Idle pinned memory is taken from the whole system, so less of it is kept.
const PINNED_CAP: usize = 256 << 20;
/// The CPU's memory is the rest of the program's too, and allocating it is cheap.
const HOST_CAP: usize = 64 << 20;
/// On the CPU, the drop of an entry of this size notes how far its streams must get.
const MIN_POLLED_BYTES: usize = 64 << 10;

/// Rounds a size up, so that buffers of about one size can follow each other on the quick path.
#[inline]
fn capacity_for(bytes: usize) -> usize {
    let last = bytes.max(ALIGN) - 1;
    let step = (1 << (last.ilog2() - CAPACITY_BITS)).clamp(ALIGN, MAX_ROUNDING);
    (last | (step - 1)) + 1
}

/// The pool of one kind of memory.
pub(crate) struct Pool {
    kind: MemoryKind,
    streams: Arc<Streams>,
    cache: Mutex<Cache>,
    backlog: Arc<Backlog>,
    memory_bytes: usize,
    runs_host_code: bool,
    /// This stays true until the driver turns out not to map memory.
    can_map: AtomicBool,
    space: OnceLock<Arc<AddressSpace>>,
}

impl Pool {
    fn new(kind: MemoryKind, streams: &Arc<Streams>, properties: &Properties) -> Self {
        let runs_host_code = streams.context.driver().quirks().runs_host_code;
        let mut cache = Cache::default();
        cache.stats.cap_bytes = match kind {
            // A cached managed entry would come with its pages wherever its last owner left them.
            MemoryKind::Managed => 0,
            _ if runs_host_code => HOST_CAP.min(properties.memory_bytes / 16),
            MemoryKind::Device => properties.memory_bytes / 4,
            MemoryKind::Pinned => PINNED_CAP,
        };
        // compute-sanitizer sets the second. It loses track of what several threads upload to mapped
        // memory, and then reports reads of it as uninitialised.
        let wants_plain = ["SIMT_PLAIN_MEMORY", "NV_SANITIZER_INJECTION_PORT_BASE"];
        let can_map =
            kind == MemoryKind::Device && !wants_plain.into_iter().any(diagnostics::switch);
        Self {
            kind,
            streams: Arc::clone(streams),
            cache: Mutex::new(cache),
            backlog: Arc::default(),
            memory_bytes: properties.memory_bytes,
            runs_host_code,
            can_map: can_map.into(),
            space: OnceLock::new(),
        }
    }

    /// Returns an entry from the cache or else the driver, or `None` if memory has run out.
    #[inline]
    pub fn try_take(&self, bytes: usize) -> Result<Option<Arc<PoolEntry>>> {
        let capacity = capacity_for(bytes);
        let recent = self.cache.lock().take_recent(capacity);
        match recent {
            Some(entry) if entry.has_escaped() => {
                self.hand_out(entry.range(), Owners::from_iter([entry]))
            }
            Some(entry) => {
                entry.record.hand_over();
                Ok(Some(entry))
            }
            None => self.take_best_fit(capacity),
        }
    }

    #[inline(never)]
    fn take_best_fit(&self, capacity: usize) -> Result<Option<Arc<PoolEntry>>> {
        let backings: &[_] = match capacity {
            ..=MAX_SMALL_BYTES => &[Backing::Plain],
            _ => &[Backing::Mapped, Backing::Plain],
        };
        let idle = self.cache.lock().take_best_fit(capacity, backings);
        match idle {
            Some((range, owners)) => self.hand_out(range, owners),
            None => self.take_grown(capacity, Placement::Joined),
        }
    }

    fn take_grown(&self, capacity: usize, placement: Placement) -> Result<Option<Arc<PoolEntry>>> {
        let grown = self.grow(capacity, placement)?;
        grown.map_or(Ok(None), |(range, owners)| self.hand_out(range, owners))
    }

    /// Makes the entry for memory that has been taken, and brings that back into tracking. If no
    /// wait can show that it is idle, this takes new memory instead.
    #[inline(never)]
    fn hand_out(&self, range: Range<usize>, owners: Owners) -> Result<Option<Arc<PoolEntry>>> {
        if owners.iter().any(|owner| owner.has_escaped()) {
            let is_idle = self.streams.sync_whole();
            if !matches!(is_idle, Ok(true)) {
                self.put(PoolEntry::succeeding(range.clone(), owners));
                return is_idle.and_then(|_| self.take_grown(range.len(), Placement::Alone));
            }
            owners.iter().for_each(|owner| owner.set_escaped(false));
        }
        Ok(Some(PoolEntry::succeeding(range, owners)))
    }

    /// Returns whether a buffer of this size is mapped. Only a driver can tell whether it has a way
    /// to allocate more than the device has.
    fn may_map(&self, capacity: usize) -> bool {
        capacity > MAX_SMALL_BYTES && capacity <= self.memory_bytes && self.can_map.load(Relaxed)
    }

    /// Takes an entry back. This never waits for the device.
    #[inline]
    pub fn put(&self, entry: Arc<PoolEntry>) {
        if !process::is_running() {
            // In a forked child the lock may belong to a thread that no longer exists.
            return std::mem::forget(entry);
        }
        if self.runs_host_code && entry.capacity >= MIN_POLLED_BYTES {
            // A kernel that needs this memory for its stacks cannot wait for an event behind itself.
            entry.record.try_poll();
        }
        let mut cache = self.cache.lock();
        if cache.put(entry) {
            let cap_bytes = cache.stats.cap_bytes;
            let excess = cache.shrink_to(cap_bytes);
            drop(cache);
            self.free_later(excess);
        }
    }

    /// Frees one whole allocation that another library made, once nothing uses it.
    pub fn free_foreign(&self, entry: Arc<PoolEntry>) {
        let (kind, address) = (self.kind, entry.address);
        // SAFETY: the disposal makes the call once, after the entry's work has ended.
        let free = Box::new(move |d: &dyn crate::driver::Driver| unsafe { d.free(kind, address) });
        Disposal::of_memory(&self.streams, vec![entry], free).defer(true);
    }

    pub fn stats(&self) -> PoolStats {
        self.cache.lock().stats
    }

    pub fn set_cap(&self, bytes: usize) {
        let mut cache = self.cache.lock();
        cache.stats.cap_bytes = bytes;
        let excess = cache.shrink_to(bytes);
        drop(cache);
        self.free_later(excess);
    }

    /// Hands every idle segment to the reaper.
    pub fn release_idle(&self) {
        let idle = self.cache.lock().shrink_to(0);
        self.free_later(idle);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if process::is_running() {
            self.release_idle();
        }
    }
}

/// A device's pool for each kind of memory.
pub(crate) struct Pools {
    device: Pool,
    pinned: Pool,
    managed: Pool,
}

impl Pools {
    pub fn new(streams: &Arc<Streams>, properties: &Properties) -> Self {
        let pool = |kind| Pool::new(kind, streams, properties);
        Self {
            device: pool(MemoryKind::Device),
            pinned: pool(MemoryKind::Pinned),
            managed: pool(MemoryKind::Managed),
        }
    }

    #[inline]
    pub fn of(&self, kind: MemoryKind) -> &Pool {
        match kind {
            MemoryKind::Device => &self.device,
            MemoryKind::Pinned => &self.pinned,
            MemoryKind::Managed => &self.managed,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rounding_is_small_and_keeps_the_alignment(
            bytes in (0..63u32, any::<usize>()).prop_map(|(bits, n)| (n >> 1 >> bits).max(1)),
        ) {
            let capacity = capacity_for(bytes);
            prop_assert!(capacity >= bytes && capacity.is_multiple_of(ALIGN));
            prop_assert!(capacity - bytes <= (bytes / 8).clamp(ALIGN, MAX_ROUNDING));
            prop_assert_eq!(capacity_for(capacity), capacity);
        }
    }
}
