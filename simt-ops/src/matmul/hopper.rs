//! When a product suits Hopper's `wgmma` and tensor copy engine, and how it is described to them.

use simt::{BufferUse, KernelParam, Result, Swizzle, TensorMap, TensorTiles};

use super::gpu::Job;
use super::kernels::{Across, HOPPER_ROWS, HOPPER_TILES, Kernel, Types};
use super::plan::{A, B, Matrix, OUT, Product};
use crate::call::{Call, launch_as};

/// The only target that has `wgmma`.
const TARGET: &str = "90a";
/// The elements in a row of a box, which are the 128 bytes of the swizzle.
const BOX: usize = 64;
/// The ring of stages starts at a multiple of this, where the swizzle's pattern does.
const RING_ALIGNMENT: usize = 1024;
/// A warp has this many rows of a tile, and shared memory for two boxes of them.
const WARP_ROWS: usize = 16;
/// With a shorter k, sharing `b` saves a pair of blocks less time than meeting costs them.
const PAIRED_K: usize = 2048;
/// A tile takes about as long as this many more columns would, for its rows of `a` and its epilogue.
const OVERHEAD_COLUMNS: usize = 64;
/// Coordinates have 32 bits and a sign, and must hold a tile's overshoot.
const MAX_EXTENT: usize = 1 << 30;
/// A stride has 40 bits, and counts bytes.
const MAX_STRIDE: isize = 1 << 39;

/// `hopper.h` has the same struct.
#[derive(Clone, Copy, KernelParam)]
#[repr(C)]
struct HopperJob {
    a: TensorMap,
    b: TensorMap,
    /// It stands for the output if `has_out` is 1.
    out: TensorMap,
    job: Job,
    has_out: u32,
    /// It is 1 if blocks are in clusters of two.
    is_paired: u32,
    /// The bytes that the copy engine brings for each step.
    stage_bytes: u32,
}

/// Returns the kernel for a product, if the device has one that suits it. An operand that is to be
/// `packed` always does.
pub(super) fn choose(
    call: Call<'_>,
    types: Types,
    product: &Product,
    across: Across,
    packed: [bool; 2],
) -> Result<Option<Kernel>> {
    let Product { m, n, k, batch, .. } = *product;
    let has_map = |side: usize| packed[side] || is_spaced(product, [A, B][side], across[side]);
    let is_hopper = call.ops.0.cache.gpu.properties().target.capability() == 90;
    let fits = batch.rank <= 2 && m.max(n).max(k).max(batch.count()) < MAX_EXTENT;
    if !is_hopper || !fits || !has_map(0) || !has_map(1) {
        return Ok(None);
    }
    // The narrower tiles are slower for their size, but may leave fewer multiprocessors idle.
    let time = |&tile: &usize| {
        let (columns, _) = HOPPER_TILES[tile];
        let tiles = batch.count() * m.div_ceil(HOPPER_ROWS) * n.div_ceil(columns);
        tiles.div_ceil(call.multiprocessors()) * (columns + OVERHEAD_COLUMNS)
    };
    let kernel = Kernel::Hopper((0..HOPPER_TILES.len()).min_by_key(time).unwrap_or(0), across);
    let Some(index) = types.index(kernel) else { return Ok(None) };
    Ok(call
        .kernel(index)?
        .target()
        .is_some_and(|target| target.ends_with(TARGET))
        .then_some(kernel))
}

/// Returns the stride between an operand's contiguous rows, with their length and their number.
fn rows_of(product: &Product, operand: usize, is_across: bool) -> (isize, [usize; 2]) {
    let (Matrix { line_step, step, .. }, lines) =
        (product.operands[operand], product.lines(operand));
    match operand {
        OUT => (line_step, [product.n, product.m]),
        _ if is_across => (step, [lines, product.k]),
        _ => (line_step, [product.k, lines]),
    }
}

/// Returns whether a map can hold an operand's strides.
fn is_spaced(product: &Product, operand: usize, is_across: bool) -> bool {
    let (pitch, [len, _]) = rows_of(product, operand, is_across);
    (len as isize..MAX_STRIDE).contains(&pitch)
        && product.batch.strides.iter().all(|strides| (0..MAX_STRIDE).contains(&strides[operand]))
}

/// # Safety
///
/// The job must be a plan's for these uses, and this the kernel that [`choose`] gave for it.
pub(super) unsafe fn launch(
    call: Call<'_>,
    (types, index): (Types, usize),
    (tile, across): (usize, Across),
    job: Job,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let (product, (columns, stages)) = (&job.product, HOPPER_TILES[tile]);
    let map = |operand: usize, is_across: bool, lines: usize| {
        let (pitch, [len, rows]) = rows_of(product, operand, is_across);
        let [inner, outer] = [0, 1].map(|dim| match product.batch.strides[dim][operand] {
            0 => (1, pitch as usize),
            stride => (product.batch.extents[dim], stride as usize),
        });
        let tiles = TensorTiles {
            shape: [outer.0, inner.0, rows, len],
            strides: [outer.1, inner.1, pitch as usize, 1],
            tile: [1, 1, if is_across { BOX } else { lines }, BOX],
            swizzle: Swizzle::Bytes128,
        };
        call.ops.0.cache.gpu.tensor_map(product.operands[operand].start as *const u16, &tiles)
    };
    // The copy engine is slow to fill rows with zeros, so a short `a` leaves the others as they were.
    let rows = if across[0] { HOPPER_ROWS } else { product.m.min(HOPPER_ROWS) };
    let blocks = call.multiprocessors().min(job.blocks as usize);
    let is_long = tile == 0 && product.k >= PAIRED_K && job.blocks as usize >= 2 * blocks;
    let is_paired = is_long
        && job.has_pairs()
        && blocks.is_multiple_of(2)
        && call.ops.gpu().properties().cluster_launch;
    let (a, b) = (map(A, across[0], rows)?, map(B, across[1], columns >> u8::from(is_paired))?);
    let has_out = types.output.is_half() && job.is_plain() && is_spaced(product, OUT, false);
    let out = if has_out { map(OUT, false, WARP_ROWS)? } else { a };
    let bytes = |lines: usize| lines * BOX * size_of::<u16>();
    let stage_bytes = bytes(rows + columns) as u32;
    let args = HopperJob {
        a,
        b,
        out,
        job,
        has_out: has_out.into(),
        is_paired: is_paired.into(),
        stage_bytes,
    };
    let shared = bytes(stages * (HOPPER_ROWS + columns) + 2 * HOPPER_ROWS) + RING_ALIGNMENT;
    let params =
        call.params(blocks, call.algorithm.kernels[index].threads)?.with_shared_mem(shared as u32);
    let kernel = call.kernel(index)?;
    let paired = is_paired.then(|| kernel.clone().in_clusters(2));
    // SAFETY: the caller's promise. The maps cover the operands exactly, and the ring has its room.
    unsafe { launch_as(paired.as_ref().unwrap_or(kernel), params, args, uses) }
}
