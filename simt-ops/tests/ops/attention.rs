//! Attention, against the textbook formula in `f64`.

use proptest::prelude::*;
use simt::{Error, Result, bf16};
use simt_ops::DType::{self, BF16, F16, F32};
use simt_ops::{Attention, Input, Operation, Output};

use crate::reference::Value::Float;
use crate::tensors::Placing::{self, Dense, Padded};
use crate::tensors::{Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, scramble, shaped};

#[derive(Clone, Debug)]
struct Case {
    /// Those of keys, and those of the query that share each.
    heads: [usize; 2],
    /// Queries and keys.
    tokens: [usize; 2],
    /// A key's and a value's.
    lens: [usize; 2],
    /// Each sequence of the batch has one, or uses every key.
    lengths: Vec<Option<u32>>,
    is_causal: bool,
    scale: Option<f64>,
    /// Of the output, the query, the key and the value.
    placings: [Placing; 4],
}

impl Case {
    fn of(heads: [usize; 2], tokens: [usize; 2], lens: [usize; 2]) -> Self {
        let (lengths, placings) = (vec![None], [Dense; 4]);
        Self { heads, tokens, lens, lengths, is_causal: true, scale: None, placings }
    }
}

fn dot(a: &[f64], b: &[f64], term: fn(f64) -> f64) -> f64 {
    a.iter().zip(b).map(|(a, b)| term(a * b)).sum()
}

/// Returns each exact result of one query, with the bound that docs/attention.md gives it.
fn reference(dtype: DType, scale: f64, query: &[f64], seen: &[[&[f64]; 2]]) -> Vec<[f64; 2]> {
    let scores = Vec::from_iter(seen.iter().map(|[key, _]| scale * dot(query, key, |x| x)));
    let most = scores.iter().copied().fold(f64::MIN, f64::max);
    let total: f64 = scores.iter().map(|score| (score - most).exp()).sum();
    let reach =
        seen.iter().map(|[key, _]| scale.abs() * dot(query, key, f64::abs)).fold(0.0, f64::max);
    let rounding =
        0.5f64.powi([7, 10, 23][[BF16, F16, F32].iter().position(|&it| it == dtype).unwrap()]);
    let relative =
        rounding + (seen.len() as f64 + (query.len() + 4) as f64 * reach) * 0.5f64.powi(22);
    let weights = Vec::from_iter(scores.iter().map(|score| (score - most).exp() / total));
    let result = |column: usize| {
        let values = Vec::from_iter(seen.iter().map(|[_, value]| value[column]));
        [
            dot(&weights, &values, |x| x),
            relative * values.iter().fold(0.0, |most, x| x.abs().max(most)),
        ]
    };
    (0..seen.first().map_or(0, |[_, value]| value.len())).map(result).collect()
}

fn check(bench: &Bench, dtype: DType, case: &Case) {
    let Case { heads: [shared, group], tokens: [queries, keys], lens: [len, value_len], .. } =
        *case;
    let lengths = Vec::from_iter(case.lengths.iter().map(|length| length.unwrap_or(keys as u32)));
    let shapes = [
        [group * shared, queries, value_len],
        [group * shared, queries, len],
        [shared, keys, len],
        [shared, keys, value_len],
    ];
    let [(mut y, _), query, key, value] = [0, 1, 2, 3].map(|tensor| {
        let [heads, tokens, len] = shapes[tensor];
        // What lies past a length must not be read.
        let element = |i: usize| match tensor < 2
            || i / len % tokens < lengths[i / len / tokens / heads] as usize
        {
            true => (scramble((4 * i + tensor) as u64) % 255) as f64 / 64.0 - 127.0 / 64.0,
            false => f64::NAN,
        };
        let values = Vec::from_iter((0..lengths.len() * heads * tokens * len).map(element));
        let layout = case.placings[tensor].layout(&[lengths.len(), heads, tokens, len]);
        (
            Placed::new(bench, dtype, layout, &Vec::from_iter(values.iter().map(|&x| Float(x)))),
            values,
        )
    });
    let on_device = bench.gpu.buffer_from_slice(&lengths).unwrap();
    let mut how = case.scale.iter().fold(Attention::new(), |how, &scale| how.scale(scale));
    if case.is_causal {
        how = how.causal();
    }
    if case.lengths.iter().any(Option::is_some) {
        how = how.lengths(&on_device);
    }
    let [q, k, v] = [&query, &key, &value].map(|(placed, _)| placed.input());
    bench.ops.launch_attention(&bench.stream, y.output(), q, k, v, how).unwrap();

    let scale = case.scale.unwrap_or((len.max(1) as f64).sqrt().recip());
    for (row, found) in y.values().chunks(value_len.max(1)).enumerate() {
        let (head, later) = (row / queries / group, queries - 1 - row % queries);
        let count = (lengths[head / shared] as usize).saturating_sub(if case.is_causal {
            later
        } else {
            0
        });
        let pair = |at| [&key.1[at * len..][..len], &value.1[at * value_len..][..value_len]];
        let seen = Vec::from_iter((head * keys..).take(count).map(pair));
        let mut expected = reference(dtype, scale, &query.1[row * len..][..len], &seen);
        expected.resize(value_len, [0.0; 2]);
        for (found, [exact, bound]) in found.iter().zip(expected) {
            let is_near = matches!(found, Float(x) if (x - exact).abs() <= bound);
            assert!(is_near, "{found:?} for {exact} in row {row} of {dtype} {case:?}");
        }
    }
}

/// Heads of up to `head` numbers, with few rows and with many. Each has several steps of keys.
fn check_tiles(bench: &Bench, dtype: DType, head: usize) {
    let step = 8192 / head;
    let cases = [
        Case {
            lengths: vec![Some(4 * step as u32 + 3)],
            ..Case::of([1, 3], [1, 6 * step], [head; 2])
        },
        Case { lengths: vec![Some(0), Some(5)], ..Case::of([2, 2], [7, 20], [head - 8, 16]) },
        Case { placings: [Padded; 4], ..Case::of([1, 2], [35, step + 41], [head; 2]) },
        Case {
            is_causal: false,
            scale: Some(-9.0),
            ..Case::of([1, 1], [17, 3 * step - 1], [8, head - 8])
        },
    ];
    cases.iter().for_each(|case| check(bench, dtype, case));
}

/// Each head has two keys, whose scores are these. The values are 1 and 3.
fn check_corners(bench: &Bench, dtype: DType) {
    const INF: f64 = f64::INFINITY;
    let scores = [[-INF, 0.0], [-INF, -INF], [6e4, 6e4], [0.0, INF], [f64::NAN, 0.0]];
    let place = |tokens: usize, element: &dyn Fn(usize) -> f64| {
        let values = Vec::from_iter((0..5 * tokens * 8).map(|i| Float(element(i / 8)).cast(dtype)));
        Placed::new(bench, dtype, shaped(&[5, tokens, 8]), &values)
    };
    let (mut y, query) = (place(1, &|_| 9.0), place(1, &|_| 1.0));
    let (key, value) = (place(2, &|i| scores[i / 2][i % 2]), place(2, &|i| [1.0, 3.0][i % 2]));
    let (q, k, v) = (query.input(), key.input(), value.input());
    bench.ops.launch_attention(&bench.stream, y.output(), q, k, v, Attention::new()).unwrap();
    let found = Vec::from_iter(y.values().into_iter().step_by(8));
    assert_eq!(found[..3], [3.0, 0.0, 2.0].map(Float), "{dtype}");
    assert!(found[3..].iter().all(|x| matches!(x, Float(x) if x.is_nan())), "{dtype} {found:?}");

    // An infinite query must not meet the zeros that fill a short head's tile.
    let (query, ones) = (place(1, &|_| -INF), place(2, &|_| 1.0));
    let (q, k) = (query.input(), ones.input());
    bench.ops.launch_attention(&bench.stream, y.output(), q, k, v, Attention::new()).unwrap();
    assert_eq!(y.values(), [Float(0.0); 40], "{dtype}");
}

fn check_shapes(bench: &Bench, dtype: DType, cases: u32) {
    let sizes = |all: &'static [usize]| [(); 2].map(|()| prop::sample::select(all));
    let shape = (sizes(&[1, 2, 3]), sizes(&[0, 1, 2, 13, 37]), sizes(&[0, 1, 7, 8, 8, 24, 24]));
    let lengths = prop::collection::vec(prop::option::of(0..40u32), 0..3);
    let how = (any::<bool>(), prop::option::of(-2.0..2.0), [(); 4].map(|()| placings()));
    for_cases(
        cases,
        (shape, lengths, how),
        |((heads, tokens, lens), lengths, (is_causal, scale, placings))| {
            let lengths =
                lengths.iter().map(|length| length.map(|it| it.min(tokens[1] as u32))).collect();
            check(bench, dtype, &Case { heads, tokens, lens, lengths, is_causal, scale, placings });
        },
    );
}

#[test]
fn any_shape_and_layout_is_right() {
    check_shapes(&BENCH, F32, 40);
    check_corners(&BENCH, F32);
    check(&BENCH, F32, &Case::of([1, 1], [2, 150], [256, 255]));
    check(&BENCH, F32, &Case::of([1, 3], [40, 140], [3, 5]));
}

#[test]
fn halves_are_right_with_few_rows_and_with_many() {
    check_tiles(&BENCH, BF16, 64);
    check_corners(&BENCH, BF16);
}

#[test]
#[ignore = "compiles every kernel, and is slow without a card"]
fn every_kernel_is_right_and_so_is_a_long_text() {
    crate::in_parallel(&[BF16, F16, F32], |dtype| {
        [64, 128, 256].into_iter().for_each(|head| check_tiles(&BENCH, dtype, head));
        check_shapes(&BENCH, dtype, 100);
        check_corners(&BENCH, dtype);
        check(&BENCH, dtype, &Case::of([1, 2], [1, 9000], [64; 2]));
        check(&BENCH, dtype, &Case::of([2, 3], [300, 311], [16; 2]));
    });
}

#[test]
fn one_graph_serves_each_length_and_one_that_is_too_great_is_an_error() -> Result<()> {
    let Bench { gpu, ops, stream } = &Bench::fresh();
    let (zeros, mut y, mut length) =
        (gpu.zeroed::<f32>(4)?, gpu.zeroed::<f32>(2)?, gpu.zeroed::<u32>(1)?);
    let values = gpu.buffer_from_slice(&[1f32, 3.0, 5.0, 7.0])?;
    // Two sequences share the keys.
    let (queries, keys) = (shaped(&[2, 1, 1, 1]), shaped(&[4, 1]));
    let graph = gpu.capture(|stream| {
        let (q, k, v) =
            (Input::new(&zeros, &queries), Input::new(&zeros, &keys), Input::new(&values, &keys));
        ops.launch_attention(stream, &mut y, q, k, v, Attention::new().lengths(&length))
    })?;
    for given in [2, 0, 4, 1] {
        length.upload(&[given])?;
        graph.replay_on(stream)?;
        assert_eq!(y.to_vec()?, [given as f32; 2]);
    }
    length.upload(&[u32::MAX])?;
    graph.replay_on(stream)?;
    let Err(error @ Error::KernelPanic(_)) = y.to_vec() else { panic!("it passed") };
    let words = error.to_string();
    assert!(
        words.contains(file!()) && words.contains("length of 4294967295, and has 4 keys"),
        "{words}"
    );
    y.take_panic()?;
    assert_eq!(y.to_vec()?, [4.0; 2]);
    Ok(())
}

#[test]
fn what_does_not_fit_is_refused() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.zeroed::<bf16>(600)?, gpu.zeroed::<bf16>(8)?);
    let (plain, two) = (Attention::new(), gpu.zeroed::<u32>(2)?);
    let cases: [([&[usize]; 3], _, _); 10] = [
        ([&[8], &[2, 8], &[2, 8]], plain, "the query's shape is [8], and must end with the tokens"),
        ([&[1, 8], &[2, 1], &[2, 8]], plain, "the query's heads have 8 numbers, and the key's 1"),
        ([&[1, 8], &[2, 8], &[1, 8]], plain, "there are 2 keys and 1 values"),
        ([&[3, 1, 8], &[2, 2, 8], &[2, 2, 8]], plain, "3 heads cannot share 2 of keys"),
        ([&[1, 257], &[2, 257], &[2, 8]], plain, "a head has 257 numbers, and the limit is 256"),
        (
            [&[1, 8], &[2, 1, 2, 8], &[2, 8]],
            plain,
            "the key's shape [2, 1, 2, 8] cannot be broadcast",
        ),
        ([&[2, 8]; 3], plain, "the output's shape is [8], and must be [2, 8]"),
        ([&[1, 8]; 3], plain.scale(f64::NAN), "the scale is NaN"),
        ([&[1, 8]; 3], plain.lengths(&two), "lengths's shape [2] cannot be broadcast to [1]"),
        ([&[1, 8]; 3], plain.lengths(&x), "lengths is bf16 and must be u32"),
    ];
    for (shapes, how, words) in cases {
        let layouts = shapes.map(shaped);
        let [q, k, v] = layouts.each_ref().map(|layout| Input::new(&x, layout));
        assert_refused(ops.launch_attention(stream, &mut y, q, k, v, how), words);
    }
    let row = shaped(&[1, 8]);
    let (y, x) = (Output::new(&mut y, &row), Input::new(&x, &row));
    assert_refused(
        ops.launch_attention(stream, y, x, x, Input::IN_PLACE, plain),
        "the value overlaps",
    );
    assert_refused(Operation::attention(DType::F64).map(drop), "f16, bf16 or f32, and not f64");
    Ok(())
}

mod offline {
    use simt::{ComputeApi, Gpu, PhysicalGpu};
    use simt_ops::{Coverage, OpLauncher, source};

    use super::*;
    use crate::tensors::as_host_code;

    #[test]
    fn the_checker_passes_the_plain_kernel() -> Result<()> {
        as_host_code(true, &[Operation::attention(F32)?], |bench| {
            check_shapes(bench, F32, 12);
            check(bench, F32, &Case::of([1, 2], [1, 100], [9, 130]));
        });
        Ok(())
    }

    #[test]
    fn the_mma_kernels_are_right_over_emulated_instructions() -> Result<()> {
        let cpu = Gpu::new(PhysicalGpu::get(ComputeApi::Cpu, 0)?)?;
        let source = source(&[Operation::attention(BF16)?], Coverage::Contiguous)
            .header("ops/matmul/ptx.h", include_str!("matmul/ptx.h"));
        // SAFETY: the module is that operation's, with the same meaning.
        let bench =
            Bench::of(unsafe { OpLauncher::with_module(&cpu.compile(&source.option("-O1"))?) }?);
        [64, 128].into_iter().for_each(|head| check_tiles(&bench, BF16, head));
        check_corners(&bench, BF16);
        // This bundle has no flash kernel for such heads.
        check(&bench, BF16, &Case::of([1, 1], [1, 2], [256; 2]));
        for kernel in ["16x64", "64x64", "16x128", "64x128", "join", "plain"] {
            assert!(bench.has_used(kernel), "{kernel}");
        }
        Ok(())
    }
}
