//! Offsets and counts that 32 bits cannot hold, and sweeps that only a GPU has time for.

use std::f64::consts::LN_2;

use simt::{ComputeApi, Result};
use simt_ops::{BinaryOp, DType, Fusion, Input, Layout, Operation, Output, ReduceOp, UnaryOp};

use crate::reference::{Bound, Value, unary_bound};
use crate::{BENCH, Bench, in_parallel, shaped};

/// Two small matrices that lie over 2^31 elements apart, of which only they are ever touched.
pub fn check_distant_rows(Bench { gpu, ops, stream }: &Bench) -> Result<()> {
    const APART: usize = (1 << 31) + 3;
    let values = Vec::from_iter((0..2 * 40 * 33).map(|i| (i % 251) as u8));
    let at = |pair: usize, row: usize, column: usize| values[(pair * 40 + row) * 33 + column];
    // SAFETY: only the elements of `distant` are read, and they are written first.
    let mut far = unsafe { gpu.uninit::<u8>(APART + 40 * 33)? };
    let (near, mut back) = (gpu.buffer_from_slice(&values)?, gpu.zeroed::<u8>(values.len())?);
    let (distant, close) =
        (Layout::new(&[2, 40, 33], &[APART as isize, 33, 1], 0)?, shaped(&[2, 40, 33]));
    ops.launch_binary(
        stream,
        BinaryOp::Sub,
        Output::new(&mut far, &distant),
        Input::new(&near, &close),
        0,
    )?;
    assert_eq!(far.slice(APART..)?.to_vec()?, values[40 * 33..]);

    ops.launch_binary(
        stream,
        BinaryOp::Sub,
        &mut back,
        Input::new(&far, &distant.transpose(1, 2)?),
        0,
    )?;
    let transposed = (0..values.len()).map(|i| at(i / (40 * 33), i % 40, i / 40 % 33));
    assert_eq!(back.to_vec()?, Vec::from_iter(transposed));

    let mut sums = gpu.zeroed::<i64>(40)?;
    ops.launch_reduce(stream, ReduceOp::Sum, &mut sums, Input::new(&far, &distant), &[0, 2])?;
    let of_row = |row| (0..66).map(|i| i64::from(at(i / 33, row, i % 33))).sum::<i64>();
    assert_eq!(sums.to_vec()?, Vec::from_iter((0..40).map(of_row)));
    ops.launch_reduce(
        stream,
        ReduceOp::Sum,
        sums.slice_mut(..33)?,
        Input::new(&far, &distant),
        &[0, 1],
    )?;
    let of_column = |column| (0..80).map(|i| i64::from(at(i / 40, i % 40, column))).sum::<i64>();
    assert_eq!(sums.slice(..33)?.to_vec()?, Vec::from_iter((0..33).map(of_column)));
    Ok(())
}

#[test]
fn offsets_beyond_31_bits_take_the_wide_kernels() -> Result<()> {
    let bench = Bench::fresh();
    check_distant_rows(&bench)?;
    for variant in ["strided_64bit", "tiled_64bit", "rows_64bit", "columns_64bit"] {
        assert_eq!(bench.has_used(variant), bench.gpu.api() != ComputeApi::Cpu, "{variant}");
    }
    Ok(())
}

#[test]
#[ignore = "needs 9 GB of memory, and a GPU's speed"]
fn more_than_two_to_the_32_elements_work() -> Result<()> {
    const ROWS: usize = 65_539;
    const COLUMNS: usize = 65_541;
    let Bench { gpu, ops, stream } = &*BENCH;
    let of_row = Vec::from_iter((0..ROWS).map(|i| (i % 101) as u8));
    let of_column = Vec::from_iter((0..COLUMNS).map(|j| (j % 103) as u8));
    let (rows, columns) = (gpu.buffer_from_slice(&of_row)?, gpu.buffer_from_slice(&of_column)?);
    let (mut x, mut y) = (gpu.zeroed::<u8>(ROWS * COLUMNS)?, gpu.zeroed::<u8>(ROWS * COLUMNS)?);
    let (matrix, turned) = (shaped(&[ROWS, COLUMNS]), shaped(&[COLUMNS, ROWS]));

    ops.launch_binary(
        stream,
        BinaryOp::Add,
        &mut x,
        Input::new(&rows, &shaped(&[ROWS, 1])),
        &columns,
    )?;
    ops.launch_binary(stream, BinaryOp::Add, &mut x, Input::IN_PLACE, 1)?;
    ops.launch_unary(stream, UnaryOp::Copy, &mut y, Input::new(&x, &matrix.transpose(0, 1)?))?;
    for j in [0, COLUMNS / 2, COLUMNS - 1] {
        let expected = Vec::from_iter(of_row.iter().map(|i| i + of_column[j] + 1));
        assert!(y.slice(j * ROWS..(j + 1) * ROWS)?.to_vec()? == expected, "row {j}");
    }

    let total: i64 = of_row.iter().copied().map(i64::from).sum();
    let expected =
        Vec::from_iter(of_column.iter().map(|&j| total + ROWS as i64 * i64::from(j + 1)));
    let mut sums = gpu.zeroed::<i64>(COLUMNS)?;
    for (input, axis) in [(Input::new(&x, &matrix), 0), (Input::new(&y, &turned), 1)] {
        sums.fill(0)?;
        ops.launch_reduce(stream, ReduceOp::Sum, &mut sums, input, &[axis])?;
        assert!(sums.to_vec()? == expected, "along axis {axis}");
    }
    ops.launch_reduce_all(stream, ReduceOp::Sum, sums.slice_mut(..1)?, &y)?;
    assert_eq!(sums.to_vec()?[0], expected.iter().sum());
    Ok(())
}

/// The greatest error of an f32 function as a share of its bound, with its f64 twin as the reference.
fn share_of_bound(op: UnaryOp) -> Result<Operation> {
    let fusion = Fusion::new();
    let x = fusion.input(DType::F32);
    let wide = x.cast(DType::F64);
    let (got, exact) = (x.unary(op).cast(DType::F64), wide.unary(op));
    let exponent = (exact.abs().log() / LN_2 + 1e-12).floor().maximum(-126);
    let [Bound { ulps, absolute }, at_minus_one] =
        [0.0, -1.0].map(|x| unary_bound(op, DType::F32, Value::Float(x)));
    let ulps = ulps + (at_minus_one.ulps - ulps) * (-wide).relu().minimum(40).pow(3);
    let share = (got - exact).abs() / (ulps * ((exponent - 23) * LN_2).exp() + absolute);
    Operation::fused_reduce(ReduceOp::Max, exact.abs().lt(3.4e38).select(share, 0))
}

#[test]
#[ignore = "needs 16 GB of memory, and a GPU's speed"]
fn every_f32_is_within_the_bounds() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let low = gpu.buffer_from_slice(&Vec::from_iter(0..1_u32 << 16))?;
    let high = gpu.buffer_from_slice(&Vec::from_iter((0..1_u32 << 16).map(|i| i << 16)))?;
    let mut bits = gpu.zeroed::<u32>(1 << 32)?;
    ops.launch_binary(
        stream,
        BinaryOp::Add,
        &mut bits,
        Input::new(&high, &shaped(&[1 << 16, 1])),
        &low,
    )?;
    let floats = bits.cast::<f32>()?;
    let is_inexact = |op: &UnaryOp| unary_bound(*op, DType::F32, Value::Float(0.0)).ulps > 0.0;
    in_parallel(&Vec::from_iter(UnaryOp::ALL.iter().copied().filter(is_inexact)), |op| {
        let mut worst = gpu.zeroed::<f64>(1).unwrap();
        ops.launch(stream, share_of_bound(op).unwrap(), &mut worst, &[(&floats).into()]).unwrap();
        let worst = worst.to_vec().unwrap()[0];
        println!("{op} reaches {worst:.2} of its bound");
        assert!(worst > 0.0 && worst <= 1.0, "{op}: {worst}");
    });
    Ok(())
}
