//! Operations on the CPU: one host kernel that interprets any program, so no compiler is needed.
//!
//! Each block is one thread, which takes a rectangle of positions. Long reductions are shared out as
//! on a GPU: each block leaves its totals in the scratch memory, and the last of a tile folds them.

mod halves;
mod job;
mod machine;
mod number;

use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{mem, ptr};

use simt::{
    Bundle, Gpu, GpuStream, HostKernel, Kernel, KernelParam, LaunchParams, Result, host_kernel,
};
use smallvec::SmallVec;

use crate::ReduceOp;
use crate::formula::Formula;
use crate::plan::{Axes, Nest, Operand, Space, Walk, X, Y};
use crate::program::{MAX_OPERANDS, Program};
use crate::scratch::{Scratch, Share};
pub(crate) use halves::widen_f16;
use machine::{Access, BATCH, Batch, Machine, Register, with_number};
pub(crate) use number::Number;

/// About how many positions a block takes: enough to pay for starting it.
const BLOCK_POSITIONS: usize = 1 << 14;
/// A reduction is not run along an axis that is shorter than this, if the other is longer.
const MIN_BATCH: usize = 32;
/// A reduction is split until it has this many blocks. It is the same on every machine, and so
/// is the order of the sums.
const WANTED_BLOCKS: usize = 256;

#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct InterpreterArgs {
    program: *const Program,
    space: Space,
    operands: [Operand; MAX_OPERANDS],
    /// The positions that a block takes along each axis, and the blocks along each.
    span: [u64; 2],
    blocks: [u64; 2],
    /// In a reduction, the axis that is kept.
    kept: usize,
    counters: *mut u64,
    partials: *mut u64,
}

static KERNELS: [HostKernel; 3] = [
    job::KERNEL,
    job::WITH_STATUS,
    host_kernel!("interpret", |thread, job: InterpreterArgs| {
        let (index, width) = (thread.block_idx, thread.grid_dim.x);
        // SAFETY: only `Interpreter::launch` launches this kernel.
        unsafe { job.run(u64::from(index.y) * u64::from(width) + u64::from(index.x)) }
    }),
];

// SAFETY: it has no images to disagree with.
static BUNDLE: Bundle = unsafe { Bundle::new(&[], &KERNELS) };

pub(crate) struct Interpreter {
    formulas: Kernel<(InterpreterArgs,)>,
    jobs: Kernel<(job::Job,)>,
    jobs_with_status: Kernel<simt::Untyped>,
}

impl Interpreter {
    pub fn new(gpu: &Gpu) -> Result<Self> {
        let module = gpu.load(&BUNDLE)?;
        let (formulas, jobs) =
            (Kernel::new(&module, "interpret")?, Kernel::new(&module, "operation")?);
        let jobs_with_status = Kernel::new(&module, "indexing")?;
        // SAFETY: each launch declares all the memory that it touches, but for a program, which
        // nothing writes.
        Ok(unsafe {
            Self {
                formulas: formulas.assume_tracked(),
                jobs: jobs.assume_tracked(),
                jobs_with_status: jobs_with_status.assume_tracked(),
            }
        })
    }

    /// Enqueues a nest that is not empty.
    ///
    /// # Safety
    ///
    /// `nest` must have been built for `operation`.
    #[inline(never)]
    pub unsafe fn launch(
        &self,
        operation: Formula,
        stream: &GpuStream,
        nest: &Nest<'_>,
        scratch: &Scratch,
    ) -> Result<()> {
        let program = operation.program();
        if let Some(cast) = halves::DenseCast::of(program, nest) {
            // SAFETY: the blocks write distinct parts of the nest's output, and read its input.
            return nest.with_uses(|uses| unsafe {
                self.run(stream, cast.blocks(), uses, move |block| cast.run(block))
            });
        }
        let axes = match program.reduce {
            None => Axes::for_map(nest),
            Some(_) => Axes::for_reduction(nest, MIN_BATCH),
        };
        let kept = if axes.walk == Walk::FoldX { Y } else { X };
        let span = block_span(&axes, kept);
        let blocks = [X, Y].map(|axis| axes.count[axis].div_ceil(span[axis]).max(1));

        let share = || scratch.share(stream, blocks[kept], blocks[X] * blocks[Y] * span[kept]);
        let mut share =
            (program.reduce.is_some() && blocks[1 - kept] > 1).then(share).transpose()?;
        let shared = share.as_mut().map(Share::uses);
        let [counters, partials] =
            shared.map_or([ptr::null_mut(); 2], |uses| uses.map(|used| used.as_ptr().cast()));
        let uses: SmallVec<[_; MAX_OPERANDS + 2]> =
            nest.tensors().map(|(_, view)| view.used).chain(shared.into_iter().flatten()).collect();
        let mut operands = [Operand::default(); MAX_OPERANDS];
        (0..nest.operands).for_each(|index| operands[index] = Operand::new(nest, &axes, index));
        let job = InterpreterArgs {
            program,
            space: Space::new(nest, &axes, 64),
            operands,
            span: span.map(|span| span as u64),
            blocks: blocks.map(|blocks| blocks as u64),
            kept,
            counters,
            partials,
        };
        let rows = (blocks[X] * blocks[Y]).div_ceil(i32::MAX as usize);
        let grid = ((blocks[X] * blocks[Y]).div_ceil(rows) as u32, rows as u32);
        // SAFETY: the kernel touches only the nest's positions, which are within the buffers and
        // free of conflicts, and its share of the scratch memory. Programs are never freed.
        unsafe {
            self.formulas.launch_with_uses(LaunchParams::new(grid, 1).on(stream), (job,), &uses)
        }
    }
}

fn block_span(axes: &Axes, kept: usize) -> [usize; 2] {
    let (tile_len, folded_len) = match axes.walk {
        Walk::Strided => return [BLOCK_POSITIONS, 1],
        Walk::Tiled => return [BATCH, BLOCK_POSITIONS / BATCH],
        Walk::FoldX => ((BLOCK_POSITIONS / axes.count[X].max(1)).clamp(1, BATCH), axes.count[X]),
        Walk::FoldY => (axes.count[X].min(BATCH), axes.count[Y]),
    };
    let tiles = axes.count[kept].div_ceil(tile_len);
    let wanted = (WANTED_BLOCKS / tiles).min(folded_len / (BLOCK_POSITIONS / tile_len));
    let mut span = [folded_len.div_ceil(Scratch::fit_splits(wanted, tiles, tile_len)).max(1); 2];
    span[kept] = tile_len;
    span
}

fn batches(xs: &Range<u64>, y: u64) -> impl Iterator<Item = Batch> {
    let batch = move |x| Batch { x, y, len: (xs.end - x).min(BATCH as u64) as usize };
    xs.clone().step_by(BATCH).map(batch)
}

impl InterpreterArgs {
    /// # Safety
    ///
    /// `self` must come from `Interpreter::launch`, and each block must be run once.
    unsafe fn run(&self, block: u64) {
        let place = [block % self.blocks[X], block / self.blocks[X]];
        if place[Y] >= self.blocks[Y] {
            return;
        }
        let ranges = [X, Y].map(|axis| {
            let start = place[axis] * self.span[axis];
            start..(start + self.span[axis]).min(self.space.count[axis])
        });
        // SAFETY: programs are never freed.
        let program = unsafe { &*self.program };
        let mut machine = Machine::new(program, &self.space, &self.operands);
        let (dtype, is_copy) = (program.output(), program.is_copy());
        // SAFETY: the ranges are within the space, and no other block has their outputs.
        unsafe {
            let Some(op) = program.reduce else {
                for batch in ranges[Y].clone().flat_map(|y| batches(&ranges[X], y)) {
                    let access = Access { space: &self.space, is_copy, axis: X, batch };
                    access.store(&self.operands[0], dtype, machine.evaluate(batch));
                }
                return;
            };
            let len = (ranges[self.kept].end - ranges[self.kept].start) as usize;
            let mut results = Register::ZERO;
            with_number!(dtype, |T| {
                let mut totals = self.fold::<T>(op, &mut machine, &ranges);
                if !self.join_splits(&mut totals, place, len) {
                    return;
                }
                number::map(results.values_mut(len), &totals.values, T::from_total);
            });
            let mut start = [0; 2];
            start[self.kept] = ranges[self.kept].start;
            let batch = Batch { x: start[X], y: start[Y], len };
            let access = Access { space: &self.space, is_copy, axis: self.kept, batch };
            access.store(&self.operands[0], dtype, &results);
        }
    }

    /// Returns a block's totals, one for each of its kept positions.
    ///
    /// # Safety
    ///
    /// The ranges must be within the space.
    unsafe fn fold<T: Number>(
        &self,
        op: ReduceOp,
        machine: &mut Machine<'_>,
        ranges: &[Range<u64>; 2],
    ) -> Totals<T::Total> {
        let (mut columns, mut rows) = (Totals::new(op), Totals::new(op));
        let mut widened = columns.values;
        for (row, y) in ranges[Y].clone().enumerate() {
            for batch in batches(&ranges[X], y) {
                // SAFETY: the caller's promise.
                let values = unsafe { machine.evaluate(batch) }.values::<T>(batch.len);
                number::map(&mut widened, values, T::Total::from);
                columns.absorb(&widened[..batch.len]);
            }
            if self.kept == Y {
                let used = (ranges[X].end - ranges[X].start).min(BATCH as u64);
                rows.values[row] = columns.take_total(used as usize);
            }
        }
        if self.kept == Y { rows } else { columns }
    }

    /// Returns whether this is the last block of its tile to finish. If so, `totals` now cover them
    /// all.
    ///
    /// # Safety
    ///
    /// As for `run`.
    unsafe fn join_splits<T: Number>(
        &self,
        totals: &mut Totals<T>,
        place: [u64; 2],
        len: usize,
    ) -> bool {
        let (tile, split) = (place[self.kept] as usize, place[1 - self.kept] as usize);
        let (splits, tile_len) =
            (self.blocks[1 - self.kept] as usize, self.span[self.kept] as usize);
        if splits == 1 {
            return true;
        }
        // SAFETY: `launch` took a counter for each tile, and `tile_len` partials for
        // each block. Those are read only after the counter shows that their block has written them.
        unsafe {
            let partials = self.partials.cast::<T>();
            let of_split = |split| partials.add((tile * splits + split) * tile_len);
            ptr::copy_nonoverlapping(totals.values.as_ptr(), of_split(split), len);
            let finished = AtomicU32::from_ptr(self.counters.add(tile).cast());
            if finished.fetch_add(1, Ordering::AcqRel) as usize != splits - 1 {
                return false;
            }
            finished.store(0, Ordering::Relaxed);
            *totals = Totals::new(totals.op);
            (0..splits)
                .for_each(|split| totals.absorb(std::slice::from_raw_parts(of_split(split), len)));
        }
        true
    }
}

/// A batch of running totals.
struct Totals<T> {
    op: ReduceOp,
    values: [T; BATCH],
    spare: [T; BATCH],
}

impl<T: Number> Totals<T> {
    fn new(op: ReduceOp) -> Self {
        Self { op, values: [T::identity(op); BATCH], spare: [T::identity(op); BATCH] }
    }

    /// Combines each of the first totals with its value.
    fn absorb(&mut self, values: &[T]) {
        T::binary(self.op.combiner(), &mut self.spare, &self.values, values);
        self.values[..values.len()].copy_from_slice(&self.spare[..values.len()]);
    }

    /// Folds the first `used` totals pairwise into one, and starts again.
    fn take_total(&mut self, mut used: usize) -> T {
        while used > 1 {
            let (low, high) = self.values[..used].split_at_mut(used.div_ceil(2));
            T::binary(self.op.combiner(), &mut self.spare, low, high);
            low[..high.len()].copy_from_slice(&self.spare[..high.len()]);
            high.fill(T::identity(self.op));
            used = low.len();
        }
        mem::replace(&mut self.values[0], T::identity(self.op))
    }
}
