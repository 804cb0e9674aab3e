//! Cuts a call into passes: one if a block can hold a row, and otherwise two or more.

use simt::{BufferUse, GpuBuffer, KernelParam, Result};
use smallvec::SmallVec;

use super::cpu;
use super::kernels::{ALIGNED, ANY, LONG, RowOp, THREADS, items, run, threads};
use crate::DType;
use crate::call::{Call, launch_as};
use crate::plan::Outer;

/// The places of a call's tensors in its lists.
pub(super) const OUTPUT: usize = 0;
pub(super) const INPUT: usize = 1;
pub(super) const WEIGHT: usize = 2;
pub(super) const BIAS: usize = 3;

/// No summary of a piece has more words than this.
const SUMMARY_WORDS: usize = 4;

/// One launch. `rows.h` has the same struct.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Pass {
    /// Each tensor's address, or 0 if the call lacks it, and its stride along a row.
    pub bases: [usize; 4],
    pub steps: [isize; 4],
    pub outer: Outer<4>,
    pub rows: usize,
    pub len: usize,
    /// The teams that share a row. If there are several, each is a block.
    pub pieces: usize,
    /// The summaries that the last pass left, or 0; how many a row has; and the elements in each.
    pub from: usize,
    pub parts: usize,
    pub part_len: usize,
    /// Where each team leaves its summary, or 0 in the last pass.
    pub to: usize,
    pub root_epsilon: f64,
    /// A team has 2 to this power threads.
    pub team_log2: u32,
    /// The size of an output's element, if those are indices.
    pub index_bytes: u32,
}

impl Pass {
    fn is_aligned(&self, op: RowOp, dtype: DType) -> bool {
        let is_whole = |elements: usize| elements.is_multiple_of(run(ALIGNED, dtype));
        let mut tensors = (usize::from(op.finds())..4).filter(|&tensor| self.bases[tensor] != 0);
        is_whole(self.len)
            && tensors.all(|tensor| {
                self.bases[tensor].is_multiple_of(16)
                    && self.steps[tensor] == 1
                    && self.outer.strides.iter().all(|all| is_whole(all[tensor].unsigned_abs()))
            })
    }

    /// The choice does not depend on the number of rows, and so neither does a row's result.
    fn kernel(&self, op: RowOp, dtype: DType) -> usize {
        match self.is_aligned(op, dtype) {
            false => ANY,
            true if self.len <= THREADS[ALIGNED] * items(ALIGNED, dtype) => ALIGNED,
            true => LONG,
        }
    }

    /// Returns the fewest threads that hold a row. A short row gets a few more, so that neighbouring
    /// threads use the whole of each sector of memory.
    fn team(&self, kernel: usize, dtype: DType) -> usize {
        let for_sectors =
            if self.steps[INPUT] == 1 { self.len / run(kernel, dtype) / 2 } else { 1 };
        self.len.div_ceil(items(kernel, dtype)).max(for_sectors.min(4)).next_power_of_two()
    }

    /// Enqueues the passes of a call, given as its only pass.
    ///
    /// # Safety
    ///
    /// The tensors must be those of `uses`, of this type, and not empty. The output must be apart
    /// from the others, or be the input.
    pub unsafe fn enqueue(
        mut self,
        call: Call<'_>,
        (op, dtype): (RowOp, DType),
        uses: &[BufferUse<'_>],
    ) -> Result<()> {
        let (host, kernel) = (call.host(), self.kernel(op, dtype));
        let (fan_in, piece_len) = match host {
            Some(_) => (cpu::FAN_IN, cpu::PIECE_LEN),
            None => (THREADS[kernel], THREADS[kernel] * items(kernel, dtype)),
        };
        self.team_log2 = self.team(kernel, dtype).min(THREADS[kernel]).ilog2();
        let launch = |pass: Self, summaries: &[BufferUse<'_>]| {
            let uses: SmallVec<[_; 6]> = uses.iter().chain(summaries).copied().collect();
            let teams = pass.rows * pass.pieces;
            // SAFETY: a team touches its own piece of a row and its own summary, and reads those
            // that the last pass wrote.
            unsafe {
                let Some(host) = host else {
                    let threads = threads(kernel, 1 << pass.team_log2);
                    let params = call.params(teams.div_ceil(threads >> pass.team_log2), threads)?;
                    return launch_as(call.kernel(kernel)?, params, pass, &uses);
                };
                let each = (piece_len / pass.len).max(1);
                host.run(call.stream, teams.div_ceil(each), &uses, move |block| {
                    cpu::run(&pass, op, dtype, block * each..teams.min((block + 1) * each));
                })
            }
        };

        let pieces = self.len.div_ceil(piece_len);
        let mut left: Option<GpuBuffer<u64>> = None;
        self.pieces = pieces;
        while self.pieces > 1 {
            // SAFETY: each team writes its summary, and only the next pass reads it.
            let mut summaries = unsafe { call.scratch(self.rows * self.pieces * SUMMARY_WORDS)? };
            let written = BufferUse::write(&mut summaries);
            let to = written.as_ptr().expose_provenance();
            let both: SmallVec<[_; 2]> =
                left.iter().map(BufferUse::read).chain([written]).collect();
            launch(Self { to, ..self }, &both)?;
            drop(both);
            self.part_len = if left.is_none() { piece_len } else { self.part_len * fan_in };
            (self.from, self.parts, self.pieces) = (to, self.pieces, self.pieces.div_ceil(fan_in));
            left = Some(summaries);
        }
        self.pieces = if op.finds() { 1 } else { pieces };
        launch(self, left.as_ref().map(BufferUse::read).as_slice())
    }
}
