//! Sorts and top-k against the standard library's stable sort.

use std::cmp::Ordering;

use proptest::prelude::*;
use simt::{ComputeApi, Result};
use simt_ops::DType::{self, BF16, F16, F32, F64, I32, I64, U8, U32};
use simt_ops::SortOrder::{self, Ascending, Descending};
use simt_ops::{Input, Layout, Operation};

use super::{TILES, assert_same, long, noise};
use crate::reference::Value;
use crate::tensors::Placing::{self, Dense, Padded, Reversed, Shifted, Transposed};
use crate::tensors::{Placed, assert_refused, for_cases, placings};
use crate::{BENCH, Bench, in_parallel, shaped};

/// A call, with the type of its keys and that of its values or indices.
#[derive(Clone, Copy, Debug)]
pub enum Sort {
    Keys(DType),
    Pairs(DType, DType),
    Argsort(DType, DType),
    TopK(DType, DType),
}

use Sort::{Argsort, Keys, Pairs, TopK};

#[derive(Debug)]
struct Case<'a> {
    order: SortOrder,
    shape: &'a [usize],
    k: usize,
    from: Placing,
    /// With none it is in place, if the call allows.
    to: Option<Placing>,
}

fn compare(a: Value, b: Value) -> Ordering {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) if a.is_nan() || b.is_nan() => {
            a.is_nan().cmp(&b.is_nan())
        }
        (Value::Float(a), Value::Float(b)) => a.total_cmp(&b),
        _ => a.partial_cmp(&b).unwrap(),
    }
}

fn check(bench: &Bench, sort: Sort, case: &Case<'_>) {
    let (key_type, value_type) = match sort {
        Keys(keys) => (keys, U8),
        Pairs(keys, values) | Argsort(keys, values) | TopK(keys, values) => (keys, values),
    };
    let (count, (&len, outer)) = (case.shape.iter().product(), case.shape.split_last().unwrap());
    let k = if let TopK(..) = sort { case.k } else { len };
    let (keys, values) = (noise(key_type, count), noise(value_type, count + 1).split_off(1));
    let mut x = Placed::new(bench, key_type, case.from.layout(case.shape), &keys);
    let mut v = Placed::new(bench, value_type, case.from.layout(case.shape), &values);
    let layout = case.to.unwrap_or(Dense).layout(&[outer, &[k]].concat());
    let [mut y, mut w] =
        [key_type, value_type].map(|dtype| Placed::new(bench, dtype, layout.clone(), &[]));

    let (Bench { ops, stream, .. }, order, own) = (bench, case.order, Input::IN_PLACE);
    let is_in_place = case.to.is_none() && matches!(sort, Keys(_) | Pairs(..));
    let launched = match sort {
        Keys(_) if is_in_place => ops.launch_sort(stream, order, x.output(), own),
        Keys(_) => ops.launch_sort(stream, order, y.output(), x.input()),
        Pairs(..) if is_in_place => {
            ops.launch_sort_pairs(stream, order, x.output(), v.output(), own, own)
        }
        Pairs(..) => {
            ops.launch_sort_pairs(stream, order, y.output(), w.output(), x.input(), v.input())
        }
        Argsort(..) => ops.launch_argsort(stream, order, w.output(), x.input()),
        TopK(..) => ops.launch_top_k(stream, order, y.output(), w.output(), x.input(), k),
    };
    launched.unwrap();

    let mut places = Vec::new();
    for first in (0..count).step_by(len.max(1)) {
        let mut row = Vec::from_iter(first..first + len);
        row.sort_by(|&a, &b| {
            if order == Ascending { compare(keys[a], keys[b]) } else { compare(keys[b], keys[a]) }
        });
        places.extend(&row[..k]);
    }
    let expect = |tensor: &Placed, value: &dyn Fn(usize) -> Value| {
        let wanted = Vec::from_iter(places.iter().map(|&place| value(place)));
        assert_same(tensor.dtype, &tensor.values(), &wanted, &(sort, case));
    };
    if !is_in_place {
        assert_same(key_type, &x.values(), &keys, &"the input");
    }
    if !matches!(sort, Argsort(..)) {
        expect(if is_in_place { &x } else { &y }, &|place| keys[place]);
    }
    match sort {
        Keys(_) => {}
        Pairs(..) => expect(if is_in_place { &v } else { &w }, &|place| values[place]),
        Argsort(..) | TopK(..) => expect(&w, &|place| Value::Int((place % len) as i128)),
    }
}

pub fn check_shapes(bench: &Bench, sort: Sort, cases: u32) {
    let outer =
        prop::collection::vec(prop::sample::select(&[0, 1, 2, 2, 3, 3, 5, 5, 37][..]), 0..3);
    let shapes = (outer, prop::sample::select(&[0, 1, 2, 3, 8, 31, 64, 131, 1031, 2048][..]))
        .prop_map(|(outer, len)| [outer, vec![len]].concat())
        .prop_filter("too large", |shape| shape.iter().product::<usize>() < 2500);
    let orders = prop::sample::select(&[Ascending, Descending][..]);
    let ks = prop::sample::select(&[0, 1, 2, 5, 8, 50, 2048][..]);
    let choices = (shapes, orders, ks, placings(), prop::option::of(placings()));
    for_cases(cases, choices, |(shape, order, k, from, to)| {
        check(
            bench,
            sort,
            &Case { order, shape: &shape, k: k.min(shape[shape.len() - 1]), from, to },
        );
    });
}

/// A top-k takes the chunks' way in the first case and the last, and the digits' in the second.
pub fn check_long_rows(bench: &Bench, sort: Sort, len: usize) {
    let cases: [(&[usize], _, _, _, _); 3] = [
        (&[len], Descending, 50, Dense, None),
        (&[2, len / 3], Ascending, len / 4, Transposed, Some(Reversed)),
        (&[2, len / 8 + 3], Descending, 500, Shifted, Some(Padded)),
    ];
    for (shape, order, k, from, to) in cases {
        check(bench, sort, &Case { order, shape, k, from, to });
    }
}

#[test]
fn sorts_are_right_for_any_shape() {
    let mut sorts = vec![Keys(I64), Pairs(U8, F16), TopK(F32, U32)];
    if BENCH.gpu.api() != ComputeApi::Hip {
        let of = |(&keys, &values)| {
            [Keys(keys), Pairs(keys, values), Argsort(keys, I32), TopK(keys, I64)]
        };
        sorts = DType::ALL.iter().zip(DType::ALL.iter().rev()).flat_map(of).collect();
    }
    in_parallel(&sorts, |sort| check_shapes(&BENCH, sort, 20));
}

#[test]
fn sorts_of_long_rows_are_right() {
    check_long_rows(&BENCH, Pairs(U8, F16), long(&BENCH));
    if BENCH.gpu.api() != ComputeApi::Hip {
        for sort in [Keys(I32), Pairs(F64, U8), Argsort(BF16, I64), Argsort(U32, U32)] {
            check(
                &BENCH,
                sort,
                &Case { order: Descending, shape: &[TILES], k: 0, from: Dense, to: None },
            );
        }
    }
}

#[test]
fn top_k_of_long_rows_is_right() {
    check_long_rows(&BENCH, TopK(F32, U32), long(&BENCH));
}

pub fn check_nans(Bench { gpu, ops, stream }: &Bench, len: usize) -> Result<()> {
    let bits = |index: usize| (0x7fff_ffff - index as u32) | (index as u32) << 31;
    let mut keys =
        gpu.buffer_from_slice(&Vec::from_iter((0..len).map(|i| f32::from_bits(bits(i)))))?;
    let mut indices = gpu.zeroed::<u32>(len)?;
    ops.launch_top_k(stream, Descending, &mut keys, &mut indices, Input::IN_PLACE, len)?;
    assert!(keys.to_vec()?.into_iter().map(f32::to_bits).eq((0..len).map(bits)));
    assert!(indices.to_vec()?.into_iter().eq(0..len as u32));
    Ok(())
}

#[test]
fn nans_keep_their_order_and_their_bits() -> Result<()> {
    check_nans(&BENCH, 100)
}

#[test]
fn sorts_refuse_bad_operands() -> Result<()> {
    let Bench { gpu, ops, stream } = &*BENCH;
    let (x, mut y, mut n) = (gpu.zeroed::<f32>(6)?, gpu.zeroed::<f32>(6)?, gpu.zeroed::<i32>(6)?);
    let (point, rows, endless) =
        (shaped(&[]), shaped(&[2, 3]), Layout::new(&[(1 << 31) + 1], &[0], 0)?);
    assert_refused(
        ops.launch_sort(stream, Ascending, &mut n, &x),
        "sort_f32: the output is i32 and must be f32",
    );
    assert_refused(
        ops.launch_sort(stream, Ascending, &mut y, Input::new(&x, &point)),
        "has no axis",
    );
    assert_refused(
        ops.launch_argsort(stream, Ascending, &mut y, &x),
        "is f32 and must be i32, u32 or i64",
    );
    assert_refused(
        ops.launch_argsort(stream, Ascending, &mut n, Input::IN_PLACE),
        "the input overlaps the index output",
    );
    let mut top =
        |layout, k| ops.launch_top_k(stream, Descending, &mut y, &mut n, Input::new(&x, layout), k);
    assert_refused(top(&rows, 4), "top_k_f32_i32: k is 4, and a row has only 3 elements");
    assert_refused(top(&rows, 2), "the output's shape is [6], and must be [2, 2]");
    assert_refused(top(&endless, 6), "the index output is i32, which cannot hold 2147483648");
    let mut same = y.owned_slice(..)?;
    assert_refused(
        ops.launch_sort_pairs(stream, Ascending, &mut y, &mut same, &x, &x),
        "the value output overlaps the key output",
    );
    assert_refused(
        ops.launch_sort_pairs(stream, Ascending, &mut y, &mut n, &x, &x),
        "the value input is f32 and must be i32",
    );
    assert_refused(Operation::top_k(F32, F32).map(drop), "an index is f32 and must be");
    Ok(())
}
