//! Operations on a GPU: the kernels that each has, their C++, and which one a call takes.

mod arithmetic;
mod choice;
mod grid;
mod source;
mod variant;

pub(crate) use choice::{Flat, launch, params, variant_for};
pub(crate) use source::{COMMON_HEADERS, FORMULA_HEADERS, kernel};
pub(crate) use variant::Variant;
