//! One checked operand of an algorithm.

use std::ops::Range;

use simt::BufferUse;

use super::overlap;
use crate::layout::{Dims, volume};
use crate::operand::{Source, View};
use crate::{DType, Input, Output};

/// Elements that all lie within a buffer. Those of an output have an address each.
#[derive(Clone, Debug)]
pub(crate) struct Tensor<'a> {
    /// What messages call it.
    pub name: &'static str,
    pub used: BufferUse<'a>,
    pub dtype: DType,
    /// The address of the element at `[0, 0, ..]`.
    pub address: usize,
    pub shape: Dims<usize>,
    pub strides: Dims<isize>,
    span: Range<usize>,
}

impl<'a> Tensor<'a> {
    /// Checks an input. `output` is what [`Input::IN_PLACE`] stands for.
    pub fn input(
        name: &'static str,
        input: &Input<'a>,
        dtype: DType,
        output: &Output<'a>,
    ) -> Result<Self, String> {
        match &input.0 {
            Source::Tensor(view) => Self::new(name, view, dtype),
            Source::Output => Self::new(name, &output.0, dtype),
            Source::Scalar(..) => Err(format!("{name} is a scalar and must be a tensor")),
        }
    }

    /// Checks an output that must have this shape. A plain buffer of as many elements takes it.
    pub fn output(
        name: &'static str,
        output: &Output<'a>,
        dtype: DType,
        shape: &[usize],
    ) -> Result<Self, String> {
        let mut tensor = Self::new(name, &output.0, dtype)?;
        if output.0.layout.is_none() && volume(shape) == Some(output.0.len()) {
            let mut step = 1;
            let take = |&extent: &usize| (step, step *= extent.max(1) as isize).0;
            tensor.strides = shape.iter().rev().map(take).collect();
            tensor.strides.reverse();
            tensor.shape = shape.into();
        } else if tensor.shape[..] != *shape {
            return Err(format!("{name}'s shape is {:?}, and must be {shape:?}", tensor.shape));
        } else if !tensor.is_empty() && overlap::may_repeat(tensor.dims()) {
            return Err(overlap::with_itself(&output.0));
        }
        Ok(tensor)
    }

    fn new(name: &'static str, view: &View<'a>, dtype: DType) -> Result<Self, String> {
        view.check(name, dtype)?;
        let (shape, strides, span) =
            (view.shape().into(), view.strides().into(), overlap::addresses(view));
        Ok(Self { name, used: view.used, dtype, address: view.first(), shape, strides, span })
    }

    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// Repeats the elements to fill a shape, as NumPy does.
    pub fn broadcast_to(mut self, shape: &[usize]) -> Result<Self, String> {
        let fits = |(&own, &extent): (&usize, &usize)| own == extent || own == 1;
        if self.shape.len() > shape.len()
            || !self.shape.iter().rev().zip(shape.iter().rev()).all(fits)
        {
            return Err(format!(
                "{}'s shape {:?} cannot be broadcast to {shape:?}",
                self.name, self.shape
            ));
        }
        let mut strides = Dims::from_elem(0, shape.len() - self.shape.len());
        let own = self.shape.iter().zip(&self.strides);
        strides.extend(own.map(|(&extent, &stride)| if extent == 1 { 0 } else { stride }));
        (self.shape, self.strides) = (shape.into(), strides);
        Ok(self)
    }

    /// Returns whether the two are the same elements in the same order.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (self.address, self.dtype, &self.shape) == (other.address, other.dtype, &other.shape)
            && self.dims().eq(other.dims())
    }

    /// Checks that no byte of this output is also one of `other`'s.
    pub fn check_apart(&self, other: &Self) -> Result<(), String> {
        let is_apart = self.span.start.max(other.span.start) >= self.span.end.min(other.span.end);
        let sets =
            || [self, other].map(|tensor| (tensor.address, tensor.dtype.size(), tensor.dims()));
        if is_apart || self.is_empty() || other.is_empty() || !overlap::may_share_a_byte(sets()) {
            return Ok(());
        }
        Err(format!("{} overlaps {}; copy it first", other.name, self.name))
    }

    /// As [`check_apart`](Self::check_apart), for an algorithm that can also work in place.
    pub fn check_apart_or_same(&self, other: &Self) -> Result<(), String> {
        if self.is_same_as(other) { Ok(()) } else { self.check_apart(other) }
    }

    /// Returns each extent that is not 1, with its stride.
    fn dims(&self) -> impl Iterator<Item = (usize, isize)> {
        let all = self.shape.iter().copied().zip(self.strides.iter().copied());
        all.filter(|&(extent, _)| extent != 1)
    }
}
