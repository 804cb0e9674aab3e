//! The memory through which the tiles of a row pass their totals on.

use std::sync::LazyLock;

use simt::{BufferUse, GpuBuffer, KernelParam, Result};

use super::COMMON;
use crate::DType;
use crate::algorithm::{Algorithm, Entry};
use crate::call::Call;

/// The words before the totals. They hold the tickets, in a cache line of their own.
const TICKET_WORDS: usize = 16;

/// The threads of a block that zeroes the memory, and the words that each takes.
const ZERO_THREADS: usize = 256;
const ZERO_WORDS: usize = 8;

/// A kernel does the zeroing, since an update of a graph can replace only launches. All types share it.
static ZERO: LazyLock<Algorithm> = LazyLock::new(|| {
    let function = format!("primitives::zero<{ZERO_THREADS}, {ZERO_WORDS}>");
    let kernels = vec![Entry::new("words", ZERO_THREADS, "primitives::ZeroArgs", function)];
    Algorithm::new("zero_scratch".into(), (&[], DType::I64), &[COMMON], kernels)
});

/// `primitives.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct ZeroArgs {
    words: usize,
    len: usize,
}

/// Has an algorithm bring the kernel that [`Chain::allocate`] launches.
pub(super) fn with_chain(mut algorithm: Algorithm) -> Algorithm {
    algorithm.helpers.push(&ZERO);
    algorithm
}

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
    /// The call's kernel that is to use them is loaded first, so that an error names the caller's
    /// operation.
    pub fn allocate(
        &mut self,
        call: Call<'_>,
        kernel: usize,
        row_words: usize,
    ) -> Result<GpuBuffer<u64>> {
        call.kernel(kernel)?;
        let len = self.rows.saturating_mul(row_words).saturating_add(TICKET_WORDS);
        // SAFETY: the launch below writes all of it.
        let mut memory = unsafe { call.scratch::<u64>(len)? };
        let written = BufferUse::write(&mut memory);
        self.ticket = written.as_ptr().expose_provenance();
        let (zero, args) =
            (Call { algorithm: &ZERO, ..call }, ZeroArgs { words: self.ticket, len });
        // SAFETY: one thread writes each word.
        unsafe { zero.launch(0, len.div_ceil(ZERO_THREADS * ZERO_WORDS), args, &[written])? };
        self.totals = self.ticket + TICKET_WORDS * size_of::<u64>();
        Ok(memory)
    }

    /// As [`allocate`](Self::allocate), for `chain.h` and totals of so many bytes. A row of one tile
    /// needs nothing.
    pub fn allocate_levels(
        &mut self,
        call: Call<'_>,
        kernel: usize,
        total_bytes: usize,
    ) -> Result<Option<GpuBuffer<u64>>> {
        let slots = self.tiles + self.tiles / 32 + self.tiles / 1024;
        (self.tiles > 1).then(|| self.allocate(call, kernel, slots * total_bytes / 4)).transpose()
    }
}
