//! Picks the fastest kernel whose assumptions a call meets, works out its grid, and launches it.

use simt::{Error, GpuStream, KernelArgs, KernelParam, LaunchParams, Result};

use super::variant::{BlockShape, Fit, Variant};
use crate::cache::Kernels;
use crate::formula::Formula;
use crate::plan::{Axes, Nest, Operand, Space, Walk, X, Y};
use crate::program::MAX_OPERANDS;
use crate::scratch::Scratch;

/// Below this, a position with a grid's worth of overshoot still fits in an `i32`.
const NARROW_LIMIT: usize = (1 << 31) - (1 << 27);
/// HIP wants fewer than 2^32 threads along x, so more blocks than this go on along y.
const MAX_GRID_WIDTH: usize = 1 << 22;
/// Kernels count blocks and tiles in 32 bits, with those that fill out the grid's last row.
const MAX_BLOCKS: usize = u32::MAX as usize - MAX_GRID_WIDTH;
/// Threads take chunks in groups of this size, whatever the size of a warp.
const CHUNK_THREADS: usize = 32;
/// Blocks interleave at most this many distant parts of an output.
const MAX_INTERLEAVED: usize = 32;
/// A reduction is split only while each block has this many steps to take.
const MIN_STEPS: usize = 4;

/// The arguments of a flat kernel. They are one parameter, which is the quickest to launch.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(crate) struct Flat {
    count: u32,
    scalars: u32,
    bases: [usize; MAX_OPERANDS],
}

/// How blocks share the work. `access.h` has the same struct, and each kernel says what it means.
#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
struct Grid {
    counters: usize,
    partials: usize,
    tiles: u32,
    splits: u32,
    lead: u32,
    x_threads_log2: u16,
    shortcut: u16,
}

/// Values of [`Grid::shortcut`] beside 0, which `reduce.h` explains.
const BY_RUNS: u16 = 1;
const BY_ELEMENTS: u16 = 2;

/// Enqueues a nest that is not empty.
///
/// # Safety
///
/// `nest` must have been built for `operation`, whose `kernels` these are.
#[inline]
pub(crate) unsafe fn launch(
    operation: Formula,
    kernels: Kernels<'_>,
    stream: &GpuStream,
    nest: &Nest<'_>,
    scratch: &Scratch,
) -> Result<()> {
    let Some(count) = flat_count(operation, nest) else {
        // SAFETY: the caller's promise.
        return unsafe { launch_general(operation, kernels, stream, nest, scratch) };
    };
    let call = Flat { count: count as u32, scalars: nest.scalars, bases: nest.bases };
    let block = Variant::Flat.block(operation);
    let params = params(count.div_ceil(block.positions()), block.threads, stream)?;
    // SAFETY: the kernel touches only the nest's positions, which are within the buffers and free of
    // conflicts. `flat_count` found them contiguous and aligned.
    nest.with_uses(|uses| unsafe { kernels.flat()?.launch_with_uses(params, (call,), uses) })
}

/// # Safety
///
/// As for [`launch`].
#[inline(never)]
unsafe fn launch_general(
    operation: Formula,
    kernels: Kernels<'_>,
    stream: &GpuStream,
    nest: &Nest<'_>,
    scratch: &Scratch,
) -> Result<()> {
    let choice = Choice::new(operation, kernels, nest);
    let (mut grid, blocks) = choice.grid(scratch.multiprocessors);
    let mut share;
    let mut args = KernelArgs::new();
    if choice.operation.program().reduce.is_some() && grid.splits > 1 {
        let (tiles, splits) = (grid.tiles as usize, grid.splits as usize);
        let results = tiles * choice.tile_len(grid.x_threads_log2);
        share = match operation.program().adds_words() {
            true => scratch.share(stream, results, 1)?,
            false => scratch.share(stream, tiles, results * splits)?,
        };
        let [counters, partials] = share.uses();
        (grid.counters, grid.partials) = (counters.as_ptr().addr(), partials.as_ptr().addr());
        args.declare(counters).declare(partials);
    }
    let bits = if choice.fit == Fit::Wide { 64 } else { 32 };
    args.value(Space::new(nest, &choice.axes, bits)).value(grid);
    for operand in 0..nest.operands {
        args.value(choice.operand(operand));
    }
    let kernel = kernels.general(choice.variant().index())?;
    let params = params(blocks, choice.variant().block(choice.operation).threads, stream)?;
    // SAFETY: the kernel touches only the nest's positions, which are within the buffers and free of
    // conflicts, and its share of the scratch memory. The nest meets this variant's assumptions.
    // It reads bytes beside an unaligned run only where `Operand::with_room` allows that.
    nest.with_uses(|uses| unsafe { kernel.launch_with_uses(params, &args, uses) })
}

/// Returns a grid of at least this many blocks, which `block_index` counts.
#[inline]
pub(crate) fn params(
    blocks: usize,
    threads: usize,
    stream: &GpuStream,
) -> Result<LaunchParams<'_>> {
    if blocks > MAX_BLOCKS {
        let reason =
            format!("it needs {blocks} blocks, and the limit is {MAX_BLOCKS}; split the output");
        return Err(Error::invalid_argument("launch an operation", reason));
    }
    let rows = blocks.div_ceil(MAX_GRID_WIDTH);
    let width = if rows == 1 { blocks } else { blocks.div_ceil(rows) };
    Ok(LaunchParams::new((width, rows), threads).on(stream))
}

/// Returns the kernel that [`launch`] would take.
pub(crate) fn variant_for(operation: Formula, kernels: Kernels<'_>, nest: &Nest<'_>) -> Variant {
    flat_count(operation, nest)
        .map_or_else(|| Choice::new(operation, kernels, nest).variant(), |_| Variant::Flat)
}

/// Returns the number of elements, if the flat kernel can do the call.
#[inline]
fn flat_count(operation: Formula, nest: &Nest<'_>) -> Option<usize> {
    let (count, strides) = match &nest.dims[..] {
        [] => (1, None),
        [dim] => (dim.extent, Some(&dim.strides)),
        _ => return None,
    };
    let is_flat = nest.tensors().all(|(operand, view)| {
        strides.is_none_or(|strides| strides[operand] == 1)
            && nest.bases[operand] & (operation.run() * view.dtype.size() - 1) == 0
    });
    (is_flat && count < NARROW_LIMIT && operation.program().reduce.is_none()).then_some(count)
}

struct Choice<'a> {
    operation: Formula,
    nest: &'a Nest<'a>,
    axes: Axes,
    fit: Fit,
    /// Whether the scalar kernel stands in for those of 64 bits.
    is_scalar: bool,
}

impl<'a> Choice<'a> {
    fn new(operation: Formula, kernels: Kernels<'_>, nest: &'a Nest<'a>) -> Self {
        let axes = match operation.program().reduce {
            None => Axes::for_map(nest),
            Some(_) => Axes::for_reduction(nest, operation.run()),
        };
        let fastest = Self::along(axes, operation, nest);
        if !kernels.is_replaced(fastest.variant().index()) {
            return fastest;
        }
        let strided = Self::along(Axes::strided(nest), operation, nest);
        Self { is_scalar: strided.fit == Fit::Wide, ..strided }
    }

    fn along(axes: Axes, operation: Formula, nest: &'a Nest<'a>) -> Self {
        let mut choice = Self { operation, nest, axes, fit: Fit::Narrow, is_scalar: false };
        let reaches = nest.tensors().map(|(_, view)| view.reach().len());
        if reaches.chain(choice.axes.count).any(|len| len >= NARROW_LIMIT) {
            choice.fit = Fit::Wide;
        } else if nest.tensors().all(|(operand, _)| choice.is_regular(operand)) {
            choice.fit = Fit::Regular;
        }
        choice
    }

    fn variant(&self) -> Variant {
        if self.is_scalar { Variant::Scalar } else { Variant::General(self.axes.walk, self.fit) }
    }

    fn operand(&self, index: usize) -> Operand {
        let operand = Operand::new(self.nest, &self.axes, index);
        if self.fit == Fit::Regular {
            operand
        } else {
            operand.with_room(self.nest, index, self.operation.run())
        }
    }

    fn is_regular(&self, operand: usize) -> bool {
        let (nest, run) = (self.nest, self.operation.run());
        if operand == 0 && self.axes.walk == Walk::FoldX {
            // Its elements are stored singly. With only scalars to fold, nothing else checks this.
            return self.axes.count[X].is_multiple_of(run);
        }
        let axis = self.axes.of_operand(nest, operand);
        self.axes.inner(nest, axis).is_multiple_of(run)
            && match self.axes.inner_stride(nest, axis, operand) {
                0 => operand != 0,
                1 => self.misalignment(operand) == 0 && self.rows_agree(operand, axis),
                _ => false,
            }
    }

    /// Returns how many elements an operand's first lies after an address that is aligned for a
    /// run.
    fn misalignment(&self, operand: usize) -> usize {
        let size = self.nest.views[operand].map_or(1, |view| view.dtype.size());
        (self.nest.bases[operand] >> size.ilog2()) & (self.operation.run() - 1)
    }

    /// Returns whether all of an operand's rows along an axis are aligned alike.
    fn rows_agree(&self, operand: usize, axis: usize) -> bool {
        let mut outer = self.axes.dims[axis].iter().skip(1).chain(&self.axes.dims[1 - axis]);
        outer.all(|&dim| {
            self.nest.dims[dim].strides[operand] & (self.operation.run() as isize - 1) == 0
        })
    }

    /// Returns the grid's parameters, and the number of blocks.
    fn grid(&self, multiprocessors: usize) -> (Grid, usize) {
        let block = self.variant().block(self.operation);
        match self.axes.walk {
            _ if self.is_scalar => (Grid::default(), self.axes.count[X].div_ceil(block.threads)),
            Walk::Strided => self.strided_grid(block),
            Walk::Tiled => self.tiled_grid(block),
            Walk::FoldX | Walk::FoldY => self.folding_grid(block, multiprocessors),
        }
    }

    fn strided_grid(&self, block: BlockShape) -> (Grid, usize) {
        let nest = self.nest;
        // Starting a little early aligns the output's runs.
        let lead = if self.axes.inner_stride(nest, X, 0) == 1 { self.misalignment(0) } else { 0 };
        let chunks = (self.axes.count[X] + lead).div_ceil(CHUNK_THREADS * block.unroll * block.run);
        let splits = match &nest.dims[..] {
            [inner, .., outer] if outer.extent <= MAX_INTERLEAVED => {
                let is_shared = |(input, _): (usize, _)| {
                    outer.strides[input].unsigned_abs() < inner.strides[input].unsigned_abs()
                };
                if nest.tensors().any(is_shared) { outer.extent } else { 1 }
            }
            _ => 1,
        };
        let tiles = chunks.div_ceil(splits);
        let blocks = (tiles * splits).div_ceil(block.threads / CHUNK_THREADS);
        let (tiles, splits, lead) = (tiles as u32, splits as u32, lead as u32);
        (Grid { tiles, splits, lead, ..Grid::default() }, blocks)
    }

    fn tiled_grid(&self, block: BlockShape) -> (Grid, usize) {
        let is_aligned = self.misalignment(0) == 0 && self.rows_agree(0, X);
        let is_shifted = !is_aligned && Operand::new(self.nest, &self.axes, 0).is_dense(X);
        let lead = if is_shifted { block.run } else { 0 };
        let tiles = (self.axes.count[X] + lead.saturating_sub(1)).div_ceil(block.tile_width - lead);
        let blocks = tiles * self.axes.count[Y].div_ceil(block.positions() / block.tile_width);
        (Grid { tiles: tiles as u32, lead: lead as u32, ..Grid::default() }, blocks)
    }

    /// Returns how many results a reduction's block works on.
    fn tile_len(&self, x_threads_log2: u16) -> usize {
        let block = self.variant().block(self.operation);
        match self.axes.walk {
            Walk::FoldX => block.threads >> x_threads_log2,
            _ => block.run << x_threads_log2,
        }
    }

    /// Returns the quicker path that a reduction's kernel can take, or 0.
    fn shortcut(&self) -> u16 {
        let operand = |index| Operand::new(self.nest, &self.axes, index);
        let inputs = || self.nest.inputs().map(|(index, _)| operand(index));
        if self.fit != Fit::Narrow
            || self.axes.count[X] < self.operation.run()
            || inputs().any(|input| input.rank != [1; 2])
        {
            return 0;
        }
        if inputs().all(|input| input.step(X) == 1) {
            return BY_RUNS;
        }
        let is_across_y = self.axes.dims[Y].first() == Some(&0);
        let is_short = self.axes.count[Y] < self.operation.run() && operand(0).rank[X] == 1;
        if is_across_y && (self.axes.walk == Walk::FoldX || is_short) { BY_ELEMENTS } else { 0 }
    }

    fn folding_grid(&self, block: BlockShape, multiprocessors: usize) -> (Grid, usize) {
        let BlockShape { threads, unroll, run, .. } = block;
        let (runs, rows) = (self.axes.count[X].div_ceil(run), self.axes.count[Y]);
        let threads_for = |work: usize| work.clamp(1, threads).next_power_of_two();
        // All blocks should run at once, and the kernels' registers leave room for about so many.
        let resident = multiprocessors
            * match (self.fit, self.axes.walk) {
                (Fit::Wide, _) => 3,
                (_, Walk::FoldY) if run == 16 => 3,
                (Fit::Narrow, Walk::FoldX) => 6,
                _ => 4,
            };
        let shortcut = self.shortcut();
        let (mut wide, tiles, steps);
        if self.axes.walk == Walk::FoldX {
            // Rows that interleave in memory go in one block, which then reads each line once.
            let are_interleaved = self.axes.dims[Y].first() == Some(&0);
            let most = if are_interleaved { threads / threads_for(rows) } else { threads };
            wide = threads_for(runs.div_ceil(unroll)).min(most);
            // To start and to finish costs a thread as much as several steps, so where there are rows
            // enough to fill the device, fewer threads share each.
            while shortcut == BY_RUNS
                && wide > CHUNK_THREADS
                && runs < wide * unroll * MIN_STEPS
                && rows * wide / 2 >= resident * threads
            {
                wide /= 2;
            }
            (tiles, steps) = (rows.div_ceil(threads / wide), runs.div_ceil(wide * unroll));
        } else {
            let least = threads / threads_for(rows.div_ceil(unroll));
            // Narrow tiles need few splits, but unaligned ones waste some of a line at each edge.
            let most = if self.fit == Fit::Regular { 8 } else { (128 / run).min(32) };
            wide = if shortcut == BY_ELEMENTS {
                threads
            } else {
                threads_for(runs).min(most).max(least)
            };
            (tiles, steps) = (runs.div_ceil(wide), rows.div_ceil(threads / wide * unroll));
        }
        let splits = (resident / tiles).min(steps / MIN_STEPS);
        let x_threads_log2 = wide.ilog2() as u16;
        let tile_len = self.tile_len(x_threads_log2);
        // Splits are joined with a thread for each result.
        let splits =
            if tile_len > threads { 1 } else { Scratch::fit_splits(splits, tiles, tile_len) };
        let grid = Grid {
            tiles: tiles as u32,
            splits: splits as u32,
            x_threads_log2,
            shortcut,
            ..Grid::default()
        };
        (grid, tiles * splits)
    }
}

#[cfg(test)]
mod tests {
    use simt::{ComputeApi, Gpu, PhysicalGpu};

    use super::*;

    #[test]
    fn a_grid_covers_its_blocks_or_is_refused() -> Result<()> {
        let stream = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?.default_stream();
        for blocks in [1, MAX_GRID_WIDTH, MAX_GRID_WIDTH + 1, MAX_BLOCKS] {
            let (width, rows, _) = params(blocks, 256, &stream)?.blocks;
            assert!(width.checked_mul(rows).is_some_and(|all| all as usize >= blocks));
            assert!(width as usize <= MAX_GRID_WIDTH);
        }
        assert!(params((1 << 32) + 5, 256, &stream).is_err());
        Ok(())
    }
}
