//! Matrix products.

mod case;
mod offline;

use simt::{ComputeApi, Error, Result, bf16, f16};
use simt_ops::DType::{BF16, F16, F32, F64};
use simt_ops::{DType, Input, Layout, Matmul, Operation, Output, UnaryOp};

use crate::reference::{Value, ulp};
use crate::{BENCH, Bench, in_parallel, scramble, shaped};
use case::*;

const FORMS: &[Form] = &[Rows, Columns, Padded, Odd, Backwards];

/// An interpreted card is slow, and so is its compiler, so it gets a share of the cases unless
/// all are asked for.
fn is_interpreted() -> bool {
    let is_set = |name| std::env::var_os(name).is_some();
    is_set("SIMT_MOCK_GPUS") && !is_set("SIMT_TEST_ALL_AMD")
}

/// On Hopper, 16-bit products have two sets of kernels.
fn kinds() -> Vec<Kind> {
    let mut kinds = Vec::from([F16, BF16, F32, F64].map(Kind::of));
    kinds.push(Kind(F16, F32, Matmul::new(), UnaryOp::Relu));
    if BENCH.gpu.api() == ComputeApi::Cuda {
        kinds.extend(
            [F16, BF16]
                .map(|dtype| Kind(dtype, dtype, Matmul::new().without_wgmma(), UnaryOp::Copy)),
        );
        kinds.push(Kind(F32, F32, Matmul::new().allow_tf32(), UnaryOp::Copy));
    }
    kinds
}

/// The interpreted cards each run this, since each has matrix instructions of its own.
#[test]
fn on_each_card_the_matrix_instructions_are_right() {
    let kind = Kind::of(BF16);
    kind.check(&BENCH, &Case::new([13, 21, 200], [Rows, Columns]));
    kind.check(&BENCH, &Case::new([72, 40, 104], [Rows, Rows]).fused(Rows));
}

#[test]
fn few_rows_are_right() {
    let kinds = if is_interpreted() { vec![Kind::of(F16)] } else { kinds() };
    in_parallel(&kinds, |kind| {
        let wide = (!is_interpreted()).then(|| wide_skinny_case(&BENCH));
        skinny_cases().iter().chain(&wide).for_each(|case| kind.check(&BENCH, case));
    });
}

#[test]
fn tiles_are_right_in_each_layout() {
    if is_interpreted() {
        Kind::of(F16).check(&BENCH, &large_tile_case(&BENCH, [Columns, Columns]));
        return Kind::of(F32)
            .check(&BENCH, &Case::new([24, 72, 44], [Columns, Columns]).fused(Odd));
    }
    in_parallel(&kinds(), |kind| {
        for forms in LAYOUTS {
            kind.check(&BENCH, &small_tile_case(forms));
            if BENCH.gpu.api() != ComputeApi::Cpu {
                kind.check(&BENCH, &large_tile_case(&BENCH, forms));
            }
        }
        kind.check(&BENCH, &Case::new([131, 133, 19], [Odd, Backwards]).fused(Columns));
    });
}

#[test]
fn random_shapes_and_layouts_are_right() {
    if is_interpreted() {
        // These layouts are all packed, so they share their few kernels.
        return for_random_cases(6, &[Odd, Backwards], |case| Kind::of(BF16).check(&BENCH, case));
    }
    in_parallel(&kinds(), |kind| for_random_cases(40, FORMS, |case| kind.check(&BENCH, case)));
}

/// Returns a product of random fractions, with the exact one and the sum of its terms' sizes.
fn of_fractions(
    bench: &Bench,
    Kind(dtype, out_type, matmul, _): Kind,
    [m, n, k]: [usize; 3],
) -> Vec<[f64; 3]> {
    let number = |value| if let Value::Float(x) = value { x } else { unreachable!() };
    let fraction =
        |seed| Value::Float(scramble(seed as u64) as f64 / 2f64.powi(63) - 1.0).cast(dtype);
    let values = Vec::from_iter((0..(m + n) * k).map(fraction));
    let (both, mut out) =
        (bench.upload(dtype, values.clone()), bench.gpu.zeroed(m * n * out_type.size()).unwrap());
    let (a, b, c) =
        (shaped(&[m, k]), Layout::new(&[k, n], &[1, k as isize], m * k).unwrap(), shaped(&[m, n]));
    let [a, b] = [&a, &b].map(|layout| Input::from_bytes(&both, dtype, layout).unwrap());
    bench
        .ops
        .launch_matmul_with(
            &bench.stream,
            matmul,
            Output::from_bytes(&mut out, out_type, &c).unwrap(),
            a,
            b,
        )
        .unwrap();
    let compare = |(index, got)| {
        let terms = (0..k).map(|along| {
            number(values[index / n * k + along]) * number(values[(m + index % n) * k + along])
        });
        [number(got), terms.clone().sum(), terms.map(f64::abs).sum()]
    };
    Bench::download(out_type, &out).into_iter().enumerate().map(compare).collect()
}

#[test]
fn fractions_are_within_the_bound_and_the_same_on_every_run() {
    let kinds = if is_interpreted() { vec![Kind::of(F32)] } else { kinds() };
    in_parallel(&kinds, |kind| {
        let is_tf32 = kind.operation().to_string().ends_with("tf32");
        let unit = ulp(if kind.0 == F64 { F64 } else { F32 }, 1.0);
        for sizes @ [.., k] in [[20, 24, 40], [1, 9, 1104]] {
            let results = of_fractions(&BENCH, kind, sizes);
            for &[got, exact, size] in &results {
                let bound = (k as f64 * unit + if is_tf32 { 2f64.powi(-10) } else { 0.0 }) * size;
                assert!(
                    (got - exact).abs() <= bound + ulp(kind.1, exact),
                    "{kind:?}: {got} for {exact}"
                );
            }
            assert_eq!(results, of_fractions(&BENCH, kind, sizes));
        }
    });
}

#[test]
fn an_activation_comes_between_the_bias_and_the_residual() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, weights) =
        (gpu.buffer_from_slice(&[1f32, 2.0, 0.0, 0.0])?, gpu.buffer_from_slice(&[0.5f32; 8])?);
    let (bias, residual) =
        (gpu.buffer_from_slice(&[-2f32, -4.0])?, gpu.buffer_from_slice(&[10f32])?);
    let (mut y, transposed) = (gpu.zeroed::<f32>(2)?, shaped(&[2, 4]).transpose(0, 1)?);
    let matmul =
        Matmul::new().scale(2.0).bias(&bias).activation(UnaryOp::GeluErf).residual(&residual);
    ops.launch_matmul_with(stream, matmul, &mut y, &x, Input::new(&weights, &transposed))?;
    for (got, expected) in y.to_vec()?.into_iter().zip([10.841345, 9.841345]) {
        assert!((got - expected).abs() < 1e-5, "{got}");
    }
    Ok(())
}

#[test]
fn vectors_are_a_row_and_a_column_and_a_nan_stays_in_its_own() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let matrix = gpu.buffer_from_slice(&[1.0, 2.0, 3.0, 4.0, 5.0, f32::NAN].map(f16::from_f32))?;
    let (vector, layout) =
        (gpu.buffer_from_slice(&[1.0, 10.0, 100.0].map(f16::from_f32))?, shaped(&[2, 3]));
    let mut y = gpu.zeroed::<f16>(3)?;
    let shown = |y: &simt::GpuBuffer<f16>| y.to_vec().map(|values| format!("{values:?}"));
    ops.launch_matmul(stream, y.slice_mut(..2)?, Input::new(&matrix, &layout), &vector)?;
    assert_eq!(shown(&y)?, "[321.0, NaN, 0.0]");
    ops.launch_matmul(stream, &mut y, vector.slice(..2)?, Input::new(&matrix, &layout))?;
    assert_eq!(shown(&y)?, "[41.0, 52.0, NaN]");
    ops.launch_matmul(
        stream,
        Output::new(&mut y, &shaped(&[])),
        vector.slice(..2)?,
        vector.slice(1..)?,
    )?;
    assert_eq!(shown(&y)?, "[1010.0, 52.0, NaN]");
    Ok(())
}

#[test]
fn a_graph_keeps_its_scratch_memory() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    // An odd k is packed, and a long one is split.
    const K: usize = 16_385;
    let (mut x, mut y) = (gpu.zeroed::<f16>(K)?, gpu.zeroed::<f16>(1)?);
    let ones = gpu.buffer_from_slice(&vec![f16::ONE; K])?;
    let graph = gpu.capture(|stream| ops.launch_matmul(stream, &mut y, &x, &ones))?;
    for turn in 1..4 {
        x.slice_mut(K - turn..)?.fill(f16::ONE)?;
        let others =
            [gpu.buffer_from_slice(&vec![7u16; K + 63])?, gpu.buffer_from_slice(&[7u16; 4])?];
        graph.replay_on(stream)?;
        assert_eq!(y.to_vec()?, [f16::from_f32(turn as f32)]);
        for other in others {
            assert!(other.to_vec()?.iter().all(|&element| element == 7));
        }
    }
    Ok(())
}

#[test]
fn what_cannot_be_multiplied_is_refused() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y, halves) =
        (gpu.zeroed::<f32>(12)?, gpu.zeroed::<f32>(12)?, gpu.zeroed::<bf16>(12)?);
    #[track_caller]
    fn says(outcome: Result<()>, words: &str) {
        assert!(
            matches!(&outcome, Err(error @ Error::InvalidArgument { .. }) if error.to_string().contains(words)),
            "{outcome:?}"
        );
    }
    let shapes: [(&[usize], &[usize], _); 5] = [
        (&[3, 4], &[3, 4], "the shapes [3, 4] and [3, 4] cannot be multiplied"),
        (&[], &[1], "the shapes [] and [1] cannot"),
        (&[2, 2, 2], &[3, 2, 2], "[2] and [3] cannot be broadcast"),
        (&[3, 4], &[4, 3], "the output's shape is [12], and must be [3, 3]"),
        (&[3, 5], &[5, 4], "`a` has shape [3, 5]"),
    ];
    for (a, b, words) in shapes {
        says(
            ops.launch_matmul(
                stream,
                &mut y,
                Input::new(&x, &shaped(a)),
                Input::new(&x, &shaped(b)),
            ),
            words,
        );
    }
    let (square, repeating) = (shaped(&[2, 2]), Layout::new(&[2, 2], &[1, 1], 0)?);
    let (a, shared) = (Input::new(&x, &square), y.owned_slice(1..)?);
    let mut with =
        |matmul, b| ops.launch_matmul_with(stream, matmul, Output::new(&mut y, &square), a, b);
    says(with(Matmul::new(), Input::new(&halves, &square)), "`b` is bf16 and must be f32");
    says(with(Matmul::new(), 2f32.into()), "`b` is a scalar");
    says(with(Matmul::new(), Input::IN_PLACE), "`b` overlaps the output");
    says(with(Matmul::new().bias(&x), a), "the bias's shape [12] cannot be broadcast to [2, 2]");
    says(
        with(Matmul::new().residual(Input::new(&shared, &square)), a),
        "the residual overlaps the output",
    );
    says(
        ops.launch_matmul(stream, Output::new(&mut y, &repeating), a, a),
        "the output overlaps itself",
    );
    says(
        Operation::matmul(DType::I32).map(drop),
        "matrices of i32 into i32: the operands must be floats",
    );
    says(Matmul::new().operation(F32, F16).map(drop), "matrices of f32 into f16");
    says(ops.launch(stream, Operation::matmul(F32)?, &mut y, &[a, a]), "it has a call of its own");
    Ok(())
}

/// Each of Hopper's tiles goes round its ring many times, and takes several tiles in turn.
#[test]
#[ignore = "needs a card"]
fn large_products_are_right() {
    let kinds = [
        Kind::of(BF16),
        Kind(F16, F16, Matmul::new().without_wgmma(), UnaryOp::Copy),
        Kind::of(F32),
    ];
    let plain = |sizes| Case::new(sizes, LAYOUTS[0]);
    let fused =
        [[2120, 1528, 72], [1096, 1304, 136], [520, 264, 712]].map(|s| plain(s).fused(Rows));
    let cases = [&fused[..], &[[1032, 6664, 40], [511, 513, 317]].map(plain)].concat();
    let pairs = Vec::from_iter(cases.iter().flat_map(|case| kinds.map(|kind| (kind, case))));
    in_parallel(&pairs, |(kind, case)| kind.check_layouts(&BENCH, case, &LAYOUTS));
}

/// Plain loops would take minutes at the size where Hopper's blocks work in pairs, so the kernels
/// that the test above holds to them stand in.
#[test]
#[ignore = "needs a card"]
fn pairs_of_blocks_give_what_other_kernels_do() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let [m, n, k] = [4000, 4072, 2056];
    let numbers = [-2.0, -1.0, 0.0, 1.0, 2.0].map(f16::from_f32);
    let values = gpu.buffer_from_slice(&Vec::from_iter(
        (0..n * k).map(|i| numbers[scramble(i as u64) as usize % 5]),
    ))?;
    let both_ways = |[rows, columns]: [usize; 2]| {
        [shaped(&[rows, columns]), shaped(&[columns, rows]).transpose(0, 1).unwrap()]
    };
    for (a, b) in both_ways([m, k]).iter().flat_map(|a| both_ways([k, n]).map(|b| (a, b))) {
        let [paired, other] = [Matmul::new(), Matmul::new().without_wgmma()].map(|matmul| {
            let mut out = gpu.zeroed::<u8>(2 * m * n)?;
            let layout = shaped(&[m, n]);
            let (left, right) = (Input::new(&values, a), Input::new(&values, &b));
            ops.launch_matmul_with(
                stream,
                matmul,
                Output::from_bytes(&mut out, F16, &layout)?,
                left,
                right,
            )?;
            out.to_vec()
        });
        assert!(paired? == other?, "{a:?} by {b:?}");
    }
    Ok(())
}

#[test]
#[ignore = "needs a card with 20 GB"]
fn operands_may_have_over_2_to_the_32_elements() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    const SIDE: usize = (1 << 16) + 8;
    let steps = Vec::from_iter(
        (0..SIDE * 8).map(|i| f16::from_f32(f32::from(i % 8 == 0) * (i / 8 % 5) as f32)),
    );
    let (steps, mut square) = (gpu.buffer_from_slice(&steps)?, gpu.zeroed::<f16>(SIDE * SIDE)?);
    let tall = shaped(&[SIDE, 8]);
    ops.launch_matmul(
        stream,
        &mut square,
        Input::new(&steps, &tall),
        Input::new(&steps, &tall.transpose(0, 1)?),
    )?;

    // Element (i, j) is now (i mod 5) (j mod 5), so a row's sum tells which row it is.
    let (whole, row_sum) = (shaped(&[SIDE, SIDE]), (0..SIDE).map(|j| (j % 5) as f32).sum::<f32>());
    for (rows, layout) in
        [(1, whole.clone()), (1, whole.transpose(0, 1)?), (8, whole.transpose(0, 1)?), (24, whole)]
    {
        let (ones, mut sums) =
            (gpu.buffer_from_slice(&vec![f16::ONE; rows * SIDE])?, gpu.zeroed::<f32>(rows * SIDE)?);
        ops.launch_matmul(
            stream,
            &mut sums,
            Input::new(&ones, &shaped(&[rows, SIDE])),
            Input::new(&square, &layout),
        )?;
        assert!(
            sums.to_vec()?
                .iter()
                .enumerate()
                .all(|(i, &sum)| sum == (i % SIDE % 5) as f32 * row_sum)
        );
    }
    Ok(())
}
