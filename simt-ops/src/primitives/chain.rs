//! The memory through which the tiles of a row pass their totals on.

use simt::{BufferUse, GpuBuffer, KernelParam, Result};

use crate::algorithm::Call;

/// The words before the totals. They hold the tickets, in a cache line of their own.
const TICKET_WORDS: usize = 16;

/// `primitives.h` has the same struct.
#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
pub(super) struct Chain {
    /// The addresses of a word that counts the tiles handed out, and of their totals.
    pub ticket: usize,
    pub totals: usize,
    pub rows: usize,
    /// The tiles of one row.
    pub tiles: usize,
}

impl Chain {
    pub fn blocks(&self) -> usize {
        self.rows.saturating_mul(self.tiles)
    }

    /// Takes the tickets and so many words for each row from the pool, and enqueues their zeroing.
    pub fn allocate(&mut self, call: Call<'_>, row_words: usize) -> Result<GpuBuffer<u64>> {
        let words = self.rows.saturating_mul(row_words).saturating_add(TICKET_WORDS);
        // SAFETY: it is filled on the next line.
        let mut memory = unsafe { call.scratch::<u64>(words)? };
        call.stream.fill(memory.as_slice_mut().cast::<u32>()?, 0)?;
        self.ticket = BufferUse::write(&mut memory).as_ptr().expose_provenance();
        self.totals = self.ticket + TICKET_WORDS * size_of::<u64>();
        Ok(memory)
    }

    /// As [`allocate`](Self::allocate), for `chain.h` and totals of so many bytes. A row of one tile
    /// needs nothing.
    pub fn allocate_levels(
        &mut self,
        call: Call<'_>,
        total_bytes: usize,
    ) -> Result<Option<GpuBuffer<u64>>> {
        let slots = self.tiles + self.tiles / 32 + self.tiles / 1024;
        (self.tiles > 1).then(|| self.allocate(call, slots * total_bytes / 4)).transpose()
    }
}
