//! Gathers and scatters, against loops over coordinates; and what an index out of range does.

use proptest::prelude::*;
use simt::{ComputeApi, Error, Result};
use simt_ops::DType::{self, BF16, F32, F64, I32, I64, U8, U32};
use simt_ops::{Indices, Input, Operation, UnaryOp};

use crate::reference::Value::{self, Int};
use crate::tensors::Placing::{self, Dense};
use crate::tensors::{Placed, assert_refused, for_cases, placings};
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
}
