//! Layout analysis, for every back end: from a call's operands to the positions that a kernel covers.
//!
//! A [`Nest`] is the checked loop nest of a call, and [`Axes`] sorts its dimensions into the two
//! groups that kernels know. An algorithm checks each [`Tensor`] by itself, and finds its rows or
//! matrices through an [`Outer`]. Nothing here allocates for a call that is valid and has up to 8 dimensions.

mod axes;
mod folding;
mod nest;
mod outer;
mod overlap;
mod space;
mod tensor;

pub(crate) use axes::{Axes, Walk, X, Y};
pub(crate) use nest::{Nest, broadcast_shape};
pub(crate) use outer::Outer;
pub(crate) use space::{Operand, SCALAR, Space};
pub(crate) use tensor::Tensor;
