//! The caching allocator. A dropped entry is ready for its next owner at once: it carries its
//! record of pending uses, so the new owner's work queues behind them.
//!
//! Each entry is one allocation of the driver's, never split or merged. That keeps an entry's
//! record exact, and lets any of them go back to the driver on its own.

mod disposal;
mod entry;
mod globals;
mod pages;
mod staging;
mod uncached;

use std::collections::VecDeque;
use std::sync::Arc;

use crate::Result;
use crate::context::{Properties, Streams};
use crate::driver::{FailureKind, MemoryKind};
use crate::process::{self, REAPER};
use crate::sync::Mutex;

pub(crate) use disposal::{Disposal, WaitScope};
pub(crate) use entry::PoolEntry;
pub(crate) use pages::Pages;
pub use staging::TransferLimits;
pub(crate) use staging::{Staging, Transfer};

/// The smallest entry, which is also the drivers' alignment.
const MIN_BYTES: usize = 256;
/// Each doubling of size has 2³ classes, so rounding up wastes at most an eighth.
const CLASS_BITS: u32 = 3;
/// No entry is rounded up by more than this, the drivers' own granule for large ones.
const MAX_ROUNDING: usize = 2 << 20;
/// Idle pinned memory is taken from the whole system, so less of it is kept.
const PINNED_CAP: usize = 256 << 20;

/// What a device's pool holds. Sizes are those of the driver's allocations, which are rounded up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The memory of live buffers.
    pub used_bytes: usize,
    /// The most that `used_bytes` has been.
    pub peak_used_bytes: usize,
    /// The memory that is kept for buffers to come.
    pub cached_bytes: usize,
    /// The most that is kept. It starts as a quarter of the device's memory.
    pub cap_bytes: usize,
    /// The allocations that the cache served.
    pub hits: u64,
    /// The allocations that the driver served.
    pub misses: u64,
}

/// Returns the class of a size, and the capacity to allocate for it.
#[inline]
fn classify(bytes: usize) -> (usize, usize) {
    let last = bytes.max(MIN_BYTES) - 1;
    let shift = last.ilog2() - CLASS_BITS;
    let class = ((shift as usize) << CLASS_BITS) + (last >> shift);
    let step = (1 << shift).min(MAX_ROUNDING);
    (class, (last | (step - 1)) + 1)
}

#[derive(Default)]
struct Cache {
    /// The idle entries of each class, oldest first, each with the clock's time when it came.
    classes: Vec<VecDeque<(Arc<PoolEntry>, u64)>>,
    clock: u64,
    stats: PoolStats,
}

impl Cache {
    #[inline]
    fn take(&mut self, class: usize, bytes: usize) -> Option<Arc<PoolEntry>> {
        let idle = self.classes.get_mut(class)?;
        // Only the classes of large entries hold more than one size.
        let (entry, _) = match idle.back()?.0.capacity >= bytes {
            true => idle.pop_back(),
            false => idle.remove(idle.iter().rposition(|(entry, _)| entry.capacity >= bytes)?),
        }?;
        self.stats.cached_bytes -= entry.capacity;
        self.stats.hits += 1;
        self.count_used(entry.capacity);
        Some(entry)
    }

    #[inline]
    fn count_used(&mut self, bytes: usize) {
        self.stats.used_bytes += bytes;
        self.stats.peak_used_bytes = self.stats.peak_used_bytes.max(self.stats.used_bytes);
    }

    #[inline]
    fn put(&mut self, entry: Arc<PoolEntry>) {
        let (class, _) = classify(entry.capacity);
        if class >= self.classes.len() {
            self.classes.resize_with(class + 1, VecDeque::new);
        }
        self.clock += 1;
        self.stats.cached_bytes += entry.capacity;
        self.classes[class].push_back((entry, self.clock));
    }

    /// Adds an entry that takes the cache over its cap, and returns what must be freed for that.
    #[cold]
    fn make_room_for(&mut self, entry: Arc<PoolEntry>) -> Vec<Arc<PoolEntry>> {
        if entry.capacity > self.stats.cap_bytes {
            return vec![entry];
        }
        self.put(entry);
        self.shrink_to(self.stats.cap_bytes)
    }

    /// Removes the entries that have been idle longest, until at most `bytes` are cached.
    fn shrink_to(&mut self, bytes: usize) -> Vec<Arc<PoolEntry>> {
        let mut removed = Vec::new();
        while self.stats.cached_bytes > bytes {
            let classes = self.classes.iter_mut().filter(|idle| !idle.is_empty());
            let oldest = classes.min_by_key(|idle| idle[0].1);
            let Some((entry, _)) = oldest.and_then(VecDeque::pop_front) else { break };
            self.stats.cached_bytes -= entry.capacity;
            removed.push(entry);
        }
        removed
    }
}

/// The pool of one kind of memory.
pub(crate) struct Pool {
    kind: MemoryKind,
    streams: Arc<Streams>,
    cache: Mutex<Cache>,
}

impl Pool {
    fn new(kind: MemoryKind, streams: &Arc<Streams>, cap_bytes: usize) -> Self {
        let stats = PoolStats { cap_bytes, ..PoolStats::default() };
        let cache = Mutex::new(Cache { stats, ..Cache::default() });
        Self { kind, streams: Arc::clone(streams), cache }
    }

    /// Returns an entry from the cache or else the driver, or `None` if memory has run out.
    #[inline]
    pub fn try_take(&self, bytes: usize) -> Result<Option<Arc<PoolEntry>>> {
        let (class, capacity) = classify(bytes);
        let cached = self.cache.lock().take(class, bytes);
        match cached {
            Some(entry) if entry.has_escaped() => self.reclaim(entry, capacity),
            Some(entry) => Ok(Some(entry)),
            None => self.allocate(capacity),
        }
    }

    /// Brings an entry back into tracking. If no wait can show that it is idle, this takes another.
    #[cold]
    fn reclaim(&self, entry: Arc<PoolEntry>, capacity: usize) -> Result<Option<Arc<PoolEntry>>> {
        let is_idle = self.streams.sync_whole();
        if let Ok(true) = is_idle {
            entry.set_escaped(false);
            return Ok(Some(entry));
        }
        self.put(entry);
        is_idle.and_then(|_| self.allocate(capacity))
    }

    #[cold]
    fn allocate(&self, capacity: usize) -> Result<Option<Arc<PoolEntry>>> {
        let address = self.streams.context.call(&"allocate memory", |driver| {
            // SAFETY: `call` makes the device current, and no capacity is zero.
            match unsafe { driver.allocate(self.kind, capacity) } {
                Err(failure) if failure.kind == FailureKind::OutOfMemory => Ok(None),
                other => other.map(Some),
            }
        })?;
        Ok(address.map(|address| {
            let mut cache = self.cache.lock();
            cache.stats.misses += 1;
            cache.count_used(capacity);
            PoolEntry::new(address, capacity)
        }))
    }

    /// Takes an entry back. This never waits for the device.
    #[inline]
    pub fn put(&self, entry: Arc<PoolEntry>) {
        if !process::is_running() {
            // In a forked child the lock may belong to a thread that no longer exists.
            return std::mem::forget(entry);
        }
        let mut cache = self.cache.lock();
        cache.stats.used_bytes -= entry.capacity;
        if cache.stats.cached_bytes + entry.capacity <= cache.stats.cap_bytes {
            return cache.put(entry);
        }
        let excess = cache.make_room_for(entry);
        drop(cache);
        self.free_later(excess);
    }

    #[cold]
    pub fn free_later(&self, entries: Vec<Arc<PoolEntry>>) {
        for entry in entries {
            entry.disposal(self.kind, &self.streams).defer(true);
        }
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

    fn release_cache(&self) {
        let entries = self.cache.lock().shrink_to(0);
        self.free_later(entries);
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let entries =
            self.cache.get_mut().classes.drain(..).flatten().map(|(entry, _)| entry).collect();
        self.free_later(entries);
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
        Self {
            device: Pool::new(MemoryKind::Device, streams, properties.memory_bytes / 4),
            pinned: Pool::new(MemoryKind::Pinned, streams, PINNED_CAP),
            // A cached managed entry would come with its pages wherever its last owner left them.
            managed: Pool::new(MemoryKind::Managed, streams, 0),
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

    pub fn trim(&self) {
        self.device.release_cache();
        self.pinned.release_cache();
        REAPER.flush(self.device.streams.id());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::driver::Address;

    proptest! {
        #[test]
        fn rounding_is_small_and_stays_in_the_class(
            bytes in (0..63u32, any::<usize>()).prop_map(|(bits, n)| (n >> 1 >> bits).max(1)),
        ) {
            let (class, capacity) = classify(bytes);
            prop_assert!(capacity >= bytes);
            prop_assert!(capacity - bytes <= (bytes / 8).clamp(MIN_BYTES, MAX_ROUNDING));
            prop_assert_eq!(classify(capacity), (class, capacity));
        }
    }

    #[test]
    fn the_longest_idle_entries_go_first() {
        let mut cache = Cache::default();
        for (address, capacity) in [(1, 4096), (2, 256), (3, 4096)] {
            cache.put(PoolEntry::new(Address(address), capacity));
        }
        let removed: Vec<_> = cache.shrink_to(4096).iter().map(|entry| entry.address.0).collect();
        assert_eq!((removed, cache.stats.cached_bytes), (vec![1, 2], 4096));
    }
}
