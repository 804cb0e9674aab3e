//! Each operation and type against the reference, on corner cases and on random values.

use simt::{Gpu, bf16, f16};
use simt_ops::{
    BinaryOp, CompareOp, DType, Element, Fusion, Input, OpLauncher, Operation, UnaryOp,
};

use crate::reference::Value::{self, Float, Int};
use crate::reference::{self, Bound, CORRECTLY_ROUNDED};
use crate::{BENCH, Bench, in_parallel, scramble};

fn corners(dtype: DType) -> Vec<Value> {
    let (low, high) = reference::range(dtype);
    if !dtype.is_float() {
        // Casting the last two to 16 bits by way of a float would round twice.
        let (of_32, of_64) = ((1 << 30) + (1 << 22) + 1, (1 << 62) + (1 << 54) + 1);
        let values =
            [0, 1, -1, 2, -2, 3, -7, 31, 255, 256, low, low + 1, high, high - 1, of_32, of_64];
        return values.map(|x| Value::of(dtype, x)).into();
    }
    let (tiny, over_a_tie) = (reference::ulp(dtype, 0.0), |bits: f64| 1.0 + (-bits).exp2() + 1e-12);
    let sizes = [0.0, tiny, 0.49999997, 0.5, 1.0, 1.5, 2.5, 3.0, 255.5, 65504.0, 65520.0, 3.4e38];
    let limits = [31.0, 32.0, 63.0].map(f64::exp2);
    let rest = [over_a_tie(8.0), over_a_tie(11.0), f64::MAX, f64::INFINITY, f64::NAN];
    let sizes = sizes.into_iter().chain(limits).chain(rest);
    sizes.flat_map(|x| [x, -x]).map(|x| Float(x).cast(dtype)).collect()
}

/// By turns any bits at all, and values of the size that programs have.
fn random(dtype: DType, seed: u64) -> Value {
    let bits = scramble(seed);
    match seed % 2 {
        0 => Value::decode(dtype, bits),
        _ => Float((bits >> 11) as f64 / 48_f64.exp2() - 16.0).cast(dtype),
    }
}

/// Every value of a type of 16 bits or fewer.
fn samples(dtype: DType) -> Vec<Value> {
    match dtype.size() {
        ..=2 => (0..1 << (8 * dtype.size())).map(|bits| Value::decode(dtype, bits)).collect(),
        _ => corners(dtype).into_iter().chain((0..5001).map(|i| random(dtype, i))).collect(),
    }
}

fn pairs(dtype: DType) -> [Vec<Value>; 2] {
    let corners = corners(dtype);
    let crossed = corners.iter().flat_map(|&a| corners.iter().map(move |&b| (a, b)));
    let others = (0..3001).map(|i| (random(dtype, i), random(dtype, i / 2 + 9000)));
    let (a, b) = crossed.chain(others).unzip();
    [a, b]
}

fn check<const N: usize>(
    bench: &Bench,
    operation: Operation,
    columns: &[Vec<Value>; N],
    expected: impl Fn([Value; N]) -> (Value, Bound),
) {
    for (index, got) in bench.apply(operation, columns).into_iter().enumerate() {
        let inputs = columns.each_ref().map(|column| column[index]);
        let (exact, bound) = expected(inputs);
        assert!(
            got.is_within(operation.output_type(), exact, bound),
            "{operation} of {inputs:?} is {got:?}, and not {exact:?} within {bound:?}"
        );
    }
}

pub fn check_unary(bench: &Bench, op: UnaryOp, dtype: DType) {
    check(bench, Operation::unary(op, dtype).unwrap(), &[samples(dtype)], |[x]| {
        (reference::unary(op, dtype, x), reference::unary_bound(op, dtype, x))
    });
}

pub fn check_binary(bench: &Bench, op: BinaryOp, dtype: DType) {
    check(bench, Operation::binary(op, dtype).unwrap(), &pairs(dtype), |[a, b]| {
        (reference::binary(op, dtype, a, b), reference::binary_bound(op, dtype))
    });
}

pub fn check_cast(bench: &Bench, from: DType, to: DType) {
    let operation = Operation::cast(from, to).unwrap();
    check(bench, operation, &[samples(from)], |[x]| (x.cast(to), CORRECTLY_ROUNDED));
}

fn in_each_type<T: Copy>(items: &[T]) -> impl Iterator<Item = (T, DType)> {
    items.iter().flat_map(|&item| DType::ALL.iter().map(move |&dtype| (item, dtype)))
}

#[test]
fn unary_operations_are_within_their_bounds() {
    let cases =
        Vec::from_iter(in_each_type(UnaryOp::ALL).filter(|&(op, dtype)| op.supports(dtype)));
    BENCH.warm(cases.iter().map(|&(op, dtype)| Operation::unary(op, dtype)));
    in_parallel(DType::ALL, |dtype| {
        let ops = UnaryOp::ALL.iter().filter(|op| op.supports(dtype));
        ops.for_each(|&op| check_unary(&BENCH, op, dtype));
    });
}

#[test]
fn binary_operations_are_within_their_bounds() {
    BENCH.warm(in_each_type(BinaryOp::ALL).map(|(op, dtype)| Operation::binary(op, dtype)));
    in_parallel(DType::ALL, |dtype| {
        BinaryOp::ALL.iter().for_each(|&op| check_binary(&BENCH, op, dtype))
    });
}

#[test]
fn casts_round_once_or_saturate() {
    BENCH.warm(in_each_type(DType::ALL).map(|(from, to)| Operation::cast(from, to)));
    in_parallel(DType::ALL, |from| DType::ALL.iter().for_each(|&to| check_cast(&BENCH, from, to)));
}

#[test]
fn comparisons_and_selection_follow_ieee() {
    let comparisons = in_each_type(CompareOp::ALL).map(|(op, dtype)| Operation::compare(op, dtype));
    BENCH.warm(comparisons.chain(DType::ALL.iter().copied().map(Operation::select)));
    in_parallel(DType::ALL, |dtype| {
        for &op in CompareOp::ALL {
            check(&BENCH, Operation::compare(op, dtype).unwrap(), &pairs(dtype), |[a, b]| {
                (reference::compare(op, a, b), CORRECTLY_ROUNDED)
            });
        }
        let [a, b] = pairs(dtype);
        let mask = (0..a.len()).map(|i| Int([0, 1, 0, 2, 255][i % 5])).collect();
        check(&BENCH, Operation::select(dtype).unwrap(), &[mask, a, b], |[mask, a, b]| {
            (if mask == Int(0) { b } else { a }, CORRECTLY_ROUNDED)
        });
    });
}

#[test]
fn a_fused_expression_rounds_each_step_but_keeps_halves_as_f32() {
    let fused = |dtype| {
        let fusion = Fusion::new();
        let [a, b] = fusion.inputs(dtype);
        Operation::fused((3 - a * b) / 2 + a)
    };
    BENCH.warm(DType::ALL.iter().copied().map(fused));
    in_parallel(DType::ALL, |dtype| {
        let operation = fused(dtype).unwrap();
        let held = if dtype.size() == 2 { DType::F32 } else { dtype };
        let step = |op, a, b| reference::binary(op, held, a, b).cast(held);
        check(&BENCH, operation, &pairs(dtype), |[a, b]| {
            let difference = step(BinaryOp::Sub, Value::of(held, 3), step(BinaryOp::Mul, a, b));
            let half = step(BinaryOp::Div, difference, Value::of(held, 2));
            (step(BinaryOp::Add, half, a), CORRECTLY_ROUNDED)
        });
    });
}

#[test]
fn a_cast_within_an_expression_rounds_a_half() {
    let fusion = Fusion::new();
    let x = fusion.input(DType::BF16);
    let (kept, rounded) = (x + 1.0 - 1.0, (x + 1.0).cast(DType::BF16) - 1.0);
    let apply = |value| BENCH.apply(Operation::fused(value).unwrap(), &[vec![Float(1.0 / 1024.0)]]);
    assert_eq!([apply(kept), apply(rounded)], [[Float(1.0 / 1024.0)], [Float(0.0)]]);
}

#[test]
fn a_copy_keeps_the_bits_of_every_nan() -> simt::Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let bits = Vec::from_iter(0..=u16::MAX);
    let (x, mut y) = (gpu.buffer_from_slice(&bits)?, gpu.zeroed::<u16>(bits.len())?);
    ops.launch_unary(
        stream,
        UnaryOp::Copy,
        y.as_slice_mut().cast::<f16>()?,
        x.as_slice().cast::<f16>()?,
    )?;
    assert_eq!(y.to_vec()?, bits);
    y.fill(0)?;
    ops.launch_cast(stream, y.as_slice_mut().cast::<bf16>()?, x.as_slice().cast::<bf16>()?)?;
    assert_eq!(y.to_vec()?, bits);
    Ok(())
}

#[test]
fn the_cpu_casts_rows_of_halves_to_the_bits_that_the_half_crate_gives() -> simt::Result<()> {
    fn check<A: Element, B: Element>(values: &[A], convert: fn(A) -> B) -> simt::Result<()> {
        let Bench { gpu, ops, stream } = Bench::of(OpLauncher::new(&Gpu::isolated_cpu()?)?);
        let (x, mut y) = (gpu.buffer_from_slice(values)?, gpu.zeroed::<B>(values.len())?);
        ops.launch_cast(&stream, y.slice_mut(1..)?, x.slice(1..)?)?;
        let expected = Vec::from_iter(values.iter().copied().map(convert));
        assert!(
            bytemuck::cast_slice::<B, u8>(&y.to_vec()?) == bytemuck::cast_slice::<B, u8>(&expected)
        );
        Ok(())
    }
    // These are on and beside the ties of both types, in every exponent and among the NaNs.
    let low_bits = [0, 0xfff, 0x1000, 0x3000, 0x7fff, 0x8000, 0x8001];
    let floats = (0..1 << 16).flat_map(|high| low_bits.map(|low| f32::from_bits(high << 16 | low)));
    let floats = Vec::from_iter(floats);
    check(&floats, f16::from_f32)?;
    check(&floats, bf16::from_f32)?;
    check(&Vec::from_iter((0..=u16::MAX).map(f16::from_bits)), f16::to_f32)?;
    check(&Vec::from_iter((0..=u16::MAX).map(bf16::from_bits)), bf16::to_f32)
}

#[test]
fn scalars_stand_on_either_side_and_alone() -> simt::Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.buffer_from_slice(&[1_i64, -2, 3])?, gpu.zeroed::<i64>(3)?);
    ops.launch_binary(stream, BinaryOp::Sub, &mut y, i64::MAX, &x)?;
    assert_eq!(y.to_vec()?, [i64::MAX - 1, i64::MIN + 1, i64::MAX - 3]);
    ops.launch_pow(stream, &mut y, &x, 3)?;
    assert_eq!(y.to_vec()?, [1, -8, 27]);
    ops.launch_affine(stream, &mut y, Input::IN_PLACE, -2, 1)?;
    assert_eq!(y.to_vec()?, [-1, 17, -53]);

    let mut mask = gpu.zeroed::<u8>(3)?;
    ops.launch_compare(stream, CompareOp::Lt, &mut mask, 0, &x)?;
    ops.launch_select(stream, &mut y, &mask, &x, -9)?;
    assert_eq!(y.to_vec()?, [1, -9, 3]);
    ops.launch_cast(stream, &mut mask, 300.5)?;
    assert_eq!(mask.to_vec()?, [255; 3]);

    let mut halves = gpu.zeroed::<f16>(3)?;
    ops.launch_unary(stream, UnaryOp::Copy, &mut halves, 0.1)?;
    assert_eq!(halves.to_vec()?, [f16::from_f32(0.1); 3]);
    ops.launch_compare(stream, CompareOp::Eq, &mut mask, &halves, 0.1)?;
    assert_eq!(mask.to_vec()?, [1; 3]);
    Ok(())
}

#[test]
fn the_numbers_of_affine_and_elu_keep_an_f32s_precision() -> simt::Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let mut x = gpu.buffer_from_slice(&[1.0, -1000.0].map(bf16::from_f32))?;
    // As a bf16, 1001 would be 1000.
    ops.launch_affine(stream, x.slice_mut(..1)?, Input::IN_PLACE, 1001.0, -999)?;
    ops.launch_elu(stream, &mut x, Input::IN_PLACE, 0.25)?;
    assert_eq!(x.to_vec()?, [2.0, -0.25].map(bf16::from_f32));
    Ok(())
}

#[test]
fn an_expression_needs_no_inputs() -> simt::Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let fusion = Fusion::new();
    let operation = Operation::fused(fusion.constant(DType::F64, 2).sqrt())?;
    let mut y = gpu.zeroed::<f64>(4)?;
    ops.launch(stream, operation, y.slice_mut(1..)?, &[])?;
    assert_eq!(y.to_vec()?, [0.0, 2_f64.sqrt(), 2_f64.sqrt(), 2_f64.sqrt()]);
    Ok(())
}

/// Each round is three steps. The more rounds, the less a GPU inlines.
pub fn long_expression(rounds: usize) -> Operation {
    let fusion = simt_ops::Fusion::new();
    let [x, y] = fusion.inputs(DType::F32);
    let value = (0..rounds).fold(x, |v, i| match i % 3 {
        0 => (v / y).maximum(x) + y,
        1 => v.abs().sqrt() * y,
        _ => v.cast(DType::F64).sqr().cast(DType::F32),
    });
    Operation::fused(value).unwrap()
}

pub fn check_long_expression(Bench { gpu, ops, stream }: &Bench, rounds: usize) {
    let (xs, y) = (Vec::from_iter((0..37).map(|i| i as f32 / 8.0)), 1.001_f32);
    let expected = xs.iter().map(|&x| {
        (0..rounds).fold(x, |v, i| match i % 3 {
            0 => (v / y).max(x) + y,
            1 => v.abs().sqrt() * y,
            _ => (f64::from(v) * f64::from(v)) as f32,
        })
    });
    let (input, mut output) = (gpu.buffer_from_slice(&xs).unwrap(), gpu.zeroed::<f32>(37).unwrap());
    ops.launch(stream, long_expression(rounds), &mut output, &[(&input).into(), y.into()]).unwrap();
    assert_eq!(output.to_vec().unwrap(), Vec::from_iter(expected));
}

#[test]
fn a_long_expression_is_exact_however_much_of_it_is_inlined() {
    [3, 30, 400].into_iter().for_each(|rounds| check_long_expression(&BENCH, rounds));
}
