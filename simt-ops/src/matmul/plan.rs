//! Checks a call, and describes it as a batch of plain products.

use std::{array, mem};

use simt::{BufferUse, KernelParam};
use smallvec::SmallVec;

use super::Matmul;
use super::kernels::{SKINNY_ROWS, Types};
use crate::layout::{Dims, volume};
use crate::operand::Source;
use crate::plan::{Outer, Tensor, broadcast_shape};
use crate::{Input, Output};

pub(super) const OUT: usize = 0;
pub(super) const A: usize = 1;
pub(super) const B: usize = 2;
pub(super) const BIAS: usize = 3;
pub(super) const RESIDUAL: usize = 4;
pub(super) const OPERANDS: usize = 5;

/// A line is a row of `a` or of the output, or a column of `b`. `product.h` has the same struct.
#[derive(Clone, Copy, Debug, Default, KernelParam)]
#[repr(C)]
pub(super) struct Matrix {
    /// The first element's address, or 0 for a bias or a residual that is absent.
    pub start: usize,
    pub line_step: isize,
    /// The stride along k, or along a row of the output.
    pub step: isize,
}

/// A batch of products of `m` by `k` and `k` by `n`, where only `k` may be 0.
#[derive(Clone, Copy, Debug, KernelParam)]
#[repr(C)]
pub(super) struct Product {
    pub batch: Outer<OPERANDS>,
    pub operands: [Matrix; OPERANDS],
    pub m: usize,
    pub n: usize,
    pub k: usize,
    pub scale: f64,
}

pub(super) struct Plan<'a> {
    /// It is within the buffers, and no element of its output is another position's. There is none
    /// if the output is empty.
    pub product: Option<Product>,
    pub uses: SmallVec<[BufferUse<'a>; OPERANDS]>,
}

impl<'a> Plan<'a> {
    pub fn new(
        matmul: &Matmul<'a>,
        types: Types,
        output: &Output<'a>,
        [a, b]: &[Input<'a>; 2],
    ) -> Result<Self, String> {
        let mut a = Tensor::input("`a`", a, types.operands, output)?;
        let mut b = Tensor::input("`b`", b, types.operands, output)?;
        let b_k = b.shape.iter().rev().take(2).next_back();
        let Some(&k) = a.shape.last().filter(|&k| Some(k) == b_k) else {
            return Err(format!("the shapes {:?} and {:?} cannot be multiplied", a.shape, b.shape));
        };
        let (rows, columns) = (a.shape.iter().rev().nth(1).copied(), b.shape[1..].last().copied());
        let batches = [&a, &b].map(|tensor| &tensor.shape[..tensor.shape.len().saturating_sub(2)]);
        let batch = broadcast_shape(batches.into_iter())?;
        let shape: Dims<_> = batch.iter().copied().chain(rows).chain(columns).collect();
        volume(&shape).ok_or_else(|| format!("the shape {shape:?} is too large"))?;

        let out = Tensor::output("the output", output, types.output, &shape)?;
        out.check_apart(&a)?;
        out.check_apart(&b)?;
        let addend = |name, input: Option<Input<'a>>| {
            let check = |input: Input<'a>| {
                let tensor = match matches!(input.0, Source::Output) {
                    true => out.clone(),
                    false => {
                        Tensor::input(name, &input, types.output, output)?.broadcast_to(&shape)?
                    }
                };
                out.check_apart_or_same(&tensor).map(|()| tensor)
            };
            input.map(check).transpose()
        };
        let (bias, residual) =
            (addend("the bias", matmul.bias)?, addend("the residual", matmul.residual)?);

        // From here on each tensor is a batch of matrices.
        let (m, n) = (rows.unwrap_or(1), columns.unwrap_or(1));
        if columns.is_none() {
            b.shape.push(1);
            b.strides.push(0);
        }
        let with_batch = |last: [usize; 2]| batch.iter().copied().chain(last).collect::<Dims<_>>();
        (a, b) = (a.broadcast_to(&with_batch([m, k]))?, b.broadcast_to(&with_batch([k, n]))?);
        b.strides.swap(batch.len(), batch.len() + 1);
        let is_empty = out.is_empty();
        let mut tensors = [Some(out), Some(a), Some(b), bias, residual];
        let uses = tensors.iter().flatten().map(|tensor| tensor.used).collect();
        if is_empty {
            return Ok(Self { product: None, uses });
        }
        for operand in [OUT, BIAS, RESIDUAL] {
            let Some(tensor) = &mut tensors[operand] else { continue };
            tensor.strides.insert_many(batch.len(), rows.is_none().then_some(0));
            tensor.strides.extend(columns.is_none().then_some(0));
        }

        let strides = |axis: usize| {
            tensors.each_ref().map(|tensor| tensor.as_ref().map_or(0, |t| t.strides[axis]))
        };
        let (line_steps, steps) = (strides(batch.len()), strides(batch.len() + 1));
        let operands = array::from_fn(|operand| Matrix {
            start: tensors[operand].as_ref().map_or(0, |tensor| tensor.address),
            line_step: line_steps[operand],
            step: steps[operand],
        });
        let batch =
            Outer::new(batch.iter().enumerate().map(|(axis, &extent)| (extent, strides(axis))))?;
        let mut product = Product { batch, operands, m, n, k, scale: matmul.scale };
        product.simplify()?;
        Ok(Self { product: Some(product), uses })
    }
}

impl Product {
    /// Returns the lines of `a` or `b`.
    pub fn lines(&self, operand: usize) -> usize {
        if operand == A { self.m } else { self.n }
    }

    /// Makes it the same work in the form that kernels are quickest at.
    fn simplify(&mut self) -> Result<(), String> {
        if self.k == 0 {
            // Nothing is read, so the strides of the operands may be anything.
            for operand in [A, B] {
                self.operands[operand] = Matrix::default();
                self.batch.strides.iter_mut().for_each(|strides| strides[operand] = 0);
            }
        }
        for _ in 0..2 {
            self.join_rows()?;
            self.transpose();
        }
        let Matrix { line_step, step, .. } = self.operands[OUT];
        let is_skinny = self.m.min(self.n) <= SKINNY_ROWS;
        if if is_skinny { self.n < self.m } else { line_step == 1 && step != 1 } {
            self.transpose();
        }
        for operand in [A, B] {
            if self.lines(operand) == 1 {
                self.operands[operand].line_step = 0;
            }
        }
        Ok(())
    }

    /// Where a batch shares `b` and its rows follow each other, makes them rows of one product.
    fn join_rows(&mut self) -> Result<(), String> {
        let Outer { rank, extents, strides } = self.batch;
        let others = [OUT, A, BIAS, RESIDUAL];
        let continues = |&operand: &usize| {
            self.operands[operand].line_step.checked_mul(self.m as isize)
                == Some(strides[0][operand])
        };
        if rank == 0 || strides[0][B] != 0 || (self.m > 1 && !others.iter().all(continues)) {
            return Ok(());
        }
        if self.m == 1 {
            others
                .into_iter()
                .for_each(|operand| self.operands[operand].line_step = strides[0][operand]);
        }
        self.m *= extents[0];
        self.batch = Outer::new((1..rank).rev().map(|dim| (extents[dim], strides[dim])))?;
        Ok(())
    }

    /// The transpose of `a · b` is `bᵀ · aᵀ`.
    fn transpose(&mut self) {
        mem::swap(&mut self.m, &mut self.n);
        self.operands.swap(A, B);
        self.batch.strides.iter_mut().for_each(|strides| strides.swap(A, B));
        for operand in [OUT, BIAS, RESIDUAL] {
            let Matrix { line_step, step, .. } = &mut self.operands[operand];
            mem::swap(line_step, step);
        }
    }
}
