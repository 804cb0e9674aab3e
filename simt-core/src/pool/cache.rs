//! What a pool's lock guards: its idle memory, and its counts. Nothing here calls a driver or waits,
//! since every drop takes that lock.

use std::ops::Range;
use std::sync::Arc;

use super::heap::{self, Backing, Heap};
use super::{MAX_SMALL_BYTES, PoolEntry};

/// This many dropped entries of each class stay whole, for buffers of the same sizes.
const MAX_RECENT: usize = 32;

pub(super) type Owners = heap::Owners<Arc<PoolEntry>>;
pub(super) type Released = heap::Released<Arc<PoolEntry>>;

/// What a device's pool holds. Sizes include what each buffer is rounded up by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The memory of live buffers.
    pub used_bytes: usize,
    /// The most that `used_bytes` has been.
    pub peak_used_bytes: usize,
    /// The memory that is kept for buffers to come. The driver cannot take back what it allocated
    /// in one piece with a live buffer, so that much stays whatever the cap.
    pub cached_bytes: usize,
    /// The most that is kept. It starts as a quarter of a card's memory, and as 64 MiB on the CPU.
    pub cap_bytes: usize,
    /// The allocations that the cache served.
    pub hits: u64,
    /// The allocations that needed more memory from the driver.
    pub misses: u64,
}

/// Returns which list of recent entries has those of this capacity.
#[inline]
fn class_of(capacity: usize) -> usize {
    usize::from(capacity <= MAX_SMALL_BYTES)
}

#[derive(Default)]
pub(super) struct Cache {
    /// The latest large entries to be dropped, and the latest small ones. Each list has the oldest
    /// first, and each entry its capacity beside it.
    recent: [Vec<(usize, Arc<PoolEntry>)>; 2],
    heap: Heap<Arc<PoolEntry>>,
    /// The most that has been in use lately.
    working_bytes: usize,
    pub stats: PoolStats,
}

impl Cache {
    /// Returns the latest entry of exactly this capacity. This is the quick path.
    ///
    /// Large entries that were dropped together are merged first. A buffer that lasts would otherwise
    /// be left in the middle of their memory, which costs a transformer a quarter more.
    #[inline]
    pub fn take_recent(&mut self, capacity: usize) -> Option<Arc<PoolEntry>> {
        let recent = &mut self.recent[class_of(capacity)];
        if capacity > MAX_SMALL_BYTES && recent.len() > 1 {
            return None;
        }
        let (_, entry) = match recent.last()?.0 == capacity {
            true => recent.pop()?,
            false => recent.remove(recent.iter().rposition(|it| it.0 == capacity)?),
        };
        self.stats.hits += 1;
        self.count_taken(capacity);
        Some(entry)
    }

    /// Takes the idle memory that fits best, from the first of these backings that has any.
    pub fn take_best_fit(
        &mut self,
        capacity: usize,
        backings: &[Backing],
    ) -> Option<(Range<usize>, Owners)> {
        let fit = |heap: &Heap<_>| backings.iter().find_map(|&it| heap.best_fit(capacity, it));
        // Small entries stay whole unless their memory is needed, or else one miss would make the next.
        if capacity > MAX_SMALL_BYTES {
            self.merge_down_to(class_of(capacity), 0);
        }
        let start = fit(&self.heap).or_else(|| fit(self.heap()))?;
        let owners = self.heap.take(start..start + capacity)?;
        self.stats.hits += 1;
        self.count_taken(capacity);
        Some((start..start + capacity, owners))
    }

    /// Adds new segments and takes `range`, unless another thread has taken a part of it that was
    /// idle before.
    pub fn take_grown(
        &mut self,
        range: Range<usize>,
        segments: impl IntoIterator<Item = Range<usize>>,
        backing: Backing,
    ) -> Option<Owners> {
        for segment in segments {
            self.stats.cached_bytes += segment.len();
            self.heap.add(segment, backing);
        }
        let owners = self.heap.take(range.clone())?;
        self.stats.misses += 1;
        self.count_taken(range.len());
        Some(owners)
    }

    #[inline]
    fn count_taken(&mut self, bytes: usize) {
        self.stats.cached_bytes -= bytes;
        self.stats.used_bytes += bytes;
        self.stats.peak_used_bytes = self.stats.peak_used_bytes.max(self.stats.used_bytes);
        self.working_bytes = self.working_bytes.max(self.stats.used_bytes);
    }

    /// Takes an entry back, and returns whether the cache is then over its cap.
    #[inline]
    pub fn put(&mut self, entry: Arc<PoolEntry>) -> bool {
        self.stats.used_bytes -= entry.capacity;
        self.stats.cached_bytes += entry.capacity;
        let class = class_of(entry.capacity);
        self.recent[class].push((entry.capacity, entry));
        if self.recent[class].len() > MAX_RECENT {
            self.merge_down_to(class, MAX_RECENT);
        }
        self.stats.cached_bytes > self.stats.cap_bytes
    }

    /// Returns the heap, with all idle memory in it.
    pub fn heap(&mut self) -> &mut Heap<Arc<PoolEntry>> {
        (0..self.recent.len()).for_each(|class| self.merge_down_to(class, 0));
        &mut self.heap
    }

    #[inline(never)]
    fn merge_down_to(&mut self, class: usize, kept: usize) {
        let recent = &mut self.recent[class];
        for (capacity, entry) in recent.drain(..recent.len() - kept) {
            // What can never be kept must not push out what can.
            self.heap.put(entry.range(), entry, capacity > self.stats.cap_bytes);
        }
    }

    /// Removes the segments that have been idle longest, until at most `bytes` are cached or no
    /// whole segment is idle.
    pub fn shrink_to(&mut self, bytes: usize) -> Vec<Released> {
        let next = || {
            let excess = self.stats.cached_bytes.checked_sub(bytes).filter(|&excess| excess > 0)?;
            let released = self.heap().release_oldest(excess)?;
            self.stats.cached_bytes -= released.bytes();
            Some(released)
        };
        std::iter::from_fn(next).collect()
    }

    /// Removes an idle plain segment that a new one of this capacity can stand in for.
    pub fn release_outgrown(&mut self, capacity: usize) -> Option<Released> {
        let released = self.heap().release_outgrown(capacity)?;
        self.stats.cached_bytes -= released.bytes();
        Some(released)
    }

    /// Returns the most that has been in use at once, of what is in use now or still to be freed.
    pub fn working_bytes(&mut self, backlog_bytes: usize) -> usize {
        self.working_bytes = self.working_bytes.min(self.stats.used_bytes + backlog_bytes);
        self.working_bytes
    }
}
