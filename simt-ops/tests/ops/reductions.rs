//! What is special to reductions: their shapes, long axes, order and corner values.

use simt::{Result, bf16};
use simt_ops::{DType, Fusion, Input, Layout, Operation, Output, ReduceOp};

use crate::layouts::{Cut, check_reduction};
use crate::reference::Value::{self, Float};
use crate::{BENCH, Bench, in_parallel, scramble, shaped};

/// Axes that are long enough for several blocks to share, twice over to show the counters reset.
pub fn check_long_axes(bench: &Bench, dtypes: [DType; 2]) {
    let folding = |is_flat| [Cut { is_flat, ..Cut::default() }, Cut::default(), Cut::default()];
    let (rows, columns) =
        (folding([false, true, true, true, true]), folding([true, false, true, true, true]));
    let columns_of = |input| [columns[0].clone(), input, Cut::default()];
    let padded = columns_of(Cut { padding: 1, ..Cut::default() });
    let shifted = columns_of(Cut { offset: 1, ..Cut::default() });
    let long = [([2, 140_003], &rows), ([1201, 160], &columns), ([50_001, 3], &columns)];
    // These are large enough for the shortcuts of the unaligned kernels.
    let unaligned = [
        ([4501, 3], &rows),
        ([100, 1101], &rows),
        ([3, 4501], &columns),
        ([701, 37], &shifted),
        ([701, 37], &padded),
        ([9001, 3], &padded),
    ];
    for (shape, cuts) in long.into_iter().chain(unaligned) {
        check_reduction(bench, ReduceOp::Sum, dtypes, &shape, cuts);
    }
}

#[test]
fn long_axes_are_shared_between_blocks() {
    use DType::{F32, I32, I64, U8, U32};
    in_parallel(&[[U8, I64], [U8, U32], [I32, I32], [F32, F32]], |dtypes| {
        check_long_axes(&BENCH, dtypes)
    });
}

/// Blocks add such sums in the word that counts them, which an overflow must leave alone.
pub fn check_wrapping_sums(Bench { gpu, ops, stream }: &Bench) -> Result<()> {
    for shape in [[1201, 160], [1201, 61], [50_001, 3]] {
        let values =
            ndarray::Array2::from_shape_fn(shape, |(i, j)| scramble((i * 160 + j) as u64) as i32);
        let (x, layout) = (gpu.buffer_from_slice(values.as_slice().unwrap())?, shaped(&shape));
        let (x, mut columns, mut all) =
            (Input::new(&x, &layout), gpu.zeroed::<i32>(shape[1])?, gpu.zeroed::<i32>(1)?);
        ops.launch_reduce(stream, ReduceOp::Sum, &mut columns, x, &[0])?;
        ops.launch_reduce_all(stream, ReduceOp::Sum, &mut all, x)?;
        let expected = values.fold_axis(ndarray::Axis(0), 0_i32, |sum, &x| sum.wrapping_add(x));
        assert_eq!(columns.to_vec()?, expected.to_vec());
        assert_eq!(all.to_vec()?, [expected.fold(0_i32, |sum, &x| sum.wrapping_add(x))]);
    }
    Ok(())
}

#[test]
fn long_integer_sums_wrap() -> Result<()> {
    check_wrapping_sums(&BENCH)
}

/// With no tensor to read, there is still only one element to each run.
pub fn check_sum_of_a_scalar(Bench { gpu, ops, stream }: &Bench) -> Result<()> {
    for len in [1, 16] {
        let (sum, mut sums) =
            (Operation::reduce(ReduceOp::Sum, DType::U8, DType::I64)?, gpu.zeroed::<i64>(len)?);
        ops.launch(stream, sum, &mut sums, &[3.into()])?;
        assert_eq!(sums.to_vec()?, vec![3; len]);
    }
    Ok(())
}

#[test]
fn a_scalar_is_summed_once() -> Result<()> {
    check_sum_of_a_scalar(&BENCH)
}

fn fold(op: ReduceOp, dtype: DType, values: &[Value]) -> Value {
    let input = (BENCH.upload(dtype, values.iter().copied()), shaped(&[values.len()]));
    let mut output = BENCH.gpu.zeroed(dtype.size()).unwrap();
    BENCH.launch(
        Operation::reduce(op, dtype, dtype).unwrap(),
        (&mut output, &shaped(&[])),
        &[input],
    );
    Bench::download(dtype, &output)[0]
}

#[test]
fn every_type_has_every_reduction() {
    in_parallel(DType::ALL, |dtype| {
        // All of one sign, so that a wrong identity shows.
        let sign = if matches!(dtype, DType::U8 | DType::U32) { 1 } else { -1 };
        let of = |sign: i128| Vec::from_iter((1..=21).map(|x| Value::of(dtype, sign * x)));
        assert_eq!(fold(ReduceOp::Sum, dtype, &of(sign)), Value::of(dtype, sign * 231));
        assert_eq!(fold(ReduceOp::Min, dtype, &of(1)), Value::of(dtype, 1));
        assert_eq!(fold(ReduceOp::Max, dtype, &of(sign)), Value::of(dtype, (sign * 21).max(sign)));
    });
    // In one test, the two share their kernels on whichever card it is dealt to.
    check_that_nan_wins_and_zeros_are_ordered();
}

fn check_that_nan_wins_and_zeros_are_ordered() {
    in_parallel(&[DType::BF16, DType::F32, DType::F64], |dtype| {
        let bits = |op, values: &[f64]| {
            fold(op, dtype, &Vec::from_iter(values.iter().copied().map(Float))).encode(DType::F64)
        };
        assert_eq!(bits(ReduceOp::Min, &[0.0, -0.0, 0.0]), (-0_f64).to_bits());
        assert_eq!(bits(ReduceOp::Max, &[-0.0, 0.0, -0.0]), 0);
        assert_eq!(bits(ReduceOp::Sum, &[-0.0]), 0);
        let mut values = [1.0; 999];
        values[777] = f64::NAN;
        ReduceOp::ALL.iter().for_each(|&op| assert!(f64::from_bits(bits(op, &values)).is_nan()));
    });
}

#[test]
fn a_sum_is_close_and_has_the_same_bits_every_time() -> Result<()> {
    let Bench { gpu, ops, .. } = &*BENCH;
    let values = Vec::from_iter((0..1_000_003).map(|i| (scramble(i) >> 40) as f32 / 1e6));
    let exact: f64 = values.iter().copied().map(f64::from).sum();
    let (x, mut sums) = (gpu.buffer_from_slice(&values)?, Vec::new());
    for _ in 0..4 {
        sums.push(gpu.zeroed::<f32>(1)?);
        ops.launch_reduce_all(&gpu.stream()?, ReduceOp::Sum, sums.last_mut().unwrap(), &x)?;
    }
    let sums = sums.iter().map(|sum| Ok(sum.to_vec()?[0])).collect::<Result<Vec<_>>>()?;
    assert!((f64::from(sums[0]) / exact - 1.0).abs() < 1e-6, "{sums:?} and {exact}");
    assert_eq!(sums, [sums[0]; 4]);
    Ok(())
}

#[test]
fn halves_are_summed_as_f32() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut sum) = (gpu.buffer_from_slice(&[bf16::ONE; 8192])?, gpu.zeroed::<bf16>(1)?);
    let column = Layout::new(&[4096], &[2], 0)?;
    ops.launch_reduce_all(stream, ReduceOp::Sum, &mut sum, Input::new(&x, &column))?;
    assert_eq!(sum.to_vec()?, [bf16::from_f32(4096.0)]);
    Ok(())
}

#[test]
fn the_output_may_keep_or_drop_the_folded_axes() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, cube) = (gpu.buffer_from_slice(&Vec::from_iter(0..12))?, shaped(&[2, 3, 2]));
    let (x, mut y) = (Input::new(&x, &cube), gpu.zeroed::<i32>(4)?);
    ops.launch_reduce(stream, ReduceOp::Sum, &mut y, x, &[1])?;
    assert_eq!(y.to_vec()?, [6, 9, 24, 27]);
    ops.launch_reduce(
        stream,
        ReduceOp::Max,
        Output::new(&mut y, &shaped(&[2, 2]).transpose(0, 1)?),
        x,
        &[1],
    )?;
    assert_eq!(y.to_vec()?, [4, 10, 5, 11]);
    ops.launch_reduce(stream, ReduceOp::Sum, Output::new(&mut y, &shaped(&[1, 3, 1])), x, &[2, 0])?;
    assert_eq!(y.to_vec()?, [14, 22, 30, 11]);
    ops.launch_reduce(stream, ReduceOp::Sum, &mut y, Input::IN_PLACE, &[])?;
    assert_eq!(y.to_vec()?, [14, 22, 30, 11]);
    ops.launch_reduce(
        stream,
        ReduceOp::Sum,
        &mut y,
        Input::new(&gpu.zeroed::<i32>(0)?, &shaped(&[0, 4])),
        &[0],
    )?;
    assert_eq!(y.to_vec()?, [0; 4]);
    Ok(())
}

#[test]
fn a_fused_reduction_multiplies_matrices() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let matrix = |rows, columns| {
        ndarray::Array2::from_shape_fn((rows, columns), |(i, j)| (i * 7 + j * j) as i32 % 11)
    };
    let (a, b) = (matrix(9, 50), matrix(50, 21));
    let fusion = Fusion::new();
    let [x, y] = fusion.inputs(DType::I32);
    let product = Operation::fused_reduce(ReduceOp::Sum, x * y)?;

    let upload = |matrix: &ndarray::Array2<i32>| gpu.buffer_from_slice(matrix.as_slice().unwrap());
    let (left, right, mut out) = (upload(&a)?, upload(&b)?, gpu.zeroed::<i32>(9 * 21)?);
    let layouts = [shaped(&[9, 50, 1]), shaped(&[50, 21]), shaped(&[9, 1, 21])];
    let inputs = [Input::new(&left, &layouts[0]), Input::new(&right, &layouts[1])];
    ops.launch(stream, product, Output::new(&mut out, &layouts[2]), &inputs)?;
    assert_eq!(out.to_vec()?, a.dot(&b).as_slice().unwrap());
    Ok(())
}

pub fn sum_of_squares_beside_an_unused_input() -> Result<Operation> {
    let fusion = Fusion::new();
    let [_, w] = fusion.inputs(DType::F32);
    Operation::fused_reduce(ReduceOp::Sum, w.sqr())
}

pub fn check_unused_input(Bench { gpu, ops, stream }: &Bench) -> Result<()> {
    let (w, unused) = (gpu.buffer_from_slice(&[1f32, 2.0, 3.0])?, gpu.zeroed::<f32>(12)?);
    for shape in [&[4, 3][..], &[0, 3], &[5]] {
        let (mut total, layout) = (gpu.zeroed::<f32>(1)?, shaped(shape));
        let inputs = [Input::new(&unused, &layout), (&w).into()];
        ops.launch(stream, sum_of_squares_beside_an_unused_input()?, &mut total, &inputs)?;
        assert_eq!(total.to_vec()?, [14.0], "{shape:?}");
    }
    Ok(())
}

#[test]
fn an_unused_input_does_not_shape_a_reduction() -> Result<()> {
    check_unused_input(&BENCH)
}
