//! Three kernels of GPT-2, as a user first wrote them. `gpt.cu` has their twins.

use simt_kernel::prelude::*;

/// A warp for each row.
///
/// # Safety
///
/// `y` must have `n` elements.
#[kernel]
pub unsafe fn gemv(n: u32, x: &[[f32; 8]], w: &[[f16; 8]], y: *mut f32) {
    let row = global_index() / warp::size() as usize;
    if row >= n as usize {
        return;
    }
    let (w, mut acc) = (&w[row * x.len()..][..x.len()], 0f32);
    for i in (warp::lane() as usize..x.len()).step_by(warp::size() as usize) {
        let (x, w) = (x[i], w[i]);
        acc = (0..8).fold(acc, |acc, c| x[c].mul_add(math::f16_to_f32(w[c]), acc));
    }
    let sum = warp::reduce(acc, |a, b| a + b);
    if warp::lane() == 0 {
        // SAFETY: the row is below `n`, and is this warp's.
        unsafe { *y.add(row) = sum };
    }
}

#[kernel]
pub fn gelu(x: &[f32], mut y: Out<f32>) {
    for (i, y) in y.iter_mut() {
        let x = x[i];
        *y = 0.5 * x * (1.0 + (0.797_884_6 * (x + 0.044715 * x * x * x)).tanh());
    }
}

#[kernel]
pub fn half_axpy(x: &[f16], mut y: Out<f16>) {
    for (i, y) in y.iter_mut() {
        *y = x[i] * x[i] + *y;
    }
}
