//! Kernels that call each function of the device API.

use simt_kernel::prelude::*;

/// Each thread's position, and the launch's shape.
#[kernel]
pub fn positions(mut output: Out<[u32; 16]>) {
    let [thread, block, size, grid] = [thread_idx(), block_idx(), block_dim(), grid_dim()];
    let (x, y, z) = global_position();
    let mut own =
        [x as u32, y as u32, z as u32, grid_threads() as u32, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0];
    for (place, dim) in own[4..].chunks_mut(3).zip([thread, block, size, grid]) {
        place.copy_from_slice(&[dim.x, dim.y, dim.z]);
    }
    output[global_index()] = own;
}

/// What each warp function gives a thread that offers its global index.
#[kernel]
pub fn warps(mut output: Out<[u64; 11]>) {
    let own = global_index() as u64;
    warp::sync();
    output[global_index()] = [
        warp::size().into(),
        warp::lane().into(),
        warp::index() as u64,
        warp::shuffle(own << 32 | own, 5),
        warp::shuffle_xor(own as u8, 3).into(),
        warp::shuffle_up(own, 2),
        warp::shuffle_down([0, 0, own as u16], 3)[2].into(),
        warp::ballot(own.is_multiple_of(3)),
        warp::any(own == 70).into(),
        warp::all(own != 70).into(),
        warp::reduce(own, |a, b| a + b),
    ];
}

/// Sums the values through warps whose last lanes may have ended, with a safe launch.
#[kernel]
pub fn ragged_sum(values: &[u32], total: &[Atomic<u32>]) {
    let Some(&value) = values.get(global_index()) else { return };
    let sum = warp::reduce(value, |a, b| a + b);
    if warp::lane() == 0 {
        total[0].fetch_add(sum);
    }
}

/// Sums an image in blocks whose edge leaves holes in their warps.
#[kernel]
pub fn sum_image(pixels: &[u32], width: usize, total: &[Atomic<u32>]) {
    let (x, y, _) = global_position();
    if x >= width || y >= pixels.len() / width {
        return;
    }
    let sum = warp::reduce(pixels[y * width + x], |a, b| a + b);
    if warp::lane() == 0 {
        total[0].fetch_add(sum);
    }
}

/// What each warp function gives where only the lanes in the block's mask are left.
#[kernel]
pub fn sparse_warps(live: &[u64], mut output: Out<[u64; 9]>) {
    let lane = warp::lane();
    if live[block_idx().x as usize] >> lane & 1 == 0 {
        return;
    }
    let own = 100 + u64::from(lane);
    output[global_index()] = [
        warp::shuffle(own << 32 | own, 5),
        warp::shuffle_xor(own, 3),
        warp::shuffle_up(own, 2),
        warp::shuffle_down(own, 3),
        warp::ballot(lane.is_multiple_of(3)),
        warp::any(lane == 7).into(),
        warp::all(lane != 7).into(),
        warp::reduce(1_u64 << lane, |a, b| a + b),
        warp::reduce(1.0 / own as f32, |a, b| a + b).to_bits().into(),
    ];
}

/// Applies each of the operations that all numbers have to a cell of its own.
#[kernel(instances(<u32>, <i32>, <u64>, <i64>, <f32>, <f64>))]
pub fn atomic_arithmetic<T: AtomicValue>(values: &[T], cells: &[Atomic<T>]) {
    for value in grid_stride(values.len()).map(|i| values[i]) {
        cells[0].fetch_add(value);
        cells[1].fetch_sub(value);
        cells[2].fetch_min(value);
        cells[3].fetch_max(value);
        // What goes in and what comes out add up to the same.
        cells[5].fetch_add(cells[4].swap(value));
    }
}

/// Each thread clears, sets and flips a bit, and adds 3 through a loop of comparisons.
#[kernel]
pub fn atomic_bits(narrow: &[Atomic<u32>], wide: &[Atomic<u64>]) {
    let i = global_index();
    narrow[0].fetch_and(!(1 << (i % 31)));
    narrow[1].fetch_or(1 << (i % 31));
    narrow[2].fetch_xor(1 << (i % 31));
    wide[0].fetch_and(!(1 << (i % 63)));
    wide[1].fetch_or(1 << (i % 63));
    wide[2].fetch_xor(1 << (i % 63));
    let mut seen = wide[3].load();
    while let Err(newer) = wide[3].compare_exchange(seen, seen + 3) {
        seen = newer;
    }
}

/// The last block to finish sums what the others stored, which only the fences make visible.
#[kernel]
pub fn last_block_sums(partials: &[Atomic<u32>], finished_and_sum: &[Atomic<u32>]) {
    if thread_rank() == 0 {
        partials[block_idx().x as usize].store(block_idx().x + 1);
        fence_block();
        fence_device();
        if finished_and_sum[0].fetch_add(1) + 1 == grid_dim().x {
            fence_system();
            finished_and_sum[1].store(partials.iter().map(Atomic::load).sum());
        }
    }
}

/// Writes every byte of three shared arrays, and sums them after a barrier. They must not overlap.
#[kernel]
pub fn shared_layout(
    small: Shared<[u8; 3]>,
    rest: Shared<[u64]>,
    large: Shared<[u32; 100]>,
    mut output: Out<[u64; 4]>,
) {
    if thread_rank() == 0 {
        small.iter().for_each(|cell| cell.set(1));
        rest.iter().for_each(|cell| cell.set(u64::from(block_idx().x) << 32));
        large.iter().for_each(|cell| cell.set(2));
    }
    sync_threads();
    output[global_index()] = [
        small.iter().map(|cell| u64::from(cell.get())).sum(),
        large.iter().map(|cell| u64::from(cell.get())).sum(),
        rest.iter().map(|cell| cell.get()).sum(),
        rest.len() as u64,
    ];
}

/// A barrier between two branches on one condition, which optimisers like to copy into each.
#[kernel]
pub fn barrier_between_branches(mut output: Out<u32>, cells: Shared<[u32; 2]>) {
    let is_first = thread_idx().x == 0;
    if is_first {
        cells[0].set(7);
    }
    sync_threads();
    let value = if is_first { 1 } else { cells[0].get() };
    if let Some(element) = output.get_mut() {
        *element = value;
    }
}

/// Declares a kernel that applies each function to its inputs, and the host's list of the same.
macro_rules! functions {
    ($kernel:ident, $list:ident, $float:ident, |$x:ident| $($function:expr,)*) => {
        /// Each function's text, and the function as the host computes it.
        #[cfg(any(unix, windows))]
        pub const $list: &[(&str, fn($float) -> $float)] = &[$((stringify!($function), |$x| $function)),*];

        /// Writes a chunk of results for each input.
        #[kernel]
        pub fn $kernel(inputs: &[$float], mut results: OutChunks<$float>) {
            for (i, chunk) in results.iter_mut() {
                let $x = inputs[i];
                chunk.copy_from_slice(&[$($function),*]);
            }
        }
    };
}

functions!(
    exact_functions,
    EXACT_FUNCTIONS,
    f64,
    |x| x.sqrt(),
    (x * 9.0).floor(),
    (x * 9.0).ceil(),
    (x * -9.0).trunc(),
    (x * 10.0).round(),
    (x * 10.0).round_ties_even(),
    (x * 9.0).fract(),
    x.mul_add(x, -0.1),
    x * x - 0.1,
    1.0 / x,
    (x * 1e18).fmod(3.7),
    (x as f32).sqrt().into(),
    (1.0 / x as f32).into(),
    math::f16_to_f32(math::f32_to_f16(x as f32)).into(),
    (f16::from_f64(x) * f16::PI).to_f64(),
    (bf16::from_f64(x) + bf16::ONE).to_f64(),
);

functions!(
    close_functions,
    CLOSE_FUNCTIONS,
    f32,
    |x| x.exp(),
    x.exp2(),
    x.exp_m1(),
    x.ln(),
    x.ln_1p(),
    x.log2(),
    x.log10(),
    x.powf(2.5),
    x.powi(-3),
    x.cbrt(),
    x.hypot(2.0),
    x.sin(),
    x.sin_cos().1,
    x.tan(),
    x.asin(),
    x.acos(),
    x.atan(),
    x.atan2(-1.0),
    x.sinh(),
    x.cosh(),
    x.tanh(),
    x.asinh(),
    (x + 1.0).acosh(),
    x.atanh(),
    math::erf(x),
    f64::from(x).exp() as f32,
    math::fast_exp(x),
    math::fast_ln(x),
    math::fast_sin(x),
    math::fast_cos(x),
    math::fast_rsqrt(x),
);
