//! Random numbers: Philox's known answers, the distributions, and the same bits from Rust and C++.

use std::f64::consts::TAU;

use proptest::prelude::*;
use simt::Result;
use simt_ops::DType::{self, BF16, F16, F32, F64, I32, I64, U8, U32};
use simt_ops::{Layout, Operation, Output, Philox};

use crate::reference::Value::{self, Float, Int};
use crate::reference::{Bound, ulp};
use crate::tensors::{CPU, Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, shaped};
use Kind::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Bits,
    Uniform,
    Normal,
}

fn draw(
    bench: &Bench,
    (kind, dtype): (Kind, DType),
    layout: Layout,
    philox: Philox<'_>,
) -> Vec<Value> {
    let (Bench { ops, stream, .. }, mut y) = (bench, Placed::new(bench, dtype, layout, &[]));
    match kind {
        Bits => ops.launch_random_bits(stream, y.output(), philox),
        Uniform => ops.launch_uniform(stream, y.output(), philox),
        Normal => ops.launch_normal(stream, y.output(), philox),
    }
    .unwrap();
    y.values()
}

fn floats(values: Vec<Value>) -> Vec<f64> {
    values.into_iter().map(|value| if let Float(x) = value { x } else { unreachable!() }).collect()
}

/// These are from Random123's `kat_vectors`.
fn check_known_answers(bench: &Bench) {
    let pi = Philox::new(0x299f31d0_a4093822)
        .subsequence(0x03707344_13198a2e)
        .offset(0x85a308d3_243f6a88);
    for (philox, words) in [
        (Philox::new(0), [0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8]),
        (
            Philox::new(!0).subsequence(!0).offset(!0),
            [0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd],
        ),
        (pi, [0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1]),
    ] {
        assert_eq!(draw(bench, (Bits, U32), shaped(&[4]), philox), words.map(Int));
    }
}

#[test]
fn philox_gives_the_known_answers() {
    check_known_answers(&BENCH);
}

/// Holds the Rust to the formulas in docs/tensors.md, with the host's own library.
#[test]
fn each_type_is_made_of_the_bits_as_stated() {
    const LEN: usize = 4096;
    let philox = Philox::new(7).offset(u32::MAX.into());
    let stream = draw(&CPU, (Bits, U32), shaped(&[2 * LEN]), philox);
    let bytes =
        Vec::from_iter(stream.iter().flat_map(|word| (word.encode(U32) as u32).to_le_bytes()));
    let words = |size: usize| {
        let word =
            |bytes: &[u8]| bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Vec::from_iter(bytes.chunks(size).map(word).take(LEN))
    };
    for dtype in [U8, I32, I64] {
        let expected = words(dtype.size()).into_iter().map(|word| Value::decode(dtype, word));
        assert!(expected.eq(draw(&CPU, (Bits, dtype), shaped(&[LEN]), philox)), "{dtype}");
    }
    for dtype in [F16, BF16, F32, F64] {
        let (wide, unused) = if dtype == F64 { (F64, 11) } else { (F32, 8) };
        let (words, step) = (words(wide.size()), (-8.0 * wide.size() as f64).exp2());
        let uniform = floats(draw(&CPU, (Uniform, dtype), shaped(&[LEN]), philox));
        let normal = draw(&CPU, (Normal, dtype), shaped(&[LEN]), philox);
        for i in 0..LEN {
            let u = (words[i] >> unused << unused) as f64 * step;
            assert_eq!(uniform[i], (u / ulp(dtype, u)).floor() * ulp(dtype, u), "{dtype}");
            let Float(first) = Int(words[i & !1].into()).cast(wide) else { unreachable!() };
            let radius =
                (-2.0 * floats(vec![Float((first + 0.5) * step).cast(wide)])[0].ln()).sqrt();
            let angle = TAU * (words[i | 1] as f64 * step);
            let exact = Float(radius * if i % 2 == 0 { angle.cos() } else { angle.sin() });
            let bound = Bound { ulps: 0.5, absolute: 6.0 * radius * ulp(wide, 1.0) };
            assert!(normal[i].is_within(dtype, exact, bound), "{dtype}: {:?} {exact:?}", normal[i]);
        }
    }
}

/// Each statistic is within five of its standard errors.
#[test]
fn the_moments_and_tails_are_right() -> Result<()> {
    const LEN: usize = 1 << 20;
    let Bench { gpu, ops, stream } = &*CPU;
    let (mut uniform, mut normal) = (gpu.zeroed::<f32>(LEN)?, gpu.zeroed::<f32>(LEN)?);
    ops.launch_uniform(stream, &mut uniform, Philox::new(1))?;
    ops.launch_normal(stream, &mut normal, Philox::new(2))?;
    let (uniform, normal) = (uniform.to_vec()?, normal.to_vec()?);
    let check = |values: &[f32], term: &dyn Fn(f32, f32) -> f32, mean: f64, variance: f64| {
        let sum: f64 = (1..LEN).map(|i| f64::from(term(values[i], values[i - 1]))).sum();
        let errors = (sum / LEN as f64 - mean) / (variance / LEN as f64).sqrt();
        assert!(errors.abs() < 5.0, "the mean of {mean} is {errors} standard errors off");
    };
    assert!(uniform.iter().all(|x| (0.0..1.0).contains(x)));
    check(&uniform, &|x, _| x, 0.5, 1.0 / 12.0);
    check(&uniform, &|x, _| x * x, 1.0 / 3.0, 4.0 / 45.0);
    check(&uniform, &|x, last| (x - 0.5) * (last - 0.5), 0.0, 1.0 / 144.0);
    check(&uniform, &|x, _| (x < 1e-4).into(), 1e-4, 1e-4);
    for (power, mean, variance) in [(1, 0.0, 1.0), (2, 1.0, 2.0), (3, 0.0, 15.0), (4, 3.0, 96.0)] {
        check(&normal, &|x, _| x.powi(power), mean, variance);
    }
    check(&normal, &|x, last| x * last, 0.0, 1.0);
    for (beyond, share) in [(1.0, 0.158655), (3.0, 1.349898e-3), (4.0, 3.16712e-5)] {
        check(&normal, &|x, _| (x > beyond).into(), share, share);
        check(&normal, &|x, _| (x < -beyond).into(), share, share);
    }
    Ok(())
}

fn check_same_bits(bench: &Bench, chosen: (Kind, DType), cases: u32) {
    let compare = |layout: Layout, philox| {
        let bits = |values: Vec<Value>| Vec::from_iter(values.iter().map(|x| x.encode(chosen.1)));
        let expected = bits(draw(&CPU, chosen, shaped(&[layout.len()]), philox));
        assert!(
            bits(draw(bench, chosen, layout.clone(), philox)) == expected,
            "{chosen:?} {layout}"
        );
    };
    let shapes = prop::collection::vec(prop::sample::select(&[0, 1, 2, 3, 7, 16, 17][..]), 0..3);
    for_cases(cases, (shapes, placings(), any::<[u64; 3]>()), |(shape, placing, [a, b, c])| {
        compare(placing.layout(&shape), Philox::new(a).subsequence(b).offset(c));
    });
    // The offset wraps on the way.
    compare(
        shaped(&[if chosen.0 == Normal { 30_011 } else { 4099 }]),
        Philox::new(3).offset(!0 - 100),
    );
}

const CHOSEN: [(Kind, DType); 6] =
    [(Bits, U8), (Uniform, BF16), (Uniform, F64), (Normal, F16), (Normal, F32), (Normal, F64)];

#[test]
fn every_device_and_layout_gives_the_same_bits() {
    CHOSEN.into_iter().for_each(|chosen| check_same_bits(&BENCH, chosen, 12));
}

fn check_counter(Bench { gpu, ops, stream }: &Bench, dtype: DType) -> Result<()> {
    let (mut counter, row) = (gpu.buffer_from_slice(&[5u64])?, shaped(&[7]));
    let mut y = gpu.zeroed::<u8>(7 * dtype.size())?;
    let mut call = |stream: &_, seed| {
        let philox = Philox::new(seed).offset(10).counter(&mut counter);
        ops.launch_normal(stream, Output::from_bytes(&mut y, dtype, &row)?, philox)
    };
    let mut graph = gpu.capture(|stream| stream.label("draw", || call(stream, 8)))?;
    graph.update("draw", || call(stream, 9))?;
    let each = if dtype == F64 { 4 } else { 2 };
    for replay in 0..3 {
        graph.replay_on(stream)?;
        let philox = Philox::new(9).offset(15 + replay * each);
        assert_eq!(Bench::download(dtype, &y), draw(&CPU, (Normal, dtype), row.clone(), philox));
    }
    counter.to_vec().map(|counter| assert_eq!(counter, [5 + 3 * each]))
}

#[test]
fn each_replay_draws_new_numbers() -> Result<()> {
    check_counter(&BENCH, F16)
}

#[test]
fn mistakes_are_refused() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (mut x, mut n, mut two) =
        (gpu.zeroed::<f32>(4)?, gpu.zeroed::<u32>(4)?, gpu.zeroed::<u64>(2)?);
    let (philox, repeating) = (Philox::new(0), Layout::new(&[4], &[0], 0)?);
    assert_refused(ops.launch_normal(stream, &mut n, philox), "a float type, and not u32");
    assert_refused(ops.launch_random_bits(stream, &mut x, philox), "an integer type, and not f32");
    assert_refused(ops.launch_uniform(stream, Output::new(&mut x, &repeating), philox), "output");
    let outcome = ops.launch_uniform(stream, &mut x, philox.counter(&mut two));
    assert_refused(outcome, "the counter's shape is [2], and must be [1]");
    Ok(())
}

mod offline {
    use super::*;
    use crate::tensors::as_host_code;

    #[test]
    fn the_cpp_gives_the_same_bits_under_the_checker() {
        let types = [F16, F32, F64];
        as_host_code(true, &types.map(|dtype| Operation::normal(dtype).unwrap()), |bench| {
            for dtype in types {
                check_same_bits(bench, (Normal, dtype), 12);
                check_counter(bench, dtype).unwrap();
            }
        });
    }
}
