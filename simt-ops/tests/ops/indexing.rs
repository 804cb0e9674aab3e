//! Gathers and scatters, against loops over coordinates; and what an index out of range does.

use proptest::prelude::*;
use simt::{ComputeApi, Error, Result};
use simt_ops::DType::{self, BF16, F32, F64, I32, I64, U8, U32};
use simt_ops::{Indices, Input, Layout, Operation, Output, ReduceOp, UnaryOp};

use crate::reference::Value::{self, Int};
use crate::tensors::Placing::{self, Dense};
use crate::tensors::{CPU, Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, scramble, shaped};

#[derive(Clone, Debug)]
struct Case {
    table: Vec<usize>,
    axis: usize,
    /// The shape of the indices if they choose slices, and otherwise their extent along the axis.
    counts: Vec<usize>,
    are_slices: bool,
    index_type: DType,
    /// Those of the table, the chosen elements and the indices.
    placings: [Placing; 3],
}

impl Case {
    fn rows(table: &[usize], count: usize) -> Self {
        let (table, counts) = (table.into(), vec![count]);
        Self { table, axis: 0, counts, are_slices: true, index_type: U32, placings: [Dense; 3] }
    }

    fn chosen_shape(&self) -> Vec<usize> {
        [&self.table[..self.axis], &self.counts, &self.table[self.axis + 1..]].concat()
    }

    /// Returns indices, and for each chosen element, its place in the table in row-major order.
    fn draw(&self, bench: &Bench) -> (Placed, Vec<usize>) {
        let shape = if self.are_slices { self.counts.clone() } else { self.chosen_shape() };
        let extent = self.table[self.axis];
        let draw = |i| scramble(i as u64) as usize % extent;
        let indices = Vec::from_iter((0..shape.iter().product()).map(draw));
        let [outer, count, inner]: [usize; 3] =
            [&self.table[..self.axis], &self.counts, &self.table[self.axis + 1..]]
                .map(|extents| extents.iter().product());
        let place = |i: usize| {
            let index = indices[if self.are_slices { i / inner % count } else { i }];
            (i / inner / count * extent + index) * inner + i % inner
        };
        let values = Vec::from_iter(indices.iter().map(|&index| Int(index as i128)));
        let placed = Placed::new(bench, self.index_type, self.placings[2].layout(&shape), &values);
        (placed, (0..outer * count * inner).map(place).collect())
    }

    fn indices<'a>(&self, placed: &'a Placed) -> Indices<'a> {
        let make = if self.are_slices { Indices::slices } else { Indices::elements };
        make(self.axis, placed.input())
    }
}

fn cases() -> impl Strategy<Value = Case> {
    let extents = || prop::sample::select(&[1, 2, 3, 5, 8, 16, 1, 2, 3, 5, 8, 16, 0][..]);
    let shapes = (prop::collection::vec(extents(), 1..4), prop::collection::vec(extents(), 0..3));
    let types = prop::sample::select(&[U32, I32, I64][..]);
    let all = (shapes, 0..3usize, any::<bool>(), types, [placings(), placings(), placings()]);
    all.prop_map(|((mut table, mut counts), axis, are_slices, index_type, placings)| {
        let axis = axis % table.len();
        table[axis] = table[axis].max(1);
        if !are_slices {
            counts.resize(1, 7);
        }
        Case { table, axis, counts, are_slices, index_type, placings }
    })
}

fn whole_numbers(dtype: DType, len: usize, seed: u64) -> Vec<Value> {
    (0..len as u64).map(|i| Value::of(dtype, (scramble(seed + i) % 256).into())).collect()
}

fn check_gather(bench: &Bench, dtype: DType, case: &Case) {
    let values = whole_numbers(dtype, case.table.iter().product(), 1 << 40);
    let table = Placed::new(bench, dtype, case.placings[0].layout(&case.table), &values);
    let mut y = Placed::new(bench, dtype, case.placings[1].layout(&case.chosen_shape()), &[]);
    let (indices, places) = case.draw(bench);
    bench
        .ops
        .launch_gather(&bench.stream, y.output(), table.input(), case.indices(&indices))
        .unwrap();
    assert!(
        y.values().into_iter().eq(places.iter().map(|&place| values[place])),
        "{dtype} {case:?}"
    );
}

fn check_gathers(bench: &Bench, count: u32) {
    let types = prop::sample::select(&[U8, BF16, F32, F64][..]);
    for_cases(count, (types, cases()), |(dtype, case)| check_gather(bench, dtype, &case));
    check_gather(bench, BF16, &Case::rows(&[31, 576], 17));
    check_gather(bench, U8, &Case::rows(&[7, 3], 5501));
}

#[test]
fn gathers() {
    check_gathers(&BENCH, if BENCH.gpu.api() == ComputeApi::Hip { 60 } else { 300 });
}

fn scatter(bench: &Bench, adds: bool, table: &mut Placed, x: Input<'_>, indices: Indices<'_>) {
    let Bench { ops, stream, .. } = bench;
    match adds {
        true => ops.launch_scatter_add(stream, table.output(), x, indices),
        false => ops.launch_scatter(stream, table.output(), x, indices),
    }
    .unwrap();
}

/// The numbers are whole, so that a sum is exact in any order until it is stored.
fn check_scatter(bench: &Bench, adds: bool, dtype: DType, case: &Case) {
    let ((indices, places), shape) = (case.draw(bench), case.chosen_shape());
    let mut expected = whole_numbers(dtype, case.table.iter().product(), 1 << 40);
    let mut table = Placed::new(bench, dtype, case.placings[0].layout(&case.table), &expected);
    let values = whole_numbers(dtype, places.len(), 1 << 41);
    let x = Placed::new(bench, dtype, case.placings[1].layout(&shape), &values);
    scatter(bench, adds, &mut table, x.input(), case.indices(&indices));
    let whole = |value: Value| if let Int(x) = value.cast(I64) { x } else { unreachable!() };
    for (&place, &value) in places.iter().zip(&values) {
        expected[place] = Int(whole(value) + if adds { whole(expected[place]) } else { 0 });
    }
    let expected = expected.into_iter().map(|sum| Value::of(dtype, whole(sum)));
    assert!(table.values().into_iter().eq(expected), "{dtype} {case:?}");
}

fn check_scatters(bench: &Bench, adds: bool, types: &'static [DType], count: u32) {
    let strategy = (prop::sample::select(types), cases());
    for_cases(count, strategy, |(dtype, case)| check_scatter(bench, adds, dtype, &case));
    // Runs that cross groups of one and of two sizes, in lines that start within a group.
    let lines = Case { axis: 1, are_slices: false, ..Case::rows(&[3, 2], 101) };
    for case in
        [Case::rows(&[5, 16], 211), Case::rows(&[2], 2311), Case::rows(&[3, 1031], 4), lines]
    {
        check_scatter(bench, adds, types[0], &case);
    }
}

#[test]
fn the_last_of_repeated_indices_wins_a_scatter() {
    let count = if BENCH.gpu.api() == ComputeApi::Hip { 20 } else { 200 };
    check_scatters(&BENCH, false, &[U8, BF16, F32, F64], count);
}

/// Compares sums that do round with those of the CPU's Rust.
fn check_order(bench: &Bench, dtype: DType) {
    let case = Case::rows(&[2, 8], 2311);
    let term = |i| Value::Float((scramble(i) as f64).sin() * ((i % 20) as f64).exp2()).cast(dtype);
    let values = Vec::from_iter((0..2311 * 8).map(term));
    let [own, on_cpu] = [bench, &CPU].map(|bench| {
        let x = Placed::new(bench, dtype, shaped(&case.chosen_shape()), &values);
        let mut table = Placed::new(bench, dtype, shaped(&case.table), &values);
        scatter(bench, true, &mut table, x.input(), case.indices(&case.draw(bench).0));
        table.values()
    });
    assert_eq!(own, on_cpu);
}

#[test]
fn scatter_adds_are_right_and_the_same_everywhere() {
    match BENCH.gpu.api() {
        ComputeApi::Hip => check_scatters(&BENCH, true, &[F32], 20),
        _ => {
            check_scatters(&BENCH, true, DType::ALL, 200);
            check_scatter(&BENCH, true, U32, &Case::rows(&[1], 70_001));
        }
    }
    check_order(&BENCH, F32);
}

#[test]
fn a_scatter_takes_indices_that_are_broadcast() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (mut y, x) =
        (gpu.zeroed::<f32>(6)?, gpu.buffer_from_slice(&[1f32, 2.0, 3.0, 4.0, 5.0, 6.0])?);
    let (ids, repeated) =
        (gpu.buffer_from_slice(&[2u32, 0, 2])?, Layout::new(&[3, 2], &[1, 0], 0)?);
    let indices = Indices::elements(0, Input::new(&ids, &repeated));
    ops.launch_scatter_add(stream, Output::new(&mut y, &shaped(&[3, 2])), &x, indices)?;
    assert_eq!(y.to_vec()?, [3.0, 4.0, 0.0, 0.0, 6.0, 8.0]);
    Ok(())
}

/// The two indices differ only past their low 32 bits.
#[test]
#[ignore = "it needs 4 GiB"]
fn an_axis_may_be_longer_than_32_bits_count() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (mut table, mut y) = (gpu.zeroed::<u8>((1 << 32) + 2)?, gpu.zeroed::<u8>(3)?);
    let (ids, x) =
        (gpu.buffer_from_slice(&[1, (1i64 << 32) + 1, 1])?, gpu.buffer_from_slice(&[1u8, 2, 4])?);
    ops.launch_scatter_add(stream, &mut table, &x, Indices::slices(0, &ids))?;
    ops.launch_gather(stream, &mut y, &table, Indices::slices(0, &ids))?;
    assert_eq!(y.to_vec()?, [5, 2, 5]);
    table.slice_mut((1 << 32) + 1..)?.fill(9)?;
    let mut place = gpu.zeroed::<i64>(1)?;
    ops.launch_argmax(stream, &mut place, &table)?;
    assert_eq!(place.to_vec()?, [(1 << 32) + 1]);
    Ok(())
}

#[track_caller]
fn assert_bad_index<T: std::fmt::Debug>(outcome: Result<T>, index: &str, extent: usize) {
    let Err(Error::KernelPanic(panic)) = outcome else { panic!("{outcome:?}") };
    let message = panic.message.unwrap();
    assert!(message.starts_with(&format!("index {index} of a ")), "{message}");
    assert!(message.ends_with(&format!("whose extent is {extent}")), "{message}");
    assert_eq!(panic.file, file!());
}

fn check_bad_gathers(Bench { gpu, ops, .. }: &Bench) -> Result<()> {
    let (stream, x) = (&gpu.stream()?, gpu.buffer_from_slice(&[10u32, 11, 12])?);
    let mut good = gpu.zeroed::<u32>(1)?;
    let check = |indices: Input<'_>, index: &str| {
        let (mut y, mut copy) = (gpu.buffer_from_slice(&[7u32; 2])?, gpu.zeroed::<u32>(2)?);
        ops.launch_gather(stream, &mut y, &x, Indices::slices(0, indices))?;
        ops.launch_unary(stream, UnaryOp::Copy, &mut copy, &y)?;
        assert_bad_index(copy.to_vec(), index, 3);
        assert_bad_index(stream.sync(), index, 3);
        assert!(y.take_panic()?.is_some());
        y.to_vec().map(|y| assert_eq!(y, [12, 0]))
    };
    check((&gpu.buffer_from_slice(&[2, u32::MAX])?).into(), "4294967295")?;
    check((&gpu.buffer_from_slice(&[2, -1i32])?).into(), "-1")?;
    check((&gpu.buffer_from_slice(&[2, 3i64])?).into(), "3")?;
    check((&gpu.buffer_from_slice(&[2, 1i64 << 32])?).into(), "4294967296")?;
    check((&gpu.buffer_from_slice(&[2, i64::MIN])?).into(), "-140737488355327 or less")?;
    ops.launch_gather(stream, &mut good, &x, Indices::slices(0, &gpu.buffer_from_slice(&[1u32])?))?;
    assert_eq!(good.to_vec()?, [11]);

    // Each replay reports for itself, and of the launch that failed.
    let (mut ids, mut other) = (gpu.zeroed::<u32>(1)?, gpu.zeroed::<u32>(1)?);
    let graph = gpu.capture(|stream| {
        ops.launch_gather(stream, &mut good, &x, Indices::slices(0, &ids))?;
        ops.launch_gather(stream, &mut other, x.slice(..2)?, Indices::slices(0, &ids))
    })?;
    for (index, is_bad) in [(1, false), (2, true), (0, false)] {
        ids.upload(&[index])?;
        other.fill(0)?;
        good.fill(0)?;
        graph.replay_on(stream)?;
        match is_bad {
            true => assert_bad_index(other.to_vec(), "2", 2),
            false => assert_eq!(other.to_vec()?, [10 + index]),
        }
    }
    Ok(())
}

#[test]
fn a_bad_index_fails_its_gather_alone() -> Result<()> {
    check_bad_gathers(&BENCH)
}

fn check_bad_scatters(Bench { gpu, ops, .. }: &Bench, adds: bool) -> Result<()> {
    let (stream, x) = (&gpu.stream()?, gpu.buffer_from_slice(&[1f32, 2.0, 4.0])?);
    let (mut ids, mut y) = (gpu.zeroed::<i32>(3)?, gpu.zeroed::<f32>(2)?);
    let graph = gpu.capture(|stream| {
        y.fill(0.0)?;
        match adds {
            true => ops.launch_scatter_add(stream, &mut y, &x, Indices::slices(0, &ids)),
            false => ops.launch_scatter(stream, &mut y, &x, Indices::slices(0, &ids)),
        }
    })?;
    for bad in [-7, 2] {
        ids.upload(&[1, bad, 0])?;
        graph.replay_on(stream)?;
        assert_bad_index(y.to_vec(), &bad.to_string(), 2);
        y.take_panic()?;
        assert_eq!(y.to_vec()?, [4.0, 1.0]);
    }
    ids.upload(&[1, 1, 0])?;
    graph.replay_on(stream)?;
    y.to_vec().map(|y| assert_eq!(y, [4.0, if adds { 3.0 } else { 2.0 }]))
}

#[test]
fn a_bad_index_fails_its_scatter_which_skips_it() -> Result<()> {
    check_bad_scatters(&BENCH, false)?;
    check_bad_scatters(&BENCH, true)
}

#[test]
fn a_bad_index_does_not_spoil_the_launchers_later_reductions() -> Result<()> {
    let Bench { gpu, ops, .. } = &*BENCH;
    let (stream, one) = (&gpu.stream()?, gpu.buffer_from_slice(&[1u32])?);
    let sum_of = |index: u32| {
        let (ids, mut y, mut sum) =
            (gpu.buffer_from_slice(&[index])?, gpu.zeroed::<u32>(1)?, gpu.zeroed::<u32>(1)?);
        ops.launch_gather(stream, &mut y, &one, Indices::slices(0, &ids))?;
        let long = Layout::new(&[1 << 17], &[0], 0)?;
        ops.launch_reduce_all(stream, ReduceOp::Sum, &mut sum, Input::new(&y, &long))?;
        sum.to_vec()
    };
    assert_bad_index(sum_of(1), "1", 1);
    sum_of(0).map(|sum| assert_eq!(sum, [1 << 17]))
}

/// There are more updates than a graph has room for messages, so each must free the last one's.
#[test]
fn an_updated_gather_names_its_new_extent() -> Result<()> {
    let Bench { gpu, ops, .. } = &*BENCH;
    let (stream, x, ids) = (&gpu.stream()?, gpu.zeroed::<u8>(8)?, gpu.buffer_from_slice(&[5u32])?);
    let y = gpu.zeroed::<u8>(1)?;
    let gather = |len: usize| {
        let first = shaped(&[len]);
        ops.launch_gather(
            stream,
            &mut y.owned_slice(..)?,
            Input::new(&x, &first),
            Indices::slices(0, &ids),
        )
    };
    let mut graph = gpu.capture(|stream| stream.label("gather", || gather(8)))?;
    graph.replay_on(stream)?;
    let updates = if gpu.api() == ComputeApi::Hip { 2 } else { 33_000 };
    (0..updates).try_for_each(|_| graph.update("gather", || gather(4)))?;
    graph.replay_on(stream)?;
    graph.update("gather", || gather(3))?;
    assert_bad_index(stream.sync(), "5", 4);
    Ok(())
}

/// A GPU sorts so many indices by their digits.
#[test]
fn a_long_scatter_is_updated() -> Result<()> {
    const LEN: u32 = 2100;
    let Bench { gpu, ops, .. } = &*BENCH;
    let (forwards, backwards) = (Vec::from_iter(0..LEN), Vec::from_iter((0..LEN).rev()));
    let (x, ids) = (gpu.buffer_from_slice(&forwards)?, gpu.buffer_from_slice(&backwards)?);
    let (stream, mut y) = (&gpu.stream()?, gpu.zeroed::<u32>(x.len())?);
    let mut scatter =
        |stream: &_, ids| ops.launch_scatter(stream, &mut y, &x, Indices::slices(0, ids));
    let mut graph = gpu.capture(|stream| stream.label("scatter", || scatter(stream, &x)))?;
    graph.update("scatter", || scatter(stream, &ids))?;
    graph.replay_on(stream)?;
    y.to_vec().map(|y| assert_eq!(y, backwards))
}

#[test]
fn mistaken_scatters_are_refused() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y, ids) = (gpu.zeroed::<f32>(3)?, gpu.zeroed::<f32>(2)?, gpu.zeroed::<u32>(2)?);
    let (indices, repeating) = (Indices::slices(0, &ids), Layout::new(&[2], &[0], 0)?);
    assert_refused(
        ops.launch_scatter(stream, &mut y, &x, indices),
        "[3] cannot be broadcast to [2]",
    );
    assert_refused(
        ops.launch_scatter(stream, &mut y, Input::IN_PLACE, indices),
        "overlaps the output",
    );
    assert_refused(ops.launch_scatter_add(stream, &mut y, &ids, indices), "is u32 and must be f32");
    let outcome =
        ops.launch_scatter_add(stream, Output::new(&mut y, &repeating), x.slice(..2)?, indices);
    assert_refused(outcome, "the output");
    Ok(())
}

#[test]
fn mistaken_gathers_are_refused() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y, ids) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<f32>(6)?, gpu.zeroed::<u32>(2)?);
    let wide = shaped(&[2, 3]);
    let mut gather = |x, indices| ops.launch_gather(stream, &mut y, x, indices);
    let table = Input::new(&x, &wide);
    assert_refused(gather(table, Indices::slices(2, &ids)), "the shape [2, 3], and no axis 2");
    assert_refused(gather(table, Indices::slices(0, &x)), "are f32 and must be u32, i32 or i64");
    assert_refused(gather(table, Indices::slices(0, 1u32)), "is a scalar and must be a tensor");
    assert_refused(gather(table, Indices::slices(1, &ids)), "shape is [6], and must be [2, 2]");
    assert_refused(gather(table, Indices::elements(0, &ids)), "[2, 3], except along axis 0");
    assert_refused(gather((&ids).into(), Indices::slices(0, &ids)), "is u32 and must be f32");
    let all = gpu.zeroed::<u32>(6)?;
    assert_refused(gather(Input::IN_PLACE, Indices::slices(0, &all)), "overlaps the output");
    Ok(())
}

mod offline {
    use super::*;
    use crate::tensors::as_host_code;

    #[test]
    fn the_checker_passes_gathers() {
        as_host_code(true, &[Operation::gather()], |bench| {
            check_gathers(bench, 40);
            check_bad_gathers(bench).unwrap();
        });
    }

    #[test]
    fn the_checker_passes_scatters() {
        as_host_code(
            true,
            &[Operation::scatter(), Operation::scatter_add(BF16).unwrap()],
            |bench| {
                check_scatters(bench, false, &[U8, F64], 10);
                check_scatters(bench, true, &[BF16], 10);
                check_order(bench, BF16);
                check_bad_scatters(bench, false).unwrap();
            },
        );
    }
}
