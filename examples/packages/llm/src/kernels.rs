//! The two steps of the model that are not operations. Each runs on every device.

#![forbid(unsafe_code)]

use simt_kernel::prelude::*;

/// Turns each pair in the queries and keys by its token's angle, and adds the keys and values to the
/// cache. A block takes a row of `projected`, which has the last tokens of `len[0]`.
///
/// For each position, `angles` has a head's cosines and sines, and `cache` the keys and then the
/// values. A thread takes two pairs, which a `Scatter` stores at once if they are one number.
#[kernel]
pub fn rotate(
    len: &[u32],
    projected: InMatrix<[[bf16; 2]; 2]>,
    angles: InMatrix<[[f32; 2]; 2]>,
    queries: Scatter<u64>,
    cache: Scatter<u64>,
    kv_width: usize,
) {
    let (token, query_width) = (block_idx().x as usize, projected.width() - 2 * kv_width);
    let position = len[0] as usize - grid_dim().x as usize + token;
    for column in block_stride(projected.width()) {
        let mut pairs = projected[token][column];
        let turns = angles[position][(column as u32 % angles.width() as u32) as usize];
        if column < query_width + kv_width {
            pairs = [turn(pairs[0], turns[0]), turn(pairs[1], turns[1])];
        }
        let bits = pairs.as_flattened().iter().rfold(0, |bits, x| bits << 16 | x.to_bits() as u64);
        match column.checked_sub(query_width) {
            None => queries.set(token * query_width + column, bits),
            Some(column) => cache.set(position * 2 * kv_width + column, bits),
        }
    }
}

fn turn(pair: [bf16; 2], [cos, sin]: [f32; 2]) -> [bf16; 2] {
    let [x, y] = pair.map(bf16::to_f32);
    [x * cos - y * sin, y * cos + x * sin].map(bf16::from_f32)
}

/// `output = silu(gate) * up`, from pairs of the two.
#[kernel]
pub fn swiglu(input: &[[[bf16; 2]; 4]], mut output: Out<[bf16; 4]>) {
    for (i, element) in output.iter_mut() {
        *element = input[i].map(|pair| {
            let [gate, up] = pair.map(bf16::to_f32);
            bf16::from_f32(gate / (1.0 + (-gate).exp()) * up)
        });
    }
}
