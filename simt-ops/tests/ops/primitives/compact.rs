//! Compaction against a filter.

use proptest::prelude::*;
use simt::{ComputeApi, Result};
use simt_ops::DType::{self, F64, I32, I64, U8, U32};
use simt_ops::ShortOutput::{Refuse, Truncate};
use simt_ops::{Input, Layout, Operation};

use super::{assert_same, long, noise};
use crate::reference::Value;
use crate::tensors::Placing::{self, Dense, Padded, Reversed, Shifted, Transposed};
use crate::tensors::{Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, scramble, shaped};

#[derive(Clone, Copy, Debug)]
pub enum Kept {
    Elements(DType),
    Indices(DType),
}

/// The mask keeps about `share` in 8, and the output has room for `room` in 8.
fn check(
    bench: &Bench,
    kept: Kept,
    shape: &[usize],
    placings: [Placing; 3],
    share: u64,
    room: usize,
) {
    let (Kept::Elements(dtype) | Kept::Indices(dtype)) = kept;
    let len = shape.iter().product::<usize>();
    let flag = |i: u64| if scramble(i + 7) % 8 < share { 1_i128 << (i % 8) } else { 0 };
    let flags = Vec::from_iter((0..len as u64).map(|i| Value::Int(flag(i))));
    let mask = Placed::new(bench, U8, placings[0].layout(shape), &flags);
    let (short, room) = (if room < 8 { Truncate } else { Refuse }, len * room / 8);
    let mut wanted = vec![Value::of(dtype, 99); room];
    let mut output = Placed::new(bench, dtype, placings[2].layout(&[room]), &wanted);
    let mut count = Placed::new(bench, [U32, I64, I32][len % 3], Shifted.layout(&[]), &[]);
    let Bench { ops, stream, .. } = bench;
    let values = if let Kept::Elements(_) = kept {
        let values = noise(dtype, len);
        let x = Placed::new(bench, dtype, placings[1].layout(shape), &values);
        ops.launch_compact(stream, short, output.output(), count.output(), x.input(), mask.input())
            .unwrap();
        values
    } else {
        ops.launch_nonzero(stream, short, output.output(), count.output(), mask.input()).unwrap();
        (0..len as i128).map(Value::Int).collect()
    };
    let all = Vec::from_iter((0..len).filter(|&i| flags[i] != Value::Int(0)).map(|i| values[i]));
    wanted.iter_mut().zip(&all).for_each(|(wanted, &value)| *wanted = value);
    assert_same(dtype, &output.values(), &wanted, &(kept, shape, placings, share, room));
    assert_eq!(count.values(), [Value::Int(all.len() as i128)]);
}

pub fn check_shapes(bench: &Bench, kept: Kept, cases: u32) {
    let extents = prop::sample::select(&[0, 1, 1, 2, 3, 3, 5, 37, 131, 1031][..]);
    let shapes = prop::collection::vec(extents, 0..4)
        .prop_filter("too large", |shape| shape.iter().product::<usize>() < 6000);
    let choices = (shapes, [placings(), placings(), placings()], 0..=8_u64, 0..12_usize);
    for_cases(cases, choices, |(shape, placings, share, room)| {
        check(bench, kept, &shape, placings, share, room)
    });
}

pub fn check_long_masks(bench: &Bench, kept: Kept, len: usize) {
    check(bench, kept, &[len], [Dense; 3], 4, 8);
    check(bench, kept, &[len], [Dense, Dense, Shifted], 8, 5);
    check(bench, kept, &[7, len / 7], [Padded, Transposed, Reversed], 1, 8);
}

#[test]
fn compaction_is_right_for_any_shape() {
    let mut all = vec![Kept::Elements(U8), Kept::Elements(F64), Kept::Indices(I32)];
    if BENCH.gpu.api() != ComputeApi::Hip {
        all = DType::ALL.iter().map(|&dtype| Kept::Elements(dtype)).collect();
        all.extend([I32, U32, I64].map(Kept::Indices));
    }
    all.into_iter().for_each(|kept| check_shapes(&BENCH, kept, 32));
}

#[test]
fn compaction_of_long_masks_is_right() {
    for kept in [Kept::Elements(U32), Kept::Indices(I64)] {
        check_long_masks(&BENCH, kept, long(&BENCH));
    }
}

#[test]
fn a_mask_is_broadcast() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mask) =
        (gpu.buffer_from_slice(&[1u32, 2, 3, 4, 5, 6])?, gpu.buffer_from_slice(&[9u8, 0, 1])?);
    let (mut kept, mut count, matrix) =
        (gpu.zeroed::<u32>(6)?, gpu.zeroed::<u32>(1)?, shaped(&[2, 3]));
    ops.launch_compact(stream, Refuse, &mut kept, &mut count, Input::new(&x, &matrix), &mask)?;
    assert_eq!((kept.to_vec()?, count.to_vec()?), (vec![1, 3, 4, 6, 0, 0], vec![4]));
    Ok(())
}

#[test]
fn compaction_refuses_bad_operands() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mask) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<u8>(6)?);
    let (mut y, mut n, mut count) =
        (gpu.zeroed::<f32>(6)?, gpu.zeroed::<i32>(6)?, gpu.zeroed::<u32>(1)?);
    assert_refused(
        ops.launch_compact(stream, Refuse, y.slice_mut(..5)?, &mut count, &x, &mask),
        "compact_f32: the output has room for 5 elements, and the mask may keep 6",
    );
    let mut compact = |x: Input<'_>, mask: Input<'_>| {
        ops.launch_compact(stream, Refuse, &mut y, &mut count, x, mask)
    };
    assert_refused(compact((&x).into(), (&x).into()), "the mask is f32 and must be u8");
    assert_refused(compact((&n).into(), (&mask).into()), "the input is i32 and must be f32");
    assert_refused(compact((&x).into(), mask.slice(..4)?.into()), "[4] cannot be broadcast to [6]");
    assert_refused(compact(Input::IN_PLACE, (&mask).into()), "the input overlaps the output");
    assert_refused(
        ops.launch_compact(stream, Refuse, &mut y, &mut n, &x, &mask),
        "the count has 6 elements",
    );
    assert_refused(
        ops.launch_nonzero(stream, Refuse, &mut y, &mut count, &mask),
        "must be i32, u32 or i64",
    );
    let mut first = n.owned_slice(..1)?;
    assert_refused(
        ops.launch_nonzero(stream, Refuse, &mut n, &mut first, &mask),
        "the count overlaps the output",
    );
    let endless = |len| Layout::new(&[len], &[0], 0);
    assert_refused(
        ops.launch_nonzero(
            stream,
            Truncate,
            &mut n,
            &mut count,
            Input::new(&mask, &endless((1 << 31) + 1)?),
        ),
        "the output is i32, which cannot hold 2147483648; use i64",
    );
    assert_refused(
        ops.launch_nonzero(
            stream,
            Truncate,
            &mut gpu.zeroed::<i64>(1)?,
            &mut count,
            Input::new(&mask, &endless(1 << 32)?),
        ),
        "the count is u32, which cannot hold 4294967296",
    );
    assert_refused(Operation::nonzero(U8).map(drop), "an index is u8 and must be");
    Ok(())
}
