//! The two steps of the model that are not operations. Each runs on every device.

#![forbid(unsafe_code)]

use core::array::from_fn;

use simt_kernel::prelude::*;

/// Four pairs of numbers, which a thread moves in one access.
pub type Pairs = [[bf16; 2]; 4];

/// Turns each pair in the queries and keys by its token's angle, and adds the keys and values to the
/// cache. A block takes a row of `projected`, which has the last tokens of `len[0]`.
///
/// `angles` has a row of cosines and sines for each position, which repeats along the heads. So has
/// `cache`, of keys and then values.
#[kernel]
pub fn rotate(
    len: &[u32],
    projected: InMatrix<Pairs>,
    angles: InMatrix<[[f32; 2]; 4]>,
    queries: Scatter<Pairs>,
    cache: Scatter<Pairs>,
    kv_width: usize,
) {
    let (token, query_width) = (block_idx().x as usize, projected.width() - 2 * kv_width);
    let position = len[0] as usize - grid_dim().x as usize + token;
    for column in block_stride(projected.width()) {
        let mut pairs = projected[token][column];
        if column < query_width + kv_width {
            let turns = angles[position][(column as u32 % angles.width() as u32) as usize];
            pairs = from_fn(|i| {
                let ([x, y], [cos, sin]) = (pairs[i].map(bf16::to_f32), turns[i]);
                [x * cos - y * sin, y * cos + x * sin].map(bf16::from_f32)
            });
        }
        match column.checked_sub(query_width) {
            None => queries.set(token * query_width + column, pairs),
            Some(column) => cache.set(position * 2 * kv_width + column, pairs),
        }
    }
}

/// `output = silu(gate) * up`, from pairs of the two.
#[kernel]
pub fn swiglu(input: &[Pairs], mut output: Out<[bf16; 4]>) {
    for (i, element) in output.iter_mut() {
        *element = input[i].map(|pair| {
            let [gate, up] = pair.map(bf16::to_f32);
            bf16::from_f32(gate / (1.0 + (-gate).exp()) * up)
        });
    }
}
