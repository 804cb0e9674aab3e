//! The caching allocator. A dropped block is ready for its next owner at once: it carries its
//! record of pending uses, so the new owner's work queues behind them.
//!
//! Each block is one allocation of the driver's, never split or merged. That keeps a block's record
//! exact, and lets any of them go back to the driver on its own.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::device::{Device, Held, Properties, Record, Streams};
use crate::driver::{Address, FailureKind, MemoryKind};
use crate::order::Access;
use crate::sync::Mutex;
use crate::worker::REAPER;
use crate::{Error, Result, process};

/// The smallest block, which is also the drivers' alignment.
const MIN_BYTES: usize = 256;
/// Each doubling of size has 2³ classes, so rounding up wastes at most an eighth.
const CLASS_BITS: u32 = 3;
/// No block is rounded up by more than this, the drivers' own granule for large ones.
const MAX_ROUNDING: usize = 2 << 20;
/// Idle pinned memory is taken from the whole system, so less of it is kept.
const PINNED_CAP: usize = 256 << 20;

/// One allocation of the driver's.
#[derive(Default)]
pub(crate) struct Block {
    pub address: Address,
    pub capacity: usize,
    pub record: Record,
    /// Whether work that the record does not know of may be using it.
    pub untracked: bool,
    /// When it entered the cache, by the pool's clock.
    idle_since: u64,
}

impl Block {
    pub fn new(address: Address, capacity: usize) -> Box<Self> {
        Box::new(Self { address, capacity, ..Self::default() })
    }

    /// Waits until nothing uses the block, and frees it.
    pub fn free(&self, kind: MemoryKind, streams: &Streams) {
        let uses = || Held::one(&self.record, Access::Write).wait();
        let wait = || uses().and_then(|()| if self.untracked { streams.sync() } else { Ok(()) });
        if streams.is_idle_after(wait) {
            // SAFETY: the block has no owner any more, and its work has ended.
            streams.context.clean_up(|driver| unsafe { driver.free(kind, self.address) });
        }
    }
}

/// What a device's pool holds. Sizes are those of whole blocks, which are rounded up.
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

/// How much of a device's memory is taken, by every process. The pool's cache counts as taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryInfo {
    /// What can still be allocated.
    pub free_bytes: usize,
    /// All of it.
    pub total_bytes: usize,
}

/// The class of a size, and the capacity to allocate for it.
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
    /// The idle blocks of each class, oldest first.
    classes: Vec<VecDeque<Box<Block>>>,
    clock: u64,
    stats: PoolStats,
}

impl Cache {
    #[inline]
    fn take(&mut self, class: usize, bytes: usize) -> Option<Box<Block>> {
        let idle = self.classes.get_mut(class)?;
        // Only the classes of large blocks hold more than one size.
        let block = match idle.back()?.capacity >= bytes {
            true => idle.pop_back(),
            false => idle.remove(idle.iter().rposition(|block| block.capacity >= bytes)?),
        }?;
        self.stats.cached_bytes -= block.capacity;
        self.stats.hits += 1;
        self.count_used(block.capacity);
        Some(block)
    }

    #[inline]
    fn count_used(&mut self, bytes: usize) {
        self.stats.used_bytes += bytes;
        self.stats.peak_used_bytes = self.stats.peak_used_bytes.max(self.stats.used_bytes);
    }

    #[inline]
    fn put(&mut self, mut block: Box<Block>) {
        let (class, _) = classify(block.capacity);
        if class >= self.classes.len() {
            self.classes.resize_with(class + 1, VecDeque::new);
        }
        self.clock += 1;
        block.idle_since = self.clock;
        self.stats.cached_bytes += block.capacity;
        self.classes[class].push_back(block);
    }

    /// Adds a block that takes the cache over its cap, and returns what must be freed for that.
    #[cold]
    fn make_room_for(&mut self, block: Box<Block>) -> Vec<Block> {
        if block.capacity > self.stats.cap_bytes {
            return vec![*block];
        }
        self.put(block);
        self.shrink_to(self.stats.cap_bytes)
    }

    /// Removes the blocks that have been idle longest, until at most `bytes` are cached.
    fn shrink_to(&mut self, bytes: usize) -> Vec<Block> {
        let mut removed = Vec::new();
        while self.stats.cached_bytes > bytes {
            let classes = self.classes.iter_mut().filter(|idle| !idle.is_empty());
            let oldest = classes.min_by_key(|idle| idle[0].idle_since);
            let Some(block) = oldest.and_then(VecDeque::pop_front) else { break };
            self.stats.cached_bytes -= block.capacity;
            removed.push(*block);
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

    /// A block from the cache or else the driver, or `None` if memory has run out.
    #[inline]
    fn try_take(&self, bytes: usize) -> Result<Option<Box<Block>>> {
        let (class, capacity) = classify(bytes);
        let Some(mut block) = self.cache.lock().take(class, bytes) else {
            return self.allocate(capacity);
        };
        if block.untracked {
            if let Err(error) = self.streams.sync() {
                self.put(block);
                return Err(error);
            }
            block.untracked = false;
        }
        Ok(Some(block))
    }

    #[cold]
    fn allocate(&self, capacity: usize) -> Result<Option<Box<Block>>> {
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
            Block::new(address, capacity)
        }))
    }

    /// Takes a block back. This never waits for the device.
    #[inline]
    pub fn put(&self, block: Box<Block>) {
        if !process::is_running() {
            // In a forked child the lock may belong to a thread that no longer exists.
            return std::mem::forget(block);
        }
        let mut cache = self.cache.lock();
        cache.stats.used_bytes -= block.capacity;
        if cache.stats.cached_bytes + block.capacity <= cache.stats.cap_bytes {
            return cache.put(block);
        }
        let excess = cache.make_room_for(block);
        drop(cache);
        self.free_later(excess);
    }

    #[cold]
    pub fn free_later(&self, blocks: Vec<Block>) {
        if !blocks.is_empty() {
            let (kind, streams) = (self.kind, Arc::clone(&self.streams));
            REAPER.defer(move || blocks.iter().for_each(|block| block.free(kind, &streams)));
        }
    }

    fn trim(&self) {
        let blocks = self.cache.lock().shrink_to(0);
        blocks.iter().for_each(|block| block.free(self.kind, &self.streams));
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        let blocks = self.cache.get_mut().classes.drain(..).flatten().map(|block| *block).collect();
        self.free_later(blocks);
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
            // A cached managed block would come with its pages wherever its last owner left them.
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

    fn trim(&self) {
        REAPER.flush();
        self.device.trim();
        self.pinned.trim();
    }
}

impl Device {
    /// A block of at least this many bytes, which is more than zero and at most `isize::MAX`.
    #[inline]
    pub(crate) fn take_block(&self, kind: MemoryKind, bytes: usize) -> Result<Box<Block>> {
        match self.pools.of(kind).try_take(bytes)? {
            Some(block) => Ok(block),
            None => self.take_block_after_trim(kind, bytes),
        }
    }

    #[cold]
    fn take_block_after_trim(&self, kind: MemoryKind, bytes: usize) -> Result<Box<Block>> {
        crate::note!("out of memory on {self}: emptying the pool and trying again");
        self.pools.trim();
        let name = match kind {
            MemoryKind::Device => "device",
            MemoryKind::Pinned => "pinned",
            MemoryKind::Managed => "managed",
        };
        self.pools.of(kind).try_take(bytes)?.ok_or_else(|| self.out_of_memory(name, bytes))
    }

    /// The error for memory of this kind that could not be had.
    pub fn out_of_memory(&self, kind: &'static str, requested_bytes: usize) -> Error {
        match self.memory_info() {
            Ok(MemoryInfo { free_bytes, total_bytes }) => {
                let device = self.to_string();
                Error::OutOfMemory { device, kind, requested_bytes, free_bytes, total_bytes }
            }
            Err(error) => error,
        }
    }

    /// The device's free and total memory.
    pub fn memory_info(&self) -> Result<MemoryInfo> {
        // SAFETY: `call` makes the device current.
        let info = self.context.call(&"ask for free memory", |d| unsafe { d.memory_info() })?;
        Ok(MemoryInfo { free_bytes: info.0, total_bytes: info.1 })
    }

    /// What the pool of device memory holds.
    pub fn pool_stats(&self) -> PoolStats {
        self.pools.device.cache.lock().stats
    }

    /// Sets the most device memory that the pool keeps idle.
    pub fn set_pool_cap(&self, bytes: usize) {
        let mut cache = self.pools.device.cache.lock();
        cache.stats.cap_bytes = bytes;
        let excess = cache.shrink_to(bytes);
        drop(cache);
        self.pools.device.free_later(excess);
    }

    /// Gives all idle memory back to the driver, once the work that uses it has finished.
    pub fn trim(&self) -> Result<()> {
        self.wait("trim the pool", || {
            self.staging.release_idle();
            self.pools.trim();
            self.context.check()
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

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
    fn the_longest_idle_blocks_go_first() {
        let mut cache = Cache::default();
        for (address, capacity) in [(1, 4096), (2, 256), (3, 4096)] {
            cache.put(Block::new(Address(address), capacity));
        }
        let removed: Vec<_> = cache.shrink_to(4096).iter().map(|block| block.address.0).collect();
        assert_eq!((removed, cache.stats.cached_bytes), (vec![1, 2], 4096));
    }
}
