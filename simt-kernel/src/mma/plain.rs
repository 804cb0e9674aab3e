//! The product where there is no instruction for it. Each lane fetches the lines that its sums need.

use super::layout::{Layout, lane};
use super::{Element, Input, Output, SIDE};
use crate::math::{Float, f16_to_f32};
use crate::{f16, platform, unroll, warp};

/// The whole warp must call it, with inputs in [`Layout::Runs`].
#[inline]
pub(super) fn add_product<T: Element, const M: usize, const N: usize>(
    sums: &mut [[Output; N]; M],
    rows: &[Input; M],
    columns: &[Input; N],
) {
    const LAYOUT: Layout = Layout::Runs;
    unroll::<4>(|word| {
        if word >= LAYOUT.words() {
            return;
        }
        let rows = rows.map(|part| platform::offer(part[word]));
        let columns = columns.map(|part| platform::offer(part[word]));
        for group in 0..warp::size() as usize / SIDE {
            let holder = |line| (SIDE * group + line) as u32;
            let mut right = [[0.0; 2]; N];
            unroll::<N>(|n| right[n] = widen::<T>(columns[n](holder(lane() % SIDE))));
            unroll::<M>(|m| {
                unroll::<8>(|index| {
                    if index < LAYOUT.sums() {
                        let [a, b] =
                            widen::<T>(rows[m](holder(LAYOUT.place_of_sum(lane(), index).0)));
                        unroll::<N>(|n| {
                            let sum = &mut sums[m][n][index];
                            *sum = Float::mul_add(
                                b,
                                right[n][1],
                                Float::mul_add(a, right[n][0], *sum),
                            );
                        });
                    }
                });
            });
        }
    });
}

#[inline]
fn widen<T: Element>(word: u32) -> [f32; 2] {
    if T::IS_BF16 {
        [f32::from_bits(word << 16), f32::from_bits(word & 0xFFFF_0000)]
    } else {
        [f16_to_f32(f16::from_bits(word as u16)), f16_to_f32(f16::from_bits((word >> 16) as u16))]
    }
}
