//! The memory in which the blocks of a long reduction leave their partial results.

use simt::{Gpu, GpuBuffer, Result};

/// It opens with this many words that count finished blocks, and are 0 between launches. A kernel
/// takes one for each tile, or two for each result. `gpu/reduce.h` has the same number.
pub(crate) const COUNTERS: usize = 1 << 18;
/// Then there is room for this many results of up to 8 bytes.
const PARTIALS: usize = 3 << 17;
/// Keeps a grid's overshoot within what 32-bit positions allow for.
const MAX_SPLITS: usize = 2048;

#[derive(Debug)]
pub(crate) struct Scratch {
    memory: GpuBuffer<u32>,
    pub multiprocessors: usize,
}

impl Scratch {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        // SAFETY: the counters are set below, and a kernel reads only partials that it has written.
        let mut memory = unsafe { gpu.uninit(COUNTERS + 2 * PARTIALS)? };
        // This is refused in a capture, where the fill would not run. A longer upload would block.
        memory.slice_mut(..1)?.upload(&[0])?;
        memory.slice_mut(..COUNTERS)?.fill(0)?;
        Ok(Self { memory, multiprocessors: gpu.properties().multiprocessors as usize })
    }

    /// Returns a handle to declare as written, so that the launches that use it run one after
    /// another.
    pub fn share(&self) -> Result<GpuBuffer<u32>> {
        self.memory.owned_slice(..)
    }

    /// Returns as many of the wanted splits as there is room for. It is at least 1, which needs no
    /// room.
    pub fn fit_splits(wanted: usize, tiles: usize, tile_len: usize) -> usize {
        let results = tiles * tile_len;
        let room = if results <= COUNTERS / 2 { PARTIALS / results } else { 1 };
        wanted.min(room).clamp(1, MAX_SPLITS)
    }
}
