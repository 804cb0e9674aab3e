//! Scans against a loop.

use proptest::prelude::*;
use simt::{ComputeApi, Result};
use simt_ops::DType::{self, BF16, F16, F32, F64, I32, I64, U8, U32};
use simt_ops::ReduceOp::{self, Max, Min, Sum};
use simt_ops::ScanKind::{self, Exclusive, Inclusive};
use simt_ops::{BinaryOp, Input, Output};

use super::{long, noise};
use crate::reference::{Bound, CORRECTLY_ROUNDED, Value, binary, range};
use crate::tensors::Placing::{self, Dense, Padded, Reversed, Shifted, Transposed};
use crate::tensors::{Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, in_parallel, scramble, shaped};

pub type Scan = (ReduceOp, DType, DType);

#[derive(Clone, Debug)]
struct Case {
    kind: ScanKind,
    shape: Vec<usize>,
    axis: Option<usize>,
    from: Placing,
    /// With none it is in place, if the types allow.
    to: Option<Placing>,
}

fn run(bench: &Bench, (op, from, to): Scan, case: &Case, values: &[Value]) -> Vec<Value> {
    let mut x = Placed::new(bench, from, case.from.layout(&case.shape), values);
    let mut y = Placed::new(bench, to, case.to.unwrap_or(Dense).layout(&case.shape), &[]);
    let is_in_place = case.to.is_none() && from == to;
    let (output, input) =
        if is_in_place { (x.output(), Input::IN_PLACE) } else { (y.output(), x.input()) };
    let Bench { ops, stream, .. } = bench;
    match case.axis {
        Some(axis) => ops.launch_scan(stream, op, case.kind, output, input, axis).unwrap(),
        None => ops.launch_scan_all(stream, op, case.kind, output, input).unwrap(),
    }
    if is_in_place { x.values() } else { y.values() }
}

fn check_values(bench: &Bench, scan @ (op, _, to): Scan, case: &Case, values: &[Value]) {
    let got = run(bench, scan, case, values);
    let (len, step) = case.axis.map_or((values.len(), 1), |axis| {
        (case.shape[axis], case.shape[axis + 1..].iter().product())
    });
    let (combiner, identity) = match op {
        Sum => (BinaryOp::Add, 0.0),
        Min => (BinaryOp::Minimum, f64::INFINITY),
        _ => (BinaryOp::Maximum, f64::NEG_INFINITY),
    };
    // Each element's running total, and that of the sizes.
    let mut through: Vec<(Value, f64)> = Vec::new();
    for (index, value) in values.iter().map(|value| value.cast(to)).enumerate() {
        let is_first = index / step % len == 0;
        let before =
            if is_first { (Value::Float(identity).cast(to), 0.0) } else { through[index - step] };
        let size = if let Value::Float(x) = value { x.abs() } else { 0.0 };
        through.push((binary(combiner, to, before.0, value), before.1 + size));
        let (exact, sizes) = if case.kind == Inclusive { through[index] } else { before };
        let epsilon = if to == F64 { f64::EPSILON } else { f32::EPSILON.into() } / 2.0;
        let of_sum = Bound { ulps: 0.5, absolute: (128 + len / 32) as f64 * epsilon * sizes };
        let bound = if op == Sum { of_sum } else { CORRECTLY_ROUNDED };
        let got = got[index];
        assert!(
            got.is_within(to, exact, bound),
            "{got:?} for {exact:?} at {index}: {scan:?} {case:?}"
        );
    }
}

/// Minima and maxima drift, so that every tile has a result of its own.
fn check(bench: &Bench, scan @ (op, from, _): Scan, case: &Case) {
    let len = case.shape.iter().product::<usize>();
    let (low, high) = if from.is_float() { (-30_000, 30_000) } else { range(from) };
    let value = |index: usize| {
        let (jitter, drift) =
            (scramble(index as u64) % 64, (high - low - 64) * index as i128 / len as i128);
        match op {
            Sum => Value::Float(jitter as f64 / 63.0 - 0.45).cast(from),
            Min => Value::of(from, high - drift - i128::from(jitter)),
            _ => Value::of(from, low + drift + i128::from(jitter)),
        }
    };
    let is_wrapping = op == Sum && !from.is_float();
    let values = if is_wrapping { noise(from, len) } else { (0..len).map(value).collect() };
    check_values(bench, scan, case, &values);
}

pub fn check_shapes(bench: &Bench, scan: Scan, cases: u32) {
    let extents = prop::sample::select(&[0, 1, 1, 2, 2, 3, 3, 5, 5, 16, 37, 131][..]);
    let shapes = prop::collection::vec(extents, 0..4)
        .prop_filter("too large", |shape| shape.iter().product::<usize>() < 3000);
    let choices = (shapes, 0..4_usize, any::<bool>(), placings(), prop::option::of(placings()));
    for_cases(cases, choices, |(shape, axis, is_inclusive, from, to)| {
        let (axis, kind) = (
            (axis < shape.len()).then_some(axis),
            if is_inclusive { Inclusive } else { Exclusive },
        );
        check(bench, scan, &Case { kind, shape, axis, from, to });
    });
    for (shape, axis, kind) in [([3, 301], 1, Exclusive), ([150, 35], 0, Inclusive)] {
        check(
            bench,
            scan,
            &Case { kind, shape: shape.into(), axis: Some(axis), from: Dense, to: None },
        );
    }
}

pub fn check_long_rows(bench: &Bench, scan: Scan, len: usize) {
    let cases: [(&[usize], _, _, _, _); 4] = [
        (&[len], None, Inclusive, Dense, None),
        (&[2, len / 2], Some(1), Exclusive, Shifted, Some(Reversed)),
        (&[len / 2, 2], Some(0), Inclusive, Dense, None),
        (&[7, len / 14], None, Exclusive, Transposed, Some(Padded)),
    ];
    for (shape, axis, kind, from, to) in cases {
        check(bench, scan, &Case { kind, shape: shape.into(), axis, from, to });
    }
}

/// Each row is a few of the special values.
pub fn check_special_values(bench: &Bench, scan @ (_, from, _): Scan) {
    let special = [0.0, -0.0, 1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
    let value = |i: usize| Value::Float(special[i / 3 / 6_usize.pow(i as u32 % 3) % 6]).cast(from);
    let case = Case { kind: Inclusive, shape: vec![216, 3], axis: Some(1), from: Dense, to: None };
    check_values(bench, scan, &case, &Vec::from_iter((0..648).map(value)));
}

#[test]
fn scans_are_right_for_any_shape() {
    let mut scans = vec![(Sum, U32, U32), (Max, U8, F16)];
    if BENCH.gpu.api() != ComputeApi::Hip {
        scans = ReduceOp::ALL
            .iter()
            .flat_map(|&op| DType::ALL.iter().map(move |&t| (op, t, t)))
            .collect();
        scans.extend([(Sum, U8, I64), (Sum, BF16, F32), (Min, F64, I32), (Max, I64, F16)]);
    }
    in_parallel(&scans, |scan| {
        check_shapes(&BENCH, scan, 24);
        check_special_values(&BENCH, scan);
    });
}

#[test]
fn scans_of_long_rows_are_right() {
    for scan in [(Sum, U32, U32), (Min, F64, F64)] {
        check_long_rows(&BENCH, scan, long(&BENCH));
    }
}

/// Past 32 tiles, a GPU's totals pass through the second level.
#[test]
fn a_scan_of_floats_gives_the_same_bits_every_time() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let values = Vec::from_iter((0..250_007).map(|i| (scramble(i) % 1000) as f32 / 999.0));
    let (x, mut y) = (gpu.buffer_from_slice(&values)?, gpu.zeroed::<f32>(values.len())?);
    let mut scan =
        || ops.launch_scan_all(stream, Sum, Inclusive, &mut y, &x).and_then(|()| y.to_vec());
    let (first, mut exact) = (scan()?, 0.0);
    for (&got, &value) in first.iter().zip(&values) {
        exact += f64::from(value);
        assert!((f64::from(got) - exact).abs() <= 1e-6 * exact, "{got} for {exact}");
    }
    assert!(scan()? == first && scan()? == first);
    Ok(())
}

#[test]
fn scans_refuse_bad_operands() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<f32>(6)?);
    let (wide, tall) = (shaped(&[2, 3]), shaped(&[3, 2]));
    let scan = |output, x, axis| ops.launch_scan(stream, Sum, Inclusive, output, x, axis);
    let rows = Input::new(&x, &wide);
    let (mut left, right, mut other) =
        (y.owned_slice(..5)?, y.owned_slice(1..)?, y.owned_slice(..)?);
    assert_refused(
        scan(Output::from(&mut y), rows, 2),
        "scan_sum_f32: the shape [2, 3] has no axis 2",
    );
    assert_refused(scan(Output::new(&mut other, &tall), rows, 0), "must be [2, 3]");
    assert_refused(scan((&mut left).into(), (&right).into(), 0), "the input overlaps the output");
    Ok(())
}
