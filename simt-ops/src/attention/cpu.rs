//! Attention on the CPU, with a tile of rows for each block, and `matrixmultiply` for its products.

use std::ops::Range;
use std::{ptr, slice};

use simt::{BufferUse, Result, bf16, f16};

use super::plan::{KEY, LENGTHS, OUT, Plan, QUERY, TENSORS, VALUE};
use crate::DType;
use crate::call::Call;
use crate::cpu::Interpreter;

const TILE_ROWS: usize = 96;
/// The keys that are widened and scored at once.
const STEP: usize = 128;

/// # Safety
///
/// The plan must have been checked for the algorithm's type and these uses.
#[track_caller]
pub(super) unsafe fn launch(
    call: Call<'_>,
    host: &Interpreter,
    plan: Plan,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let (dtype, rows) = (call.algorithm.output, plan.rows as usize);
    let tiles = rows.div_ceil(TILE_ROWS);
    let body = move |block: usize| {
        let (offsets, top) = (plan.batch.offsets(block / tiles), block % tiles * TILE_ROWS);
        let tile = Tile { plan: &plan, offsets, rows: top..rows.min(top + TILE_ROWS) };
        // `to_f32` also tests for NaN, which is slower.
        let widen = |x: bf16| f32::from_bits(u32::from(x.to_bits()) << 16);
        // SAFETY: the tile is within the plan, and no other block has it.
        unsafe {
            match dtype {
                DType::F16 => tile.run(f16::to_f32, f16::from_f32),
                DType::BF16 => tile.run(widen, bf16::from_f32),
                _ => tile.run(|x: f32| x, |x| x),
            }
        }
    };
    let blocks = plan.batch.count() * tiles;
    // SAFETY: the caller's promise.
    unsafe { host.run_with_status((call.stream, blocks), uses, body, plan.message()) }
}

/// Some rows of one group.
struct Tile<'a> {
    plan: &'a Plan,
    offsets: [isize; TENSORS],
    rows: Range<usize>,
}

impl Tile<'_> {
    /// Returns the start of a row of the output or the query, or of a key or a value.
    fn head<T>(&self, tensor: usize, index: usize) -> *mut T {
        let heads = self.plan.tensors[tensor];
        let group = if tensor <= QUERY { self.plan.group.value } else { 1 };
        let (token, head) = ((index / group) as isize, (index % group) as isize);
        ptr::with_exposed_provenance_mut::<T>(heads.start).wrapping_offset(
            self.offsets[tensor] + token * heads.token_step + head * heads.head_step,
        )
    }

    /// Returns the length, if it is too great.
    ///
    /// # Safety
    ///
    /// The tile must be within a plan for `T`, and its caller's alone to write.
    unsafe fn run<T: Copy>(&self, widen: impl Fn(T) -> f32, narrow: fn(f32) -> T) -> Option<u64> {
        let Plan { tensors, keys, scale, .. } = *self.plan;
        let [key_len, value_len] = [self.plan.key_len, self.plan.value_len].map(|len| len as usize);
        // SAFETY: the caller's promise.
        let given = (tensors[LENGTHS].start != 0).then(|| unsafe { *self.head::<u32>(LENGTHS, 0) });
        let seen = |row: usize| {
            let later = self.plan.queries - 1 - (row / self.plan.group.value) as u32;
            given.unwrap_or(keys).min(keys).saturating_sub(later * self.plan.is_causal) as usize
        };
        let fetch = |tensor: usize, indices: Range<usize>, len: usize, wide: &mut Vec<f32>| {
            wide.clear();
            for start in indices.map(|index| self.head::<T>(tensor, index)) {
                // SAFETY: the caller's promise, and no key past those that are seen is fetched.
                unsafe {
                    match tensors[tensor].step {
                        1 => {
                            wide.extend(slice::from_raw_parts(start, len).iter().map(|&x| widen(x)))
                        }
                        step => {
                            wide.extend((0..len as isize).map(|i| widen(*start.offset(i * step))))
                        }
                    }
                }
            }
        };

        let (height, end) = (self.rows.len(), seen(self.rows.end - 1));
        let (mut queries, mut tokens, mut weights) = (Vec::new(), Vec::new(), Vec::new());
        // Each row's greatest score so far, and the total of its weights.
        let (mut softmaxes, mut sums) =
            (vec![(f32::MIN, 0.0); height], vec![0.0; height * value_len]);
        fetch(QUERY, self.rows.clone(), key_len, &mut queries);
        for first in (0..end).step_by(STEP) {
            let count = STEP.min(end - first);
            fetch(KEY, first..first + count, key_len, &mut tokens);
            weights.clear();
            weights.resize(height * count, 0.0);
            add_product(&mut weights, &queries, (&tokens, [1, key_len]), [height, key_len, count]);
            let rows = weights.chunks_mut(count).zip(sums.chunks_mut(value_len));
            for ((row, (most, total)), (weights, sums)) in
                self.rows.clone().zip(&mut softmaxes).zip(rows)
            {
                let (scores, hidden) =
                    weights.split_at_mut(seen(row).saturating_sub(first).min(count));
                let raised = scores.iter().fold(*most, |most, score| most.max(score * scale));
                let factor = (*most - raised).exp2();
                scores.iter_mut().for_each(|score| *score = (*score * scale - raised).exp2());
                hidden.fill(0.0);
                sums.iter_mut().for_each(|sum| *sum *= factor);
                (*most, *total) = (raised, *total * factor + scores.iter().sum::<f32>());
            }
            fetch(VALUE, first..first + count, value_len, &mut tokens);
            add_product(&mut sums, &weights, (&tokens, [value_len, 1]), [height, count, value_len]);
        }

        for ((row, (_, total)), sums) in
            self.rows.clone().zip(softmaxes).zip(sums.chunks(value_len))
        {
            let (out, inverse) =
                (self.head::<T>(OUT, row), if total == 0.0 { 0.0 } else { 1.0 / total });
            for (column, sum) in (0..).zip(sums) {
                // SAFETY: the caller's promise.
                unsafe { out.offset(column * tensors[OUT].step).write(narrow(sum * inverse)) };
            }
        }
        given.filter(|&length| length > keys).map(u64::from)
    }
}

/// `c += a · b`, where `a` and `c` are row-major, and `b` is dense with these strides.
fn add_product(
    c: &mut [f32],
    a: &[f32],
    (b, strides): (&[f32], [usize; 2]),
    [m, k, n]: [usize; 3],
) {
    assert!([a.len(), b.len(), c.len()] == [m * k, k * n, m * n]);
    assert!(strides == [n, 1] || strides == [1, k]);
    let (a, b, c, [down, along]) =
        (a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), strides.map(|it| it as isize));
    // SAFETY: each slice has its matrix, as was just asserted.
    unsafe {
        matrixmultiply::sgemm(m, k, n, 1.0, a, k as isize, 1, b, down, along, 1.0, c, n as isize, 1)
    }
}
