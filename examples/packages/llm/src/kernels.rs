//! The three steps of the model that are not operations. Each runs on every device.

#![forbid(unsafe_code)]

use simt_kernel::prelude::*;

/// Turns each pair of numbers in the queries and keys by its token's angle, and adds the keys and
/// values to the cache. `projected` has a row for each token, from `position[0]` on.
///
/// `angles` has a row of cosines and sines for each position, and `keys` a row of heads. `values`
/// has a column for each position, so that both products of attention read along rows.
#[kernel]
pub fn rotate(
    position: &[u32],
    projected: InMatrix<bf16>,
    angles: InMatrix<[f32; 2]>,
    queries: Scatter<bf16>,
    keys: Scatter<bf16>,
    values: Scatter<bf16>,
) {
    let (pairs, capacity) = (angles.width(), angles.height());
    let kv_len = keys.len() / capacity;
    let query_len = projected.width() - 2 * kv_len;
    for i in grid_stride(projected.height() * projected.width() / 2) {
        let (token, pair) = (i / (projected.width() / 2), i % (projected.width() / 2));
        // A pair is a number in the first half of a head, and its twin in the second.
        let (first, at) = (2 * pair - pair % pairs, position[0] as usize + token);
        let [x, y] = [first, first + pairs].map(|column| projected[token][column].to_f32());
        let [cos, sin] = angles[at][pair % pairs];
        for (column, plain, turned) in
            [(first, x, x * cos - y * sin), (first + pairs, y, y * cos + x * sin)]
        {
            if column < query_len {
                queries.set(token * query_len + column, bf16::from_f32(turned));
            } else if column < query_len + kv_len {
                keys.set(at * kv_len + column - query_len, bf16::from_f32(turned));
            } else {
                values.set((column - query_len - kv_len) * capacity + at, bf16::from_f32(plain));
            }
        }
    }
}

/// Gives each token, from `position[0]` on, a row that hides from it those that come later.
#[kernel]
pub fn causal_mask(position: &[u32], mut mask: OutRows<bf16, ByBlock>) {
    for (token, mut row) in mask.iter_mut() {
        let own = position[0] as usize + token;
        row.fill(|other| if other <= own { bf16::ZERO } else { bf16::NEG_INFINITY });
    }
}

/// `output = silu(gate) * up`.
#[kernel]
pub fn swiglu(gate: &[bf16], up: &[bf16], mut output: Out<bf16>) {
    for (i, element) in output.iter_mut() {
        let gate = gate[i].to_f32();
        *element = bf16::from_f32(gate / (1.0 + (-gate).exp()) * up[i].to_f32());
    }
}
