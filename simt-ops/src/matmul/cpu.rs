//! Matrix products on the CPU, with a tile of the output for each block.
//!
//! The `matrixmultiply` crate does the tiles. A few rows take only as long as reading `b` does, so
//! they skip its packing. No sum's order depends on the tile, and so on the number of cores.

use std::ops::Range;
use std::{array, slice};

use simt::{BufferUse, Result, bf16, f16};

use super::floats::{Float, Sum};
use super::kernels::Types;
use super::plan::{A, B, BIAS, Matrix, OUT, Product, RESIDUAL};
use crate::call::Call;
use crate::cpu::{Interpreter, Number};
use crate::{DType, UnaryOp};

/// Tiles are halved from this side until every core has some, but not below the least.
const SIDES: Range<usize> = 64..512;
/// Up to this many rows are done one at a time.
const VECTOR_ROWS: usize = 4;
/// The rows of `b` that one pass over the sums adds.
const ROWS_AT_ONCE: usize = 4;
/// The part of k that is widened at once.
const PANEL: usize = 256;
/// The separate sums of a dot product, which the compiler keeps in vector registers.
const LANES: usize = 32;

/// # Safety
///
/// `product` must be a plan's, for these types and uses.
pub(super) unsafe fn launch(
    call: Call<'_>,
    host: &Interpreter,
    types: Types,
    product: Product,
    uses: &[BufferUse<'_>],
) -> Result<()> {
    let Product { m, n, batch, .. } = product;
    let count =
        |[rows, columns]: [usize; 2]| batch.count() * m.div_ceil(rows) * n.div_ceil(columns);
    let mut sides = [SIDES.end; 2];
    // Few rows are bound by memory, which long runs suit. Others want spare tiles, to even out.
    let wanted = call.multiprocessors() * if m <= VECTOR_ROWS { 1 } else { 2 };
    while count(sides) < wanted && sides[0] > SIDES.start {
        sides[usize::from(sides[0] == sides[1])] /= 2;
    }
    let run: unsafe fn(&Tile<'_>, UnaryOp) = match (types.operands, types.output) {
        (DType::F16, DType::F16) => run::<f16, f16>,
        (DType::F16, _) => run::<f16, f32>,
        (DType::BF16, DType::BF16) => run::<bf16, bf16>,
        (DType::BF16, _) => run::<bf16, f32>,
        (DType::F32, _) => run::<f32, f32>,
        _ => run::<f64, f64>,
    };
    let body = move |block: usize| {
        let (down, across) = (m.div_ceil(sides[0]), n.div_ceil(sides[1]));
        let (top, left) = (block / across % down * sides[0], block % across * sides[1]);
        let (rows, columns) = (top..m.min(top + sides[0]), left..n.min(left + sides[1]));
        let offsets = product.batch.offsets(block / across / down);
        // SAFETY: the tile is within the product, and no other block has it.
        unsafe { run(&Tile { product: &product, offsets, rows, columns }, types.activation) }
    };
    // SAFETY: the caller's promise.
    unsafe { host.run(call.stream, count(sides), uses, body) }
}

/// Some rows and columns of one output of the batch.
struct Tile<'a> {
    product: &'a Product,
    offsets: [isize; super::plan::OPERANDS],
    rows: Range<usize>,
    columns: Range<usize>,
}

/// # Safety
///
/// The tile must be within a plan's product of these types, and its caller's alone to write.
unsafe fn run<In: Float, Out: Float<Sum = In::Sum>>(tile: &Tile<'_>, activation: UnaryOp) {
    // The same sums in the same order, in wider registers.
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        unsafe fn wide<In: Float, Out: Float<Sum = In::Sum>>(tile: &Tile<'_>, activation: UnaryOp) {
            // SAFETY: the caller's promise.
            unsafe { compute::<In, Out>(tile, activation) }
        }
        // SAFETY: the caller's promise, and the processor has the instructions.
        return unsafe { wide::<In, Out>(tile, activation) };
    }
    // SAFETY: the caller's promise.
    unsafe { compute::<In, Out>(tile, activation) }
}

/// # Safety
///
/// As for [`run`].
#[inline(always)]
unsafe fn compute<In: Float, Out: Float<Sum = In::Sum>>(tile: &Tile<'_>, activation: UnaryOp) {
    let Product { m, k, operands, scale, .. } = *tile.product;
    let width = tile.columns.len();
    let mut sums = vec![In::Sum::from_f64(0.0); tile.rows.len() * width];
    let mut activated = sums[..width].to_vec();
    // SAFETY: the caller's promise.
    unsafe {
        match operands[B] {
            _ if k == 0 => {}
            Matrix { step: 1, .. } if m <= VECTOR_ROWS => tile.dots::<In>(&mut sums),
            Matrix { line_step: 1, .. } if m <= VECTOR_ROWS => tile.scaled_rows::<In>(&mut sums),
            _ => tile.gemm::<In>(&mut sums),
        }
        for (row, sums) in tile.rows.clone().zip(sums.chunks_mut(width)) {
            let add = |operand: usize, sums: &mut [In::Sum]| {
                tile.along_row(operand, row, sums, |sum, at: *mut Out| *sum += at.read().widen());
            };
            sums.iter_mut().for_each(|sum| *sum = *sum * In::Sum::from_f64(scale));
            if operands[BIAS].start != 0 {
                add(BIAS, sums);
            }
            In::Sum::unary(activation, &mut activated, sums);
            if operands[RESIDUAL].start != 0 {
                add(RESIDUAL, &mut activated);
            }
            tile.along_row(OUT, row, &mut activated, |sum, at: *mut Out| {
                at.write(Out::narrow(*sum))
            });
        }
    }
}

/// Each unsafe method needs what [`run`] does.
impl Tile<'_> {
    fn at<T>(&self, operand: usize, line: usize, along: usize) -> *mut T {
        let Matrix { start, line_step, step } = self.product.operands[operand];
        (start as *mut T).wrapping_offset(
            self.offsets[operand] + line as isize * line_step + along as isize * step,
        )
    }

    /// Pairs each of a row's sums with its element of the output, the bias or the residual.
    #[inline(always)]
    fn along_row<S, T>(
        &self,
        operand: usize,
        row: usize,
        sums: &mut [S],
        visit: impl Fn(&mut S, *mut T),
    ) {
        let (first, sums) =
            (self.at::<T>(operand, row, self.columns.start), sums.iter_mut().enumerate());
        match self.product.operands[operand].step {
            1 => sums.for_each(|(index, sum)| visit(sum, first.wrapping_add(index))),
            step => sums
                .for_each(|(index, sum)| visit(sum, first.wrapping_offset(index as isize * step))),
        }
    }

    /// Returns a part of a line of `a` or `b`, widened.
    #[inline(always)]
    unsafe fn line<'a, T: Float>(
        &self,
        operand: usize,
        line: usize,
        part: Range<usize>,
        room: &'a mut [T::Sum],
    ) -> &'a [T::Sum] {
        // SAFETY: the caller's promise.
        unsafe {
            if self.product.operands[operand].step == 1 {
                return T::widen_all(
                    slice::from_raw_parts(self.at(operand, line, part.start), part.len()),
                    room,
                );
            }
            for (wide, along) in room.iter_mut().zip(part.clone()) {
                *wide = self.at::<T>(operand, line, along).read().widen();
            }
        }
        &room[..part.len()]
    }

    fn parts_of_k(&self, len: usize) -> impl Iterator<Item = Range<usize>> {
        let k = self.product.k;
        (0..k).step_by(len).map(move |start| start..k.min(start + len))
    }

    /// For a `b` that is contiguous along k.
    #[inline(always)]
    unsafe fn dots<T: Float>(&self, sums: &mut [T::Sum]) {
        let (zero, len) = (T::Sum::from_f64(0.0), self.product.k.min(16 * PANEL));
        let (mut left, mut right) = (vec![zero; len * self.rows.len()], vec![zero; len]);
        for part in self.parts_of_k(len) {
            // SAFETY: the caller's promise.
            let widen = |(row, room)| unsafe { self.line::<T>(A, row, part.clone(), room) };
            let rows = Vec::from_iter(self.rows.clone().zip(left.chunks_mut(len)).map(widen));
            for (index, column) in self.columns.clone().enumerate() {
                // SAFETY: the caller's promise.
                let column = unsafe { self.line::<T>(B, column, part.clone(), &mut right) };
                for (row, sums) in rows.iter().zip(sums.chunks_mut(self.columns.len())) {
                    sums[index] += dot(row, column);
                }
            }
        }
    }

    /// For a `b` whose rows are contiguous.
    #[inline(always)]
    unsafe fn scaled_rows<T: Float>(&self, sums: &mut [T::Sum]) {
        let whole = self.product.k / ROWS_AT_ONCE * ROWS_AT_ONCE;
        let mut room = vec![T::Sum::from_f64(0.0); ROWS_AT_ONCE * self.columns.len()];
        // SAFETY: the caller's promise.
        unsafe {
            for first in (0..whole).step_by(ROWS_AT_ONCE) {
                self.add_rows::<T, ROWS_AT_ONCE>(first, sums, &mut room);
            }
            for first in whole..self.product.k {
                self.add_rows::<T, 1>(first, sums, &mut room);
            }
        }
    }

    /// Adds `N` rows of `b` to each row of sums, each times its element of `a`.
    #[inline(always)]
    unsafe fn add_rows<T: Float, const N: usize>(
        &self,
        first: usize,
        sums: &mut [T::Sum],
        room: &mut [T::Sum],
    ) {
        let (width, mut rights) = (self.columns.len(), [&[][..]; N]);
        for ((right, room), along) in rights.iter_mut().zip(room.chunks_mut(width)).zip(first..) {
            // SAFETY: the caller's promise.
            let row =
                unsafe { slice::from_raw_parts(self.at(B, self.columns.start, along), width) };
            *right = &T::widen_all(row, room)[..width];
        }
        for (row, sums) in self.rows.clone().zip(sums.chunks_exact_mut(width)) {
            // SAFETY: the caller's promise.
            let lefts: [_; N] =
                array::from_fn(|i| unsafe { self.at::<T>(A, row, first + i).read() }.widen());
            for (column, sum) in sums.iter_mut().enumerate() {
                let mut total = *sum;
                (0..N).for_each(|i| total += lefts[i] * rights[i][column]);
                *sum = total;
            }
        }
    }

    unsafe fn gemm<T: Float>(&self, sums: &mut [T::Sum]) {
        let (one, is_wide) = (T::Sum::from_f64(1.0), size_of::<T>() == size_of::<T::Sum>());
        let mut rooms = [Vec::new(), Vec::new()];
        for part in self.parts_of_k(if is_wide { self.product.k } else { PANEL }) {
            let mut panel = |side: usize, operand: usize, lines: &Range<usize>| {
                let Matrix { line_step, step, .. } = self.product.operands[operand];
                if is_wide {
                    return (
                        self.at::<T::Sum>(operand, lines.start, 0).cast_const(),
                        line_step,
                        step,
                    );
                }
                rooms[side].resize(lines.len() * part.len(), one);
                for (line, room) in lines.clone().zip(rooms[side].chunks_mut(part.len())) {
                    // SAFETY: the caller's promise.
                    unsafe { self.line::<T>(operand, line, part.clone(), room) };
                }
                (rooms[side].as_ptr(), part.len() as isize, 1)
            };
            let (a, b) = (panel(0, A, &self.rows), panel(1, B, &self.columns));
            let (m, n, c) = (self.rows.len(), self.columns.len(), sums.as_mut_ptr());
            let (gemm, k, pitch) = (T::Sum::GEMM, part.len(), n as isize);
            // SAFETY: each panel has its lines of this part, and `sums` has the tile.
            unsafe { gemm(m, k, n, one, a.0, a.1, a.2, b.0, b.2, b.1, one, c, pitch, 1) };
        }
    }
}

#[inline(always)]
fn dot<T: Sum>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let (mut lanes, mut total) = ([T::from_f64(0.0); LANES], T::from_f64(0.0));
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            lanes[lane] += a[lane] * b[lane];
        }
    }
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total += a * b;
    }
    total += sum_of(&lanes);
    total
}

/// Where the compiler sees this beside the loop above, it gives that loop narrower vectors.
#[inline(never)]
fn sum_of<T: Sum>(lanes: &[T; LANES]) -> T {
    let (mut eight, mut total) = ([T::from_f64(0.0); 8], T::from_f64(0.0));
    for part in lanes.as_chunks::<8>().0 {
        eight.iter_mut().zip(part).for_each(|(sum, &lane)| *sum += lane);
    }
    eight.into_iter().for_each(|sum| total += sum);
    total
}
