//! Operations on a GPU: the kernels that each has, their C++, and which one a call takes.

mod arithmetic;
mod choice;
mod source;
mod variant;

pub(crate) use choice::{Flat, launch, variant_for};
pub use source::{Coverage, source};
pub(crate) use source::{kernel_name, source_of};
pub(crate) use variant::Variant;
