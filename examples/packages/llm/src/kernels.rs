//! The two steps of the model that are not operations. Each runs on every device.
//!
//! Each follows a product whose input has not been through its RMS norm. The norm's weights are in the
//! matrix, and what is left of it is a factor for each token, which these apply. That spares a launch.

#![forbid(unsafe_code)]

use simt_kernel::prelude::*;

/// Returns the factor by which an RMS norm multiplies a row.
fn norm_factor(block: &mut ThreadBlock, x: &[[bf16; 4]], epsilon: f32) -> f32 {
    let squares = |i: usize| x[i].map(|x| x.to_f32() * x.to_f32()).iter().sum::<f32>();
    let total = block.reduce(block_stride(x.len()).map(squares).sum::<f32>(), |a, b| a + b);
    math::fast_rsqrt(total / (4 * x.len()) as f32 + epsilon)
}

/// Rounds four numbers, and makes them one, which is stored at once.
fn pack(numbers: [f32; 4]) -> u64 {
    numbers.map(bf16::from_f32).iter().rfold(0, |bits, x| bits << 16 | u64::from(x.to_bits()))
}

/// Turns each pair in the queries and keys by its token's angle, and adds the keys and values to the
/// cache. A block takes a row of `projected`, which has the last tokens of `len[0]`.
///
/// For each position, `angles` has a head's cosines and sines, and `cache` the keys and then the values.
#[kernel]
#[allow(clippy::too_many_arguments, reason = "a view is a parameter of its own")]
pub fn rotate(
    mut block: ThreadBlock,
    len: &[u32],
    projected: InMatrix<[bf16; 4]>,
    angles: InMatrix<[f32; 4]>,
    queries: Scatter<u64>,
    cache: Scatter<u64>,
    kv_width: usize,
    x: InMatrix<[bf16; 4]>,
    epsilon: f32,
) {
    let (token, query_width) = (block_idx().x as usize, projected.width() - 2 * kv_width);
    let position = len[0] as usize - grid_dim().x as usize + token;
    let factor = norm_factor(&mut block, &x[token], epsilon);
    for column in block_stride(projected.width()) {
        let plain @ [a, b, c, d] = projected[token][column].map(|x| x.to_f32() * factor);
        let [cos, sin, cos2, sin2] =
            angles[position][(column as u32 % angles.width() as u32) as usize];
        let turned =
            [a * cos - b * sin, b * cos + a * sin, c * cos2 - d * sin2, d * cos2 + c * sin2];
        let bits = pack(if column < query_width + kv_width { turned } else { plain });
        match column.checked_sub(query_width) {
            None => queries.set(token * query_width + column, bits),
            Some(column) => cache.set(position * 2 * kv_width + column, bits),
        }
    }
}

/// `output = silu(gate) * up`, from pairs of the two. A block takes a token.
#[kernel]
pub fn swiglu(
    mut block: ThreadBlock,
    input: &[[[bf16; 2]; 4]],
    mut output: OutRows<u64, ByBlock>,
    x: InMatrix<[bf16; 4]>,
    epsilon: f32,
) {
    for (token, mut row) in output.iter_mut() {
        let factor = norm_factor(&mut block, &x[token], epsilon);
        let input = &input[row.range()];
        row.fill(|i| {
            pack(input[i].map(|pair| {
                let [gate, up] = pair.map(|x| x.to_f32() * factor);
                gate / (1.0 + (-gate).exp()) * up
            }))
        });
    }
}
