//! What each operation does to the ranks' memory.

use std::ptr::{self, with_exposed_provenance_mut as at};

use simt::{bf16, f16};

use crate::ReduceOp;
use crate::call::{Kind, Reduction, Transfer};
use crate::element::Number;

/// Runs a collective, given each rank's part in order; or a send, given it and its receive.
///
/// # Safety
///
/// The calls must fit together, and nothing else may be using their buffers.
pub(super) unsafe fn run(parts: &[Transfer]) {
    let (call, bytes) = (parts[0].call, parts[0].call.bytes());
    let sources = |offset: usize| Vec::from_iter(parts.iter().map(|part| part.src + offset));
    // SAFETY: each rank's buffers were checked against this same call. The one buffer that may be
    // on both sides is a rank's own, in place, where there is nothing to copy.
    let copy = |dst: usize, src: usize| unsafe {
        if dst != src {
            ptr::copy(at::<u8>(src), at(dst), bytes);
        }
    };
    // SAFETY: as above.
    let reduce = |how, dsts: &[usize], srcs: &[usize]| unsafe { reduce(how, dsts, srcs, call.len) };
    match call.kind {
        Kind::AllReduce(how) => {
            reduce(how, &Vec::from_iter(parts.iter().map(|part| part.dst)), &sources(0));
        }
        Kind::Reduce(how, root) => reduce(how, &[parts[root].dst], &sources(0)),
        Kind::ReduceScatter(how) => {
            for (rank, part) in parts.iter().enumerate() {
                reduce(how, &[part.dst], &sources(rank * bytes));
            }
        }
        Kind::Broadcast(root) => parts.iter().for_each(|part| copy(part.dst, parts[root].src)),
        Kind::AllGather => {
            for (rank, source) in parts.iter().enumerate() {
                parts.iter().for_each(|part| copy(part.dst + rank * bytes, source.src));
            }
        }
        Kind::Send(_) | Kind::Recv(_) => copy(parts[1].dst, parts[0].src),
    }
}

/// # Safety
///
/// Each address must hold `len` elements of the reduction's type.
unsafe fn reduce(Reduction { number, op }: Reduction, dsts: &[usize], srcs: &[usize], len: usize) {
    let reduce = match number {
        Number::I8 => reduce_as::<i8>,
        Number::U8 => reduce_as::<u8>,
        Number::I32 => reduce_as::<i32>,
        Number::U32 => reduce_as::<u32>,
        Number::I64 => reduce_as::<i64>,
        Number::U64 => reduce_as::<u64>,
        Number::F16 => reduce_as::<f16>,
        Number::Bf16 => reduce_as::<bf16>,
        Number::F32 => reduce_as::<f32>,
        Number::F64 => reduce_as::<f64>,
    };
    // SAFETY: the caller's promise.
    unsafe { reduce(op, dsts, srcs, len) }
}

/// Reads an element from every source before writing it anywhere, so it works in place.
///
/// # Safety
///
/// Each address must hold `len` elements.
unsafe fn reduce_as<T: Arithmetic>(op: ReduceOp, dsts: &[usize], srcs: &[usize], len: usize) {
    for index in 0..len {
        // SAFETY: the caller's promise.
        let values = srcs.iter().map(|&src| unsafe { at::<T>(src).add(index).read() });
        let Some(result) = T::combine(op, values) else { return };
        // SAFETY: the caller's promise.
        dsts.iter().for_each(|&dst| unsafe { at::<T>(dst).add(index).write(result) });
    }
}

trait Arithmetic: Copy {
    fn combine(op: ReduceOp, values: impl ExactSizeIterator<Item = Self>) -> Option<Self>;
}

macro_rules! integers {
    ($($type:ty),*) => {$(
        impl Arithmetic for $type {
            fn combine(op: ReduceOp, values: impl ExactSizeIterator<Item = Self>) -> Option<Self> {
                let count = values.len() as i128;
                match op {
                    ReduceOp::Sum => values.reduce(Self::wrapping_add),
                    ReduceOp::Product => values.reduce(Self::wrapping_mul),
                    ReduceOp::Min => values.min(),
                    ReduceOp::Max => values.max(),
                    ReduceOp::Average => {
                        Some((i128::from(values.reduce(Self::wrapping_add)?) / count) as Self)
                    }
                }
            }
        }
    )*};
}

macro_rules! floats {
    ($($type:ty: $from_f64:expr),*) => {$(
        impl Arithmetic for $type {
            fn combine(op: ReduceOp, values: impl ExactSizeIterator<Item = Self>) -> Option<Self> {
                match op {
                    ReduceOp::Sum => values.reduce(|a, b| a + b),
                    ReduceOp::Product => values.reduce(|a, b| a * b),
                    ReduceOp::Min => values.reduce(Self::min),
                    ReduceOp::Max => values.reduce(Self::max),
                    // NCCL scales first too, so an average does not overflow where its sum would.
                    ReduceOp::Average => {
                        let scale = $from_f64(1.0 / values.len() as f64);
                        values.map(|value| value * scale).reduce(|a, b| a + b)
                    }
                }
            }
        }
    )*};
}

integers!(i8, u8, i32, u32, i64, u64);
floats!(f16: f16::from_f64, bf16: bf16::from_f64, f32: |wide| wide as f32, f64: f64::from);
