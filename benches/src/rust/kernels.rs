//! Four algorithms in Rust, with every bounds check. `kernels.cu` has the same in CUDA C++.

use simt_kernel::prelude::*;

pub const TILE: usize = 16;

#[kernel]
pub fn saxpy(a: f32, x: &[f32], mut y: Out<f32>) {
    if let Some(y) = y.get_mut() {
        *y = a.mul_add(x[global_index()], *y);
    }
}

#[kernel]
pub fn reduce(values: &[f32], total: &[Atomic<f32>], partials: Shared<[f32; 32]>) {
    let own: f32 = grid_stride(values.len()).map(|i| values[i]).sum();
    let sum = warp::reduce(own, |a, b| a + b);
    if warp::lane() == 0 {
        partials[warp::index()].set(sum);
    }
    sync_threads();
    if warp::index() == 0 {
        let warps = block_threads() / warp::size() as usize;
        let own = if thread_rank() < warps { partials[thread_rank()].get() } else { 0.0 };
        let sum = warp::reduce(own, |a, b| a + b);
        if thread_rank() == 0 {
            total[0].fetch_add(sum);
        }
    }
}

/// Square matrices, whose side is a multiple of `TILE`.
#[kernel]
pub fn matmul(
    a: &[f32],
    b: &[f32],
    mut c: Out2d<f32>,
    a_tile: Shared<[f32; TILE * TILE]>,
    b_tile: Shared<[f32; TILE * TILE]>,
) {
    let ((column, row, _), side) = (global_position(), c.width());
    let (x, y) = (thread_idx().x as usize, thread_idx().y as usize);
    let mut sum = 0.0;
    for start in (0..side).step_by(TILE) {
        // Both loads come first, so that they are in flight together.
        let (from_a, from_b) = (a[row * side + start + x], b[(start + y) * side + column]);
        a_tile[y * TILE + x].set(from_a);
        b_tile[y * TILE + x].set(from_b);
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

#[kernel]
pub fn mandelbrot(pixel_size: f32, max_steps: u32, mut image: Out2d<u32>) {
    let (x, y, _) = global_position();
    let Some(pixel) = image.get_mut() else { return };
    let c = ((x as f32).mul_add(pixel_size, -2.25), (y as f32).mul_add(pixel_size, -1.5));
    let (mut re, mut im, mut steps) = (0.0_f32, 0.0_f32, 0);
    while steps < max_steps && re.mul_add(re, im * im) <= 4.0 {
        (im, re) = ((re + re).mul_add(im, c.1), re.mul_add(re, (-im).mul_add(im, c.0)));
        steps += 1;
    }
    *pixel = steps;
}
