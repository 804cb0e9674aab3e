//! Seven classic algorithms, as the C++ suite has them too.

use simt_kernel::prelude::*;

/// The side of a block in the tiled kernels.
pub const TILE: usize = 16;
/// The threads of a block in the others.
pub const BLOCK: usize = 256;

/// `c = a * b`, where a row of `a` has `depth` elements. Blocks are `TILE` square.
#[kernel]
pub fn matmul(
    a: &[f32],
    b: &[f32],
    depth: usize,
    mut c: Out2d<f32>,
    a_tile: Shared<[f32; TILE * TILE]>,
    b_tile: Shared<[f32; TILE * TILE]>,
) {
    let (column, row, _) = global_position();
    let (x, y) = (thread_idx().x as usize, thread_idx().y as usize);
    let mut sum = 0.0;
    for start in (0..depth).step_by(TILE) {
        let (in_a, in_b) =
            (row < c.height() && start + x < depth, column < c.width() && start + y < depth);
        a_tile[y * TILE + x].set(if in_a { a[row * depth + start + x] } else { 0.0 });
        b_tile[y * TILE + x].set(if in_b { b[(start + y) * c.width() + column] } else { 0.0 });
        sync_threads();
        for k in 0..TILE {
            sum = a_tile[y * TILE + k].get().mul_add(b_tile[k * TILE + x].get(), sum);
        }
        sync_threads();
    }
    if let Some(c) = c.get_mut() {
        *c = sum;
    }
}

/// All of the block's values put together, for every thread.
fn block_reduce<T: Pod>(value: T, partials: Shared<[T; 32]>, combine: impl Fn(T, T) -> T) -> T {
    let value = warp::reduce(value, &combine);
    sync_threads();
    if warp::lane() == 0 {
        partials[warp::index()].set(value);
    }
    sync_threads();
    let warps = block_threads().div_ceil(warp::size() as usize);
    partials[1..warps]
        .iter()
        .fold(partials[0].get(), |total, partial| combine(total, partial.get()))
}

/// Adds the values to `total[0]`.
#[kernel]
pub fn reduce(values: &[i32], total: &[Atomic<i64>], partials: Shared<[i64; 32]>) {
    let own = grid_stride(values.len()).map(|i| i64::from(values[i])).sum();
    let sum = block_reduce(own, partials, |a, b| a + b);
    if thread_rank() == 0 {
        total[0].fetch_add(sum);
    }
}

/// The running sums of each block's values. It needs a shared element for each thread.
#[kernel]
pub fn scan(mut values: Out<u32>, sums: Shared<[u32]>) {
    let rank = thread_rank();
    sums[rank].set(values.get_mut().map_or(0, |value| *value));
    let mut distance = 1;
    while distance < block_threads() {
        sync_threads();
        let before = rank.checked_sub(distance).map_or(0, |other| sums[other].get());
        sync_threads();
        sums[rank].update(|sum| sum + before);
        distance *= 2;
    }
    if let Some(value) = values.get_mut() {
        *value = sums[rank].get();
    }
}

/// Counts each byte, first in the block's own bins.
#[kernel]
pub fn histogram(bytes: &[u8], bins: &[Atomic<u32>], own: Shared<[u32; 256]>) {
    let share = (thread_rank()..256).step_by(block_threads());
    share.clone().for_each(|bin| own[bin].set(0));
    sync_threads();
    for i in grid_stride(bytes.len()) {
        Atomic::from_cell(&own[usize::from(bytes[i])]).fetch_add(1);
    }
    sync_threads();
    for bin in share {
        bins[bin].fetch_add(own[bin].get());
    }
}

/// The grid covers the output, in blocks that are `TILE` square.
#[kernel]
pub fn transpose(input: &[f32], mut output: Out2d<f32>, tile: Shared<[f32; TILE * (TILE + 1)]>) {
    let (x, y) = (thread_idx().x as usize, thread_idx().y as usize);
    let (row, column) = (block_idx().x as usize * TILE + y, block_idx().y as usize * TILE + x);
    if row < output.width() && column < output.height() {
        tile[y * (TILE + 1) + x].set(input[row * output.height() + column]);
    }
    sync_threads();
    if let Some(element) = output.get_mut() {
        *element = tile[x * (TILE + 1) + y].get();
    }
}

/// One block along y for each row; it repeats along the row.
#[kernel]
pub fn softmax(mut rows: Out2d<f32>, partials: Shared<[f32; 32]>) {
    let own = rows.iter_mut().fold(f32::NEG_INFINITY, |most, (_, value)| most.max(*value));
    let most = block_reduce(own, partials, f32::max);
    let mut own = 0.0;
    for (_, value) in rows.iter_mut() {
        *value = (*value - most).exp();
        own += *value;
    }
    let total = block_reduce(own, partials, |a, b| a + b);
    rows.iter_mut().for_each(|(_, value)| *value /= total);
}

/// One step of heat flow. The edges stay as they are.
#[kernel]
pub fn stencil(before: &[f32], mut after: Out2d<f32>) {
    let (width, height) = (after.width(), after.height());
    let at = |x: usize, y: usize| before[y * width + x];
    for ((x, y), cell) in after.iter_mut() {
        let is_edge = x == 0 || y == 0 || x + 1 == width || y + 1 == height;
        *cell = if is_edge {
            at(x, y)
        } else {
            0.25 * (at(x - 1, y) + at(x + 1, y) + at(x, y - 1) + at(x, y + 1))
        };
    }
}
