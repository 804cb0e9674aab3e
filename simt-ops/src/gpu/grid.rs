//! Shares a call's positions among the blocks of the kernel that was chosen for it.

use simt::KernelParam;

use super::choice::Choice;
use super::variant::{BlockShape, Fit, Variant};
use crate::plan::{Operand, Walk, X, Y};
use crate::scratch::Scratch;

/// Threads take chunks in groups of this size, whatever the size of a warp.
const CHUNK_THREADS: usize = 32;
/// At most this many distant parts of an output take turns.
const MAX_TURNS: usize = 64;
/// A reduction is split only while each block has this many steps to take.
const MIN_STEPS: usize = 4;
/// Tiles are taken along y first if x is this many times longer. Those that share cache lines then
/// run at about the same time.
const LOPSIDED: usize = 8;
/// Rows of fewer bytes than this share much of their cache lines with their neighbours.
const SHORT_ROW_BYTES: usize = 128;
/// Rows of up to this length are folded in bands, which leaves few of a block's threads idle.
const MAX_BAND_WIDTH: usize = 128;

/// How blocks share the work. `access.h` has the same struct, and each kernel says what it means.
#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
pub(super) struct Grid {
    pub counters: usize,
    pub partials: usize,
    pub tiles: u32,
    pub splits: u32,
    lead: u32,
    x_threads_log2: u16,
    shortcut: u16,
}

/// Values of [`Grid::shortcut`] beside 0, which `reduce.h` explains.
const BY_RUNS: u16 = 1;
const BY_ELEMENTS: u16 = 2;
const BY_BANDS: u16 = 3;
/// Its value for `tiled.h`.
const Y_FIRST: u16 = 1;

impl Choice<'_> {
    /// Returns the grid's parameters, and the number of blocks.
    pub fn grid(&self, multiprocessors: usize) -> (Grid, usize) {
        let block = self.variant.block(self.operation);
        match self.axes.walk {
            _ if self.variant == Variant::Scalar => {
                (Grid::default(), self.axes.count[X].div_ceil(block.threads))
            }
            _ if self.variant == Variant::Interleaved => self.interleaved_grid(block),
            _ if self.folds_bands() => self.band_grid(block, multiprocessors),
            Walk::Strided => self.strided_grid(block),
            Walk::Tiled => self.tiled_grid(block),
            Walk::FoldX | Walk::FoldY => self.folding_grid(block, multiprocessors),
        }
    }

    /// Returns how many distant parts of the output take turns: all those along this dimension, if
    /// they read the same cache lines.
    fn turns(&self, dim: usize) -> usize {
        let dims = &self.nest.dims;
        let Some(outer) = dims.get(dim).filter(|outer| dim > 0 && outer.extent <= MAX_TURNS) else {
            return 1;
        };
        let is_shared = self.nest.tensors().any(|(operand, view)| {
            let [along, across] = [&dims[0], outer].map(|dim| dim.strides[operand].unsigned_abs());
            let follows_short_row =
                across == dims[0].extent && across * view.dtype.size() < SHORT_ROW_BYTES;
            across < along || (dim > 1 && follows_short_row)
        });
        if is_shared { outer.extent } else { 1 }
    }

    fn interleaved_grid(&self, block: BlockShape) -> (Grid, usize) {
        let dims = &self.nest.dims;
        let has_rows = self.axes.dims[X].len() == 2;
        let (long, splits) = if has_rows {
            (dims[1].extent, dims[0].extent)
        } else {
            (dims[0].extent, self.turns(1))
        };
        let tiles = long.div_ceil(CHUNK_THREADS * block.unroll * block.run);
        let chunks = tiles * self.axes.count[Y] * if has_rows { splits } else { 1 };
        let grid = Grid { tiles: tiles as u32, splits: splits as u32, ..Grid::default() };
        (grid, chunks.div_ceil(block.threads / CHUNK_THREADS))
    }

    fn strided_grid(&self, block: BlockShape) -> (Grid, usize) {
        let nest = self.nest;
        // Starting a little early aligns the output's runs.
        let lead = if self.axes.inner_stride(nest, X, 0) == 1 { self.misalignment(0) } else { 0 };
        let chunks = (self.axes.count[X] + lead).div_ceil(CHUNK_THREADS * block.unroll * block.run);
        let splits = self.turns(nest.dims.len().saturating_sub(1));
        let tiles = chunks.div_ceil(splits);
        let blocks = (tiles * splits).div_ceil(block.threads / CHUNK_THREADS);
        let (tiles, splits, lead) = (tiles as u32, splits as u32, lead as u32);
        (Grid { tiles, splits, lead, ..Grid::default() }, blocks)
    }

    fn tiled_grid(&self, block: BlockShape) -> (Grid, usize) {
        let [width, height] = self.axes.count;
        let is_aligned = self.misalignment(0) == 0 && self.rows_agree(0, X);
        let is_shifted = !is_aligned && Operand::new(self.nest, &self.axes, 0).is_dense(X);
        // Two runs are a sector, which only one block then writes.
        let lead = if is_shifted { 2 * block.run } else { 0 };
        let wide = (width + lead).div_ceil(block.tile_width - lead);
        let high = height.div_ceil(block.positions() / block.tile_width);
        let (tiles, shortcut) =
            if width / LOPSIDED >= height { (high, Y_FIRST) } else { (wide, 0) };
        (Grid { tiles: tiles as u32, lead: lead as u32, shortcut, ..Grid::default() }, wide * high)
    }

    /// Returns how many results a reduction's block works on.
    pub fn tile_len(&self, grid: &Grid) -> usize {
        let block = self.variant.block(self.operation);
        match self.axes.walk {
            Walk::FoldX => block.threads >> grid.x_threads_log2,
            _ if grid.shortcut == BY_BANDS => 1 << grid.x_threads_log2,
            _ => block.run << grid.x_threads_log2,
        }
    }

    /// Returns whether it folds the columns of short, unaligned rows with no gaps between them.
    pub fn folds_bands(&self) -> bool {
        let width = self.axes.count[X];
        self.variant == Variant::General(Walk::FoldY, Fit::Narrow)
            && width <= MAX_BAND_WIDTH
            && self.nest.inputs().all(|(index, _)| {
                let input = Operand::new(self.nest, &self.axes, index);
                input.is_dense(X) && input.rank[Y] == 1 && input.step(Y) == width as i64
            })
    }

    fn band_grid(&self, block: BlockShape, multiprocessors: usize) -> (Grid, usize) {
        let [width, height] = self.axes.count;
        let steps = height.div_ceil(block.threads / width * block.run * block.unroll);
        let seats = width.next_power_of_two();
        // A block takes long to finish, and two keep a multiprocessor busy.
        let splits = Scratch::fit_splits((2 * multiprocessors).min(steps / MIN_STEPS), 1, seats);
        let grid = Grid {
            tiles: 1,
            splits: splits as u32,
            x_threads_log2: seats.ilog2() as u16,
            shortcut: BY_BANDS,
            ..Grid::default()
        };
        (grid, splits)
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
        let grid = Grid {
            tiles: tiles as u32,
            x_threads_log2: wide.ilog2() as u16,
            shortcut,
            ..Grid::default()
        };
        let tile_len = self.tile_len(&grid);
        // Splits are joined with a thread for each result.
        let splits =
            if tile_len > threads { 1 } else { Scratch::fit_splits(splits, tiles, tile_len) };
        (Grid { splits: splits as u32, ..grid }, tiles * splits)
    }
}
