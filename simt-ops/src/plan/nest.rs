//! Checks a call's operands, broadcasts them, and merges their dimensions.
//!
//! Once a [`Nest`] is made, each of its positions is an element within every tensor's buffer, and no
//! output element is another position's output or input.

use std::fmt;

use simt::BufferUse;
use smallvec::SmallVec;

use super::space::SLOTS;
use super::{folding, overlap};
use crate::layout::{Dims, volume};
use crate::operand::{Source, View};
use crate::program::{MAX_OPERANDS, Program};
use crate::{Input, ReduceOp};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dim {
    pub extent: usize,
    /// Each operand's stride, which is 0 where it is broadcast or a scalar.
    pub strides: [isize; MAX_OPERANDS],
}

impl Dim {
    /// Returns whether a reduction folds it.
    #[inline]
    pub fn is_folded(&self) -> bool {
        self.strides[0] == 0
    }
}

/// The loops of one call. Operand 0 is the output, and the inputs follow.
#[derive(Debug, Default)]
pub(crate) struct Nest<'a> {
    pub operands: usize,
    /// `None` for a scalar.
    pub views: [Option<&'a View<'a>>; MAX_OPERANDS],
    /// A bit for each scalar.
    pub scalars: u32,
    /// A tensor's address at the first position, or a scalar's bits.
    pub bases: [usize; MAX_OPERANDS],
    /// The operand whose strides order the dimensions: the output, or a reduction's largest input.
    pub leader: usize,
    /// Innermost first, and none with an extent of 1.
    pub dims: SmallVec<[Dim; SLOTS]>,
    /// Whether the output has no elements. The dimensions then mean nothing.
    pub is_empty: bool,
}

/// An operand, as messages name it.
pub(super) struct Named(pub usize);

impl fmt::Display for Named {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("the output"),
            operand => write!(f, "input {}", operand - 1),
        }
    }
}

/// Returns the shape that NumPy broadcasts these to.
pub(crate) fn broadcast_shape<'a>(
    shapes: impl Iterator<Item = &'a [usize]>,
) -> Result<Dims<usize>, String> {
    let mut common = Dims::new();
    for shape in shapes {
        let clashes = |(&a, &b): (&usize, &usize)| a != b && a != 1 && b != 1;
        if common.iter().rev().zip(shape.iter().rev()).any(clashes) {
            return Err(format!(
                "the shapes {common:?} and {shape:?} cannot be broadcast together"
            ));
        }
        common.insert_from_slice(0, &shape[..shape.len().saturating_sub(common.len())]);
        let pairs = common.iter_mut().rev().zip(shape.iter().rev());
        pairs.filter(|(so_far, _)| **so_far == 1).for_each(|(so_far, &extent)| *so_far = extent);
    }
    Ok(common)
}

impl<'a> Nest<'a> {
    /// Fills a default nest. The error says what is wrong with the call.
    #[inline]
    pub fn build(
        &mut self,
        program: &Program,
        output: &'a View<'a>,
        inputs: &'a [Input<'a>],
    ) -> Result<(), String> {
        self.bind(program, output, inputs)?;
        if program.reduce.is_none() && self.is_one_row(output) {
            self.push_row(output.len());
        } else {
            self.broadcast(output, program.reduce)?;
            if !self.is_empty {
                self.merge()?;
            }
        }
        if self.is_empty { Ok(()) } else { overlap::check_inputs(self) }
    }

    /// Returns the tensors among the operands, from the output on.
    #[inline]
    pub fn tensors(&self) -> impl Iterator<Item = (usize, &'a View<'a>)> {
        let views = self.views[..self.operands].iter().enumerate();
        views.filter_map(|(operand, view)| Some((operand, (*view)?)))
    }

    /// Returns the tensors among the inputs.
    #[inline]
    pub fn inputs(&self) -> impl Iterator<Item = (usize, &'a View<'a>)> {
        let views = (1..).zip(&self.views[1..self.operands]);
        views.filter_map(|(operand, view)| Some((operand, (*view)?)))
    }

    /// Passes `enqueue` the use of each tensor's buffer.
    #[inline]
    pub fn with_uses<R>(&self, enqueue: impl FnOnce(&[BufferUse<'a>]) -> R) -> R {
        let mut uses = SmallVec::<[_; MAX_OPERANDS]>::new();
        self.tensors().for_each(|(_, view)| uses.push(view.used));
        enqueue(&uses)
    }

    #[inline]
    fn bind(
        &mut self,
        program: &Program,
        output: &'a View<'a>,
        inputs: &'a [Input<'a>],
    ) -> Result<(), String> {
        if inputs.len() != program.inputs.len() {
            let (wanted, given) = (program.inputs.len(), inputs.len());
            return Err(format!("it takes {wanted} inputs, and got {given}"));
        }
        self.operands = inputs.len() + 1;
        self.bind_tensor(0, output, program.output())?;
        for (operand, (input, parameter)) in (1..).zip(inputs.iter().zip(&program.inputs)) {
            let view = match &input.0 {
                Source::Scalar(value, _) => {
                    let bits = value.operand_bits(parameter.passed_as());
                    self.bases[operand] = bits? as usize;
                    self.scalars |= 1 << operand;
                    continue;
                }
                _ if parameter.is_scalar => {
                    return Err(format!("{} must be a scalar", Named(operand)));
                }
                Source::Tensor(view) => view,
                Source::Output => output,
            };
            self.bind_tensor(operand, view, parameter.dtype)?;
            if program.reduce.is_some() && !program.is_read[operand - 1] {
                // Broadcasting to this input's shape would repeat the others, so a scalar takes its
                // place.
                (self.views[operand], self.bases[operand]) = (None, 0);
                self.scalars |= 1 << operand;
            }
        }
        Ok(())
    }

    #[inline]
    fn bind_tensor(
        &mut self,
        operand: usize,
        view: &'a View<'a>,
        dtype: crate::DType,
    ) -> Result<(), String> {
        view.check(Named(operand), dtype)?;
        (self.views[operand], self.bases[operand]) = (Some(view), view.first());
        Ok(())
    }

    /// Returns whether all tensors are contiguous and of one shape, as in most calls.
    #[inline]
    fn is_one_row(&self, output: &View<'_>) -> bool {
        let mut shape = output.layout.map(|layout| layout.shape());
        self.tensors().all(|(_, view)| {
            view.layout.is_none_or(|layout| layout.is_contiguous())
                && view.len() == output.len()
                && (std::ptr::eq(view, output)
                    || shape.get_or_insert(view.shape()).iter().eq(view.shape()))
        })
    }

    #[inline]
    fn push_row(&mut self, extent: usize) {
        self.is_empty = extent == 0;
        if extent > 1 {
            self.dims.push(Dim { extent, strides: [0; MAX_OPERANDS] });
            let strides = self.dims[0].strides.iter_mut().zip(&self.views[..self.operands]);
            strides.for_each(|(stride, view)| *stride = view.is_some().into());
        }
    }

    /// Makes a dimension for each axis of the call's shape.
    fn broadcast(&mut self, output: &View<'_>, reduce: Option<ReduceOp>) -> Result<(), String> {
        let is_output = |view: &View<'_>| std::ptr::eq(view, output);
        let shaping = self.tensors().filter(|(_, view)| reduce.is_some() || !is_output(view));
        let common = broadcast_shape(shaping.map(|(_, view)| view.shape()))?;
        let len = volume(&common).ok_or_else(|| format!("the shape {common:?} is too large"))?;
        if reduce.is_some() && output.len() > 1 && output.shape().len() < common.len().max(2) {
            folding::check(output, &broadcast_shape(self.inputs().map(|(_, view)| view.shape()))?)?;
        }
        let takes_shape = reduce.is_none() && output.layout.is_none() && len == output.len();
        let shape = if reduce.is_some() || takes_shape { &common } else { output.shape() };
        let fits = |(&own, &extent): (&usize, &usize)| own == extent || own == 1;
        if common.len() > shape.len() || !common.iter().rev().zip(shape.iter().rev()).all(fits) {
            return Err(format!(
                "the inputs' shape {common:?} does not fit the output's {shape:?}"
            ));
        }
        self.is_empty = output.len() == 0;
        if self.is_empty {
            return Ok(());
        }
        if let Some(op) = reduce.filter(|&op| len == 0 && op != ReduceOp::Sum) {
            return Err(format!("the shape {common:?} has no elements to take the {op} of"));
        }

        let mut dense_stride = 1;
        for (depth, &extent) in shape.iter().rev().enumerate().filter(|(_, extent)| **extent != 1) {
            let mut dim = Dim { extent, strides: [0; MAX_OPERANDS] };
            // Nothing is read for a sum of no elements, so its inputs' strides may be anything.
            for (operand, view) in self.tensors().take(if len == 0 { 1 } else { MAX_OPERANDS }) {
                let axis = view.shape().len().checked_sub(depth + 1);
                if takes_shape && is_output(view) {
                    dim.strides[operand] = dense_stride;
                } else if let Some(axis) = axis.filter(|&axis| view.shape()[axis] != 1) {
                    dim.strides[operand] = view.strides()[axis];
                    if operand == 0 && dim.is_folded() {
                        return Err(overlap::with_itself(output));
                    }
                }
            }
            dense_stride *= extent as isize;
            if len > 0 || !dim.is_folded() {
                self.dims.push(dim);
            }
        }
        if len == 0 {
            self.dims.push(Dim { extent: 0, strides: [0; MAX_OPERANDS] });
        }
        if reduce.is_some() {
            let largest = self.inputs().min_by_key(|(_, view)| usize::MAX - view.len());
            self.leader = largest.map_or(0, |(operand, _)| operand);
        }
        Ok(())
    }

    /// Sorts the dimensions by the leader's strides, and merges those that are contiguous in every
    /// operand.
    fn merge(&mut self) -> Result<(), String> {
        let (leader, operands) = (self.leader, self.operands);
        for dim in self.dims.iter_mut().filter(|dim| dim.strides[leader] < 0) {
            for ((stride, base), view) in
                dim.strides.iter_mut().zip(&mut self.bases).zip(self.views)
            {
                let size = view.map_or(0, |view| view.dtype.size() as isize);
                *base = base.wrapping_add_signed(*stride * (dim.extent as isize - 1) * size);
                *stride = -*stride;
            }
        }
        // A stride of 0 wraps around, and so sorts outermost.
        self.dims.sort_unstable_by_key(|dim| (dim.strides[leader] as usize).wrapping_sub(1));
        self.dims.dedup_by(|outer, inner| {
            let mut pairs = inner.strides[..operands].iter().zip(&outer.strides);
            let is_one =
                pairs.all(|(step, next)| step.checked_mul(inner.extent as isize) == Some(*next));
            inner.extent *= if is_one { outer.extent } else { 1 };
            is_one
        });
        overlap::check_output(self)?;
        match self.dims.len() {
            ..=SLOTS => Ok(()),
            rank => Err(format!(
                "its operands have {rank} dimensions that cannot be merged, and the limit is {SLOTS}"
            )),
        }
    }
}
