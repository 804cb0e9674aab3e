//! The memory in which the blocks of a long reduction leave their partial results.
//!
//! Launches that share memory run one after another. Between streams all views of a buffer count as
//! one, so each stream gets a buffer. In a graph only common bytes count, so a stream's launches take
//! the parts of its buffer in turn.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use simt::{BufferUse, Gpu, GpuBuffer, GpuStream, Result};

/// With more streams than this in use, some share a buffer.
const STREAMS: usize = 8;
/// A buffer opens with this many words that count finished blocks, and are 0 between launches. A
/// kernel takes one for each tile, or for each result.
const COUNTERS: usize = 1 << 15;
/// Then there is room for this many partial results.
const PARTIALS: usize = 3 << 15;
/// Shares start at multiples of this many words, so that no two meet in a cache line.
const ALIGNMENT: usize = 16;
/// Keeps a grid's overshoot within what 32-bit positions allow for.
const MAX_SPLITS: usize = 2048;

#[derive(Debug)]
pub(crate) struct Scratch {
    rings: Vec<Ring>,
    /// Counts the streams that have been given a ring.
    claims: AtomicUsize,
    pub multiprocessors: usize,
}

/// One stream's buffer. The numbers only spread the launches: any share is safe for any launch that
/// declares it.
#[derive(Debug)]
struct Ring {
    memory: GpuBuffer<u64>,
    /// The handle of the stream that has it.
    owner: AtomicUsize,
    next_counter: AtomicUsize,
    next_partial: AtomicUsize,
}

/// One launch's counters and partial results.
pub(crate) struct Share([GpuBuffer<u64>; 2]);

impl Share {
    pub fn uses(&mut self) -> [BufferUse<'_>; 2] {
        self.0.each_mut().map(BufferUse::workspace)
    }
}

impl Scratch {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let ring = |index| {
            // SAFETY: the counters are set below, and a kernel reads only partials that it has written.
            let mut memory = unsafe { gpu.uninit(COUNTERS + PARTIALS)? };
            if index == 0 {
                // This is refused in a capture, where the fill would not run. A longer upload would block.
                memory.slice_mut(..1)?.upload(&[0])?;
            }
            memory.slice_mut(..COUNTERS)?.cast::<u32>()?.fill(0)?;
            let (next_counter, next_partial) = Default::default();
            Ok(Ring { memory, owner: usize::MAX.into(), next_counter, next_partial })
        };
        Ok(Self {
            rings: (0..STREAMS).map(ring).collect::<Result<_>>()?,
            claims: 0.into(),
            multiprocessors: gpu.properties().multiprocessors as usize,
        })
    }

    /// Returns so many counters and partials, for splits that [`fit_splits`](Self::fit_splits) gave.
    pub fn share(&self, stream: &GpuStream, counters: usize, partials: usize) -> Result<Share> {
        let handle = stream.as_raw().addr();
        let own = self.rings.iter().find(|ring| ring.owner.load(Relaxed) == handle);
        let ring = own.unwrap_or_else(|| {
            let oldest = &self.rings[self.claims.fetch_add(1, Relaxed) % STREAMS];
            oldest.owner.store(handle, Relaxed);
            oldest
        });
        let counters = take(&ring.next_counter, counters, 0..COUNTERS);
        let partials = take(&ring.next_partial, partials, COUNTERS..COUNTERS + PARTIALS);
        Ok(Share([ring.memory.owned_slice(counters)?, ring.memory.owned_slice(partials)?]))
    }

    /// Returns as many of the wanted splits as there is room for. It is at least 1, which needs no
    /// room.
    pub fn fit_splits(wanted: usize, tiles: usize, tile_len: usize) -> usize {
        let results = tiles * tile_len;
        let room = if results <= COUNTERS { PARTIALS / results } else { 1 };
        wanted.min(room).clamp(1, MAX_SPLITS)
    }
}

/// Returns the next `len` words of `all`, or its first if too few are left.
fn take(next: &AtomicUsize, len: usize, all: Range<usize>) -> Range<usize> {
    let start =
        all.start + Some(next.load(Relaxed)).filter(|at| at + len <= all.len()).unwrap_or(0);
    next.store((start - all.start + len).next_multiple_of(ALIGNMENT), Relaxed);
    start..start + len
}
