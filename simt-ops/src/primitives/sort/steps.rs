//! Takes a sort or a top-k apart into launches. The CPU and a GPU take the same steps.

use simt::{BufferUse, GpuBuffer, KernelParam, Result};

use super::cpu;
use crate::DType;
use crate::algorithm::Entry;
use crate::call::Call;
use crate::primitives::chain::Chain;
use crate::primitives::rows::Rows;

/// The keys that one block sorts by itself, and its threads.
const CHUNK: usize = 2048;
const CHUNK_THREADS: usize = 512;
/// The threads of a pass, and the blocks that a multiprocessor holds.
const PASS_THREADS: usize = 384;
const PASS_RESIDENT: usize = 3;
/// The keys that a thread counts at a time, and the counting blocks for each multiprocessor.
const COUNT_ITEMS: usize = 16;
const COUNT_RESIDENT: usize = 8;

/// Returns the pairs that a thread ranks in a pass. They fill 48 KiB of shared memory.
fn pass_items(key_size: usize, value_size: usize) -> usize {
    (88 / (key_size + value_size)).min(if value_size == 0 { 22 } else { 12 })
}

pub(super) const DIGITS: usize = 256;

const CHUNKS: usize = 0;
const COUNT: usize = 1;
const PASS: usize = 2;

pub(super) fn kernels(keys: DType, value_size: usize) -> Vec<Entry> {
    let pairs = format!("primitives::Pairs<{keys}, {value_size}>");
    let items = pass_items(keys.size(), value_size);
    let chunks = format!("primitives::Bitonic<{pairs}, {CHUNK_THREADS}, {CHUNK}>::chunks");
    let count = format!("primitives::Radix<{pairs}>::count<{COUNT_ITEMS}>");
    let pass = format!("primitives::Radix<{pairs}>::pass<{PASS_THREADS}, {items}>");
    vec![
        Entry::new("chunks", CHUNK_THREADS, "primitives::ChunkArgs", chunks),
        Entry::new("count", DIGITS, "primitives::PassArgs", count),
        Entry {
            resident: PASS_RESIDENT,
            ..Entry::new("pass", PASS_THREADS, "primitives::PassArgs", pass)
        },
    ]
}

/// Rows to sort, and where the first `keep` of each go. `keys.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
pub(super) struct Sorting {
    /// Keys and values. With no values, each key's index is its value.
    pub from: [Rows; 2],
    /// One of the two may be none.
    pub to: [Rows; 2],
    pub rows: usize,
    pub len: usize,
    pub keep: usize,
    pub is_descending: usize,
}

/// `bitonic.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct ChunkArgs {
    sorting: Sorting,
    chunks: usize,
    width_log2: u32,
    run_log2: u32,
}

/// `radix.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct PassArgs {
    sorting: Sorting,
    chain: Chain,
    pass: u32,
    byte: u32,
}

impl Sorting {
    /// # Safety
    ///
    /// It must describe checked operands of the call's types, which `uses` declares, and `keep`
    /// must be from 1 to `len`. So it must for the other steps.
    pub unsafe fn launch(self, call: Call<'_>, uses: &[BufferUse<'_>]) -> Result<()> {
        let chunk = if call.host().is_some() { cpu::CHUNK } else { CHUNK };
        // SAFETY: the caller's promise. Each step writes all of the spare rows that the next reads.
        unsafe {
            if self.len <= chunk {
                self.sort_chunks(call, uses)
            } else if self.keep <= chunk / 4 {
                // Only the first of each chunk can be among the first of the row. Equal keys stay in order.
                let len = self.len / chunk * self.keep + (self.len % chunk).min(self.keep);
                let (mut memory, spare) = self.spare(call, len, [true; 2])?;
                let uses = [uses, &[BufferUse::write(&mut memory)]].concat();
                Self { to: spare, ..self }.sort_chunks(call, &uses)?;
                Self { from: spare, len, ..self }.launch(call, &uses)
            } else {
                self.sort_by_digits(call, uses)
            }
        }
    }

    /// Takes rows of this length from the pool, for the keys and the values if they are wanted.
    ///
    /// # Safety
    ///
    /// No element may be read before it is written.
    unsafe fn spare(
        &self,
        call: Call<'_>,
        len: usize,
        wanted: [bool; 2],
    ) -> Result<(GpuBuffer<u8>, [Rows; 2])> {
        let sizes = [self.from[0].size, self.to[1].size];
        let elements = (self.rows * len).next_multiple_of(256);
        let bytes = [0, 1].map(|i| if wanted[i] { elements.saturating_mul(sizes[i]) } else { 0 });
        // SAFETY: the caller's promise.
        let mut memory = unsafe { call.scratch(bytes[0].saturating_add(bytes[1]))? };
        let base = BufferUse::write(&mut memory).as_ptr().expose_provenance();
        let rows = [0, 1].map(|i| match bytes[i] {
            0 => Rows::NONE,
            _ => Rows::contiguous(base + i * bytes[0], sizes[i], self.rows, len),
        });
        Ok((memory, rows))
    }

    /// Writes the first `keep` of each chunk of each row, one chunk's after another's.
    unsafe fn sort_chunks(self, call: Call<'_>, uses: &[BufferUse<'_>]) -> Result<()> {
        if let Some(host) = call.host() {
            // SAFETY: the caller's promise.
            return unsafe { cpu::sort_chunks(call, host, self, uses) };
        }
        let (chunks, width) = (self.len.div_ceil(CHUNK), self.len.min(CHUNK).next_power_of_two());
        let (width_log2, run_log2) = (width.ilog2(), self.keep.next_power_of_two().ilog2());
        let args = ChunkArgs { sorting: self, chunks, width_log2, run_log2 };
        // SAFETY: the caller's promise. A block reads all of its chunk before it writes.
        unsafe { call.launch(CHUNKS, self.rows.div_ceil(CHUNK / width) * chunks, args, uses) }
    }

    /// Passes go back and forth between spare rows and the outputs, or more spare rows where an
    /// output is too short. The first goes to the spare ones, so the sort may be in place.
    unsafe fn sort_by_digits(self, call: Call<'_>, uses: &[BufferUse<'_>]) -> Result<()> {
        let key_size = self.from[0].size;
        let is_in_place =
            (0..2).any(|i| !self.to[i].is_none() && self.to[i].base == self.from[i].base);
        // A second pass over the only byte just moves the rows back.
        let passes = if is_in_place { key_size.max(2) } else { key_size };
        let lacks = self.to.map(|to| passes > 2 && (to.is_none() || self.keep < self.len));
        // SAFETY: the caller's promise. Each pass but the last writes all that the next reads.
        unsafe {
            let (mut memory, spare) = self.spare(call, self.len, [passes > 1; 2])?;
            let (mut more_memory, more) = self.spare(call, self.len, lacks)?;
            let own = [BufferUse::write(&mut memory), BufferUse::write(&mut more_memory)];
            let uses = [uses, &own].concat();
            let sides = [spare, [0, 1].map(|i| if lacks[i] { more[i] } else { self.to[i] })];
            let steps = (0..passes).map(|pass| {
                let from = if pass == 0 { self.from } else { sides[(pass - 1) % 2] };
                let step = match pass + 1 == passes {
                    true => Self { from, ..self },
                    false => Self { from, to: sides[pass % 2], keep: self.len, ..self },
                };
                (step, pass % key_size)
            });
            match call.host() {
                Some(host) => cpu::run_passes(call, host, self, steps, &uses),
                None => self.launch_passes(call, steps, &uses),
            }
        }
    }

    /// Each step comes with the byte that it sorts by.
    unsafe fn launch_passes(
        self,
        call: Call<'_>,
        steps: impl Iterator<Item = (Self, usize)>,
        uses: &[BufferUse<'_>],
    ) -> Result<()> {
        let key_size = self.from[0].size;
        let tiles = self.len.div_ceil(PASS_THREADS * pass_items(key_size, self.to[1].size));
        let mut chain = Chain { rows: self.rows, tiles, ..Chain::default() };
        let mut tables = chain.allocate(call, COUNT, (key_size + tiles) * DIGITS)?;
        let uses = [uses, &[BufferUse::write(&mut tables)]].concat();

        let wanted = (call.multiprocessors() * COUNT_RESIDENT).div_ceil(self.rows);
        let tiles =
            wanted.max(self.len.div_ceil(1 << 31)).min(self.len.div_ceil(DIGITS * COUNT_ITEMS));
        let counting =
            PassArgs { sorting: self, chain: Chain { tiles, ..chain }, pass: 0, byte: 0 };
        // SAFETY: the caller's promise. A pass writes each place in a row once, even if the keys no
        // longer match the counts.
        unsafe {
            call.launch(COUNT, counting.chain.blocks(), counting, &uses)?;
            steps.enumerate().try_for_each(|(pass, (sorting, byte))| {
                let chain = Chain { ticket: chain.ticket + pass * size_of::<u64>(), ..chain };
                let args = PassArgs { sorting, chain, pass: pass as u32, byte: byte as u32 };
                call.launch(PASS, chain.blocks(), args, &uses)
            })
        }
    }
}
