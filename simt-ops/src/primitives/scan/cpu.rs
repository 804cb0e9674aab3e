//! Scans on the CPU. A long row takes two passes: the totals of its parts, and then the results.
//!
//! Values are worked on as the bits of an `f64` or an `i64`.

use simt::{BufferUse, Result, bf16, f16};

use super::ScanArgs;
use crate::call::Call;
use crate::cpu::Interpreter;
use crate::dtype::Scalar;
use crate::primitives::rows::{BATCH, Parts, Rows};
use crate::{DType, ReduceOp};

/// About how many elements a block takes, where rows are short.
const BLOCK_ELEMENTS: usize = 1 << 14;
/// Columns are scanned so many side by side, since they share cache lines.
const COLUMNS: usize = 32;

#[derive(Clone, Copy)]
struct Job {
    args: ScanArgs,
    op: ReduceOp,
    types: [DType; 2],
    parts: Parts,
    block_rows: usize,
    /// The total of each part of each row.
    totals: Rows,
}

/// # Safety
///
/// The arguments must come from `check`, for the call's types, and not be empty.
pub(super) unsafe fn scan(
    call: Call<'_>,
    host: &Interpreter,
    op: ReduceOp,
    args: ScanArgs,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let (rows, parts) = (args.chain.rows, Parts::of(args.len));
    let block_rows =
        (BLOCK_ELEMENTS / args.len).max(if args.from.is_interleaved() { COLUMNS } else { 1 });
    let types = [call.algorithm.inputs[0].dtype, call.algorithm.output];
    let mut job = Job { args, op, types, parts, block_rows, totals: Rows::NONE };
    let blocks = rows.div_ceil(block_rows) * parts.count;
    // SAFETY: each block has elements and totals of its own. The first pass writes every total.
    unsafe {
        if parts.count == 1 {
            return host.run(call.stream, blocks, uses, move |block| job.run(block, true));
        }
        let mut totals = call.scratch::<u64>(rows * parts.count)?;
        let totals = BufferUse::write(&mut totals);
        job.totals = Rows::contiguous(totals.as_ptr().expose_provenance(), 8, rows, parts.count);
        let uses = [uses, &[totals]].concat();
        [false, true].into_iter().try_for_each(|is_last| {
            host.run(call.stream, blocks, &uses, move |block| job.run(block, is_last))
        })
    }
}

impl Job {
    /// # Safety
    ///
    /// Only `scan` may enqueue it.
    unsafe fn run(&self, block: usize, is_last: bool) {
        let Self { args, parts, types: [from, to], .. } = self;
        let (first_row, part) = (block / parts.count * self.block_rows, block % parts.count);
        let rows = first_row..args.chain.rows.min(first_row + self.block_rows);
        let mut totals = vec![self.identity(); rows.len()];
        let mut batch = [0; BATCH];
        if is_last && part > 0 {
            for (row, total) in rows.clone().zip(&mut totals) {
                let mut earlier = vec![0; part];
                // SAFETY: the first pass wrote them.
                unsafe { self.totals.read(row, 0, &mut earlier) };
                self.accumulate(total, &mut earlier);
            }
        }
        for (first, len) in parts.batches(part) {
            for (row, total) in rows.clone().zip(&mut totals) {
                let batch = &mut batch[..len];
                // SAFETY: these elements are this block's.
                unsafe { args.from.read(row, first, batch) };
                widen(*from, batch);
                if from != to {
                    map(batch, |bits| scalar(*from, bits).cast(*to));
                    widen(*to, batch);
                }
                self.accumulate(total, batch);
                if is_last {
                    narrow(*to, batch);
                    // SAFETY: as above.
                    unsafe { args.to.write(row, first, batch) };
                }
            }
        }
        if !is_last {
            // SAFETY: these totals are this block's.
            rows.zip(totals)
                .for_each(|(row, total)| unsafe { self.totals.write(row, part, &[total]) });
        }
    }

    fn identity(&self) -> u64 {
        let value = match self.op {
            ReduceOp::Sum => 0.0,
            ReduceOp::Min => f64::INFINITY,
            ReduceOp::Max => f64::NEG_INFINITY,
        };
        let mut bits = [Scalar::Float(value).cast(self.types[1])];
        widen(self.types[1], &mut bits);
        bits[0]
    }

    /// Replaces each value with its result, and carries the total on.
    fn accumulate(&self, total: &mut u64, values: &mut [u64]) {
        let float = f64::from_bits;
        // Equal floats differ at most in the sign of a zero.
        match (self.op, self.types[1].is_float()) {
            (ReduceOp::Sum, true) => {
                self.fold(total, values, |a, b| (float(a) + float(b)).to_bits())
            }
            (ReduceOp::Min, true) => self.fold(total, values, |a, b| match (float(a), float(b)) {
                (x, y) if x == y => a | b,
                (x, y) if x < y || x.is_nan() => a,
                _ => b,
            }),
            (ReduceOp::Max, true) => self.fold(total, values, |a, b| match (float(a), float(b)) {
                (x, y) if x == y => a & b,
                (x, y) if x > y || x.is_nan() => a,
                _ => b,
            }),
            (ReduceOp::Sum, false) => self.fold(total, values, u64::wrapping_add),
            (ReduceOp::Min, false) => {
                self.fold(total, values, |a, b| (a as i64).min(b as i64) as u64)
            }
            (ReduceOp::Max, false) => {
                self.fold(total, values, |a, b| (a as i64).max(b as i64) as u64)
            }
        }
    }

    #[inline(always)]
    fn fold(&self, total: &mut u64, values: &mut [u64], combine: impl Fn(u64, u64) -> u64) {
        *total = values.iter_mut().fold(*total, |before, value| {
            let through = combine(before, *value);
            *value = if self.args.is_exclusive != 0 { before } else { through };
            through
        });
    }
}

#[inline(always)]
fn map(values: &mut [u64], f: impl Fn(u64) -> u64) {
    values.iter_mut().for_each(|value| *value = f(*value));
}

fn scalar(dtype: DType, wide: u64) -> Scalar {
    if dtype.is_float() {
        Scalar::Float(f64::from_bits(wide))
    } else {
        Scalar::Integer(wide as i64)
    }
}

fn widen(dtype: DType, values: &mut [u64]) {
    match dtype {
        DType::F16 => map(values, |bits| f16::from_bits(bits as u16).to_f64().to_bits()),
        DType::BF16 => map(values, |bits| bf16::from_bits(bits as u16).to_f64().to_bits()),
        DType::F32 => map(values, |bits| f64::from(f32::from_bits(bits as u32)).to_bits()),
        DType::I32 => map(values, |bits| bits as i32 as u64),
        DType::F64 | DType::U8 | DType::U32 | DType::I64 => {}
    }
}

/// An integer wraps when its low bits are stored.
fn narrow(dtype: DType, values: &mut [u64]) {
    match dtype {
        DType::F32 => map(values, |wide| (f64::from_bits(wide) as f32).to_bits().into()),
        DType::F16 | DType::BF16 => map(values, |wide| scalar(dtype, wide).cast(dtype)),
        DType::F64 | DType::U8 | DType::I32 | DType::U32 | DType::I64 => {}
    }
}
