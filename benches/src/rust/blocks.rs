//! Kernels whose threads work together, in safe Rust. `blocks.cu` has the same in CUDA C++.

#![forbid(unsafe_code)]

use core::array::from_fn;

use simt_kernel::Writer;
use simt_kernel::mma::{Fragment, Sums};
use simt_kernel::prelude::*;

/// A block of 128 threads holds a row of 4,096 numbers in its registers.
#[kernel(launch_bounds(128, 5))]
pub fn layer_norm(
    mut block: ThreadBlock,
    x: &[[f32; 4]],
    gain: &[[f32; 4]],
    bias: &[[f32; 4]],
    mut y: OutRows<[f32; 4], ByBlock>,
) {
    assert_eq!(block_threads(), 128);
    let (gain, bias) = (&gain[..1024], &bias[..1024]);
    for (_, mut row) in y.iter_mut() {
        assert_eq!(row.len(), 1024);
        let own: [_; 8] = row.read_array(x, [0.0; 4]);
        let mean = block.reduce(own.as_flattened().iter().sum::<f32>(), |a, b| a + b) / 4096.0;
        let own = own.map(|x| x.map(|x| x - mean));
        let squares = own.as_flattened().iter().fold(0.0, |sum, x| x.mul_add(*x, sum));
        let scale = math::fast_rsqrt(block.reduce(squares, |a, b| a + b) / 4096.0 + 1e-5);
        row.fill_from(own, |c, x| from_fn(|i| (x[i] * scale).mul_add(gain[c][i], bias[c][i])));
    }
}

/// A block of 128 threads holds a row of 4,096 numbers in its registers.
#[kernel(launch_bounds(128, 6))]
pub fn softmax(mut block: ThreadBlock, x: &[[f32; 4]], mut y: OutRows<[f32; 4], ByBlock>) {
    assert_eq!(block_threads(), 128);
    for (_, mut row) in y.iter_mut() {
        assert_eq!(row.len(), 1024);
        let mut own: [_; 8] = row.read_array(x, [f32::MIN; 4]);
        let most = own.as_flattened().iter().copied().fold(f32::MIN, f32::max);
        let most = block.reduce(most, f32::max);
        unroll::<8>(|i| own[i] = own[i].map(|x| (x - most).exp()));
        let scale = 1.0 / block.reduce(own.as_flattened().iter().sum::<f32>(), |a, b| a + b);
        row.fill_from(own, |_, x| x.map(|x| x * scale));
    }
}

/// `c = a * b`, in tiles of 128 by 128 by 64. Each of eight warps sums 64 by 32, from one pair of
/// tiles while the next is loaded.
#[kernel(launch_bounds(256, 2))]
#[expect(clippy::too_many_arguments, reason = "each shared array is one")]
pub fn tensor_matmul(
    mut block: ThreadBlock,
    a: InMatrix<f16>,
    b: InMatrix<f16>,
    c: OutTiles<f32, ByBlock, 128, 128>,
    a_even: Phased<[[f16; 64 + 8]; 128]>,
    b_even: Phased<[[f16; 128 + 8]; 64]>,
    a_odd: Phased<[[f16; 64 + 8]; 128]>,
    b_odd: Phased<[[f16; 128 + 8]; 64]>,
) {
    assert_eq!(block_threads(), 8 * warp::size() as usize);
    let (top, left) = (warp::index() / 4 * 64, warp::index() % 4 * 32);
    let (mut now, mut next) = ((a_even, b_even), (a_odd, b_odd));
    for tile in c.iter() {
        let load = |(a_tile, b_tile): (Writer<[f16; 72]>, Writer<[f16; 136]>), k| {
            a_tile.load(a, tile.top(), k..k + 64);
            b_tile.load(b, k, tile.left()..tile.left() + 128);
        };
        let mut sums = Sums::<4, 2>::zero();
        block.write((&mut now.0, &mut now.1), |tiles| load(tiles, 0));
        for step in 0..a.width().div_ceil(64) {
            let (now, next) = ((&mut now.0, &mut now.1), (&mut next.0, &mut next.1));
            block.double_buffer(now, next, |(a_tile, b_tile), next| {
                load(next, 64 * (step + 1));
                unroll::<4>(|part| {
                    let rows = Fragment::from_rows(a_tile, top, 16 * part);
                    sums.add_product(&rows, &Fragment::from_columns(b_tile, 16 * part, left));
                });
            });
        }
        sums.store(&tile, top, left);
    }
}
