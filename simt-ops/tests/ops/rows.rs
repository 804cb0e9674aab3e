//! Softmax, the norms, argmax and argmin, against the textbook formulas in `f64`.

use proptest::prelude::*;
use simt::{ComputeApi, Result};
use simt_ops::DType::{self, BF16, F16, F32, F64, I32, I64, U8, U32};
use simt_ops::{Input, Layout, Norm, Operation, Output};

use crate::reference::Value::{self, Float, Int};
use crate::reference::{Bound, range, ulp};
use crate::tensors::Placing::{self, Dense, Shifted};
use crate::tensors::{Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, scramble, shaped};
use Op::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Softmax,
    LogSoftmax,
    LayerNorm,
    RmsNorm,
    Argmax,
    Argmin,
}

#[derive(Clone, Debug)]
struct Case {
    shape: Vec<usize>,
    input: Placing,
    /// With none, the call is in place.
    output: Option<Placing>,
    weight: Option<Placing>,
    bias: Option<Placing>,
    epsilon: f64,
}

impl Case {
    fn of(shape: &[usize], placing: Placing) -> Self {
        let (output, weight, bias) = (Some(placing), Some(placing), Some(placing));
        Self { shape: shape.into(), input: placing, output, weight, bias, epsilon: 1e-5 }
    }
}

fn noise(index: usize) -> f64 {
    (scramble(index as u64) >> 11) as f64 / (1u64 << 50) as f64 - 4.0
}

/// Neumaier's sum, which is good to the last bit or so.
fn sum(terms: impl Iterator<Item = f64>) -> f64 {
    let (total, lost) = terms.fold((0f64, 0.0), |(total, lost), x| {
        let (large, small) = if total.abs() > x.abs() { (total, x) } else { (x, total) };
        (total + x, lost + ((large - (total + x)) + small))
    });
    if total.is_finite() { total + lost } else { total }
}

/// Returns each exact result, with what docs/tensors.md multiplies the precision by for its bound.
fn reference(op: Op, row: &[f64], epsilon: f64) -> Vec<(f64, f64)> {
    let len = row.len() as f64;
    if matches!(op, Softmax | LogSoftmax) {
        let max = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let total = sum(row.iter().map(|x| (x - max).exp()));
        let of = |x: &f64| match (op, (x - max).exp() / total, x - max - total.ln()) {
            (Softmax, y, _) => (y, y * (16.0 + (max - x).min(1e3))),
            (_, _, y) => (y, 16.0 * (1.0 + y.abs())),
        };
        return row.iter().map(of).collect();
    }
    // Dividing by a power of two is exact, and keeps the squares of any f64 in range.
    let finite = row.iter().map(|x| x.abs()).filter(|x| x.is_finite());
    let unit = finite.fold(epsilon.sqrt().max(1e-300), f64::max).log2().floor().min(1023.0).exp2();
    let mut row = Vec::from_iter(row.iter().map(|x| x / unit));
    for _ in 0..if op == LayerNorm { 2 } else { 0 } {
        let mean = sum(row.iter().copied()) / len;
        row.iter_mut().for_each(|x| *x -= mean);
    }
    let spread = (sum(row.iter().map(|x| x * x)) / len + epsilon / unit / unit).sqrt();
    let of = |&x: &f64| if spread == 0.0 { 0.0 } else { x / spread };
    row.iter().map(of).map(|y| (y, 16.0 * (y.abs() + f64::from(op == LayerNorm)))).collect()
}

fn check(bench: &Bench, op: Op, dtype: DType, case: &Case, element: impl Fn(usize) -> Value) {
    let (Bench { ops, stream, .. }, shape) = (bench, &case.shape[..]);
    let (&len, others) = shape.split_last().unwrap();
    let values = Vec::from_iter((0..shape.iter().product()).map(|i| element(i).cast(dtype)));
    let mut x = Placed::new(bench, dtype, case.input.layout(shape), &values);
    if matches!(op, Argmax | Argmin) {
        let layout = case.output.unwrap_or(Dense).layout(others);
        let mut found = Placed::new(bench, [U32, I64, I32][len % 3], layout, &[]);
        let outcome = match op {
            Argmax => ops.launch_argmax(stream, found.output(), x.input()),
            _ => ops.launch_argmin(stream, found.output(), x.input()),
        };
        if len == 0 && !others.contains(&0) {
            return assert_refused(outcome, "the rows are empty");
        }
        outcome.unwrap();
        let place = |row: &[Value]| {
            let beats = |a: &Value, b: &Value| if op == Argmax { a > b } else { a < b };
            let best = row.iter().reduce(|best, x| if beats(x, best) { x } else { best });
            let nan = row.iter().position(|x| matches!(x, Float(x) if x.is_nan()));
            Int(nan.or(row.iter().position(|x| Some(x) == best)).unwrap() as i128)
        };
        let expected = Vec::from_iter(values.chunks(len.max(1)).map(place));
        return assert_eq!(found.values(), expected, "{op:?} {dtype} {case:?}");
    }

    let float = |value: &Value| if let Float(x) = *value { x } else { unreachable!() };
    let [weight, bias] = [(case.weight, 1 << 40), (case.bias, 1 << 41)].map(|(placing, seed)| {
        let placing = placing.filter(|_| matches!(op, LayerNorm | RmsNorm))?;
        let row = Vec::from_iter((0..len).map(|i| Float(noise(seed + i)).cast(dtype)));
        Some((Placed::new(bench, dtype, placing.layout(&[len]), &row), row))
    });
    let norm = weight.iter().fold(Norm::new(case.epsilon), |norm, it| norm.weight(it.0.input()));
    let norm = bias.iter().fold(norm, |norm, it| norm.bias(it.0.input()));
    let mut y = case.output.map(|placing| Placed::new(bench, dtype, placing.layout(shape), &[]));
    let (output, input) = match &mut y {
        Some(y) => (y.output(), x.input()),
        None => (x.output(), Input::IN_PLACE),
    };
    match op {
        Softmax => ops.launch_softmax(stream, output, input),
        LogSoftmax => ops.launch_log_softmax(stream, output, input),
        LayerNorm => ops.launch_layer_norm(stream, output, input, norm),
        _ => ops.launch_rms_norm(stream, output, input, norm),
    }
    .unwrap();

    let results = y.unwrap_or(x).values();
    let (precision, least) =
        if dtype == F64 { (ulp(F64, 1.0), f64::MIN_POSITIVE) } else { (ulp(F32, 1.0), 1.2e-38) };
    for (row, results) in values.chunks(len.max(1)).zip(results.chunks(len.max(1))) {
        let row = Vec::from_iter(row.iter().map(float));
        for (i, (exact, slack)) in reference(op, &row, case.epsilon).into_iter().enumerate() {
            let weight = weight.as_ref().map_or(1.0, |it| float(&it.1[i]));
            let exact = exact * weight + bias.as_ref().map_or(0.0, |it| float(&it.1[i]));
            let (exact, slack) = (Float(exact), slack * weight.abs() + exact.abs());
            let bound = Bound { ulps: 0.6, absolute: slack * precision + least };
            let got = results[i];
            assert!(
                got.is_within(dtype, exact, bound),
                "{op:?} {dtype} {case:?}: {:e} at {i} gave {got:?}, not {exact:?}",
                row[i]
            );
        }
    }
}

fn check_shapes(bench: &Bench, op: Op, dtype: DType, cases: u32) {
    let lens = prop::sample::select(&[0, 1, 2, 7, 8, 16, 31, 48, 64, 97, 256, 576, 1031, 2064][..]);
    let others = prop::collection::vec(prop::sample::select(&[1, 2, 3, 1, 2, 3, 0][..]), 0..3);
    let maybe = || prop::option::weighted(0.7, placings());
    let strategy = (others, lens, placings(), maybe(), maybe(), maybe());
    // An integer type gets many ties.
    let element = |i| Float(noise(i) * 4.0);
    for_cases(cases, strategy, |(others, len, input, output, weight, bias)| {
        let shape = [others, vec![len]].concat();
        check(
            bench,
            op,
            dtype,
            &Case { shape, input, output, weight, bias, epsilon: 0.25 },
            element,
        );
    });
    for shape in [[300, 3], [70, 16], [3, 2048]] {
        check(bench, op, dtype, &Case::of(&shape, Dense), element);
    }
}

/// Rows that take a larger block, and that take two passes.
fn check_long_rows(bench: &Bench, op: Op, dtype: DType) {
    let held = if dtype.size() == 8 { 4096 } else { 8192 };
    let rising = |i| Float(noise(i) + i as f64 / 4096.0);
    for (shape, placing) in
        [([1, held + 16], Dense), ([1, 2 * held + 16], Dense), ([2, held + 1], Shifted)]
    {
        check(bench, op, dtype, &Case { output: None, ..Case::of(&shape, placing) }, rising);
    }
}

fn check_corners(bench: &Bench, op: Op, dtype: DType, len: usize) {
    const INFINITY: f64 = f64::INFINITY;
    let (huge, tiny) = match dtype {
        F16 => (65504.0, 1e-6),
        F64 => (f64::MAX, 1e-290),
        _ => (3.38e38, 1e-30),
    };
    let large_mean = 64.0 / ulp(if dtype.is_float() { dtype } else { F16 }, 1024.0);
    let rows: [&dyn Fn(usize) -> f64; 11] = [
        &|_| -INFINITY,
        &|i| if i < len - 2 { -INFINITY } else { noise(i) - 1000.0 },
        &|i| if i == len / 2 { INFINITY } else { noise(i) },
        &|i| if i >= len - 2 { f64::NAN } else { noise(i) },
        &|i| if i % 2 == 0 { -0.0 } else { 0.0 },
        &|i| large_mean + noise(i),
        &|i| if i == 0 { 3e4 } else { noise(i) },
        &|_| huge,
        &|i| noise(i) / 4.0 * huge,
        &|i| noise(i) * tiny,
        &|_| 0.1,
    ];
    let case =
        Case { weight: None, bias: None, epsilon: 0.0, ..Case::of(&[rows.len(), len], Dense) };
    check(bench, op, dtype, &case, |i| Float(rows[i / len](i % len)));
}

/// The CPU tries every type. A GPU compiles for each, so unless it is NVIDIA's it tries one.
fn check_operation(op: Op, usual: DType) {
    let is_quick = BENCH.gpu.api() != ComputeApi::Hip;
    let applies = |dtype: &&DType| dtype.is_float() || matches!(op, Argmax | Argmin);
    for &dtype in DType::ALL.iter().filter(applies).filter(|&&dtype| is_quick || dtype == usual) {
        check_shapes(&BENCH, op, dtype, if is_quick { 40 } else { 10 });
        check_long_rows(&BENCH, op, dtype);
        check_corners(&BENCH, op, dtype, 48);
        if is_quick && dtype.size() >= 4 {
            check_corners(&BENCH, op, dtype, 8195);
        }
    }
}

#[test]
fn softmax() {
    check_operation(Softmax, BF16);
}

#[test]
fn log_softmax() {
    check_operation(LogSoftmax, F64);
}

#[test]
fn layer_norm() {
    check_operation(LayerNorm, F32);
}

#[test]
fn rms_norm() {
    check_operation(RmsNorm, F16);
}

#[test]
fn argmax() {
    check_operation(Argmax, BF16);
}

#[test]
fn argmin() {
    check_operation(Argmin, I64);
    let (low, high) = range(I64);
    let ends = |i: usize| Int([high, high - 1, high - 1, low + 1, low, low][i]);
    check(&BENCH, Argmin, I64, &Case::of(&[2, 3], Dense), ends);
}

#[test]
fn a_graph_replays_long_rows() -> Result<()> {
    const LEN: usize = 16_400;
    let Bench { gpu, ops, stream } = &*BENCH;
    let (mut x, mut best) = (gpu.zeroed::<simt::bf16>(LEN)?, gpu.zeroed::<u32>(1)?);
    let graph = gpu.capture(|stream| {
        ops.launch_softmax(stream, &mut x, Input::IN_PLACE)?;
        ops.launch_argmax(stream, &mut best, &x)
    })?;
    for place in [LEN - 1, 9000] {
        let logit = |i| simt::bf16::from_f32(if i == place { 200.0 } else { 0.0 });
        x.upload(&Vec::from_iter((0..LEN).map(logit)))?;
        graph.replay_on(stream)?;
        assert_eq!((best.to_vec()?[0] as usize, x.to_vec()?[place].to_f32()), (place, 1.0));
    }
    Ok(())
}

#[test]
#[ignore = "it needs 8 GiB"]
fn a_row_may_be_longer_than_32_bits_count() -> Result<()> {
    const LEN: usize = (1 << 32) + 8;
    let Bench { gpu, ops, stream } = &*BENCH;
    let mut x = gpu.zeroed::<simt::bf16>(LEN)?;
    x.slice_mut(LEN - 4..)?.fill(simt::bf16::ONE)?;
    ops.launch_layer_norm(stream, &mut x, Input::IN_PLACE, Norm::new(0.0))?;
    let ends = [x.slice(..1)?.to_vec()?[0], x.slice(LEN - 1..)?.to_vec()?[0]];
    assert_eq!(ends.map(f32::from), [-1.0 / 32768.0, 32768.0]);
    Ok(())
}

#[test]
fn mistakes_are_refused() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y, mut n) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<f32>(6)?, gpu.zeroed::<i32>(1)?);
    let (wide, tall, point) = (shaped(&[2, 3]), shaped(&[3, 2]), shaped(&[]));
    let rows = Input::new(&x, &wide);
    assert_refused(
        ops.launch_softmax(stream, &mut n, Input::IN_PLACE),
        "a float type, and not i32",
    );
    assert_refused(ops.launch_softmax(stream, &mut y, &n), "the input is i32 and must be f32");
    assert_refused(ops.launch_softmax(stream, &mut y, Input::new(&x, &point)), "has no axis");
    assert_refused(ops.launch_softmax(stream, Output::new(&mut y, &tall), rows), "must be [2, 3]");
    let (mut left, right) = (y.owned_slice(..5)?, y.owned_slice(1..)?);
    assert_refused(ops.launch_softmax(stream, &mut left, &right), "the input overlaps the output");
    let mut normed = |norm| ops.launch_rms_norm(stream, &mut y, rows, norm);
    assert_refused(normed(Norm::new(-1.0)), "epsilon is -1");
    assert_refused(normed(Norm::new(f64::NAN)), "epsilon is NaN");
    assert_refused(normed(Norm::new(0.0).weight(&x)), "the weight's shape [6] cannot be broadcast");
    assert_refused(ops.launch_argmax(stream, &mut y, rows), "must be u32, i32 or i64");
    assert_refused(ops.launch_argmax(stream, &mut n, rows), "must be [2]");
    let endless = Layout::new(&[(1 << 31) + 1], &[0], 0)?;
    assert_refused(
        ops.launch_argmin(stream, &mut n, Input::new(&x, &endless)),
        "make the output i64",
    );
    Ok(())
}

mod offline {
    use super::*;
    use crate::tensors::as_host_code;

    fn operation((op, dtype): (Op, DType)) -> Operation {
        use Operation as O;
        let all = [O::softmax, O::log_softmax, O::layer_norm, O::rms_norm, O::argmax, O::argmin];
        all[op as usize](dtype).unwrap()
    }

    #[test]
    fn the_checker_passes_each_kernel() {
        let chosen = [(Softmax, F32), (LayerNorm, BF16), (Argmin, U8)];
        as_host_code(true, &chosen.map(operation), |bench| {
            for (op, dtype) in chosen {
                check_shapes(bench, op, dtype, 10);
                check_long_rows(bench, op, dtype);
                check_corners(bench, op, dtype, 48);
            }
        });
    }

    #[test]
    fn summaries_are_merged_in_several_passes() {
        let case = Case { weight: None, bias: None, ..Case::of(&[4096 * 512 + 1], Dense) };
        as_host_code(false, &[operation((LayerNorm, F64))], |bench| {
            check(bench, LayerNorm, F64, &case, |i| Float(1e12 + i as f64));
            [48, 4098].into_iter().for_each(|len| check_corners(bench, LayerNorm, F64, len));
        });
    }
}
