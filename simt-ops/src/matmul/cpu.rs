//! Matrix products on the CPU, with a tile of the output for each block.
//!
//! The `matrixmultiply` crate does the tiles. A few rows take only as long as reading `b` does, so
//! they skip its packing. No sum's order depends on the tile, and so on the number of cores.

use std::ops::{AddAssign, Mul, Range};
use std::slice;

use half::slice::HalfFloatSliceExt;
use simt::{BufferUse, Pod, Result, bf16, f16};

use super::kernels::Types;
use super::plan::{A, B, BIAS, Matrix, OUT, Product, RESIDUAL};
use crate::call::Call;
use crate::cpu::{Interpreter, Number};
use crate::{DType, UnaryOp};

/// Tiles are halved from this side until every core has some, but not below the least.
const SIDES: Range<usize> = 64..512;
/// Up to this many rows are done one at a time.
const VECTOR_ROWS: usize = 4;
/// The part of k that is widened at once.
const PANEL: usize = 256;
/// The separate sums of a dot product, which the compiler keeps in vector registers.
const LANES: usize = 32;

/// A type that sums are made in.
trait Sum: Number + Float<Sum = Self> + Mul<Output = Self> + AddAssign {
    /// `matrixmultiply`'s product: m, k, n, α, then `a` and `b`, β, then `c`, each with its strides.
    const GEMM: Gemm<Self>;

    fn from_f64(x: f64) -> Self;
}

#[rustfmt::skip]
type Gemm<T> = unsafe fn(usize, usize, usize, T, *const T, isize, isize, *const T, isize, isize, T, *mut T, isize, isize);

/// A type that matrices hold.
trait Float: Pod + Send + Sync {
    type Sum: Sum;

    fn widen(self) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self;
    /// Returns the elements widened, in the start of `room` unless they are wide already.
    fn widen_all<'a>(elements: &'a [Self], room: &'a mut [Self::Sum]) -> &'a [Self::Sum];
}

macro_rules! floats {
    ($($float:ident: $gemm:ident),*) => {$(
        impl Sum for $float {
            const GEMM: Gemm<Self> = matrixmultiply::$gemm;

            fn from_f64(x: f64) -> Self {
                x as Self
            }
        }

        impl Float for $float {
            type Sum = Self;

            fn widen(self) -> Self {
                self
            }

            fn narrow(sum: Self) -> Self {
                sum
            }

            fn widen_all<'a>(elements: &'a [Self], _: &'a mut [Self]) -> &'a [Self] {
                elements
            }
        }
    )*};
}

floats!(f32: sgemm, f64: dgemm);

impl Float for f16 {
    type Sum = f32;

    fn widen(self) -> f32 {
        self.to_f32()
    }

    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }

    fn widen_all<'a>(elements: &'a [Self], room: &'a mut [f32]) -> &'a [f32] {
        elements.convert_to_f32_slice(&mut room[..elements.len()]);
        &room[..elements.len()]
    }
}

impl Float for bf16 {
    type Sum = f32;

    /// `to_f32` also tests for NaN, which is slower.
    fn widen(self) -> f32 {
        f32::from_bits(u32::from(self.to_bits()) << 16)
    }

    fn narrow(sum: f32) -> Self {
        Self::from_f32(sum)
    }

    fn widen_all<'a>(elements: &'a [Self], room: &'a mut [f32]) -> &'a [f32] {
        room.iter_mut().zip(elements).for_each(|(wide, element)| *wide = element.widen());
        &room[..elements.len()]
    }
}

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
    while count(sides) < 2 * call.multiprocessors() && sides[0] > SIDES.start {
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
                for (sum, column) in sums.iter_mut().zip(tile.columns.clone()) {
                    *sum += tile.at::<Out>(operand, row, column).read().widen();
                }
            };
            sums.iter_mut().for_each(|sum| *sum = *sum * In::Sum::from_f64(scale));
            if operands[BIAS].start != 0 {
                add(BIAS, sums);
            }
            In::Sum::unary(activation, &mut activated, sums);
            if operands[RESIDUAL].start != 0 {
                add(RESIDUAL, &mut activated);
            }
            for (&sum, column) in activated.iter().zip(tile.columns.clone()) {
                tile.at::<Out>(OUT, row, column).write(Out::narrow(sum));
            }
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

    /// Returns a part of a line of `a` or `b`, widened.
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
    unsafe fn scaled_rows<T: Float>(&self, sums: &mut [T::Sum]) {
        let mut room = sums[..self.columns.len()].to_vec();
        for along in 0..self.product.k {
            // SAFETY: the caller's promise.
            let right =
                unsafe { slice::from_raw_parts(self.at(B, self.columns.start, along), room.len()) };
            let right = T::widen_all(right, &mut room);
            for (row, sums) in self.rows.clone().zip(sums.chunks_mut(right.len())) {
                // SAFETY: the caller's promise.
                let left = unsafe { self.at::<T>(A, row, along).read() }.widen();
                sums.iter_mut().zip(right).for_each(|(sum, &right)| *sum += left * right);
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
            // SAFETY: each panel has its lines of this part, and `sums` has the tile.
            unsafe {
                T::Sum::GEMM(
                    m,
                    part.len(),
                    n,
                    one,
                    a.0,
                    a.1,
                    a.2,
                    b.0,
                    b.2,
                    b.1,
                    one,
                    c,
                    n as isize,
                    1,
                )
            };
        }
    }
}

fn dot<T: Sum>(a: &[T], b: &[T]) -> T {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut lanes = [T::from_f64(0.0); LANES];
    let mut add = |a: &[T], b: &[T]| {
        lanes.iter_mut().zip(a.iter().zip(b)).for_each(|(sum, (&a, &b))| *sum += a * b)
    };
    a.iter().zip(b).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    let mut len = LANES;
    while len > 1 {
        len /= 2;
        let (low, high) = lanes.split_at_mut(len);
        low.iter_mut().zip(high).for_each(|(low, high)| *low += *high);
    }
    lanes[0]
}
