//! Picks the fastest kernel whose assumptions a call meets, and launches it.

use simt::{Error, GpuStream, KernelArgs, KernelParam, LaunchParams, Result};

use super::variant::{Fit, Variant};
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
/// Devices allow no more blocks along y.
const MAX_GRID_HEIGHT: usize = u16::MAX as usize;
/// With longer rows than this, few runs lie across two, and the strided kernel is as fast.
const MAX_SHORT_ROW: usize = 256;
/// With more planes than this to interleave, a load spans too many cache lines.
const MAX_PLANES: usize = 8;
/// With up to this many, tiles are so empty that the interleaved kernel is faster still.
const MAX_TILED_PLANES: usize = 32;
/// The interleaved kernel wants a dimension of at least this length, to fill its chunks.
const MIN_LONG_SIDE: usize = 4096;

/// The arguments of a flat kernel. They are one parameter, which is the quickest to launch.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(crate) struct Flat {
    count: u32,
    scalars: u32,
    bases: [usize; MAX_OPERANDS],
}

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
        let results = tiles * choice.tile_len(&grid);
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
    let kernel = kernels.general(choice.variant.index())?;
    let mut params = params(blocks, choice.variant.block(choice.operation).threads, stream)?;
    if choice.axes.walk == Walk::Tiled {
        params.blocks = rows_of(grid.tiles, blocks);
    }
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

/// Returns a grid of at least this many blocks in rows of this width, so that they find their tiles
/// with no division.
fn rows_of(width: u32, blocks: usize) -> (u32, u32, u32) {
    let rows = blocks / width as usize;
    let layers = rows.div_ceil(MAX_GRID_HEIGHT);
    (width, rows.div_ceil(layers) as u32, layers as u32)
}

/// Returns the kernel that [`launch`] would take.
pub(crate) fn variant_for(operation: Formula, kernels: Kernels<'_>, nest: &Nest<'_>) -> Variant {
    flat_count(operation, nest)
        .map_or_else(|| Choice::new(operation, kernels, nest).variant, |_| Variant::Flat)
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

pub(super) struct Choice<'a> {
    pub operation: Formula,
    pub nest: &'a Nest<'a>,
    pub axes: Axes,
    pub fit: Fit,
    pub variant: Variant,
}

impl<'a> Choice<'a> {
    fn new(operation: Formula, kernels: Kernels<'_>, nest: &'a Nest<'a>) -> Self {
        if operation.program().reduce.is_some() {
            let along = |run| Self::along(Axes::for_reduction(nest, run), operation, nest);
            // Bands are read in whole runs, however short their rows are.
            return Some(along(1))
                .filter(Self::folds_bands)
                .unwrap_or_else(|| along(operation.run()));
        }
        let general = Self::along(Axes::for_map(nest), operation, nest);
        let fastest = general.interleaved().unwrap_or(general);
        if !kernels.is_replaced(fastest.variant.index()) {
            return fastest;
        }
        let strided = Self::along(Axes::strided(nest), operation, nest);
        if strided.fit == Fit::Wide {
            Self { variant: Variant::Scalar, ..strided }
        } else {
            strided
        }
    }

    fn along(axes: Axes, operation: Formula, nest: &'a Nest<'a>) -> Self {
        let variant = Variant::General(axes.walk, Fit::Narrow);
        let mut choice = Self { operation, nest, axes, fit: Fit::Narrow, variant };
        let reaches = nest.tensors().map(|(_, view)| view.reach().len());
        if reaches.chain(choice.axes.count).any(|len| len >= NARROW_LIMIT) {
            choice.fit = Fit::Wide;
        } else if nest.tensors().all(|(operand, _)| choice.is_regular(operand)) {
            choice.fit = Fit::Regular;
        }
        Self { variant: Variant::General(choice.axes.walk, choice.fit), ..choice }
    }

    /// Takes the interleaved kernel, if it can do the call and is the faster.
    fn interleaved(&self) -> Option<Self> {
        let nest = self.nest;
        let row = nest
            .dims
            .first()
            .filter(|row| row.strides[0] == 1 && Variant::interleaves(self.operation))?;
        let has_gaps = nest.inputs().any(|(input, _)| !matches!(row.strides[input], 0 | 1));
        let longest_row = match (self.fit, self.axes.walk) {
            (Fit::Narrow, Walk::Strided) if has_gaps => MAX_PLANES,
            (Fit::Narrow, Walk::Strided) => MAX_SHORT_ROW,
            (Fit::Narrow, _) if self.axes.dims[Y].first() == Some(&1) => MAX_TILED_PLANES,
            _ => return None,
        };
        let has_rows = nest.dims.get(1).is_some_and(|rows| {
            row.extent <= longest_row
                && rows.extent >= MIN_LONG_SIDE
                && rows.strides[0] == row.extent as isize
        });
        let is_one_row = self.axes.walk == Walk::Strided && has_gaps && row.extent >= MIN_LONG_SIDE;
        (has_rows || is_one_row).then(|| Self {
            axes: Axes::split_at(nest, 1 + usize::from(has_rows)),
            variant: Variant::Interleaved,
            ..*self
        })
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
    pub fn misalignment(&self, operand: usize) -> usize {
        let size = self.nest.views[operand].map_or(1, |view| view.dtype.size());
        (self.nest.bases[operand] >> size.ilog2()) & (self.operation.run() - 1)
    }

    /// Returns whether all of an operand's rows along an axis are aligned alike.
    pub fn rows_agree(&self, operand: usize, axis: usize) -> bool {
        let mut outer = self.axes.dims[axis].iter().skip(1).chain(&self.axes.dims[1 - axis]);
        outer.all(|&dim| {
            self.nest.dims[dim].strides[operand] & (self.operation.run() as isize - 1) == 0
        })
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

    #[test]
    fn rows_of_tiles_go_on_in_layers() {
        assert_eq!(rows_of(3, 3 * 65_535), (3, 65_535, 1));
        assert_eq!(rows_of(3, 3 * 65_537), (3, 32_769, 2));
        assert_eq!(rows_of(1, MAX_BLOCKS), (1, 65_535, 65_473));
    }
}
