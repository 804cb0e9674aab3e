//! Evaluates a program for a batch of neighbouring positions, a step at a time, so that choosing
//! each step's loop costs little beside running it.

use std::ptr;

use simt::{Pod, bf16, f16};

use super::halves;
use super::number::{self, Number, map};
use crate::DType;
use crate::plan::{Operand, SCALAR, Space, X, Y};
use crate::program::{Node, Program};

/// The most positions in a batch.
pub(super) const BATCH: usize = 256;

/// A batch of values of any type that arithmetic is done in.
#[derive(Clone)]
pub(super) struct Register([u64; BATCH]);

impl Register {
    pub const ZERO: Self = Self([0; BATCH]);

    pub fn values<T: Pod>(&self, len: usize) -> &[T] {
        &bytemuck::cast_slice(&self.0)[..len]
    }

    pub fn values_mut<T: Pod>(&mut self, len: usize) -> &mut [T] {
        &mut bytemuck::cast_slice_mut(&mut self.0)[..len]
    }
}

/// Evaluates `$body` with `$number` as the type that `$dtype` does its arithmetic in.
macro_rules! with_number {
    ($dtype:expr, |$number:ident| $body:expr) => {
        with_number!($dtype, $number, $body, F16 | BF16 | F32 => f32, F64 => f64, U8 | U32 => u32, I32 => i32, I64 => i64)
    };
    ($dtype:expr, $number:ident, $body:expr, $($($variant:ident)|* => $rust:ty),*) => {
        match $dtype {
            $($($crate::DType::$variant)|* => {
                type $number = $rust;
                $body
            })*
        }
    };
}

pub(super) use with_number;

/// `len` positions from `(x, y)` on, along x.
#[derive(Clone, Copy)]
pub(super) struct Batch {
    pub x: u64,
    pub y: u64,
    pub len: usize,
}

pub(super) struct Machine<'a> {
    program: &'a Program,
    space: &'a Space,
    operands: &'a [Operand],
    /// There is one register for each step.
    registers: Vec<Register>,
}

impl<'a> Machine<'a> {
    pub fn new(program: &'a Program, space: &'a Space, operands: &'a [Operand]) -> Self {
        let mut registers = vec![Register::ZERO; program.steps.len()];
        for (step, register) in program.steps.iter().zip(&mut registers) {
            match step.node {
                Node::Constant(bits) => fill(register, step.dtype.widened(), bits),
                Node::Input(index) if operands[index + 1].access == SCALAR => {
                    let (dtype, bits) =
                        (program.inputs[index].passed_as(), operands[index + 1].base);
                    // A copy holds halves as their bits.
                    let is_bits = program.is_copy() && dtype.is_half();
                    fill(register, if is_bits { DType::U32 } else { dtype }, bits as u64);
                }
                _ => {}
            }
        }
        Self { program, space, operands, registers }
    }

    /// Evaluates the program for a batch.
    ///
    /// # Safety
    ///
    /// The batch must be within the space, and each input valid to read there.
    pub unsafe fn evaluate(&mut self, batch: Batch) -> &Register {
        let (program, len) = (self.program, batch.len);
        let access = Access { space: self.space, is_copy: program.is_copy(), axis: X, batch };
        for (index, step) in program.steps.iter().enumerate() {
            let (done, rest) = self.registers.split_at_mut(index);
            let out = &mut rest[0];
            match step.node {
                Node::Input(input) if self.operands[input + 1].access != SCALAR => {
                    // SAFETY: the caller's promise.
                    unsafe { access.load(&self.operands[input + 1], step.dtype, out) }
                }
                Node::Input(_) | Node::Constant(_) => {}
                Node::Unary(op, [x]) => with_number!(step.dtype, |T| {
                    T::unary(op, out.values_mut(len), done[x].values(len));
                }),
                Node::Binary(op, [a, b]) => with_number!(step.dtype, |T| {
                    T::binary(op, out.values_mut(len), done[a].values(len), done[b].values(len));
                }),
                Node::Compare(op, [a, b]) => with_number!(program.steps[a].dtype, |T| {
                    let (a, b) = (done[a].values::<T>(len), done[b].values(len));
                    number::compare(op, out.values_mut(len), a, b);
                }),
                Node::Select([mask, a, b]) => with_number!(step.dtype, |T| {
                    let choices = done[a].values::<T>(len).iter().zip(done[b].values::<T>(len));
                    let picks = done[mask].values::<u32>(len).iter().zip(choices);
                    for (out, (&mask, (&a, &b))) in out.values_mut(len).iter_mut().zip(picks) {
                        *out = if mask != 0 { a } else { b };
                    }
                }),
                Node::Cast([x]) => with_number!(program.steps[x].dtype, |T| {
                    cast(out, done[x].values::<T>(len), step.dtype);
                }),
            }
            if step.dtype == DType::U8 && matches!(step.node, Node::Unary(..) | Node::Binary(..)) {
                out.values_mut::<u32>(len).iter_mut().for_each(|value| *value &= 0xff);
            }
        }
        &self.registers[program.steps.len() - 1]
    }
}

/// Converts an element's bits to those of its value in the type that arithmetic is done in.
#[inline(always)]
fn widen(dtype: DType, bits: u64) -> u64 {
    match dtype {
        DType::F16 => f16::from_bits(bits as u16).to_f32().to_bits().into(),
        DType::BF16 => bits << 16,
        _ => bits,
    }
}

fn fill(register: &mut Register, dtype: DType, bits: u64) {
    with_number!(dtype, |T| register.values_mut(BATCH).fill(T::from_low_bits(widen(dtype, bits))));
}

fn cast<From: Number>(out: &mut Register, x: &[From], to: DType) {
    // Each type gets a loop of its own, in which the conversion is known.
    macro_rules! loops {
        ($($dtype:ident $number:ty),*) => {
            match to {
                $(DType::$dtype => map(out.values_mut(x.len()), x, |x| {
                    <$number>::from_low_bits(widen(DType::$dtype, x.to_scalar().cast(DType::$dtype)))
                }),)*
            }
        };
    }
    loops!(F16 f32, BF16 f32, F32 f32, F64 f64, U8 u32, I32 i32, U32 u32, I64 i64);
}

/// Moves a batch between memory and a register. Along y, the batch starts at `(x, y)` all the same.
pub(super) struct Access<'a> {
    pub space: &'a Space,
    /// Whether halves are held as their bits.
    pub is_copy: bool,
    pub axis: usize,
    pub batch: Batch,
}

impl Access<'_> {
    /// # Safety
    ///
    /// The batch must be within the space, and the operand valid to read there as `dtype`.
    unsafe fn load(&self, operand: &Operand, dtype: DType, to: &mut Register) {
        #[inline(always)]
        unsafe fn each<E, T: Pod>(
            at: &Access<'_>,
            of: &Operand,
            to: &mut Register,
            f: impl Fn(E) -> T,
        ) {
            let to = to.values_mut(at.batch.len);
            // SAFETY: the outer function's promise.
            at.visit(of, |index, element: *mut E| to[index] = f(unsafe { element.read() }));
        }
        // SAFETY: the caller's promise; each arm reads elements of the size of `dtype`.
        unsafe {
            match dtype {
                DType::U8 => each::<u8, u32>(self, operand, to, u32::from),
                DType::F16 | DType::BF16 if self.is_copy => {
                    each::<u16, u32>(self, operand, to, u32::from)
                }
                DType::F16 => {
                    let (mut row, len) = ([f16::ZERO; BATCH], self.batch.len);
                    self.visit(operand, |index, element: *mut f16| row[index] = element.read());
                    halves::widen_f16(to.values_mut(len), &row[..len]);
                }
                DType::BF16 => each(self, operand, to, |bits: u16| u32::from(bits) << 16),
                DType::F32 | DType::I32 | DType::U32 => each(self, operand, to, |bits: u32| bits),
                DType::F64 | DType::I64 => each(self, operand, to, |bits: u64| bits),
            }
        }
    }

    /// # Safety
    ///
    /// The batch must be within the space, and the operand valid to write there as `dtype`.
    pub unsafe fn store(&self, operand: &Operand, dtype: DType, from: &Register) {
        #[inline(always)]
        unsafe fn each<T: Pod, E>(
            at: &Access<'_>,
            of: &Operand,
            from: &Register,
            f: impl Fn(T) -> E,
        ) {
            let from = from.values(at.batch.len);
            // SAFETY: the outer function's promise.
            at.visit(of, |index, element: *mut E| unsafe { element.write(f(from[index])) });
        }
        // SAFETY: the caller's promise; each arm writes elements of the size of `dtype`.
        unsafe {
            match dtype {
                DType::U8 => each(self, operand, from, |value: u32| value as u8),
                DType::F16 | DType::BF16 if self.is_copy => {
                    each(self, operand, from, |bits: u32| bits as u16)
                }
                DType::F16 => {
                    let mut row = [f16::ZERO; BATCH];
                    halves::narrow_f16(&mut row, from.values(self.batch.len));
                    self.visit(operand, |index, element: *mut f16| element.write(row[index]));
                }
                DType::BF16 => each(self, operand, from, bf16::from_f32),
                DType::F32 | DType::I32 | DType::U32 => each(self, operand, from, |bits: u32| bits),
                DType::F64 | DType::I64 => each(self, operand, from, |bits: u64| bits),
            }
        }
    }

    /// Calls `f` with the index in the batch and the address of each element, a row at a time.
    #[inline(always)]
    fn visit<E>(&self, operand: &Operand, mut f: impl FnMut(usize, *mut E)) {
        let Self { space, axis, batch: Batch { x, y, len }, .. } = *self;
        let (start, across) = if axis == Y { (y, x) } else { (x, y) };
        let base = ptr::with_exposed_provenance_mut::<E>(operand.base)
            .wrapping_offset(space.offset(operand, 1 - axis, across) as isize);
        let (inner, step) = (space.inner[axis], operand.step(axis) as isize);
        let mut left_in_row = if operand.rank[axis] > 1 { inner - start % inner } else { u64::MAX };
        let mut done = 0;
        while done < len {
            let first =
                base.wrapping_offset(space.offset(operand, axis, start + done as u64) as isize);
            let count = left_in_row.min((len - done) as u64) as usize;
            if step == 1 {
                (0..count).for_each(|i| f(done + i, first.wrapping_add(i)));
            } else {
                (0..count).for_each(|i| f(done + i, first.wrapping_offset(i as isize * step)));
            }
            (done, left_in_row) = (done + count, inner);
        }
    }
}
