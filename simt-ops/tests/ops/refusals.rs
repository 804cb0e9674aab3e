//! Calls that must be refused, with the words that say why; and overlaps that must not be.

use std::collections::HashSet;

use proptest::prelude::*;
use std::time::Duration;

use simt::{Error, Result};
use simt_ops::{
    BinaryOp, CompareOp, DType, Expr, Fusion, Input, Layout, Operation, Output, ReduceOp, UnaryOp,
};
use simt_test_support::{is_child, run, this_test};

use crate::{BENCH, Bench, shaped};

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, ending: &str) {
    let error = outcome.unwrap_err();
    assert!(matches!(error, Error::InvalidArgument { .. }), "{error:?}");
    assert!(error.to_string().ends_with(ending), "{error}");
}

#[test]
fn types_must_agree_and_have_the_operation() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (floats, mut ints) = (gpu.zeroed::<f32>(4)?, gpu.zeroed::<i32>(4)?);
    assert_refused(
        ops.launch_unary(stream, UnaryOp::Exp, &mut ints, 1),
        "cannot make the operation exp_i32: i32 has no exp; cast it to a float first",
    );
    assert_refused(
        ops.launch_binary(stream, BinaryOp::Add, &mut ints, 1, &floats),
        "cannot launch add_i32: input 1 is f32 and must be i32",
    );
    assert_refused(
        ops.launch_compare(stream, CompareOp::Lt, &mut ints, &floats, 1),
        "the output is i32 and must be u8",
    );
    assert_refused(
        ops.launch_select(stream, &mut ints, &floats, 1, 2),
        "input 0 is f32 and must be u8",
    );
    assert_refused(ops.launch_pow(stream, &mut ints, 4, 0.5), "i32 cannot hold 0.5");
    assert_refused(ops.launch_pow(stream, &mut ints, u32::MAX, 1), "i32 cannot hold 4294967295");
    assert_refused(ops.launch_pow(stream, &mut gpu.zeroed::<i64>(1)?, 63_f64.exp2(), 1), "e18");
    let affine = Operation::affine(DType::I32)?;
    assert_refused(
        ops.launch(stream, affine, &mut ints, &[1.into()]),
        "it takes 3 inputs, and got 1",
    );
    assert_refused(
        ops.launch(stream, affine, &mut ints, &[Input::IN_PLACE; 3]),
        "input 1 must be a scalar",
    );
    let bytes = gpu.zeroed::<u8>(9)?;
    assert_refused(
        Input::from_bytes(bytes.slice(1..)?, DType::F32, &shaped(&[1])),
        "not a multiple of 4",
    );
    Ok(())
}

#[test]
fn shapes_must_broadcast_and_fit_their_buffers() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<f32>(6)?);
    let (wide, tall) = (shaped(&[2, 3]), shaped(&[3, 2]));
    assert_refused(
        ops.launch_pow(stream, &mut y, Input::new(&x, &wide), Input::new(&x, &tall)),
        "the shapes [2, 3] and [3, 2] cannot be broadcast together",
    );
    assert_refused(
        ops.launch_cast(stream, Output::new(&mut y, &tall), &x),
        "the inputs' shape [6] does not fit the output's [3, 2]",
    );
    assert_refused(ops.launch_cast(stream, y.slice_mut(..0)?, &x), "does not fit the output's [0]");
    let late = Layout::new(&[2, 3], &[3, 1], 1)?;
    assert_refused(
        ops.launch_cast(stream, &mut y, Input::new(&x, &late)),
        "input 0 has shape [2, 3] with strides [3, 1] and offset 1, which needs a buffer of 7 elements, and its own has 6",
    );
    assert_refused(ops.launch_cast(stream, Output::new(&mut y, &late), 0), "and its own has 6");
    let (rows, columns) =
        (Layout::new(&[1 << 40, 1], &[0, 0], 0)?, Layout::new(&[1 << 40], &[0], 0)?);
    assert_refused(
        ops.launch_pow(stream, &mut y, Input::new(&x, &rows), Input::new(&x, &columns)),
        "is too large",
    );
    Ok(())
}

#[test]
fn a_layout_must_be_one_that_a_buffer_could_hold() {
    assert_refused(Layout::new(&[2], &[1, 1], 0), "the shape [2] cannot have the strides [1, 1]");
    assert_refused(Layout::new(&[3], &[-1], 1), "reaches elements -1 to 1, which no buffer has");
    assert_refused(Layout::new(&[3], &[isize::MAX], 0), "which no buffer has");
    assert_refused(Layout::new(&[], &[], usize::MAX), "which no buffer has");
    assert_refused(Layout::contiguous(&[1 << 32, 0, 1 << 32]), "has too many elements");
    let matrix = shaped(&[2, 3]);
    assert_refused(
        matrix.permute(&[0, 0]),
        &format!("[0, 0] is not an order of the axes of {matrix}"),
    );
    assert_refused(matrix.transpose(0, 2), "has no axis 2");
    assert_refused(matrix.narrow(1, 2..4), &format!("2..4 is not within axis 1 of {matrix}"));
}

#[test]
fn extreme_strides_that_reach_nothing_are_harmless() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.buffer_from_slice(&[5_i64, 6])?, gpu.zeroed::<i64>(2)?);
    let single = Layout::new(&[1, 2], &[isize::MIN, 1], 0)?;
    ops.launch_cast(stream, &mut y, Input::new(&x, &single))?;
    assert_eq!(y.to_vec()?, [5, 6]);
    let empty = Layout::new(&[0, 2], &[isize::MAX, isize::MIN], usize::MAX)?;
    ops.launch_cast(stream, Output::new(&mut y, &empty), Input::new(&x, &empty))?;
    assert_eq!(y.to_vec()?, [5, 6]);
    ops.launch_reduce(stream, ReduceOp::Sum, &mut y, Input::new(&x, &empty), &[0])?;
    assert_eq!(y.to_vec()?, [0, 0]);
    Ok(())
}

#[test]
fn reductions_need_real_axes_and_something_to_compare() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<f32>(3)?);
    let mut reduce = |op, shape: &[usize], axes| {
        ops.launch_reduce(stream, op, &mut y, Input::new(&x, &shaped(shape)), axes)
    };
    assert_refused(
        reduce(ReduceOp::Sum, &[2, 3], &[2]),
        "[2] are not distinct axes of the shape [2, 3]",
    );
    assert_refused(
        reduce(ReduceOp::Sum, &[2, 3], &[0, 0]),
        "[0, 0] are not distinct axes of the shape [2, 3]",
    );
    assert_refused(
        reduce(ReduceOp::Sum, &[2, 3], &[1]),
        "the output's shape is [3], and must be [2] or [2, 1]",
    );
    assert_refused(
        reduce(ReduceOp::Max, &[0, 3], &[0]),
        "the shape [0, 3] has no elements to take the max of",
    );
    Ok(())
}

#[test]
fn a_fused_reduction_does_not_guess_which_axes_to_fold() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y) = (gpu.buffer_from_slice(&[1, 2, 3, 4])?, gpu.zeroed::<i32>(4)?);
    let sum = Operation::fused_reduce(ReduceOp::Sum, Fusion::new().input(DType::I32))?;
    let column = shaped(&[4, 1]);
    let inputs = [Input::new(&x, &column)];
    assert_refused(ops.launch(stream, sum, &mut y, &inputs), "shows which axes to fold");
    ops.launch(stream, sum, Output::new(&mut y, &column), &inputs)?;
    assert_eq!(y.to_vec()?, [1, 2, 3, 4]);

    let x = gpu.buffer_from_slice(&Vec::from_iter(0..36))?;
    // An output with no shape here has no layout, and this many elements.
    let sums = |input: &[usize], output: &[usize], len: usize| {
        let (mut y, layouts) = (gpu.zeroed::<i32>(len)?, [shaped(input), shaped(output)]);
        let to = if output.is_empty() { (&mut y).into() } else { Output::new(&mut y, &layouts[1]) };
        ops.launch(stream, sum, to, &[Input::new(&x, &layouts[0])])?;
        y.to_vec()
    };
    for (input, output, len) in [
        (&[2, 2][..], &[][..], 2),
        (&[2, 2], &[2], 2),
        (&[4, 1], &[4], 4),
        (&[2, 3, 6], &[], 6),
        (&[2, 3, 2], &[2], 2),
        (&[2, 2, 3], &[2, 3], 6),
        (&[2, 2, 3], &[2, 1], 2),
    ] {
        let error = sums(input, output, len).unwrap_err().to_string();
        assert!(error.contains("more than one choice of axes"), "{error}");
    }
    assert_eq!(sums(&[2, 2], &[2, 1], 2)?, [1, 5]);
    assert_eq!(sums(&[2, 2], &[1, 2], 2)?, [2, 4]);
    assert_eq!(sums(&[2, 2], &[], 1)?, [6]);
    assert_eq!(sums(&[2, 3], &[], 3)?, [3, 5, 7]);
    assert_eq!(sums(&[3, 2, 2], &[2, 2], 4)?, [12, 15, 18, 21]);
    assert_eq!(sums(&[2, 3, 2], &[3, 2], 6)?, [6, 8, 10, 12, 14, 16]);
    assert_eq!(sums(&[2, 3, 2], &[1, 2], 2)?, [30, 36]);
    Ok(())
}

#[test]
fn a_stream_of_another_device_is_refused_even_with_nothing_to_do() -> Result<()> {
    let (ops, other) = (&BENCH.ops, simt::Gpu::isolated_cpu()?);
    for len in [0, 4] {
        let mut buffer = other.zeroed::<f32>(len)?;
        match ops.launch_cast(&other.default_stream(), &mut buffer, 1.0) {
            Err(Error::WrongDevice { resource, .. }) => assert_eq!(resource, "buffer"),
            outcome => assert_refused(outcome, &format!("not on {}", BENCH.gpu)),
        }
    }
    Ok(())
}

#[test]
fn a_mistake_in_an_expression_is_named() {
    fn refused(ending: &str, make: impl Fn(&Fusion) -> Expr<'_>) {
        assert_refused(Operation::fused(make(&Fusion::new())), ending);
    }
    refused("it combines f32 with f16; cast one of them", |f| {
        f.input(DType::F32) + f.input(DType::F16)
    });
    refused("u8 cannot hold -1", |f| f.input(DType::U8) * -1);
    refused("a mask is u8, and not f32; compare it first", |f| {
        f.input(DType::F32).select(f.input(DType::F32), 0)
    });
    refused("it has 16 inputs, and the limit is 15", |f| f.inputs::<16>(DType::F32)[0]);
    refused("it has 5001 steps, and the limit is 4096", |f| {
        (0..5000).fold(f.input(DType::F32), |x, _| -x)
    });
    let (ours, theirs) = (Fusion::new(), Fusion::new());
    let (mask, stray) = (ours.input(DType::U8), theirs.inputs::<9>(DType::F32)[8]);
    assert_refused(
        Operation::fused(mask.select(stray, stray)),
        "it mixes the values of two fusions",
    );
}

#[test]
fn overlaps_are_explained() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let mut x = gpu.zeroed::<f32>(16)?;
    let alias = x.owned_slice(..)?;
    assert_refused(
        ops.launch_cast(stream, Output::new(&mut x, &Layout::new(&[2, 3], &[0, 1], 0)?), 1),
        "the output overlaps itself, with shape [2, 3] and strides [0, 1]",
    );
    let ending = "input 0 overlaps the output, and is not the same elements in the same order; copy it first";
    assert_refused(ops.launch_cast(stream, x.slice_mut(1..)?, alias.slice(..15)?), ending);
    assert_refused(
        ops.launch_cast(stream, x.slice_mut(..4)?, alias.slice(..1)?.cast::<u8>()?),
        ending,
    );
    assert_refused(ops.launch_reduce_all(stream, ReduceOp::Sum, x.slice_mut(..1)?, &alias), ending);
    Ok(())
}

/// The offset of each element, in row-major order.
fn places(layout: &Layout) -> Vec<usize> {
    layout.shape().iter().zip(layout.strides()).fold(
        vec![layout.offset()],
        |places, (&extent, &stride)| {
            let along = |&place: &usize| {
                (0..extent as isize).map(move |i| place.wrapping_add_signed(i * stride))
            };
            places.iter().flat_map(along).collect()
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_call_within_one_buffer_is_refused_exactly_when_it_would_race(
        shape in prop::array::uniform3(1..4_usize),
        strides in prop::array::uniform2(prop::array::uniform3(-9..10_isize)),
        offsets in prop::array::uniform2(54..60_usize),
        is_in_place in prop::bool::weighted(0.1),
    ) {
        let Bench { gpu, ops, stream } = &*BENCH;
        let [to, from] = [0, usize::from(!is_in_place)].map(|i| Layout::new(&shape, &strides[i], offsets[i]).unwrap());
        let (written, read) = (places(&to), places(&from));
        let distinct = HashSet::<&usize>::from_iter(&written);
        let is_sound = distinct.len() == written.len()
            && (read == written || read.iter().all(|place| !distinct.contains(place)));

        let mut expected = Vec::from_iter(0..128);
        let mut buffer = gpu.buffer_from_slice(&expected)?;
        let alias = buffer.owned_slice(..)?;
        let outcome = ops.launch_unary(stream, UnaryOp::Neg, Output::new(&mut buffer, &to), Input::new(&alias, &from));
        prop_assert_eq!(outcome.is_ok(), is_sound, "{:?}", outcome);
        written.iter().zip(read).filter(|_| is_sound).for_each(|(&to, from)| expected[to] = -(from as i32));
        prop_assert_eq!(buffer.to_vec()?, expected);
    }
}

/// The limits are those of a process, so each is reached in a child.
fn check_limit_on_operations(steps: usize, allowed: i64) {
    if !is_child() {
        run(&mut this_test(), Duration::from_secs(300)).success();
        return;
    }
    let make = |constant: i64| {
        let fusion = Fusion::new();
        Operation::fused((3..steps).fold(fusion.input(DType::I64) + constant, |x, _| -x))
    };
    let first = make(0).unwrap();
    (1..allowed).for_each(|constant| assert!(make(constant).is_ok(), "{constant}"));
    assert_refused(make(allowed).map(drop), "through `Fusion::scalar`");
    assert_eq!(make(0).unwrap(), first);
    Operation::elu(DType::F32).expect("one that is built in is never refused");
}

#[test]
fn operations_cannot_pile_up_without_end() {
    check_limit_on_operations(3, 65_536);
}

#[test]
fn nor_can_their_steps() {
    check_limit_on_operations(4096, 256);
}
